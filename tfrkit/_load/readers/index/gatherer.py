"""Copying the bytes of chosen records out of the files."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice

import numpy as np

from tfrkit._load.readers.hand_over import Buffers
from tfrkit._load.readers.index.memory_maps import MemoryMaps, copy_rows, copy_strings
from tfrkit._load.readers.index.offsets import WHOLE, Index
from tfrkit._load.readers.index.read_ahead import Group, read_ahead
from tfrkit._records.example import Stored, parse
from tfrkit._records.shards import require_unchanged
from tfrkit._records.value_offsets import Columns

_RECORDS_PER_FILE = 16
_MOST_BYTES = 2**25
_MOST_RECORDS = 2**15


class Gatherer:
    """Copies records' bytes out of memory maps, which last as long as it does."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._maps, self._buffers = MemoryMaps(index.shards), Buffers()
        self._row_bytes = {
            p.key: math.prod(index.shapes[p.key]) * np.dtype(p.dtype).itemsize
            for p in index.layout.pictures
            if p.key in index.shapes
        }

    def __call__(self, numbers: np.ndarray) -> Columns:
        """Return each key's numbers, byte strings, or, for raw images of one shape, rows."""
        index = self._index
        found = {key: column.take(numbers, axis=0) for key, column in index.columns.items()}
        files = index.files_of(numbers)
        shards = [index.shards[file] for file in np.flatnonzero(np.bincount(files)).tolist()]
        # Touching a mapped page that has been cut off kills the process, so look first.
        require_unchanged(shards, strictly=True)
        starts = self._maps.addresses(files)
        for key, places in found.items():
            if key in self._row_bytes:
                rows = self._buffers.empty((len(numbers), self._row_bytes[key]), np.uint8)
                found[key] = copy_rows(starts + places[:, 0], rows)
            elif places.ndim > 1:
                found[key] = copy_strings(starts + places[:, 0], places[:, 1])
        require_unchanged(shards, strictly=True)
        return found

    def each(
        self, runs: Iterator[np.ndarray], ahead: bool
    ) -> Generator[tuple[np.ndarray, Columns], None, None]:
        """Yield each run of record numbers with its bytes. With `ahead`, the disk reads early."""
        groups = self._grouped(runs)
        if ahead:
            groups = read_ahead(groups, self._index, self._maps)
        with closing(groups):
            for group in groups:
                columns, start = self(np.concatenate(group)), 0
                for run in group:
                    yield run, {key: x[start : start + len(run)] for key, x in columns.items()}
                    start += len(run)

    def _grouped(self, runs: Iterator[np.ndarray]) -> Generator[Group, None, None]:
        """Group the runs if there are many files. Checking one costs more than a record's copy."""
        index = self._index
        fitting = _MOST_BYTES * len(index) // sum(shard.size for shard in index.shards)
        wanted = min(_RECORDS_PER_FILE * (len(index.shards) - 1), fitting, _MOST_RECORDS)
        for first in runs:
            yield [first, *islice(runs, max(wanted // len(first) - 1, 0))]

    def require_unchanged(self, number: int) -> None:
        """Raise `Error` if this record's file has changed."""
        shards = self._index.shards
        file = self._index.files_of(number) if len(shards) > 1 else 0
        require_unchanged([shards[file]], strictly=True)

    def record(self, number: int) -> dict[str, Stored]:
        """Return one record's features, as a parser would give them."""
        stored, found = self._index.layout.stored, self(np.array([number]))
        if WHOLE in found:
            return parse(found[WHOLE][0])
        return {
            key: Stored(stored[key], [x.tobytes()] if x.ndim > 1 else x.tolist())
            for key, x in found.items()
        }
