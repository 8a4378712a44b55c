"""`batches.records`: single examples by number, here or in a worker process."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

from tfrkit._load.readers.hand_over import as_tensors
from tfrkit._load.readers.index.record_table import RecordTable
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import HOST, Batch, tf
from tfrkit.decode import scale
from tfrkit.layouts import Layout


class NoSuchRecord(Error, IndexError):
    pass


class Records(Sequence[Batch]):
    """Single examples in file order: decoded and scaled, on the host, never augmented.

    A pickled copy takes the index with it, so a worker does not read the files through again.
    """

    def __init__(self, table: Callable[[], RecordTable], layout: Layout) -> None:
        self._table, self._layout = table, layout

    def __reduce__(self) -> tuple[Any, ...]:
        return _records_of, (self._table(), self._layout)

    def __len__(self) -> int:
        return len(self._table())

    def __getitem__(self, place: Any) -> Any:
        table = self._table()
        count = len(table)
        if isinstance(place, slice):
            return [self[index] for index in range(count)[place]]
        if isinstance(place, bool) or not isinstance(place, numbers.Integral):
            raise Error(f"A record's number must be a whole number, not {place!r}.")
        if not -count <= int(place) < count:
            cause = f"there is no record {place:,}."
            cure = f"Pass a number from 0 to {count - 1:,}."
            raise NoSuchRecord(cause, cure=cure, path=table.index.shards[0].name)
        batch = as_tensors(table.fetch([int(place)]))
        with tf.device(HOST):
            example = {feature.name: batch[feature.name][0] for feature in self._layout.outputs}
            for picture in self._layout.pictures:
                if example[picture.name].dtype == tf.uint8:  # Left unscaled for a device.
                    example[picture.name] = scale(picture, example[picture.name])
        return example


def _records_of(table: RecordTable, layout: Layout) -> Records:
    return Records(lambda: table, layout)
