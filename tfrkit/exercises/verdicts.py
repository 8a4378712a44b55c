"""How a judge stops."""

from collections.abc import Mapping
from typing import Any


class Verdict(Exception):
    ag_pass_through = True  # Raised inside `Dataset.map`, AutoGraph would change its type.


class NotAttempted(Verdict):
    pass


class Wrong(Verdict):
    """`mistake` is a few fixed words, which progress stores. `pictures` are rows to draw."""

    def __init__(
        self,
        mistake: str,
        message: str,
        pictures: Mapping[str, Any] | None = None,
        value_range: tuple[float, float] = (0, 1),
    ) -> None:
        super().__init__(message)
        self.mistake, self.pictures, self.value_range = mistake, pictures, value_range
