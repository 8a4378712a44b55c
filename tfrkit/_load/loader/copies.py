"""`convert` of what `load` returned: the same examples, stored so that they load faster."""

import math
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from tfrkit._load.loader import batches_of
from tfrkit._load.loader.batches import Batches
from tfrkit._load.loader.cache import layout_to_keep
from tfrkit._load.readers.plan import Plan
from tfrkit._records.example import Record
from tfrkit._records.paths import new_name
from tfrkit._records.shards import first_records, open_shards
from tfrkit._records.value_offsets import Columns
from tfrkit._util.errors import Error, counted, located, printable
from tfrkit._util.threads import CORES, parallel_map
from tfrkit.layouts import (
    Boxes,
    Encoded,
    Feature,
    Image,
    Layout,
    Mask,
    Picture,
    Raw,
    Scalar,
    Values,
    image_files,
)
from tfrkit.layouts.resize_checks import check_resizing
from tfrkit.layouts.text_form import to_text
from tfrkit.layouts.writer import write


class Copy(NamedTuple):
    files: list[Path]
    layout: Layout
    records: int

    def __repr__(self) -> str:
        megabytes = sum(map(os.path.getsize, self.files)) / 1e6
        size = f"{counted(self.records, 'record')}, {megabytes:,.2f} MB"
        return printable(f"Wrote {size}, to {self.files[0]}. Layout: {to_text(self.layout)}")


def write_copy(batches: Batches, path: Any, short_side: int | None, **options: Any) -> Copy:
    """Write what a cache would hold: as raw pixels, or shrunk and in the format that it had."""
    source, name = batches._source, new_name(path)
    first, kept = source.shards[0].first_record(), layout_to_keep(source.layout)
    with located(source.shards[0].name):
        layout = Layout(
            [_stored(x, source.layout, first, short_side) for x in source.layout.outputs]
        )
        if short_side:  # Positions in pixels would not follow.
            shrunk = Layout(source.layout.features).resized((short_side, short_side))
            check_resizing(shrunk, lambda: (record for _, record in first_records(source.shards)))
    plan = Plan(reader="tf_data", batch_size=1 if kept.of_any_size else 16)
    plan = replace(plan, shard=batches._plan.shard, percentages=batches._plan.percentages)
    count = 0

    def examples() -> Iterator[dict[str, Any]]:
        nonlocal count
        stream = iter(batches_of(source._replace(layout=kept), plan).as_numpy())
        with closing(stream):
            jobs = ((layout, batch, short_side) for batch in stream)
            for finished in parallel_map(_examples, jobs, CORES):
                count += len(finished)
                yield from finished

    files = write(name, layout, examples(), **options)
    if not kept.of_any_size:  # All have one size, and a layout that says so reads faster.
        record = open_shards(files)[0].first_record()
        features = [
            replace(x, shape=(*x.size_in(record), x.shape[2])) if isinstance(x, Picture) else x
            for x in layout.features
        ]
        layout = Layout(features)
    return Copy(files, layout, count)


def _stored(feature: Feature, layout: Layout, first: Record, short_side: int | None) -> Feature:
    """Return the feature that describes this one in the copy."""
    if isinstance(feature, Scalar):
        return replace(feature, stored_as=None, packed=None)
    if isinstance(feature, Values):
        return replace(feature, packed=None)
    if isinstance(feature, Boxes):  # A batch has them as fractions, which fit any size.
        return replace(feature, dtype="float32", pixels_of=None)
    if not isinstance(feature, Picture) or feature.dtype != "uint8" or feature.shape[2] > 4:
        cause = f'"{feature.name}" is not an image of 8 bits with up to 4 channels.'
        raise Error(cause, cure="Write the examples with tfrkit.write.")
    name, channels = feature.name, feature.shape[2]
    settings: dict[str, Any] = {}
    if isinstance(feature, Image):
        settings = {"value_range": feature.value_range, "planes": feature.planes}
    elif isinstance(feature, Mask):
        settings = {"classes": feature.classes}
    if short_side and feature.storage.is_file:
        is_jpeg = image_files.encoding_of(first[feature.key].values[0]) == "jpeg"
        format = "jpeg" if is_jpeg and feature.may_be_reduced else "png"
        kind = Mask if feature.holds_classes else Encoded
        return kind(name, (None, None, channels), key=feature.key, format=format, **settings)
    # A scalar may hold the size that the image had before.
    is_taken = any(x.key == f"{name}/height" for x in layout.outputs)
    sides = f"{name}/stored_" if is_taken else f"{name}/"
    shape = f"{sides}height", f"{sides}width", channels
    return (Mask if feature.holds_classes else Raw)(name, shape, **settings)


def _examples(layout: Layout, batch: Columns, short_side: int | None) -> list[dict[str, Any]]:
    shorter = max((min(batch[x.name].shape[1:3]) for x in layout.pictures), default=1)
    factor = min((short_side or math.inf) / shorter, 1)  # One for all, so that pairs stay pairs.
    columns: dict[str, Any] = dict(batch)
    for picture in layout.pictures:
        columns[picture.name] = [_image(picture, pixels, factor) for pixels in batch[picture.name]]
    for feature in layout.features:
        if isinstance(feature, Boxes):
            columns[feature.name] = [x[(x != -1).any(axis=1)] for x in batch[feature.name]]
        elif isinstance(feature, Values) and feature.pad is not None:
            columns[feature.name] = [_unpadded(list(x), feature.pad) for x in batch[feature.name]]
    rows = (zip(columns, row, strict=True) for row in zip(*columns.values(), strict=True))
    return [{name: value for name, value in row if not _is_absent(value)} for row in rows]


def _unpadded(values: list[Any], pad: float | str) -> list[Any]:
    filler = pad.encode() if isinstance(pad, str) else pad
    while values and (values[-1] == filler or _is_absent(values[-1])):
        values.pop()
    return values


def _is_absent(value: object) -> bool:
    """A batch has NaN for a label that its record lacks."""
    return isinstance(value, np.floating) and bool(np.isnan(value))


def _image(picture: Picture, pixels: np.ndarray, factor: float) -> np.ndarray | bytes:
    if picture.holds_classes and pixels.max() > 255:
        cause = f'"{picture.name}" has the class number {pixels.max()}, which needs 16 bits.'
        raise Error(cause, cure="Write the examples with tfrkit.write.")
    pixels = (np.rint(pixels) if pixels.dtype.kind == "f" else pixels).astype(np.uint8, copy=False)
    if factor < 1:
        size = [max(round(side * factor), 1) for side in pixels.shape[1::-1]]
        how = cv2.INTER_NEAREST_EXACT if picture.is_never_blended else cv2.INTER_AREA
        pixels = np.atleast_3d(cv2.resize(pixels, size, interpolation=how))
    if picture.storage.is_file:
        return image_files.encode(pixels, picture.format, image_files.QUALITY_OF_SHORT_SIDE)
    return pixels
