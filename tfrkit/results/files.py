"""Results as CSV files that a spreadsheet opens and every later tfrkit reads."""

import os
from pathlib import Path

import pandas as pd

from tfrkit.errors import Error, printable
from tfrkit.results.summary import require_table
from tfrkit.saving import save_bytes

FORMAT_VERSION = 2
_TEXT = [
    *("workload", "reader", "device", "threads", "sweep", "encoding", "stage", "transfer"),
    *("prefetch", "cpu", "gpu", "os", "python", "numpy", "tensorflow", "tfrkit"),
]
_LIKE_A_FORMULA = ("=", "+", "-", "@", "'")


def save_results(results: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a table from `benchmark`, `sweep`, `stages` or `feeding`, whole or not at all."""
    table = require_table(results, "tfrkit.bench", ["workload", "reader"])
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(_as_cell)
    text = table.assign(format_version=FORMAT_VERSION).to_csv(index=False)
    save_bytes(path, [text.encode()])


def load_results(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Read a file of any version so far. Columns that its version lacks stay absent."""
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", newline="") as file:
            table = pd.read_csv(
                file,
                dtype=dict.fromkeys(_TEXT, str),
                keep_default_na=False,  # A workload may be called "NA".
                na_values=[""],
            )
    except OSError as error:
        raise Error(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except ValueError:
        table = pd.DataFrame()
    if table.empty or {"format_version", "workload", "reader"} - set(table):
        raise Error(
            f"{path}: not a results file of tfrkit, or saved again in another form. It must be "
            "UTF-8, with commas between its cells, and hold at least one run."
        )
    versions = pd.to_numeric(table.pop("format_version"), errors="coerce")
    if versions.isna().any():  # It is the last column.
        raise Error(f"{path}, line {versions.isna().argmax() + 2}: cut short. Copy the file again.")
    if not versions.isin(range(1, FORMAT_VERSION + 1)).all():
        raise Error(
            f"{path}: format version {versions.max():g}, but this tfrkit reads up to version "
            f"{FORMAT_VERSION}. Upgrade tfrkit."
        )
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda x: x.removeprefix("'") if isinstance(x, str) else x)
    return table


def _as_cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula. An empty one would read as missing."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if not text or text.lstrip().startswith(_LIKE_A_FORMULA) else text
