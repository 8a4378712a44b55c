"""A judge for each exercise, by lesson. It tries the answer, and raises `Wrong` or returns.

It may return a sentence about a right answer, which the outcome then shows.
"""

from collections.abc import Callable
from importlib import import_module
from pkgutil import iter_modules

from tfrkit.exercises.trials import Trial


def judge_of(name: str) -> Callable[[Trial], str | None]:
    lessons = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    return next(getattr(lesson, name) for lesson in lessons if hasattr(lesson, name))
