"""The decorators and functions that collect the answers."""

from collections.abc import Callable
from dataclasses import dataclass

from tfrkit.exercises.mistakes import changed_solution


@dataclass(frozen=True)
class Answer:
    exercise: str
    function: Callable
    mistake: str = ""

    def __str__(self):
        return f"{self.exercise}-{self.function.__name__}"


RIGHT: list[Answer] = []
WRONG: list[Answer] = []


def right(exercise):
    def register(function):
        RIGHT.append(Answer(exercise, function))
        return function

    return register


def wrong(exercise, mistake):
    """`mistake` is the check's heading, recorded once it and the message were found to be true."""

    def register(function):
        WRONG.append(Answer(exercise, function, mistake))
        return function

    return register


def right_change(exercise, changes):
    """Add the solution with each text replaced."""
    right(exercise)(changed_solution(exercise, changes))


def wrong_change(exercise, mistake, changes):
    function = changed_solution(exercise, changes)
    function.__doc__ = f"The solution, with the changes {changes}."
    wrong(exercise, mistake)(function)
