"""Checks for what TensorFlow's record reader would crash on, or pass over in silence."""

import os
from collections.abc import Generator, Sequence
from itertools import islice

from tfrkit._records import framing
from tfrkit._records.compression import REWRITE_MEMBERS, Members
from tfrkit._records.lengths import refuse_huge_lengths
from tfrkit._records.shards import Shard
from tfrkit._util.errors import Error
from tfrkit._util.progress import progress_bar
from tfrkit._util.tensorflow import HOST, tf

CHECKED_BYTES = 2**30
"""In a source up to this size, every record's length is checked before TensorFlow reads it."""

_read_to_the_end: set[object] = set()


def check_lengths(shards: Sequence[Shard]) -> None:
    """Check the records' lengths. In a large source, check only the start of each file."""
    total = sum(shard.size for shard in shards)
    for shard in shards:
        if not shard.compression:
            refuse_huge_lengths(shard.path, shard.size * CHECKED_BYTES // total)


def known_whole(shard: Shard) -> bool:
    return shard.compression is None or (shard.path, shard.stamp) in _read_to_the_end


class CompressionChecker:
    """Reads compressed files through beside the reader, once for as long as they are unchanged.

    The end of a compressed file cannot be looked at without expanding all that comes before it,
    and TensorFlow takes a stream cut between records or inside a header for a whole one.
    """

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._records = self._read(shards)

    def advance(self, records: int | None = None) -> None:
        """Check so many more records, or all the rest."""
        for _ in islice(self._records, records):
            pass

    def close(self) -> None:
        self._records.close()

    def _read(self, shards: Sequence[Shard]) -> Generator[None, None, None]:
        for shard in shards:
            if known_whole(shard):
                continue
            members, count = Members(), 0
            for _ in framing.read_frames(shard.path, shard.compression, members=members):
                count += 1
                yield
            if members.count > 1:
                _require_tensorflow_reads_all(shard, count)
            _read_to_the_end.add((shard.path, shard.stamp))


def check_compressed(shards: Sequence[Shard]) -> None:
    unchecked = [shard for shard in shards if not known_whole(shard)]
    if unchecked:
        with progress_bar(unchecked, show=None, label="Check", unit=" files", delay=2) as bar:
            for shard in bar:
                CompressionChecker([shard]).advance()


def _require_tensorflow_reads_all(shard: Shard, count: int) -> None:
    """Refuse joined GZIP files in which TensorFlow takes a join for the end of the file."""
    with tf.device(HOST):
        records = tf.data.TFRecordDataset(os.fsencode(shard.path), shard.compression)
        found = 0
        try:
            for batch in records.batch(max(2**22 // (shard.record_bytes + 64), 1)):
                found += len(batch)
        except tf.errors.DataLossError:  # It stopped inside a record.
            pass
    if found != count:
        raise Error(
            "this is several GZIP files joined together, and TensorFlow stops at one of the "
            f"joins, after {found:,} of its {count:,} records.",
            cure=REWRITE_MEMBERS,
            path=shard.name,
        )
