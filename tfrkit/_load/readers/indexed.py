"""A reader that does not parse: an index knows where each record's values lie in the file."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from tfrkit._load.readers.index.array_maker import ArrayMaker
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import Index
from tfrkit._load.readers.index.record_table import RecordTable
from tfrkit._load.readers.joining import cut_apart
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Seeds, in_order
from tfrkit._records.shards import Shard
from tfrkit._util.threads import parallel_map
from tfrkit.layouts import Layout


def indexed(
    numbers: np.ndarray, gather: Gatherer, convert: ArrayMaker, plan: Plan, seeds: Seeds
) -> Pass:
    """Put record numbers in order, gather those records' bytes, and convert them to arrays.

    Args:
        numbers: the numbers of all the records to read.
        gather: given record numbers, copies their bytes out of the memory-mapped files.
        convert: given those bytes, reshapes, decodes and scales them.
    """
    size = plan.batch_size
    # Each call has a fixed overhead here too, so small batches are fetched several at a time.
    # in_order shuffles the numbers for each epoch, and yields that many at once.
    length = size * convert.batches_at_once(plan)
    runs = in_order(numbers, plan, seeds, length)
    # Gathering stays in the caller's thread, so it cannot run while the caller changes the file.
    # Meanwhile the system is told which records come next, in case they are still on the disk.
    gathered = gather.each(runs, ahead=plan.threads != 1)
    # with_crops adds a seed for each record's crop.
    tasks = seeds.with_crops(gathered, length) if convert.crops_at_random else gathered
    # parallel_map is `map` in background threads, with the results in order.
    converted = parallel_map(convert, tasks, convert.workers(plan))
    with closing(gathered), closing(converted):
        for run, arrays in converted:
            for first_number, batch in zip(run[::size], cut_apart(arrays, size), strict=True):
                gather.require_unchanged(first_number)
                yield batch


class IndexedReader(Reader):
    reads_compressed = False
    random_access = True
    joins_batches = True
    always_runs_ops = False

    def __init__(self, shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
        super().__init__(shards, layout, plan)
        self._table = RecordTable(Index(shards, layout))

    def read(self, plan: Plan, seeds: Seeds) -> Pass:
        index = self._table.index
        return indexed(index.chosen, Gatherer(index), self._table.convert, plan, seeds)

    def table(self) -> RecordTable:
        return self._table

    def burst(self) -> int:
        convert = self._table.convert
        return convert.batches_at_once(self.plan) * max(convert.workers(self.plan), 1)
