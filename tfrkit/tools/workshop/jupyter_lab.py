"""Opening JupyterLab on the notebooks."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tfrkit._util import shipped
from tfrkit._util.atomic_save import save_if_absent
from tfrkit._util.errors import Error, listing

FIRST_NOTEBOOK = "00_start.ipynb"
EDITION = 4


def prepare(folder: Path | None) -> Path:
    """Return the folder to work in, with every notebook in it. No file is ever replaced."""
    if folder is None and shipped.IN_CHECKOUT:
        return shipped.NOTEBOOKS
    lessons = (folder or Path("tfrkit-notebooks")).expanduser().resolve()
    try:
        for notebook in shipped.lessons():
            save_if_absent(lessons / notebook.name, notebook.read_bytes())
    except Error as error:
        raise error.updated(cure=f"{error.cure} Or name another folder: tfrkit lab DIR.") from None
    others = [x.name for x in shipped.lessons() if not _is_current(lessons / x.name)]
    if others:
        print(
            f"These were kept, but are from another edition, or damaged: {listing(others)}. "
            "For the current lessons, name a new folder: tfrkit lab DIR. Your saved progress "
            "still counts."
        )
    return lessons


def _is_current(path: Path) -> bool:
    return path.is_file() and f"tfrkit lessons, edition {EDITION}.".encode() in path.read_bytes()


def launch(lessons: Path, jupyter_options: Sequence[str]) -> int:
    # This interpreter's JupyterLab, so that the kernel finds this tfrkit.
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={lessons}"]
    command.append(f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # As in most containers.
    command += jupyter_options
    if os.name == "posix":  # Become JupyterLab, so that Ctrl-C and kill reach it.
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)
