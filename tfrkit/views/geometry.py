"""Whether the images of an example move together."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import Resampling

from tfrkit._util.arrays import turned
from tfrkit._util.errors import Error, whole_number
from tfrkit.layouts import Layout
from tfrkit.views import pixels
from tfrkit.views.examples import Examples
from tfrkit.views.galleries import captioned
from tfrkit.views.masks import overlays
from tfrkit.views.sheet import Sheet, SheetRow


def eight_ways(
    batch: Any,
    layout: Layout | None = None,
    *,
    index: int = 0,
    title: str = "The eight flips and turns",
) -> Figure:
    """Example `index` as it is and mirrored, each rotated left by 0°, 90°, 180° and 270°."""
    examples = Examples(batch, layout, 1)
    if whole_number("index", index, 0) >= examples.total:
        raise Error(f"index must be below {examples.total}, the batch's length, not {index}.")
    rows, square = [], True
    for feature in examples.layout.pictures:
        picture = examples.picture(feature, index)
        square &= picture.shape[0] == picture.shape[1]
        rows += examples.rows(feature, turned(picture))
    captions = [
        [f"{flip}{90 * turns}°" + (" *" if turns % 2 and not square else "")]
        for flip in ("", "flip, ")
        for turns in range(4)
    ]
    notes = [] if square else ["* changes the shape, so flip_rotate leaves it out."]
    return Sheet(title, [replace(rows[0], captions=captions), *rows[1:]], *notes, cell=96)


def alignment(
    batch: Any, layout: Layout | None = None, *, count: int = 6, title: str | None = None
) -> Figure:
    """Each pair, and one of its images laid over the other: grey where the two agree.

    A pair is two images, two planes of one image, or an image and its mask.
    """
    examples = Examples(batch, layout, count, title=title)
    if not (found := overlay(examples)):
        cause = "alignment needs a pair: two images, two planes, or an image and a mask."
        cure = f"The layout {examples.layout.name!r} has none. Draw it with views.show."
        raise Error(cause, cure=cure)
    rows = [row for feature in examples.layout.pictures for row in examples.rows(feature)]
    return captioned(examples, "Pairs and their overlay", [*rows, found[0]], found[1])


def overlay(examples: Examples) -> tuple[SheetRow, str] | None:
    """The row of overlays and how to read it, if the examples are pairs."""
    images, masks = examples.images, examples.masks
    if len(images) > 1:
        names = images[0].name, images[1].name
        pairs = list(zip(examples.shown(images[0]), examples.shown(images[1]), strict=True))
    elif images and masks and examples.stored(masks[0])[0].shape[2] == 1:
        note = f"Overlay: the colours of {masks[0].name} should follow the outlines in the image."
        return SheetRow(["overlay"], overlays(examples, masks[0])), note
    elif images and len(images[0].planes) > 1 and examples.stored(images[0])[0].shape[2] > 1:
        names = images[0].planes[0], images[0].planes[1]
        pairs = [(x[..., :1], x[..., 1:2]) for x in examples.shown(images[0])]
    else:
        return None
    pictures, captions = [], []
    for pair in pairs:
        # At the coarser size, so that detail which only one of them has does not count.
        size = tuple(np.minimum(pair[0].shape, pair[1].shape))
        one, other = (pixels.resized(pixels.grey(x), size, Resampling.BOX) for x in pair)
        pictures.append(np.concatenate([one, other, one], axis=-1))
        captions.append([f"diff {np.abs(one - other).mean():.1%}"])
    note = f"Overlay: {names[0]} is magenta, {names[1]} is green, a match is grey. "
    note += "Diff is their mean absolute difference."
    return SheetRow(["overlay"], pictures, captions), note
