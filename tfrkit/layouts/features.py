"""The features that are not images. Each knows how it is parsed, checked and encoded."""

import numbers
from collections.abc import Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from tfrkit._util.markup import literal
from tfrkit.errors import Error, listing, one_of, suggestion, times, whole_number
from tfrkit.records.example import MissingKey, Record, values_of

Fill = float | str | None
Encoding = dict[str, list[Any]]
"""The values to store under each of a feature's keys."""
_DTYPES = ("float32", "int64", "string")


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

    @property
    def is_required(self) -> bool:
        """Whether an example for `write` must have it."""
        return True

    def adapted(self, record: Record, others: Sequence["Feature"]) -> Self:
        """This feature as it must be parsed, in a file that starts with `record`."""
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
        """Check a value that was given to `write`."""
        return {self.key: [_storable(value, self.stored[self.key])]}

    def code(self, batched: bool) -> list[str]:
        """Lines of plain TensorFlow that decode it from `parsed`. The last is an expression."""
        return [f"parsed[{literal(self.key)}]"]

    def as_text(self) -> str:
        """The call that makes it, without the arguments that are at their defaults."""
        arguments = []
        for field in sorted(fields(self), key=lambda field: field.kw_only is True):
            value = getattr(self, field.name)
            if field.default is MISSING:
                arguments.append(literal(value))
            elif value != (self.name if field.name == "key" else field.default):
                arguments.append(f"{field.name}={literal(value)}")
        return f"{type(self).__name__}({', '.join(arguments)})"


@dataclass(frozen=True)
class Scalar(Feature):
    """One float32, int64 or string for each example."""

    dtype: str = "float32"
    _: KW_ONLY
    stored_as: str | None = None
    """The type in the file, where one kind of number is stored as the other."""
    default: Fill = None
    """For records that lack it. Without one, such a record is an error."""

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("dtype", self.dtype, _DTYPES)
        if self.stored_as is not None:
            kinds = ("string",) if self.dtype == "string" else ("float32", "int64")
            one_of("stored_as", self.stored_as, kinds)
        _check_fill("default", self.default, self.dtype)

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: self.stored_as or self.dtype}

    @property
    def lengths(self) -> dict[str, int | None]:
        return {} if self.default is None else {self.key: None}

    @property
    def output_dtype(self) -> str:
        return self.dtype

    @property
    def is_required(self) -> bool:
        return self.default is None

    @property
    def is_cast(self) -> bool:
        return self.stored_as not in (None, self.dtype)

    def adapted(self, record: Record, others: Sequence[Feature]) -> Self:
        """It reads an int64 where the record has one for a float32, and the reverse."""
        found = record[self.key].dtype if self.key in record else None
        if not self.stored_as and {found, self.dtype} == {"float32", "int64"}:
            return replace(self, stored_as=found)
        return self

    def check_keys(self, record: Record) -> None:
        super().check_keys(record)
        _require_at_most(self.key, record, 1)

    def check_values(self, record: Record) -> None:
        for value in values_of(record, self.key) if self.is_cast else ():
            with np.errstate(all="ignore"):
                if np.array(value).astype(self.dtype).item() != value:
                    raise Error(
                        f"{value} is stored as {self.stored_as}, and is not exact as {self.dtype}.",
                        cure=f'Give the Scalar dtype="{self.stored_as}".',
                    )

    def encode(self, value: Any) -> Encoding:
        if self.is_cast:  # It must be exact as both kinds of number.
            value = _storable(value, "int64")
            _storable(value, "float32")
        return super().encode(value)

    def code(self, batched: bool) -> list[str]:
        (value,) = super().code(batched)
        if self.is_cast:
            value = f"tf.cast({value}, tf.{self.dtype})"
        if self.default is not None:
            value = f"padded({value}, 1, {literal(self.default)})[0]"
        return [value]


@dataclass(frozen=True)
class Values(Feature):
    """A list of `length` for each example. With `pad`, a shorter or absent one is filled up."""

    length: int
    dtype: str = "float32"
    _: KW_ONLY
    pad: Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(length=whole_number("length", self.length))
        _check_fill("pad", self.pad, one_of("dtype", self.dtype, _DTYPES))

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: self.dtype}

    @property
    def lengths(self) -> dict[str, int | None]:
        return {self.key: self.length if self.pad is None else None}

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return (self.length,)

    def check_keys(self, record: Record) -> None:
        super().check_keys(record)
        _require_at_most(self.key, record, self.length)

    def encode(self, value: Any) -> Encoding:
        if not isinstance(value, list | tuple) and as_array(value).ndim != 1:
            raise Error(f"must be a list of values, not {value!r:.60}.")
        if len(value) > self.length or (len(value) < self.length and self.pad is None):
            cause = f"holds {len(value):,} values, but the layout has {self.length:,}."
            raise Error(cause, cure="Change length=; with pad=, a list may be shorter.")
        return {self.key: [_storable(item, self.dtype) for item in value]}

    def code(self, batched: bool) -> list[str]:
        (value,) = super().code(batched)
        return [
            value if self.pad is None else f"padded({value}, {self.length}, {literal(self.pad)})"
        ]


@dataclass(frozen=True)
class Boxes(Feature):
    """Rows of (ymin, xmin, ymax, xmax) from 0 to 1, filled up to `most` with rows of −1.

    A key with "{}" in it stands for four lists, one for each of those words. Any other key holds
    all the rows in one list.
    """

    most: int = 100
    CORNERS = ("ymin", "xmin", "ymax", "xmax")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(most=whole_number("most", self.most))
        if not self.name.endswith("boxes"):
            raise Error(
                f'"{self.name}": the name of Boxes must end in "boxes", which is how flips and '
                "crops find them in a batch.",
                cure="Give the record's own name as key=.",
            )

    @property
    def stored(self) -> dict[str, str]:
        return {self.key.replace("{}", corner): "float32" for corner in self.CORNERS}

    @property
    def lengths(self) -> dict[str, int | None]:
        return dict.fromkeys(self.stored)

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return self.most, 4

    @property
    def output_dtype(self) -> str:
        return "float32"

    def check_values(self, record: Record) -> None:
        counts = [len(values_of(record, key)) for key in self.stored]
        if len(set(counts)) > 1 or sum(counts) % 4:
            cause = f"its {' and '.join(map(str, counts))} corners do not make whole boxes."
            raise Error(cause, cure="Write the record again.")
        if sum(counts) > 4 * self.most:
            raise Error(
                f"it holds {sum(counts) // 4:,} boxes, but the layout has room for {self.most:,}.",
                cure="Raise most= of its Boxes; tfrkit.inspect(source).layout has room for all.",
            )

    def encode(self, value: Any) -> Encoding:
        rows = as_array(value)
        if rows.size and (rows.ndim != 2 or rows.shape[1] != 4 or len(rows) > self.most):
            raise Error(
                f"is {times(rows.shape)}, but the layout stores up to {self.most:,} rows of (ymin, "
                "xmin, ymax, xmax).",
                cure="Pass such rows, or raise most=.",
            )
        corners = [_storable(corner, "float32") for corner in rows.ravel()]
        return {key: corners[i :: len(self.stored)] for i, key in enumerate(self.stored)}

    def code(self, batched: bool) -> list[str]:
        length = 4 * self.most // len(self.stored)
        lists = [f"    padded(parsed[{literal(key)}], {length}, -1)," for key in self.stored]
        return ["corners = [", *lists, "]", f"tf.reshape(tf.stack(corners, -1), [{self.most}, 4])"]


@dataclass(frozen=True)
class Note(Feature):
    """Text that `write` stores and readers pass over, such as a file name."""

    default: str = ""

    def encode(self, value: Any) -> Encoding:
        return super().encode(self.default if value is None else value)


def _check_fill(argument: str, value: object, dtype: str) -> None:
    kind = {"string": str, "int64": numbers.Integral}.get(dtype, numbers.Real)
    if value is not None and not isinstance(value, kind):
        raise Error(f"{argument} must be None or a value of the dtype {dtype}, not {value!r}.")


def _require_at_most(key: str, record: Record, most: int) -> None:
    if (count := len(values_of(record, key))) > most:
        raise _wrong_length(key, count, f"{most:,} at most")


def _wrong_length(key: str, count: int, expected: str) -> Error:
    cause = f'"{key}" holds {count:,} values, but the layout expects {expected}.'
    cure = "Values(name, length, pad=-1) takes any list up to that length."
    return Error(cause, cure=f"Change the feature or leave it out: {cure}", key=key)


def as_array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise Error(f"is not an array ({error}).", cure="Pass a NumPy array.") from None


def _storable(value: Any, dtype: str) -> bytes | float | int:
    if dtype == "string":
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
