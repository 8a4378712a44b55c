"""What `convert` returns."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from tfrkit._util.errors import counted, listing, printable, times
from tfrkit.layouts import Image, Layout
from tfrkit.tools.conversion.table import KINDS, Table

_MOST_FOR_A_REASON, _MOST_LINES = 5, 30


class Conversion:
    """`folders` has the classes in the order of their labels, or a pair's input and target.

    `splits` has the number of records in each split.
    """

    def __init__(self, table: Table, layout: Layout, files: list[Path]) -> None:
        self.files = files
        self.layout = layout
        self.records = len(table.rows)
        self.kind = KINDS[table.column]
        self.folders = table.classes or table.folders
        self.changes = _changes(table)
        absent = [(path, "a row names it, but there is no such image") for path in table.absent]
        self.left_out = sorted(table.unusable + absent + table.ignored)
        self.splits = dict(Counter(row.split for row in table.rows if row.split))
        self._columns = _columns(table)
        self._notes = list(self._notes_on(table))

    @cached_property
    def table(self) -> Any:
        """A DataFrame with a row for each record, in order."""
        import pandas as pd

        return pd.DataFrame(self._columns)

    def __repr__(self) -> str:
        more = f" and {len(self.files) - 1} more" if len(self.files) > 1 else ""
        lines = [f"Wrote {counted(self.records, 'record')} to {self.files[0]}{more}."]
        if self.splits:
            sizes = ", ".join(f'"{name}" {count:,}' for name, count in self.splits.items())
            lines.append(f"Splits: {sizes}. Load one from {self.files[0].parent} with split=.")
        if self.kind == "classes" and not self.folders:
            lines.append("The labels are quantities, and are stored as they are.")
        elif self.kind == "classes":
            lines.append(f"Labels from 0: {listing(self.folders)}.")
        elif self.kind == "pairs":
            parts = zip(self.layout.pictures, self.folders, strict=True)
            lines.append(f"""Pairs: {", ".join(f'{p.name} from "{name}"' for p, name in parts)}.""")
        else:
            lines.append("Unpaired images, without labels.")
        image = next(picture for picture in self.layout.pictures if isinstance(picture, Image))
        low, high = (f"{end:g}".replace("-", "−") for end in image.value_range)
        resized = f", resized to {times(image.resize)}" if image.resize else ""
        lines.append(f"Images load with values from {low} to {high}{resized}.")
        lines += [f"{counted(count, 'image')} {what}." for what, count in self.changes.items()]
        return "\n".join(map(printable, [*lines, *self._notes, *self._left_out_lines()]))

    def _left_out_lines(self) -> Iterator[str]:
        by_reason = defaultdict(list)
        for path, why in self.left_out:
            by_reason[why].append(f"Left out {path}: {why}")
        shown = [line for lines in by_reason.values() for line in lines[:_MOST_FOR_A_REASON]]
        yield from shown[:_MOST_LINES]
        if rest := len(self.left_out) - len(shown[:_MOST_LINES]):
            yield f"And {rest:,} more; the result's left_out has them all."

    def _notes_on(self, table: Table) -> Iterator[str]:
        photos = [photo for row in table.rows for photo in row.photos]
        size = sum(map(os.path.getsize, self.files)) / 1e6
        before = sum(os.path.getsize(photo.path) for photo in photos) / 1e6
        yield f"The records take {size:,.2f} MB, and the image files {before:,.2f} MB."
        is_raw = self.layout.pictures[0].format == "raw"
        if "resized" in self.changes and self.kind == "classes" and is_raw:
            yield "These are raw pixels. short_side= (--short-side) keeps photos as JPEGs."
        if odd := sorted(photo.path for photo in photos if photo.has_extraneous_bytes):
            yield (
                f'Extraneous bytes, which TensorFlow reports as "Corrupt JPEG data", are in '
                f"{listing(odd)}. Check that these images are whole."
            )


def _changes(table: Table) -> dict[str, int]:
    changes = table.changes
    mark = ", marked −1" if table.column == "label" and table.unlabelled else ""
    for row in table.rows:
        if table.column and not row.value:
            changes[f'of "{row.split}" without a {table.column}{mark}'] += 1
    changes["named in the table, but not found"] = len(table.absent)
    changes["left out as unusable"] = len(table.unusable)
    return {what: count for what, count in changes.items() if count}


def _columns(table: Table) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {"image": [str(row.image) for row in table.rows]}
    if table.column == "label":
        columns["label"] = list(map(table.label_of, table.rows))
    elif table.column:
        columns[table.column] = [row.value or None for row in table.rows]
    if any(row.split for row in table.rows):
        columns["split"] = [row.split for row in table.rows]
    return columns
