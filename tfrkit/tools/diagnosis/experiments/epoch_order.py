"""Two epochs of the examples' numbers: an order or batches that never change, blended epochs."""

from dataclasses import replace

import numpy as np

from tfrkit._graphs.stage import BATCHING, Stage
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments import order_fixes
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.numbering import (
    Numbering,
    elements_of,
    flat,
    followed_line,
    may_reorder,
    reordered,
)
from tfrkit.tools.diagnosis.rules import Finding, Outcomes, Sound, on_both

_EPOCHS, _LEAST_EXAMPLES = 3, 12


def repeated_order(lab: Lab) -> Outcomes:
    numbers, line = Numbering(lab).of(lab.train).dataset, followed_line(lab, lab.train)
    epochs = [elements_of(lab, numbers) for _ in range(_EPOCHS)]
    if len(flat(epochs[0])) < _LEAST_EXAMPLES:
        return
    has_one_order = all(np.array_equal(flat(epochs[0]), flat(later)) for later in epochs[1:])
    batches = [{frozenset(batch) for batch in epoch} for epoch in epochs]
    has_same_batches = 1 < len(epochs[0]) < len(flat(epochs[0])) and batches[1:] == batches[:-1]
    if not has_one_order and not has_same_batches:
        yield Sound("The order of the examples changes from one epoch to the next.")
    elif may_reorder(lab, lab.train):
        return
    elif not has_one_order:
        yield from _frozen_batches(lab, line, len(epochs[0]))
    else:
        yield _frozen_order(lab, line, len(flat(epochs[0])))


def _frozen_batches(lab: Lab, line: list[Stage], batches: int) -> Outcomes:
    shuffle = next((stage for stage in line if stage.reshuffles), None)
    if shuffle is None:
        return
    batch = lab.nearest(shuffle, *BATCHING)
    # If they are batched again, these are sequences.
    if batch is None or any(stage.op in BATCHING for stage in lab.train.after(shuffle)):
        return
    message = (
        f"{shuffle.name} comes after the batches are made, so it only moves whole batches. Tried "
        f"on the examples' numbers, {_EPOCHS} epochs had the same {batches:,} batches, each with "
        "the same examples. If the data is sorted, a batch holds one class."
    )
    cache = next((x for x in shuffle.after(batch) if x.op == "cache"), None)
    if cache:
        fixes = order_fixes.for_cache(lab, cache)
    else:
        fixes = order_fixes.for_shuffling(lab, in_place_of=shuffle)
    yield Finding("shuffle_after_batch", shuffle, message, fixes)


def _frozen_order(lab: Lab, line: list[Stage], count: int) -> Finding:
    seen = f"Tried on {count:,} examples' numbers, {_EPOCHS} epochs had one and the same order"
    if_training = (
        "" if lab.is_training else " Is this training data? For validation, that is right."
    )
    cache = next((stage for stage in line if stage.op == "cache"), None)
    frozen = [stage for stage in line if stage.reshuffles]
    if cache and frozen:
        message = f"cache keeps the order that {frozen[0].label} gave first. {seen}.{if_training}"
        fixes = order_fixes.for_cache(lab, cache)
        return Finding("cache_after_random", cache, message, fixes, is_question=not lab.is_training)
    fixes = order_fixes.for_shuffling(lab)
    if shuffles := [x for x in line if x.op == "shuffle" and x.arguments["buffer_size"] != 1]:
        message = (
            f"{shuffles[0].name} has reshuffle_each_iteration=False, and no shuffle follows it. "
            f"{seen}.{if_training}"
        )
        return Finding("fixed_order", shuffles[0], message, fixes, is_question=not lab.is_training)
    question = if_training or " Is that intended? Training usually gains from a new order."
    message = f"Nothing shuffles the examples. {seen}.{question}"
    return Finding("fixed_order", lab.train, message, fixes, is_question=True)


def blended_epochs(lab: Lab) -> Outcomes:
    for shuffle in [stage for stage in lab.train.walk() if stage.reshuffles]:
        line = followed_line(lab, shuffle)
        repeat = next((x for x in line if x.op == "repeat" and x.arguments["count"] != 1), None)
        if repeat is None or any(stage.op == "take" for stage in shuffle.after(repeat)):
            continue
        numbers, scale = Numbering(lab).of(shuffle.inputs[0])
        count = len(flat(elements_of(lab, numbers)))
        if count < 2:
            continue
        mixed = reordered(lab, shuffle.with_arguments(seed=0), numbers.repeat(_EPOCHS), scale)
        missed = count - len(np.unique(flat(elements_of(lab, mixed))[:count]))
        message = (
            "repeat comes before shuffle, so the buffer mixes the end of one epoch with the start "
            "of the next. Some examples come twice before others have come once. Tried on "
            f"{count:,} examples' numbers, {missed:,} missed the first epoch."
        )
        is_question = _may_be_one_epoch(lab, repeat, shuffle)
        if is_question:
            message += " The buffer fits the copies exactly. Are they meant as one epoch?"
        fixes = [on_both(_repeat_moved, repeat, shuffle)]
        yield Finding("repeat_before_shuffle", shuffle, message, fixes, is_question=is_question)


def _may_be_one_epoch(lab: Lab, repeat: Stage, shuffle: Stage) -> bool:
    """Whether the buffer fits the copies exactly, and each copy is then augmented."""
    copies = repeat.arguments["count"] * (lab.count(repeat) or 0)
    if copies <= 0 or copies != shuffle.arguments["buffer_size"]:
        return False
    return any(stage.op == "map" and lab.varies(stage) for stage in lab.train.after(repeat))


def _repeat_moved(root: Stage, repeat: Stage, shuffle: Stage) -> Stage:
    return edits.insert_after(root.without([repeat]), shuffle, replace(repeat, spec=None))
