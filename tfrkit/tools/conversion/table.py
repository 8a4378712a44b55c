"""The table in the middle: a row for each image, and the rules that every table must meet."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tfrkit._records.split_files import needs_labels, split_words
from tfrkit._records.splits import parse_split
from tfrkit._util.errors import Error, counted, listing
from tfrkit.tools.conversion.names import plain
from tfrkit.tools.conversion.photo_files import Photo

LeftOut = list[tuple[Path, str]]
KINDS = {"label": "classes", "mask": "pairs", "target": "pairs", "": "domain"}
SKIP = "pass skip_unusable=True (--skip-unusable) to leave them out"
_MOST_NAMED = 10


class ImageRow(NamedTuple):
    image: Path
    name: str
    """The file name that its record keeps."""
    value: str = ""
    """The label as it is written, or the path of a mask or a target. Empty if there is none."""
    split: str = ""
    photos: Sequence[Photo] = ()
    """Once they are checked: the image, and then any mask or target."""


@dataclass
class Table:
    source: str
    """The folder or the file that it was made from, for messages."""
    column: str
    """What the values are: "label", "mask" or "target". A domain has none."""
    rows: list[ImageRow]
    classes: list[str] = field(default_factory=list)
    """In the order of their labels. Empty if the labels are quantities."""
    numbers: dict[str, float] = field(default_factory=dict)
    """The number that is stored for each label as it is written."""
    unlabelled: int | None = -1
    """What marks a record without a label. Where −1 could be a true one, it lacks the key."""
    folders: list[str] = field(default_factory=list)
    """Where a pair's two images are from."""
    unusable: LeftOut = field(default_factory=list)
    """The images that cannot be written, each with the reason."""
    ignored: LeftOut = field(default_factory=list)
    """What loses no image, such as a text file."""
    absent: list[Path] = field(default_factory=list)
    """What rows name that is not there."""
    changes: Counter[str] = field(default_factory=Counter)

    @property
    def has_pairs(self) -> bool:
        return self.column in ("mask", "target")

    def label_of(self, row: ImageRow) -> str | float | None:
        """Return the row's class, or its quantity."""
        number = self.numbers.get(row.value)
        return self.classes[int(number)] if self.classes and number is not None else number

    def take_out(self, reasons: dict[Path, str]) -> None:
        """Move these images from the rows to those that are unusable."""
        self.unusable += reasons.items()
        self.rows = [row for row in self.rows if row.image not in reasons]

    def require_usable(self, skip_unusable: bool) -> None:
        if self.rows and (skip_unusable or not self.unusable):
            return
        cause = f"{counted(len(self.unusable), 'image')} cannot be written."
        cure = f"Mend what is listed, or {SKIP}." if self.rows else "None is left: mend them."
        lines = [f"  {path}: {why}" for path, why in sorted(self.unusable)[:_MOST_NAMED]]
        if len(self.unusable) > _MOST_NAMED:
            lines.append(f"  And {len(self.unusable) - _MOST_NAMED:,} more.")
        raise Error(cause, *lines, cure=cure, path=self.source)


def check_rows(table: Table) -> None:
    """Leave one row for each image, with its split, and with a value where it needs one."""
    absent = {row.image for row in table.rows if not os.path.lexists(row.image)}
    table.absent += absent
    table.rows = [row for row in table.rows if row.image not in absent]
    _spell_splits_alike(table)
    _merge_rows(table)
    splits = {row.split for row in table.rows}
    if len(splits) > 1:
        table.take_out({row.image: "it has no split" for row in table.rows if not row.split})
    if not table.column or not table.rows:
        return
    filled = {row.split for row in table.rows if row.value}
    if not filled:
        cause = f"every row that names an image has an empty {table.column}."
        raise Error(cause, cure="Fill them in.", path=table.source)
    if lacking := sorted(split for split in splits - filled if split and needs_labels(split)):
        raise Error(
            f"there are {table.column}s for {listing(sorted(filled))}, but none for "
            f"{listing(lacking)}.",
            "Join the splits' tables with pandas, and pass the DataFrame:",
            '    pd.concat([train_table.assign(split="train"), val_table.assign(split="val")])',
            cure='A split that has none needs a name such as "test".',
            path=table.source,
        )
    # Only a test split can mark single records as unlabelled, and no record can mark a lost mask.
    complete = {x for x in filled if table.has_pairs or needs_labels(x) or not split_words(x)}
    empty = [row for row in table.rows if not row.value and row.split in complete]
    table.take_out({row.image: f"it has no {table.column}" for row in empty})


def _spell_splits_alike(table: Table) -> None:
    spellings: dict[str, str] = {}
    for split in dict.fromkeys(row.split for row in table.rows):
        if split and not _is_plain_name(split):
            cause = f'the split "{split}" cannot be the name of a file that load finds.'
            raise Error(cause, cure='Give it a plain name, such as "train".', path=table.source)
        spellings.setdefault(plain(split), split)
    table.rows = [row._replace(split=spellings[plain(row.split)]) for row in table.rows]


def _is_plain_name(split: str) -> bool:
    if split.startswith(".") or not split.isprintable() or set(split) & set("/\\:"):
        return False
    try:
        return parse_split(split) == (split.strip(), None)
    except Error:
        return False


def _merge_rows(table: Table) -> None:
    rows_of = defaultdict(list)
    for row in table.rows:
        rows_of[os.path.abspath(row.image)].append(row)
    table.rows = []
    for rows in rows_of.values():
        # Spellings that store one number are one label.
        values = {table.numbers.get(row.value, row.value) for row in rows if row.value}
        splits = {row.split for row in rows}
        if len(values) > 1:
            why = f"it has several {table.column}s: {listing(sorted({x.value for x in rows}), 4)}"
            table.unusable.append((rows[0].image, why))
        elif len(splits) > 1:
            why = f"it is in several splits: {listing(sorted(splits), 4)}"
            table.unusable.append((rows[0].image, why))
        else:
            table.rows.append(next((row for row in rows if row.value), rows[0]))
