"""How the rows of a table are stored: at which sizes, and in which layout.

Raw images get size keys, which the named layouts pass over and which let a bare path be read.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfrkit import layouts
from tfrkit._inference.named_layouts import RESIZED_KEY
from tfrkit._util.errors import Error, times
from tfrkit.layouts import Encoded, Layout, Mask, Note, Raw, Scalar
from tfrkit.tools.conversion.photo_files import Photo, Size
from tfrkit.tools.conversion.table import Table

_LARGEST_RAW = 128 * 128


class TargetSizes(NamedTuple):
    resize: Size | None
    short_side: int | None
    scale: int
    """How many times as large as its image a target is."""

    def of(self, photos: Sequence[Photo]) -> list[Size]:
        """Return the size to store an image at, and that of any partner."""
        height, width = photos[0].size
        if self.resize:
            height, width = self.resize[0] // self.scale, self.resize[1] // self.scale
        elif self.short_side and min(height, width) * self.scale > self.short_side:
            factor = self.short_side / self.scale / min(height, width)
            height, width = round(height * factor), round(width * factor)
        else:
            return [photo.size for photo in photos]
        return [(height, width), (height * self.scale, width * self.scale)][: len(photos)]


def choose_sizes(table: Table, resize: Size | None, short_side: int | None) -> TargetSizes:
    scales = Counter(_scale_of(*row.photos) for row in table.rows if len(row.photos) == 2)
    usual = [scale for scale, _ in scales.most_common() if scale and table.column == "target"]
    scale = usual[0] if usual else 1
    if any(side % scale for side in resize or [short_side or 0]):
        argument = "resize" if resize else "short_side"
        raise Error(f"{argument} is the larger image's, so it must be a multiple of {scale}.")
    return TargetSizes(resize, short_side, scale)


def _scale_of(image: Photo, partner: Photo) -> int:
    """Return 0 unless the partner is a whole number of times as large."""
    scale = round(partner.size[0] / image.size[0])
    fits = scale and (partner.size[0] // scale, partner.size[1] // scale) == image.size
    return scale if fits else 0


def misfits(table: Table, sizes: TargetSizes) -> dict[Path, str]:
    """Return the images that cannot be stored as they are beside the others, and why."""
    photos, reasons = {row.image: row.photos for row in table.rows}, {}
    for path, own in photos.items():
        if len(own) == 2 and _scale_of(*own) != sizes.scale:
            found = " and ".join(times(photo.size) for photo in own)
            rule = "one size, or a target that is always the same whole number of times as large"
            reasons[path] = f"its pair is {found}, but needs {rule}"
    for side in range(2 if table.column == "target" else 1):
        group = {path: own[side] for path, own in photos.items() if side < len(own)}
        deep = {path: photo for path, photo in group.items() if photo.bits == 16 and table.column}
        can_keep = {path for path, photo in deep.items() if photo.is_grey}
        if table.column != "target":
            # Pillow cannot decode 16-bit colour, but a PNG that needs no change keeps its bytes.
            plain = {path for path, photo in deep.items() if photo.is_plain}
            can_keep |= {path for path in plain if sizes.of(photos[path])[0] == deep[path].size}
        is_deep = 2 * len(can_keep) > len(group)
        for path, photo in group.items():
            if is_deep and photo.bits == 8:
                reasons[path] = f"{photo.path.name} has 8 bits, and most have 16; save it with 16"
            elif photo.needs_16_bits and not (is_deep and path in can_keep):
                reasons[path] = f"{photo.path.name} would lose 8 of its 16 bits; save it with 8"
    return reasons


def choose_layout(table: Table, sizes: TargetSizes) -> Layout:
    if not table.column and sizes.resize:  # Without the note, a domain is read at 256×256.
        layout = layouts.domain(*sizes.resize)
        note = Note("resized", "{}x{}".format(*sizes.resize), key=RESIZED_KEY)
        return replace(layout, features=[*layout.features, note])
    if not table.column:
        return layouts.domain()

    images = [row.photos[0] for row in table.rows]
    partners = [row.photos[1] for row in table.rows if len(row.photos) == 2]
    if table.column == "mask":
        dtype = "uint16" if any(mask.bits == 16 for mask in partners) else "uint8"
        key = "image/segmentation/class/encoded"
        mask = Mask("mask", (None, None, 1), key=key, format="png", dtype=dtype)
        return Layout([_encoded(images), mask, Note("file_name")], "masks")
    if table.column == "target":
        both = [_raw("image", "image/", images), _raw("label", "label/", partners)]
        if sizes.scale == 1 and both[0].dtype == both[1].dtype == "uint8":
            return layouts.composite()
        return Layout([*both, *_dtype_notes(*both), Note("file_name")], "pairs")

    each_size = {size for photo in images for size in (photo.size, *sizes.of([photo]))}
    is_small = len(each_size) == 1 and math.prod(images[0].size) <= _LARGEST_RAW
    has_deep_colour = any(photo.needs_16_bits and not photo.is_grey for photo in images)
    classes = tuple(table.classes)
    label = Scalar("label", classes=classes)
    if table.unlabelled is None and not all(row.value for row in table.rows):
        label = Scalar("label", default=math.nan)
    if (sizes.resize or is_small) and not has_deep_colour:
        image = _raw("image", "", images)
        features = [image, label, *_dtype_notes(image)]
    else:
        numbered = Scalar("label", "int64", key="image/class/label", classes=classes)
        features = [_encoded(images), numbered if classes else label]
    if classes:
        features.append(Note("class_name"))
    return Layout([*features, Note("file_name")], "classes")


def _raw(name: str, sides: str, group: list[Photo]) -> Raw:
    channels = 1 if all(photo.is_grey for photo in group) else 3
    dtype = "uint16" if all(photo.bits == 16 for photo in group) else "uint8"
    return Raw(name, (f"{sides}height", f"{sides}width", channels), dtype=dtype)


def _encoded(group: list[Photo]) -> Encoded:
    raw = _raw("image", "", group)
    format = "jpeg" if any(photo.format == "JPEG" for photo in group) else "png"
    shape = (None, None, raw.shape[2])
    return Encoded("image", shape, key="image/encoded", format=format, dtype=raw.dtype)


def _dtype_notes(*images: Raw) -> list[Note]:
    """Two bytes for each pixel could as well be two channels."""
    wide = [image for image in images if image.dtype != "uint8"]
    return [Note(f"{image.name} dtype", image.dtype, key=f"{image.key}/dtype") for image in wide]
