import shutil
import subprocess

import lessons
import nbformat
import pytest
from helpers import ROOT

from tfrkit._util import shipped
from tfrkit.workshop.lessons import lesson

each = pytest.mark.parametrize("path", shipped.lessons(), ids=lambda path: path.stem)


@each
def test_a_notebook_is_committed_unanswered_and_with_its_pictures(path):
    changes = ["git", "status", "--porcelain", path]
    if shutil.which("git") and subprocess.run(changes, cwd=ROOT, capture_output=True).stdout:
        pytest.skip("this copy has been worked in since it was committed")
    lessons.assert_pictures_and_no_noise(path)
    assert path.stat().st_size < 1_000_000
    assert lesson(path) == nbformat.read(path, 4), "Run: make notebooks ARGS=--reset"


@each
def test_a_notebook_runs_from_top_to_bottom_unanswered(path, tmp_path):
    assert set(lessons.run(lesson(path), tmp_path / path.name)) <= {"Not attempted"}
