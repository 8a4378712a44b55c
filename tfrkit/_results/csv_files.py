"""Results as CSV files that a spreadsheet opens and every later tfrkit reads."""

import os

import pandas as pd

from tfrkit._results.spreadsheet import line_error, table_of_runs
from tfrkit._results.summary import require_table
from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.errors import Error, printable
from tfrkit._util.tables import read_sheet

FORMAT_VERSION = 2
_LIKE_A_FORMULA = ("=", "+", "-", "@", "'")


def save_results(results: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table from `benchmark`, `sweep`, `stages` or `feeding`, whole or not at all."""
    save_bytes(path, [as_csv(results)])


def as_csv(results: pd.DataFrame) -> bytes:
    table = require_table(results, "tfrkit.bench", ["workload", "reader"])
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_cell)
    return table.assign(format_version=FORMAT_VERSION).to_csv(index=False).encode()


def load_results(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a file of any version so far. Columns that it lacks stay absent.

    A number such as 1,234 is an error unless another shows whether the comma is a decimal mark.
    """
    table = table_of_runs(str(path), read_sheet(path, "a results file", strip=False))
    for line, version in table.pop("format_version").items():
        if version > FORMAT_VERSION:
            raise Error(
                f"format version {version:g}, but this tfrkit reads up to version "
                f"{FORMAT_VERSION}.",
                cure="Upgrade tfrkit.",
                path=path,
            )
        if version not in range(1, FORMAT_VERSION + 1):
            cure = "Copy the file again, or delete that row if it is not a run."
            raise line_error(path, line, "cut short, or its format_version was changed.", cure=cure)
    return table.reset_index(drop=True)


def _as_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula. An empty one would read as missing."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if not text or text.lstrip().startswith(_LIKE_A_FORMULA) else text
