"""Batches of any structure as single examples in NumPy, each with a digest of its values."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrkit._util.arrays import size_in_bytes
from tfrkit._util.errors import Error, times
from tfrkit._util.tensorflow import tf

_PLAIN_VALUES = (str, bytes, int, float, np.generic)


@dataclass(frozen=True, eq=False)
class Example:
    entries: dict[str, np.ndarray]
    """By where they are in the batch, such as `["image"]` or `[0][1]`."""
    digests: dict[str, bytes]
    """Of each entry's type, shape and values."""

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(repr(self.digests).encode()).digest()

    @property
    def nbytes(self) -> int:
        return sum(map(size_in_bytes, self.entries.values()))

    @property
    def largest(self) -> str | None:
        """The name of the entry with the most numbers, which is usually the image."""
        sizes = {name: values.size for name, values in self.entries.items() if is_numeric(values)}
        return max(sizes, key=sizes.__getitem__, default=None)


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype != object


def examples_of(batch: Any, is_batched: bool = True) -> list[Example]:
    """Cut a batch along its first axis. An element that is not batched is one example."""
    columns = dict(entries_of(batch))
    if not is_batched:
        return [_example(columns)]
    lengths = {name: len(values) if values.ndim else None for name, values in columns.items()}
    if None in lengths.values() or len(set(lengths.values())) > 1:
        shapes = ", ".join(
            f"{name} is {times(x.shape) or 'one value'}" for name, x in columns.items()
        )
        raise Error(
            f"the entries of a batch differ in length: {shapes}.",
            cure="Leave out those that do not have a value for each example.",
        )
    rows = zip(*columns.values(), strict=True)
    return [_example(dict(zip(columns, row, strict=True))) for row in rows]


def entries_of(value: Any, name: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield the arrays in nested dicts, tuples and lists. A list of plain values is one array."""
    is_array = isinstance(value, list) and all(isinstance(x, _PLAIN_VALUES) for x in value)
    if isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from entries_of(value[key], f'{name}["{key}"]')
    elif isinstance(value, tuple | list) and not is_array:
        for index, part in enumerate(value):
            yield from entries_of(part, f"{name}[{index}]")
    elif isinstance(value, tf.RaggedTensor | tf.compat.v1.ragged.RaggedTensorValue):
        rows = np.empty(len(value.row_splits) - 1, object)
        for index, row in enumerate(value.to_list()):
            rows[index] = np.asarray(row, tf.as_dtype(value.dtype).as_numpy_dtype)
        yield name or "the value", rows
    else:
        yield name or "the value", _as_array(value)


def _as_array(value: Any) -> np.ndarray:
    # NumPy's own type for bytes would drop any zeros at their end.
    return np.asarray(value, object if isinstance(value, bytes | str) else None)


def _example(values: Mapping[str, Any]) -> Example:
    entries, digests = {}, {}
    for name, value in values.items():
        # A copy, so that the batch can be freed, or written over by the pipeline.
        array = _as_array(value).copy()
        if array.dtype.kind in "OSU":
            texts = [_as_bytes(name, item) for item in array.flat]
            array = np.array(texts, object).reshape(array.shape)
            content: Any = repr(texts).encode()
        else:
            content = array.reshape(-1).view(np.uint8)
        digest = hashlib.sha256(f"{array.dtype.str}{array.shape}".encode())
        digest.update(content)
        entries[name], digests[name] = array, digest.digest()
    return Example(entries, digests)


def _as_bytes(name: str, item: object) -> bytes:
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if isinstance(item, bytes):
        return bytes(item)
    raise Error(
        f"{name} holds a {type(item).__name__}, which cannot be compared.",
        cure="Map it to an array of numbers or text, or leave it out.",
    )
