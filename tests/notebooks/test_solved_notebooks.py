"""In a file of their own, so that they run beside the learner's notebooks and not after them."""

from collections import Counter

import lessons
import pytest

from tfrkit._util import shipped
from tfrkit.exercises.catalogue import catalogue
from tfrkit.workshop.lessons import lesson

COUNTS = Counter(exercise.lesson for exercise in catalogue().values())


@pytest.mark.parametrize("number", COUNTS)
def test_a_solved_notebook_runs_with_every_check_green(number, tmp_path):
    path = shipped.lessons()[number]
    verdicts = lessons.run(lesson(path, solved=True), tmp_path / path.name)
    assert verdicts == ["Correct"] * COUNTS[number]
