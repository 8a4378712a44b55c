"""The installed tfrkit as a wheel, for learners on Colab or Kaggle to upload.

An instructor may have no clone to build from, and no network. So the wheel is packed from the
installed files, in the format of https://packaging.python.org/specifications/binary-distribution-format/
"""

import base64
import hashlib
import io
import zipfile
from collections.abc import Mapping
from importlib import metadata

from tfrkit._util import shipped
from tfrkit._util.errors import Error

_KEPT_METADATA = ("METADATA", "WHEEL", "entry_points.txt", "licenses")
"""The rest of a dist-info folder describes one installation, and can name a user's folders."""


def wheel(published: Mapping[str, bytes]) -> tuple[str, bytes]:
    """Return the file name and content of a wheel with the code and the `published` files."""
    try:
        installed = metadata.distribution("tfrkit")
    except metadata.PackageNotFoundError:
        cause = "A pack holds a wheel of the installed tfrkit, but it is not installed."
        raise Error(cause, cure="In the clone, run: pip install -e .") from None
    stem = f"tfrkit-{installed.version}"
    files = {f"tfrkit/{name}": content for name, content in published.items()}
    for path in sorted(shipped.PACKAGE.rglob("*")):
        parts = path.relative_to(shipped.PACKAGE).parts
        is_beside_code = parts[0] in ("data_samples", "docs", "notebooks")
        is_hidden = any(part.startswith(".") for part in parts)
        if path.suffix in (".py", ".toml", ".typed") and not (is_beside_code or is_hidden):
            files["/".join(["tfrkit", *parts])] = path.read_bytes()
    for file in installed.files or ():
        if file.parts[0] == f"{stem}.dist-info" and file.parts[1] in _KEPT_METADATA:
            files[file.as_posix()] = file.read_binary()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,", ""]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            undated = zipfile.ZipInfo(name)  # So that each pack has the same bytes.
            archive.writestr(undated, content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
