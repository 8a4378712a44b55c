"""Rows of images for a report: the first records, and those at fault, marked in red."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tfrkit._inference.contents import Contents
from tfrkit._inference.image_checks import Offender
from tfrkit._records.example import Record, values_of
from tfrkit._util.errors import Error
from tfrkit.layouts import Layout, Picture, image_files
from tfrkit.layouts.image_files import as_colours

_SIDE, _MARGIN, _IN_A_ROW = 192, 32, 8
_RED, _YELLOW, _GREY = "#E00000", "#F0E442", "#DDDDDD"
_WHAT = {
    "count": "boxes and labels differ",
    "edge": "box past the edge",
    "empty": "box with no area",
    "fractions": "box in fractions",
    "frame": "cannot be decoded",
    "inverted": "inverted box",
    "mask": "mask of another size",
    "mask scale": "mask of another size",
    "not finite": "box is not finite",
    "outside": "box past the edge",
    "pixels": "box in pixels",
    "unreadable": "cannot be read",
}


class Strip(NamedTuple):
    """A row of RGB images, and lines of text to name it."""

    name: list[str]
    images: list[np.ndarray]


def first_images(name: str, picture: Picture, records: Sequence[Record]) -> Strip:
    images = []
    for record in records[:_IN_A_ROW]:
        try:
            images.append(_colours(picture, record))
        except Error:
            images.append(_crossed_out())
    return Strip([name], images)


def offenders(contents: Contents, layout: Layout | None) -> Iterator[Strip]:
    for offender in contents.images.offenders:
        with suppress(Error):
            images = _marked(offender, layout)
            yield Strip([f"record {offender.place.record}", _WHAT[offender.fault.kind]], images)


def lists(contents: Contents, count: int) -> Iterator[Strip]:
    """The first frames or instance masks of the first records."""
    for key in (key for key, reading in contents.readings.items() if reading.is_list):
        records = enumerate(contents.first_with_lists)
        for number, record in [x for x in records if _has_files(x[1], key)][:count]:
            yield Strip([f"record {number}", key], _frames(record, key))


def _has_files(record: Record, key: str) -> bool:
    return bool(values_of(record, key)) and record[key].dtype == "string"


def _frames(record: Record, key: str, around: int = 0) -> list[np.ndarray]:
    start, frames = max(around - _IN_A_ROW // 2, 0), []
    for data in record[key].values[start : start + _IN_A_ROW]:
        try:
            pixels = image_files.rgb(data)
            is_mask = pixels.max() < 32  # Class numbers would be black.
            colours = as_colours(pixels.astype(int) if is_mask else pixels)
            frames.append(np.asarray(_scaled(colours)))
        except Error:
            frames.append(_crossed_out())
    return frames


def _crossed_out() -> np.ndarray:
    tile = Image.new("RGB", (_SIDE, _SIDE), _GREY)
    for line in ((0, 0, _SIDE, _SIDE), (0, _SIDE, _SIDE, 0)):
        ImageDraw.Draw(tile).line(line, _RED, 6)
    return np.asarray(tile)


def _marked(offender: Offender, layout: Layout | None) -> list[np.ndarray]:
    _, record, fault = offender
    if fault.kind == "frame" or layout is None:
        return _frames(record, fault.key, fault.boxes[0])
    image = next((x for x in layout.pictures if not x.holds_classes), None)
    if fault.kind == "unreadable":
        with suppress(Error, IndexError):
            picture = _scaled(_colours(image or layout.pictures[0], record))
            return [np.asarray(picture), _crossed_out()]
        return [_crossed_out()]
    picture = _scaled(_colours(image, record)) if image else Image.new("RGB", (_SIDE, _SIDE), _GREY)
    if mask := next((x for x in layout.pictures if x.key == fault.key), None):
        marked = _scaled(_colours(mask, record))
        ImageDraw.Draw(marked).rectangle((0, 0, marked.width - 1, marked.height - 1), None, _RED, 5)
        return [np.asarray(picture), np.asarray(marked)]
    boxes = next((x for x in layout.boxes if x.key == fault.key), layout.boxes[0])
    rows = boxes.stored_rows(record) / np.tile(boxes.size_in(record), 2)
    return [_with_boxes(picture, rows, set(fault.boxes))]


def _colours(picture: Picture, record: Record) -> np.ndarray:
    if picture.storage.states_its_size:
        picture = replace(picture, shape=(None, None, picture.shape[2]))
    pixels = picture.array(record)
    return as_colours(pixels.astype(np.int32) if picture.holds_classes else pixels)


def _scaled(colours: np.ndarray) -> Image.Image:
    scale = _SIDE / max(colours.shape[:2])
    height, width = (max(round(side * scale), 1) for side in colours.shape[:2])
    method = Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR
    return Image.fromarray(colours).resize((width, height), method)


def _with_boxes(picture: Image.Image, rows: np.ndarray, wrong: set[int]) -> np.ndarray:
    """On a margin, where a box past the edge can be seen. What is not finite goes to its rim."""
    page = Image.new("RGB", (picture.width + 2 * _MARGIN, picture.height + 2 * _MARGIN), _GREY)
    page.paste(picture, (_MARGIN, _MARGIN))
    draw, size = ImageDraw.Draw(page), np.tile([picture.height, picture.width], 2)
    for number in sorted(range(len(rows)), key=wrong.__contains__):
        corners = np.nan_to_num(rows[number], nan=-9, posinf=9, neginf=-9) * size + _MARGIN
        top, left, bottom, right = np.clip(corners, 8, size + 2 * _MARGIN - 9).tolist()
        box = min(left, right) - 2, min(top, bottom) - 2, max(left, right) + 2, max(top, bottom) + 2
        if number in wrong:  # In a white frame, which shows on red, and around no area too.
            draw.rectangle(np.add(box, (-6, -6, 6, 6)).tolist(), None, "white", 2)
            draw.rectangle(np.add(box, (-4, -4, 4, 4)).tolist(), None, _RED, 4)
        else:
            draw.rectangle(box, None, _YELLOW, 2)
    return np.asarray(page)
