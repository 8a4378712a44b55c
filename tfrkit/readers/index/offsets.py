"""The index: where each record's features lie. No TensorFlow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfrkit._util.progress import progress_bar
from tfrkit.errors import Location, located
from tfrkit.layouts import Feature, Layout, Picture, Scalar
from tfrkit.records.blocks import Block, read_blocks
from tfrkit.records.example import parse
from tfrkit.records.shards import Shard, missing_keys_counted, require_unchanged
from tfrkit.records.value_offsets import Columns, locate

WHOLE = ""
"""The column of whole records, for lists and resize modes, which are left to a parser."""


class Index:
    """One pass checks every checksum, and that every record has the layout's keys and raw sizes.

    It keeps each number, and the offset and length of each byte string: 4 to 16 bytes a feature.
    """

    def __init__(self, shards: Sequence[Shard], layout: Layout) -> None:
        self.shards, self.layout = shards, layout
        pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        counts = [0] * len(shards)
        with missing_keys_counted(shards):
            for file, block in _blocks(shards):
                for key, column in _columns(block, layout, shards[file], counts[file]).items():
                    pieces[key].append(column)
                counts[file] += len(block.starts)
        require_unchanged(shards, strictly=True)
        self.columns = {key: np.concatenate(pieces.pop(key)) for key in list(pieces)}
        self.firsts = np.cumsum([0, *counts])
        """The number of each file's first record, and then the total."""
        raw = [p for p in layout.pictures if p.format == "raw" and not p.lengths]
        shapes = {p.key: self._shape(p) for p in raw if not p.channels_first}
        self.shapes = {key: shape for key, shape in shapes.items() if shape}
        """For the keys of raw images that have one shape throughout, that shape."""

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def _shape(self, picture: Picture) -> tuple[int, ...] | None:
        sides = [self.columns[n] if isinstance(n, str) else np.array([n]) for n in picture.shape]
        return None if any(map(np.ptp, sides)) else tuple(int(side[0]) for side in sides)

    def files_of(self, numbers: Any) -> Any:
        return self.firsts.searchsorted(numbers, side="right") - 1

    def location(self, number: int) -> Location:
        file = self.files_of(number)
        return self.shards[file].location(int(number - self.firsts[file]))


def _blocks(shards: Sequence[Shard]) -> Iterator[tuple[int, Block]]:
    size = sum(shard.size for shard in shards)
    show = None if size > 2**29 else False  # Less is over before a bar could be read.
    with progress_bar(None, show=show, label="Index", unit="B", unit_scale=True, total=size) as bar:
        for file, shard in enumerate(shards):
            for block in read_blocks(shard.path):
                yield file, block
                bar.update(int(block.stops[-1]))


def _columns(block: Block, layout: Layout, shard: Shard, first: int) -> Columns:
    single = [feature for feature in layout.outputs if not feature.lengths]
    columns, usual = locate(block, {key: f.stored[key] for f in single for key in f.stored})
    for row in np.flatnonzero(~_fitting(columns, single, usual)):
        start, stop = block.starts[row], block.stops[row]
        with located(*shard.location(first + int(row))):
            record = parse(block.data[start:stop])
            layout.check(record)
        for key, column in columns.items():
            (value,) = record[key].values
            # Any place in the record that holds the same bytes will do.
            column[row] = (block.data.find(value, start), len(value)) if column.ndim > 1 else value
    if len(single) < len(layout.outputs) or layout.resize_mode != "stretch":
        columns[WHOLE] = np.stack([block.starts, block.stops - block.starts], axis=1)
    for column in columns.values():
        if column.ndim > 1:
            column[:, 0] += block.offset
    return columns


def _fitting(columns: Columns, features: Sequence[Feature], fits: np.ndarray) -> np.ndarray:
    """`Layout.check` for a whole block. It only has to find suspects: that method names them."""
    for feature in features:
        column = columns[feature.key]
        if isinstance(feature, Scalar):
            if feature.is_cast:
                fits &= (np.abs(column.astype(float)) <= 2**24) & (np.rint(column) == column)
        elif isinstance(feature, Picture) and feature.format == "raw":
            size: Any = float(np.dtype(feature.dtype).itemsize)  # Integers could overflow.
            for side in feature.shape:
                size = size * np.maximum(columns[side] if isinstance(side, str) else side or 0, 0)
            fits &= (column[:, 1] == size) & (size > 0)
    return fits
