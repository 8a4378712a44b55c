"""Whether one record fits a layout, and if not, why. No TensorFlow."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit import picture_files
from tfrkit.errors import Error, about_key, listing, suggestion, times
from tfrkit.features import (
    PICTURE_FILES,
    RAW_DTYPES,
    Boxes,
    Layout,
    Mask,
    Output,
    Picture,
    Scalar,
    Side,
    Values,
    source_of,
)
from tfrkit.records.example import Record, parse_any
from tfrkit.records.shards import Shard, located_payloads
from tfrkit.records.tensors import parse_tensor

_COUNTED_RECORDS, _COUNTED_BYTES = 100_000, 2**28


class MissingKey(Error):
    pass


def adapted(layout: Layout, record: Record) -> Layout:
    """The layout, reading an int64 where the record has one for a float32, and the reverse."""
    features = list(layout.features)
    for index, feature in enumerate(features):
        if isinstance(feature, Scalar) and feature.key in record and not feature.stored_as:
            found = record[feature.key].dtype
            if {found, feature.dtype} == {"float32", "int64"}:
                features[index] = replace(feature, stored_as=found)
        elif isinstance(feature, Picture):
            height, width = (_as_parsed(side, layout) for side in feature.shape[:2])
            features[index] = replace(feature, shape=(height, width, feature.shape[2]))
    return replace(layout, features=features)


def _as_parsed(side: Side, layout: Layout) -> Side:
    """A key is parsed once: as a list or as one number, whichever another feature needs of it."""
    if isinstance(side, str):
        key, place = source_of(side)
        for other in layout.features:
            if isinstance(other, Scalar | Values) and other.key == key and not place:
                return f"{key}[0]" if other.lengths else key
    return side


def check_record(layout: Layout, record: Record) -> dict[str, tuple[int, int]]:
    """Raise `Error` unless the record fits. Return each picture's stored height and width."""
    for feature in layout.outputs:
        check_keys(feature, record)
    sizes = {}
    for feature in layout.outputs:
        with about_key(feature.key):
            if isinstance(feature, Picture):
                sizes[feature.name] = picture_size(feature, record)
                if isinstance(feature, Mask) and feature.dtype == "int64":
                    require_int32(stored_values(feature, record))
            elif isinstance(feature, Scalar):
                _check_exact(feature, _values(record, feature.key))
            elif isinstance(feature, Boxes):
                boxes_of(feature, record)
    return sizes


def check_keys(feature: Output, record: Record) -> None:
    lengths = feature.lengths
    for key, dtype in feature.stored.items():
        wanted = lengths.get(key, 1)
        if key not in record:
            if wanted is None and not isinstance(feature, Picture):
                continue
            cure = suggestion(key, record) or "`tfrkit inspect` prints a layout that fits the file."
            raise MissingKey(
                f'the key "{key}" is missing; the record has {listing(record)}.', cure=cure, key=key
            )
        found, values = record[key]
        if found not in (dtype, None):
            raise Error(
                f'"{key}" has the wrong type: it is stored as {_type_name(found)}, but is read as '
                f"{_type_name(dtype)}.",
                cure="Change the feature in the layout, or write the file again.",
                key=key,
            )
        most = feature.length if isinstance(feature, Values) else 1
        padded = wanted is None and isinstance(feature, Scalar | Values)
        if len(values) > most if padded else wanted not in (None, len(values)):
            raise Error(
                f'"{key}" holds {len(values):,} values, but the layout expects '
                f"{f'{most:,} at most' if padded else 'one' if wanted == 1 else f'{wanted:,}'}.",
                cure="Change the feature or leave it out: Values(name, length, pad=-1) takes any "
                "list up to that length.",
                key=key,
            )


@contextmanager
def missing_keys_counted(shards: Sequence[Shard]) -> Iterator[None]:
    """Add how many records lack a key to the error that says that one does."""
    try:
        yield
    except MissingKey as error:
        lacking = seen = size = 0
        among = "the first "
        with suppress(Error):
            for _, payload in located_payloads(shards):
                if seen >= _COUNTED_RECORDS or size >= _COUNTED_BYTES:
                    break
                lacking += error.key not in parse_any(payload)[0]
                seen, size = seen + 1, size + len(payload)
            else:
                among = ""
        cause = f"{error.cause} It is missing from {lacking:,} of {among}{seen:,} records."
        raise error.updated(cause=cause) from None


def _type_name(dtype: str) -> str:
    return "bytes" if dtype == "string" else dtype


def _values(record: Record, key: str) -> Sequence[Any]:
    return record[key].values if key in record else []


def _check_exact(feature: Scalar, values: Sequence[float]) -> None:
    for value in values if feature.stored_as not in (None, feature.dtype) else ():
        with np.errstate(all="ignore"):
            if np.array(value).astype(feature.dtype).item() != value:
                raise Error(
                    f"{value} is stored as {feature.stored_as}, and is not exact as "
                    f"{feature.dtype}.",
                    cure=f'Give the Scalar dtype="{feature.stored_as}".',
                )


def fits_int32(mask: np.ndarray) -> np.ndarray:
    """A batch holds a mask as int32, in which a larger class number would wrap around."""
    return mask == mask.astype(np.int32)


def require_int32(mask: np.ndarray) -> None:
    too_large = mask[~fits_int32(mask)]
    if too_large.size:
        raise Error(
            f"the class number {too_large[0]} does not fit in int32, the type of a mask in a "
            "batch.",
            cure="Number the classes from 0.",
        )


def stored_values(feature: Picture, record: Record) -> np.ndarray:
    """The numbers of a picture that is no picture file. Only a tensor's come in their shape."""
    values = record[feature.key].values
    if feature.format == "tensor":
        return tensor_pixels(feature, values[0])
    if feature.format == "list":
        return np.array(list(values), feature.dtype)
    return np.frombuffer(values[0], feature.dtype)


def boxes_of(feature: Boxes, record: Record) -> np.ndarray:
    """The record's boxes, a row each."""
    lists = [_values(record, key) for key in feature.stored]
    counts = [len(values) for values in lists]
    if len(set(counts)) > 1 or sum(counts) % 4:
        raise Error(
            f"its {' and '.join(map(str, counts))} corners do not make whole boxes.",
            cure="Write the record again.",
        )
    if sum(counts) > 4 * feature.most:
        raise Error(
            f"it holds {sum(counts) // 4:,} boxes, but the layout has room for {feature.most:,}.",
            cure="Raise most= of its Boxes; tfrkit.inspect(source).layout has room for all.",
        )
    return np.array([list(values) for values in lists], np.float32).T.reshape(-1, 4)


def stated_shape(feature: Picture, record: Record) -> list[Any]:
    """`feature.shape`, with the record's own numbers for its keys."""
    shape: list[Any] = list(feature.shape)
    for axis, side in enumerate(feature.shape):
        if isinstance(side, str):
            key, place = source_of(side)
            if len(values := _values(record, key)) <= (place or 0):
                raise Error(
                    f'"{key}" is too short to hold its size.', cure="Write the record again."
                )
            shape[axis] = values[place or 0]
    return shape


def picture_size(feature: Picture, record: Record) -> tuple[int, int]:
    """The stored height and width of a picture whose keys have been checked."""
    if feature.format in ("raw", "list"):
        return _raw_size(feature, record)
    data = record[feature.key].values[0]
    if feature.format in PICTURE_FILES:
        if isinstance(feature, Mask):
            picture_files.class_numbers(data)
        size = picture_files.size_of(data)
    else:
        size = tensor_pixels(feature, data).shape[:2]
    if any(isinstance(n, int) and n != side for n, side in zip(feature.shape, size, strict=False)):
        raise Error(
            f"the size is wrong: the picture is {times(size)}, but the layout expects "
            f"{times(feature.shape[:2])}.",
            cure="Pass resize=(height, width).",
        )
    return size


def tensor_pixels(feature: Picture, data: bytes) -> np.ndarray:
    tensor = parse_tensor(data)
    if tensor is None:
        raise Error(
            f"its {len(data):,} bytes are not a whole serialized tensor.", cure="Write it again."
        )
    pixels = tensor[..., None] if tensor.ndim == 2 else tensor
    if tensor.ndim == 3 and feature.channels_first:
        pixels = tensor.transpose(1, 2, 0)
    if pixels.ndim != 3 or (pixels.shape[2], pixels.dtype) != (feature.shape[2], feature.dtype):
        raise Error(
            f"the tensor is {times(tensor.shape)} {tensor.dtype}, but the layout expects "
            f"{times(feature.shape)} {feature.dtype}.",
            cure="Change the layout, or write the record again.",
        )
    return pixels


def _raw_size(feature: Picture, record: Record) -> tuple[int, int]:
    listed, shape = feature.format == "list", stated_shape(feature, record)
    data: Any = record[feature.key].values if listed else record[feature.key].values[0]
    if min(shape) < 1:
        raise Error(
            f"its size is stored as {times(shape)} under {listing(feature.size_keys)}, which no "
            "picture has.",
            cure="Write the record again.",
        )
    values = math.prod(shape)
    expected = values * (1 if listed else np.dtype(feature.dtype).itemsize)
    if len(data) == expected:
        return shape[0], shape[1]
    cure = "Check the layout's height, width and channels against the writer's."
    if listed:
        pass
    elif picture_files.encoding_of(data) in PICTURE_FILES:
        cure = "The bytes are a picture file, not raw pixels: describe them with Encoded."
    elif parse_tensor(data) is not None:
        cure = 'The bytes are a serialized tensor: describe them with format="tensor".'
    elif fits := [name for name in RAW_DTYPES if values * np.dtype(name).itemsize == len(data)]:
        cure += f" They would also fit a dtype of {listing(fits)}."
    raise Error(
        f"the size is wrong: it holds {len(data):,} {'values' if listed else 'bytes'}, but the "
        f"layout expects {times(shape)} {feature.dtype} ({expected:,}).",
        cure=cure,
    )
