"""An uncompressed file in blocks of whole records, with every checksum checked."""

from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c
import numpy as np

from tfrkit._records import framing
from tfrkit._records.framing import FOOTER, HEADER, OVERHEAD, is_header, masked, open_file
from tfrkit._records.limits import RECORD_BYTES
from tfrkit._util.errors import Error

_MOST_BYTES, _MOST_RECORDS = 2**21, 8192


class Block(NamedTuple):
    data: bytes
    offset: int
    """Where `data` begins in the file."""
    starts: np.ndarray
    """Where each payload begins in `data`."""
    stops: np.ndarray


def read_blocks(path: str) -> Iterator[Block]:
    """Read rather than mapped, so that a file cut meanwhile is an error and not a crash."""
    offset, size, longest = 0, 2**16, RECORD_BYTES.value
    with open_file(path) as file:
        while data := file.read(size):
            starts, stops, sums = _walk(data)
            if starts:
                block = Block(data, offset, np.array(starts), np.array(stops))
                at_every_byte = np.ndarray(len(data) - FOOTER.size + 1, "<u4", data, strides=(1,))
                too_long = (block.stops - block.starts).max() > longest
                if too_long or (masked(np.array(sums)) != at_every_byte[block.stops]).any():
                    raise _damage(path)
                yield block
                used = stops[-1] + FOOTER.size
                offset += used
                size = min(used * _MOST_RECORDS // len(sums), _MOST_BYTES)
                size = max(size, 4 * used // len(sums) if used < 2**26 else 0)
            else:  # One record that is larger than the block, or damage.
                needed = OVERHEAD + HEADER.unpack_from(data)[0] if is_header(data) else 0
                if len(data) < size or not len(data) < needed <= file.seek(0, 2) - offset:
                    raise _damage(path)
                if needed > longest + OVERHEAD:
                    raise _damage(path)
                size = needed
            file.seek(offset)


def _walk(data: bytes) -> tuple[list[int], list[int], list[int]]:
    """The one loop in Python that every record passes through, so it does as little as it can."""
    starts, stops, sums = [], [], []
    lengths: dict[bytes, int] = {}  # The headers that have been checked.
    crc, head, foot, at, last = google_crc32c.value, HEADER.size, FOOTER.size, 0, len(data)
    while True:
        header = data[at : at + head]
        if (length := lengths.get(header)) is None:
            if not is_header(header):
                break
            length = lengths[header] = HEADER.unpack(header)[0]
        start = at + head
        stop = start + length
        if (at := stop + foot) > last:
            break
        starts.append(start)
        stops.append(stop)
        sums.append(crc(data[start:stop]))
    return starts, stops, sums


def _damage(path: str) -> Error:
    framing.raise_at_damage(path, payloads=True)
    cause = "the file changed while it was read."
    return Error(cause, cure="Wait for its writer to finish.", path=path)
