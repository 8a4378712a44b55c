"""Count the steps of an epoch."""

import math

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, stage_facts
from tfrkit.exercises.comparisons import array, parts, same, take
from tfrkit.exercises.descriptions import in_sequence
from tfrkit.exercises.fixtures import in_batches
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def endless_epochs(examples: tf.data.Dataset, count: int, batch_size: int) -> tuple:
    batches = examples.shuffle(count).batch(batch_size).repeat()
    steps_per_epoch = int(np.ceil(count / batch_size))
    return batches, steps_per_epoch


_EPOCHS = ".shuffle(count).batch(batch_size).repeat()"
_STEPS = "int(np.ceil(count / batch_size))"
MISTAKES = [
    KnownMistake("not endless", "the dataset that you return is not repeated", {".repeat()": ""}),
    KnownMistake(
        "repeat before batch",
        "`repeat` comes before `batch`, so a batch can hold examples of two epochs",
        {_EPOCHS: ".repeat().batch(batch_size)"},
        {_EPOCHS: ".repeat().shuffle(count).batch(batch_size)"},
    ),
    mistakes.repeat_before_shuffle({_EPOCHS: ".batch(batch_size).repeat().shuffle(count)"}),
    mistakes.shuffled_after_batching({_EPOCHS: ".batch(batch_size).shuffle(count).repeat()"}),
    mistakes.dropped_remainder({"batch(batch_size)": "batch(batch_size, True)"}),
    mistakes.not_batched({".batch(batch_size)": ""}),
    KnownMistake(
        "one step too few",
        "the number of steps is rounded down. The short last batch is a step too",
        {_STEPS: "count // batch_size"},
        {_STEPS: "round(count / batch_size)"},
    ),
]
_EPOCHS_READ = 12
_SIZES = (11, 4), (50, 16), (103, 20), (29, 10)


def judge(trial: Trial) -> None:
    for count, size in _SIZES:
        steps = math.ceil(count / size)
        epoch = in_batches(np.arange(count), size)
        trial.case(
            f"`examples` holds the numbers 0 to {count - 1}, and `batch_size` is {size}.",
            f"Epochs like {in_sequence(epoch)}, without end. `steps_per_epoch` is {steps}.",
        )
        result = trial.call(trial.numbers(count), count, size)
        dataset, found_steps = parts(result, "batches", "steps_per_epoch")
        batches = list(map(array, take(dataset, _EPOCHS_READ * steps)))
        orders.require_rank(batches, batched=True)
        if len(batches) < _EPOCHS_READ * steps or not stage_facts.is_endless(dataset):
            length = max(len(batches), int(dataset.cardinality()))
            found = f"{in_sequence(batches)}\nIt ends after {length:,} batches."
            raise Wrong(
                "not endless", found, (length, bool(stage_facts.stages_of(dataset, "repeat")))
            )
        for start in range(0, len(batches), steps):
            _require_epoch(dataset, batches[start : start + steps], epoch, start // steps + 1)
        found_steps = array(found_steps)
        found = f"The batches are right. `steps_per_epoch` is `{found_steps.tolist()!r}`."
        if found_steps.ndim or found_steps.dtype.kind not in "iu":
            raise Wrong("steps not an integer", found)
        if found_steps != steps:
            all_steps = [trial.call(trial.numbers(n), n, each)[1] for n, each in _SIZES]
            raise Wrong("wrong number of steps", found, all_steps)


def _require_epoch(
    dataset: tf.data.Dataset, batches: list[np.ndarray], expected: list[np.ndarray], number: int
) -> None:
    is_whole = same(np.sort(orders.joined(batches)), orders.joined(expected))
    if is_whole and list(map(len, batches)) == list(map(len, expected)):
        return
    raise Wrong(
        "wrong batches in an epoch",
        f"Epoch {number}, of {len(batches)} steps, would be {in_sequence(batches)}",
        measured=(
            sorted({len(batch) for batch in take(dataset, 50)}),
            stage_facts.comes_after(dataset, "batch", "repeat"),
            stage_facts.comes_after(dataset, "repeat", "batch"),
            stage_facts.comes_after(dataset, "shuffle", "batch"),
            stage_facts.comes_after(dataset, "shuffle", "repeat"),
        ),
    )
