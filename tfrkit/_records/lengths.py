"""A quick walk over the lengths in an uncompressed file, for one that is past the limit."""

import struct

from tfrkit._records.framing import HEADER, OVERHEAD, is_header, open_file, raise_at_damage
from tfrkit._records.limits import RECORD_BYTES

_LENGTH = struct.Struct("<Q")
_BLOCK_BYTES = 2**15


def refuse_huge_lengths(path: str, most_bytes: int) -> None:
    """Raise `Error` if a sound header in the first `most_bytes` claims more than the limit.

    TensorFlow would allocate that length, or crash trying. Other damage is left for the reader,
    which stops at it with an error, so no checksum is computed on the way.
    """
    longest, offset = RECORD_BYTES.value, 0
    with open_file(path, buffering=0) as file:
        while offset < most_bytes and len(block := file.read(_BLOCK_BYTES)) >= HEADER.size:
            at, last = 0, len(block) - HEADER.size
            while at <= last:
                (length,) = _LENGTH.unpack_from(block, at)
                if length > longest:
                    if is_header(block[at : at + HEADER.size]):
                        raise_at_damage(path, payloads=False)
                    return
                at += length + OVERHEAD
            offset = file.seek(offset + at)
