"""An exercise's sample arguments, and what they show."""

import base64
import inspect
import io
import re

import nbformat
import numpy as np
import pytest
import tensorflow as tf
from helpers import fresh_environment
from nbclient import NotebookClient
from PIL import Image

import tfrkit
from tfrkit import exercises
from tfrkit._graphs.internals import MissingInternals, missing
from tfrkit.exercises import watchdog
from tfrkit.exercises.catalogue import catalogue

pytestmark = pytest.mark.slow

EXERCISES = catalogue()


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_runs_on_the_sample(name, define):
    solution, arguments = define(name, EXERCISES[name].solution), exercises.sample(name)
    assert list(arguments) == list(inspect.signature(solution).parameters)
    result = solution(**arguments)
    if name == "write_examples":
        result = tf.data.TFRecordDataset(arguments["path"])
    for part in tf.nest.flatten(result):
        assert len(list(part.take(3))) >= 2 if isinstance(part, tf.data.Dataset) else np.size(part)
    known = {"count_records": 7, "find_damage": 6, "evaluate": 0.7, "honest_timer": 160}
    if name in (known := known | {"mend_queue": list(range(10))}):
        assert result == pytest.approx(known[name])


def test_a_sample_is_new_each_time_and_its_name_is_checked():
    exercises.sample("first_batches")["labels"][:] = 0
    assert set(exercises.sample("first_batches")["labels"]) == set(range(10))
    with pytest.raises(tfrkit.Error, match='Did you mean "normalise"'):
        exercises.sample("normalize")


def test_the_hanging_queue_gives_up_on_its_sample_and_leaves_eager_mode_on(define):
    starter = EXERCISES["mend_queue"].stub.replace("raise NotImplementedError", "")
    with pytest.raises(tf.errors.DeadlineExceededError):
        define("mend_queue", starter)(**exercises.sample("mend_queue"))
    assert tf.executing_eagerly()


@pytest.mark.parametrize("name", EXERCISES)
def test_trying_a_solution_shows_its_arguments_and_the_values_of_its_result(name, define, capfd):
    tried = exercises.sample(define(name, EXERCISES[name].solution))
    arguments, result = repr(tried).split("Your result:")
    assert all(f"{argument}:" in arguments for argument in tried)
    assert re.search(r"\d", result) and "Error" not in result
    assert not re.search(r"Dataset|<tf\.|<function|tfrkit-exercises", arguments + result)
    assert capfd.readouterr() == ("", "")


def test_a_dataset_is_shown_by_its_elements_even_if_it_is_endless():
    def endless_epochs(examples, count, batch_size):
        return examples.batch(batch_size).repeat(), 3

    shown = repr(exercises.sample(endless_epochs))
    assert "[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10], [0, 1, 2, 3]" in shown
    assert "0, 1, 2, 3, 4, 5, 6, 7, 8, 9" in repr(exercises.sample("endless_epochs"))


def test_a_sample_can_be_the_first_input_of_the_check():
    outcome = exercises.check("normalise", lambda pixels: pixels)
    shown = repr(exercises.sample("normalise")).removeprefix("pixels: ")
    assert outcome.message.startswith(f"Input:    {shown}\n")


def test_missing_internals_are_raised_and_not_shown_as_the_result():
    def normalise(pixels):
        raise missing("a module has moved")

    with pytest.raises(MissingInternals):
        repr(exercises.sample(normalise))


def test_images_are_drawn(define):
    html = exercises.sample(define("flip_pair", EXERCISES["flip_pair"].solution))._repr_html_()
    png = base64.b64decode(re.search(r'base64,(.*?)"', html)[1])
    assert np.asarray(Image.open(io.BytesIO(png))).std() > 10


def test_a_function_runs_only_when_the_sample_is_shown():
    calls = []

    def normalise(pixels):
        calls.append(pixels)
        return pixels

    tried = exercises.sample(normalise)
    assert list(tried) == ["pixels"] and calls == []
    assert repr(tried) and tried._repr_html_() and len(calls) == 1


@pytest.mark.parametrize(
    "body, words",
    [
        ("raise NotImplementedError", "Delete that line"),
        ("return pixels.shap", "At your line: `return pixels.shap`"),
        ("while True: pass", "still running"),
        (r"raise OSError('<b>\x1b[2J')", "<b>"),
    ],
)
def test_trying_a_broken_function_says_what_happened(body, words, define, monkeypatch):
    monkeypatch.setattr(watchdog, "PATIENCE", 2)
    tried = exercises.sample(define("normalise", f"def normalise(pixels):\n    {body}"))
    assert words in repr(tried) and "\x1b" not in repr(tried)
    assert "<b>" not in tried._repr_html_()


def test_each_line_of_the_help_cell_shows_once_and_in_order(tmp_path):
    cells = [
        "from tfrkit import exercises\ndef normalise(pixels):\n    return pixels",
        'exercises.sample(normalise)\nexercises.hint("normalise")\nexercises.solution("normalise")',
        'arguments = exercises.sample("normalise")\nhint = exercises.hint("normalise")',
        "hint",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, timeout=200).execute(cwd=tmp_path, env=fresh_environment())
    _, (sample, hint, solution), (second_hint,), (again,) = (x.outputs for x in notebook.cells)
    assert "Your result" in sample.data["text/html"]
    assert "**Hint 1 of 2.**" in hint.data["text/markdown"]
    assert "def normalise" in solution.data["text/markdown"]
    assert again.data == second_hint.data
