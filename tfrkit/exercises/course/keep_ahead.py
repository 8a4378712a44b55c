"""Prefetch the next batch."""

from collections.abc import Callable

import numpy as np

from tfrkit._util.errors import counted
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, stage_facts
from tfrkit.exercises.comparisons import same
from tfrkit.exercises.descriptions import in_sequence
from tfrkit.exercises.fixtures import counting, in_batches
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def keep_ahead(records: tf.data.Dataset, prepare: Callable, batch_size: int) -> tf.data.Dataset:
    return records.map(prepare).batch(batch_size).prefetch(2)


_STEPS = ".map(prepare).batch(batch_size).prefetch(2)"
MISTAKES = [
    KnownMistake(
        "no prefetch", "the dataset that you return has no `prefetch`", {".prefetch(2)": ""}
    ),
    KnownMistake(
        "prefetch before map",
        "`prefetch` comes before `map`. Only the steps before it run in the background",
        {_STEPS: ".prefetch(2).map(prepare).batch(batch_size)"},
        {_STEPS: ".batch(batch_size).prefetch(2).map(prepare)"},
    ),
    KnownMistake(
        "prefetch before batch",
        "`prefetch` comes before `batch`, where its elements are single records",
        {_STEPS: ".map(prepare).prefetch(2).batch(batch_size)"},
    ),
    mistakes.dropped_remainder({"batch(batch_size)": "batch(batch_size, True)"}),
]
_PREPARED = 1000


def _prepare(record: tf.Tensor) -> tf.Tensor:
    """adds 1,000"""
    return record + _PREPARED


def judge(trial: Trial) -> None:
    # It counts its calls in a variable, by which its stage can be found.
    prepare, _ = counting(_prepare)
    for count, size in ((10, 4), (23, 7)):
        expected = in_batches(np.arange(count) + _PREPARED, size)
        trial.case(
            f"`records` holds the numbers 0 to {count - 1}, `prepare` adds {_PREPARED:,}, and "
            f"`batch_size` is {size}.",
            f"{in_sequence(expected)}\n{size} records or more are prepared in the background.",
        )
        dataset = trial.call(trial.numbers(count), prepare, size)
        batches = orders.read_numbers(dataset, count, batched=True)
        if not same(np.sort(orders.joined(batches)), orders.joined(expected)):
            raise Wrong("wrong records", in_sequence(batches))
        orders.require_batch_size(batches, size)
        _require_a_batch_ahead(dataset, size)
    size = 1_000_000
    trial.case(f"`batch_size` is {size:,}.", "A whole batch is prepared in the background.")
    _require_a_batch_ahead(trial.call(trial.numbers(10), prepare, size), size)


def _require_a_batch_ahead(dataset: tf.data.Dataset, size: int) -> None:
    """Add up the buffers from `prepare` onwards. A timing would depend on the machine."""
    *_, last = stage_facts.stages_of(dataset)
    ahead = 0
    for stage in (last, *last.before()):
        elements = stage.arguments.get("num_parallel_calls", 0)
        if stage.op == "prefetch":
            elements = stage.arguments["buffer_size"]
        if elements == tf.data.AUTOTUNE:  # It may choose more, but need not.
            elements = 1
        is_one_record = tf.nest.flatten(stage.spec)[0].shape.rank == 0
        ahead += elements * (1 if is_one_record else size)
        if stage.changes_variables:
            break
    if ahead < size:
        raise Wrong(
            "too little read ahead",
            f"The batches are right. Its buffers after `prepare` hold {counted(ahead, 'record')}.",
            measured=[
                (any(x.changes_variables for x in stage.before()), stage_facts.gets_batches(stage))
                for stage in stage_facts.stages_of(dataset, "prefetch")
            ],
        )
