"""Plots of a whole class."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from tfrkit._util.errors import counted
from tfrkit.views.canvas import BLUE, GREY, RED, SMALL_SIZE, Canvas, legible, plain, reader_colour

_MOST_ROWS = 30


def pass_rates(table: pd.DataFrame, learners: int) -> Figure:
    notes = [
        "Blue: passed. Orange: tried, but not passed.",
        "Left: the exercise and its lesson. Right: the most common mistake, and how many made it.",
    ]
    if (table["learners"] < learners).any():
        notes.append("Some exports are from an earlier tfrkit, and count only for its exercises.")
    title = f"Pass rate for each exercise, {counted(learners, 'learner')}"
    figure = Canvas(12, 1.2 + 0.3 * len(table), title, *notes)
    ax, rows = figure.plot(), range(len(table))
    ax.barh(rows, table["pass_rate"], color=BLUE)
    ax.barh(rows, table["wrong"] / table["learners"], left=table["pass_rate"], color=RED)
    for y, row in enumerate(table.to_dict("records")):
        label = f"{row['pass_rate']:.0%}"
        if not row["correct"] + row["wrong"]:
            label = "not tried" if row["learners"] else "in no export"
        elif row["learners"] < learners:
            label += f" of {row['learners']}"
        if row["made_by"]:
            label += f"   {legible(row['commonest_mistake'], 32)} ({row['made_by']})"
        ax.text(1.02, y, label, va="center", **plain(SMALL_SIZE))
    names = [f"{row['title']} · {row['lesson']:02}" for row in table.to_dict("records")]
    ax.set_yticks(rows, names, **plain(SMALL_SIZE))
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("share of the class", **plain(SMALL_SIZE))
    return figure


def speed_ups(table: pd.DataFrame, baseline: str) -> Figure:
    groups = list(table.groupby(["workload", "reader"], sort=False)["speed_up"])
    notes = ["A dot for each laptop, and a bar at their median."]
    if len(groups) > _MOST_ROWS:
        notes.append(f"The first {_MOST_ROWS} of {len(groups)} rows.")
    groups = groups[:_MOST_ROWS]
    figure = Canvas(10, 1.4 + 0.55 * len(groups), "Speed-up on each laptop", *notes)
    ax, names = figure.plot(), []
    for y, ((workload, reader), values) in enumerate(groups):
        offsets = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
        colour = reader_colour(str(reader).partition(" on ")[0])
        ax.scatter(values, y + offsets, color=colour, edgecolors="white", s=60, zorder=2)
        ax.vlines(values.median(), y - 0.35, y + 0.35, color="black", zorder=3)
        where = f", {legible(workload, 24)}" if table["workload"].nunique() > 1 else ""
        names.append(f"{legible(reader, 28)}{where}: {values.median():.1f}×")
    ax.axvline(1, color=GREY, linestyle="--", zorder=1)
    ax.set(xscale="log", ylim=(len(groups) - 0.5, -0.5))
    ax.set_yticks(range(len(groups)), names, **plain())
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:g}×"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set_xlabel(f"throughput relative to {baseline} on the same laptop", **plain(SMALL_SIZE))
    return figure
