"""Values as a learner reads them: whole if they are small, and otherwise in outline."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tfrkit._util.errors import times
from tfrkit._util.tensorflow import tf

MOST_VALUES = 24
_MOST_PARTS, _MOST_BYTES, _SHORT_LINE = 6, 24, 80


def as_arrays(value: Any) -> Any:
    """Return a value with its tensors and numbers as arrays, and its lists as tuples."""
    if isinstance(value, Mapping):
        return {key: as_arrays(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(as_arrays, value))
    if isinstance(value, tf.Tensor | tf.Variable) and not tf.is_symbolic_tensor(value):
        value = value.numpy()
    if isinstance(value, bytes):
        return np.array(value, object)
    if isinstance(value, int | float | np.generic):
        return np.asarray(value)
    return value


def describe(value: Any) -> str:
    if isinstance(value, Mapping):
        return bracketed("{", [f"{key!r}: {describe(x)}" for key, x in value.items()], "}")
    if isinstance(value, tuple | list):
        opening, closing = "()" if isinstance(value, tuple) else "[]"
        arrays = as_arrays(value)
        if all(isinstance(part, np.ndarray) and part.ndim == 0 for part in arrays):
            return f"{opening}{first_values(arrays)}{closing}"
        return bracketed(opening, list(map(describe, value[: _MOST_PARTS + 1])), closing)
    value = as_arrays(value)
    if isinstance(value, np.ndarray):
        return _describe_array(value)
    if isinstance(value, tf.data.Dataset):
        return "a dataset"
    if value is None:
        return "nothing (`None`)"
    if isinstance(value, str):
        return repr(value[:_SHORT_LINE])
    return f"a `{type(value).__name__}`"


def bracketed(opening: str, parts: Sequence[str], closing: str) -> str:
    """Join the parts on one line if they fit, and otherwise give each a line."""
    if len(parts) > _MOST_PARTS:
        parts = [*parts[:_MOST_PARTS], "…"]
    line = ", ".join(parts)
    if len(line) <= _SHORT_LINE and "\n" not in line:
        return f"{opening}{line}{closing}"
    return opening + textwrap.indent(",\n".join(parts), " ").lstrip() + closing


def _describe_array(array: np.ndarray) -> str:
    if array.ndim == 0:
        return _whole(array)
    is_numeric = array.dtype.kind in "biuf"
    if array.size <= MOST_VALUES and array.ndim == 1 and array.dtype.kind in "iO":
        return _whole(array)
    if array.size <= MOST_VALUES:
        return f"{kind_of(array)}: {_whole(array)}"
    start = first_values(array.ravel(), 6 if is_numeric else 2)
    return f"{kind_of(array)}{f' {span(array)}' if is_numeric else ''}: [{start}]"


def _whole(value: Any) -> str:
    if np.ndim(value):
        return f"[{', '.join(map(_whole, value))}]"
    value = value.item() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, bytes) and len(value) > _MOST_BYTES:
        return f"{value[:8]!r}… ({len(value):,} bytes)"
    return repr(value)[:_SHORT_LINE]


def first_values(values: Sequence[Any] | np.ndarray, most: int = MOST_VALUES) -> str:
    return ", ".join(map(_whole, values[:most])) + (", …" if len(values) > most else "")


def kind_of(array: np.ndarray) -> str:
    shape = f"a vector of {array.size}" if array.ndim == 1 else times(array.shape) or "one"
    return f"{shape} {'strings' if array.dtype == object else array.dtype}"


def span(values: np.ndarray) -> str:
    return f"from {values.min():.4g} to {values.max():.4g}" if values.size else "with no values"


def in_sequence(elements: Iterable[np.ndarray]) -> str:
    """Write out the first elements of a dataset of numbers, each batch in brackets."""
    parts: list[str] = []
    values = 0
    for element in elements:
        if values >= 30:
            return " ".join([*parts, "…"])
        parts.append(f"[{first_values(element, 12)}]" if element.ndim == 1 else describe(element))
        values += min(max(1, element.size), 12)
    return " ".join(parts) or "no elements"


def images_in(value: Any) -> list[np.ndarray]:
    """Return the first arrays in a value that are large enough to draw."""
    value = as_arrays(value)
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return [image for part in value for image in images_in(part)][:4]
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "iuf":
        return []
    if value.ndim == 4:
        return images_in(tuple(value[:4]))
    if value.ndim == 3 and min(value.shape[:2]) >= 8 and value.shape[2] in (1, 3):
        return [np.broadcast_to(value, (*value.shape[:2], 3))]
    return []
