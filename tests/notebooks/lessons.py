"""Running a lesson as the tests do: the same cells, with shorter benchmarks and training."""

import re
import subprocess
import sys

import nbformat
from helpers import ROOT, fresh_environment

from tfrkit.tools.workshop.lessons import exercise_mark

MAY_BE_BUSY = {"PYTHONWARNINGS": "ignore:The machine was busy"}
SHORTER = {r'(\bseconds(=|": ))[\d.]+': r"\g<1>0.02", r'(repeats(=|": ))\d+': r"\g<1>2"}
SHORTER[r"megabytes=\d+"] = "megabytes=2"
SHORTER[r"\bepochs=(\d\d|[5-9])"] = "epochs=2"
SHORTER[r"\[920, 1786\]"] = "[15_000, 40_000]"
SHORTER[r"\.take\(240\)"] = ".take(30)"
SHORTER[r"\.take\(800\)"] = ".take(100)"
FUNCTION = re.compile(r"^def (\w+).*(?:\n(?: .*)?$)*", re.MULTILINE)


def run(notebook, path, **exceptions):
    for cell in notebook.cells:
        for pattern, shorter in SHORTER.items():
            cell.source = re.sub(pattern, shorter, cell.source)
    nbformat.write(notebook, path)
    command = [sys.executable, ROOT / "scripts" / "run_notebooks.py", path]
    subprocess.run(command, check=True, timeout=220, env=fresh_environment() | MAY_BE_BUSY)
    assert_pictures_and_no_noise(path, **exceptions)
    return verdicts(path)


def verdicts(path):
    """The first words of each check's outcome."""
    checks = [x for x in nbformat.read(path, 4).cells if (exercise_mark(x) or "?")[0] == "check"]
    return [cell.outputs[-1].data["text/plain"].split(".")[0] for cell in checks]


def assert_pictures_and_no_noise(path, allowed=(), instead_of_an_image=()):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    drawing_calls = ["views.", "widgets."]
    for cell in cells:
        noise = [
            output.get("text") or "\n".join(output.traceback)
            for output in cell.outputs
            if output.output_type == "error" or output.get("name") == "stderr"
        ]
        assert not noise, f"This cell:\n{cell.source}\nprinted:\n{''.join(noise)}"
        # A function that draws does so in the cells that call it.
        functions = FUNCTION.finditer(cell.source)
        drawing_calls += [f"{x[1]}(" for x in functions if "views." in x[0]]
        draws = any(call in FUNCTION.sub("", cell.source) for call in drawing_calls)
        if draws and not any(text in str(cell.outputs) for text in instead_of_an_image):
            assert any("image/png" in output.get("data", {}) for output in cell.outputs)
    text = path.read_text(encoding="utf-8")
    assert "image/png" in text
    words = re.sub(r'"image/png": ".*"', "", text)
    for unwanted in ("WARNING:", "INFO:", "oneDNN", "widget-view", "/tmp", str(ROOT)):
        if unwanted not in allowed:
            lines = [line for line in words.splitlines() if unwanted in line]
            assert not lines, f"{path.name} holds {unwanted!r}: {lines[0][:500]}"
