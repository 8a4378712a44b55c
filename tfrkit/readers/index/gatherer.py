"""Copying the bytes of chosen records out of the files."""

import math
import mmap
from functools import lru_cache

import numpy as np

from tfrkit.readers.index.offsets import WHOLE, Index
from tfrkit.records.blocks import windows
from tfrkit.records.example import Stored, parse
from tfrkit.records.framing import unreadable
from tfrkit.records.shards import Shard, require_unchanged
from tfrkit.records.value_offsets import Columns

_MOST_OPEN = 64  # Each map holds a file open, and macOS allows 256.


class Gatherer:
    """Copies records' bytes out of memory maps, which last as long as it does."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._map = lru_cache(_MOST_OPEN)(_mapped)
        self._row_bytes = {
            p.key: math.prod(index.shapes[p.key]) * np.dtype(p.dtype).itemsize
            for p in index.layout.pictures
            if p.key in index.shapes
        }

    def __call__(self, numbers: np.ndarray) -> Columns:
        """For each key: numbers, rows of bytes (raw images of one shape), or byte strings."""
        index = self._index
        found = {key: column.take(numbers, axis=0) for key, column in index.columns.items()}
        places = {key: column for key, column in found.items() if column.ndim > 1}
        if len(index.shards) == 1:
            return found | self._copy(index.shards[0], places)
        for key in places:
            shape = (len(numbers), self._row_bytes[key]) if key in self._row_bytes else len(numbers)
            found[key] = np.empty(shape, np.uint8 if key in self._row_bytes else object)
        files = index.files_of(numbers)
        for file in set(files.tolist()):
            rows = np.flatnonzero(files == file)
            part = self._copy(index.shards[file], {key: x[rows] for key, x in places.items()})
            for key, values in part.items():
                found[key][rows] = values
        return found

    def _copy(self, shard: Shard, places: Columns) -> Columns:
        # Touching a mapped page that has been cut off kills the process, so look first.
        require_unchanged([shard], strictly=True)
        content, copies = self._map(shard), {}
        for key, place in places.items():
            if key in self._row_bytes:
                copies[key] = windows(content, self._row_bytes[key])[place[:, 0]]
            else:
                copies[key] = np.array([content[a : a + n] for a, n in place.tolist()], object)
        require_unchanged([shard], strictly=True)
        return copies

    def require_unchanged(self, number: int) -> None:
        """Raise `Error` if this record's file has changed."""
        shards = self._index.shards
        file = self._index.files_of(number) if len(shards) > 1 else 0
        require_unchanged([shards[file]], strictly=True)

    def record(self, number: int) -> dict[str, Stored]:
        """One record's features, as a parser would give them."""
        stored, found = self._index.layout.stored, self(np.array([number]))
        if WHOLE in found:
            return parse(found[WHOLE][0])
        return {
            key: Stored(stored[key], [x.tobytes()] if x.ndim > 1 else x.tolist())
            for key, x in found.items()
        }


def _mapped(shard: Shard) -> mmap.mmap:
    try:
        with open(shard.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise unreadable(shard.path, error) from None
