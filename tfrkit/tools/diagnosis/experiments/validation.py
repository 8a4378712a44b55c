"""What validation data must not do: change its examples, their order or their number."""

import numpy as np

from tfrkit._graphs.stage import BATCHING, Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit.tools.diagnosis import edits, loaders
from tfrkit.tools.diagnosis.experiments import map_graphs
from tfrkit.tools.diagnosis.experiments.epoch_labels import label_index
from tfrkit.tools.diagnosis.experiments.image_measures import digest, first_images
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.miniature import maps_of, watch
from tfrkit.tools.diagnosis.experiments.numbering import Numbering
from tfrkit.tools.diagnosis.experiments.randomness import calls_on_one_element, gets_content
from tfrkit.tools.diagnosis.experiments.split_leaks import for_numbered_split
from tfrkit.tools.diagnosis.rules import (
    Finding,
    Illustration,
    Outcomes,
    on_validation,
)

_EPOCHS = 3


def augmented(lab: Lab, root: Stage) -> Outcomes:
    for stage in [x for x in maps_of(root) if x.number >= 0]:
        is_live = lab.varies(stage)
        if is_live:
            results = calls_on_one_element(lab, stage)
        elif stage.function and map_graphs.draws_in(stage) and gets_content(lab, stage):
            # Its seeds come with the element, so it needs others to show what it does.
            key = "new seeds", stage.function
            reseeded = lab.remembered(key, map_graphs.with_one_new_seed, stage.function)
            results = calls_on_one_element(lab, with_function(stage, reseeded))
        else:
            continue
        different = list({digest(result.values()): result for result in results}.values())
        # A denoiser needs its noise, and one fixed draw of it is sound.
        is_fixed = not is_live or any(later.op == "cache" for later in root.after(stage))
        if len(different) == 1 or (is_fixed and len(watch(lab, root).outputs) > 1):
            continue
        message = (
            f"{stage.name} augments the validation data: one element gave {len(different)} results "
            f"in {len(results)} calls. The score is then not that of the real images."
        )
        # The trial of its removal shows whether the map also scaled the pixels.
        may_go = stage.spec == stage.inputs[0].spec and not stage.loader
        fixes = [on_validation(Stage.without, [stage])] if may_go else []
        advice = "Leave the random steps out of the validation pipeline."
        images = [x for one in different for x in first_images(one, lab.is_batched(stage))[:1]]
        title = "One validation image, in several passes"
        picture = Illustration(title, {"": images}) if images else None
        yield Finding("augmented_validation", stage, message, advice, fixes, picture=picture)
    if source := next((x for x in root.walk() if x.op == "from_generator" and lab.varies(x)), None):
        message = f"{source.name} gave other elements on a second pass. Does it augment or shuffle?"
        advice = "Make the validation generator neither augment nor shuffle."
        yield Finding("augmented_validation", source, message, advice, is_question=True)


def reshuffled(lab: Lab, root: Stage) -> Outcomes:
    numbering = Numbering(lab)
    first, *later = (numbering.epoch(root) for _ in range(_EPOCHS))
    shuffles = [stage for stage in lab.line(root) if stage.reshuffles]
    if shuffles and not all(np.array_equal(first, x) for x in later):
        message = (
            f"{shuffles[0].label} gives the validation data a new order on each pass. The loss is "
            "right, but the results of model.predict do not match labels from another pass."
        )
        advice = "Keep the validation data in one order, or read images and labels in one pass."
        # Images that a model generates are seldom scored in a second pass.
        is_question = label_index(lab, root) is None
        if is_question:
            message += " Do you read the targets in another pass?"
        fixes = [on_validation(_in_order, shuffles), *for_numbered_split(lab, root)]
        yield Finding("shuffled_validation", shuffles[0], message, advice, fixes, is_question)


def _in_order(root: Stage, shuffles: list[Stage]) -> Stage:
    for shuffle in shuffles:
        later = {stage.op for stage in root.after(shuffle) if not stage.loader}
        if later & {"take", "skip"} or later >= {"enumerate", "filter"}:
            raise ValueError("without the shuffle, the split would be another")
        if loaders.is_in(loaders.KERAS, shuffle) and loaders.reads_a_subset(root, shuffle):
            root = loaders.with_arguments(root.without([shuffle]), shuffle, 1, subset="both")
        else:
            root = loaders.without_shuffle(root, shuffle)
    return root


def dropped(lab: Lab, root: Stage) -> Outcomes:
    line = lab.line(root)
    for batch in [x for x in line if x.op in BATCHING and x.arguments.get("drop_remainder")]:
        count, size = lab.count(batch.inputs[0]), batch.arguments["batch_size"]
        if lab.nearest(batch, "repeat") or (count and count < size):
            continue
        fixes = [on_validation(edits.with_arguments, batch, drop_remainder=False)]
        advice = "Keep the last batch of the validation data."
        if count is None:
            message = (
                f"drop_remainder leaves up to {size - 1:,} validation examples unscored. Does "
                f"{size:,} divide their number?"
            )
            yield Finding("dropped_validation", batch, message, advice, fixes, is_question=True)
        elif count % size:
            message = (
                f"drop_remainder leaves the last {count % size:,} of {count:,} examples unscored."
            )
            yield Finding("dropped_validation", batch, message, advice, fixes)
