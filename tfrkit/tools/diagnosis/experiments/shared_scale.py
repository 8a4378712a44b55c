"""Two colours sent through the training and the validation pipeline: do they come out alike?

Real images would not tell, since those of the two datasets differ, and some are augmented.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments.image_measures import pattern, range_of
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.miniature import maps_of, watch
from tfrkit.tools.diagnosis.experiments.pixel_ranges import are_faint, range_text
from tfrkit.tools.diagnosis.rules import Finding, Illustration, Outcomes, Sound, on_validation

_TINT = 0.125


def _two_colours(image: np.ndarray) -> np.ndarray:
    """Paint a dark and a light blue, in the range that the image seems to be stored in."""
    if image.min() < -0.05:
        low, high = -1, 1
    else:
        low, high = 0, (256 if image.dtype.kind in "iu" or image.max() > 2 else 1)
    shares = np.where(pattern(*image.shape[:2], 2), 0.75, 0.25)[..., None]
    if image.shape[-1] == 3:
        shares = shares + np.array([-_TINT, 0, _TINT])
    return np.broadcast_to(low + shares * (high - low), image.shape)


def _measured(lab: Lab, root: Stage) -> np.ndarray:
    """Return a row for each painted image: its dark value, its light one, and blue less red."""
    rows = []
    for image in watch(lab, root, _two_colours).images:
        values = image.astype(float)
        dark, light = np.percentile(values.mean(axis=-1), [35, 80])
        rows.append([dark, light, np.median(values[..., -1] - values[..., 0])])
    return np.array(rows)


def ranges_of_both(lab: Lab, validation: Stage) -> Outcomes:
    real = [watch(lab, root).images for root in lab.roots]
    if not all(real) or any(map(are_faint, real)):
        return
    trained = _measured(lab, lab.train)
    usual, held_out = np.median(trained, axis=0), np.median(_measured(lab, validation), axis=0)
    lowest, highest = np.percentile(trained, [10, 90], axis=0)
    gaps = np.maximum(lowest - held_out, held_out - highest)
    contrast = min(np.ptp(usual[:2]), np.ptp(held_out[:2]))
    ends = np.array([range_of(images) for images in real])
    real_gap = np.abs(ends[0] - ends[1]).max() / (np.ptp(ends, axis=1).min() or 1)
    if gaps[:2].max() > 0.4 * contrast and real_gap > 0.2:
        message = (
            f"In a sample, the training pixels ran from {range_text(real[0])}, but the validation "
            f"pixels from {range_text(real[1])}."
        )
    elif gaps[2] > 0.5 * contrast and usual[2] * held_out[2] < 0:
        message = (
            "The channels are in different orders, such as RGB and BGR. For one colour, the last "
            f"less the first is {usual[2]:.3g} in training, but {held_out[2]:.3g} here."
        )
    else:
        if np.abs(usual - held_out).max() < 0.05 * contrast:
            yield Sound("The maps of both datasets gave two test colours about the same values.")
        return
    rows = {"train": real[0], "validation": real[1]}
    scales = dict.fromkeys(rows, range_of(real[0]))
    picture = Illustration("Both, on the scale of the training images", rows, scales)
    advice = "Prepare the validation images like the training images, without the random steps."
    # The fix may be to call one of the training maps that are not random on both datasets.
    used = [stage.python for stage in maps_of(validation)]
    own = [x for x in maps_of(lab.train) if not x.loader and not lab.varies(x)]
    fixes = [on_validation(_with_map, lab, x) for x in reversed(own) if x.python not in used]
    yield Finding("validation_scaling", validation, message, advice, fixes, picture=picture)


def _with_map(root: Stage, lab: Lab, stage: Stage) -> Stage:
    """Add a copy of another pipeline's map, as late as its elements fit, but not in a loader."""
    function: Any = stage.function
    line = [x for x in lab.line(root) if x.op != "prefetch" or x.loader]
    place = next((x for x in line if lab.is_batched(x) == lab.is_batched(stage)), line[0])
    if any(later.loader for later in root.after(place)):
        place = line[0]
    copy = with_function(stage, adapter.trace(function.python, place.spec))
    return edits.insert_after(root, place, replace(copy, number=edits.new("map").number))
