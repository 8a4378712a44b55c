"""The one reader of CSV files, for labels and for results, as spreadsheets save them."""

import io
import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from tfrkit._util.errors import Error

_SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'"[^"]*"')
_SAVE_AS_CSV = 'From a spreadsheet, save it as "CSV UTF-8".'
_QUOTE = "Put a pair of quotation marks around any cell that holds the separator."


class CsvFile(NamedTuple):
    rows: dict[int, list[str]]
    """The rows that are not empty, all of one length, by their number in a spreadsheet."""
    separator: str = ","
    ends_mid_line: bool = False
    """Whether the last line lacks both cells and its line break."""
    is_padded: bool = True
    """Whether all its lines had one length already, as a spreadsheet saves them."""


def read_sheet(
    path: str | os.PathLike[str], what: str, *, or_spaces: bool = False, strip: bool = True
) -> CsvFile:
    """Read every cell as text. The header, and any title above it, are rows like the others.

    Args:
        what: what the file should be, for messages, such as "a table".
        or_spaces: whether spaces separate the cells of a file that has no other separator.
        strip: whether to drop the spaces around each cell.
    """
    text = _text_of(Path(path).expanduser(), what)
    lines = _QUOTED.sub("", text).split("\n")
    separator = max(_SEPARATORS, key=lambda sign: _lines_that_agree(lines, sign))
    if or_spaces and separator not in text:
        separator = " "
    # A title has fewer cells than the header, so the first line does not tell the width.
    lengths = [line.count(separator) + 1 for line in lines if line] or [1]
    width = max(lengths)
    if width * len(lines) > 10 * len(text) + 10**6:
        cause = f"this is not {what}: one line has {width:,} cells, far more than the others."
        raise Error(cause, cure=_QUOTE, path=path)
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=strip,
        )
    except pd.errors.ParserError as error:
        cause = f"this is not a well-formed CSV file ({str(error).strip()})."
        raise Error(cause, cure=_QUOTE, path=path) from None
    rows = {}
    for number, cells in enumerate(frame.to_numpy().tolist(), start=1):
        if "".join(cells).strip():
            rows[number] = [cell.strip() for cell in cells] if strip else cells
    ends_mid_line = lengths[-1] < width and not text.endswith("\n")
    return CsvFile(rows, separator, ends_mid_line, is_padded=min(lengths) == width)


def _text_of(path: Path, what: str) -> str:
    if not os.path.isfile(path):
        cause = f"{what} cannot be read from here: there is no such file."
        raise Error(cause, cure="Give its path from the current folder.", path=path)
    try:
        with path.open("rb") as file:  # A large archive is refused without being read.
            if b"\0" in file.read(2**16):
                cause = f"this is not {what}: it is not UTF-8 text."
                raise Error(cause, cure=_SAVE_AS_CSV, path=path)
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        cause = f"cannot be read ({error.strerror})."
        raise Error(cause, cure="Check its permissions.", path=path) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"this is not {what} that can be read: line {line:,} is not UTF-8 text."
        raise Error(cause, cure=_SAVE_AS_CSV, path=path) from None


def _lines_that_agree(lines: list[str], sign: str) -> int:
    """Return the most lines that this sign would cut into the same number of cells."""
    counts = Counter(line.count(sign) for line in lines if sign in line)
    return max(counts.values(), default=0)
