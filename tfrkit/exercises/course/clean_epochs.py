"""Keep the epochs apart."""

from functools import partial
from itertools import pairwise
from typing import Any

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders
from tfrkit.exercises.trials import Trial


def clean_epochs(records: tf.data.Dataset, count: int, epochs: int) -> tf.data.Dataset:
    return records.shuffle(count).repeat(epochs)


_ANSWER = "shuffle(count).repeat(epochs)"
MISTAKES = [
    mistakes.repeat_before_shuffle({_ANSWER: "repeat(epochs).shuffle(count)"}),
    mistakes.not_shuffled({".shuffle(count)": ""}),
    mistakes.small_buffer({"shuffle(count)": "shuffle(3)"}, {"shuffle(count)": "shuffle(1000)"}),
    mistakes.cached_order({".repeat": ".cache().repeat"}),
    mistakes.fixed_order({"shuffle(count)": "shuffle(count, reshuffle_each_iteration=False)"}),
]


def sample(trial: Trial) -> dict[str, Any]:
    return {"records": tf.data.Dataset.range(5), "count": 5, "epochs": 3}


def judge(trial: Trial) -> None:
    _judge(trial, 14, 3)
    _judge(trial, 600, 2)


def _judge(trial: Trial, count: int, epochs: int) -> None:
    trial.case(
        f"`records` holds the numbers 0 to {count - 1}, and `epochs` is {epochs}.",
        f"All {count} numbers, {epochs} times over, and each time in a new random order.",
    )

    def build(count: int) -> tf.data.Dataset:
        return trial.call(tf.data.Dataset.range(count), count, epochs)

    read = partial(orders.read_numbers, count=count * epochs, batched=False)
    dataset = trial.call(trial.numbers(count), count, epochs)
    records = read(dataset)
    orders.require_each(records, count, epochs)
    orders.require_separate_epochs(dataset, records, count)
    orders.require_full_shuffle(dataset, count, read, build)
    for one, other in pairwise(orders.joined(records).reshape(epochs, count)):
        orders.require_new_order(dataset, one, other)
