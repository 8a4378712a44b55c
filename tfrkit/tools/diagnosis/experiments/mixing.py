"""Black and white images through mixup or CutMix: do the labels say how much of each is left?"""

from collections.abc import Callable

import numpy as np

from tfrkit._graphs.stage import Stage
from tfrkit.tools.diagnosis.experiments.image_measures import first_images, images_in, thumbnail
from tfrkit.tools.diagnosis.experiments.lab import Element, Lab
from tfrkit.tools.diagnosis.experiments.randomness import calls_with, own_maps
from tfrkit.tools.diagnosis.rules import SHOWN, Finding, Illustration, Outcomes, Sound

_CLOSE, _FAR, _MOST_IN_A_BATCH = 0.1, 0.2, 8


def label_weights(lab: Lab) -> Outcomes:
    for stage in [x for x in own_maps(lab.train) if lab.varies(x) and _mixes_labels(lab, x)]:
        images, weights = lab.remembered(("mixed", stage.function), _mixed, lab, stage)
        shares = np.array([image.mean() for image in images])
        is_mixed = np.abs(shares - 0.5) < 0.49
        # Without weights between 0 and 1, it only changes colours, or leaves the labels by design.
        if not is_mixed.any() or np.all(np.abs(weights - 0.5) > 0.4):
            continue
        gaps = np.abs(shares - weights)
        gap, gap_if_swapped = gaps[is_mixed].mean(), np.abs(1 - shares - weights)[is_mixed].mean()
        if gap < _CLOSE:
            yield Sound(
                f"{stage.name} mixed black and white images, and their labels, in shares that "
                f"were {gap:.0%} apart on average."
            )
        elif gap > _FAR and gap_if_swapped < gap / 2:
            worst = np.argsort(-gaps * is_mixed)[:SHOWN]
            message = (
                f"{stage.name} gives each label the other image's share. Of black and white "
                f"images, it made one that is {shares[worst[0]]:.0%} white, with "
                f"{weights[worst[0]]:.0%} of the white one's label. In {is_mixed.sum()} mixtures "
                f"the two were {gap:.0%} apart on average, and would be {gap_if_swapped:.0%} with "
                "the weights swapped."
            )
            captions = [[f"{shares[i]:.0%} white", f"label: {weights[i]:.0%}"] for i in worst]
            rows, scales = {"": [images[i] for i in worst]}, {"": (0, 1)}
            picture = Illustration("The labels have each other's weights", rows, scales, captions)
            advice = "Swap the weights of the two labels."
            yield Finding("swapped_label_weights", stage, message, advice, picture=picture)


def _parts(element: Element, is_batched: bool) -> tuple[list[str], list[str]]:
    """Return the names of the images, and those of the other entries."""
    images = list(images_in(element, is_batched))
    return images, [name for name in element if name not in images]


def _mixes_labels(lab: Lab, stage: Stage) -> bool:
    """Whether labelled images become one, whose label has weights that add up to 1."""
    is_batched, given = lab.is_batched(stage), lab.first_input(stage)
    if is_batched != lab.is_batched(lab.as_written(stage)[0]):
        return False  # A fix has moved it, and no fix moves one that mixes.
    images, labels = _parts(given, is_batched)
    if not images or len(images) != len(labels) or any(given[x].dtype == object for x in labels):
        return False
    if len(images) == 1 and not is_batched:
        return False
    result = lab.first_element(stage)
    images, labels = _parts(result, is_batched)
    if len(images) != 1 or len(labels) != 1:
        return False
    label = result[labels[0]]
    if label.dtype.kind != "f" or label.ndim != 1 + is_batched or label.shape[-1] < 2:
        return False
    return np.allclose(label.sum(axis=-1), 1, atol=0.01)


def _mixed(lab: Lab, stage: Stage) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the mixtures on a scale from black to white, and the white image's label weights."""
    black, _ = _run(lab, stage, lambda place: 0)
    white, _ = _run(lab, stage, lambda place: 1)
    low, high = (np.mean([image.mean() for image in images]) for images in (black, white))
    if np.isclose(low, high):
        return [], np.zeros(0)
    images, labels = _run(lab, stage, lambda place: place % 2)
    scaled = [(image - low) / (high - low) for image in images]
    return scaled, labels[:, 1] / np.maximum(labels[:, :2].sum(axis=1), 1e-6)


def _run(
    lab: Lab, stage: Stage, class_at: Callable[[int], int]
) -> tuple[list[np.ndarray], np.ndarray]:
    """Call the map on flat images: black ones of class 0, and white ones of class 1."""
    is_batched = lab.is_batched(stage)
    given = {name: values.copy() for name, values in lab.first_input(stage).items()}
    for stream, (image, label) in enumerate(zip(*_parts(given, is_batched), strict=True)):
        colours = given[image].min(), given[image].max()
        images, labels = (given[x] if is_batched else given[x][None] for x in (image, label))
        for place in range(len(images)):
            number = class_at(stream + place)
            images[place] = colours[number]
            is_one_hot = labels[place].size > 1
            labels[place] = np.arange(labels[place].size) == number if is_one_hot else number
    mixtures, weights = [], []
    for found in calls_with(lab, stage, given):
        _, (label,) = _parts(found, is_batched)
        mixtures += [thumbnail(x, 64) for x in first_images(found, is_batched)[:_MOST_IN_A_BATCH]]
        weights += list(np.atleast_2d(found[label])[:_MOST_IN_A_BATCH])
    return mixtures, np.array(weights)
