"""Fetching records by number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfrkit._load.readers.index.array_maker import ArrayMaker
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import Index


@dataclass
class RecordTable:
    """The chosen records of an index. It can be pickled, for a worker process."""

    index: Index

    def __len__(self) -> int:
        return len(self.index.chosen)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordTable, (self.index,)  # The converter's traced functions cannot be pickled.

    @cached_property
    def convert(self) -> ArrayMaker:
        return ArrayMaker(self.index)

    def fetch(self, positions: Sequence[int]) -> dict[str, np.ndarray]:
        """Return the decoded records at these positions of the table, as one batch."""
        chosen = self.index.chosen[list(positions)]
        return self.convert(chosen, Gatherer(self.index)(chosen))[1]
