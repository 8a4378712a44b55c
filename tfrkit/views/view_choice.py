"""`show`: the view that fits a batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfrkit._util.errors import Error
from tfrkit.layouts import Layout
from tfrkit.views.classes import MOST_CLASSES, draw_classes
from tfrkit.views.examples import ClassNames, Examples
from tfrkit.views.galleries import draw_gallery
from tfrkit.views.masks import draw_masks
from tfrkit.views.pairs import draw_difference, draw_domains, draw_resolutions
from tfrkit.views.patches import draw_patch_pairs, draw_triplets
from tfrkit.views.plain_batches import is_pipeline
from tfrkit.views.predictions import draw_predictions

View = Callable[[Examples], Figure]


def show(
    batch: Any,
    layout: Layout | None = None,
    *,
    count: int = 6,
    title: str | None = None,
    class_names: ClassNames = None,
    zoom: float = 1,
    predictions: Any = None,
) -> Figure:
    """Draw a batch in the way that fits its layout, with the value range undone.

    A class grid needs a label with at most 20 values. Captions give up to three scalars, and
    channels after the eighth are not drawn.

    Args:
        batch: a dict of tensors or arrays. Or what `tfrkit.load` or a recipe returns, which
            brings its layout: its first batch is drawn. Without a layout it may also be an array,
            a tuple or any pipeline, and a note gives the values of black and white.
        count: how many examples to draw; in a class grid, how many of each class.
        class_names: a list or dict of names for the label's values, or else for a mask's.
        zoom: magnifies the middle of every image.
        predictions: a model's output for this batch, to draw beside the targets: class scores,
            images or mask scores. Or a dict of them, named like their targets.
    """
    if predictions is not None and is_pipeline(batch):
        cause = "predictions belong to one batch, and a new pass would give another."
        raise Error(cause, cure="Pass that batch, and batches.layout.")
    examples = Examples(batch, layout, count, title=title, class_names=class_names, zoom=zoom)
    if predictions is not None:
        return draw_predictions(examples, predictions)
    return view_for(examples)(examples)


def view_for(examples: Examples) -> View:
    """Chosen by what the batch holds, so that a layout of one's own gets the same views."""
    images = examples.images
    shapes = [[picture.shape for picture in examples.stored(image)] for image in images]
    if examples.masks:
        flat = all(examples.stored(mask)[0].shape[2] == 1 for mask in examples.masks)
        return draw_masks if images and flat else draw_gallery
    if examples.has_boxes or (len(images) > 1 and not examples.layout.name):  # Maybe no pair.
        return draw_gallery
    if examples.layout.name == "domains":
        return draw_domains
    if len(images) == 2 and shapes[0][0][2] == shapes[1][0][2]:
        if shapes[0] == shapes[1]:
            return draw_difference
        signs = {tuple(np.sign(np.subtract(a, b))[:2]) for a, b in zip(*shapes, strict=True)}
        return draw_resolutions if signs in ({(1, 1)}, {(-1, -1)}) else draw_gallery
    if len(images) != 1:
        return draw_gallery
    channels, planes = shapes[0][0][2], len(images[0].planes)
    classes = set(examples.scalars[examples.label].tolist()) if examples.label else set()
    if channels == planes == 3:
        return draw_triplets
    if channels == planes == 2 and classes and classes <= {0, 1}:
        return draw_patch_pairs
    discrete = all(not isinstance(value, float) or value.is_integer() for value in classes)
    is_text = any(isinstance(value, bytes | str) for value in classes)
    if is_text and len(classes) == examples.total > 1:  # Captions or names, not classes.
        return draw_gallery
    if channels in (1, 3, 4) and not planes and discrete and 0 < len(classes) <= MOST_CLASSES:
        return draw_classes
    return draw_gallery
