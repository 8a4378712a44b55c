"""What `load` and the benchmark expect of a reader."""

from collections.abc import Sequence
from typing import ClassVar

from tfrkit._load.readers.index.record_table import RecordTable
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.sampler import Seeds
from tfrkit._records.shards import Shard
from tfrkit.layouts import Layout


class Reader:
    """Turns the chosen records of some files into batches. A subclass needs only `read`.

    Checks, augmentation, errors that name the record, and copies to a device are `load`'s job.
    """

    reads_compressed: ClassVar[bool] = True
    random_access: ClassVar[bool] = False
    """Whether it has a `table` of all its records, and so shuffles without a buffer."""
    keeps_order: ClassVar[bool] = True
    """Whether a seed fixes its order, however many threads it has."""
    joins_batches: ClassVar[bool] = False
    """Whether its order is the same at any batch size, so that several can be read as one."""
    always_runs_ops: ClassVar[bool] = True
    """If not, it can read some layouts in a forked process, where TensorFlow would hang."""

    def __init__(self, shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
        self.shards = shards
        self.layout = layout
        self.plan = plan

    def read(self, plan: Plan, seeds: Seeds) -> Pass:
        """Yield the batches of one pass. To join batches, `plan` has a larger batch size."""
        raise NotImplementedError

    def table(self) -> RecordTable | None:
        """Return the records by number, if the reader has random access."""
        return None

    def burst(self) -> int:
        """Return how many batches tend to be finished together. A benchmark times whole bursts."""
        return self.plan.parallel_calls or 1
