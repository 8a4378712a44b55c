"""`tfrkit doctor`. It imports other packages only inside its checks, since any may be broken."""

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import tfrkit
from tfrkit._util import shipped
from tfrkit._util.environment import python_command, widgets_command, widgets_fit_jupyterlab
from tfrkit._util.errors import printable
from tfrkit.tools.workshop.findings import Observation, reinstall
from tfrkit.tools.workshop.tensorflow_check import check_tensorflow

_LEAST_DISK, _LEAST_MEMORY = 0.5e9, 2e9


def examine() -> Iterator[Observation]:
    checks: list[tuple[str, Callable[[], Iterator[Observation]], str]] = [
        ("Python", _python, "tfrkit"),
        ("TensorFlow", check_tensorflow, "tensorflow"),
        ("JupyterLab", _jupyterlab, "jupyterlab ipykernel"),
        ("Widgets", _widgets, "ipywidgets jupyterlab_widgets"),
        ("Plots", _plots, "matplotlib pandas scipy pillow"),
        ("Samples", _samples, "tfrkit"),
        ("Disk", _disk, "tfrkit"),
        ("Memory", _memory, "psutil"),
    ]
    for what, check, packages in checks:
        try:
            yield from check()
        except Exception as error:
            yield Observation("FAIL", what, f"{type(error).__name__}: {error}", reinstall(packages))


def line(finding: Observation) -> str:
    """Fit to paste: the home folder, which has the user's name in it, is spelled ~."""
    lines = [f"{finding.state:5}{finding.what:11} {_without_home(finding.found)}"]
    for cure in finding.cure.splitlines():
        lines.append(" " * 17 + (cure if cure.startswith("Run: ") else _without_home(cure)))
    return "\n".join(map(printable, lines))


def _without_home(text: str) -> str:
    home = os.path.expanduser("~")
    return text.replace(home, "~") if len(home) > 1 else text


def _python() -> Iterator[Observation]:
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    found = f"{platform.python_version()} on {system}; tfrkit {tfrkit.__version__}"
    if sys.maxsize < 2**32:
        yield Observation("FAIL", "Python", f"{found}, 32-bit", "TensorFlow needs a 64-bit Python.")
    elif (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        cure = "TensorFlow has no current build for Intel Macs. On Apple Silicon, use arm64 Python."
        yield Observation("FAIL", "Python", found, cure)
    else:
        yield Observation("ok", "Python", found)


def _jupyterlab() -> Iterator[Observation]:
    from jupyter_client.kernelspec import KernelSpecManager

    import_module("jupyterlab.labapp"), import_module("ipykernel")
    python = KernelSpecManager().get_kernel_spec("python3").argv[0]
    if os.path.isabs(python) and Path(python).parent != Path(sys.executable).parent:
        cure = (
            f"Run: {python_command('-m', 'ipykernel', 'install', '--sys-prefix')}\n"
            "If that is not enough: jupyter kernelspec remove python3"
        )
        yield Observation("FAIL", "JupyterLab", f"its kernel is another Python, {python}", cure)
    else:
        found = f"{version('jupyterlab')}, with this Python as its kernel"
        yield Observation("ok", "JupyterLab", found)


def _widgets() -> Iterator[Observation]:
    from jupyter_core.paths import jupyter_path

    import_module("ipywidgets")
    folders = jupyter_path("labextensions", "@jupyter-widgets", "jupyterlab-manager")
    if not any(map(os.path.isdir, folders)):
        raise LookupError("JupyterLab's extension for them is missing")
    found = f"ipywidgets {version('ipywidgets')}"
    if widgets_fit_jupyterlab():
        yield Observation("ok", "Widgets", f"{found}, with its extension")
    else:
        cure = f"On Colab, keep it. Anywhere else, upgrade it.\nRun: {widgets_command()}"
        yield Observation(
            "note", "Widgets", f"{found}, which JupyterLab's extension cannot draw", cure
        )


def _plots() -> Iterator[Observation]:
    from tfrkit.views.canvas import Canvas, as_png

    as_png(Canvas(1, 1, "Test"))
    yield Observation(
        "ok", "Plots", f"matplotlib {version('matplotlib')}, pandas {version('pandas')}"
    )


def _samples() -> Iterator[Observation]:
    from tfrkit import samples
    from tfrkit._records.shards import located_payloads, open_shards

    shards = open_shards(samples.files())
    count = sum(1 for _ in located_payloads(shards))
    if not (lessons := shipped.lessons()):
        raise LookupError("the notebooks are missing")
    found = f"{count:,} valid records in {len(shards)} files; {len(lessons)} lessons"
    yield Observation("ok", "Samples", found)


def _disk() -> Iterator[Observation]:
    from tfrkit.exercises import history

    free = shutil.disk_usage(tempfile.gettempdir()).free
    found = f"{free / 1e9:.1f} GB free for temporary files"
    if free < _LEAST_DISK:
        yield Observation(
            "FAIL", "Disk", found, "Benchmarks need 0.5 GB. Free some, or set TMPDIR."
        )
    else:
        yield Observation("ok", "Disk", found)
    folder = history.folder().absolute()
    try:
        tempfile.TemporaryFile(dir=next(x for x in (folder, *folder.parents) if x.exists())).close()
        yield Observation("ok", "Progress", f"is kept in {folder}")
    except OSError as error:
        cure = "Set TFRKIT_PROGRESS to a folder that you can write to."
        yield Observation(
            "FAIL", "Progress", f"{folder} cannot be written ({error.strerror})", cure
        )


def _memory() -> Iterator[Observation]:
    import psutil

    from tfrkit._util.memory import free_memory

    free = free_memory()
    found = f"{free / 1e9:.1f} of {psutil.virtual_memory().total / 1e9:.1f} GB free"
    if free < _LEAST_MEMORY:
        cure = (
            "Each open lesson takes over 1 GB. Shut down the kernels of those that you have "
            "finished."
        )
        yield Observation("note", "Memory", found, cure)
    else:
        yield Observation("ok", "Memory", found)
