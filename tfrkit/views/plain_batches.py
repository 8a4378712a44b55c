"""A layout for a batch that comes without one, from its arrays' shapes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tfrkit._util.errors import Error, listing, times
from tfrkit.layouts import Layout, Raw, Scalar


def with_layout(batch: Any) -> tuple[dict[str, Any], Layout, list[str]]:
    """Return a batch's entries by name, a layout of those to draw, and notes on the drawing."""
    entries = dict(_entries_of(next(iter(batch), ()) if is_pipeline(batch) else batch, ""))
    shapes = [x.shape for x in entries.values() if isinstance(x, np.ndarray)]
    if all(isinstance(x, np.ndarray) and (x.ndim < 3 or _is_image(x)) for x in entries.values()):
        entries = {name: x[None] for name, x in entries.items() if x.ndim != 2}  # One example.
    images = {name: found for name, x in entries.items() if (found := _images_in(x))}
    if not images:
        cause = f"There is no batch of images among these shapes: {listing(map(times, shapes))}."
        raise Error(cause, cure="Reshape the images to (count, height, width, channels).")

    features, notes = list[Raw | Scalar](), []
    count = max(map(len, images.values()))
    for name, values in entries.items():
        if name in images:
            low = min(float(x.min(where=np.isfinite(x), initial=0)) for x in images[name])
            high = max(float(x.max(where=np.isfinite(x), initial=0)) for x in images[name]) or 1
            features.append(Raw(name, images[name][0].shape, value_range=(low, high)))
            notes.append(f"{name}: black is {low:.3g}, and white {high:.3g}.")
        elif values.shape[:1] == (count,) and (values.size == count or are_one_hot(values)):
            features.append(Scalar(name, "string" if values.dtype.kind in "OSU" else "float32"))
        elif values.ndim:
            notes.append(f"{name}, of {times(values.shape)}, is not drawn.")
    return entries | images, Layout(features, name=""), notes


def is_pipeline(value: Any) -> bool:
    is_batch = isinstance(value, Mapping | tuple | list | str) or hasattr(value, "shape")
    return isinstance(value, Iterable) and not is_batch


def are_one_hot(values: np.ndarray) -> bool:
    is_numbers = values.ndim == 2 and values.dtype.kind in "fiu" and values.shape[1] > 1
    return is_numbers and bool(values.min() >= 0 and np.allclose(values.sum(axis=1), 1))


def _is_image(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 3 and value.shape[2] in (1, 2, 3, 4)


def _images_in(values: Any) -> list[np.ndarray]:
    if isinstance(values, list):
        return values
    # With three axes they are grey images, unless they are as narrow as lists of boxes.
    if values.ndim not in (3, 4) or _is_image(values) or values.dtype.kind in "OSUc":
        return []
    if values.ndim == 4 and values.shape[1] <= 4 < min(values.shape[2:]):
        values = np.moveaxis(values, 1, -1)  # The channels came first.
    return list(map(np.atleast_3d, values)) if values.size else []


def _entries_of(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield the arrays, and the lists of images, in nested dicts, tuples and lists."""
    value = value._asdict() if hasattr(value, "_asdict") else value  # A named tuple.
    is_list = isinstance(value, list) and len(value) > 0
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _entries_of(part, f"{name} {key}".strip())
    elif is_list and all(_is_image(x) and x.shape[2] == value[0].shape[2] for x in value):
        yield name or "images", list(map(np.asarray, value))
    elif isinstance(value, tuple | list) and not all(map(np.isscalar, value)):
        for index, part in enumerate(value):
            yield from _entries_of(part, f"{name}[{index}]")
    elif not hasattr(value, "row_splits"):  # Ragged values make no array.
        yield name or "images", np.asarray(value)
