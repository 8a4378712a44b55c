"""Right and wrong answers to every exercise, one module for each lesson.

A model wrote them from the lessons' text alone, without sight of the checks. Each wrong answer has
exactly one mistake, which its docstring names. Do not change an answer to suit a check.
"""

from . import (
    lesson_01,
    lesson_02,
    lesson_03,
    lesson_04,
    lesson_05,
    lesson_06,
    lesson_07,
    lesson_08,
    lesson_09,
)
from .registry import RIGHT, WRONG

__all__ = [
    "RIGHT",
    "WRONG",
    "lesson_01",
    "lesson_02",
    "lesson_03",
    "lesson_04",
    "lesson_05",
    "lesson_06",
    "lesson_07",
    "lesson_08",
    "lesson_09",
]
