"""The layout and the examples for each kind of folder.

Raw images get size keys, which the named layouts pass over and which let a bare path be read.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfrkit import layouts
from tfrkit.conversion import photo_files
from tfrkit.conversion.folders import LeftOut, is_mask_folder
from tfrkit.conversion.photo_files import Photo
from tfrkit.errors import Error, times
from tfrkit.inference.named_layouts import RESIZED_KEY
from tfrkit.layouts import Encoded, Layout, Mask, Note, Raw, Scalar

UNLABELLED = -1
_LARGEST_RAW = 128 * 128


class Contents(NamedTuple):
    """Each member starts with an image, and `example` makes a record's values of it."""

    layout: Layout
    members: Sequence[tuple[Any, ...]]
    example: Callable[[Any], dict[str, Any]]

    def below(self, folder: Path) -> list[Any]:
        return [member for member in self.members if member[0].path.is_relative_to(folder)]


@dataclass
class Job:
    folder: Path
    resize: tuple[int, int] | None
    left_out: LeftOut
    changes: Counter[str] = field(default_factory=Counter)
    mask_values: set[int] = field(default_factory=set)

    def name(self, file: Path) -> str:
        return file.relative_to(self.folder).as_posix()

    def raw(self, name: str, key: str, sides: str, group: Sequence[Photo]) -> Raw:
        dtype = "uint16" if all(photo.deep for photo in group) else "uint8"
        shape = (f"{sides}height", f"{sides}width", 1 if all(p.grey for p in group) else 3)
        return Raw(name, shape, key=key, dtype=dtype)

    def encoded(self, key: str, group: Sequence[Photo]) -> Encoded:
        raw = self.raw("image", key, "", group)
        lossy = any(photo.format == "JPEG" for photo in group)
        format = "jpeg" if lossy else "png"
        # Pillow cannot decode 16-bit colour, but a PNG that needs no change keeps its bytes.
        kept_deep = all(
            photo.deep_colour and photo.format == "PNG" and photo.needs_no_change(self.resize)
            for photo in group
        )
        dtype = "uint16" if kept_deep else raw.dtype
        return Encoded("image", (None, None, raw.shape[2]), key=key, format=format, dtype=dtype)

    def value(self, feature: Raw | Encoded, photo: Photo, size: tuple[int, int] | None) -> Any:
        """A file's own bytes where they will do, since encoding a JPEG again loses detail."""
        if (
            photo.needs_no_change(size)
            and (feature.dtype == "uint16" or not photo.deep_colour)
            and isinstance(feature, Encoded)
            and photo.format in ("JPEG", feature.format.upper())
        ):
            try:
                return photo.path.read_bytes()
            except OSError as error:
                cause = f"cannot be read ({error.strerror})."
                raise Error(cause, cure="Try again.", path=photo.path) from None
        if feature.format == "jpeg":
            self.changes["saved as JPEG"] += 1
        return photo_files.pixels(photo, feature.shape[2], feature.dtype, size, self.changes)


def _dtype_note(*features: Raw) -> list[Note]:
    """Two bytes for each pixel could as well be two channels."""
    wide = [f for f in features if f.dtype != "uint8"]
    return [Note(f"{f.name} dtype", f.dtype, key=f"{f.key}/dtype") for f in wide]


def domain(job: Job, group: Sequence[Photo]) -> Contents:
    layout = layouts.domain()
    if job.resize:  # Without the note, a domain is read at 256×256.
        layout = layouts.domain(*job.resize)
        note = Note("resized", "{}x{}".format(*job.resize), key=RESIZED_KEY)
        layout = replace(layout, features=[*layout.features, note])
    image = Encoded("image", key=layout.pictures[0].key)

    def example(member: tuple[Photo]) -> dict[str, Any]:
        return {
            "image": job.value(image, member[0], job.resize),
            "file_name": job.name(member[0].path),
        }

    return Contents(layout, [(photo,) for photo in group], example)


def classes(job: Job, members: list[tuple[Photo, float]], names: list[str]) -> Contents:
    """In a fixed random order: folder by folder, the labels would be sorted.

    With no `names`, the labels are quantities, such as ages.
    """
    random.Random(0).shuffle(members)
    group = [photo for photo, _ in members]
    (height, width), *others = {job.resize or photo.size for photo in group}
    image: Raw | Encoded
    if job.resize or (not others and height * width <= _LARGEST_RAW):
        image = job.raw("image", "image", "", group)
        features = [image, Scalar("label", classes=tuple(names)), *_dtype_note(image)]
    else:
        image = job.encoded("image/encoded", group)
        label = Scalar("label", "int64", key="image/class/label", classes=tuple(names))
        features = [image, label if names else Scalar("label")]
    if names:
        features.append(Note("class_name"))
    layout = Layout([*features, Note("file_name")], "classes")

    def example(member: tuple[Photo, float]) -> dict[str, Any]:
        photo, label = member
        values = {
            "image": job.value(image, photo, job.resize),
            "label": label,
            "file_name": job.name(photo.path),
        }
        if names:
            values["class_name"] = "" if label == UNLABELLED else names[int(label)]
        return values

    return Contents(layout, members, example)


def pairs(job: Job, folders: list[str], found: list[tuple[Photo, Photo]]) -> Contents:
    if is_mask_folder(folders[1]):
        return _masked(job, found)
    ratios = [_scale(*pair) for pair in found]
    scale, count = Counter(filter(None, ratios)).most_common(1)[0] if any(ratios) else (0, 0)
    if not count:
        sizes = " and ".join(times(photo.size) for photo in found[0])
        raise Error(
            f"this pair is {sizes}.",
            cure="A pair needs one size, or one image a whole number of times the other. Resize "
            "the files.",
            path=found[0][0].path,
        )
    kept = _keep(job, found, [ratio == scale for ratio in ratios])
    if scale < 1:  # The smaller image is the input, whatever the folders are called.
        kept, scale = [(second, first) for first, second in kept], 1 / scale
        folders.reverse()
    if job.resize and any(side % round(scale) for side in job.resize):
        raise Error(f"resize is the larger image's size, so it must be a multiple of {scale:g}.")
    small = job.resize and (job.resize[0] // round(scale), job.resize[1] // round(scale))
    group = [photo for pair in kept for photo in pair]
    if scale == 1 and not all(photo.deep for photo in group):
        layout = layouts.composite()
    else:
        both = [job.raw(name, name, f"{name}/", group) for name in ("image", "label")]
        layout = Layout([*both, *_dtype_note(*both), Note("file_name")], "pairs")

    def example(pair: tuple[Photo, Photo]) -> dict[str, Any]:
        each = zip(layout.features, pair, (small, job.resize), strict=False)
        images = {f.name: job.value(f, x, size) for f, x, size in each if isinstance(f, Raw)}
        return images | (
            {} if layout.name == "composite" else {"file_name": job.name(pair[0].path)}
        )

    return Contents(layout, kept, example)


def _scale(first: Photo, second: Photo) -> float | None:
    for small, large, power in ((first, second, 1), (second, first, -1)):
        times_larger = round(large.size[0] / small.size[0])
        if times_larger and tuple(side // times_larger for side in large.size) == small.size:
            return times_larger**power
    return None


def _keep(job: Job, found: list[tuple[Photo, Photo]], fit: list[bool]) -> list[tuple[Photo, Photo]]:
    for pair, fits in zip(found, fit, strict=True):
        why = f"its pair is {' and '.join(times(photo.size) for photo in pair)}, unlike the others"
        job.left_out += [(photo.path, why) for photo in pair if not fits]
    return [pair for pair, fits in zip(found, fit, strict=True) if fits]


def _masked(job: Job, found: list[tuple[Photo, Photo]]) -> Contents:
    for _, mask in found:
        if mask.format == "JPEG" or not photo_files.holds_class_numbers(mask):
            raise Error(
                f"a mask must hold one exact class number for each pixel, not {mask.mode} "
                f"{mask.format}.",
                cure="Save the masks as grey or palette PNGs.",
                path=mask.path,
            )
    kept = _keep(job, found, [image.size == mask.size for image, mask in found])
    image = job.encoded("image/encoded", [photo for photo, _ in kept])
    dtype = "uint16" if any(mask.deep for _, mask in kept) else "uint8"
    key = "image/segmentation/class/encoded"
    features = [image, Mask("mask", (None, None, 1), key=key, format="png", dtype=dtype)]

    def example(pair: tuple[Photo, Photo]) -> dict[str, Any]:
        mask = photo_files.class_numbers(pair[1], job.resize, job.changes)
        job.mask_values.update(np.flatnonzero(np.bincount(mask.ravel())).tolist())
        return {
            "image": job.value(image, pair[0], job.resize),
            "mask": mask,
            "file_name": job.name(pair[0].path),
        }

    return Contents(Layout([*features, Note("file_name")], "masks"), kept, example)
