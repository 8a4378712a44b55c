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
        if any(stage.reshuffles for stage in line):
            yield Sound(f"On the examples' numbers, {_EPOCHS} passes did not have one order.")
    elif may_reorder(lab, lab.train) or any(_mixes_epochs(lab, stage) for stage in line):
        return
    elif not has_one_order:
        yield from _frozen_batches(lab, line)
    else:
        yield _frozen_order(lab, line)


def _frozen_batches(lab: Lab, line: list[Stage]) -> Outcomes:
    shuffle = next((stage for stage in line if stage.reshuffles), None)
    if shuffle is None:
        return
    batch = lab.nearest(shuffle, *BATCHING)
    # If they are batched again, these are sequences.
    if batch is None or any(stage.op in BATCHING for stage in lab.train.after(shuffle)):
        return
    message = (
        f"{shuffle.name} comes after {batch.label}, so it only moves whole batches, and every "
        "example keeps its neighbours. If the data is sorted, a batch holds one class."
    )
    cache = next((x for x in shuffle.after(batch) if x.op == "cache"), None)
    if cache:
        fixes = order_fixes.for_cache(lab, cache)
    else:
        fixes = order_fixes.for_shuffling(lab, in_place_of=shuffle)
    yield Finding("shuffle_after_batch", shuffle, message, order_fixes.SHUFFLE, fixes)


def _frozen_order(lab: Lab, line: list[Stage]) -> Finding:
    rule, stage = "fixed_order", lab.train
    cache = next((x for x in line if x.op == "cache"), None)
    shuffles = [x for x in line if x.op == "shuffle" and x.arguments["buffer_size"] != 1]
    frozen = [x for x in shuffles if x.reshuffles]
    if cache and frozen:
        rule, stage = "cache_after_random", cache
        cause = f"cache keeps the order that {frozen[0].label} gave first."
    elif shuffles:
        stage = shuffles[0]
        cause = f"{stage.name} has reshuffle_each_iteration=False, and no shuffle follows it."
    else:
        cause = "Nothing shuffles the examples."
    message = f"{cause} On the examples' numbers, {_EPOCHS} passes had one and the same order."
    is_sure = lab.is_training if shuffles else lab.is_known_training
    if not lab.is_training:
        message += " Is this training data? For validation, that is right."
    elif not is_sure:
        message += " Is that intended? Training usually gains from a new order."
    fixes = order_fixes.for_cache(lab, stage) if cache and frozen else []
    fixes += order_fixes.for_shuffling(lab)
    return Finding(rule, stage, message, order_fixes.SHUFFLE, fixes, not is_sure)


def _mixes_epochs(lab: Lab, stage: Stage) -> bool:
    """Whether it shuffles repeated data, which even one fixed seed puts in ever new orders."""
    return stage.op == "shuffle" and not stage.reshuffles and bool(lab.repeat_before(stage))


def blended_epochs(lab: Lab) -> Outcomes:
    for shuffle in [
        stage for stage in lab.train.walk() if stage.reshuffles or _mixes_epochs(lab, stage)
    ]:
        line = followed_line(lab, shuffle)
        repeat = next((x for x in line if x.op == "repeat" and x.arguments["count"] != 1), None)
        if repeat is None or any(stage.op == "take" for stage in shuffle.after(repeat)):
            continue
        if lab.count(shuffle.inputs[0]) in (0, 1):
            continue
        message = (
            f"repeat comes before {shuffle.name}, so the buffer mixes one epoch with the next. "
            "Some examples come twice before others have come once."
        )
        is_question = _may_be_one_epoch(lab, repeat, shuffle)
        if is_question:
            message += " The buffer fits the copies exactly. Are they meant as one epoch?"
        fixes = [on_both(_repeat_moved, repeat, shuffle)]
        advice = "Call repeat after shuffle."
        yield Finding("repeat_before_shuffle", shuffle, message, advice, fixes, is_question)


def _may_be_one_epoch(lab: Lab, repeat: Stage, shuffle: Stage) -> bool:
    """Whether the buffer fits the copies exactly, and each copy is then augmented."""
    copies = repeat.arguments["count"] * (lab.count(repeat) or 0)
    if copies <= 0 or copies != shuffle.arguments["buffer_size"]:
        return False
    return any(stage.op == "map" and lab.varies(stage) for stage in lab.train.after(repeat))


def _repeat_moved(root: Stage, repeat: Stage, shuffle: Stage) -> Stage:
    return edits.insert_after(root.without([repeat]), shuffle, replace(repeat, spec=None))
