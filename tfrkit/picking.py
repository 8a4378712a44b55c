"""Single records by number, decoded for looking at. Unlike a batch, they may differ in size."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.decode import decode_batch, decode_example
from tfrkit.errors import Location, located
from tfrkit.layouts.features import Scalar
from tfrkit.layouts.layout import Layout
from tfrkit.loader.checks import fit_layout, require_readable
from tfrkit.readers.failures import undecodable
from tfrkit.readers.index.converter import Converter
from tfrkit.readers.index.gatherer import Gatherer
from tfrkit.readers.index.offsets import Index
from tfrkit.readers.indexed import IndexedReader
from tfrkit.records.example import Record, parse, parse_any
from tfrkit.records.shards import Shard, located_payloads, missing_keys_counted, require_unchanged

MOST_BYTES = 2**28


def _value(feature: Scalar, record: Record) -> Any:
    dtype, values = record.get(feature.key, (None, ()))
    if not values and feature.default is not None:
        return feature.default.encode() if isinstance(feature.default, str) else feature.default
    return values[0] if len(values) == 1 and dtype == feature.stored[feature.key] else math.nan


class IndexedPicker:
    """Any record of uncompressed files, however large."""

    whole = True

    def __init__(self, shards: Sequence[Shard], layout: Layout) -> None:
        self.layout = fit_layout(shards, layout)
        require_readable(shards, IndexedReader, "indexed")
        self._index = Index(shards, self.layout)
        self._convert = Converter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def values(self, feature: Scalar) -> list[Any]:
        """One scalar of every record."""
        if feature.dtype != "string" and not feature.lengths:
            return self._index.columns[feature.key].tolist()
        gather = Gatherer(Index(self._index.shards, Layout([feature])))
        return [_value(feature, gather.record(number)) for number in range(len(self))]

    def pick(self, numbers: Iterable[int]) -> dict[str, list[Any]]:
        """Like a batch, but with a list of arrays for each entry."""
        gather, chosen = Gatherer(self._index), np.array(list(numbers))
        runs = chosen[:, None] if self.layout.of_any_size else [chosen]
        batches = [self._convert(run, gather(run))[1] for run in runs]
        return {name: [x for batch in batches for x in batch[name]] for name in batches[0]}


class Picker:
    """The first records, held in memory: `most` of them, or as many as fill `MOST_BYTES`."""

    def __init__(self, shards: Sequence[Shard], layout: Layout, most: int | None = None) -> None:
        self.layout = fit_layout(shards, layout)
        self._shards = shards
        self._records: list[tuple[Location, bytes]] = []
        self.whole = most is None
        held = 0
        for where, payload in islice(located_payloads(shards), most):
            if held > MOST_BYTES:
                self.whole = False
                break
            self._records.append((where, payload))
            held += len(where.path) + len(payload)

    def __len__(self) -> int:
        return len(self._records)

    def values(self, feature: Scalar) -> list[Any]:
        """NaN for a record that does not hold it as it should."""
        return [_value(feature, parse_any(payload)[0]) for _, payload in self._records]

    def pick(self, numbers: Iterable[int]) -> dict[str, list[Any]]:
        require_unchanged(self._shards)
        records = [self._records[number] for number in numbers]
        for where, payload in records:
            with missing_keys_counted(self._shards), located(*where):
                self.layout.check(parse(payload))
        if not self.layout.of_any_size and all(p.format == "raw" for p in self.layout.pictures):
            batch = decode_batch(self.layout, tf.constant([payload for _, payload in records]))
            return {name: list(values.numpy()) for name, values in batch.items()}
        examples = [self._decode(*record) for record in records]
        return {f.name: [example[f.name] for example in examples] for f in self.layout.outputs}

    def _decode(self, where: Location, payload: bytes) -> dict[str, Any]:
        with located(*where):
            try:
                example = decode_example(self.layout, tf.constant(payload))
            except tf.errors.OpError as error:
                raise undecodable(error) from None
        return {name: value.numpy() for name, value in example.items()}
