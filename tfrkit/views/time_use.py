"""Where the time goes: in a reader's stages, and between a model and its input."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tfrkit._results.summary import (
    FEED_KEYS,
    STAGES,
    caveats,
    kept_apart,
    prefetch_names,
    summarise_feeding,
    summarise_stages,
)
from tfrkit.views.canvas import (
    BLUE,
    ON_WHITE,
    RED,
    SMALL_SIZE,
    Canvas,
    legible,
    plain,
    reader_colour,
)

_STEPS_SHOWN = 8


def stages(times: pd.DataFrame) -> Figure:
    """A panel for each reader, with a bar for each stage of `bench.stages`."""
    panels = list(summarise_stages(times).groupby(["workload", "reader"], sort=False))
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    lines = math.ceil(len(panels) / columns)
    note = "One thread, no prefetch. Error bars: 95% intervals. Each panel has its own scale."
    notes = [note, *(caveat for caveat in caveats(times) if not caveat.startswith("GPU"))]
    figure = Canvas(
        max(3.8 * columns, 7.5), 0.5 + 2.9 * lines, "Time per batch in each pipeline stage", *notes
    )
    for index, ((workload, reader), rows) in enumerate(panels, start=1):
        spent = rows["ms"].clip(lower=0)
        title = f"{legible(workload, 26)}\n{legible(reader, 16)}: {spent.sum():.3g} ms"
        ax = figure.plot(lines, columns, index, title)
        low, high = np.fmin(rows["low"].clip(lower=0), spent), np.fmax(rows["high"], spent)
        colour = reader_colour(reader)
        errors = [list(spent - low), list(high - spent)]
        ax.barh(range(len(rows)), spent, xerr=errors, color=colour, capsize=3)
        reach = min(high.max(), 1.5 * spent.max()) or 1
        for place, (end, share) in enumerate(zip(high, rows["share"], strict=True)):
            x = min(end, reach) + 0.03 * reach
            ax.text(x, place, f"{share:.0%}", va="center", bbox=ON_WHITE, **plain(SMALL_SIZE))
        ax.set_yticks(range(len(rows)), map(legible, rows["stage"]), **plain())
        ax.set(xlim=(0, 1.3 * reach), ylim=(len(STAGES) - 0.4, -0.6))
        ax.locator_params("x", nbins=4)
        ax.set_xlabel("milliseconds per batch", fontsize=SMALL_SIZE)
    return figure


def timeline(steps: pd.DataFrame) -> Figure:
    """The first steps of each way of feeding in `bench.feeding`, on one clock."""
    summary = summarise_feeding(steps)
    title = "Time spent waiting for input and time spent training"
    note = "Bars: the first steps of the last run. Numbers: averages over all runs."
    figure = Canvas(11, 1.6 + 0.52 * len(summary), title, note, *caveats(steps))
    ax = figure.plot()
    ways = kept_apart(steps.reset_index(drop=True)).groupby(FEED_KEYS, sort=False)
    runs = [way[way["repeat"] == way["repeat"].max()] for _, way in ways]
    ends = [(run["start_s"] + run["wait_s"] + run["step_s"]).to_numpy() for run in runs]
    window = min(max(end[:_STEPS_SHOWN][-1] for end in ends), min(end[-1] for end in ends))
    for place, (run, way) in enumerate(zip(runs, summary.to_dict("records"), strict=True)):
        start, wait, step = (
            run.loc[run["start_s"] < window, ["start_s", "wait_s", "step_s"]].T.to_numpy() * 1000
        )
        input_lane, model_lane = (place - 0.38, 0.36), (place + 0.02, 0.36)
        ax.broken_barh(np.c_[start + wait, step].tolist(), model_lane, fc=BLUE, ec="white")
        ax.broken_barh(np.c_[start, wait].tolist(), input_lane, color=RED, linewidth=0)
        figures = f"  waits {way['waiting']:.0%}, {way['examples_per_s']:,.0f} examples/s"
        ax.text(1, place, figures, va="center", transform=ax.get_yaxis_transform(), **plain())
    varying = [key for key in FEED_KEYS[:2] if summary[key].nunique() > 1]
    if (summary["prefetch"] == "as given").all():  # These are datasets of the user's own.
        names = summary[list(dict.fromkeys([*varying, "reader", "device"]))].agg(", ".join, axis=1)
    else:
        names = summary[[*varying, "device", "transfer"]].agg(", ".join, axis=1)
        names += ", " + prefetch_names(summary)
    ax.set_yticks(range(len(names)), [legible(name, 60) for name in names], **plain())
    ax.set(xlim=(0, 1000 * window), ylim=(len(names) - 0.5, -0.5))
    ax.set_xlabel("time (milliseconds)", **plain())
    keys = [
        Patch(color=RED, label="upper lane: waiting for input"),
        Patch(color=BLUE, label="lower lane: the model's training step"),
    ]
    style: dict[str, Any] = {"ncols": 2, "frameon": False, "fontsize": 12}
    ax.legend(handles=keys, loc="lower center", bbox_to_anchor=(0.5, 1), **style)
    return figure
