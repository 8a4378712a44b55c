"""Fetching records by number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfrkit.readers.index.converter import Converter
from tfrkit.readers.index.gatherer import Gatherer
from tfrkit.readers.index.offsets import Index


@dataclass
class RecordTable:
    """Some or all of the records of an index. It can be pickled, for a worker process."""

    index: Index
    numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordTable, (self.index, self.numbers)  # Without the converter's traced functions.

    @cached_property
    def convert(self) -> Converter:
        return Converter(self.index)

    def fetch(self, positions: Sequence[int]) -> dict[str, np.ndarray]:
        """The decoded records at these positions of the table, as one batch."""
        chosen = self.numbers[list(positions)]
        return self.convert(chosen, Gatherer(self.index)(chosen))[1]
