"""The short way to say what a file does not: "28x28x1", or "image=HxWx3:float32,mask=HxWx1"."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit._inference.contents import Contents
from tfrkit._inference.recognition import KeyReading
from tfrkit._util.errors import Error, listing, suggestion
from tfrkit.layouts import Picture, Raw
from tfrkit.layouts.packing import RAW_DTYPES
from tfrkit.layouts.text_form import SHAPE_HINT

_RAW = ("raw", "base64", "float_list", "int64_list")


def as_hint(pictures: Mapping[str, Picture], contents: Contents) -> str:
    def words(picture: Picture) -> str:
        sizes = reading.sizes if (reading := contents.readings.get(picture.key)) else None
        letters = "WH" if sizes and sizes.height != picture.shape[0] else "HW"
        sides = [n if isinstance(n, int) else letters[i] for i, n in enumerate(picture.shape)]
        text = "x".join(map(str, sides))
        if picture.format == "raw" and picture.dtype != "uint8":
            text += f":{picture.dtype}"
        return f"{text}:channels_first" if picture.channels_first else text

    each = {key: words(picture) for key, picture in pictures.items()}
    if len(set(each.values())) == 1:
        return next(iter(each.values()))
    return ",".join(f"{key}={text}" for key, text in each.items())


def from_hint(text: str, contents: Contents, open_keys: list[str]) -> dict[str, Picture]:
    """The image for each key that the hint names. One without a key is for all `open_keys`."""
    pictures = {}
    for item in text.split(","):
        key, _, words = item.strip().rpartition("=")
        if key and key not in contents.tallies:
            known = listing(contents.tallies)
            cause = f'no record has "{key}", only {known}.'
            raise Error(cause, cure=suggestion(key, contents.tallies))
        raw = [key for key, reading in contents.readings.items() if reading.encoding in _RAW]
        if not (keys := [key] if key else open_keys or raw):
            cause = f'"{text}" describes raw pixels, and no key is known to hold any.'
            raise Error(cause, cure=f'Leave the layout out, or name the key: "KEY={words}".')
        for key in keys:
            pictures[key] = _picture(key, words, contents)
    return pictures


def _picture(key: str, text: str, contents: Contents) -> Picture:
    tally, reading = contents.tallies[key], contents.readings.get(key) or KeyReading(key, "raw")
    stored = reading.options[0].stored[key] if reading.options else tally.dtype
    listed = stored != "string"
    options: dict[str, Any] = {"format": "list", "dtype": stored} if listed else {}
    if reading.encoding == "base64":
        options["format"] = "base64"
    shape: list[Any] = ["H", "W", None]
    for word in map(str.strip, text.split(":")):
        if match := SHAPE_HINT.fullmatch(word):
            shape = [int(n) if n and n.isdecimal() else n for n in match.groups()]
        elif word in RAW_DTYPES:
            options["dtype"] = word
        elif word == "channels_first":
            options[word] = True
        else:
            cause = f'"{word}" is not a shape such as 28x28x1, a dtype or "channels_first".'
            raise Error(cause, cure=suggestion(word, [*RAW_DTYPES, "channels_first"]))
    record = next(
        (x for x in contents.first if key in x and x[key].dtype == stored and x[key].values), None
    )
    size = shape[:2]
    if not all(isinstance(side, int) for side in size):
        if not reading.sizes or not record:
            cause = f'no key gives the size of "{key}".'
            raise Error(cause, cure="Give it in numbers, as in 28x28x1.")
        order = -1 if str(size[0]).upper() == "W" else 1  # "WxH" is for keys that were swapped.
        shape[:2], size = reading.sizes[:2][::order], list(reading.sizes.read(record)[:2])
        options.setdefault("channels_first", reading.sizes.channels_first)
    picture = Raw(key, (shape[0], shape[1], 1 if shape[2] is None else shape[2]), **options)
    if shape[2] is None and record:  # As many as the length allows.
        values = record[key].values
        count = len(values) if listed else len(values[0]) // np.dtype(picture.dtype).itemsize
        return replace(picture, shape=(*picture.shape[:2], count // max(size[0] * size[1], 1) or 1))
    return picture
