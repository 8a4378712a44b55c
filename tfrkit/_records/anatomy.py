"""What each byte of a record is for."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from tfrkit._records.example import Stored, parse
from tfrkit._records.framing import FOOTER, HEADER
from tfrkit._util.errors import Error

_LISTS = {1: "bytes", 2: "float", 3: "int64"}


class Span(NamedTuple):
    """`kind` is "length", "checksum", "structure", "key" or "value"."""

    start: int
    stop: int
    kind: str
    meaning: str


def spans(record: bytes) -> list[Span]:
    """The parts of a sound, framed record, in order and without gaps."""
    start, stop = HEADER.size, len(record) - FOOTER.size
    try:
        contents = list(_contents(record, start, stop, parse(record[start:stop])))
    except (Error, IndexError, KeyError, struct.error):
        contents = [Span(start, stop, "value", "payload: not a tf.train.Example")]
    found = [
        Span(0, 8, "length", f"length of the payload: {stop - start:,}"),
        Span(8, start, "checksum", "checksum of the length"),
    ]
    for span in [*contents, Span(stop, len(record), "checksum", "checksum of the payload")]:
        if span.start > found[-1].stop:
            found.append(Span(found[-1].stop, span.start, "structure", "tags and lengths"))
        if span.stop > span.start:
            found.append(span)
    return found


def _contents(data: bytes, start: int, stop: int, parsed: dict[str, Stored]) -> Iterator[Span]:
    for _, *features in _fields(data, start, stop):
        for _, *entry in _fields(data, *features):
            parts = {number: place for number, *place in _fields(data, *entry)}
            first, last = parts.get(1, (entry[0], entry[0]))
            key = data[first:last].decode(errors="backslashreplace")
            found = [Span(first, last, "key", f'key "{key}"')]
            for number, *values in _fields(data, *parts.get(2, (0, 0))):
                if items := list(_fields(data, *values)):
                    meaning = _describe(_LISTS[number], parsed[key])
                    found.append(Span(items[0][1], items[-1][2], "value", meaning))
            yield from sorted(found)


def _describe(kind: str, stored: Stored) -> str:
    values = stored.values
    if kind != "bytes":
        shown = ", ".join(f"{value:g}" if kind == "float" else str(value) for value in values[:3])
        return f"{kind}: {shown}" + (f", … ({len(values):,} values)" if len(values) > 3 else "")
    if len(values) != 1:
        return f"bytes: {len(values):,} values"
    (value,) = values
    if 0 < len(value) <= 40 and value.isascii() and value.decode().isprintable():
        return f'bytes: "{value.decode()}"'
    starts = {b"\xff\xd8\xff": ", a JPEG", b"\x89PN": ", a PNG"}
    return f"bytes: {len(value):,} of them{starts.get(value[:3], '')}"


def _fields(data: bytes, at: int, stop: int) -> Iterator[tuple[int, int, int]]:
    """Each field of a protocol buffer: its number, and where its value starts and stops."""
    while at < stop:
        tag, start = _varint(data, at)
        if tag & 7 == 2:
            length, start = _varint(data, start)
            at = start + length
        else:
            at = _varint(data, start)[1] if tag & 7 == 0 else start + {1: 8, 5: 4}[tag & 7]
        if at > stop:
            raise IndexError(at)
        yield tag >> 3, start, at


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count in range(10):
        value |= (data[at + count] & 0x7F) << 7 * count
        if data[at + count] < 0x80:
            return value, at + count + 1
    raise IndexError(at)
