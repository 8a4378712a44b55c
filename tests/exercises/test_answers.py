"""Every check, on right answers, wrong ones and its own known mistakes."""

import io

import numpy as np
import pytest
from answers import RIGHT, WRONG
from PIL import Image

from tfrkit import exercises
from tfrkit.exercises.catalogue import catalogue
from tfrkit.exercises.course import code_of
from tfrkit.exercises.mistakes import changed_solution

pytestmark = pytest.mark.slow

CAUSE = "This is what happens when "
KNOWN = [
    pytest.param(name, mistake, way, id=f"{name}-{mistake.name}")
    for name in catalogue()
    for mistake in code_of(name).MISTAKES
    for way in mistake.ways
]


def assert_evidence_comes_first(outcome):
    evidence = outcome.message.partition(CAUSE)[0]
    rows = [line.split(":", 1) for line in evidence.split("\n") if not line.startswith(" ")][:3]
    assert [label for label, _ in rows] == ["Input", "Expected", "Yours"], outcome
    assert all(value.strip() for _, value in rows), outcome
    assert ".tfrecords" not in outcome.message and "element_spec" not in outcome.message


@pytest.mark.parametrize("answers", [RIGHT, WRONG], ids=["right", "wrong"])
def test_no_exercise_is_left_out(answers):
    assert {answer.exercise for answer in answers} == set(catalogue())


@pytest.mark.parametrize("answer", RIGHT, ids=str)
def test_a_right_answer_passes(answer):
    outcome = exercises.check(answer.exercise, answer.function, save=False)
    assert outcome.status == "correct", outcome


@pytest.mark.parametrize("answer", WRONG, ids=str)
def test_a_wrong_answer_gets_evidence_and_no_cause_but_its_own(answer):
    outcome = exercises.check(answer.exercise, answer.function, save=False)
    assert (outcome.status, outcome.mistake) == ("wrong", answer.mistake), (
        f"The real mistake: {answer.function.__doc__}\n{outcome!r}"
    )
    assert_evidence_comes_first(outcome)
    named = {x.name for x in code_of(answer.exercise).MISTAKES if x.cause in outcome.message}
    assert named <= {answer.mistake}


@pytest.mark.parametrize("name, mistake, way", KNOWN)
def test_a_known_mistake_can_be_told_from_all_the_others(name, mistake, way, capfd):
    outcome = exercises.check(name, changed_solution(name, way), save=False)
    assert (outcome.status, outcome.mistake) == ("wrong", mistake.name), outcome
    assert f"{CAUSE}{mistake.cause}." in outcome.message and "It is also" not in outcome.message
    assert_evidence_comes_first(outcome)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "name, changes",
    [
        ("decode_picture", {'"height"], parsed["width"': '"width"], parsed["height"'}),
        ("flip_pair", {"tf.where(flip, label": "tf.where(~flip, label"}),
        ("crop_pair", {"label[top * scale : (top + size) * scale": "label[: size * scale"}),
        ("parse_in_batches", {"tf.debugging.assert_equal": "slice"}),
        ("five_bugs", {"tf.where(flip, mask": "tf.where(False, mask"}),
        ("capstone", {"tf.cast(images, tf.float32)": "tf.cast(images[:, ::-1], tf.float32)"}),
    ],
)
def test_a_wrong_image_is_drawn(name, changes):
    outcome = exercises.check(name, changed_solution(name, changes), save=False)
    assert np.asarray(Image.open(io.BytesIO(outcome.picture))).std() > 10
    assert "<img" in outcome._repr_html_()
