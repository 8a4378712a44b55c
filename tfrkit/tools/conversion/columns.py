"""A user's table as columns of text, and which of them hold names, labels and splits."""

import os
import re
from collections.abc import Callable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from tfrkit._records.split_files import is_training, split_words
from tfrkit._util.errors import Error, listing, suggestion
from tfrkit._util.tables import CsvFile, read_sheet
from tfrkit.layouts.meanings import words
from tfrkit.tools.conversion.image_names import has_extension
from tfrkit.tools.conversion.label_numbers import NUMBER
from tfrkit.tools.conversion.names import plain

CHOOSE = "Choose two, by title or by number: columns=(NAMES, LABELS), or --columns NAMES,LABELS."
_NAME_WORD = r"((file|image|img)(name|path|id)?|name|path|id|index|source)"
_NAMES = re.compile(f"{_NAME_WORD}( {_NAME_WORD})*")
_LABELS = re.compile(r"(labels?|class(es)?|category|target|diagnosis)( (id|name|text))?")
_NOT_LABELS = re.compile(
    r"((image|img|file) )?(width|height|size|bytes|format|date|url|author|photographer|credit"
    r"|licen[cs]e|copyright|md5|sha\d*|index|row|mask|path|patient)|unnamed 0|.+ id"
)
_SPLITS = re.compile(
    r"(data ?)?(split|set|subset|fold|usage|partition)|is (val|train|test).*|train(ing)?|test|val"
)
_SEVERAL = "(several values)"
_NO_NUMBER = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")


class Columns:
    """With `is_a_name`, a file needs no header: its rows start where they name images."""

    def __init__(self, source: object, is_a_name: Callable[[str], bool] | None = None) -> None:
        if isinstance(source, str | os.PathLike):
            sheet, titles = read_sheet(source, "a table", or_spaces=bool(is_a_name)), None
        else:
            sheet, titles = _sheet_of(source)
        rows, self._separator = sheet.rows, sheet.separator
        if titles is None and rows:
            header = _header_above_names(rows, is_a_name) if is_a_name else _titled_row(rows)
            titles = rows.get(header) or [""] * len(rows[min(rows)])
            rows = {n: cells for n, cells in rows.items() if n > header and cells != titles}
            _require_titles(titles, rows)
        if not rows or not titles:
            raise Error("the table is empty.", cure="Give each image a row.")
        self.titles = titles
        self.cells = [[cells[column] for cells in rows.values()] for column in range(len(titles))]
        self.filled = [column for column, cells in enumerate(self.cells) if any(cells)]

    def _is_titled(self, column: int, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(" ".join(words(self.titles[column]))))

    def titled(self, title: str) -> list[int]:
        return [column for column, own in enumerate(self.titles) if plain(own) == plain(title)]

    def chosen(self, columns: object) -> tuple[int, int]:
        """Return the two columns that the user names."""
        if not isinstance(columns, tuple | list) or len(columns) != 2:
            raise Error(f"columns must be two columns, not {columns!r}. {self}", cure=CHOOSE)
        found: list[int] = []
        for title in map(str, columns):
            own = [n for n, x in enumerate(self.titles) if x == title] or self.titled(title)
            if not own and title.isdecimal() and 1 <= int(title) <= len(self.titles):
                own = [int(title) - 1]
            if len(own) != 1 or own == found:
                cure = CHOOSE if own else suggestion(title, self.titles) or CHOOSE
                raise Error(f'"{title}" does not name one column. {self}', cure=cure)
            found += own
        return found[0], found[1]

    def for_names(self, is_a_name: Callable[[str], bool]) -> list[int]:
        """Return the columns that may hold the file names."""
        counts = {x: sum(map(is_a_name, set(self.cells[x]))) for x in self.filled}
        most = max(counts.values(), default=0)
        likely = [column for column, count in counts.items() if count and 2 * count >= most]
        # Where the files are numbered, row numbers and labels seem to name them too.
        doubts = (
            lambda column: self._is_titled(column, _LABELS),
            lambda column: not any(map(has_extension, self.cells[column])),
            lambda column: not self.is_titled_as_names(column),
            lambda column: not any("/" in cell or "\\" in cell for cell in self.cells[column]),
        )
        for is_doubtful in doubts:
            likely = [column for column in likely if not is_doubtful(column)] or likely
        return likely

    def is_titled_as_names(self, column: int) -> bool:
        return self._is_titled(column, _NAMES)

    def for_labels(self, names: int) -> list[int]:
        """Return the columns that may hold the labels."""
        titled = [x for x in range(len(self.titles)) if x != names and self._is_titled(x, _LABELS)]
        others = sorted(set(self.filled) - {names, *self.for_splits(names)})
        return titled or [x for x in others if self._may_hold_labels(x, names)]

    def _may_hold_labels(self, column: int, names: int) -> bool:
        cells, first = self.cells[column], self.filled[0]
        is_an_index = column == first and any(self.titles) and not self.titles[column]
        counts_rows = cells in ([str(n + start) for n in range(len(cells))] for start in (0, 1))
        is_text = not all(map(NUMBER.fullmatch, cells))
        never_repeats = is_text and len(set(cells)) == len(cells) >= 10
        stems = [os.path.splitext(os.path.basename(name))[0] for name in self.cells[names]]
        return not (
            is_an_index
            or (counts_rows and (column == first or len(cells) > 9))
            or never_repeats
            or cells == stems
            or all(map(has_extension, cells))
            or self._is_titled(column, _NOT_LABELS)
        )

    def for_splits(self, *used: int) -> list[int]:
        """Return the columns that may hold the splits."""
        others = [column for column in self.filled if column not in used]
        return [x for x in others if self._is_titled(x, _SPLITS) or self._names_splits(x)]

    def _names_splits(self, column: int) -> bool:
        names = set(self.cells[column]) - {""}
        return all(map(split_words, names)) and any(map(is_training, names))

    def splits(self, *used: int) -> list[str]:
        """Return each row's split: from the column "split", or the only one that names splits."""
        likely = self.for_splits(*used)
        titled = [column for column in self.titled("split") if column not in used]
        if not titled and not likely:
            return [""] * len(self.cells[0])
        if len(titled or likely) > 1 or not (titled or self._names_splits(likely[0])):
            titles = listing(self.titles[column] for column in titled or likely)
            cure = 'Name the splits in one column called "split", or delete what is not one.'
            raise Error(f"{titles} may mark splits, which would be written together.", cure=cure)
        return self.cells[(titled or likely)[0]]

    def labels(self, column: int) -> list[str]:
        cells = self.cells[column]
        if _SEVERAL in cells:
            cure = "Write them with tfrkit.write, and a Values feature."
            raise Error("an image has a list of labels, and convert stores only one.", cure=cure)
        texts = {cell for cell in set(cells) if cell and not NUMBER.fullmatch(cell)}
        if not {text.lower() for text in texts} <= _NO_NUMBER:
            return cells  # Among names, "NA" may be a class.
        dotted = [cell for cell in cells if "." in cell]
        if self._separator in ";\t" and dotted and all(map(_THOUSANDS.fullmatch, dotted)):
            raise Error(
                f'"{dotted[0]}" could have a decimal point or a thousands separator.',
                cure="Read the file with pandas.read_csv, with its sep= and thousands=, and pass "
                "the DataFrame.",
            )
        return ["" if cell in texts else cell for cell in cells]

    def __str__(self) -> str:
        described = []
        for column in self.filled[:20]:
            title = f' "{self.titles[column]}"' if self.titles[column] else ""
            example = next(filter(None, self.cells[column]))
            described.append(f"{column + 1}{title} (such as {example:.30})")
        more = f" and {len(self.filled) - 20:,} more" if len(self.filled) > 20 else ""
        return f"The columns are {', '.join(described) or 'empty'}{more}."


def _sheet_of(source: object) -> tuple[CsvFile, list[str]]:
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=["name", "label"], dtype=object)
    if not isinstance(source, pd.DataFrame):
        raise Error(
            "labels must be the path of a CSV file, a DataFrame, or a dict from file name to "
            f"class, not {source!r:.60}."
        )
    if source.index.name or source.index.dtype.kind not in "iu":
        source = source.reset_index(allow_duplicates=True)
    rows = (list(map(_text, cells)) for cells in source.itertuples(index=False, name=None))
    return CsvFile(dict(enumerate(filter(any, rows)))), list(map(_text, source.columns))


def _text(value: Any) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | set | np.ndarray):
        return _SEVERAL  # It is only refused if it is chosen as the label.
    return "" if pd.isna(value) else str(value).strip()


def _titled_row(rows: Mapping[int, list[str]]) -> int:
    """Return the number of the header's row, which lies above the first path, or else 0."""
    above = list(takewhile(lambda number: not any(map(has_extension, rows[number])), rows))
    titled = [number for number in above if "image" in map(plain, rows[number])]
    several = [number for number in above if sum(map(bool, rows[number])) > 1]
    return [*titled[-1:], *several, 0][0]


def _header_above_names(rows: Mapping[int, list[str]], is_a_name: Callable[[str], bool]) -> int:
    """Return the number of the header's row, which lies above the first that names an image."""
    columns = list(zip(*rows.values(), strict=True))
    names = max(range(len(columns)), key=lambda x: sum(map(is_a_name, set(columns[x]))))
    titled = {n for n, cells in rows.items() if _NAMES.fullmatch(" ".join(words(cells[names])))}
    of_images = {n: x for n, x in rows.items() if is_a_name(x[names]) and n not in titled}
    if not of_images:
        return _titled_row(rows)
    values = [set(cells) - {""} for cells in zip(*of_images.values(), strict=True)]
    first, left = min(of_images), next(column for column, own in enumerate(values) if own)
    likely = [0]
    for number, cells in rows.items():
        if number >= first or not any(cells[left + 1 :]):  # A title has one cell.
            continue
        if number in titled:
            return number
        # Otherwise it may be the row of an image that is missing.
        recurs = any(cell in own for cell, own in zip(cells, values, strict=True))
        if not (recurs or has_extension(cells[names]) or re.search(r"\d", cells[names])):
            likely.append(number)
    return likely[-1]


def _require_titles(titles: list[str], rows: Mapping[int, list[str]]) -> None:
    width = max((column + 1 for column, title in enumerate(titles) if title), default=len(titles))
    for number, cells in rows.items():
        if any(cells[width:]):
            raise Error(
                f"row {number:,} has more cells than the header: {listing(cells, 8)}.",
                cure="Put quotation marks around a cell that holds the separator, and give every "
                "column a title.",
            )
