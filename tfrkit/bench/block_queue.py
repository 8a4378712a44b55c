"""The queue's best case, for the benchmark: it too can read and parse a batch at a time."""

from collections.abc import Iterable, Sequence

from tfrkit import read
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.queue_runners import QueueReader, file_names, watch_for_changes
from tfrkit._load.readers.sampler import Seeds
from tfrkit._records.shards import Shard
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.decode import decode_batch
from tfrkit.layouts import Layout

v1 = tf.compat.v1


def build_block_graph(shards: Sequence[Shard], layout: Layout, plan: Plan, seeds: Seeds) -> Batch:
    """`read_up_to` in place of `read`, a queue of serialized records, one parse for each batch."""
    watch_for_changes(shards)
    reader = v1.TFRecordReader(options=shards[0].compression)
    _, records = reader.read_up_to(file_names(shards, plan, seeds), plan.batch_size)
    settings = {
        "batch_size": plan.batch_size,
        "capacity": plan.queue_capacity,
        "num_threads": plan.queue_threads,
        "enqueue_many": True,
        "allow_smaller_final_batch": not plan.drop_remainder,
    }
    if plan.shuffle:
        records = v1.train.shuffle_batch([records], min_after_dequeue=plan.shuffle, **settings)
    else:
        records = v1.train.batch([records], **settings)
    return decode_batch(layout, records)


class BlockQueueReader(QueueReader):
    def batches(self, shards: Sequence[Shard], plan: Plan, seeds: Seeds) -> Iterable[Batch]:
        return read.graph(lambda: build_block_graph(shards, self.layout, plan, seeds), timeout=None)
