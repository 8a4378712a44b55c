"""Checks for what TensorFlow's record reader would crash on, or pass over in silence."""

import os
from collections import deque
from collections.abc import Generator, Sequence

from tfrkit._tensorflow import HOST, tf
from tfrkit.errors import Error
from tfrkit.progress import progress_bar
from tfrkit.records import framing
from tfrkit.records.compression import REWRITE_MEMBERS, Members
from tfrkit.records.lengths import refuse_huge_lengths
from tfrkit.records.shards import Shard

CHECKED_BYTES = 2**30
"""Of a source up to this size, every record's length is checked before TensorFlow reads it."""

_read_to_the_end: set[Shard] = set()


def check_lengths(shards: Sequence[Shard]) -> None:
    """Of a larger source, the start of each file is checked, in proportion to its size."""
    total = sum(shard.size for shard in shards)
    for shard in shards:
        if not shard.compression:
            refuse_huge_lengths(shard.path, shard.size * CHECKED_BYTES // total)


def known_whole(shard: Shard) -> bool:
    return shard.compression is None or shard in _read_to_the_end


def check_compressed(shards: Sequence[Shard]) -> Generator[int, None, None]:
    """Read compressed files through, a record a step, once for as long as they are unchanged.

    The end of a compressed file cannot be looked at without expanding all that comes before it,
    and TensorFlow takes a stream cut between records or inside a header for a whole one.
    """
    for shard in shards:
        if known_whole(shard):
            continue
        members, count = Members(), 0
        for length, _ in framing.read_frames(shard.path, shard.compression, members=members):
            count += 1
            yield length
        if members.count > 1:
            _require_tensorflow_reads_all(shard, count)
        _read_to_the_end.add(shard)


def check_compressed_now(shards: Sequence[Shard]) -> None:
    unchecked = [shard for shard in shards if not known_whole(shard)]
    if unchecked:
        with progress_bar(unchecked, show=None, label="Check", unit=" files", delay=2) as bar:
            for shard in bar:
                deque(check_compressed([shard]), maxlen=0)


def check_interleaved(shards: Sequence[Shard]) -> None:
    """One file is checked just ahead of the reader. Several are read at once, so must be first."""
    if len(shards) > 1 and sum(shard.size for shard in shards) <= CHECKED_BYTES:
        check_compressed_now(shards)


def _require_tensorflow_reads_all(shard: Shard, count: int) -> None:
    """In joined GZIP files, TensorFlow can take the end of one member for the end of the file."""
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
