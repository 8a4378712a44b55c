"""Running totals for one key, in memory that does not grow with the file."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tfrkit._records.problems import Place
from tfrkit.layouts.annotations import PIXELS_ABOVE

FileKind = tuple[str, str, int, bool]
"""Of an image file: its encoding, mode and bits, and whether it is animated."""


def kind_name(kind: FileKind) -> str:
    encoding, mode, bits, animated = kind
    words = ["animated" if animated else "", "16-bit" if bits == 16 else "", mode, encoding.upper()]
    return " ".join(filter(None, words))


@dataclass(slots=True)
class Range:
    low: Any = math.inf
    high: Any = -math.inf

    def add(self, value: float) -> None:
        if value < self.low:
            self.low = value
        if value > self.high:
            self.high = value

    @property
    def ends(self) -> list[Any] | None:
        """None where there were no values, or an infinite one."""
        return [self.low, self.high] if math.isfinite(self.high - self.low) else None


@dataclass(slots=True)
class Tally:
    dtype: str | None = None
    in_lists: bool = False
    """Whether it is one of a SequenceExample's feature lists."""
    present: int = 0
    mixed_types: bool = False
    not_finite: bool = False
    counts: Range = field(default_factory=Range)
    values: Range = field(default_factory=Range)
    """Of the numbers, or of the lengths of the byte strings."""
    first: Sequence[bytes] = ()
    """The starts of the first byte strings."""
    absent_from: list[Place] = field(default_factory=list)
    like_pixels: int | None = None
    """Of a box's corners: how many more of them are in pixels than are fractions."""

    def add(self, dtype: str | None, values: Sequence[Any]) -> bool:
        """False if the type is not the one that the key had before."""
        self.present += 1
        self.counts.add(count := len(values))
        if dtype != self.dtype and dtype is not None:
            if self.dtype is not None:
                self.mixed_types = True
                return False
            self.dtype = dtype
        if count == 1:
            value = values[0]
            self.values.add(len(value) if dtype == "string" else value)
            self.not_finite |= dtype == "float32" and not math.isfinite(value)
        elif count:
            numbers = list(map(len, values) if dtype == "string" else values)
            if not math.isfinite(sum(numbers)):
                self.not_finite, numbers = True, list(filter(math.isfinite, numbers))
            for end in (min(numbers), max(numbers)) if numbers else ():
                self.values.add(end)
        if self.like_pixels is not None and dtype != "string":
            self.like_pixels += sum(1 if x > PIXELS_ABOVE else -1 for x in values if x > 0)
        if not self.first and dtype == "string":
            self.first = [value[:80] for value in values[:4]]
        return True


@dataclass
class PictureTally:
    first_shape: tuple[int, int, int] | None = None
    heights: Range = field(default_factory=Range)
    widths: Range = field(default_factory=Range)
    kinds: Counter[FileKind] = field(default_factory=Counter)
    places: dict[FileKind, list[Place]] = field(default_factory=dict)

    def add(self, height: int, width: int, channels: int) -> None:
        self.first_shape = self.first_shape or (height, width, channels)
        self.heights.add(height)
        self.widths.add(width)

    @property
    def mixed_sizes(self) -> bool:
        return self.heights.low < self.heights.high or self.widths.low < self.widths.high
