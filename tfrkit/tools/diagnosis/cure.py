"""What all speed cures have in common."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from tfrkit._graphs.stage import Stage
from tfrkit.tools.diagnosis import safety
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.rules import Finding

REORDERING = ("assert_cardinality", "prefetch", "repeat", "shuffle")
"""A map without randomness gives the same elements before and after these."""
_WORTH_TRYING = 0.1
"""The least share of the time that a cure must concern."""


@dataclass(frozen=True)
class Cure:
    finding: Finding
    apply: Callable[[Stage], Stage]
    first: Stage | None
    last: Stage
    """The ends of the part that it changes. No `first` if it only adds a cache or a prefetch."""
    rebuilt: Sequence[Stage]
    """The stages that it makes anew."""
    conditions: Sequence[str]
    """What must be true for it to be safe, although the graph does not show it."""
    in_chain: Callable[[Stage], Stage] | None
    """The change as it is printed. None if the user must rewrite a function, or vouch for one."""

    @property
    def functions(self) -> set[int]:
        """The numbers of the stages with a function that it changes or moves."""
        part = [self.first, *self.last.after(self.first)] if self.first else []
        return {stage.number for stage in part if stage.function}


def all_conditions(root: Stage, rebuilt: Sequence[Stage], *own: Iterable[str]) -> list[str]:
    """A cure's own conditions and that for rebuilding, each once."""
    return list(dict.fromkeys(chain(*own, safety.for_rebuilding(rebuilt, root))))


def is_large(share: float, tenths: int = 1) -> bool:
    """Whether a share of the time is large enough for a cure to pay."""
    return share >= tenths * _WORTH_TRYING


def is_worth_trying(
    rule: str, last: Stage, share: float, profile: Profile, tenths: int = 1
) -> bool:
    """The same, with a note if it is not."""
    if not is_large(share, tenths):
        profile.unpaid.append(
            f"{rule} at {last.label} was skipped: it concerns only {share:.0%} of the time."
        )
    return is_large(share, tenths)
