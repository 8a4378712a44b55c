"""A judge for each exercise, by lesson. It tries the answer, and raises `Wrong` or returns."""

from collections.abc import Callable

from tfrkit.exercises.judges import augmenting, decoding, feeding, files, order, queues, racing
from tfrkit.exercises.trials import Trial

_LESSONS = (files, decoding, order, augmenting, queues, racing, feeding)


def judge_of(name: str) -> Callable[[Trial], None]:
    return next(getattr(lesson, name) for lesson in _LESSONS if hasattr(lesson, name))
