"""A sample from all over some files, in a time that does not grow with their size."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from tfrkit._records import framing
from tfrkit._records.compression import compressed
from tfrkit._records.salvage import headers_in
from tfrkit._records.shards import Shard, count_records

_PLACES, _RECORDS, _BYTES = 32, 2048, 2**26
_CHUNK, _QUICK_TO_COUNT = 2**18, 20_000


def sample_of(shards: Sequence[Shard]) -> list[bytes]:
    """Return up to 2,048 records, of about 64 MB at most, from 32 evenly spaced places.

    A compressed file can only be read from its start.
    """
    files = shards[:: math.ceil(len(shards) / _PLACES)]
    total, runs = sum(shard.size for shard in files), list[Iterator[bytes]]()
    for shard in files:
        if shard.compression:
            runs.append(shard.payloads())
        else:
            span = math.ceil(total / _PLACES)
            runs += [_between(shard.path, at, at + span) for at in range(0, shard.size, span)]
    sample = []
    for run in runs:
        size = 0
        for payload in islice(run, _RECORDS // len(runs)):
            sample.append(payload)
            if (size := size + len(payload)) > _BYTES / len(runs):
                break
    return sample


def _between(path: str, start: int, stop: int) -> Iterator[bytes]:
    """Yield the records that start between these two bytes."""
    with framing.open_file(path) as file:
        for at in range(start, stop, _CHUNK):
            file.seek(at)
            if len(found := headers_in(file.read(_CHUNK + framing.HEADER.size))):
                file.seek(at + int(found[0]))
                break
        else:
            return
        while file.tell() < stop and (header := file.read(framing.HEADER.size)):
            payload = (
                file.read(framing.HEADER.unpack(header)[0]) if framing.is_header(header) else b""
            )
            if framing.frame(payload) != header + payload + file.read(framing.FOOTER.size):
                framing.raise_at_damage(path, payloads=True)
                return  # The file is sound, so that was no header but part of a record.
            yield payload


def estimated_count(shards: Sequence[Shard], sample: Sequence[bytes]) -> int:
    """Count the chosen records if that is quick. Otherwise go by the size of the sample."""
    count = 0.0
    for kind in {shard.compression for shard in shards}:
        sample_size = sum(map(len, compressed(map(framing.frame, sample), kind)))
        size = sum(shard.size / shard.step for shard in shards if shard.compression == kind)
        count += len(sample) * size / sample_size
    to_expand = sum(shard.size for shard in shards if shard.compression)
    is_quick = count <= _QUICK_TO_COUNT and to_expand <= _BYTES
    return count_records(shards) if is_quick or shards[0].selection else round(count)
