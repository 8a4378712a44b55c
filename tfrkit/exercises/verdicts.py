"""How a judge stops."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


class Verdict(Exception):
    ag_pass_through = True  # Raised inside `Dataset.map`, AutoGraph would change its type.


class NotAttempted(Verdict):
    """Its text says what to do next."""


@dataclass(eq=False)
class Wrong(Verdict):
    """What a judge saw. It states no cause."""

    observation: str
    """A few fixed words. If no cause is found, they are the heading, and progress stores them."""
    found: str
    """The answer's result, as the learner will read it."""
    measured: Any = None
    """What a known wrong answer must also give for its cause to be named. By default, `found`.

    It is the whole result, or where that is random, a property of it that is not.
    """
    given: str = ""
    """This and `expected` are those of the trial's current case, unless they are set."""
    expected: str = ""
    pictures: Mapping[str, Any] = field(default_factory=dict)
    """Rows of images. The values of the first row set black and white."""
