"""Two images to an example: low and high resolution, composite and background, two domains."""

import math
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from PIL.Image import Resampling

from tfrkit.views import pixels
from tfrkit.views.examples import Examples
from tfrkit.views.galleries import captioned
from tfrkit.views.sheet import SheetRow

_WORST = 0.25
_HEAT = {"cmap": "inferno", "vmin": 0, "vmax": _WORST}
_HEAT_NOTE = f"black is 0, and yellow is {_WORST:.0%} of the range or more."
_PARTS = 3


def draw_resolutions(examples: Examples) -> Figure:
    low, high = sorted(examples.images, key=lambda feature: examples.stored(feature)[0].size)
    targets = examples.shown(high)
    guesses = [
        pixels.resized(small, target.shape, Resampling.BICUBIC)
        for small, target in zip(examples.shown(low), targets, strict=True)
    ]
    errors = [guess - target for guess, target in zip(guesses, targets, strict=True)]
    maps = [np.abs(error).mean(axis=-1) for error in errors]
    parts = list(map(_worst_part, maps))

    def zoomed(name: str, pictures: list[np.ndarray]) -> SheetRow:
        cuts = [pixels.drawable(x[part]) for x, part in zip(pictures, parts, strict=True)]
        return SheetRow([name, f"zoom {_PARTS}×"], cuts)

    rows = [
        *examples.rows(low),
        *examples.rows(high),
        SheetRow(["upscaling", "error"], maps, [[psnr(error)] for error in errors], style=_HEAT),
    ]
    notes = [f"Error of bicubic upscaling: {_HEAT_NOTE}"]
    if examples.room is None:  # A widget is short of height, and has a zoom of its own.
        rows += [zoomed("upscaled", guesses), zoomed(high.name, targets)]
        notes.append("The zoom shows the region with the largest error.")
    return captioned(examples, "Low and high resolution", rows, *notes)


def _worst_part(errors: np.ndarray) -> tuple[slice, slice]:
    cuts = []
    for side in errors.shape:
        length = max(side // _PARTS, 1)
        starts = np.linspace(0, side - length, 2 * _PARTS - 1).astype(int)
        cuts.append([slice(start, start + length) for start in starts])
    parts = [(down, across) for down in cuts[0] for across in cuts[1]]
    return max(parts, key=lambda part: errors[part].sum())


def psnr(error: np.ndarray) -> str:
    squared = float(np.mean(error**2))
    return f"PSNR {-10 * math.log10(squared):.1f} dB" if squared > 1e-12 else "no error"


def draw_difference(examples: Examples) -> Figure:
    one, other = examples.images
    maps = [
        np.abs(a - b).mean(axis=-1)
        for a, b in zip(examples.shown(one), examples.shown(other), strict=True)
    ]
    rows = [*examples.rows(one), *examples.rows(other), SheetRow(["difference"], maps, style=_HEAT)]
    title = f"{one.name}, {other.name} and their difference"
    return captioned(examples, title, rows, f"Difference: {_HEAT_NOTE}")


def draw_domains(examples: Examples) -> Figure:
    rows = [
        replace(row, name=[f"domain {row.name[0]}", *row.name[1:]])
        for feature in examples.images
        for row in examples.rows(feature)
    ]
    note = "The rows are read independently: the images in a column are not a pair."
    return captioned(examples, "Two unpaired domains", rows, note)
