"""What an experiment reports."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tfrkit._graphs.stage import Stage
from tfrkit.tools.diagnosis.rules import Illustration

Fix: TypeAlias = Callable[[Stage, bool], Stage]
"""Given a pipeline and whether it is the validation data, it returns the corrected pipeline."""


class Rewrite(NamedTuple):
    """A change to a map's function, as a clause that can follow the function's name."""

    clause: str


@dataclass(frozen=True)
class Mistake:
    rule: str
    stage: Stage
    message: str
    """What was seen, in numbers, and what follows from it."""
    fixes: Sequence[Fix] = ()
    """They are tried in this order."""
    by_hand: str | Rewrite = ""
    """What the user must do if none of them works."""
    is_question: bool = False
    """Whether it may be intended."""
    picture: Illustration | None = None


@dataclass(frozen=True)
class Sound:
    """Something was checked, and found to be right."""

    text: str


Outcomes: TypeAlias = Iterator[Mistake | Sound]
"""An experiment that does not apply to the pipeline reports nothing."""


class NotReached(Exception):
    """An experiment could not be finished. The message is a clause that says why."""


def on_both(edit: Callable[..., Stage], *arguments: object, **keywords: object) -> Fix:
    """Return a fix that calls `edit(root, ...)`, whichever dataset the root is."""
    return lambda root, is_validation: edit(root, *arguments, **keywords)


def on_training(edit: Callable[..., Stage], *arguments: object) -> Fix:
    """The same, for a fix that leaves the validation data as it is."""
    return lambda root, is_validation: root if is_validation else edit(root, *arguments)


def all_of(*fixes: Fix) -> Fix:
    def fix_all(root: Stage, is_validation: bool) -> Stage:
        for fix in fixes:
            root = fix(root, is_validation)
        return root

    return fix_all
