"""What `convert` returns."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tfrkit._util.errors import counted, listing, printable, times
from tfrkit.layouts import Image, Layout
from tfrkit.tools.conversion.label_numbers import LabelNumbers
from tfrkit.tools.conversion.photo_files import Photo
from tfrkit.tools.conversion.table import KINDS, Table

_MOST_FOR_A_REASON, _MOST_LINES = 5, 30


@dataclass(frozen=True, repr=False, eq=False)
class Conversion:
    """`folders` has the classes in the order of their labels, or a pair's input and target.

    `splits` has the number of records in each split.
    """

    files: list[Path]
    layout: Layout
    records: int
    kind: str
    folders: list[str]
    changes: dict[str, int]
    left_out: list[tuple[Path, str]]
    splits: dict[str, int]
    _columns: dict[str, list[Any]]
    _notes: list[str]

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


def result_of(
    table: Table, layout: Layout, labels: LabelNumbers, photos: Sequence[Photo], files: list[Path]
) -> Conversion:
    rows, changes = table.rows, table.changes
    columns: dict[str, list[Any]] = {"image": [str(row.image) for row in rows]}
    if table.column == "label":
        columns["label"] = [labels.stored_for(row.value) for row in rows]
    elif table.column:
        columns[table.column] = [row.value or None for row in rows]
    splits = Counter(row.split for row in rows if row.split)
    if splits:
        columns["split"] = [row.split for row in rows]

    mark = ", marked −1" if table.column == "label" and not labels.may_be_negative else ""
    for row in rows:
        if table.column and not row.value:
            changes[f'of "{row.split}" without a {table.column}{mark}'] += 1
    changes["named in the table, but not found"] = len(table.absent)
    changes["left out as unusable"] = len(table.unusable)
    absent = [(path, "a row names it, but there is no such image") for path in table.absent]

    size, before = sum(map(os.path.getsize, files)), sum(os.path.getsize(x.path) for x in photos)
    notes = [f"The records take {size / 1e6:,.2f} MB, and the image files {before / 1e6:,.2f} MB."]
    if changes["resized"] and table.column == "label" and layout.pictures[0].format == "raw":
        notes.append("These are raw pixels. short_side= (--short-side) keeps photos as JPEGs.")
    if odd := [photo.path for photo in photos if photo.has_extraneous_bytes]:
        notes.append(
            f'Extraneous bytes, which TensorFlow reports as "Corrupt JPEG data", are in '
            f"{listing(odd)}. Check that these images are whole."
        )
    return Conversion(
        files=files,
        layout=layout,
        records=len(rows),
        kind=KINDS[table.column],
        folders=labels.classes or table.folders,
        changes={what: count for what, count in changes.items() if count},
        left_out=sorted(table.unusable + absent + table.ignored),
        splits=dict(splits),
        _columns=columns,
        _notes=notes,
    )
