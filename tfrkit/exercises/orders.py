"""Requirements on which records a dataset gives, and in what order.

A record is its own number here, so that it can be followed. `noun` is the lesson's word for one.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import stage_facts
from tfrkit.exercises.comparisons import array, take
from tfrkit.exercises.descriptions import describe, first_values, in_sequence
from tfrkit.exercises.verdicts import Wrong
from tfrkit.exercises.watchdog import HUGE_BUFFER

Elements = Sequence[np.ndarray]


def read_numbers(dataset: Any, count: int, *, batched: bool) -> list[np.ndarray]:
    """Return the elements of a dataset that should hold `count` numbers. It may be endless."""
    return require_rank(list(map(array, take(dataset, 3 * count))), batched=batched)


def require_rank(elements: list[np.ndarray], *, batched: bool) -> list[np.ndarray]:
    if any(element.ndim != int(batched) for element in elements):
        ranks = sorted({element.ndim for element in elements})
        kind = {0: "single values", 1: "batches"}.get(ranks[0], "batches of batches")
        raise Wrong("wrong batching", f"Its elements are {kind}: {in_sequence(elements)}", ranks)
    return elements


def joined(elements: Elements) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.int64), *map(np.ravel, elements)])


def require_each(elements: Elements, count: int, epochs: int = 1) -> None:
    """Require every number below `count`, once for each epoch."""
    order, total = joined(elements), count * epochs
    if np.array_equal(np.sort(order), np.arange(count).repeat(epochs)):
        return
    shown = in_sequence(elements)
    if len(order) >= 3 * total:
        found = f"{shown}\nIt goes on for {3 * total:,} records or more, in place of {total:,}."
        raise Wrong("too many records", found, "goes on")
    found = f"{shown}\nThat is {len(order):,} records, {len(np.unique(order)):,} of them different."
    if len(missing := np.setdiff1d(np.arange(count), order)):
        found += f" Missing: {first_values(missing, 8)}"
    measured = len(order), len(np.unique(order))
    if len(order) == total:
        raise Wrong("wrong records", found, measured)
    raise Wrong("too many records" if len(order) > total else "records lost", found, measured)


def require_batch_size(batches: Elements, size: int) -> None:
    """Require full batches, but for the last."""
    sizes = [len(batch) for batch in batches]
    if any(x != size for x in sizes[:-1]) or max(sizes, default=0) > size:
        found = f"{in_sequence(batches)}\nThe sizes of its batches are {describe(sizes)}."
        raise Wrong("wrong batching", found, sizes)


def require_separate_epochs(dataset: tf.data.Dataset, elements: Elements, count: int) -> None:
    for number, epoch in enumerate(joined(elements).reshape(-1, count), 1):
        values, times_seen = np.unique(epoch, return_counts=True)
        if len(values) < count:
            raise Wrong(
                "epochs mixed",
                f"{in_sequence(elements)}\nIn the {count:,} records of epoch {number}, these come "
                f"more than once: {first_values(values[times_seen > 1], 8)}",
                measured=stage_facts.comes_after(dataset, "shuffle", "repeat"),
            )


def require_new_order(dataset: tf.data.Dataset, one: np.ndarray, other: np.ndarray) -> None:
    if np.array_equal(one, other):
        raise Wrong(
            "same order in each epoch",
            f"One epoch:   {first_values(one, 14)}\nThe next:    {first_values(other, 14)}",
            measured=(
                stage_facts.comes_after(dataset, "cache", "shuffle"),
                stage_facts.never_reshuffles(dataset),
            ),
        )


def require_fixed_order(dataset: Any) -> Any:
    """Return the dataset, unless its order is up to its threads, and so could be right by luck."""
    if isinstance(dataset, tf.data.Dataset) and stage_facts.is_unordered(dataset):
        found = "A parallel step has `deterministic=False`, so its elements can come in any order."
        raise Wrong("order not fixed", found)
    return dataset


def require_full_shuffle(
    dataset: tf.data.Dataset,
    count: int,
    read: Callable[[tf.data.Dataset], Elements],
    build: Callable[[int], tf.data.Dataset],
    noun: str = "records",
) -> None:
    """Require that any of `count` records can come first, and that this holds for any count.

    `read` returns a dataset's numbers, and `build` the answer's dataset for another count.
    """
    elements = read(dataset)
    unshuffled = joined(read(stage_facts.without_shuffles(dataset)))[:count]
    if (np.diff(unshuffled) >= 0).all():
        # Only `shuffle` changes the order, so its buffer decides, and no luck is involved.
        require_buffer(dataset, count, in_sequence(elements), noun)
        require_growing_buffer(dataset, build, noun)
    if has_a_pattern(joined(elements)[:count]):
        found = f"{in_sequence(elements)}\nThe order still follows the input's, at least in parts."
        raise Wrong("poorly mixed", found)


def require_buffer(
    dataset: tf.data.Dataset, count: int, shown: str, noun: str = "records", given: str = ""
) -> None:
    buffer = stage_facts.shuffle_buffer(dataset, count)
    if buffer.holds >= count:
        return
    if not buffer.size:
        found = f"No shuffle buffer gets all the {noun}, one by one."
        # Any shuffle that there is gets batches, or else a part of the data.
        measured: Any = [
            stage_facts.gets_batches(x) for x in stage_facts.stages_of(dataset, "shuffle")
        ]
    elif buffer.gets < count:
        found, measured = f"Only {buffer.gets:,} of the {noun} reach a shuffle buffer.", "a part"
    else:
        found = (
            f"The {noun} pass through a shuffle buffer of {buffer.size:,}, so none after the "
            f"first {buffer.size:,} can come first."
        )
        measured = "a small buffer"
    raise Wrong(
        "not fully shuffled",
        f"{shown}\n{found}".strip(),
        measured,
        given=given,
        expected=given and f"Any of the {count:,} {noun} can come first.",
    )


def require_growing_buffer(
    dataset: tf.data.Dataset, build: Callable[[int], tf.data.Dataset], noun: str = "records"
) -> None:
    """Build the dataset for more records than a buffer or a `take` holds. It is never read."""
    limits = [
        stage.arguments["count" if stage.op == "take" else "buffer_size"]
        for stage in stage_facts.stages_of(dataset, "take", "shuffle")
    ]
    count = max([20_000, *(limit + 1 for limit in limits if limit < HUGE_BUFFER)])
    try:
        larger = build(count)
    except tf.errors.OpError:  # The answer parses its file at once, and these records are empty.
        return
    require_buffer(larger, count, "", noun, given=f"{count:,} {noun}, sorted by class.")


def has_a_pattern(values: np.ndarray) -> bool:
    """Whether the values follow their positions, or their neighbours.

    Independent values do so less than once in a million tries.
    """
    with_position = np.corrcoef(values, np.arange(len(values)))[0, 1]
    with_neighbour = np.corrcoef(values[1:], values[:-1])[0, 1]
    return bool(max(abs(with_position), abs(with_neighbour)) > 5.3 / len(values) ** 0.5)
