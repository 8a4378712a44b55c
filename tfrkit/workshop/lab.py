"""Opening JupyterLab on the notebooks."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfrkit._util import shipped
from tfrkit._util.atomic_save import save_if_absent
from tfrkit.errors import Error
from tfrkit.workshop import editions

FIRST_NOTEBOOK = "00_start.ipynb"


class Workspace(NamedTuple):
    root: Path
    """What JupyterLab's file browser shows."""
    lessons: Path
    """The folder whose first notebook is opened: `root`, or a folder below it."""
    notices: Sequence[str] = ()


def prepare(folder: Path | None) -> Workspace:
    """The folder to work in, with every notebook in it. A file that exists is never replaced."""
    if folder is None and shipped.IN_CHECKOUT:
        return Workspace(shipped.NOTEBOOKS, shipped.NOTEBOOKS)
    root = (folder or Path("tfrkit-notebooks")).expanduser().resolve()
    lessons = editions.current_folder(root)
    is_outdated = lessons != root and editions.holds_earlier_edition(root)
    try:
        for notebook in shipped.lessons():
            save_if_absent(lessons / notebook.name, notebook.read_bytes())
    except Error as error:
        error.updated(cure=f"{error.cure} Or name another folder: tfrkit lab DIR.")
        if not is_outdated:
            raise
        return Workspace(root, root, [f"Newer lessons exist, but were not copied. {error}"])
    notices = [
        f"{path} is damaged or is not a lesson, and was kept. Rename it to get a fresh copy."
        for path in (lessons / notebook.name for notebook in shipped.lessons())
        if editions.edition_of(path) is None
    ]
    if is_outdated:
        notices.append(
            f"Newer lessons exist: they are in {lessons}. Your copies of the earlier lessons are "
            f"unchanged in {root}, and your saved progress still counts."
        )
    return Workspace(root, lessons, notices)


def launch(workspace: Workspace, jupyter_options: Sequence[str]) -> int:
    first = (workspace.lessons / FIRST_NOTEBOOK).relative_to(workspace.root).as_posix()
    # This interpreter's JupyterLab, so that the kernel finds this tfrkit.
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={workspace.root}"]
    command.append(f"--LabApp.default_url=/lab/tree/{first}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")  # As in most containers.
    command += jupyter_options
    if os.name == "posix":  # Become JupyterLab, so that Ctrl-C and kill reach it.
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)
