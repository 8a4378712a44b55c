"""Records by number, decoded for looking at. Unlike those of a batch, they may differ in size."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.decode import decode_batch
from tfrkit.errors import Error, Location, located
from tfrkit.layouts import Layout, Scalar
from tfrkit.loader.checks import fit_layout
from tfrkit.readers.failures import explain_records
from tfrkit.readers.index.gatherer import Gatherer
from tfrkit.readers.index.offsets import Index
from tfrkit.readers.index.table import RecordTable
from tfrkit.records.example import Record, parse, parse_any
from tfrkit.records.shards import Shard, located_payloads, missing_keys_counted, require_unchanged

MOST_BYTES = 2**28


class RecordStore:
    """Fetches through the index, as `batches.records` does, wherever the files can be indexed.

    Otherwise, or if only the first `most` are wanted, up to `MOST_BYTES` are held in memory.
    """

    def __init__(self, shards: Sequence[Shard], layout: Layout, most: int | None = None) -> None:
        self.layout, self._shards = fit_layout(shards, layout), shards
        self.is_complete = most is None
        self._table: RecordTable | None = None
        if most is None and not any(shard.compression for shard in shards):
            with suppress(Error):  # A record does not fit. Fetching that one will say why.
                index = Index(shards, self.layout)
                self._table = RecordTable(index, np.arange(len(index)))
                return
        self._records: list[tuple[Location, bytes]] = []
        held = 0
        for where, payload in islice(located_payloads(shards), most):
            if held > MOST_BYTES:
                self.is_complete = False
                break
            self._records.append((where, payload))
            held += len(where.path) + len(payload)

    def __len__(self) -> int:
        return len(self._table or self._records)

    def values(self, feature: Scalar) -> list[Any]:
        """One scalar of every record. NaN for a record that does not hold it as it should."""
        if not self._table:
            return [_value(feature, parse_any(payload)[0]) for _, payload in self._records]
        if feature.dtype != "string" and not feature.lengths:
            return self._table.index.columns[feature.key].tolist()
        gather = Gatherer(Index(self._shards, Layout([feature])))
        return [_value(feature, gather.record(number)) for number in range(len(self))]

    def fetch(self, numbers: Iterable[int] | None = None) -> dict[str, list[Any]]:
        """Like a batch, but with a list of arrays for each entry. By default, of every record."""
        chosen = list(range(len(self)) if numbers is None else numbers)
        all_alike = not any(p.one_at_a_time or p.size_keys for p in self.layout.pictures)
        fetch = self._table.fetch if self._table else self._decode
        batches = [fetch(chosen)] if all_alike else [fetch([number]) for number in chosen]
        return {name: [x for batch in batches for x in batch[name]] for name in batches[0]}

    def _decode(self, numbers: Sequence[int]) -> dict[str, np.ndarray]:
        require_unchanged(self._shards)
        records = [self._records[number] for number in numbers]
        for where, payload in records:
            with missing_keys_counted(self._shards), located(*where):
                self.layout.check(parse(payload))
        try:
            batch = decode_batch(self.layout, tf.constant([payload for _, payload in records]))
        except tf.errors.OpError as error:
            parsed = [(where, parse(payload)) for where, payload in records]
            raise explain_records(error, parsed, self.layout) from None
        return {name: values.numpy() for name, values in batch.items()}


def _value(feature: Scalar, record: Record) -> Any:
    dtype, values = record.get(feature.key, (None, ()))
    if not values and feature.default is not None:
        return feature.default.encode() if isinstance(feature.default, str) else feature.default
    return values[0] if len(values) == 1 and dtype == feature.stored[feature.key] else math.nan
