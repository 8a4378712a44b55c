"""How well a pipeline shuffles, and what that costs."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from tfrkit._util.errors import Error, whole_number
from tfrkit.views.canvas import BLUE, GREY, RED, Page, legible, plain, scale
from tfrkit.views.examples import text

_LEFT, _WIDTH, _MOST_DOTS = 110, 760, 20_000


def shuffle_quality(
    order: Any,
    labels: Any,
    *,
    batch_size: int = 32,
    buffer: int | None = None,
    record_bytes: int | None = None,
    decoded_bytes: int | None = None,
    title: str = "The order of arrival",
) -> Figure:
    """Labels as they arrive, each record's place in the file against its arrival, and the cost.

    Args:
        order: the records' numbers in the file, in order of arrival, for one epoch or more.
        labels: each record's label, in file order.
        buffer: with `record_bytes` or `decoded_bytes` (the sizes of one example), draws the
            memory that a shuffle buffer of this many examples takes.
    """
    order, labels = np.asarray(order), np.asarray(labels)
    if labels.ndim != 1 or order.ndim != 1 or not order.size or order.dtype.kind not in "iu":
        raise Error("order must be a list of record numbers, and labels a list of labels.")
    if order.min() < 0 or order.max() >= len(labels):
        raise Error(
            f"order runs from {order.min()} to {order.max()}, but there are {len(labels):,} "
            "labels.",
            cure="Pass one label for each record of the file, and count records from 0.",
        )
    batch_size = min(whole_number("batch_size", batch_size), len(order))
    sizes = {"as serialized records": record_bytes, "decoded": decoded_bytes}
    if (buffer is None) != (record_bytes is None and decoded_bytes is None):
        raise Error("To draw the memory, pass buffer with record_bytes, decoded_bytes or both.")
    costs = {
        name: whole_number("buffer", buffer) * whole_number("An example's bytes", size)
        for name, size in sizes.items()
        if size is not None
    }
    classes, numbers = np.unique(labels, return_inverse=True)
    page = Page(960, 495 if costs else 400, title, *_findings(order, numbers, batch_size))
    _labels(page, numbers[order], classes, batch_size)
    _positions(page.panel(_LEFT, 155, _WIDTH, 190), order, len(labels))
    if costs:
        _memory(
            page.panel(_LEFT, 425, _WIDTH, 58), costs, f"Memory for a shuffle buffer of {buffer:,}"
        )
    return page


def _findings(order: np.ndarray, numbers: np.ndarray, batch_size: int) -> list[str]:
    in_whole_batches = order[: len(order) - len(order) % batch_size]
    batches = np.sort(numbers[in_whole_batches].reshape(-1, batch_size))
    seen = 1 + np.count_nonzero(np.diff(batches), axis=1).mean()
    # The chance that a class is absent from a batch drawn without replacement.
    draws = np.arange(min(batch_size, len(numbers)))
    others = np.maximum(len(numbers) - np.bincount(numbers)[:, None] - draws, 0)
    ideal = (1 - np.prod(others / (len(numbers) - draws), axis=1)).sum()
    findings = [
        f"Classes per batch: {seen:.1f} on average. A full shuffle gives about {ideal:.1f}."
    ]
    if len(order) >= len(numbers):
        missed = len(numbers) - len(np.unique(order[: len(numbers)]))
        findings.append(f"Records missing from the first epoch: {missed:,} of {len(numbers):,}.")
    return findings


def _labels(page: Page, arrived: np.ndarray, classes: np.ndarray, batch_size: int) -> None:
    columns = math.ceil(len(arrived) / batch_size)
    grid = np.ma.masked_all(columns * batch_size, int)
    grid[: len(arrived)] = arrived
    ax = page.panel(_LEFT, 26, _WIDTH, 110)
    ax.imshow(
        grid.reshape(columns, -1).T,
        cmap="viridis",
        vmin=0,
        vmax=max(len(classes) - 1, 1),
        extent=(0, grid.size, batch_size, 0),
        aspect="auto",
        interpolation="nearest",
    )
    ax.set_xlim(0, len(arrived))
    ax.set_axis_off()
    first, last = (legible(text(value), 12) for value in classes[[0, -1]])
    key = (
        f"Labels, from {first} (dark) to {last} (yellow). Each column is a batch of {batch_size:,}."
    )
    ax.text(0, 1.06, key, transform=ax.transAxes, **plain())


def _positions(ax: Axes, order: np.ndarray, count: int) -> None:
    dots = np.random.default_rng(0).permutation(len(order))[:_MOST_DOTS]
    size = 1.5 if len(order) > 500 else 5
    ax.plot(dots, order[dots], "s", markersize=size, markeredgewidth=0, color=BLUE)
    across = "position in the output"
    if count < len(order) <= 20 * count:
        ax.vlines(range(count, len(order), count), 0, count, color=RED, linestyle="--")
        across += " (dashed line: end of an epoch)"
    marks = sorted({0, len(order) // 2, len(order)})
    scale(ax, marks, [0, count], (across, "position in the file"))


def _memory(ax: Axes, costs: dict[str, int], title: str) -> None:
    ax.set(xlim=(0, max(costs.values()) * 1.4), ylim=(1.5, -0.5))
    ax.set_axis_off()
    ax.text(0, -0.7, title, **plain())
    for row, (name, cost) in enumerate(costs.items()):
        ax.add_artist(Rectangle((0, row - 0.4), cost, 0.8, color=GREY))
        ax.text(cost, row, f"  {EngFormatter('B', places=1)(cost)} {name}", va="center", **plain())
