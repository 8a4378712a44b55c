"""Checks on solutions, on stubs, and on answers that misbehave."""

import gc
import random
import re
import threading
import time
import warnings

import keras
import nbformat
import numpy as np
import pytest
import tensorflow as tf

import tfrkit
from tfrkit import exercises
from tfrkit._graphs import stage_reader
from tfrkit._graphs.internals import MissingInternals, MissingModule
from tfrkit.exercises import watchdog
from tfrkit.exercises.catalogue import catalogue
from tfrkit.exercises.course import code_of
from tfrkit.tools.workshop.lessons import lesson

pytestmark = pytest.mark.slow

EXERCISES = catalogue()


def solution(name):
    return getattr(code_of(name), name)


def accuracy_in(outcome):
    return float(re.search(r"reached ([\d.]+)%", outcome.message)[1])


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_as_a_notebook_gets_it_and_prints_nothing(name, check, capfd, caplog):
    outcome = check(name, EXERCISES[name].solution)
    assert outcome.status == "correct", outcome
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
    assert EXERCISES[name].hints and EXERCISES[name].reasoning


@pytest.mark.parametrize("name", EXERCISES)
def test_an_answer_without_a_return_is_not_attempted(name, check):
    assert check(name, f"def {name}(*arguments):\n    forgotten = 1").status == "not attempted"


@pytest.mark.parametrize("name", EXERCISES)
def test_the_stub_is_not_attempted_and_prints_nothing(name, check, capfd, caplog):
    with warnings.catch_warnings(record=True) as caught:
        assert check(name, EXERCISES[name].stub).status == "not attempted"
    assert (*capfd.readouterr(), caplog.text, caught) == ("", "", "", [])


def test_the_solutions_for_fit_work_in_keras():
    images, labels = np.zeros((10, 2), np.float32), np.arange(10, dtype=np.float32)
    examples = tf.data.Dataset.from_tensor_slices((images, labels))
    batches, steps = solution("endless_epochs")(examples, 10, 4)
    model, sums = keras.Sequential([keras.layers.Dense(1)]), []
    total = keras.metrics.Sum()
    model.compile(loss=lambda y, p: (total(y), p)[1], run_eagerly=True)
    note = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: sums.append(float(total.result()))
    )
    model.fit(batches, steps_per_epoch=steps, epochs=3, callbacks=[note], shuffle=False, verbose=0)
    assert sums == [45, 90, 135]
    sides = [keras.Input((24, 32, 1)) for _ in range(2)]
    model = keras.Model(sides, keras.layers.GlobalAveragePooling2D()(sides[0] - sides[1]))
    scores = model.predict(solution("keras_inputs")(**exercises.sample("keras_inputs")), verbose=0)
    assert (scores[:, 0] == 0).tolist() == [True, False] * 3


def test_an_exercises_cells_mark_the_core_and_offer_a_line_that_runs_the_sample(tmp_path):
    tags = ["task:normalise", "task:brighten", "answer:normalise", "help:normalise"]
    cells = [nbformat.v4.new_code_cell(metadata={"tags": [tag]}) for tag in tags]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "a.ipynb")
    core, other, _, help = (cell.source for cell in lesson(tmp_path / "a.ipynb").cells)
    assert core.split("\n")[0].endswith("(core)") and "(core)" not in other
    assert all(line.startswith("# ") for line in help.split("\n"))
    names = {"exercises": exercises, "normalise": solution("normalise")}
    assert "[[-1, -0.6, -0.2]" in repr(eval(help.split("\n")[0].removeprefix("# "), names))


def test_the_capstone_reports_its_accuracy_and_leaves_the_global_seeds_alone():
    def next_draws(action):
        random.seed(1), np.random.seed(1), tf.random.set_seed(1)
        try:
            return action(), [random.random(), np.random.rand(), float(tf.random.uniform([]))]
        finally:
            random.seed(), np.random.seed(), tf.random.set_seed(None)

    def seeded(path, count, parse, batch_size):
        # A shuffle without a seed of its own would take one from the global seed.
        def decode(records):
            parsed = parse(records)
            pixels = tf.io.decode_raw(parsed["image"], tf.uint8)
            return tf.reshape(pixels, [-1, 28, 28, 1]) / 255, parsed["label"]

        return tf.data.TFRecordDataset(path).shuffle(count, seed=5).batch(batch_size).map(decode)

    outcome, after = next_draws(lambda: exercises.check("capstone", seeded))
    assert outcome and 91 < accuracy_in(outcome) < 97, outcome
    assert after == next_draws(list)[1]


def test_the_capstones_starter_learns_nothing(check):
    outcome = check("capstone", EXERCISES["capstone"].stub.replace("raise NotImplementedError", ""))
    assert outcome.mistake == "scaled twice" and accuracy_in(outcome) < 30, outcome


@pytest.mark.parametrize(
    "name, mistake",
    [
        ("fresh_noise", "frozen draw"),
        ("mend_queue", "runners not started"),
        ("five_bugs", "sides swapped"),
    ],
)
def test_code_to_be_fixed_is_wrong_as_it_is_given(name, mistake, check):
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
                results.append(solution(name)(*(eager if name != "mend_queue" else arguments)))
        return results[0]

    assert not exercises.check(name, first_result_for_ever)
    for constant in (0, -1, (1.0, 1.0), tf.data.Dataset.range(3)):
        outcome = exercises.check(name, lambda *_, constant=constant: constant)
        assert outcome.status == "wrong"


ENDLESS = "tf.data.TFRecordDataset(path).repeat()"
NEVER_ENDING = {
    "a loop in Python": "while True: pass",
    "a loop over a dataset": f"return sum(1 for _ in {ENDLESS})",
    "a list of it": f"return list({ENDLESS})",
    "a loop in TensorFlow": f"return {ENDLESS}.reduce(0, lambda n, _: n + 1)",
    "a filter that passes nothing": f"return next(iter({ENDLESS}.filter(lambda x: x == b'')))",
    "a loop that fails once it is stopped": "import time; time.sleep(0.5)\n"
    "    while True: open(path).close()",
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
    assert "A file of 7 records" in outcome.message and "This is what" not in outcome.message
    assert "exercise" not in [thread.name for thread in threading.enumerate()]
    assert exercises.check("count_records", solution("count_records"))


def test_time_spent_collecting_garbage_is_not_the_answers(monkeypatch):
    class SlowToFree:
        def __del__(self):
            time.sleep(2)

    def collects_garbage():
        garbage = SlowToFree()
        garbage.itself = garbage
        del garbage
        gc.collect()
        return "finished"

    monkeypatch.setattr(watchdog, "PATIENCE", 1)
    assert watchdog.run_with_limits(collects_garbage, cut_off=lambda: None) == "finished"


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
        ("normalise", "return tf.sqrt(x[0])", ["uint8 is not in the list"]),
        ("keras_inputs", "return x[0].map(lambda a, b: a)", ["TypeError: <lambda>() missing"]),
        ("flip_pair", "return np.fliplr(x[0])", ["symbolic"]),
        ("keras_inputs", "return x[0].map(lambda a: np.array(a['label']))", ["symbolic"]),
    ],
)
def test_an_exception_is_shown_and_not_raised(name, body, words, check):
    outcome = check(name, f"def {name}(*x):\n    {body}")
    assert outcome.mistake == "an exception" and all(x in outcome.message for x in words), outcome
    assert not re.search(r"\{\{|in user code|NodeDef|outer_factory", outcome.message)


@pytest.mark.parametrize("name", ["mix_digits", "keras_inputs"])
def test_missing_internals_are_raised_and_are_no_verdict(name, monkeypatch):
    monkeypatch.setattr(stage_reader, "dataset_ops", MissingModule("data.ops.dataset_ops"))
    with pytest.raises(MissingInternals, match="Upgrade tfrkit"):
        exercises.check(name, solution(name))
    assert exercises.progress().loc[name, "attempts"] == 0


@pytest.mark.parametrize(
    "changes, words",
    [
        ({"(session, coordinator)": "(coord=coordinator)"}, "No default session"),
        ({"with session.graph.as_default():": "if True:"}, "local_variables_initializer()"),
    ],
    ids=["session", "graph"],
)
def test_the_queues_session_and_graph_are_not_the_default_ones(changes, words, changed):
    outcome = changed("mend_queue", changes)
    assert outcome.mistake == "an exception" and words in outcome.message, outcome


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
