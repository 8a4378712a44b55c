"""What the names of keys suggest, by the habits of the people who write TFRecords."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from tfrkit._records.example import Record, is_text
from tfrkit._util.errors import Error
from tfrkit.layouts.meanings import MASK_WORDS, like_classes, of_objects, words
from tfrkit.layouts.packing import RAW_DTYPES, packing_of_tensor, unpacked
from tfrkit.layouts.sides import source_of, value_in

_HEIGHT = {"height", "rows", "nrows", "h"}
_WIDTH = {"width", "cols", "ncols", "columns", "w"}
_DEPTH = {"depth", "channels", "nchannels", "channel", "chans", "bands", "c"}
_SHAPE = {"shape", "size", "dims", "dim", "dimensions", "resolution", "side"}
_COUNTING = {"n", "num", "nb"}
_PICTURE = {"image", "images", "img", "pixels", "picture", "photo", "frame", "patch", "raw"}
_PICTURE |= {"encoded", "rgb", "jpeg", "jpg", "png"}
_BOOKKEEPING = {"format", "colorspace", "dtype", "encoding"}


def can_be_read(key: str) -> bool:
    """Not if it is empty, or had bytes spelled out because they were not UTF-8."""
    return bool(key) and not re.search(r"\\x[89a-f][0-9a-f]", key)


def like_a_picture(key: str) -> bool:
    """As "image_raw" and "image/encoded" are, and "image/filename" is not."""
    return bool(set(words(key)[-1:]) & (_PICTURE | MASK_WORDS | {"data", "bytes"}))


def is_a_name(value: bytes) -> bool:
    """Text in some encoding, not packed numbers."""
    if is_text(value) or min(value) < 32:
        return is_text(value)
    return bool(len(value) % 4) or 2 * sum(byte < 128 for byte in value) > len(value)


def names_key(record: Record, label: str) -> str | None:
    """The key that holds the name of the label's class."""
    keys = [
        key
        for key, (dtype, values) in record.items()
        if dtype == "string" and len(values) == 1 and key != label and not of_objects(key)
        if like_classes(key) and words(key)[-1] in ("text", "name", "label", "class")
    ]
    return next(iter(_nearest(label, sorted(keys))), None)


def is_bookkeeping(key: str) -> bool:
    """It describes how an image is stored, and is of no use in a batch."""
    return bool(set(words(key)[-1:]) & _BOOKKEEPING)


def stated_dtype(key: str, record: Record) -> str | None:
    for other in _nearest(key, [k for k in record if "dtype" in words(k)]):
        if record[other].dtype == "string" and len(record[other].values) == 1:
            found = re.search(rb"u?int\d+|float\d+", record[other].values[0])
            return found[0].decode() if found and found[0].decode() in RAW_DTYPES else None
    return None


class SizeKeys(NamedTuple):
    """Where a record states an image's size: each is a key, or a place such as "shape[0]"."""

    height: str
    width: str
    depth: str | None = None
    channels_first: bool = False

    @property
    def keys(self) -> set[str]:
        return {source_of(side)[0] for side in self[:3] if isinstance(side, str)}

    def read(self, record: Record) -> tuple[int, int, int]:
        """0 for what the record lacks."""
        height, width, depth = (_number(side, record) for side in self[:3])
        return height, width, depth


def _number(side: str | None, record: Record) -> int:
    key, place, packing = source_of(side or "")
    dtype, values = record.get(key, (None, ()))
    if side and packing and dtype == "string":
        with suppress(Error):
            return value_in(side, record)
    return values[place or 0] if side and dtype == "int64" and len(values) > (place or 0) else 0


def sizes_for(key: str, record: Record) -> list[SizeKeys]:
    """Every statement of a size in the record, those named most like `key` first."""
    found = {sizes.height: sizes for sizes in _sizes(record) if key not in sizes.keys}
    return [found[height] for height in _nearest(key, sorted(found))]


def _nearest(key: str, others: Sequence[str]) -> list[str]:
    own = set(words(key))
    return sorted(others, key=lambda k: (-len(own & set(words(k))), len(set(words(k)) - own)))


def _sizes(record: Record) -> Iterator[SizeKeys]:
    numbers = {k: v for k, (dtype, v) in record.items() if dtype == "int64" and not of_objects(k)}
    numbers = {key: values for key, values in numbers.items() if source_of(key)[1] is None}

    packings = {key: packing for key in record if (packing := _packed_size(key, record))}
    numbers |= {key: unpacked(record[key].values[0], x).tolist() for key, x in packings.items()}

    def side(key: str, place: int | None = None) -> str:
        if key in packings:
            return f"{key}[{place or 0}]:{packings[key]}"
        return key if place is None else f"{key}[{place}]"

    def by_stem(names: set[str]) -> dict[frozenset[str], str]:
        keys = [key for key in numbers if len(numbers[key]) == 1 and set(words(key)) & names]
        return {frozenset(words(key)) - names - _COUNTING: side(key) for key in keys}

    widths, depths = by_stem(_WIDTH), by_stem(_DEPTH)
    for stem, height in by_stem(_HEIGHT).items():
        if stem in widths:
            yield SizeKeys(height, widths[stem], depths.get(stem) or depths.get(frozenset()))
    for key, values in numbers.items():
        if set(words(key)[-1:]) & _SHAPE and 1 <= len(values) <= 3:
            places = [side(key, place) for place in range(3)]
            if len(values) == 1:
                yield SizeKeys(side(key), side(key))
            elif len(values) == 3 and channels_come_first(values):
                yield SizeKeys(places[1], places[2], places[0], True)
            else:
                yield SizeKeys(places[0], places[1], places[2] if len(values) == 3 else None)


def _packed_size(key: str, record: Record) -> str | None:
    """The packing, where bytes that are named like a size hold one to three small numbers."""
    dtype, values = record[key]
    if dtype != "string" or len(values) != 1 or len(data := values[0]) > 64 or is_text(data):
        return None
    if not set(words(key)[-1:]) & (_SHAPE | _HEIGHT | _WIDTH | _DEPTH) or of_objects(key):
        return None
    for packing in filter(None, (packing_of_tensor(data), "int64", "int32", "uint16")):
        with suppress(Error):
            numbers = unpacked(data, packing)
            if (
                "int" in packing
                and len(numbers) <= 3
                and 0 < numbers.min() <= numbers.max() < 2**16
            ):
                return packing
    return None


def channels_come_first(shape: Sequence[int]) -> bool:
    """Of three sides: as in 3×64×48 or 13×64×64."""
    first, middle, last = shape
    if first <= 4:
        return first < middle and (last > 4 or (last == middle and first in (1, 3)))
    return first < middle == last or 2 * first <= min(middle, last)
