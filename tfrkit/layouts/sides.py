"""An image's height or width: a number, or where a record holds it.

"height" is an int64, "shape[0]" a place in a list of them, and "shape[0]:int32" a place in packed
bytes, as `tfrkit.layouts.packing` describes.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tfrkit._records.example import Record, values_of
from tfrkit._util.errors import Error
from tfrkit.layouts.packing import unpacked

Side = int | str | None
"""None stands for any length."""


class Source(NamedTuple):
    key: str
    place: int | None = None
    packing: str | None = None


def source_of(side: str) -> Source:
    match = re.fullmatch(r"(.+)\[([012])\](?::((?:tensor:)?u?int\d+))?", side)
    return Source(match[1], int(match[2]), match[3]) if match else Source(side)


def sources(sides: Iterable[Side]) -> dict[int, Source]:
    """Return the source of each side that the record holds, by its axis."""
    return {axis: source_of(side) for axis, side in enumerate(sides) if isinstance(side, str)}


def stored(sides: Iterable[Side]) -> dict[str, str]:
    return {x.key: "string" if x.packing else "int64" for x in sources(sides).values()}


def lengths(sides: Iterable[Side]) -> dict[str, int | None]:
    return {x.key: 1 if x.packing else None for x in sources(sides).values() if x.place is not None}


def value_in(side: int | str, record: Record) -> int:
    if not isinstance(side, str):
        return side
    key, place, packing = source_of(side)
    values = values_of(record, key)
    numbers = unpacked(values[0], packing) if packing and values else values
    if len(numbers) <= (place or 0):
        raise Error(f'"{key}" is too short to hold its size.', cure="Write the record again.")
    return int(numbers[place or 0])
