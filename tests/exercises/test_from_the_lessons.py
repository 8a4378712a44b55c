"""Every check, on answers that were written without sight of it."""

from collections import Counter

import pytest
from from_the_lessons import RIGHT, WRONG

from tfrkit import exercises
from tfrkit.exercises import checker
from tfrkit.exercises.catalogue import catalogue
from tfrkit.exercises.judges import accelerator

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("answers, least", [(RIGHT, 2), (WRONG, 3)], ids=["right", "wrong"])
def test_each_exercise_has_enough_answers(answers, least):
    counts = Counter(answer.exercise for answer in answers)
    assert [name for name in catalogue() if counts[name] < least] == []


@pytest.mark.parametrize("answer", RIGHT, ids=str)
def test_a_right_answer_passes(answer):
    outcome = exercises.check(answer.exercise, answer.function, save=False)
    assert outcome.status == "correct", outcome


@pytest.mark.parametrize("answer", WRONG, ids=str)
def test_a_wrong_answer_is_told_its_real_mistake(answer, monkeypatch):
    monkeypatch.setattr(accelerator, "_LOOKS", 50)  # Waiting longer cannot help a wrong answer.
    monkeypatch.setattr(checker, "_picture", lambda wrong: b"")  # Slow, and tested elsewhere.
    outcome = exercises.check(answer.exercise, answer.function, save=False)
    assert (outcome.status, outcome.mistake) == ("wrong", answer.mistake), (
        f"The real mistake: {answer.function.__doc__}\n{outcome!r}"
    )
