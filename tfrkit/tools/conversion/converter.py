"""`convert`, from top to bottom: make a table, check it, write it."""

import os
import random
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, groupby
from pathlib import Path
from typing import Any

from tfrkit import layouts
from tfrkit._records.limits import PIXELS
from tfrkit._records.paths import new_name, shards_of
from tfrkit._util.atomic_save import drafts
from tfrkit._util.errors import (
    Error,
    height_and_width,
    located,
    one_of,
    suggestion,
    times,
    warn,
    whole_number,
)
from tfrkit._util.memory import free_memory
from tfrkit._util.progress import progress_bar
from tfrkit._util.threads import CORES, parallel_map
from tfrkit.layouts.annotations import grey_level_fault
from tfrkit.layouts.writer import checked_options, draft_records
from tfrkit.tools.conversion import shapes
from tfrkit.tools.conversion.converted import Conversion
from tfrkit.tools.conversion.encoder import Encoder
from tfrkit.tools.conversion.folders import read_folder
from tfrkit.tools.conversion.label_numbers import checked_classes, number_labels
from tfrkit.tools.conversion.photo_files import Photo, look_at
from tfrkit.tools.conversion.storage import choose_layout, choose_sizes, misfits
from tfrkit.tools.conversion.table import KINDS, ImageRow, LeftOut, Table, check_rows

_SMALL_FILE = 4000
"""Smaller images are mostly Python's work, which threads only slow down."""
_RUN = 4
"""A thread takes so many images at once, since each hand-over waits for Python's lock."""
_BYTES_FOR_A_PIXEL = 32
"""With the copies that are made on the way to a record."""


def convert(
    folder: Any,
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    resize: tuple[int, int] | None = None,
    shards: int = 1,
    compression: str | None = None,
    progress: bool | None = None,
    classes: Sequence[str] | None = None,
    labels: Any = None,
    columns: tuple[str | int, str | int] | None = None,
    short_side: int | None = None,
    skip_unusable: bool = False,
) -> Any:
    """Write the images of a table or a folder to the new TFRecord file `path`.

    With splits, `path` becomes a folder with a file for each, for `load`'s `split`.

    Args:
        folder: a table, as a DataFrame or a CSV file, with the columns "image" (paths), one of
            "label", "mask" and "target", and optionally "split". Or a folder of one of the shapes
            in docs/own-files.md. Any other is refused, with a template for its table. Or what
            `load` returned, to store its examples again: as raw pixels, or with `short_side`.
        kind: says that a folder holds "classes" (a sub-folder for each), "pairs" (two sub-folders
            whose files share their names), or a "domain" (images without labels).
        resize: (height, width) to store the images at. Of a pair, the larger one's.
        shards, compression, progress: as for `write`.
        classes: the classes' names or codes in the order of their labels. By default, sorted.
        labels: for a folder, a CSV file, a DataFrame, or a dict from file name to class. A name may
            have or lack a folder and an extension. A test split without rows is labelled −1.
        columns: the table's columns of file names and of labels, by title or by number from 1.
        short_side: shrink each image whose shorter side is longer than this, in proportion. JPEGs
            stay JPEGs, and masks and pairs follow.
        skip_unusable: leave out the images that cannot be written, which are otherwise an error.
            The result's `left_out` lists them.
    """
    given = checked_classes(classes)
    if kind is not None:
        one_of("kind", kind, dict.fromkeys(KINDS.values()))
    for argument, value in {"classes": classes, "labels": labels, "columns": columns}.items():
        if value is not None and kind not in (None, "classes"):
            raise Error(f'{argument} is for kind="classes", not "{kind}".')
    if not isinstance(skip_unusable, bool):
        raise Error(f"skip_unusable must be True or False, not {skip_unusable!r}.")
    if resize is not None and short_side is not None:
        raise Error("resize and short_side both set the size.", cure="Pass one of them.")
    if resize is not None:
        resize = height_and_width("resize", resize)
        if resize[0] * resize[1] > PIXELS.value:
            raise PIXELS.refusal(f"resize asks for images of {times(resize)}")
    if short_side is not None:
        short_side = whole_number("short_side", short_side)
    compression = checked_options(shards, compression)
    if hasattr(folder, "as_dataset"):
        from tfrkit._load.loader.copies import write_copy  # Only this needs TensorFlow.

        if any(x is not None for x in (kind, resize, classes, labels, columns)) or skip_unusable:
            cause = "Of records, convert takes only short_side, shards and compression."
            raise Error(cause, cure="Pass resize= and skip_damaged= to load.")
        options = {"shards": shards, "compression": compression, "progress": progress}
        return write_copy(folder, path, short_side, **options)

    # Pillow warns of oddities, without a file's name. Only the main thread may set the filter.
    with warnings.catch_warnings(action="ignore"):
        kind = "classes" if given else kind
        table = _make_table(folder, kind, given, labels, columns, skip_unusable)

        # The classes are settled first, so that leaving images out never renumbers them.
        with located(table.source):
            number_labels(table, given)
        check_rows(table)
        table.require_usable(skip_unusable)
        names = _file_names(table, path)
        _look_at_images(table, progress)
        sizes = choose_sizes(table, resize, short_side)
        table.take_out(misfits(table, sizes))
        table.require_usable(skip_unusable)

        layout = choose_layout(table, sizes)
        encoder = Encoder(table, sizes, layout)
        if table.column == "label":  # In a fixed random order, or the labels might be sorted.
            table.rows.sort(key=lambda row: row.image.parts)
            random.Random(0).shuffle(table.rows)
        table.rows.sort(key=lambda row: row.split)
        files, mask_values = _write(table, encoder, names, shards, compression, progress)
    if fault := grey_level_fault("mask", mask_values):
        warn(f"{files[0]}: {fault.cause} {fault.cure}")
    if resize and not table.column:  # As `load` infers it, without the note of the size.
        layout = layouts.domain(*resize)
    return Conversion(table, layout, files)


def _make_table(
    source: object,
    kind: str | None,
    classes: list[str],
    labels: object,
    columns: object,
    skip_unusable: bool,
) -> Table:
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    is_a_table = os.path.isfile(path) if path else hasattr(source, "columns")
    if is_a_table or labels is not None:
        from tfrkit.tools.conversion import given_tables  # It imports pandas, which takes a while.
    if is_a_table:
        if labels is not None:
            raise Error("labels is for a folder.", cure='Give the table a column "label".')
        with located(given_tables.name_of(source)):
            return given_tables.table_of_paths(source, kind, columns)
    if not path or not os.path.isdir(path):
        nearest = path and suggestion(path.name, (x.name for x in path.parent.glob("*")))
        cure = nearest or "Name a folder of images or a CSV file, or pass a DataFrame."
        raise Error("no such folder or table.", cure=cure, path=f"{source!s:.200}")

    ignored: LeftOut = []
    root = read_folder(path, ignored)
    if not root.images:
        raise Error("holds no image.", cure="Check the folder.", path=path)
    if labels is None and columns is not None:
        raise Error("columns names the columns of a table.", cure="Pass that as labels (--labels).")
    if labels is None:
        table = shapes.table_of_folder(root, [x for x, _ in ignored], kind, classes, skip_unusable)
    else:
        with located(given_tables.name_of(labels)):
            table = given_tables.table_of_labels(labels, root, columns)
    source_file = os.path.abspath(table.source)
    table.ignored = [x for x in ignored if os.path.abspath(x[0]) != source_file]
    return table


def _file_names(table: Table, path: str | os.PathLike[str]) -> dict[str, str]:
    """Return each split's file, if nothing has its name."""
    splits = sorted({row.split for row in table.rows})
    if splits == [""]:
        return {"": new_name(path)}
    is_folder = isinstance(path, str | os.PathLike) and (
        os.path.isdir(os.path.expanduser(path)) or os.fspath(path).endswith(os.sep)
    )
    folder = os.path.expanduser(path) if is_folder else new_name(path)
    return {split: new_name(os.path.join(folder, f"{split}.tfrecords")) for split in splits}


def _on_every_core(
    work: Callable[[ImageRow], Any], rows: list[ImageRow], pixels: int, **bar: Any
) -> Iterator[Any]:
    """`pixels` is the most that one result holds, which limits how many may be under way."""
    sample = [row.image for row in rows[:: len(rows) // 20 + 1] if os.path.isfile(row.image)]
    are_small = sum(map(os.path.getsize, sample)) < _SMALL_FILE * len(sample)
    room = free_memory() // (_BYTES_FOR_A_PIXEL * _RUN * max(pixels, 1))
    workers = 0 if are_small or CORES == 1 else min(CORES, 32, room)
    runs = ((rows[start : start + _RUN],) for start in range(0, len(rows), _RUN))
    with (
        closing(parallel_map(lambda run: list(map(work, run)), runs, workers)) as results,
        progress_bar(chain.from_iterable(results), total=len(rows), unit=" images", **bar) as each,
    ):
        yield from each


def _look_at_images(table: Table, progress: bool | None) -> None:
    """Decode every file, and take the rows with a bad one out of the table."""

    def look(row: ImageRow) -> list[Photo] | str:
        photos = []
        try:
            photos.append(look_at(row.image, is_mask=False))
            if table.has_pairs and row.value:
                photos.append(look_at(Path(row.value), is_mask=table.column == "mask"))
        except Error as error:
            return f"{row.value}: {error.message}" if photos else error.message
        return photos

    rows, table.rows = table.rows, []
    results = _on_every_core(look, rows, 0, show=progress, label="Check", delay=0.5)
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, str):
            table.unusable.append((row.image, result))
        else:
            table.rows.append(row._replace(photos=result))


def _write(
    table: Table,
    encoder: Encoder,
    names: dict[str, str],
    shards: int,
    compression: str | None,
    progress: bool | None,
) -> tuple[list[Path], set[int]]:
    """Write all of the files or none. Return them, and the values that the masks hold."""
    mask_values: set[int] = set()

    def payloads(rows: list[ImageRow]) -> Generator[bytes, None, None]:
        bar = {"show": progress, "label": "Write"}
        for encoding in _on_every_core(encoder.encode, rows, encoder.most_pixels, **bar):
            table.changes.update(encoding.changes)
            mask_values.update(encoding.mask_values)
            yield encoding.payload

    written: dict[str, str] = {}
    with drafts() as save:
        for split, rows in groupby(table.rows, key=lambda row: row.split):
            with closing(payloads(list(rows))) as records:
                written |= draft_records(save, names[split], records, shards, compression)
        others = [file for name in names.values() for file in (name, *shards_of(name))]
        save.publish(written, others, replace=False)
    return list(map(Path, written)), mask_values
