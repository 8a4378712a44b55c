"""Finding a table of labels among or beside the images, so that `convert` does not lose it.

A table is only searched for the images' names. One that is passed as `labels` is read elsewhere.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tfrkit.layouts.meanings import words
from tfrkit.records.split_files import SPLIT_WORDS

_TEXT = {".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".xml", ".cls", ".lst", ".yaml"}
_BINARY = {".xlsx", ".xls", ".ods", ".parquet", ".feather", ".mat", ".npy", ".pkl"}
_SHEETS = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".feather"}
_ARCHIVES = {".zip", ".gz"}
_LABELS = re.compile(r"label|class(?!i)|categor|target|annotation|ground.?truth|diagnos")
_OTHER_FILES = re.compile(r"credit|licen[cs]e|attribution|md5|sha\d|checksum|readme|submission")
_OTHER_COLUMNS = re.compile(
    r"width|height|size|bytes|format|date|split|fold|url|author|photographer|credit|licen[cs]e"
    r"|copyright|md5|sha\d*"
)
_NAME_COLUMNS = re.compile(r"file(name|path)?|name|path|image|img|id|index|source")
_PARTS = re.compile(r"(?<![a-z])(images?|imgs?|photos|part|batch|folder|shard|chunk)(?![a-z])")
_MOST_TABLES, _MOST_BYTES, _MOST_BYTES_OF_OTHERS = 50, 2**23, 2**18

Cells = frozenset[tuple[int, str]]
"""The cells of a row other than the image's name, each with its column."""


class Table(NamedTuple):
    path: Path
    is_likely: bool
    """If not, nothing speaks against the class folders, but the table holds something else."""


def find_table(
    folder: Path, images: Sequence[Path], others: Sequence[Path], classes: Mapping[Path, str]
) -> Table | None:
    """Return a file that seems to hold labels which converting would lose.

    Args:
        others: the files below `folder` that are not images.
        classes: each image's class folder. Empty if there are none.
    """
    if all(_PARTS.search(name.lower()) for name in set(classes.values())):
        classes = {}  # Folders such as "images_001" only divide up a large download.
    stems = {image.stem for image in images}
    inside = list(filter(_is_a_table, others))
    one_for_each = [table for table in inside if table.stem in stems]
    if not classes and 2 * len(one_for_each) > len(stems):
        return Table(one_for_each[0], is_likely=True)

    inside = [table for table in inside if table.stem not in stems]
    inside.sort(key=lambda table: not _is_named_for_labels(table))
    by_name = _by_name(images)
    found = []
    for table in [*inside[:_MOST_TABLES], *_tables_beside(folder)[:_MOST_TABLES]]:
        is_ours = table in inside or _shares_a_word(table, folder)
        lines = _lines_of(table, _MOST_BYTES if is_ours else _MOST_BYTES_OF_OTHERS)
        if _holds_no_labels(table, lines, by_name):
            continue
        # An unrelated table may hold the numbers 1, 2, 3, and not mean 1.png, 2.png, 3.png.
        rows = _rows(lines, by_name, is_ours or _is_named_for_labels(table))
        if len(rows) >= min(len(images), 3) and 2 * len(rows) >= min(len(images), len(lines)):
            found.append(_judged_by_rows(table, lines[0], rows, classes))
        elif is_ours or (not lines and _is_named_for_labels(table)):
            found.append(_judged_by_name(table, bool(lines), bool(classes)))
    return max(filter(None, found), key=lambda table: table.is_likely, default=None)


def _judged_by_rows(
    table: Path, header: str, rows: Mapping[Path, Cells], classes: Mapping[Path, str]
) -> Table | None:
    if not any(rows.values()):
        return None  # It is only a list of files.
    if not classes:
        return Table(table, is_likely=True)
    if _agrees(rows, classes, header):
        return None
    # Classes repeat, and row numbers do not.
    distinct_rows = set(rows.values())
    cells = [cell for row in distinct_rows for cell in row]
    has_repeats = len(distinct_rows) < len(rows) or len(set(cells)) < len(cells)
    return Table(table, has_repeats or bool(_LABELS.search(f"{table.name.lower()} {header}")))


def _judged_by_name(table: Path, is_text: bool, has_classes: bool) -> Table | None:
    """It does not name the images: it may go by their order, or be in another format."""
    is_sheet, is_of_labels = _suffix(table) in _SHEETS, _is_named_for_labels(table)
    if not has_classes:
        return Table(table, is_likely=True) if is_sheet or is_of_labels else None
    return Table(table, is_likely=is_of_labels) if is_sheet and not is_text else None


def _is_named_for_labels(table: Path) -> bool:
    return bool(_LABELS.search(table.name.lower()))


def _suffix(file: Path) -> str:
    is_packed = file.suffix.lower() in _ARCHIVES  # As in labels.csv.zip.
    return Path(file.stem).suffix.lower() if is_packed else file.suffix.lower()


def _is_a_table(file: Path) -> bool:
    return _suffix(file) in _TEXT | _BINARY and not file.name.startswith(".") and file.is_file()


def _tables_beside(folder: Path) -> list[Path]:
    """Return those next to the folder, or in a folder there such as "annotations"."""
    folder = folder.resolve()
    while folder.parent.name == folder.name and folder.parent != folder:  # As in train/train.
        folder = folder.parent
    own_splits, tables = _splits_in(folder.name), []
    with suppress(OSError):
        for entry in sorted(folder.parent.glob("*")):
            holds_tables = re.fullmatch("labels?|annotations?|meta(data)?", entry.name.lower())
            for file in sorted(entry.glob("*")) if holds_tables and entry != folder else [entry]:
                splits = _splits_in(file.stem)
                is_of_another_split = own_splits and splits and not own_splits & splits
                if not is_of_another_split and _is_a_table(file):
                    tables.append(file)
    return sorted(tables, key=lambda table: not _shares_a_word(table, folder))


def _splits_in(name: str) -> set[str]:
    return {word[:3] for word in SPLIT_WORDS if word in name.lower()}


def _shares_a_word(table: Path, folder: Path) -> bool:
    return bool(set(words(table.stem)) & set(words(folder.resolve().name)))


def _lines_of(table: Path, most_bytes: int) -> list[str]:
    """Return none for a file that is not text. Without its zeros, UTF-16 can be searched too."""
    if table.suffix.lower() not in _TEXT:
        return []
    try:
        with table.open("rb") as file:
            text = file.read(most_bytes).decode("utf-8-sig", "ignore").replace("\0", "")
    except OSError:
        return []
    if table.suffix.lower() == ".json":  # A row is an object of a list, or an entry of one object.
        text = " ".join(text.split()).replace("}," if "}," in text else ",", "\n")
    return [line for line in text.lower().splitlines() if line.strip(" \t,;")]


def _holds_no_labels(table: Path, lines: list[str], by_name: Mapping[str, Path]) -> bool:
    """Whether it is a file of credits, say, or has only columns such as the width and height."""
    if _OTHER_FILES.search(table.name.lower()):
        return True
    titles = list(_cells(lines[0], by_name)) if lines else []
    # One column names the image. A second one like it, such as "name" or "id", may be the label.
    unexplained = [title for title in titles if not is_bookkeeping(title)]
    return len(titles) > 1 and len(unexplained) <= 1 and all(map(names_the_image, unexplained))


def is_bookkeeping(title: str) -> bool:
    """Whether a column is one such as "width" or "image_url"."""
    rest = [word for word in re.findall(r"[^\W_]+", title) if not _NAME_COLUMNS.fullmatch(word)]
    return bool(rest) and all(_OTHER_COLUMNS.fullmatch(word) for word in rest)


def names_the_image(title: str) -> bool:
    return all(_NAME_COLUMNS.fullmatch(word) for word in re.findall(r"[^\W_]+", title))


def _by_name(images: Sequence[Path]) -> dict[str, Path]:
    """Return each image under its name, with and without its suffix and its own folder."""
    names = {}
    for image in images:
        for name in (image.name, image.stem):
            names[name.lower()] = names[f"{image.parent.name}/{name}".lower()] = image
    return names


def _rows(lines: list[str], by_name: Mapping[str, Path], bare_numbers: bool) -> dict[Path, Cells]:
    """Return the images that the table names, each with what else its row holds."""
    rows: dict[Path, Cells] = {}
    for line in lines:
        cells = list(_cells(line, by_name))
        found = {}
        for column, cell in enumerate(cells):
            parts = cell.replace("\\", "/").split("/")
            image = by_name.get("/".join(parts[-2:])) or by_name.get(parts[-1])
            if image and (bare_numbers or not cell.isdecimal()):
                found[column] = image
        # Beside a file's name, a bare number is a label or the row's number.
        named = {column: image for column, image in found.items() if not cells[column].isdecimal()}
        named = named or dict(list(found.items())[:1])
        rest = frozenset((n, cell) for n, cell in enumerate(cells) if cell and n not in named)
        rows |= dict.fromkeys(named.values(), rest)
    return rows


def _cells(line: str, by_name: Mapping[str, Path]) -> Iterator[str]:
    has_columns = bool(re.search(r"[,;\t|]", line))
    for cell in re.split(r'[,;\t|=<>]|:\s|":', line):
        cell = cell.strip(" \"'{}[]")
        is_a_name = cell.replace("\\", "/").rpartition("/")[2] in by_name
        yield from [cell] if has_columns or is_a_name else cell.split()


def _agrees(rows: Mapping[Path, Cells], classes: Mapping[Path, str], header: str) -> bool:
    """Whether a column tells the class folders apart, and so holds the labels that they give."""
    by_class: dict[str, set[Cells]] = defaultdict(set)
    for image, cells in rows.items():
        if image in classes:
            by_class[classes[image]].add(cells)
    common = [dict(frozenset.intersection(*own)) for own in by_class.values()]
    columns = {column for cells in common for column in cells}
    titled = {column for column, title in enumerate(_cells(header, {})) if _LABELS.search(title)}
    if titled:  # Another column may just repeat the folder, such as that of a patient.
        columns &= titled
    for column in columns:
        values = [cells.get(column) for cells in common]
        if None not in values and len(set(values)) == len(values):
            return True
    return False
