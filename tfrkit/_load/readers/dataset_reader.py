"""How `load` calls `read.tf_data` and `read.batch_first`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tfrkit import read
from tfrkit._load.readers.outer_stages import read_files, read_records
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Seeds
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment import Augmentation
from tfrkit.decode import decode_batch, decode_example


class DatasetReader(Reader):
    """A reader that gives a `tf.data.Dataset`, which `load` iterates in place of calling `read`."""

    function: str
    """The name of the function of `tfrkit.read` that this reader runs."""
    decode: Callable[..., Batch]

    def dataset(self, seeds: Seeds, augment: Augmentation | None = None) -> tf.data.Dataset:
        """Return the batches of one pass."""
        plan = self.plan
        if self.layout.crops_at_random:
            # A crop's seed goes with the record's place in the pass, so the shuffle comes first.
            records = read_records(self.shards, plan, seeds)
            records = tf.data.Dataset.zip(records, seeds.stream("crop"))
            batches = self.batches(records, replace(plan, shuffle=0, epochs=1), seeds)
        else:
            batches = self.batches(read_files(self.shards, plan, seeds), plan, seeds)
        if not augment:
            return batches
        # Each batch has its own seed, so threads cannot change the result.
        batches = tf.data.Dataset.zip(batches, seeds.stream("augment"))
        batches = batches.map(augment, num_parallel_calls=plan.parallel_calls)
        return batches if plan.threads == 1 else batches.prefetch(2)

    def batches(self, records: tf.data.Dataset, plan: Plan, seeds: Seeds) -> tf.data.Dataset:
        """Shuffle, repeat, decode and batch these serialized records."""
        return getattr(read, self.function)(
            records,
            partial(self.decode, self.layout),
            batch_size=plan.batch_size,
            shuffle=plan.shuffle,
            epochs=plan.epochs,
            seed=seeds.of("records"),
            threads=plan.threads,
            drop_remainder=plan.drop_remainder,
        )


class TfDataReader(DatasetReader):
    function, decode = "tf_data", staticmethod(decode_example)


class BatchFirstReader(DatasetReader):
    function, decode = "batch_first", staticmethod(decode_batch)
