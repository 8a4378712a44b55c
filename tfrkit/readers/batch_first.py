"""`tf.data` with two lines swapped."""

from functools import partial

from tfrkit._tensorflow import tf
from tfrkit.decode import decode_batch
from tfrkit.layouts import Layout
from tfrkit.readers.dataset_reader import DatasetReader
from tfrkit.readers.plan import Plan


def batch_first(records: tf.data.Dataset, layout: Layout, plan: Plan) -> tf.data.Dataset:
    """Batch the serialized records, then parse each batch with one op."""
    batches = records.batch(plan.batch_size, drop_remainder=plan.drop_remainder)
    # Each call of map has a fixed overhead, which a whole batch now shares.
    batches = batches.map(partial(decode_batch, layout), num_parallel_calls=plan.parallel_calls)
    if plan.augment:  # Each batch has its own seed, so threads cannot change the result.
        batches = tf.data.Dataset.zip(batches, plan.seeds()).map(plan.augment, plan.parallel_calls)
    return batches if plan.threads == 1 else batches.prefetch(2)


class BatchFirstReader(DatasetReader):
    pipeline = staticmethod(batch_first)
    parses_batches = True
