"""From one row to its record. It runs in several threads, so it changes nothing that they share."""

import math
from typing import Any, NamedTuple

import numpy as np

from tfrkit._records.limits import RECORD_BYTES
from tfrkit._util.errors import located
from tfrkit.layouts import Encoded, Layout, Note, Picture, Raw, Scalar, image_files
from tfrkit.tools.conversion import photo_files
from tfrkit.tools.conversion.photo_files import Photo, Size
from tfrkit.tools.conversion.storage import TargetSizes
from tfrkit.tools.conversion.table import ImageRow, Table


class Encoding(NamedTuple):
    payload: bytes
    changes: list[str]
    mask_values: list[int]


class Encoder:
    def __init__(self, table: Table, sizes: TargetSizes, layout: Layout) -> None:
        self._table, self._sizes, self._pictures = table, sizes, layout.pictures
        self.most_pixels = max(math.prod(sizes.of(row.photos)[-1]) for row in table.rows)
        # Loaded by itself, a split of only grey files would get one channel.
        self._has_colour = {row.split for row in table.rows if not row.photos[0].is_grey}
        # The files have been checked, so they are written as plain bytes, and not decoded again.
        features = [
            Scalar(x.name, "string", key=x.key) if isinstance(x, Encoded) else x
            for x in layout.features
        ]
        if layout.name == "composite":
            features.append(Note("file_name"))
        targets = ("mask", "background", "label", "label dtype")
        self._whole = Layout(features)
        self._without_target = Layout([x for x in features if x.name not in targets])

    def encode(self, row: ImageRow) -> Encoding:
        table, sizes = self._table, self._sizes.of(row.photos)
        example: dict[str, Any] = {"file_name": row.name}
        changes, mask_values, length = [], [], 0
        for feature, photo, size in zip(self._pictures, row.photos, sizes, strict=False):
            if photo.is_turned:
                changes.append("turned upright")
            if size != photo.size:
                changes.append("resized")
            with located(photo.path):
                if isinstance(feature, Raw):
                    length += math.prod(size) * feature.shape[2] * photo.bits // 8
                if length > RECORD_BYTES.value:
                    raise RECORD_BYTES.refusal(f"its raw pixels would take {length:,} bytes")
                if feature.holds_classes:
                    example["mask"] = photo_files.class_numbers(photo, size)
                    mask_values = np.flatnonzero(np.bincount(example["mask"].ravel())).tolist()
                else:
                    example[feature.name] = self._image(feature, photo, size, row.split, changes)
        label = table.numbers.get(row.value, table.unlabelled)
        if table.column == "label" and label is not None:
            example["label"] = label
        if table.classes:
            example["class_name"] = table.label_of(row) or ""
        layout = self._whole if row.value or "label" in example else self._without_target
        return Encoding(layout.encode(example), changes, mask_values)

    def _image(
        self, feature: Picture, photo: Photo, size: Size, split: str, changes: list[str]
    ) -> bytes | np.ndarray:
        """Return raw pixels, or else a file: its own bytes where they will do."""
        is_raw, is_unchanged = isinstance(feature, Raw), photo.is_plain and size == photo.size
        may_stay_grey = not is_raw and (split in self._has_colour or not self._table.column)
        needs_colour = photo.is_grey and feature.shape[2] == 3 and not may_stay_grey
        if is_unchanged and not is_raw and not needs_colour:
            return photo_files.content(photo)

        if photo.is_transparent:
            changes.append("laid on white")
        if needs_colour or not (photo.is_grey or photo.mode in ("RGB", "RGBA")):
            changes.append("converted to RGB")
        pixels = photo_files.pixels(photo, size, feature.dtype, bool(self._sizes.short_side))
        if needs_colour:
            pixels = pixels.repeat(3, axis=2)
        if is_raw:
            return pixels
        if is_unchanged or photo.format != "JPEG":
            return image_files.encode(pixels, "png")
        changes.append("saved as JPEG")
        if size == photo.size:  # It was only turned. So saved, it changes by about 1 level of 255.
            return image_files.encode(pixels, "jpeg", subsampling=0)
        if self._sizes.short_side:
            return image_files.encode(pixels, "jpeg", image_files.QUALITY_OF_SHORT_SIDE)
        return image_files.encode(pixels, "jpeg")
