"""Opening JupyterLab on the notebooks."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tfrkit import shipped
from tfrkit.errors import Error

FIRST_NOTEBOOK = "00_start.ipynb"


def prepare(folder: Path | None) -> Path:
    """The folder to work in, with every notebook in it. A file that exists is never replaced."""
    if folder is None and shipped.IN_CHECKOUT:
        return shipped.NOTEBOOKS
    folder = (folder or Path("tfrkit-notebooks")).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for notebook in shipped.lessons():
            if not os.path.lexists(folder / notebook.name):
                shutil.copyfile(notebook, folder / notebook.name)
    except OSError as error:
        raise Error(
            f"{folder}: the notebooks cannot be copied here ({error.strerror}). "
            "Name a folder that you can write to: tfrkit lab DIR."
        ) from None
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
