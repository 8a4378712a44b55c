"""The table from a user's own: passed in place of a folder, or as the labels of its images."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tfrkit._util.errors import Error, listing
from tfrkit.tools.conversion.columns import CHOOSE, Columns
from tfrkit.tools.conversion.folders import Folder, refuse_inner_splits, rows_of_images
from tfrkit.tools.conversion.image_names import ImageNames
from tfrkit.tools.conversion.names import plain
from tfrkit.tools.conversion.table import KINDS, ImageRow, Table


def name_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the table"


def table_of_paths(source: object, kind: str | None, chosen: object) -> Table:
    """Read a table whose column "image" holds paths."""
    columns = Columns(source)
    names, column, values = _columns_of_paths(columns, kind, chosen)
    is_a_file = isinstance(source, str | os.PathLike)
    base = Path(name_of(source)).expanduser().parent if is_a_file else Path()
    listings: dict[Path, dict[str, Path]] = {}

    def path_of(cell: str) -> Path:
        written = cell.replace("\\", "/") if is_a_file else cell
        return _respelled(base / os.path.expanduser(written), listings)

    cells = columns.cells[names]
    written = [""] * len(cells)
    if column == "label":
        written = columns.labels(values)
    elif column:
        written = [str(path_of(cell)) if cell else "" for cell in columns.cells[values]]
    # A record keeps its path as written, but never the folders of this machine above the data.
    absolute = [os.path.dirname(cell) for cell in cells if os.path.isabs(cell)]
    shared = os.path.commonpath(absolute) if absolute else ""
    table = Table(name_of(source), column, [])
    if table.has_pairs:
        table.folders = ["image", column]
    for cell, value, split in zip(cells, written, columns.splits(names, values), strict=True):
        name = os.path.relpath(cell, shared) if os.path.isabs(cell) else cell
        if cell:
            table.rows.append(ImageRow(path_of(cell), name.replace(os.sep, "/"), value, split))
    if not any(os.path.lexists(row.image) for row in table.rows):
        raise Error(
            f"no row names a file, such as {listing(row.image for row in table.rows[:1])}.",
            cure="Paths in a CSV file start from its folder. If the table holds only names, "
            "convert the folder of the images, with this table as labels= (--labels).",
        )
    if table.has_pairs and not any(os.path.lexists(row.value) for row in table.rows):
        cure = 'Give the path of each. If they are classes or numbers, call the column "label".'
        raise Error(f'no cell of "{column}" names a file. {columns}', cure=cure)
    return table


def _columns_of_paths(columns: Columns, kind: str | None, chosen: object) -> tuple[int, str, int]:
    """Return the column of the images, what the values are, and their column."""
    if chosen is not None:
        names, values = columns.chosen(chosen)
        return names, "label", values
    if len(columns.titled("image")) != 1:
        cure = f'Call the column of paths "image". For paths and labels: {CHOOSE}'
        raise Error(f'it needs one column called "image". {columns}', cure=cure)
    (names,) = columns.titled("image")
    found = [(x, column) for x in ("label", "mask", "target") for column in columns.titled(x)]
    found = [pair for pair in found if pair[1] in columns.filled] or found
    found = [pair for pair in found if kind in (None, KINDS[pair[0]])]
    others = set(columns.filled) - {names, *columns.titled("split"), *columns.titled("")}
    if kind == "domain" or not (found or kind or others):
        return names, "", names
    if len(found) != 1:
        raise Error(
            f'it needs one column called "label", "mask" or "target". {columns}',
            cure='Rename one, or delete the others. For the images alone, pass kind="domain" '
            "(--kind domain).",
        )
    return names, *found[0]


def _respelled(path: Path, listings: dict[Path, dict[str, Path]]) -> Path:
    """A table from Windows or macOS may spell its paths in another letter case."""
    if os.path.lexists(path) or path == path.parent:
        return path
    if path.parent not in listings:
        files = list(_respelled(path.parent, listings).glob("*"))
        counts = Counter(plain(file.name) for file in files)
        listings[path.parent] = {plain(x.name): x for x in files if counts[plain(x.name)] == 1}
    return listings[path.parent].get(plain(path.name), path)


def table_of_labels(source: object, root: Folder, chosen: object) -> Table:
    """Give each image of a folder the label, and any split, of the row that names it."""
    images = rows_of_images(root)
    finder = ImageNames(root, images)
    columns = Columns(source, finder.is_a_file_name)
    names, labels = (
        _columns_of_labels(columns, finder) if chosen is None else columns.chosen(chosen)
    )
    cells, splits = columns.cells[names], columns.splits(names, labels)
    if not any(splits):
        refuse_inner_splits(root, root.unwrapped().splits() or [root.unwrapped()])
    table = Table(name_of(source), "label", [])
    found = finder.find(cells, splits, table.source)
    for cell, image, label, split in zip(cells, found, columns.labels(labels), splits, strict=True):
        if image:
            table.rows.append(image._replace(value=label, split=split or image.split))
        else:
            table.absent.append(Path(cell))
    if not table.rows:
        raise Error(
            f'no row names an image, with its folders: the first has "{cells[0]}", and the first '
            f'image is "{images[0].name}" in {root.path}.',
            cure="One column must hold file names, or paths from that folder. Check that the table "
            "is for these images.",
        )
    if title := columns.titles[labels]:
        table.changes[f'labelled from the column "{title}"'] = len({x.image for x in table.rows})
    named = {row.image for row in table.rows}
    table.rows += [image for image in images if image.image not in named]
    return table


def _columns_of_labels(columns: Columns, finder: ImageNames) -> tuple[int, int]:
    names = columns.for_names(finder.is_a_file_name)
    if not names:
        cure = "One column must hold the file names, with or without a folder and an extension."
        raise Error(f"no row names an image of the folder. {columns}", cure=cure)
    if len(names) > 1:
        raise Error(f"several columns could hold the file names. {columns}", cure=CHOOSE)
    labels = columns.for_labels(names[0])
    if len(labels) > 1:
        raise Error(f"several columns could hold the labels. {columns}", cure=CHOOSE)
    if not labels:
        cure = f"Add one. If it is there already: {CHOOSE}"
        raise Error(f"no column seems to hold labels. {columns}", cure=cure)
    return names[0], labels[0]


def contradicts(file: Path, root: Folder, images: Sequence[ImageRow]) -> bool:
    """Whether a file is a table that groups these images otherwise than their rows do."""
    finder = ImageNames(root, images)
    try:
        columns = Columns(file, finder.is_a_file_name)
        names = columns.for_names(finder.is_a_file_name)[0]
        cells = columns.cells[names]
        found = finder.find(cells, [""] * len(cells), file.name)
    except (Error, IndexError):
        return False
    # An unrelated table may hold the numbers 1, 2, 3, and not mean 1.png, 2.png, 3.png.
    if all(map(str.isdecimal, cells)) and not columns.is_titled_as_names(names):
        return False

    def agrees(own: list[str], cells: list[str]) -> bool:
        pairs = {(x, plain(cell)) for x, cell in zip(own, cells, strict=True) if x and cell}
        return len(pairs) == len({x for x, _ in pairs}) == len({cell for _, cell in pairs})

    labels = [row.value if row else "" for row in found]
    splits = [row.split or "all" if row else "" for row in found]
    are_other = [not agrees(labels, columns.cells[x]) for x in columns.for_labels(names)]
    has_other_splits = any(not agrees(splits, columns.cells[x]) for x in columns.for_splits(names))
    return has_other_splits or (bool(are_other) and all(are_other))
