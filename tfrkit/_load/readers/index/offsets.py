"""The index, which says where each record's features lie. It needs no TensorFlow."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from tfrkit._records.blocks import Block, read_blocks
from tfrkit._records.example import parse
from tfrkit._records.shards import Shard, missing_keys_counted, require_unchanged
from tfrkit._records.value_offsets import Columns, locate
from tfrkit._util.errors import Location, located
from tfrkit._util.progress import progress_bar
from tfrkit.layouts import Feature, Layout, Picture, Scalar

WHOLE = ""
"""This key's column holds whole records, for the features that are left to a parser."""


class Index:
    """Building it checks every checksum, and that each chosen record fits the layout.

    It keeps each number, and the offset and length of each byte string: 4 to 16 bytes a feature.
    """

    def __init__(self, shards: Sequence[Shard], layout: Layout) -> None:
        self.shards = shards
        self.layout = layout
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
        flags = [_is_chosen(shard, 0, count) for shard, count in zip(shards, counts, strict=True)]
        number_type = np.int32 if len(self) < 2**31 else np.int64
        self.chosen: np.ndarray = np.flatnonzero(np.concatenate(flags)).astype(number_type)
        """The numbers of the records that are to be read."""
        self.shapes: dict[str, tuple[int, ...]] = {}
        """The shape of each raw image that has the same one in every chosen record, by key."""
        for picture in layout.pictures:
            is_plain = picture.format == "raw" and not (picture.lengths or picture.channels_first)
            if is_plain and (shape := self._only_shape(picture)):
                self.shapes[picture.key] = shape
        self.parsed = [x for x in layout.outputs if _needs_parser(layout, x, self.shapes)]
        wanted = {x.key for x in layout.outputs if x not in self.parsed}
        wanted |= {WHOLE} if self.parsed else layout.size_keys
        self.columns = {key: x for key, x in self.columns.items() if key in wanted}

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def _only_shape(self, picture: Picture) -> tuple[int, ...] | None:
        shape = []
        for side in picture.shape:
            lengths = self.columns[side][self.chosen] if isinstance(side, str) else np.array([side])
            if lengths.min() != lengths.max():
                return None
            shape.append(int(lengths[0]))
        return tuple(shape)

    def files_of(self, numbers: Any) -> Any:
        return self.firsts.searchsorted(numbers, side="right") - 1

    def location(self, number: int) -> Location:
        file = self.files_of(number)
        return self.shards[file].location(int(number - self.firsts[file]))


def _needs_parser(layout: Layout, feature: Feature, raw_of_one_size: Container[str]) -> bool:
    """The index locates no lists, and a crop needs all the features together."""
    is_decoded = isinstance(feature, Picture) and feature.key not in raw_of_one_size
    return is_decoded or bool(feature.lengths) or layout.resize_mode != "stretch"


def _is_chosen(shard: Shard, first: int, count: int) -> np.ndarray:
    """Return a flag for each of `count` records of a file, from the number `first`."""
    if shard.selection:
        # A file that has grown since it was counted is reported once the index is built.
        return np.frombuffer(shard.selection[first : first + count].ljust(count, b"\0"), bool)
    flags = np.zeros(count, bool)
    flags[(shard.start - first) % shard.step :: shard.step] = True
    return flags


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
    dtypes = {key: dtype for feature in single for key, dtype in feature.stored.items()}
    columns, is_usual = locate(block, dtypes)
    is_suspect = ~_fitting(columns, single, is_usual) & _is_chosen(shard, first, len(block.starts))
    for row in np.flatnonzero(is_suspect):
        start, stop = block.starts[row], block.stops[row]
        with located(*shard.location(first + int(row))):
            record = parse(block.data[start:stop])
            layout.check(record)
        for key, column in columns.items():
            (value,) = record[key].values
            # Any place in the record that holds the same bytes will do.
            column[row] = (block.data.find(value, start), len(value)) if column.ndim > 1 else value
    columns[WHOLE] = np.stack([block.starts, block.stops - block.starts], axis=1)
    for column in columns.values():
        if column.ndim > 1:
            column[:, 0] += block.offset
    return columns


def _fitting(columns: Columns, features: Sequence[Feature], fits: np.ndarray) -> np.ndarray:
    """Flag the records of a block that surely fit. `Layout.check` then looks at the others."""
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
