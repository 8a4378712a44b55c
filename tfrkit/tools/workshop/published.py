"""The lessons, samples and pages as they were published, whatever was done to them since.

A lesson that was worked in holds its user's paths, outputs and answers. So only what a list names
may leave the machine, and the list has git's hash of each lesson and sample.
"""

import hashlib
import json
import subprocess
from contextlib import suppress

from tfrkit._util import shipped
from tfrkit._util.errors import Error

LIST = "notebooks/.published.json"


def published_files() -> dict[str, bytes]:
    """The content of each file, and of the list itself, by its path in a clone."""
    text = _content(LIST, None)
    return {LIST: text} | {name: _content(name, blob) for name, blob in json.loads(text).items()}


def _content(name: str, blob: str | None) -> bytes:
    with suppress(OSError):
        stored = (shipped.ROOT / name).read_bytes()
        for content in (stored, stored.replace(b"\r\n", b"\n")):  # Git may change line ends.
            if blob in (None, hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()):
                return content
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "cat-file", "blob", blob or f"HEAD:./{name}"]
        return subprocess.run(command, cwd=shipped.ROOT, capture_output=True, check=True).stdout
    raise Error(
        "this file was changed or removed, and git has no published copy to use in its place.",
        cure="Move any work of yours away, and copy the file from a fresh download of this tfrkit.",
        path=shipped.ROOT / name,
    )
