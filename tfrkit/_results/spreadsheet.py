"""The runs among the cells of a results file, which a spreadsheet may have saved again."""

import math
import re
from functools import cache
from typing import Any

import pandas as pd

from tfrkit._results.summary import EMULATED
from tfrkit._util.errors import Error, listing, warn
from tfrkit._util.tables import CsvFile

_TEXT = (
    *("workload", "reader", "device", "threads", "sweep", "encoding", "stage", "transfer"),
    *("prefetch", "cpu", "gpu", "os", "python", "numpy", "tensorflow", "tfrkit", "image_size"),
    *("options", "change", "pixels", "enough", "convert_line", "load_line", "not_tried"),
)
_MEASUREMENTS = (
    *("examples", "seconds", "examples_per_s", "examples_compared", "setup_s", "first_batch_s"),
    *("wait_median_ms", "wait_p99_ms", "cpu_s", "peak_memory_mb", "others_cpu", "file_mb"),
    *("ms_per_batch", "start_s", "wait_s", "step_s", "loss", "format_version"),
    *("stolen_cpu", "accelerator", "cpu_ms", "cores_needed", "cores_low", "cores_high"),
    *("disk_mb", "memory_mb", "records"),
)
_SETTINGS = (
    *("repeat", "batch_size", "shuffle", "picture_size", "cores", "memory_gb", "step"),
    *("augmented", "interrupted", "onednn", "readers_batch_size", "limited_by_cpu", "has_room"),
    "is_dataset",
)
_KNOWN = (*_TEXT, *_MEASUREMENTS, *_SETTINGS)
_REQUIRED = ("workload", "reader", "format_version")
_FLAGS = {"true": True, "false": False}
_INTEGER = re.compile(r"[+-]?\d{1,18}")

Cells = dict[int, dict[str, str]]
"""For the number of each line, its cells by column."""


def line_error(path: object, line: object, cause: str, cure: str) -> Error:
    return Error(cause, cure=cure, path=path, where=f"{path}, line {line}")


def table_of_runs(name: str, sheet: CsvFile) -> pd.DataFrame:
    """The runs, indexed by line number. `name` is the file's, for messages."""
    header, lines = _header_and_lines(name, sheet)
    rows = _runs(name, header, lines, sheet)
    if not rows:
        raise Error("holds a header but no run.", cure="Save the results again.", path=name)
    mark = _decimal_mark(name, rows, sheet.separator)
    columns = {column: _column(name, column, rows, mark) for column in header if column}
    return pd.DataFrame(columns, index=list(rows))


def _header_and_lines(name: str, sheet: CsvFile) -> tuple[list[str], dict[int, list[str]]]:
    """The header, and the cells of each line below it. Titles above it are left."""
    nearest: set[str] = set()
    for start, cells in sheet.rows.items():
        header = _column_names(cells)
        found = set(header) & set(_REQUIRED)
        if len(found) == len(_REQUIRED):
            below = {line: row for line, row in sheet.rows.items() if line > start}
            if any(cell.startswith(" ") for cell in cells):  # A space after each separator.
                below = {line: [cell.strip() for cell in row] for line, row in below.items()}
            return header, below
        nearest = max(nearest, found, key=len)
    if len(nearest) > 1:
        missing = listing(column for column in _REQUIRED if column not in nearest)
        cause = f"the column {missing} is missing."
        raise Error(cause, cure="Restore it, or save the table anew.", path=name)
    cause = f"not a results file of tfrkit: no line names the columns {listing(_REQUIRED)}."
    raise Error(cause, cure="Check that this is the right file.", path=name)


def _column_names(cells: list[str]) -> list[str]:
    """A column of tfrkit's is known in any letter case, and with spaces for its underscores."""
    names = []
    for cell in cells:
        name = "_".join(cell.lower().replace("-", " ").split())
        names.append(name if name in _KNOWN and name not in cells else cell.strip())
    return names


def _runs(name: str, header: list[str], lines: dict[int, list[str]], sheet: CsvFile) -> Cells:
    """The rows that are runs. Repeated headers are left out."""
    if twice := sorted({column for column in header if column and header.count(column) > 1}):
        cause = f"two columns are called {listing(twice)}."
        raise Error(cause, cure="Rename or delete one.", path=name)
    # In a padded file, a cell past the last title is a note, and not a row that has slipped.
    rows, width = {}, len(header) if sheet.is_padded else _length(header)
    for line, cells in lines.items():
        if _column_names(cells) == header:
            continue
        if _length(cells) > width:
            cause = f"has {_length(cells)} cells, but the header has {width}."
            cure = "Put quotes around any cell that holds the separator."
            raise line_error(name, line, cause, cure=cure)
        row = dict(zip(header, cells, strict=True))
        if sheet.ends_mid_line and not row["format_version"] and line == max(lines):
            raise line_error(name, line, "cut short.", cure="Copy the file again.")
        if _is_run(row):
            rows[line] = row
        else:
            warn(f"{name}, line {line}: this is a total or a note, not a run, and is left out.")
    return rows


def _is_run(cells: dict[str, str]) -> bool:
    """A run that has lost its names, as in merged cells, still says where it was made."""
    has_names = bool(cells["workload"].strip() and cells["reader"].strip())
    has_device = cells.get("device", "").startswith(("CPU", "GPU", EMULATED))
    return has_names or has_device or cells.get("os", "").startswith(("Linux", "Darwin", "Windows"))


def _length(cells: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return max(number for number, cell in enumerate(cells, start=1) if cell.strip())


@cache
def _number_patterns(mark: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """For this decimal mark: a whole cell that is a number, and a thousands separator."""
    grouping = "[,' \u2019\xa0\u202f]" if mark == "." else "[.' \u2019\xa0\u202f]"
    whole = rf"\d*|[1-9]\d{{0,2}}({grouping}\d{{2}})*({grouping}\d{{3}})+"
    number = rf"[+-]?(({whole})([{mark}]\d*)?(e[+-]?\d+)?|inf|nan) ?%?"
    return re.compile(number, re.IGNORECASE), re.compile(grouping)


def _number(cell: str, mark: str) -> float | int | None:
    """None unless the cell is a number with this decimal mark. Thousands may be grouped."""
    number, grouping = _number_patterns(mark)
    text = cell.strip().replace("−", "-")
    if not number.fullmatch(text):
        return None
    text = grouping.sub("", text).replace(mark, ".")
    if _INTEGER.fullmatch(text):
        return int(text)
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None


def _decimal_mark(name: str, rows: Cells, separator: str) -> str:
    """Point or comma: whichever the numbers that can be read in only one way agree on."""
    proof: dict[str, str] = {}
    doubtful = ""
    for line, cells in rows.items():
        for column in (*_MEASUREMENTS, *_SETTINGS):
            cell = cells.get(column, "")
            if "." not in cell and "," not in cell:
                continue
            marks = [mark for mark in ".," if _number(cell, mark) is not None]
            where = f'"{cell}" (line {line}, {column})'
            if len(marks) == 1:
                proof.setdefault(marks[0], where)
            elif marks and (separator != "," or "," in cell):
                doubtful = doubtful or where
    cure = "Format the numbers with one decimal mark and no thousands separator, and save again."
    if len(proof) > 1:
        cause = f"{proof['.']} has a decimal point, but {proof[',']} a decimal comma."
        raise Error(cause, cure=cure, path=name)
    if doubtful and not proof:
        cause = f"{doubtful} could have a decimal mark or a thousands separator."
        raise Error(cause, cure=cure, path=name)
    return next(iter(proof), ".")


def _column(name: str, column: str, rows: Cells, mark: str) -> list[Any]:
    """An empty cell is NaN. A measurement must be numbers; other columns may be flags or text."""
    cells = [row[column] for row in rows.values()]
    texts = [cell.removeprefix("'") if cell else math.nan for cell in cells]
    if column in _TEXT:
        return texts
    numbers = [_number(cell, mark) if cell.strip() else math.nan for cell in cells]
    if None not in numbers:
        return numbers
    if column in _MEASUREMENTS:
        wrong = numbers.index(None)
        cause = f'{column} is "{cells[wrong]:.40}", not a number.'
        raise line_error(name, list(rows)[wrong], cause, cure="Correct it.")
    flags = [_FLAGS.get(cell.strip().lower()) if cell.strip() else math.nan for cell in cells]
    return texts if None in flags else flags
