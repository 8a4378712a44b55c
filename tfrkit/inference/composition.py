"""A whole layout from the images of a survey: with masks, boxes, the label and the rest."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit.errors import Error
from tfrkit.inference import key_names
from tfrkit.inference.contents import Contents
from tfrkit.inference.tallies import PictureTally, Tally
from tfrkit.layouts import Boxes, Encoded, Feature, Layout, Mask, Picture, Scalar, Values
from tfrkit.records.example import is_text

_ROOM, _LONGEST_PADDED, _MOST_CLASSES = 100, 10_000, 64


def compose(contents: Contents, chosen: Mapping[str, Picture]) -> tuple[Layout, dict[str, str]]:
    """The layout, and the keys that it leaves out, each with the reason."""
    pictures = [_fitted(x, contents.pictures.get(key, PictureTally())) for key, x in chosen.items()]
    main = min(pictures, key=lambda x: _rank(x, contents))
    left_out = {}
    features: list[Feature] = []
    for picture in sorted(pictures, key=lambda x: x is not main):
        tally = contents.tallies[picture.key]
        always = tally.present >= contents.tallies[main.key].present and tally.counts.low
        if picture is main or always:
            features.append(picture if picture is main else _as_mask(picture, main, contents))
        else:
            left_out[picture.key] = "some records lack it"
    features += _boxes(contents.tallies)
    taken = {key for feature in features for key in feature.stored} | set(left_out)
    sizes = {key for r in contents.readings.values() if r.sizes for key in r.sizes.keys}
    for key in sorted(contents.tallies.keys() - taken - sizes):
        if not key_names.is_bookkeeping(key):
            if isinstance(found := plain_feature(key, contents), str):
                left_out[key] = found
            else:
                features.append(found)
    return Layout(_renamed(features, contents), "inferred"), left_out


def _rank(picture: Picture, contents: Contents) -> tuple[Any, ...]:
    key = picture.key
    secondary = picture.holds_classes or key_names.like_a_mask(key) or key_names.like_classes(key)
    present = contents.tallies[key].present
    return secondary, key != "image", -present, not key_names.like_a_picture(key)


def _fitted(picture: Picture, tally: PictureTally) -> Picture:
    """With the sides, channels and bits that the whole survey found."""
    height, width, channels = picture.shape
    if height is None and tally.first_shape and not tally.mixed_sizes:
        height, width = tally.first_shape[:2]
    if not picture.storage.is_file:
        return replace(picture, shape=(height, width, channels))
    encodings, modes, bits, _ = map(set, zip(*tally.kinds or [("jpeg", "RGB", 8, 0)], strict=True))
    alpha = modes <= {"RGBA", "grey and alpha"} and encodings == {"png"}
    channels = 1 if modes == {"grey"} and encodings <= {"jpeg", "png"} else 4 if alpha else 3
    format = "png" if encodings == {"png"} or 16 in bits else "jpeg"
    dtype = "uint16" if 16 in bits else "uint8"
    return Encoded(picture.key, (height, width, channels), format=format, dtype=dtype)


def _as_mask(picture: Picture, main: Picture, contents: Contents) -> Picture:
    key, tally = picture.key, contents.pictures.get(picture.key, PictureTally())
    modes = {kind[:2] for kind in tally.kinds}
    flat = modes <= {("png", "grey"), ("png", "palette")} if modes else picture.shape[2] == 1
    if not flat or picture.dtype.startswith("float") or picture.format == "jpeg":
        return picture
    mask = Mask(key, (*picture.shape[:2], 1), format=picture.format, dtype=picture.dtype)
    if key_names.like_a_mask(key):
        return mask
    # A "label" may as well be a sharper image, or a palette PNG a mere drawing.
    if key_names.like_classes(key) or (
        modes == {("png", "palette")} and not key_names.like_a_picture(key)
    ):
        with suppress(Error):
            records = contents.first[:8]
            numbers = [mask.array(record) for record in records]
            same_size = numbers[0].shape[:2] == main.array(records[0]).shape[:2]
            few = len({n for x in numbers for n in np.unique(x)}) <= _MOST_CLASSES
            return mask if same_size and (few or ("png", "palette") in modes) else picture
    return picture


def _room(count: float) -> int:
    return max(math.ceil(count / _ROOM), 1) * _ROOM


def _boxes(tallies: Mapping[str, Tally]) -> list[Feature]:
    def in_fractions(key: str) -> bool:
        tally = tallies.get(key)
        if not tally or tally.mixed_types or tally.not_finite:
            return False
        is_in_range = tally.values.low > -0.5 and tally.values.high < 1.5
        return tally.dtype in ("float32", None) and is_in_range

    found: list[Feature] = []
    for key in sorted(tallies):
        corners = [key.replace("ymin", corner) for corner in Boxes.CORNERS]
        most = tallies[key].counts.high
        name = f"{key}/boxes" if found or "boxes" in tallies else "boxes"
        if "{}" in key or not in_fractions(key):
            continue
        if "ymin" in key and all(map(in_fractions, corners)):
            found.append(Boxes(name, _room(most), key=key.replace("ymin", "{}")))
        elif key_names.words(key)[-1:] == ["bbox"] and most % 4 == tallies[key].counts.low % 4 == 0:
            # Only TFDS's word for it says in which order the corners come.
            found.append(Boxes(name, _room(most / 4), key=key))
    return found


def plain_feature(key: str, contents: Contents) -> Feature | str:
    """A key that is no image as a feature, or the reason why it cannot be one."""
    tally = contents.tallies[key]
    dtype, counts = tally.dtype, tally.counts
    if not key_names.can_be_read(key):
        return "its name is empty or not UTF-8"
    if dtype is None:
        return "it holds no values"
    if tally.mixed_types:
        return "its type differs from record to record"
    if reading := contents.readings.get(key):
        return f"it {reading.doubt}"
    if dtype == "string" and (tally.values.high > 4096 or not _is_text(tally)):
        return "its bytes are neither text nor one picture"
    is_label = contents.labels is not None and contents.labels.key == key
    fill = "" if dtype == "string" else -1 if dtype == "int64" or is_label else math.nan
    regular = tally.present == contents.count and counts.low == counts.high > 0
    if counts.high <= 1 and not key_names.of_objects(key):
        return Scalar(key, dtype, default=None if regular else fill)
    if regular and not key_names.of_objects(key):
        return Values(key, counts.high, dtype)
    if counts.high > _LONGEST_PADDED:
        return "its lists are too long to pad"
    return Values(key, _room(counts.high), dtype, pad=fill)


def _is_text(tally: Tally) -> bool:
    """Short bytes pass too: a file name need not be UTF-8."""
    return tally.values.high < 48 or all(
        is_text(value.decode(errors="ignore").encode()) for value in tally.first
    )


def _renamed(features: list[Feature], contents: Contents) -> list[Feature]:
    """The usual names, for features that leave no doubt and where no key has the name already."""
    masks = [f for f in features if isinstance(f, Mask)]
    images = [f for f in features if isinstance(f, Picture) and f not in masks]
    lists = [f for f in features if isinstance(f, Values) and key_names.of_objects(f.key)]
    lists = lists if any(isinstance(f, Boxes) for f in features) else []
    labels = contents.labels
    usual: dict[str, list[Any]] = {
        "image": images,
        "mask": masks,
        "label": [f for f in features if labels and f.key == labels.key],
        "box_labels": [
            f for f in lists if f.dtype == "int64" and key_names.words(f.key)[-1] == "label"
        ],
        "box_names": [f for f in lists if f.dtype == "string" and key_names.like_classes(f.key)],
    }
    taken = {feature.name for feature in features}
    new = {f[0].key: name for name, f in usual.items() if len(f) == 1 and name not in taken}
    return [replace(f, name=new[f.key]) if f.key in new else f for f in features]
