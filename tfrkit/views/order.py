"""How well a pipeline shuffles, and what that costs."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, StrMethodFormatter

from tfrkit.errors import Error, whole_number
from tfrkit.views.canvas import BLUE, GREY, RED, SMALL_SIZE, Page, legible, plain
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
            "labels. Pass one label for each record of the file, and count records from 0."
        )
    batch_size = min(whole_number("batch_size", batch_size), len(order))
    sizes = {"as records": record_bytes, "decoded": decoded_bytes}
    if (buffer is None) != (record_bytes is None and decoded_bytes is None):
        raise Error("To draw the memory, pass buffer with record_bytes, decoded_bytes or both.")
    costs = {
        name: whole_number("buffer", buffer) * whole_number("An example's bytes", size)
        for name, size in sizes.items()
        if size is not None
    }
    classes, numbers = np.unique(labels, return_inverse=True)
    page = Page(960, 400 + 95 * bool(costs), title, *_findings(order, numbers, batch_size))
    _labels(page, numbers[order], classes, batch_size)
    _positions(page.plot(_LEFT, 155, _WIDTH, 190), order, len(labels))
    if costs:
        _memory(page.plot(_LEFT, 425, _WIDTH, 58), costs, f"A buffer of {buffer:,} holds")
    return page


def _findings(order: np.ndarray, numbers: np.ndarray, batch_size: int) -> list[str]:
    batches = np.sort(
        numbers[order[: len(order) // batch_size * batch_size]].reshape(-1, batch_size)
    )
    seen = 1 + np.count_nonzero(np.diff(batches), axis=1).mean()
    # The chance that a class is absent from a batch drawn without replacement.
    draws = np.arange(min(batch_size, len(numbers)))
    others = np.maximum(len(numbers) - np.bincount(numbers)[:, None] - draws, 0)
    ideal = (1 - np.prod(others / (len(numbers) - draws), axis=1)).sum()
    findings = [f"Classes in a batch: {seen:.1f} on average. A perfect shuffle gives {ideal:.1f}."]
    if len(order) >= len(numbers):
        missed = len(numbers) - len(np.unique(order[: len(numbers)]))
        findings.append(f"Records missing from the first epoch: {missed:,} of {len(numbers):,}.")
    return findings


def _labels(page: Page, arrived: np.ndarray, classes: np.ndarray, batch_size: int) -> None:
    columns = -(-len(arrived) // batch_size)
    grid = np.ma.masked_all(columns * batch_size, int)
    grid[: len(arrived)] = arrived
    ax = page.panel(_LEFT, 26, _WIDTH, 110)
    style: dict[str, Any] = {"cmap": colormaps["viridis"], "aspect": "auto"}
    style |= {"vmin": 0, "vmax": max(len(classes) - 1, 1), "interpolation": "nearest"}
    ax.imshow(grid.reshape(columns, -1).T, extent=(0, grid.size, batch_size, 0), **style)
    ax.set(xlim=(0, len(arrived)), xticks=[], yticks=[])
    ax.set_title(f"Labels: each column is a batch of {batch_size:,}", loc="left", y=1, **plain())
    key = page.panel(_LEFT - 26, 26, 14, 110)
    key.imshow(np.arange(len(classes))[:, None], origin="lower", **style)
    ends = sorted({0, len(classes) - 1})
    key.set_yticks(ends, [legible(text(classes[end]), 7) for end in ends], **plain(SMALL_SIZE))
    key.set_xticks([])


def _positions(ax: Axes, order: np.ndarray, count: int) -> None:
    dots = np.random.default_rng(0).permutation(len(order))[:_MOST_DOTS]
    size = 1.5 if len(order) > 500 else 5
    ax.plot(dots, order[dots], "o", markersize=size, markeredgewidth=0, color=BLUE)
    if len(order) // count <= 20:
        ax.vlines(range(count, len(order), count), 0, count, color=RED, linestyle="--")
    ax.set(xlim=(0, len(order)), ylim=(0, count))
    epochs = ", with a dashed line where an epoch should end" if 1 < len(order) / count < 21 else ""
    ax.set_xlabel(f"position on arrival{epochs}", **plain())
    ax.set_ylabel("position in the file", **plain())
    for axis, ticks in ((ax.xaxis, 8), (ax.yaxis, 2)):
        axis.set_major_locator(MaxNLocator(ticks, integer=True))
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _memory(ax: Axes, costs: dict[str, int], title: str) -> None:
    bars = ax.barh(list(costs), list(costs.values()), color=GREY)
    ax.bar_label(bars, list(map(EngFormatter("B", places=1), costs.values())), padding=5, **plain())
    ax.set(xlim=(0, max(costs.values()) * 1.15), xticks=[], frame_on=False)
    ax.invert_yaxis()
    ax.set_title(title, loc="left", y=0.95, **plain())
