"""Shuffle sorted digits."""

from functools import partial

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders
from tfrkit.exercises.trials import Trial


def mix_digits(records: tf.data.Dataset, count: int, batch_size: int) -> tf.data.Dataset:
    return records.shuffle(count).batch(batch_size)


MISTAKES = [
    mistakes.not_shuffled({".shuffle(count)": ""}),
    mistakes.small_buffer(
        {"shuffle(count)": "shuffle(batch_size)"}, {"shuffle(count)": "shuffle(1000)"}
    ),
    mistakes.shuffled_after_batching(
        {"shuffle(count).batch(batch_size)": "batch(batch_size).shuffle(count)"}
    ),
    mistakes.dropped_remainder({"batch(batch_size)": "batch(batch_size, True)"}),
    mistakes.not_batched({".batch(batch_size)": ""}),
]


def judge(trial: Trial) -> None:
    _judge(trial, 23, 5)
    _judge(trial, 3000, 32)


def _judge(trial: Trial, count: int, size: int) -> None:
    trial.case(
        f"`records` holds the numbers 0 to {count - 1:,}, and `batch_size` is {size}.",
        f"Each number once, in random order, in batches of {size} and one of {count % size}.",
    )

    def build(count: int) -> tf.data.Dataset:
        return trial.call(tf.data.Dataset.range(count), count, size)

    read = partial(orders.read_numbers, count=count, batched=True)
    dataset = trial.call(trial.numbers(count), count, size)
    batches = read(dataset)
    orders.require_each(batches, count)
    orders.require_full_shuffle(dataset, count, read, build)
    # A second shuffle, of the batches, may move the short one.
    orders.require_batch_size(sorted(batches, key=len, reverse=True), size)
