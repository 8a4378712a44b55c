import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from helpers import ROOT, fresh_environment

NOTEBOOKS = sorted((ROOT / "notebooks").glob("[0-9][0-9]_*.ipynb"))
MAY_BE_BUSY = {"PYTHONWARNINGS": "ignore:The machine was busy"}


def assert_pictures_and_no_noise(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    for cell in cells:
        assert not [
            o for o in cell.outputs if o.output_type == "error" or o.get("name") == "stderr"
        ]
        if "views." in cell.source or "widgets." in cell.source:
            assert any("image/png" in output.get("data", {}) for output in cell.outputs)
    text = path.read_text(encoding="utf-8")
    assert "image/png" in text
    assert not any(word in text for word in ("WARNING:", "oneDNN", "widget-view", str(ROOT)))
    assert "INFO:" not in text and "/tmp" not in re.sub(r'"image/png": ".*"', "", text)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_committed_with_its_pictures(path):
    changes = ["git", "status", "--porcelain", path]
    if shutil.which("git") and subprocess.run(changes, cwd=ROOT, capture_output=True).stdout:
        pytest.skip("this copy has been worked in since it was committed")
    assert_pictures_and_no_noise(path)
    assert path.stat().st_size < 1_000_000


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_from_top_to_bottom(path, tmp_path):
    copy = tmp_path / path.name
    shutil.copy(path, copy)
    command = [sys.executable, ROOT / "scripts" / "run_notebooks.py", copy]
    subprocess.run(command, check=True, timeout=220, env=fresh_environment() | MAY_BE_BUSY)
    assert_pictures_and_no_noise(copy)
