"""A whole layout from the images of a survey: with masks, boxes, the label and the rest."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit._inference import key_names
from tfrkit._inference.contents import Contents
from tfrkit._inference.tallies import PictureTally, Tally
from tfrkit._records.example import is_text
from tfrkit._util.errors import Error
from tfrkit.layouts import (
    Boxes,
    Encoded,
    Feature,
    Image,
    Layout,
    Mask,
    Picture,
    Scalar,
    Values,
    meanings,
)
from tfrkit.layouts.packing import RAW_DTYPES, packing_of_tensor, unpacked

_ROOM, _LONGEST_PADDED, _MOST_CLASSES, _LOOKED_AT = 100, 10_000, 64, 8
_EXACT_IN_FLOAT32 = 2**24
SOME_LACK_IT = "some records lack it"


def compose(contents: Contents, chosen: Mapping[str, Picture]) -> tuple[Layout, dict[str, str]]:
    """The layout, and the keys that it leaves out, each with the reason."""
    pictures = [_fitted(x, contents.pictures[key]) for key, x in chosen.items()]
    main = min(pictures, key=lambda x: (x.holds_classes, contents.rank(x.key)))
    left_out = {}
    features: list[Feature] = []
    for picture in sorted(pictures, key=lambda x: x is not main):
        tally = contents.tallies[picture.key]
        always = tally.present >= contents.tallies[main.key].present and tally.counts.low
        if picture is main or always:
            mask = None if picture is main else _as_mask(picture, main, contents)
            features.append(mask or _with_range(picture, contents))
        else:
            left_out[picture.key] = SOME_LACK_IT
    features += _boxes(contents, main)
    taken = {key for feature in features for key in feature.stored} | set(left_out)
    for key in sorted(contents.tallies.keys() - taken - contents.size_keys):
        if not key_names.is_bookkeeping(key):
            if isinstance(found := plain_feature(key, contents), str):
                left_out[key] = found
            else:
                features.append(found)
    return Layout(_renamed(features, contents), "inferred"), left_out


def _fitted(picture: Picture, tally: PictureTally) -> Picture:
    """With the sides, channels and bits that the whole survey found."""
    height, width, channels = picture.shape
    if height is None and tally.first_shape and not tally.mixed_sizes:
        height, width = tally.first_shape[:2]
    if not picture.storage.is_file or picture.format == "float_png" or picture.holds_classes:
        return replace(picture, shape=(height, width, channels))
    encodings, modes, bits, _ = map(set, zip(*tally.kinds or [("jpeg", "RGB", 8, 0)], strict=True))
    alpha = modes <= {"RGBA", "grey and alpha"} and encodings == {"png"}
    channels = 1 if modes == {"grey"} and encodings <= {"jpeg", "png"} else 4 if alpha else 3
    format = "png" if encodings == {"png"} or 16 in bits else "jpeg"
    dtype = "uint16" if 16 in bits else "uint8"
    return Encoded(picture.key, (height, width, channels), format=format, dtype=dtype)


def _first_arrays(picture: Picture, contents: Contents) -> list[np.ndarray]:
    """Of the first records: none, unless most can be read. One bad record decides nothing."""
    records, arrays = [x for x in contents.first if picture.key in x][:_LOOKED_AT], []
    for record in records:
        with suppress(Error):
            picture.check_keys(record)
            picture.check_values(record)
            arrays.append(picture.array(record))
    return arrays if 2 * len(arrays) >= len(records) else []


def _with_range(picture: Picture, contents: Contents) -> Picture:
    """Wide integers that are no 8-bit pixels, such as a scan's, are delivered as they are."""
    if not isinstance(picture, Image) or not picture.dtype.startswith("int"):
        return picture
    arrays = _first_arrays(picture, contents)
    outside = [x for x in arrays if x.min() < 0 or x.max() > 255]
    is_wide = outside and 2 * len(outside) >= len(arrays)
    return replace(picture, value_range=(0, 255)) if is_wide else picture


def _as_mask(picture: Picture, main: Picture, contents: Contents) -> Picture | None:
    key, kinds = picture.key, contents.pictures[picture.key].kinds
    encoding, mode, *_ = kinds.most_common(1)[0][0] if kinds else ("", "")
    if isinstance(picture, Mask) or encoding not in ("", "png") or picture.format == "float_png":
        return None
    mask = Mask(
        key,
        (*picture.shape[:2], 1) if kinds else picture.shape,
        format="png" if kinds else picture.format,
        dtype=picture.dtype,
        channels_first=picture.channels_first,
    )
    is_flat = mode in ("grey", "palette") if kinds else picture.shape[2] == 1
    is_named = meanings.like_a_mask(key)
    if is_named and is_flat and not picture.dtype.startswith("float"):
        return mask
    # A "label" may as well be a sharper image, or a palette PNG a mere drawing.
    is_drawing = mode == "palette" and not key_names.like_a_picture(key)
    if not (is_named or is_drawing or meanings.like_classes(key)):
        return None
    grey, images = _first_arrays(mask, contents), _first_arrays(main, contents)
    is_grey = bool(grey) and all((x == x[..., :1]).all() for x in grey)
    if is_named:
        return mask if is_grey else None
    arrays = grey if is_grey else _first_arrays(picture, contents)
    if not arrays or not images or arrays[0].shape[:2] != images[0].shape[:2]:
        return None
    values = {n for x in arrays for n in np.unique(x @ 256.0 ** np.arange(x.shape[2]))[:100]}
    if len(values) > _MOST_CLASSES and mode != "palette":
        return None
    in_colours = None if "mask" in contents.tallies else replace(picture, name="mask")
    return mask if is_grey else in_colours  # That name keeps colours from being blended.


def _room(count: float) -> int:
    return max(math.ceil(count / _ROOM), 1) * _ROOM


def _boxes(contents: Contents, main: Picture) -> list[Feature]:
    """Most of the corners decide their unit, so that one wild box changes nothing."""
    tallies, found = contents.tallies, list[Feature]()
    for key in sorted(key for key in tallies if meanings.like_a_corner(key) and "{}" not in key):
        name = f"{key}/boxes" if found or "boxes" in tallies else "boxes"
        corners = next((names for names in meanings.CORNER_NAMES if names[0] in key), None)
        keys = [key.replace(corners[0], corner) for corner in corners] if corners else [key]
        if not all(x in tallies and tallies[x].dtype != "string" for x in keys):
            continue
        dtype = tallies[key].dtype or "float32"
        if any(tallies[x].dtype not in (dtype, None) for x in keys):
            continue
        votes = sum(tallies[x].like_pixels or 0 for x in keys)
        in_pixels = votes > 0 or (dtype == "int64" and tallies[key].counts.high > 0)
        most = max(tallies[x].counts.high for x in keys)
        if corners and (not in_pixels or _size_source(main)):
            options: Any = {"corners": corners, "dtype": dtype}
            options["pixels_of"] = _size_source(main) if in_pixels else None
            found.append(Boxes(name, _room(most), key=key.replace(corners[0], "{}"), **options))
        elif meanings.words(key)[-1] == "bbox" and not in_pixels and _holds_rows(key, contents):
            # Only TFDS's word for it says in which order the corners come.
            found.append(Boxes(name, _room(most / 4), key=key, dtype=dtype))
    return found


def _size_source(image: Picture) -> Any:
    """For `pixels_of`. None for tensors of mixed sizes."""
    if image.storage.is_file:
        return image.key
    return None if None in image.shape else image.shape[:2]


def _holds_rows(key: str, contents: Contents) -> bool:
    counts = [len(record[key].values) for record in contents.first if key in record]
    return 2 * sum(count % 4 == 0 for count in counts) >= len(counts)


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
    if packed := _packed(key, contents):
        return packed
    if dtype == "string" and (tally.values.high > 4096 or not _is_text(tally)):
        return "its bytes are neither text nor one image"
    fill = "" if dtype == "string" else -1 if dtype == "int64" else math.nan
    regular = tally.present == contents.count and counts.low == counts.high > 0
    if counts.high <= 1 and not meanings.of_objects(key):
        if not regular and dtype == "int64" and not _minus_one_means_missing(key, tally):
            return Scalar(key, "float32", stored_as="int64", default=math.nan)
        return Scalar(key, dtype, default=None if regular else fill)
    if regular and not meanings.of_objects(key):
        return Values(key, counts.high, dtype)
    if counts.high > _LONGEST_PADDED:
        return "its lists are too long to pad"
    return Values(key, _room(counts.high), dtype, pad=fill)


def _minus_one_means_missing(key: str, tally: Tally) -> bool:
    """True of class numbers and of long ids. Among quantities, −1 would pass for one."""
    is_id = tally.values.high > _EXACT_IN_FLOAT32
    return tally.values.low >= 0 and (meanings.like_classes(key) or is_id)


def _packed(key: str, contents: Contents) -> Feature | None:
    """Numbers in bytes, where a serialized tensor or TFDS's features.json gives their type."""
    tally = contents.tallies[key]
    is_regular = tally.present == contents.count and tally.counts.ends == [1, 1]
    if tally.dtype != "string" or not is_regular or tally.values.low != tally.values.high:
        return None
    data, array = contents.first[0][key].values[0], contents.sidecars.arrays.get(key)
    is_declared = array and array.storage == "bytes" and array.dtype in RAW_DTYPES
    if not (packing := array.dtype if array and is_declared else packing_of_tensor(data)):
        return None
    count, dtype = len(unpacked(data, packing)), "float32" if "float" in packing else "int64"
    if count == 1:
        return Scalar(key, dtype, packed=packing)
    return Values(key, count, dtype, packed=packing)


def _is_text(tally: Tally) -> bool:
    """Short bytes pass too: a file name need not be UTF-8."""
    return tally.values.high < 48 or all(
        is_text(value.decode(errors="ignore").encode()) for value in tally.first
    )


def _is_band(mask: Mask) -> bool:
    """Classes in floats, or land cover, which go by their own keys like the bands beside them."""
    return mask.dtype.startswith("float") or bool(
        set(meanings.words(mask.key)) & meanings.LAND_COVER
    )


def _renamed(features: list[Feature], contents: Contents) -> list[Feature]:
    """The usual names, for features that leave no doubt and where no key has the name already."""
    masks = [f for f in features if isinstance(f, Mask) and not _is_band(f)]
    images = [f for f in features if isinstance(f, Picture) and f not in masks]
    lists = [f for f in features if isinstance(f, Values) and meanings.of_objects(f.key)]
    lists = lists if any(isinstance(f, Boxes) for f in features) else []
    usual: dict[str, list[Any]] = {
        "image": images,
        "mask": masks,
        "label": [f for f in features if f.key == contents.renamed_label],
        "box_labels": [
            f for f in lists if f.dtype == "int64" and meanings.words(f.key)[-1] == "label"
        ],
        "box_names": [f for f in lists if f.dtype == "string" and meanings.like_classes(f.key)],
    }
    taken = {feature.name for feature in features}
    new = {f[0].key: name for name, f in usual.items() if len(f) == 1 and name not in taken}
    return [replace(f, name=new[f.key]) if f.key in new else f for f in features]
