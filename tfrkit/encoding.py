"""One example, checked against its layout and serialized. No TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfrkit import picture_files
from tfrkit.errors import Error, about_key, listing, suggestion, times
from tfrkit.features import (
    PICTURE_FILES,
    Boxes,
    Feature,
    Layout,
    Mask,
    Note,
    Picture,
    Scalar,
    Values,
    source_of,
)
from tfrkit.matching import require_int32
from tfrkit.records.example import Stored, serialize
from tfrkit.records.tensors import serialize_tensor


def encode_example(layout: Layout, example: Mapping[str, Any]) -> bytes:
    names = [feature.name for feature in layout.features]
    if not isinstance(example, Mapping):
        raise Error(f"an example is a dict of {listing(names)}, not a {type(example).__name__}.")
    for name in example:
        if name not in names:
            raise Error(
                f'"{name}" is not in the layout, which has {listing(names)}, and would be lost.',
                cure=suggestion(name, names) or "Remove it, or add it to the layout.",
            )
    record: dict[str, Stored] = {}
    for feature in _given_sizes_first(layout):
        if feature.name not in example and not isinstance(feature, Note):
            if isinstance(feature, Scalar) and feature.default is not None:
                continue
            raise Error(
                f'"{feature.name}" is missing; the example has {listing(example)}.', cure="Add it."
            )
        with about_key(feature.name):
            for key, values in _values(feature, example.get(feature.name)).items():
                if key not in record:
                    record[key] = Stored(feature.stored[key], values)
                elif isinstance(feature, Picture):
                    _require_same_size(feature, key, values, record[key].values)
    return serialize(record)


def _given_sizes_first(layout: Layout) -> list[Feature]:
    """A size that the example itself gives is stored as given, and the pictures must agree."""
    size_keys = layout.size_keys
    return sorted(layout.features, key=lambda feature: feature.key not in size_keys)


def _require_same_size(
    picture: Picture, key: str, own: Sequence[int], earlier: Sequence[int]
) -> None:
    for side in picture.shape:
        if isinstance(side, str) and source_of(side)[0] == key:
            place = source_of(side)[1] or 0
            stored = earlier[place] if place < len(earlier) else "too short"
            if stored != own[place]:
                raise Error(
                    f'its "{side}" is {own[place]}, but an earlier feature made that {stored}.',
                    cure="Features that share a size key must give one size.",
                )


def _values(feature: Feature, value: Any) -> dict[str, list[Any]]:
    if isinstance(feature, Picture):
        return _picture(feature, value)
    if isinstance(feature, Boxes):
        return _boxes(feature, value)
    if isinstance(feature, Note) and value is None:
        value = feature.default
    items, dtype = (
        _list(feature, value) if isinstance(feature, Values) else [value],
        feature.stored[feature.key],
    )
    if isinstance(feature, Scalar) and feature.dtype != dtype:
        # Stored as one kind of number and read as the other, it must be exact as both.
        items = [_number(value, "int64")]
        _number(items[0], "float32")
    return {feature.key: [_text(x) if dtype == "string" else _number(x, dtype) for x in items]}


def _list(feature: Values, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple) and _array(value).ndim != 1:
        raise Error(f"must be a list of values, not {value!r:.60}.")
    if len(value) > feature.length or (len(value) < feature.length and feature.pad is None):
        raise Error(
            f"holds {len(value):,} values, but the layout has {feature.length:,}.",
            cure="Change length=; with pad=, a list may be shorter.",
        )
    return list(value)


def _boxes(feature: Boxes, value: Any) -> dict[str, list[Any]]:
    rows = _array(value)
    if rows.size and (rows.ndim != 2 or rows.shape[1] != 4 or len(rows) > feature.most):
        raise Error(
            f"is {times(rows.shape)}, but the layout stores up to {feature.most:,} rows of (ymin, "
            "xmin, ymax, xmax).",
            cure="Pass such rows, or raise most=.",
        )
    corners = [_number(corner, "float32") for corner in rows.ravel()]
    return {key: corners[i :: len(feature.stored)] for i, key in enumerate(feature.stored)}


def _text(value: Any) -> bytes:
    if not isinstance(value, str | bytes):
        raise Error(f"must be str or bytes, not {type(value).__name__}.")
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise Error(f"is not an array ({error}).", cure="Pass a NumPy array.") from None


def _number(value: Any, dtype: str) -> float | int:
    array = _array(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise Error(f"must be one number, not {value!r:.60}.")
    number = array.item()
    with np.errstate(all="ignore"):
        kept = array.astype(dtype).item()
    # A fraction may round to the nearest float32; a whole number, such as a class, may not.
    rounds = dtype == "float32" and array.dtype.kind == "f"
    if not np.isfinite(kept) or (kept != number and not rounds):
        raise Error(f"{number} cannot be stored as {dtype}.", cure="Mend it, or change the dtype.")
    return kept


def _picture(feature: Picture, value: Any) -> dict[str, list[Any]]:
    if feature.format in PICTURE_FILES and isinstance(value, bytes):
        values: list[Any] = [value]
        if isinstance(feature, Mask):
            size = picture_files.class_numbers(value).shape[:2]
        else:
            size = picture_files.header_of(value, decode=True)[1:3]
        _require_shape(feature, (*size, feature.shape[2]))
    else:
        pixels = _pixels(feature, value)
        size, values = pixels.shape[:2], _stored(feature, pixels)
    stored = {feature.key: values}
    for side, length in zip(feature.shape, size, strict=False):
        if isinstance(side, str):
            key, place = source_of(side)
            # In a list, the place that neither side takes is the channels'.
            stored.setdefault(key, [feature.shape[2]] * (1 if place is None else 3))[place or 0] = (
                length
            )
    return stored


def _stored(feature: Picture, pixels: np.ndarray) -> list[Any]:
    if feature.format in PICTURE_FILES:
        return [picture_files.encode(pixels, feature.format)]
    pixels = pixels.astype(pixels.dtype.newbyteorder("<"), copy=False)
    pixels = pixels.transpose(2, 0, 1) if feature.channels_first else pixels
    if feature.format == "list":
        return pixels.ravel().tolist()
    return [serialize_tensor(pixels) if feature.format == "tensor" else pixels.tobytes()]


def _pixels(feature: Picture, value: Any) -> np.ndarray:
    pixels = _array(value)
    if isinstance(feature, Mask) and pixels.dtype.kind in "biu":
        narrowed = pixels.astype(feature.dtype)
        pixels = narrowed if np.array_equal(narrowed, pixels) else pixels
    if pixels.dtype.name != feature.dtype:
        found = pixels.dtype.name if pixels.ndim else type(value).__name__
        raise Error(
            f"is {found}, but the layout stores an array of {feature.dtype}.",
            cure="Pass the pixels as they are to be stored, before any scaling, or change the "
            "feature's dtype.",
        )
    if isinstance(feature, Mask) and feature.dtype == "int64":
        require_int32(pixels)
    if pixels.ndim == 2 and feature.shape[2] == 1:
        pixels = pixels[..., None]
    _require_shape(feature, pixels.shape)
    return pixels


def _require_shape(feature: Picture, shape: tuple[int, ...]) -> None:
    wanted = [side if isinstance(side, int) else None for side in feature.shape]
    if (
        len(shape) != 3
        or 0 in shape
        or any(side not in (None, n) for side, n in zip(wanted, shape, strict=True))
    ):
        raise Error(
            f"is {times(shape)}, but the layout stores {times(wanted)} (height, width, channels).",
            cure="Pass one picture of the stored size, or change the layout.",
        )
    if feature.size_keys and feature.shape[0] == feature.shape[1] and shape[0] != shape[1]:
        raise Error(
            f"is {times(shape)}, but one key holds both sides.", cure="Pass a square picture."
        )
