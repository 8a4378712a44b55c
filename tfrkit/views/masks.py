"""Masks over their images."""

import math

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tfrkit.layouts import Mask
from tfrkit.views import pixels
from tfrkit.views.canvas import SMALL_SIZE, legend, legible
from tfrkit.views.examples import Examples
from tfrkit.views.galleries import captioned
from tfrkit.views.sheet import SheetRow

# A class has the same colour in every figure: Okabe and Ito's first, then any that differ.
_SAFE = ["#E69F00", "#56B4E9", "#009E73", "#F0E442", "#0072B2", "#D55E00", "#CC79A7"]
_COLOURS = np.array([*map(to_rgb, _SAFE), *colormaps["tab20b"](range(20))[:, :3]], np.float32)
_IN_LEGEND = 12


def draw_masks(examples: Examples) -> Figure:
    rows = [row for feature in examples.images for row in examples.rows(feature)]
    for mask in examples.masks:
        rows += [
            SheetRow(
                [mask.name, pixels.size_text(examples.stored(mask))], coloured(examples.shown(mask))
            ),
            SheetRow([mask.name, f"over {examples.images[0].name}"], overlays(examples, mask)),
        ]
    shown = [classes.ravel() for mask in examples.masks for classes in examples.shown(mask)]
    found = np.unique(np.concatenate(shown))
    classes = found[found != 0]
    notes = ["Class 0 is black in the mask, and transparent in the overlay."]
    if len(classes) > _IN_LEGEND:
        notes.append(f"The legend has the first {_IN_LEGEND} of {len(classes):,} classes.")
    classes = classes[:_IN_LEGEND]
    lines = math.ceil(len(classes) / 4)
    sheet = captioned(examples, "Masks over their images", rows, *notes, below=24 * lines + 8)
    if len(classes):
        ax = sheet.panel(0, sheet.lower_edge, sheet.across, 24 * lines)
        ax.set_axis_off()
        keys = [Patch(color=tuple(colour)) for colour in _colours(classes)]
        # The names go to the label, if there is one, and to the mask otherwise.
        name = str if examples.label else examples.class_name
        names = [legible(name(int(value)), 12) for value in classes]
        legend(ax, keys, names, SMALL_SIZE, loc="center", ncols=4)
    return sheet


def overlays(examples: Examples, mask: Mask) -> list[np.ndarray]:
    """The first image in grey, tinted with each pixel's class."""
    tinted = []
    for image, classes in zip(
        examples.shown(examples.images[0]), examples.shown(mask), strict=True
    ):
        down = np.arange(image.shape[0]) * classes.shape[0] // image.shape[0]
        across = np.arange(image.shape[1]) * classes.shape[1] // image.shape[1]
        classes = classes[down][:, across]
        grey = pixels.grey(image)
        tinted.append(np.where(classes != 0, 0.45 * grey + 0.55 * _colours(classes[..., 0]), grey))
    return tinted


def coloured(masks: list[np.ndarray]) -> list[np.ndarray]:
    return [np.where(x == 0, 0, _colours(x[..., 0])) for x in masks]


def _colours(classes: np.ndarray) -> np.ndarray:
    return _COLOURS[(classes.astype(np.int64) - 1) % len(_COLOURS)]
