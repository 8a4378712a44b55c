"""The installed tfrkit as a wheel, for learners on Colab or Kaggle to upload.

An instructor may have no clone to build from, and no network. So the wheel is packed from the
installed files, in the format of https://packaging.python.org/specifications/binary-distribution-format/
"""

import base64
import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from importlib import metadata

from tfrkit._util import shipped
from tfrkit.errors import Error

_KEPT_METADATA = ("METADATA", "WHEEL", "entry_points.txt", "licenses")
"""The rest of a dist-info folder describes one installation, and can name a user's folders."""


def wheel(notebooks: Mapping[str, bytes]) -> tuple[str, bytes]:
    """Return the wheel's file name and content. `notebooks` replace copies that were worked in."""
    try:
        installed = metadata.distribution("tfrkit")
    except metadata.PackageNotFoundError:
        cause = "A pack holds a wheel of the installed tfrkit, but it is not installed."
        raise Error(cause, cure="In the clone, run: pip install -e .") from None
    stem = f"tfrkit-{installed.version}"
    files = dict(_package_files())
    files |= {f"tfrkit/notebooks/{name}": content for name, content in notebooks.items()}
    for file in installed.files or ():
        if file.parts[0] == f"{stem}.dist-info" and file.parts[1] in _KEPT_METADATA:
            files[file.as_posix()] = file.read_binary()
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_digest(content)},{len(content)}" for name, content in files.items()]
    files[record] = "\n".join([*lines, f"{record},,", ""]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _package_files() -> Iterator[tuple[str, bytes]]:
    """Yield the code, the samples and the docs. Other files that lie beside them are left out."""
    sources = {
        "tfrkit": (shipped.PACKAGE, (".py", ".toml", ".typed")),
        "tfrkit/data_samples": (shipped.SAMPLES, (".tfrecords", ".md")),
        "tfrkit/docs": (shipped.DOCS, (".md", ".png")),
    }
    for place, (folder, suffixes) in sources.items():
        for path in sorted(folder.rglob("*")):
            relative = path.relative_to(folder)
            if path.suffix in suffixes and not any(x.startswith(".") for x in relative.parts):
                yield f"{place}/{relative.as_posix()}", path.read_bytes()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
