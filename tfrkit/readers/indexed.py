"""No parsing at all: an index knows where each record's values lie in the file."""

from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np

from tfrkit._util.threads import parallel_map
from tfrkit.layouts import Layout
from tfrkit.readers.index.converter import Converter, with_seeds
from tfrkit.readers.index.gatherer import Gatherer
from tfrkit.readers.index.offsets import Index
from tfrkit.readers.index.table import RecordTable
from tfrkit.readers.partition import record_numbers
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.records.shards import Shard


def indexed(numbers: np.ndarray, gather: Gatherer, convert: Converter, plan: Plan) -> Pass:
    """Choose record numbers, gather those records' bytes, and convert them to arrays.

    Args:
        numbers: the numbers of all the records to read.
        gather: given record numbers, copies their bytes out of the memory-mapped files.
        convert: given those bytes, reshapes, decodes and scales them.
    """
    size = plan.batch_size
    # Each call has a fixed overhead here too, so small batches are fetched several at a time.
    runs = runs_of_numbers(numbers, plan, size * convert.batches_at_once(plan))
    # Gathering stays in the caller's thread, so it cannot run while the caller changes the file.
    gathered = gather.each(runs)
    if convert.crops_at_random:
        gathered = with_seeds(gathered, plan)  # with_seeds adds a seed for each record's crop.
    # parallel_map is `map` in background threads, with the results in order.
    with closing(parallel_map(convert, gathered, convert.workers(plan))) as converted:
        for run, arrays in converted:
            for start in range(0, len(run), size):
                gather.require_unchanged(run[start])
                yield {name: array[start : start + size] for name, array in arrays.items()}


def runs_of_numbers(numbers: np.ndarray, plan: Plan, length: int) -> Iterator[np.ndarray]:
    """Shuffling the numbers shuffles the whole dataset, with no buffer of records."""
    random = np.random.default_rng(plan.seed_for("records"))
    left = numbers[:0]
    for _ in plan.epoch_numbers():
        left = np.concatenate([left, random.permutation(numbers) if plan.shuffle else numbers])
        while len(left) >= length:
            yield left[:length]
            left = left[length:]
    if plan.drop_remainder:
        left = left[: len(left) - len(left) % plan.batch_size]
    if len(left):
        yield left


class IndexedReader(Reader):
    reads_compressed = False
    random_access = joins_batches = True
    always_runs_ops = False

    def __init__(self, shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
        super().__init__(shards, layout, plan)
        index = Index(shards, layout)
        self._table = RecordTable(index, record_numbers(shards, index.firsts, plan))

    def read(self, plan: Plan) -> Pass:
        table = self._table
        return indexed(table.numbers, Gatherer(table.index), table.convert, plan)

    def table(self) -> RecordTable:
        return self._table

    def burst(self) -> int:
        convert = self._table.convert
        return convert.batches_at_once(self.plan) * max(convert.workers(self.plan), 1)
