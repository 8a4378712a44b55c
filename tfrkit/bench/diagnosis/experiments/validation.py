"""What validation data must not do: change its examples, their order or their number."""

from typing import Any

import numpy as np

from tfrkit.bench.diagnosis import adapter, loaders
from tfrkit.bench.diagnosis.experiments import stand_ins
from tfrkit.bench.diagnosis.experiments.lab import Lab, entries
from tfrkit.bench.diagnosis.experiments.miniature import images_in, maps_of, watch
from tfrkit.bench.diagnosis.experiments.numbering import Numbering, flat, may_reorder
from tfrkit.bench.diagnosis.experiments.outcomes import (
    Fix,
    Mistake,
    Outcomes,
    Rewrite,
    Sound,
    on_both,
)
from tfrkit.bench.diagnosis.experiments.randomness import input_of, results_of_one_element
from tfrkit.bench.diagnosis.pipeline import BATCHING, Stage
from tfrkit.bench.diagnosis.rules import Picture, Strip

_EPOCHS, _SHOWN = 3, 5
_PREDICT = (
    "The loss is right, but the results of model.predict do not match labels that are read in "
    "another pass, as for a confusion matrix."
)


def augmented(lab: Lab) -> Outcomes:
    if (root := lab.validation) is None:
        return
    for stage in maps_of(root):
        is_live = lab.varies(stage)
        if stage.number < 0 or (not is_live and not stand_ins.draws_in(stage)):
            continue
        function: Any = stage.function
        if not is_live:  # Its seeds come with the element, so it needs others to show what it does.
            if not lab.has_content(input_of(lab, stage)):
                continue
            function = lab.remembered(
                ("seeds", function), lambda f=function: stand_ins.with_one_new_seed(f)
            )
        if (results := results_of_one_element(lab, stage, function)) == 1:
            continue
        message = f"{stage.name} augments the validation data: one element gave {results} results."
        # A denoiser needs its noise, and a fixed draw of it is sound.
        has_image_targets = len(watch(lab, root).outputs) > 1
        if has_image_targets and (not is_live or any(x.op == "cache" for x in root.after(stage))):
            continue
        message += " The score is then noisy, and not that of real images."
        fixes = [_only_in_training(lab, stage)]
        picture = _variants(lab, stage, function)
        yield Mistake(
            "augmented_validation",
            stage,
            message,
            fixes,
            Rewrite("without its random steps"),
            picture=picture,
        )
        return
    if source := next((x for x in root.walk() if x.op == "from_generator" and lab.varies(x)), None):
        message = f"{source.name} gave other elements on a second pass. Does it augment or shuffle?"
        yield Mistake("augmented_validation", source, message, (), "do neither", is_question=True)
    else:
        yield Sound("The validation data is not augmented.")


def _only_in_training(lab: Lab, stage: Stage) -> Fix:
    """Remove the map, if it changes neither the form of the elements nor the scale of the pixels."""

    def fix(root: Stage, is_validation: bool) -> Stage:
        if stage.spec != stage.inputs[0].spec or stage.loader:
            raise ValueError("the map does more than augment")
        return root.without([stage]) if is_validation else root

    return fix


def _variants(lab: Lab, stage: Stage, function: Any) -> Picture | None:
    one = lab.sample(input_of(lab, stage)).dataset.take(1).repeat(_SHOWN)
    results = lab.read(adapter.with_function(stage, function).on(one), _SHOWN).elements
    found = [images_in(entries(stage.spec, x), lab.is_batched(stage)) for x in results]
    images = [next(iter(x.values()))[0] for x in found if x]
    return (
        Picture("One validation image, in several passes", [Strip("", images)]) if images else None
    )


def reshuffled(lab: Lab) -> Outcomes:
    if (root := lab.validation) is None:
        return
    numbering = Numbering(lab)
    first, *later = (flat(numbering.epoch(root)) for _ in range(_EPOCHS))
    moved = max(int(np.sum(first[: len(x)] != x[: len(first)])) for x in later)
    shuffles = [stage for stage in lab.line(root) if stage.reshuffles]
    if moved and shuffles:
        message = (
            f"{shuffles[0].label} gives the validation data a new order on each pass: tried on "
            f"{len(first):,} examples' numbers, {moved:,} changed their place. {_PREDICT}"
        )
        by_hand = "read the images and their labels in one pass, and predict batch by batch"
        yield Mistake("shuffled_validation", shuffles[0], message, [_in_order(shuffles)], by_hand)
    elif not moved and not may_reorder(lab, root):
        yield Sound("The validation data keeps its order.")


def _in_order(shuffles: list[Stage]) -> Fix:
    def fix(root: Stage, is_validation: bool) -> Stage:
        for shuffle in shuffles if is_validation else []:
            if any(
                stage.op in ("take", "skip") and not stage.loader for stage in root.after(shuffle)
            ):
                raise ValueError("without the shuffle, the split would be another")
            if loaders.is_in(loaders.KERAS, shuffle) and loaders.reads_a_subset(root, shuffle):
                root = loaders.with_arguments(root.without([shuffle]), shuffle, 1, subset="both")
            else:
                root = loaders.without_shuffle(root, shuffle)
        return root

    return fix


def dropped(lab: Lab) -> Outcomes:
    if (root := lab.validation) is None:
        return
    line = lab.line(root)
    for batch in [x for x in line if x.op in BATCHING and x.arguments.get("drop_remainder")]:
        count, size = lab.count(batch.inputs[0]), batch.arguments["batch_size"]
        if any(stage.op == "repeat" for stage in lab.line(batch)) or (count and count < size):
            continue
        fixes = [on_both(Stage.changed, batch.number, _keeping_the_remainder)]
        if count is None:
            message = f"drop_remainder leaves out up to {size - 1:,} examples. Does {size:,} divide their number?"
            yield Mistake("dropped_validation", batch, message, fixes, is_question=True)
        elif count % size:
            message = f"drop_remainder leaves the last {count % size:,} of {count:,} validation examples unscored."
            yield Mistake("dropped_validation", batch, message, fixes)


def _keeping_the_remainder(batch: Stage) -> Stage:
    return batch.with_arguments(drop_remainder=False)
