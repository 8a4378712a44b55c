"""Evaluate each example once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, number, require_results
from tfrkit.exercises.descriptions import in_sequence
from tfrkit.exercises.fixtures import counter, in_batches, no_autograph
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def evaluate(examples: tf.data.Dataset, model: Callable, batch_size: int) -> float:
    right = total = 0
    for inputs, labels in examples.batch(batch_size):
        right += int(tf.math.count_nonzero(model(inputs) == labels))
        total += len(labels)
    return right / total


MISTAKES = [
    mistakes.mean_of_means({"labels))\n": "labels)) / len(labels)\n", "+= len(labels)": "+= 1"}),
    mistakes.dropped_remainder({"batch(batch_size)": "batch(batch_size, True)"}),
    mistakes.first_batch_only({"batch(batch_size)": "batch(batch_size).take(1)"}),
    mistakes.last_batch_only({"+=": "="}),
    KnownMistake(
        "miscounts",
        "every batch is counted as `batch_size` examples, even the short last one",
        {"+= len(labels)": "+= batch_size"},
    ),
    KnownMistake(
        "endless", "the examples are repeated", {"examples.batch": "examples.repeat().batch"}
    ),
]


def sample(trial: Trial) -> dict[str, Any]:
    @no_autograph
    def model(inputs: tf.Tensor) -> tf.Tensor:
        """returns `inputs % 2`, which is right for 7 of these 10 examples"""
        return inputs % 2

    labels = tf.constant([0, 1, 0, 1, 0, 1, 0, 0, 1, 0], tf.int64)
    examples = tf.data.Dataset.from_tensor_slices((tf.range(10, dtype=tf.int64), labels))
    return {"examples": examples, "model": model, "batch_size": 4}


class _Model:
    """It is right on the examples that `right` marks, and notes what it is shown."""

    def __init__(self, right: np.ndarray) -> None:
        self.errors = 1 - right.astype(np.int64)
        self.examples_seen = counter()
        self.largest_batch = counter()

    @no_autograph
    def __call__(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        size = tf.size(inputs, tf.int64)
        self.largest_batch.assign(tf.maximum(self.largest_batch, size))
        is_finite = self.examples_seen.assign_add(size) <= 20 * len(self.errors)
        tf.debugging.Assert(is_finite, ["The model saw every example 20 times, and was stopped."])
        return (inputs + tf.gather(self.errors, inputs)) % 10


def judge(trial: Trial) -> None:
    cases = []
    for count, size, right_from in ((10, 4, 8), (50, 16, 48), (23, 10, 20), (25, 10, 25)):
        # Each way of averaging gives scores of its own, and none gives the same in every case.
        right = (np.arange(count) % 3 == 1) | (np.arange(count) >= right_from)
        marks = in_sequence(in_batches(right.astype(int), size))
        given = f"{count} examples, and `batch_size` is {size}. The model is right (1) on {marks}"
        examples = trial.numbers(count).map(no_autograph(lambda n: (n, n % 10)))
        reason = f"({right.sum()} of {count})"
        cases.append(Case(given, [examples, _Model(right), size], right.mean(), reason))
    require_results(trial, cases, "wrong score", read=number)
    for case in cases:
        _, model, size = case.arguments
        if (largest := int(model.largest_batch)) != size:
            found = f"The score is right, but the model's largest batch had {largest} examples."
            raise Wrong("wrong batching", found, given=case.given, expected=f"Batches of {size}.")
