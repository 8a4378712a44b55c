"""The kit's one exception, and the pieces that its messages are made of."""

import difflib
import math
import numbers
import os
import re
import sys
import traceback
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

_GRAPH_NOTES = re.compile(
    r"Graph execution error:|Original stack trace for (?s:.*)"
    r"|Detected at node .*\n(  File .*\n\n|    .*\n|Node: .*|<stack traces unavailable>)*"
    r"|Error in user-defined function .*? with iterator: \S+|\n\t \[\[.*|\{\{.*?\}\}|\[Op:.*"
    r"|; NodeDef: (?s:.*)|outer_factory\.<locals>\.inner_factory\.<locals>\.(tf__)?"
)


class Location(NamedTuple):
    path: str
    record: int | None = None

    def __str__(self) -> str:
        return self.path if self.record is None else f"{self.path}, record {self.record}"


class Error(ValueError):
    """A fault of a file, a layout or an argument. Its message is made from its fields.

    Attributes:
        cause: what is wrong.
        cure: what to do about it. Empty where the cause says that too.
        path, record, key: the file, the record (from 0) and the key in it. None where unknown.
        where: how the message names the place, if that is more than `path` and `record`.
    """

    __module__ = "tfrkit"  # As a traceback names it.
    ag_pass_through = True  # Raised inside `Dataset.map`, AutoGraph would change its type.

    def __init__(
        self,
        cause: str = "",
        *more_lines: str,
        cure: str = "",
        path: object = None,
        record: int | None = None,
        key: str | None = None,
        where: str = "",
    ) -> None:
        self.cause, self.cure, self.where = cause, cure, where
        self.path = None if path is None else str(path)
        self.record, self.key = record, key
        super().__init__(self.message, *more_lines)

    @property
    def message(self) -> str:
        text = f"{self.cause} {self.cure}" if self.cure else self.cause
        if self.path is None:
            return text
        return f"{self.where or Location(self.path, self.record)}: {text}"

    def updated(self, **fields: object) -> Self:
        """This error, with some of its fields changed."""
        vars(self).update(fields)
        self.args = (self.message, *self.args[1:])
        return self

    def __str__(self) -> str:
        # A line break inside a line came from a name, and is spelled out.
        return "\n".join(printable(str(line)) for line in self.args)


@contextmanager
def located(path: object, record: int | None = None, *, where: str = "") -> Iterator[None]:
    """Give an `Error` raised inside its file and record, unless it names a file already."""
    try:
        yield
    except Error as error:
        if error.path is None:
            error.updated(path=str(path), record=record, where=where)
        raise error from None


@contextmanager
def about_key(key: str) -> Iterator[None]:
    """Give an `Error` raised inside the key that it concerns, and name that in its cause."""
    try:
        yield
    except Error as error:
        raise error.updated(key=key, cause=f'"{key}": {error.cause}') from None


def printable(text: str) -> str:
    """Spell out control characters, so that text from a file cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def without_graph_notes(message: str) -> str:
    """Return TensorFlow's message on one line, without its notes on where in the graph an op is."""
    return " ".join(_GRAPH_NOTES.sub(" ", message).split())


def error_text(error: BaseException) -> str:
    """Return an exception's type and its own words, without TensorFlow's wrapping."""
    text = str(getattr(error, "message", error)).split("Traceback (most")[0]
    if "in user code:" in text:  # AutoGraph quotes the lines, and ends with the real message.
        text = re.split(r"\n    \w+(?:Error|Exception): ", text)[-1]
    return f"{type(error).__name__}: {without_graph_notes(text)[:500]}"


def warn(message: str, kind: type[Warning] = UserWarning) -> None:
    """Blamed on the caller's own line, however deep in the kit it arises."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    level = next((n for n, file in enumerate(files, start=1) if not file.startswith(package)), 1)
    warnings.warn(printable(message), kind, stacklevel=level)


def times(shape: Iterable[object]) -> str:
    """A shape as people write it: 24×32×3."""
    return "×".join("?" if side is None else str(side) for side in shape)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Iterable[object], most: int = 20) -> str:
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"


def suggestion(name: object, known: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(str(name), list(known), n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else ""


def one_of(argument: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        cause = f"{argument} must be one of {listing(known)}, not {value!r}."
        raise Error(cause, cure=suggestion(value, known))
    return value


def whole_number(argument: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise Error(f"{argument} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def height_and_width(argument: str, value: object) -> tuple[int, int]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise Error(f"{argument} must be (height, width), not {value!r}.")
    return whole_number(f"{argument}[0]", value[0]), whole_number(f"{argument}[1]", value[1])


def value_ends(ends: object) -> tuple[float, float]:
    if not (
        isinstance(ends, tuple | list)
        and len(ends) == 2
        and all(isinstance(end, numbers.Real) and math.isfinite(end) for end in ends)
        and ends[0] < ends[1]
    ):
        raise Error(f"value_range must be (low, high), such as (-1, 1), not {ends!r}.")
    return float(ends[0]), float(ends[1])
