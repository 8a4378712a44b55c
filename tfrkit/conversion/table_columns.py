"""Which row of a table is its header, and which columns hold the file names and the labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfrkit.conversion.class_lists import plain
from tfrkit.conversion.image_names import ImageNames
from tfrkit.conversion.label_tables import is_bookkeeping, names_the_image
from tfrkit.conversion.table_cells import Row, Table
from tfrkit.errors import Error, listing, suggestion, warn
from tfrkit.layouts.meanings import words

_LABEL_TITLE = re.compile(r"(labels?|class(es)?|category|target|diagnosis|y)( (id|name|text))?")
_SPLIT_TITLE = re.compile(r"(data ?)?(split|set|subset|fold|usage)|is (valid|train|test)\w*")
_CHOOSE = "Choose two, by title or by number: columns=(NAMES, LABELS), or --columns NAMES,LABELS."


class Entry(NamedTuple):
    row: int
    name: str
    label: str


def entries_of(table: Table, images: ImageNames, columns: object) -> tuple[list[Entry], str]:
    """Return each row's file name and label, and the title of the labels' column."""
    counts = _images_named(table.rows, images)
    if not any(counts):
        raise Error(
            "no row names an image of the folder. The last holds "
            f"{listing(_filled(table.rows[-1]), 6)}.",
            cure="One column must hold the file names, with or without a folder and an extension.",
        )
    titles, rows = table.titles, table.rows
    if titles is None:
        titles, rows = _header_and_rows(rows, counts.index(max(counts)), images)
    sheet = _Columns(titles or [""] * len(counts), rows)

    if columns is None:
        names = _column_of_names(sheet, counts, images)
        labels = _column_of_labels(sheet, names, images)
    elif isinstance(columns, tuple | list) and len(columns) == 2:
        names, labels = (sheet.named(column) for column in columns)
        if names == labels or not counts[names]:
            cause = f"the first of columns={columns!r} must hold file names, and the second labels."
            raise Error(f"{cause} {sheet}", cure=_CHOOSE)
    else:
        raise Error(f"columns must be two columns, not {columns!r}. {sheet}", cure=_CHOOSE)

    for column in sheet.filled:
        if column != labels and _SPLIT_TITLE.fullmatch(sheet.title_in_words(column)):
            warn(
                f'{table.name}: the column "{sheet.titles[column]}" is not used, so its splits are '
                "written together. To keep them apart, convert the rows of each one by themselves."
            )
    entries = [Entry(row.number, row.cells[names], row.cells[labels]) for row in rows]
    return entries, sheet.titles[labels]


class _Columns:
    def __init__(self, titles: list[str], rows: list[Row]) -> None:
        self.titles = titles
        self.rows = rows
        self.filled = [column for column in range(len(titles)) if any(self.cells(column))]

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]

    def title_in_words(self, column: int) -> str:
        return " ".join(words(self.titles[column]))

    def is_titled_as_labels(self, column: int) -> bool:
        return bool(_LABEL_TITLE.fullmatch(self.title_in_words(column)))

    def holds_row_numbers(self, column: int) -> bool:
        """Whether it is the untitled first column that pandas and R write."""
        is_untitled = not self.titles[column] or self.titles[column].startswith("Unnamed: ")
        return column == 0 and is_untitled and any(self.titles) and len(self.filled) > 2

    def named(self, column: object) -> int:
        for spelling in (str, plain):
            found = [n for n, x in enumerate(self.titles) if spelling(x) == spelling(str(column))]
            if len(found) == 1:
                return found[0]
        if str(column).isdecimal() and 1 <= int(str(column)) <= len(self.titles):
            return int(str(column)) - 1
        cause = f'"{column}" does not name one column. {self}'
        raise Error(cause, cure=suggestion(column, self.titles) or _CHOOSE)

    def __str__(self) -> str:
        described = []
        for column in self.filled[:20]:
            title = f' "{self.titles[column]}"' if self.titles[column] else ""
            example = next(filter(None, self.cells(column)))
            described.append(f"{column + 1}{title} (such as {example:.30})")
        more = f" and {len(self.filled) - 20:,} more" if len(self.filled) > 20 else ""
        return f"The columns are {', '.join(described)}{more}."


def _is_title_of_names(title: str) -> bool:
    return bool(words(title)) and names_the_image(" ".join(words(title)))


def _filled(row: Row) -> list[str]:
    return list(filter(None, row.cells))


def _images_named(rows: Sequence[Row], images: ImageNames) -> list[int]:
    """Return how many different file names each column holds."""
    columns = zip(*(row.cells for row in rows), strict=True)
    return [sum(bool(images.with_file_name(cell)) for cell in set(cells)) for cells in columns]


def _header_and_rows(
    rows: list[Row], names: int, images: ImageNames
) -> tuple[list[str] | None, list[Row]]:
    """Find the header above the first row that names an image. Anything above that is a title."""
    first = next(n for n, row in enumerate(rows) if images.with_file_name(row.cells[names]))
    of_images = [row.cells for row in rows if images.with_file_name(row.cells[names])]
    below = [set(cells) for cells in zip(*of_images, strict=True)]

    def is_of_a_missing_image(row: Row) -> bool:
        """Whether it has a name like a file's, or a value that recurs in its column."""
        name = row.cells[names]
        if not name or len(_filled(row)) < 2:
            return False
        recurs = any(cell and cell in below[column] for column, cell in enumerate(row.cells))
        return recurs or images.has_extension(name) or bool(re.search(r"\d", name))

    while first and is_of_a_missing_image(rows[first - 1]):
        first -= 1
    above = [row for row in rows[:first] if len(_filled(row)) > 1]
    if not above:
        return None, rows[first:]
    usual = [row for row in above if _is_title_of_names(row.cells[names])]
    header = (usual or above)[-1]
    rows = [row for row in rows if row.number > header.number and row.cells != header.cells]

    width = max(column for column, title in enumerate(header.cells) if title) + 1
    for row in rows:
        if any(row.cells[width:]):
            raise Error(
                f"row {row.number:,} has more cells than the header in row {header.number:,}: "
                f"{listing(_filled(row), 8)}.",
                cure="Put quotation marks around a cell that holds the separator, and give every "
                "column a title.",
            )
    return header.cells, rows


def _column_of_names(sheet: _Columns, counts: list[int], images: ImageNames) -> int:
    likely = [column for column in sheet.filled if 2 * counts[column] >= max(counts)]
    # Where the files are numbered, row numbers and labels seem to name them too.
    doubts = (
        sheet.holds_row_numbers,
        sheet.is_titled_as_labels,
        lambda column: not any(map(images.has_extension, sheet.cells(column))),
        lambda column: not _is_title_of_names(sheet.titles[column]),
    )
    for is_doubtful in doubts:
        likely = [column for column in likely if not is_doubtful(column)] or likely
    if not likely or not all(_name_the_same(sheet, likely[0], x, images) for x in likely[1:]):
        raise Error(f"several columns could hold the file names. {sheet}", cure=_CHOOSE)
    return max(likely, key=lambda column: len("".join(sheet.cells(column))))  # With its folders.


def _name_the_same(sheet: _Columns, one: int, other: int, images: ImageNames) -> bool:
    found = [list(map(images.with_file_name, sheet.cells(column))) for column in (one, other)]
    return found[0] == found[1]


def _column_of_labels(sheet: _Columns, names: int, images: ImageNames) -> int:
    others = [x for x in sheet.filled if x != names and not sheet.holds_row_numbers(x)]
    titled = [x for x in range(len(sheet.titles)) if x != names and sheet.is_titled_as_labels(x)]
    unexplained = [
        column
        for column in others
        if not is_bookkeeping(sheet.title_in_words(column))
        and not _SPLIT_TITLE.fullmatch(sheet.title_in_words(column))
        and not _name_the_same(sheet, names, column, images)
    ]
    likely = titled or unexplained
    if len(likely) > 1:
        raise Error(f"several columns could hold the labels. {sheet}", cure=_CHOOSE)
    if not likely:
        cure = _CHOOSE if others else "Add a column of labels, after a comma."
        raise Error(f"no column seems to hold labels. {sheet}", cure=cure)
    return likely[0]
