"""GZIP and ZLIB streams, told apart by their first bytes."""

import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

from tfrkit._records.limits import EXPANSION

WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
FREE_BYTES, FREE_RECORDS = 2**26, 2**14
"""So much is read of any stream, however far it has expanded."""
_CHUNK = 1 << 16
REWRITE_MEMBERS = "`tfrkit repair` copies every record to a file that is one GZIP stream."


@dataclass
class Members:
    """What reading has shown of a GZIP file's members: `cat a.gz b.gz` makes a file of two."""

    count: int = 1
    content_after_empty: bool = False


def sniff(start: bytes) -> str | None:
    if start.startswith(b"\x1f\x8b"):
        return "GZIP"
    if len(start) >= 2 and start[0] & 0x8F == 0x08 and int.from_bytes(start[:2]) % 31 == 0:
        return "ZLIB"
    return None


def compressed(chunks: Iterable[bytes], compression: str | None) -> Iterator[bytes]:
    if compression is None:
        yield from chunks
        return
    packer = zlib.compressobj(wbits=WINDOW_BITS[compression])
    yield from map(packer.compress, chunks)
    yield packer.flush()


def expanded(file: BinaryIO, compression: str | None, members: Members | None = None) -> Any:
    """The file's content. Reading it raises `zlib.error` where the stream is cut or damaged."""
    if compression is None:
        return file
    return io.BufferedReader(_Expanding(file, compression, members or Members()), _CHUNK)


def check_expansion(stream: Any) -> None:
    """For every `FREE_RECORDS` records: tiny ones cost time long before they add up in bytes."""
    if isinstance(stream.raw, _Expanding):
        stream.raw.check()


class _Expanding(io.RawIOBase):
    def __init__(self, file: BinaryIO, compression: str, members: Members) -> None:
        self._file = file
        self._members, self._member_start, self._had_empty_member = members, 0, False
        self._compression = compression
        self._stream = zlib.decompressobj(WINDOW_BITS[compression])
        self._made = 0
        self._failure: zlib.error | None = None

    def readable(self) -> bool:
        return True

    def check(self) -> None:
        used = self._file.tell() - len(self._stream.unconsumed_tail or self._stream.unused_data)
        if self._made > EXPANSION.value * used:
            raise EXPANSION.refusal(f"{used:,} bytes have expanded to {self._made:,}")

    def readinto(self, buffer: Any) -> int:
        if self._made > FREE_BYTES:
            self.check()
        while not self._failure:
            if self._stream.eof:
                data = self._stream.unused_data or self._file.read(_CHUNK)
                if not data:
                    return 0
                if self._compression == "ZLIB":  # TensorFlow would drop them without a word.
                    raise zlib.error("more bytes follow its end")
                self._start_member()
            else:
                data = self._stream.unconsumed_tail or self._file.read(_CHUNK)
            if content := self._expand(data, min(len(buffer), _CHUNK)):
                buffer[: len(content)] = content
                self._made += len(content)
                self._members.content_after_empty = self._had_empty_member
                return len(content)
            if not data and not self._stream.eof and not self._failure:
                raise zlib.error("it is cut short")
        raise self._failure

    def _start_member(self) -> None:
        self._stream = zlib.decompressobj(WINDOW_BITS["GZIP"])
        self._members.count += 1
        if self._made == self._member_start:
            self._had_empty_member = True
        self._member_start = self._made

    def _expand(self, data: bytes, most: int) -> bytes:
        before = self._stream.copy()
        try:
            return self._stream.decompress(data, most)
        except zlib.error as error:
            self._failure = error
        # zlib drops what it made before the damage, so go there again a byte at a time.
        content = bytearray()
        with suppress(zlib.error):
            for at in range(len(data)):
                content += before.decompress(data[at : at + 1])
        return bytes(content[:most])
