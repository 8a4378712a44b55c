"""How full a queue was."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfrkit._util.errors import Error, whole_number
from tfrkit.views.canvas import GREY, READER_COLOURS, SMALL_SIZE, Canvas, legible, plain

_BESIDE: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}


def queue_fill(
    runs: Mapping[str, Any],
    capacity: int,
    *,
    min_after_dequeue: int = 0,
    title: str = "Examples waiting in the queue",
) -> Figure:
    """A panel for each named run: a list of (seconds, the queue's `size()` at that time)."""
    try:
        readings = {name: np.asarray(run, float) for name, run in runs.items()}
    except (AttributeError, TypeError, ValueError):
        readings = {}
    if not readings or any(run.shape[1:] != (2,) or not len(run) for run in readings.values()):
        raise Error('runs must be a dict of readings, as in {"slow model": [(seconds, size), …]}.')
    lines = {"capacity": whole_number("capacity", capacity)}
    if whole_number("min_after_dequeue", min_after_dequeue, 0):
        lines["min_after_dequeue"] = min_after_dequeue
    figure = Canvas(max(4.8 * len(readings), 7), 3.8, title)
    for index, (name, run) in enumerate(readings.items(), start=1):
        ax = figure.plot(1, len(readings), index)
        ax.tick_params(labelleft=index == 1)
        ax.plot(*run.T, color=READER_COLOURS["queue"], linewidth=2)
        ax.fill_between(*run.T, color=READER_COLOURS["queue"], alpha=0.2, linewidth=0)
        for (label, level), shift in zip(lines.items(), (4, -16), strict=False):
            ax.axhline(level, color=GREY, linestyle="--", linewidth=1)
            ax.annotate(label, (1, level), (0, shift), ha="right", **_BESIDE, **plain(SMALL_SIZE))
        ax.set_ylim(0, 1.15 * max(capacity, *(run[:, 1].max() for run in readings.values())))
        ax.margins(x=0)
        ax.set_title(legible(name, 44), **plain())
        ax.set_xlabel("time (seconds)", **plain())
    figure.axes[0].set_ylabel("examples in the queue", **plain())
    return figure
