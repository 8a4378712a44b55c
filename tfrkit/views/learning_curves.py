"""How a model's score changed as it trained."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tfrkit._util.errors import Error
from tfrkit.views.canvas import BLUE, GREY, RED, Canvas, legend, legible, plain

# The readers' colours keep their meaning, so none is used here.
_COLOURS = (BLUE, RED, "#5D3A9B", "#8C6D31", "black")
_MARKERS = "osD^v"
_DASHES = ("--", ":", "-.")


def curves(
    runs: Mapping[str, Any],
    *,
    metric: str = "accuracy",
    baselines: Mapping[str, float] | None = None,
    title: str = "Learning curves",
) -> Figure:
    """A line for each named run: its score after each epoch, such as `history.history["loss"]`.

    Each of the `baselines` is a score to beat, drawn as a dashed line.
    """
    scores = _as_arrays(runs, 1, 'runs must be a dict of scores, as in {"shuffled": [0.8, 0.9]}.')
    levels = {}
    if baselines:
        levels = _as_arrays(baselines, 0, 'baselines must be a dict of numbers: {"guessing": 0.1}.')
    notes = [
        f"{name}: a score that is NaN or infinite is not drawn."
        for name, values in (scores | levels).items()
        if not np.isfinite(values).all()
    ]
    figure = Canvas(9, 3.6, title, *notes)
    ax = figure.plot()
    lines, labels = [], []
    for (name, values), colour, marker in zip(scores.items(), cycle(_COLOURS), cycle(_MARKERS)):
        lines += ax.plot(range(1, len(values) + 1), values, color=colour, marker=marker)
        labels.append(f"{legible(name, 36)}: {values[-1]:#.4g}")
    for (name, level), dashes in zip(levels.items(), cycle(_DASHES)):
        lines.append(ax.axhline(float(level), color=GREY, linestyle=dashes))
        labels.append(f"{legible(name, 36)}: {level:#.4g}")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("epoch", **plain())
    ax.set_ylabel(legible(metric, 40), **plain())
    legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _as_arrays(named: Any, rank: int, complaint: str) -> dict[str, np.ndarray]:
    try:
        arrays = {name: np.asarray(values, float) for name, values in named.items()}
    except (AttributeError, TypeError, ValueError):
        raise Error(complaint) from None
    if not arrays or any(values.ndim != rank or not values.size for values in arrays.values()):
        raise Error(complaint)
    return arrays
