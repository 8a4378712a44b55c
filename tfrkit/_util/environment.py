"""The running Python and the machine's GPU driver, for advice on what to install. No TensorFlow."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

CUDA_SIZE = "about 3.5 GB"


def python_command(*arguments: str) -> str:
    """A command for the Python that is running, which is often not the `python` on the path."""
    if sys.platform == "win32":
        return subprocess.list2cmdline([sys.executable, *arguments])
    python, home = Path(sys.executable), Path(os.path.expanduser("~"))
    if home.name and python.is_relative_to(home):  # So that the user's name is not in it.
        return f"~/{shlex.join([str(python.relative_to(home)), *arguments])}"
    return shlex.join([str(python), *arguments])


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def widgets_fit_jupyterlab() -> bool:
    """False with Colab's versions: ipywidgets 7, beside JupyterLab's extension for 8."""
    try:
        widgets, extension = map(metadata.version, ("ipywidgets", "jupyterlab_widgets"))
    except metadata.PackageNotFoundError:
        return False
    return not widgets.startswith("7.") or extension.startswith("1.")


def widgets_command() -> str:
    return python_command("-m", "pip", "install", "ipywidgets>=8")


def has_nvidia_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") or shutil.which("nvidia-smi") is not None


def cuda_command() -> str:
    """Adds CUDA's libraries, and keeps the version of TensorFlow that is installed."""
    try:
        requirement = f"tensorflow[and-cuda]=={metadata.version('tensorflow')}"
    except metadata.PackageNotFoundError:  # As with tensorflow-cpu.
        requirement = "tensorflow[and-cuda]"
    return python_command("-m", "pip", "install", requirement)


def cuda_advice() -> str:
    return f"To install CUDA's libraries ({CUDA_SIZE}), run: {cuda_command()}"
