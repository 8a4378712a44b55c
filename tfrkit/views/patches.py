"""Grey patches that are stored as channels: triplets, and pairs that match or not."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

from tfrkit._util.errors import Error, counted, whole_number
from tfrkit.layouts import Image, Layout
from tfrkit.views import pixels
from tfrkit.views.canvas import BLUE, RED, legible, plain, scale
from tfrkit.views.examples import Examples
from tfrkit.views.galleries import captioned
from tfrkit.views.sheet import Sheet, SheetRow


def draw_triplets(examples: Examples) -> Figure:
    (feature,) = examples.images
    first, second, third = examples.rows(feature)
    blue, red = [BLUE] * examples.count, [RED] * examples.count
    rows = [first, replace(second, frames=blue), replace(third, frames=red)]
    anchor, *others = feature.planes
    distances = {f"{anchor} to {name}": _distances(examples, i) for i, name in enumerate(others, 1)}
    return _with_histogram(examples, "triplet", rows, distances)


def draw_patch_pairs(examples: Examples) -> Figure:
    matches = examples.scalars[str(examples.label)] == 1
    shown = matches[: examples.count]
    frames = [BLUE if match else RED for match in shown]
    first, second = (replace(row, frames=frames) for row in examples.rows(examples.images[0]))
    captions = examples.captions(["match" if match else "no match" for match in shown])
    distances = _distances(examples, 1)
    groups = {"match": distances[matches], "no match": distances[~matches]}
    rows = [replace(first, captions=captions), second]
    return _with_histogram(examples, "pair", rows, groups)


def _distances(examples: Examples, plane: int) -> np.ndarray:
    (feature,) = examples.images
    patches = (pixels.in_range(x, feature.value_range) for x in examples.stored(feature))
    return np.array([np.sqrt(np.mean((x[..., 0] - x[..., plane]) ** 2)) for x in patches])


def _with_histogram(
    examples: Examples, kind: str, rows: list[SheetRow], groups: dict[str, np.ndarray]
) -> Figure:
    note = f"Histogram: pixel distances within {counted(examples.total, kind)}"
    if examples.count < examples.total:
        note += f", including the {examples.count:,} shown"
    sheet = captioned(examples, f"{kind.capitalize()}s of patches", rows, f"{note}.", below=195)
    ax = sheet.panel(100, sheet.lower_edge + 12, sheet.across - 135, 125)
    marks = [0, 0.2, 0.4, 0.6]
    if any((distances > 0.6).any() for distances in groups.values()):
        marks += [0.8, 1]
    edges, tallest = np.linspace(0, marks[-1], 31), 1
    for (name, values), colour, y in zip(groups.items(), (BLUE, RED), (0.9, 0.72), strict=True):
        counts = np.histogram(values, edges)[0]
        tallest = max(tallest, int(counts.max()))
        ax.add_artist(StepPatch(counts, edges, facecolor=colour, linewidth=0, alpha=0.65))
        label = f"{legible(name, 30)} ({len(values):,})"
        ax.text(1, y, label, transform=ax.transAxes, ha="right", color=colour, **plain())
    across = "RMS pixel distance (0: identical, 1: black vs. white)"
    scale(ax, marks, [0, tallest], (across, f"{kind}s"))
    return sheet


def _mean_value(pictures: list[np.ndarray]) -> float:
    with np.errstate(invalid="ignore"):
        return float(sum(x.sum(dtype=np.float64) for x in pictures) / sum(x.size for x in pictures))


def batch_means(
    batches: Iterable[Any],
    layout: Layout | None = None,
    *,
    count: int = 6,
    title: str = "The mean of each batch",
) -> Figure:
    """The mean image of each of the first `count` batches, under the mean of its values.

    The values are as the batch holds them, so standardised patches come out near 0.
    """
    layout = layout or getattr(batches, "layout", None)
    if not isinstance(batches, Iterable):
        raise Error(f"batch_means takes batches, as from tfrkit.load, not {batches!r}.")
    stream = iter(batches)
    try:
        taken = [Examples(b, layout, 1) for b in islice(stream, whole_number("count", count))]
    finally:
        if stream is not batches and hasattr(stream, "close"):
            stream.close()
    if not taken or not taken[0].images:
        raise Error("batch_means needs at least one batch that holds an image.")
    rows = []
    for feature in taken[0].images:
        first, *rest = taken[0].rows(feature, [_mean_picture(one, feature) for one in taken])
        captions = [
            [f"batch {index}", f"mean {_mean_value(one.stored(feature)):.3f}"]
            for index, one in enumerate(taken)
        ]
        rows += [replace(first, captions=captions), *rest]
    return Sheet(title, rows)


def _mean_picture(examples: Examples, feature: Image) -> np.ndarray:
    pictures = examples.stored(feature)
    if len({picture.shape for picture in pictures}) > 1:
        cause = f'"{feature.name}" has mixed sizes, so it has no mean image.'
        raise Error(cause, cure="Resize it first.")
    return pixels.in_range(np.mean(pictures, axis=0), feature.value_range)
