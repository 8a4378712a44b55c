"""One element through a map many times: is the image flipped, while its boxes stay?"""

import re

import numpy as np

from tfrkit._util.arrays import turned
from tfrkit.tools.diagnosis.experiments.image_measures import first_images, images_in
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.randomness import (
    calls_on_one_element,
    only_images_vary,
    own_maps,
)
from tfrkit.tools.diagnosis.rules import Finding, Illustration, Outcomes

_NAME_OF_PLACES = re.compile("box|keypoint|landmark", re.IGNORECASE)


def boxes_left_behind(lab: Lab) -> Outcomes:
    for stage in [x for x in own_maps(lab.train) if lab.varies(x)]:
        is_batched = lab.is_batched(stage)
        if not any(_may_be_places(*entry) for entry in lab.first_element(lab.train).items()):
            return
        results = calls_on_one_element(lab, stage)
        images = images_in(results[0], is_batched)
        names = [x for x in results[0] if x not in images and _may_be_places(x, results[0][x])]
        # If anything else changes, it may be telling a later map how to move the boxes.
        if not images or not names or not only_images_vary(results, is_batched):
            continue
        first, *later = (first_images(result, is_batched)[0] for result in results)
        moved = [image for image in later if _is_turned(first, image)]
        if not moved:
            continue
        message = (
            f"{stage.name} flipped or turned one image in {len(moved)} of {len(later)} calls, but "
            f"{names[0]} never changed."
        )
        is_one_row = results[0][names[0]].ndim < 2 + is_batched
        is_question = is_one_row and not _NAME_OF_PLACES.search(names[0])
        if is_question:
            message += " Are those a box's coordinates?"
        picture = Illustration("These images have the same boxes", {"": [first, *moved]})
        advice = "Move the boxes with the image, by the same draw."
        yield Finding("misaligned_target", stage, message, advice, (), is_question, picture)


def _may_be_places(name: str, values: np.ndarray) -> bool:
    if values.dtype.kind not in "iuf" or values.size < 2 or values.ndim > 3:
        return False
    are_four = values.shape[-1] == 4 and not np.allclose(values.sum(axis=-1), 1)
    return bool(_NAME_OF_PLACES.search(name)) or (are_four and not np.isin(values, (0, 1)).all())


def _is_turned(one: np.ndarray, other: np.ndarray) -> bool:
    """A sky looks the same when it is flipped, so the gaps are compared, and not the likeness."""
    smallest = min(_gap(one, version) for version in turned(other))
    return smallest < 0.4 and smallest < _gap(one, other) / 2 - 0.02


def _gap(one: np.ndarray, other: np.ndarray) -> float:
    """Return how much two images differ, apart from each channel's brightness and contrast."""
    if one.shape != other.shape:
        return np.inf
    standardised = []
    for image in (one, other):
        values = image.astype(np.float32)
        standardised.append((values - values.mean(axis=(0, 1))) / (values.std(axis=(0, 1)) + 1e-6))
    return float(np.sqrt(np.mean((standardised[0] - standardised[1]) ** 2)))
