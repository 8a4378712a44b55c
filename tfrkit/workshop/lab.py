"""Opening JupyterLab on the notebooks."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tfrkit._util import shipped
from tfrkit._util.atomic_save import save_if_absent
from tfrkit.errors import Error

FIRST_NOTEBOOK = "00_start.ipynb"


def prepare(folder: Path | None) -> Path:
    """The folder to work in, with every notebook in it. A file that exists is never replaced."""
    if folder is None and shipped.IN_CHECKOUT:
        return shipped.NOTEBOOKS
    folder = (folder or Path("tfrkit-notebooks")).expanduser().resolve()
    try:
        for notebook in shipped.lessons():
            save_if_absent(folder / notebook.name, notebook.read_bytes())
    except Error as error:
        raise error.updated(cure=f"{error.cure} Or name another folder: tfrkit lab DIR.") from None
    return folder


def launch(folder: Path, jupyter_options: Sequence[str]) -> int:
    # This interpreter's JupyterLab, so that the kernel finds this tfrkit.
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    command.append(f"--LabApp.default_url=/lab/tree/{FIRST_NOTEBOOK}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # As in most containers.
    command += jupyter_options
    if os.name == "posix":  # Become JupyterLab, so that Ctrl-C and kill reach it.
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)
