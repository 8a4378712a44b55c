"""Reading on after damage: every sound record of a file, and what lies between them."""

import math
import os
import re
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import google_crc32c
import numpy as np

from tfrkit._records import framing
from tfrkit._records.compression import FREE_RECORDS, Members, check_expansion, expanded
from tfrkit._records.framing import HEADER, OVERHEAD, checksum, is_header
from tfrkit._records.limits import RECORD_BYTES
from tfrkit._util.errors import Error

_CHUNK = 2**18
_BYTES_FIELD = re.compile(rb"\n[\x80-\xff]{0,3}[\x01-\x7f]\Z")  # Its tag, and its length.


class Damage(NamedTuple):
    """`bytes` from `offset`, where `record` began. In a compressed file, expanded bytes."""

    file: str
    record: int
    offset: int
    bytes: int
    records: int | None
    """How many were lost, or None where the bytes no longer tell. That counts as one."""
    cause: str


class StreamDamage(Damage):
    """A compressed stream that is broken, so that everything from `offset` on is lost."""


class Walk:
    """Yields each sound record's payload, and each stretch of damage, in order.

    `advance` is told how many more bytes of the file have been read, for a progress bar.
    Raises `Error` for what is not damage: another kind of file, or one that is past a limit.
    """

    def __init__(self, path: str, advance: Callable[[int], object] = lambda _: None) -> None:
        self.compression, self.members = framing.compression_of(path), Members()
        self.index = self.at = 0
        """The number and the offset of the payload that has just been yielded."""
        self._path, self._advance, self._reported = path, advance, 0
        self._longest = RECORD_BYTES.value
        self._data, self._start, self._ended = b"", 0, False
        self._failure: zlib.error | None = None

    def __iter__(self) -> Iterator[bytes | Damage]:
        path, compression = self._path, self.compression
        with framing.open_file(path) as file:
            self._size = math.inf if compression else os.fstat(file.fileno()).st_size
            self._file, self._stream = file, expanded(file, compression, self.members)
            framing.refuse_other_file_types(path, self._get(0, framing.SIGNATURE_BYTES))
            try:
                yield from self._items()
            except Error as error:
                raise framing.at_record(error, path, self.index, self.at, compression) from None

    def _read(self) -> bytes:
        chunk = self._stream.read1(_CHUNK)
        self._advance(self._file.tell() - self._reported)
        self._reported = self._file.tell()
        return chunk

    def _get(self, at: int, count: int) -> bytes:
        """The stream is seen through a window, which forgets all before `self.at`."""
        if at + count > self._start + len(self._data) and not self._ended:
            pieces, end = [self._data[self.at - self._start :]], self._start + len(self._data)
            while end < at + count and not self._ended:
                try:
                    pieces.append(self._read())
                    end, self._ended = end + len(pieces[-1]), not pieces[-1]
                except zlib.error as error:
                    self._failure, self._ended = error, True
            self._data, self._start = b"".join(pieces), self.at
        return self._data[at - self._start : at + count - self._start]

    def _items(self) -> Iterator[bytes | Damage]:
        while True:
            if (payload := self._payload(self.at)) is not None:
                yield payload
                self.at += OVERHEAD + len(payload)
            elif not self._get(self.at, 1):
                break
            else:
                damage = self._skip()
                if self._failure and not self._get(self.at, 1):
                    cause = framing.broken_stream(self.compression, self._failure)
                    yield StreamDamage(*damage[:4], None, cause)
                    return
                yield damage
            self.index += 1
            if not self.index % FREE_RECORDS:
                check_expansion(self._stream)
        if self._failure:
            cause = framing.broken_stream(self.compression, self._failure)
            yield StreamDamage(self._path, self.index, self.at, 0, None, cause)

    def _payload(self, at: int) -> bytes | None:
        header = self._get(at, HEADER.size)
        if not is_header(header) or not self._within_reach(at, length := HEADER.unpack(header)[0]):
            return None
        payload = self._get(at + HEADER.size, length)
        footer = self._get(at + HEADER.size + length, 4)
        return payload if footer == checksum(payload).to_bytes(4, "little") else None

    def _within_reach(self, at: int, length: int) -> bool:
        return length <= self._longest and at + OVERHEAD + length <= self._size

    def _skip(self) -> Damage:
        """Move `at` past the damage that it is on."""
        start, header = self.at, self._get(self.at, HEADER.size)
        length = HEADER.unpack(header)[0] if is_header(header) else framing.recovered_length(header)
        end = start + OVERHEAD + (length or 0)
        if not is_header(header):
            cause = framing.CUT_HEADER if len(header) < HEADER.size else framing.BAD_HEADER
        elif (length or 0) > self._longest and end <= self._size:
            raise RECORD_BYTES.refusal(f"it claims {length:,} bytes")
        elif end > self._size or not self._get(end - 1, 1):
            cause = framing.cut_payload(length or 0)
        else:
            cause = framing.BAD_PAYLOAD
        # Where the length is still known, trust it: a payload may itself hold framed records.
        if length is not None and self._within_reach(start, length) and self._get(end - 1, 1):
            after = self._get(end, HEADER.size)
            whole = len(after) < HEADER.size or is_header(after)
            if whole or framing.recovered_length(after) is not None:
                self.at = end
                return Damage(self._path, self.index, start, end - start, 1, cause)
        if is_header(header) and self._is_cut_around_frames(length or 0):
            self.at += len(self._get(start, end - start))
        else:
            self.at += 1
            self._search()
        if not start and not is_header(header) and not self._get(self.at, 1):
            cause = "not a TFRecord file, or one without a sound record"
        return Damage(self._path, self.index, start, self.at - start, None, cause)

    def _is_cut_around_frames(self, length: int) -> bool:
        """Whether the file ends in this record, and the frames within it are one of its values."""
        rest = self._get(self.at, OVERHEAD + length) if length <= self._longest else b""
        if len(rest) == OVERHEAD + length or len(inside := headers_in(rest)) < 2:
            return False
        return bool(_BYTES_FIELD.search(rest, HEADER.size, inside[1]))

    def _search(self) -> None:
        """Move `at` to the next sound record, or to the end."""
        span = 2**10
        while chunk := self._get(self.at, span + HEADER.size - 1):
            for at in (self.at + headers_in(chunk)).tolist():
                if self._payload(at) is not None:
                    self.at = at
                    return
            self.at, span = self.at + min(span, len(chunk)), min(4 * span, _CHUNK)


def headers_in(chunk: bytes) -> np.ndarray:
    """Every offset at which a length below 4 GiB is followed by its checksum."""
    data = np.frombuffer(chunk, np.uint8)
    zero = data == 0
    zeros = zero[:-3] & zero[1:-2] & zero[2:-1] & zero[3:]
    places = np.flatnonzero(zeros[4:-4] & ~zeros[8:])
    # A CRC is linear: each byte of the length adds a term of its own.
    crc = np.full(len(places), google_crc32c.value(bytes(8)), np.int64)
    stored = np.zeros(len(places), np.int64)
    for byte, terms in enumerate(_terms()):
        crc ^= terms[data[places + byte]]
        stored |= data[places + 8 + byte].astype(np.int64) << 8 * byte
    return places[framing.masked(crc) == stored]


@cache
def _terms() -> np.ndarray:
    lengths = [[(n << 8 * byte).to_bytes(8, "little") for n in range(256)] for byte in range(4)]
    sums = np.array([list(map(google_crc32c.value, row)) for row in lengths], np.int64)
    return sums ^ sums[0, 0]
