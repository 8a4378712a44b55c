import os
import re
import shutil
import subprocess
import symtable
from collections import Counter
from textwrap import dedent
from unittest.mock import Mock, call

import lessons
import nbformat
import pytest
from helpers import ROOT

from tfrkit._util import shipped
from tfrkit.exercises.catalogue import catalogue
from tfrkit.tools.workshop.jupyter_lab import EDITION
from tfrkit.tools.workshop.lessons import exercise_mark, lesson

each = pytest.mark.parametrize("path", shipped.lessons(), ids=lambda path: path.stem)

# What the text of a lesson says about the models that it trains, in terms of its own variables.
# The claims that need the full training are in `make targets ARGS=lessons`.
CLAIMS = {
    "01_tf_data_basics": """
        for epochs, steps in ((3, 125), (4, 175)):  # A fourth epoch starts the dataset again.
            model = new_model()
            with warnings.catch_warnings(action="ignore"):
                model.fit(train, epochs=epochs, steps_per_epoch=50, shuffle=False, verbose=0)
            assert int(model.optimizer.iterations) == steps""",
    "03_patches_and_pairs": """
        right, minus_one, twice, unscaled = (curve[-1] for curve in scaling.values())
        assert max(minus_one, twice) < right - 0.3 and abs(unscaled - right) < 0.03, scaling""",
    "04_order_matters": """
        full, small, none, shards = (curve[-1] for curve in shuffles.values())
        assert max(small, none) < full - 0.2 and abs(shards - full) < 0.04, shuffles""",
    "06_from_queues_to_tf_data": """
        assert bench.compare(old, first_attempt, distinct=True).changed > 490
        assert bench.compare(old, second_attempt, distinct=True).same
        assert bench.compare(old, batch_first, distinct=True).same
        assert all(max(size for _, size in run) == 1600 for run in runs.values())""",
    "05_paired_augmentation": """
        assert scores["misaligned"][-1] + 5 < min(bicubic, scores["aligned"][-1]), scores""",
}


def exercises_of(path):
    return [name for name, exercise in catalogue().items() if exercise.lesson == int(path.name[:2])]


@each
def test_a_notebook_is_committed_unanswered_and_with_its_images(path):
    changes = ["git", "status", "--porcelain", path]
    if shutil.which("git") and subprocess.run(changes, cwd=ROOT, capture_output=True).stdout:
        pytest.skip("this copy has been worked in since it was committed")
    lessons.assert_pictures_and_no_noise(path)
    assert lessons.verdicts(path) == ["Not attempted"] * len(exercises_of(path))
    assert path.stat().st_size < 1_000_000
    assert lesson(path) == nbformat.read(path, 4), "Run: make notebooks ARGS=--reset"


@each
def test_a_lesson_has_its_objectives_diagram_exercises_progress_and_summary(path):
    notebook = lesson(path)
    first, *_, last = sources = [cell.source for cell in notebook.cells]
    text = "\n".join(sources)
    assert "**In this lesson you will**" in first and "**You need**" in first
    assert "views.pipeline(" in "".join(sources[:5]) and "exercises.progress(" in text
    assert last.startswith("## Summary") and "https://www.tensorflow.org/" in last
    marks = filter(None, map(exercise_mark, notebook.cells))
    assert [name for part, name in marks if part == "check"] == exercises_of(path)
    links = re.findall(r"\]\((\w+\.ipynb)\)", text)
    assert [link for link in links if not (path.parent / link).is_file()] == []
    pages = re.findall(r"`((?:docs|data_samples)/[\w-]+\.md)`", text)
    assert [page for page in pages if not (ROOT / page).is_file()] == []
    assert notebook.metadata.tfrkit == {"edition": EDITION}
    assert f"tfrkit lessons, edition {EDITION}." in last


@each
def test_a_solved_notebook_runs_with_every_check_green_and_its_claims_true(path, tmp_path):
    notebook = lesson(path, solved=True)
    if path.stem in CLAIMS:
        notebook.cells.append(nbformat.v4.new_code_cell(dedent(CLAIMS[path.stem])))
    verdicts = lessons.run(notebook, tmp_path / path.name)
    assert verdicts == ["Correct"] * len(exercises_of(path))


@pytest.mark.parametrize("path", filter(exercises_of, shipped.lessons()), ids=lambda x: x.stem)
def test_following_the_instruction_for_help_gives_a_call_that_runs(path):
    cells = lesson(path).cells
    assert any("delete the `#` and the space after it" in cell.source for cell in cells)
    for cell in cells:
        part, name = exercise_mark(cell) or ("", "")
        lines = cell.source.splitlines() if part == "help" else []
        for number, line in enumerate(lines):
            edited = [*lines[:number], line.removeprefix("# "), *lines[number + 1 :]]
            exercises, answer = Mock(), Mock()
            exec("\n".join(edited), {"exercises": exercises, name: answer})
            calls = [call.sample(answer), call.hint(name), call.solution(name)]
            assert exercises.method_calls == [calls[number]]


def test_the_saved_race_is_of_the_cpu_alone():
    notebook = nbformat.read(shipped.NOTEBOOKS / "08_cpu_and_gpu.ipynb", 4)
    printed = "".join(x.get("text", "") for cell in notebook.cells for x in cell.get("outputs", ()))
    assert "Devices: CPU:0\n" in printed


@pytest.mark.gpu
@pytest.mark.skipif(os.environ.get("TFRKIT_TEST_CPUS") == "2", reason="the other pass runs this")
@pytest.mark.parametrize("name, table", [("00_start", "results"), ("08_cpu_and_gpu", "race")])
def test_a_lesson_draws_gpu_bars_with_no_edit(name, table, tmp_path):
    claims = f"""
        from tfrkit import views as drawn
        for panel in drawn.throughput({table}).axes:
            names = [label.get_text() for label in panel.get_yticklabels()]
            assert sum(name.endswith("on GPU") for name in names) == 3, names"""
    if table == "race":
        claims += """
        assert [len(panel.collections) for panel in drawn.utilisation(feeding).axes] == [3, 3]"""
    notebook = lesson(shipped.NOTEBOOKS / f"{name}.ipynb")
    notebook.cells.append(nbformat.v4.new_code_cell(dedent(claims)))
    assert set(lessons.run(notebook, tmp_path / f"{name}.ipynb")) <= {"Not attempted"}


def test_any_cell_of_the_training_lesson_can_be_run_again():
    """No name that one cell takes from another is set by two cells."""

    def global_reads(table):
        reads = {x.get_name() for x in table.get_symbols() if x.is_global() and x.is_referenced()}
        return reads.union(*map(global_reads, table.get_children()))

    cells = lesson(shipped.NOTEBOOKS / "09_training_five_pipelines.ipynb").cells[2:]
    tables = [symtable.symtable(x.source, "cell", "exec") for x in cells if x.cell_type == "code"]
    sets = [{x.get_name() for x in table.get_symbols() if x.is_assigned()} for table in tables]
    setters = Counter(name for names in sets for name in names)
    taken = [global_reads(table) - names for table, names in zip(tables, sets, strict=True)]
    assert [name for names in taken for name in names if setters[name] > 1] == []


def test_a_notebook_runs_from_top_to_bottom_unanswered(tmp_path):
    path = shipped.NOTEBOOKS / "02_inside_a_record.ipynb"
    assert lessons.run(lesson(path), tmp_path / path.name) == ["Not attempted"] * 4
