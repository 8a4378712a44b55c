"""Feed a model with two inputs."""

from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders
from tfrkit.exercises.comparisons import Case, require_results, take
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import float_photos
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def keras_inputs(batches: tf.data.Dataset) -> tf.data.Dataset:
    def arrange(batch: dict) -> tuple:
        left, right = tf.split(batch["image"], 2, axis=-1)
        return (left, right), batch["label"]

    return batches.map(arrange)


_RESULT = "(left, right), batch"
MISTAKES = [
    KnownMistake(
        "flat tuple",
        "`left` and `right` are not in a tuple of their own. Keras would read these three as "
        "inputs, targets and sample weights",
        {_RESULT: "left, right, batch"},
    ),
    KnownMistake(
        "inputs stacked",
        "`left` and `right` are in a list, such as `tf.split` returns. tf.data stacks a list "
        "into one tensor",
        {_RESULT: "[left, right], batch"},
    ),
    mistakes.channel_axis_lost({"tf.split": "tf.unstack"}),
    KnownMistake(
        "wrong order", "channel 1 comes before channel 0", {_RESULT: "(right, left), batch"}
    ),
]


def _pairs(count: int, height: int, width: int) -> dict[str, np.ndarray]:
    """Every second pair matches."""
    patches = float_photos(count, height, width)[..., :1]
    labels = 1 - np.arange(count) % 2
    partners = patches[(np.arange(count) + 1 - labels) % count]
    return {"image": np.concatenate([patches, partners], axis=-1), "label": labels}


def sample(trial: Trial) -> dict[str, Any]:
    return {"batches": tf.data.Dataset.from_tensor_slices(_pairs(6, 24, 32)).batch(4)}


def judge(trial: Trial) -> None:
    # The hundreds show a value's channel.
    small = (np.arange(6).reshape(2, 1, 3, 1) + np.array([0, 100])).astype(np.float32)
    cases = []
    for arrays, size in (({"image": small, "label": np.array([1, 0])}, 2), (_pairs(11, 20, 14), 3)):
        images, labels = arrays["image"], arrays["label"]
        rows = [slice(start, start + size) for start in range(0, len(labels), size)]
        expected = [((images[x, ..., :1], images[x, ..., 1:]), labels[x]) for x in rows]
        given = f"{describe(arrays)}\nin batches of {size}."
        cases.append(Case(given, [trial.batches(arrays, size)], _only_or_all(expected)))
    require_results(trial, cases, "wrong values", read=_read)


def _read(dataset: Any) -> Any:
    return _only_or_all(take(orders.require_fixed_order(dataset), 5))


def _only_or_all(elements: list[Any]) -> Any:
    """One element is easier to read without the brackets of a list around it."""
    return elements[0] if len(elements) == 1 else elements
