"""The usual `tf.data` pipeline."""

from functools import partial

from tfrkit._tensorflow import tf
from tfrkit.decode import decode_example
from tfrkit.layouts import Layout
from tfrkit.readers.dataset_reader import DatasetReader
from tfrkit.readers.plan import Plan


def tf_data(records: tf.data.Dataset, layout: Layout, plan: Plan) -> tf.data.Dataset:
    """Parse each serialized record, then batch the examples."""
    examples = records.map(partial(decode_example, layout), num_parallel_calls=plan.parallel_calls)
    batches = examples.batch(plan.batch_size, drop_remainder=plan.drop_remainder)
    if plan.augment:  # Each batch has its own seed, so threads cannot change the result.
        batches = tf.data.Dataset.zip(batches, plan.seeds()).map(plan.augment, plan.parallel_calls)
    return batches if plan.threads == 1 else batches.prefetch(2)


class TfDataReader(DatasetReader):
    pipeline = staticmethod(tf_data)
    parses_batches = False
