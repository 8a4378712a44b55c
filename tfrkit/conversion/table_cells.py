"""The `labels` of `convert` as rows of text, from a file, a DataFrame or a mapping."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfrkit.errors import Error

SEVERAL_VALUES = "(several values)"
_SEPARATORS = "\t;|,"
_SAVE_AS_CSV = (
    'Save it as "CSV UTF-8", or read it with pandas yourself, as with read_excel or '
    "read_csv(encoding=), and pass the DataFrame."
)


class Row(NamedTuple):
    number: int
    """From 1. A file's header and empty rows count, as in a spreadsheet."""
    cells: list[str]


class Table(NamedTuple):
    name: str
    """The file's path, or else "labels"."""
    rows: list[Row]
    titles: list[str] | None
    """This is None for a file, whose header, if it has one, is still among its rows."""


def read_table(labels: object) -> Table:
    if isinstance(labels, str | os.PathLike):
        path = Path(labels).expanduser()
        table = Table(str(path), _rows_of(_read_csv(path)), None)
    elif isinstance(labels, pd.DataFrame):
        has_names_as_index = labels.index.name or labels.index.dtype.kind not in "iu"
        frame = labels.reset_index(allow_duplicates=True) if has_names_as_index else labels
        table = Table("labels", _rows_of(frame), [_text(title) for title in frame.columns])
    elif isinstance(labels, Mapping | pd.Series):
        frame = pd.DataFrame(list(labels.items()), dtype=object)
        table = Table("labels", _rows_of(frame), ["name", "label"])
    else:
        raise Error(
            "labels must be the path of a CSV file, a DataFrame, or a dict from file name to "
            f"class, not {labels!r:.60}."
        )
    if not table.rows:
        raise Error("the table is empty.", cure="Give each image a row.", path=table.name)
    return table


def _read_csv(path: Path) -> pd.DataFrame:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        cause = f"the table cannot be read ({error.strerror})."
        raise Error(cause, cure="Give its path from the current folder.", path=path) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Error(f"line {line:,} is not UTF-8 text.", cure=_SAVE_AS_CSV, path=path) from None
    if "\0" in text:
        raise Error("this is not UTF-8 text.", cure=_SAVE_AS_CSV, path=path)
    if not text.strip():
        return pd.DataFrame()

    # A title above the header has fewer cells, so the first line tells neither of these.
    lines = text.split("\n")
    separator = max(_SEPARATORS, key=lambda sign: sum(sign in line for line in lines))
    if separator not in text:
        separator = " "
    width = max(line.count(separator) for line in lines) + 1
    try:
        return pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(width),
            index_col=False,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = f"this is not a well-formed CSV file ({str(error).strip()})."
        raise Error(cause, cure="Check its quotation marks.", path=path) from None


def _rows_of(frame: pd.DataFrame) -> list[Row]:
    values = frame.itertuples(index=False, name=None)
    rows = [Row(number, list(map(_text, cells))) for number, cells in enumerate(values, 1)]
    return [row for row in rows if any(row.cells)]


def _text(value: Any) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value).strip()
    if isinstance(value, list | tuple | set | np.ndarray):
        # It is only text until it is chosen as the label, which is then refused.
        return SEVERAL_VALUES
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))  # One missing value turns a whole column of pandas into floats.
    return str(value)
