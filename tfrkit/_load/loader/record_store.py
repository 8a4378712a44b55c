"""Records by number, decoded for looking at. Unlike those of a batch, they may differ in size."""

import math
import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from tfrkit._load.loader.checks import fit_layout
from tfrkit._load.readers.failures import explain_records
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import Index
from tfrkit._load.readers.index.record_table import RecordTable
from tfrkit._records.example import Record, parse, parse_any
from tfrkit._records.shards import Shard, located_payloads, missing_keys_counted, require_unchanged
from tfrkit._util.errors import Error, Location, located
from tfrkit._util.tensorflow import tf
from tfrkit.decode import decode_batch
from tfrkit.layouts import Layout, Scalar
from tfrkit.layouts.packing import unpacked

MOST_BYTES = 2**28
_MOST_BYTES_SEARCHED = 2**30


class RecordStore:
    """Fetches through the index, as `batches.records` does, wherever the files can be indexed.

    Otherwise, or if only the first `most` are wanted, up to `MOST_BYTES` are held in memory.
    With `spread`, those `most` come from all over the files, which may be sorted by class.
    """

    def __init__(
        self, shards: Sequence[Shard], layout: Layout, most: int | None = None, spread: bool = False
    ) -> None:
        self.layout = fit_layout(shards, layout)
        self.is_complete = most is None
        self.is_spread = False
        self._shards = shards
        self._table: RecordTable | None = None
        if most is None and not any(shard.compression for shard in shards):
            with suppress(Error):  # A record does not fit. Fetching that one will say why.
                self._table = RecordTable(Index(shards, self.layout))
                return
        self._records: list[tuple[Location, bytes]] = []
        held = 0
        payloads = self._spread(most) if spread and most else islice(located_payloads(shards), most)
        for where, payload in payloads:
            if held > MOST_BYTES:
                self.is_complete = False
                break
            self._records.append((where, payload))
            held += len(where.path) + len(payload)

    def _spread(self, most: int) -> list[tuple[Location, bytes]]:
        """Sample `most` records. If the data is very large, read only the start of each file."""
        share = (
            _MOST_BYTES_SEARCHED // len(self._shards) // (self._shards[0].record_bytes + 100) + 1
        )
        kept: list[tuple[int, Location, bytes]] = []
        chance = random.Random(0)
        # A reservoir sample. A fixed step could meet the same few classes of a file that cycles.
        for number, (where, payload) in enumerate(located_payloads(self._shards, share)):
            if number < most:
                kept.append((number, where, payload))
            elif (place := chance.randrange(number + 1)) < most:
                kept[place] = (number, where, payload)
                self.is_spread = True
        return [(where, payload) for _, where, payload in sorted(kept)]

    def __len__(self) -> int:
        return len(self._table or self._records)

    def values(self, feature: Scalar) -> list[Any]:
        """Return one scalar of every record, with NaN where a record does not hold it properly."""
        if not self._table:
            return [_value(feature, parse_any(payload)[0]) for _, payload in self._records]
        if feature.dtype != "string" and not feature.lengths:
            return self._table.index.columns[feature.key].tolist()
        gather = Gatherer(Index(self._shards, Layout([feature])))
        return [_value(feature, gather.record(number)) for number in range(len(self))]

    def fetch(self, numbers: Iterable[int] | None = None) -> dict[str, list[Any]]:
        """Return a list of arrays for each entry, for these records or by default for all."""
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
    if feature.packed:
        with suppress(Error, IndexError, TypeError, ValueError):
            return unpacked(values[0], feature.packed).item()
        return math.nan
    if not values and feature.default is not None:
        return feature.default.encode() if isinstance(feature.default, str) else feature.default
    return values[0] if len(values) == 1 and dtype == feature.stored[feature.key] else math.nan
