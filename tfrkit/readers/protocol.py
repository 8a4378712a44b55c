"""What `load` and the benchmark expect of a reader."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

from tfrkit._tensorflow import tf
from tfrkit.layouts import Layout
from tfrkit.readers.index.table import RecordTable
from tfrkit.readers.plan import Pass, Plan
from tfrkit.records.shards import Shard


class Reader(Protocol):
    """Turns files into batches. A subclass needs only `read`: all else has a default.

    Checks, errors that name the record, and copies to a device are `load`'s job, not the reader's.
    """

    reads_compressed: ClassVar[bool] = True
    random_access: ClassVar[bool] = False
    """It has a `table` of all its records, and so shuffles without a buffer."""
    augments: ClassVar[bool] = False
    """It applies `plan.augment` itself. If not, `load` does so after it."""
    runs_in_service: ClassVar[bool] = False
    keeps_order: ClassVar[bool] = True
    """Without a shuffle, it delivers in file order however many threads it has."""
    joins_batches: ClassVar[bool] = False
    """It gives the same order at any batch size, so several batches can be read as one."""
    always_runs_ops: ClassVar[bool] = True
    """If not, it can read some layouts in a forked process, where TensorFlow would hang."""

    shards: Sequence[Shard]
    layout: Layout
    plan: Plan

    def __init__(self, shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
        self.shards, self.layout, self.plan = shards, layout, plan

    def read(self, plan: Plan) -> Pass:
        """`plan` is the reader's own plan, with the seed of this pass."""
        ...

    def dataset(self) -> tf.data.Dataset | None:
        """The same batches from a pipeline that runs without Python, if the reader has one."""
        return None

    def table(self) -> RecordTable | None:
        return None

    def burst(self) -> int:
        """How many batches tend to be finished together. The benchmark times whole bursts."""
        return self.plan.parallel_calls or 1
