"""`batches.records`: single examples by number, here or in a worker process."""

import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfrkit._tensorflow import HOST, Batch, tf
from tfrkit.decode import scale
from tfrkit.errors import Error
from tfrkit.features import Layout
from tfrkit.indexing import Gatherer, Index
from tfrkit.readers.converting import Converter
from tfrkit.readers.handing import as_tensors


class NoSuchRecord(Error, IndexError):
    pass


@dataclass
class Selection:
    """The records of an index that belong to one `load`. It can be pickled."""

    index: Index
    numbers: np.ndarray
    layout: Layout

    @cached_property
    def convert(self) -> Converter:
        return Converter(self.index)

    def __reduce__(self) -> tuple[Any, ...]:
        return Selection, (self.index, self.numbers, self.layout)  # Without the traced functions.


class Records(Sequence[Batch]):
    """Single examples in file order: decoded and scaled, on the host, never augmented.

    A pickled copy takes the index with it, so a worker does not read the files through again.
    """

    def __init__(self, current: Callable[[], Selection]) -> None:
        self._current = current

    def __reduce__(self) -> tuple[Any, ...]:
        return _records_of, (self._current(),)

    def __len__(self) -> int:
        return len(self._current().numbers)

    def __getitem__(self, place: Any) -> Any:
        selection = self._current()
        count = len(selection.numbers)
        if isinstance(place, slice):
            return [self[index] for index in range(count)[place]]
        if isinstance(place, bool) or not isinstance(place, numbers.Integral):
            raise Error(f"A record's number must be a whole number, not {place!r}.")
        if not -count <= int(place) < count:
            raise NoSuchRecord(
                f"there is no record {place:,}.",
                cure=f"Pass a number from 0 to {count - 1:,}.",
                path=selection.index.shards[0].name,
            )
        chosen = np.array([selection.numbers[int(place)]])
        _, arrays = selection.convert(chosen, Gatherer(selection.index)(chosen))
        with tf.device(HOST):
            example = {name: batch[0] for name, batch in as_tensors(arrays).items()}
            for picture in selection.layout.pictures:
                if example[picture.name].dtype == tf.uint8:  # Left unscaled for a device.
                    example[picture.name] = scale(picture, example[picture.name])
        return {feature.name: example[feature.name] for feature in selection.layout.outputs}


def _records_of(selection: Selection) -> Records:
    return Records(lambda: selection)
