"""Copies of one example in a batch: does each get a random draw of its own?"""

from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import BATCHING, Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments import map_graphs
from tfrkit.tools.diagnosis.experiments.image_measures import first_images, images_in, thumbnail
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.randomness import (
    calls_on_one_element,
    calls_with,
    only_images_vary,
    own_maps,
)
from tfrkit.tools.diagnosis.rules import (
    Finding,
    Illustration,
    Outcomes,
    Sound,
    on_training,
)

_COPIES = 8


def one_draw_for_a_batch(lab: Lab) -> Outcomes:
    for stage in own_maps(lab.train):
        is_random = map_graphs.draws_in(stage) or lab.varies(stage)
        if not is_random or not _gets_batches(lab, stage) or _mixes_examples(lab, stage):
            continue
        batches = lab.remembered(("copies", stage.function), _copies, lab, stage)
        if len({batch.shape for batch in batches}) != 1:
            continue  # The images of a batch cannot have sizes of their own.
        within, across = _shares_equal(np.stack(batches))
        if across == 1:
            continue
        if within < 1 and within < 1.5 * across + 0.15:
            yield Sound(f"{stage.name} gave copies of one image in a batch different results.")
            continue
        message = (
            f"{stage.name} draws once for a whole batch. Two copies of an image came out the same "
            f"{within:.0%} of the time in one batch, but {across:.0%} in different batches."
        )
        is_keras = any("seed_generator" in x.name for x in map_graphs.variables_in(stage))
        if is_keras:
            message += " Keras's RandomCrop does that by design. Is it enough for you?"
        rows = {f"batch {n + 1}": list(batches[n]) for n in range(3)}
        picture = Illustration("Copies of one image get one draw for each batch", rows)
        advice = "Augment single examples before the batch, or draw once for each image."
        fixes = [on_training(_on_examples, lab, stage)]
        yield Finding("one_draw_per_batch", stage, message, advice, fixes, is_keras, picture)


def _gets_batches(lab: Lab, stage: Stage) -> bool:
    """A clip or a volume looks like a batch, but it is batched later. Its frames share a draw."""
    later = [x for x in lab.train.after(stage) if x.op in (*BATCHING, "unbatch")]
    return lab.is_batched(stage.inputs[0]) and (not later or later[0].op == "unbatch")


def _mixes_examples(lab: Lab, stage: Stage) -> bool:
    """Mixup and CutMix draw once for a batch by design. They change the labels, or merge images."""
    results = calls_on_one_element(lab, stage)
    merges = len(images_in(results[0], True)) < len(images_in(lab.first_input(stage), True))
    return merges or not only_images_vary(results, True)


def _copies(lab: Lab, stage: Stage) -> list[np.ndarray]:
    """Return small copies of the map's images, for batches that hold one example many times."""
    batch = lab.first_input(stage)
    given = images_in(batch, True)
    size = min(map(len, given.values()), default=0)
    if size < 2:
        return []
    copies = {
        name: values[:1].repeat(size, axis=0)
        for name, values in batch.items()
        if name in given or (size > 2 and values.shape[:1] == (size,))  # Two numbers may be a seed.
    }
    batches = [first_images(result, True) for result in calls_with(lab, stage, copies)]
    return [np.stack([thumbnail(image, 64) for image in images[:_COPIES]]) for images in batches]


def _shares_equal(batches: np.ndarray) -> tuple[float, float]:
    """Return how often two images are equal, up to rounding: in one batch, and in two."""
    images = batches.reshape(*batches.shape[:2], -1).astype(np.float32)
    tolerance = 1e-4 * np.ptp(images)

    def share(axis: int) -> float:
        shifts = range(1, images.shape[axis])
        gaps = [np.abs(images - np.roll(images, shift, axis)).max(axis=-1) for shift in shifts]
        return float(np.mean(np.array(gaps) <= tolerance))

    return share(1), share(0)


def _on_examples(root: Stage, lab: Lab, stage: Stage) -> Stage:
    """Call the user's function on each example before the batch."""
    function: Any = stage.function
    examples = lab.inputs(stage).unbatch()
    size = len(first_images(lab.first_input(stage), True))
    moved = with_function(stage, adapter.trace(function.python, examples.element_spec))
    batched = moved.on(examples).batch(size).element_spec
    for new, old in zip(tf.nest.flatten(batched), tf.nest.flatten(stage.spec), strict=True):
        new.shape[1:].assert_is_compatible_with(old.shape[1:])
    before = next(x for x in lab.line(stage)[1:] if x.op != "prefetch")
    if before.op == "batch":
        return edits.insert_before(root.without([stage]), before, moved)
    regrouped = [edits.new("unbatch"), moved, edits.new("batch", batch_size=size)]
    return root.changed(stage.number, lambda x: edits.chained(x.inputs[0], regrouped))
