"""Keeping `tf.distribute`'s automatic sharding from repeating or losing records.

Each worker builds the same dataset, and TensorFlow leaves it some of the files (the policy FILE) or
every n-th batch (DATA). DATA is right only if all workers have the same order. Left to choose,
TensorFlow falls back on it regardless, and can even apply both.
"""

from typing import TypeAlias

from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._util.tensorflow import tf

Policy: TypeAlias = tf.data.experimental.AutoShardPolicy


def for_distribution(
    dataset: tf.data.Dataset, reader: Reader, plan: Plan, reads_files: bool, has_epochs: bool
) -> tf.data.Dataset:
    """Return the dataset with a policy that gives each record to one worker, or else an error.

    Args:
        reads_files: whether the dataset's own graph reads the files, rather than Python.
        has_epochs: if not, it is only a random stream, and any division of it is right.
    """
    if plan.shard:
        return _with_policy(dataset, Policy.OFF)

    # TensorFlow cannot follow a pipeline back to its files past a stream of seeds.
    has_seeds = plan.seed is not None or plan.augment or reader.layout.crops_at_random
    if has_epochs and reads_files and len(reader.shards) > 1 and not has_seeds:
        files = len(reader.shards)
        message = (
            f"{reader.shards[0].name}: there are more workers than the {files} files, so automatic "
            "sharding would leave some without records. Pass shard=(index, count) to load."
        )
        checked = _for_at_most(files, dataset.take(0), message).concatenate(dataset)
        return _standing_for(dataset, checked)

    # No seed fixes the order of a service, or of a queue that shuffles or has several threads.
    is_racing_queue = not reader.keeps_order and (plan.shuffle or plan.queue_threads > 1)
    follows_seed = not plan.service and not is_racing_queue
    has_one_order = follows_seed and (plan.seed is not None or not plan.shuffle)
    if has_one_order or not has_epochs:
        return _with_policy(dataset, Policy.DATA)
    message = (
        f"{reader.shards[0].name}: each worker reads these records in its own order, so automatic "
        "sharding would repeat some and lose others. Pass shard=(index, count) to load"
    )
    message += ", or the same seed= on every worker." if follows_seed else "."
    return _standing_for(dataset, _for_at_most(1, dataset, message))


def _with_policy(dataset: tf.data.Dataset, policy: Policy) -> tf.data.Dataset:
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    return dataset.with_options(options)


def _standing_for(dataset: tf.data.Dataset, checked: tf.data.Dataset) -> tf.data.Dataset:
    checked.tfrkit_stages = lambda: dataset  # For `diagnose` to look at.
    return _with_policy(checked.with_options(dataset.options()), Policy.FILE)


def _for_at_most(workers: int, dataset: tf.data.Dataset, message: str) -> tf.data.Dataset:
    """Return the same batches, but fail with `message` if they are divided among more workers.

    Before the batches come some numbers that TensorFlow takes for a list of files, because the
    function after them has a file reader. If it deals them out to n workers, they are n apart.
    """

    @tf.autograph.experimental.do_not_convert
    def as_a_file(number: tf.Tensor) -> tf.data.Dataset:
        nothing = tf.data.TFRecordDataset("").map(lambda _: number).take(0)
        return tf.data.Dataset.from_tensors(number).concatenate(nothing)

    @tf.autograph.experimental.do_not_convert
    def if_few_enough(numbers: tf.Tensor) -> tf.data.Dataset:
        are_few = numbers[1] - numbers[0] <= workers
        with tf.control_dependencies([tf.raw_ops.Assert(condition=are_few, data=[message])]):
            return dataset.take(-1)

    numbers = tf.data.Dataset.range(2**30).flat_map(as_a_file).take(2).batch(2)
    return numbers.flat_map(if_few_enough)
