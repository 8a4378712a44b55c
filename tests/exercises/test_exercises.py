"""Every check, on right answers, wrong ones, and answers that misbehave."""

import importlib.util
import io
import sys
import threading
import uuid

import numpy as np
import pytest
import tensorflow as tf
from answers import OTHERS, WRONG
from PIL import Image

import tfrkit
from tfrkit import exercises
from tfrkit.exercises import solutions, watchdog
from tfrkit.exercises.catalogue import catalogue

EXERCISES = catalogue()
WITH_PICTURES = {"sides swapped", "scaled twice", "reshaped, not split", "two coins"}
WITH_PICTURES |= {"offset not scaled", "one draw for the batch", "first record's size assumed"}


@pytest.fixture
def check(tmp_path):
    """The outcome for an answer given as text. It goes in a file, which AutoGraph reads."""

    def run(name, source):
        path = tmp_path / f"answer_{uuid.uuid4().hex}.py"
        imports = "from collections.abc import Callable\nimport numpy as np, tensorflow as tf\n"
        path.write_text(imports + source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return exercises.check(name, getattr(module, name))

    return run


def test_there_are_24_and_each_has_hints_and_wrong_answers():
    assert len(EXERCISES) == 24 and set(EXERCISES) == set(OTHERS) == {x[0] for x in WRONG}
    assert all(len(exercise.hints) >= 2 and exercise.reasoning for exercise in EXERCISES.values())


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_and_another_right_answer_pass_and_the_stub_is_not_attempted(name, check):
    assert check(name, f"def {name}(*arguments):\n    forgotten = 1").status == "not attempted"
    assert check(name, EXERCISES[name].stub).status == "not attempted"
    for source in (EXERCISES[name].solution, OTHERS[name]):
        outcome = check(name, source)
        assert outcome.status == "correct", outcome


@pytest.mark.parametrize("wrong", WRONG, ids=lambda wrong: f"{wrong[0]}: {wrong[1]}")
def test_each_wrong_answer_gets_its_own_diagnosis(wrong, check):
    name, mistake, *changes = wrong
    source = EXERCISES[name].solution
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in source
        source = source.replace(old, new)
    outcome = check(name, source)
    assert (outcome.status, outcome.mistake) == ("wrong", mistake), outcome
    if mistake in WITH_PICTURES:
        assert np.asarray(Image.open(io.BytesIO(outcome.picture))).std() > 10


@pytest.mark.parametrize(
    "name, mistake", [("mend_queue", "runners not started"), ("five_bugs", "sides swapped")]
)
def test_code_to_be_mended_is_wrong_as_it_is_given(name, mistake, check):
    source = EXERCISES[name].stub.replace("raise NotImplementedError", "")
    assert check(name, source).mistake == mistake


@pytest.mark.parametrize("name", EXERCISES)
def test_no_constant_passes_not_even_the_first_right_result(name):
    results = []

    @tf.autograph.experimental.do_not_convert
    def first_result_for_ever(*arguments):
        if not results:
            with tf.init_scope():  # Inside `map` too, make a true constant.
                symbolic = [
                    isinstance(x, tf.Tensor) and tf.is_symbolic_tensor(x) for x in arguments
                ]
                eager = [
                    tf.fill(x.shape, 0.5) if flag else x
                    for x, flag in zip(arguments, symbolic, strict=True)
                ]
                results.append(
                    getattr(solutions, name)(*(eager if name != "mend_queue" else arguments))
                )
        return results[0]

    assert not exercises.check(name, first_result_for_ever)
    for constant in (0, -1, (1.0, 1.0), tf.data.Dataset.range(3)):
        outcome = exercises.check(name, lambda *_, constant=constant: constant)
        assert outcome.status == "wrong"


ENDLESS = "tf.data.TFRecordDataset(path).repeat()"
NEVER_ENDING = {
    "a loop in Python": "while True: pass",
    "a loop over a data set": f"return sum(1 for _ in {ENDLESS})",
    "a list of it": f"return list({ENDLESS})",
    "a loop in TensorFlow": f"return {ENDLESS}.reduce(0, lambda n, _: n + 1)",
    "a filter that passes nothing": f"return next(iter({ENDLESS}.filter(lambda x: x == b'')))",
    "a blocked queue": "with tf.Graph().as_default(), tf.compat.v1.Session() as session:\n"
    "        return session.run(tf.queue.FIFOQueue(1, tf.int32).dequeue())",
}


@pytest.mark.parametrize("kind", NEVER_ENDING)
def test_an_answer_that_never_ends_is_stopped(kind, check, monkeypatch):
    with tf.Graph().as_default(), tf.compat.v1.Session() as mine, monkeypatch.context() as patch:
        patch.setattr(watchdog, "PATIENCE", 1)
        outcome = check("count_records", f"def count_records(path):\n    {NEVER_ENDING[kind]}")
        assert mine.run(tf.constant(1)) == 1  # The learner's own sessions stay open.
    assert outcome.mistake == "never ends" and "restart" not in outcome.message
    assert "exercise" not in [thread.name for thread in threading.enumerate()]
    assert exercises.check("count_records", solutions.count_records)


def test_an_answer_that_fills_the_memory_is_stopped(check, monkeypatch):
    monkeypatch.setattr(watchdog, "_MOST_GROWTH", 1e8)
    source = f"def count_records(path):\n    return [np.ones(10**4) for _ in {ENDLESS}]"
    assert "memory" in check("count_records", source).message


@pytest.mark.parametrize(
    "name, body, words",
    [
        ("count_records", "return 1 / 0", ["ZeroDivisionError", "`return 1 / 0`"]),
        ("count_records", "raise SystemExit", ["SystemExit"]),
        ("normalise", "return tf.reshape(x[0], [5])", ["requested shape has 5"]),
        ("flip_pair", "return tf.flip(x[0])", ["no attribute 'flip'", "`return tf.flip(x[0])`"]),
        ("flip_pair", "return np.fliplr(x[0])", ["symbolic"]),
    ],
)
def test_an_exception_is_shown_and_not_raised(name, body, words, check):
    outcome = check(name, f"def {name}(*x):\n    {body}")
    assert outcome.mistake == "an exception" and all(x in outcome.message for x in words), outcome
    assert "{{" not in outcome.message and "in user code" not in outcome.message


def test_what_is_no_such_function_is_explained():
    assert exercises.check("count_records", 7).mistake == "not a function"
    assert "count_records(path)" in exercises.check("count_records", lambda: 7).message
    with pytest.raises(tfrkit.Error, match='Did you mean "normalise"'):
        exercises.check("normalize", abs)


def test_an_answers_words_stay_text(check):
    outcome = check(
        "count_records", "def count_records(path):\n    raise OSError('<b>$x$ \\x1b[2J')"
    )
    assert "<b>$" not in outcome._repr_html_() and "\x1b" not in repr(outcome)


def test_hints_come_one_at_a_time_and_the_solution_with_its_reasons():
    exercise = EXERCISES["crop_pair"]
    for count in (1, 2, 3, 3):
        said = exercises.hint("crop_pair")
        assert [hint in said for hint in exercise.hints] == [i < count for i in range(3)]
    said = exercises.solution("crop_pair")
    assert exercise.solution in said and exercise.reasoning in said


@pytest.mark.parametrize(
    "line",
    [
        "image = tf.image.flip_left_rihgt(image)",
        "image = imgae[:, ::-1]",
        "image = image[:, ::-1, 0, 0]",
    ],
)
def test_a_typo_under_an_if_is_quoted(check, line):
    source = f"""
def flip_pair(image, label):
    if tf.random.uniform([]) < 0.5:
        label = label[:, ::-1]
        {line}
    return image, label"""
    assert f"At your line: `{line}`" in check("flip_pair", source).message
