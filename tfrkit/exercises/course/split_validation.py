"""Split off a validation set."""

from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, stage_facts
from tfrkit.exercises.comparisons import parts
from tfrkit.exercises.descriptions import first_values
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def split_validation(records: tf.data.Dataset, count: int, held_out: int) -> tuple:
    mixed = records.shuffle(count, seed=0, reshuffle_each_iteration=False)
    return mixed.skip(held_out), mixed.take(held_out)


_SHUFFLE = ".shuffle(count, seed=0, reshuffle_each_iteration=False)"
MISTAKES = [
    KnownMistake(
        "validation leaks",
        "`shuffle` makes a new order each time it is read, so each reading splits another order. "
        "A seed alone does not prevent that",
        {", reshuffle_each_iteration=False": ""},
    ),
    KnownMistake(
        "parts overlap",
        "`validation` is cut from the records of `train`. One must `skip` what the other takes",
        {"skip(held_out)": "take(count - held_out)"},
    ),
    KnownMistake(
        "parts swapped",
        "the part with `held_out` records comes first",
        {"skip(held_out), mixed.take(held_out)": "take(held_out), mixed.skip(held_out)"},
    ),
    KnownMistake(
        "not shuffled",
        "the records are not shuffled before the split",
        {_SHUFFLE: ""},
        {_SHUFFLE: "", "take(held_out)": "take(held_out).shuffle(count)"},
    ),
    mistakes.small_buffer({"shuffle(count": "shuffle(held_out"}, {"shuffle(count": "shuffle(1000"}),
]
_READINGS = 4


def judge(trial: Trial) -> None:
    # A `cache` keeps nothing until it is read to its end, so the order of reading can matter.
    _judge(trial, 24, 10, validation_first=True)
    _judge(trial, 400, 100, validation_first=False)


def _judge(trial: Trial, count: int, held_out: int, *, validation_first: bool) -> None:
    trial.case(
        f"`records` holds the numbers 0 to {count - 1}, and `held_out` is {held_out}.",
        f"`validation` has {held_out} numbers chosen at random, and `train` the other "
        f"{count - held_out}. Each has the same ones on every reading.",
    )

    def split(records: tf.data.Dataset, count: int) -> tuple[Any, ...]:
        return parts(trial.call(records, count, held_out), "train", "validation")

    def read(dataset: tf.data.Dataset) -> np.ndarray:
        return np.sort(orders.joined(orders.read_numbers(dataset, count, batched=False)))

    train, validation = split(trial.numbers(count), count)
    readings = []
    for _ in range(_READINGS):
        if validation_first:
            validated, trained = read(validation), read(train)
        else:
            trained, validated = read(train), read(validation)
        readings.append((trained, validated))
    _require_split(readings, count, held_out, validation)
    chosen = readings[0][1]
    shown = f"`validation`, sorted: {first_values(chosen)}"
    if (np.diff(read(stage_facts.without_shuffles(validation))) == 1).all():
        orders.require_buffer(validation, count, shown)
        orders.require_growing_buffer(validation, lambda n: split(tf.data.Dataset.range(n), n)[1])
    elif len(set(np.diff(chosen))) == 1 or orders.has_a_pattern(np.isin(range(count), chosen)):
        raise Wrong("not random", shown)


def _require_split(
    readings: list[tuple[np.ndarray, np.ndarray]], count: int, held_out: int, validation: Any
) -> None:
    shown = "\n".join(
        f"Reading {number}, sorted: `{name}` is {first_values(part, 16)}"
        for number, reading in enumerate(readings[:2], 1)
        for name, part in zip(("train", "validation"), reading, strict=True)
    )
    for reading in readings:
        sizes = [len(part) for part in reading]
        if sizes != [count - held_out, held_out]:
            raise Wrong(
                "wrong sizes", f"{shown}\nThey have {sizes[0]} and {sizes[1]} records.", sizes
            )
    trained, validated = (np.unique(side) for side in zip(*readings, strict=True))
    if len(both := np.intersect1d(trained, validated)):
        # Either the parts change, or the same records are in both on every reading.
        measured: Any = len(both)
        if len(validated) > held_out:
            measured = "`validation` changes", bool(stage_facts.stages_of(validation, "shuffle"))
        elif len(trained) > count - held_out:
            measured = "only `train` changes"
        raise Wrong(
            "records in both parts",
            f"{shown}\nIn {len(readings)} readings, these came in both: {first_values(both)}",
            measured=(measured, stage_facts.comes_after(validation, "cache", "shuffle")),
        )
    orders.require_each(readings[0], count)
