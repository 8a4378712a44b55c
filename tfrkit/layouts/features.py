"""The features that are not images. Each knows how it is parsed, checked and encoded."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from tfrkit._records.example import MissingKey, Record, values_of
from tfrkit._util.errors import Error, listing, one_of, suggestion, whole_number
from tfrkit._util.markup import literal
from tfrkit.layouts import packing

Fill = float | str | None
Encoding = dict[str, list[Any]]
"""The values to store under each of a feature's keys."""
_DTYPES = ("float32", "int64", "string")
_MOST_CLASSES_IN_TEXT = 50


@dataclass(frozen=True)
class Feature:
    """`name` is its name in a batch; `key`, by default the same, is its name in the record."""

    name: str
    _: KW_ONLY
    key: str = ""

    keys_may_be_absent: ClassVar[bool] = True
    """Whether a record may lack a key that holds a list of any length."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and isinstance(self.key, str)):
            raise Error(f"A feature's name and key must be text, not {self.name!r}, {self.key!r}.")
        self._set(key=self.key or self.name)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @property
    def stored(self) -> dict[str, str]:
        """The record's keys that this feature takes up, each with its type."""
        return {self.key: "string"}

    @property
    def shared(self) -> dict[str, str]:
        """Those of its keys that other features may read too, such as an image's height."""
        return {}

    @property
    def lengths(self) -> dict[str, int | None]:
        """Those of its keys that hold a list, each with its length. None is any, or no key."""
        return {}

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        """One example's shape in a batch; None where it depends on the record."""
        return ()

    @property
    def output_dtype(self) -> str:
        return self.stored[self.key]

    def adapted(self, record: Record, others: Sequence["Feature"]) -> Self:
        """Return this feature as it must be parsed in a file that starts with `record`."""
        return self

    def check_keys(self, record: Record) -> None:
        """Raise `Error` unless the record has each key, with the right type and length."""
        lengths = self.lengths
        for key, dtype in self.stored.items():
            wanted = lengths.get(key, 1)
            if key not in record:
                if wanted is None and self.keys_may_be_absent:
                    continue
                cure = suggestion(key, record) or "`tfrkit inspect` prints a layout that fits."
                cause = f'the key "{key}" is missing; the record has {listing(record)}.'
                raise MissingKey(cause, cure=cure, key=key)
            found, values = record[key]
            if found not in (dtype, None):
                found, dtype = ("bytes" if name == "string" else name for name in (found, dtype))
                raise Error(
                    f'"{key}" has the wrong type: it is stored as {found}, but is read as {dtype}.',
                    cure="Change the feature in the layout, or write the file again.",
                    key=key,
                )
            if wanted not in (None, len(values)):
                raise _wrong_length(key, len(values), "one" if wanted == 1 else f"{wanted:,}")

    def check_values(self, record: Record) -> None:
        """Raise `Error` if the values under its keys cannot be decoded."""

    def encode(self, value: Any) -> Encoding:
        """Check a value that was given to `write`, and return what to store under each key."""
        return {self.key: [storable(value, self.stored[self.key])]}

    def as_text(self) -> str:
        """Return the call that makes this feature, without the arguments at their defaults."""
        arguments = []
        for entry in sorted(fields(self), key=lambda entry: entry.kw_only is True):
            value = getattr(self, entry.name)
            if entry.name == "classes" and len(value) > _MOST_CLASSES_IN_TEXT:
                continue
            if entry.default is MISSING:
                arguments.append(literal(value))
            elif value != (self.name if entry.name == "key" else entry.default):
                arguments.append(f"{entry.name}={literal(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"


@dataclass(frozen=True)
class Numbers(Feature):
    """What `Scalar` and `Values` share. A scalar counts as a list of one."""

    _: KW_ONLY
    packed: str | None = None
    """If the numbers are one byte string, this is their dtype, or "tensor:" and their dtype."""
    classes: tuple[str, ...] = field(default=(), compare=False)
    """A name for each class number, from 0, for the views."""

    # These are not fields here, because each subclass has its own order of arguments.
    length = 1
    dtype = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(classes=class_tuple(self.classes))
        one_of("dtype", self.dtype, _DTYPES)
        if self.packed is not None:
            one_of("packed", self.packed, packing.PACKINGS)
            if self.dtype != ("float32" if "float" in self.packed else "int64"):
                raise Error(f'"{self.name}": packed floats need dtype float32, and integers int64.')

    @property
    def output_dtype(self) -> str:
        return self.dtype

    def check_keys(self, record: Record) -> None:
        super().check_keys(record)
        count = len(values_of(record, self.key))
        if count > self.length:
            raise _wrong_length(self.key, count, f"{self.length:,} at most")

    def check_values(self, record: Record) -> None:
        if self.packed:
            count = len(packing.unpacked(record[self.key].values[0], self.packed))
            if count != self.length:
                raise Error(f"it holds {count:,} numbers, but the layout expects {self.length:,}.")

    def _numbered(self, value: Any) -> Any:
        """Return the number of a class that is given by its name. Leave any other value alone."""
        if not isinstance(value, str) or self.dtype == "string":
            return value
        if not self.classes:
            raise Error(
                f"must be one number, not {value!r:.60}.",
                cure='To write the names of classes, give the feature classes=["cat", "dog"].',
            )
        if self.classes.count(value) != 1:
            cause = f'"{value}" does not name one of the classes {listing(self.classes)}.'
            raise Error(cause, cure=suggestion(value, self.classes))
        return self.classes.index(value)

    def _encode_all(self, values: Sequence[Any]) -> Encoding:
        dtype = self.dtype if self.packed else self.stored[self.key]
        stored = [storable(self._numbered(value), dtype) for value in values]
        return {self.key: [packing.packed(stored, self.packed)] if self.packed else stored}


@dataclass(frozen=True)
class Scalar(Numbers):
    """One float32, int64 or string for each example."""

    dtype: str = "float32"
    _: KW_ONLY
    stored_as: str | None = None
    """The type in the file, where one kind of number is stored as the other."""
    default: Fill = None
    """The value for records that lack it. Without one, such a record is an error."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stored_as is not None:
            kinds = ("string",) if self.dtype == "string" else ("float32", "int64")
            one_of("stored_as", self.stored_as, kinds)
        _check_fill("default", self.default, self.dtype)
        if self.packed and (self.stored_as or self.default is not None):
            raise Error(f'"{self.name}": packed goes with neither stored_as nor default.')

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: "string" if self.packed else self.stored_as or self.dtype}

    @property
    def lengths(self) -> dict[str, int | None]:
        if self.packed:  # As a list of one, it is left to TensorFlow's parser by every reader.
            return {self.key: 1}
        return {} if self.default is None else {self.key: None}

    @property
    def is_cast(self) -> bool:
        return self.stored_as not in (None, self.dtype)

    def adapted(self, record: Record, others: Sequence[Feature]) -> Self:
        """Read an int64 where the record has one in place of a float32, and the reverse."""
        found = record[self.key].dtype if self.key in record else None
        if not self.stored_as and not self.packed and {found, self.dtype} == {"float32", "int64"}:
            return replace(self, stored_as=found)
        return self

    def check_values(self, record: Record) -> None:
        super().check_values(record)
        for value in values_of(record, self.key) if self.is_cast else ():
            with np.errstate(all="ignore"):
                if np.array(value).astype(self.dtype).item() != value:
                    raise Error(
                        f"{value} is stored as {self.stored_as}, and is not exact as {self.dtype}.",
                        cure=f'Give the Scalar dtype="{self.stored_as}".',
                    )

    def encode(self, value: Any) -> Encoding:
        if self.is_cast:  # It must be exact as both kinds of number.
            value = storable(self._numbered(value), "int64")
            storable(value, "float32")
        return self._encode_all([value])


@dataclass(frozen=True)
class Values(Numbers):
    """A list of `length` for each example. With `pad`, a shorter or absent one is filled up."""

    length: int = field()  # With no default, not even the one of `Numbers`.
    dtype: str = "float32"
    _: KW_ONLY
    pad: Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(length=whole_number("length", self.length))
        _check_fill("pad", self.pad, self.dtype)
        if self.packed and self.pad is not None:
            raise Error(f'"{self.name}": packed numbers cannot be padded.')

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: "string" if self.packed else self.dtype}

    @property
    def lengths(self) -> dict[str, int | None]:
        if self.packed:
            return {self.key: 1}
        return {self.key: self.length if self.pad is None else None}

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return (self.length,)

    @property
    def filler(self) -> float | str:
        """What stands in the place of an entry whose box was removed."""
        return self.pad if self.pad is not None else "" if self.dtype == "string" else -1

    def encode(self, value: Any) -> Encoding:
        if not isinstance(value, list | tuple) and as_array(value).ndim != 1:
            raise Error(f"must be a list of values, not {value!r:.60}.")
        if len(value) > self.length or (len(value) < self.length and self.pad is None):
            cause = f"holds {len(value):,} values, but the layout has {self.length:,}."
            raise Error(cause, cure="Change length=; with pad=, a list may be shorter.")
        return self._encode_all(value)


@dataclass(frozen=True)
class Note(Feature):
    """Text that `write` stores and readers pass over, such as a file name."""

    default: str = ""

    def encode(self, value: Any) -> Encoding:
        return super().encode(self.default if value is None else value)


def class_tuple(classes: object) -> tuple[str, ...]:
    if not isinstance(classes, tuple | list) or not all(isinstance(x, str) for x in classes):
        raise Error(f"classes must be a list of names, not {classes!r:.80}.")
    return tuple(classes)


def _check_fill(argument: str, value: object, dtype: str) -> None:
    kind = {"string": str, "int64": numbers.Integral}.get(dtype, numbers.Real)
    if value is not None and not isinstance(value, kind):
        raise Error(f"{argument} must be None or a value of the dtype {dtype}, not {value!r}.")


def _wrong_length(key: str, count: int, expected: str) -> Error:
    cause = f'"{key}" holds {count:,} values, but the layout expects {expected}.'
    cure = "Values(name, length, pad=-1) takes any list up to that length."
    return Error(cause, cure=f"Change the feature or leave it out: {cure}", key=key)


def as_array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise Error(f"is not an array ({error}).", cure="Pass a NumPy array.") from None


def storable(value: Any, dtype: str) -> bytes | float | int:
    if dtype == "string":
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if not isinstance(value, str | bytes):
            raise Error(f"must be str or bytes, not {type(value).__name__}.")
        return value.encode(errors="surrogateescape") if isinstance(value, str) else value
    array = as_array(value)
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
