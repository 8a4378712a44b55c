"""Plots of benchmark results."""

import math
import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from tfrkit.results import summarise
from tfrkit.views.canvas import READER_COLOURS, TEXT_SIZE, Canvas, legible, plain


def throughput(results: pd.DataFrame) -> Figure:
    """A panel for each workload: bars for the median run, whiskers from slowest to fastest."""
    summary = summarise(results)
    panels = list(summary.groupby("workload", sort=False))
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    figure = Canvas(
        4 + 3.6 * columns,
        0.8 + rows * (0.9 + 0.36 * summary["reader"].nunique()),
        "Throughput by reader",
    )
    for index, (workload, readers) in enumerate(panels, start=1):
        _panel(figure.add_subplot(rows, columns, index), str(workload), readers)
    figure.supxlabel(
        "Bars: median run. Whiskers: slowest and fastest. ×: over the slowest reader.",
        fontsize=TEXT_SIZE - 1,
        color="0.3",
    )
    return figure


def _panel(ax: Axes, workload: str, readers: pd.DataFrame) -> None:
    median = readers["median"]
    places = range(len(readers))
    ax.barh(
        places,
        median,
        xerr=[median - readers["slowest"], readers["fastest"] - median],
        color=[READER_COLOURS.get(reader, "0.6") for reader in readers["reader"]],
        capsize=4,
    )
    for place, row in enumerate(readers.to_dict("records")):
        label = f"  {row['median']:,.0f} ({row['speed_up']:.1f}×)"
        ax.text(row["fastest"], place, label, va="center", **plain())
    ax.set_yticks(places, [legible(reader) for reader in readers["reader"]], **plain())
    ax.invert_yaxis()
    ax.set_xlim(0, readers["fastest"].max() * 1.6)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.tick_params(axis="x", labelsize=TEXT_SIZE - 1)
    ax.set_xlabel("examples a second", fontsize=TEXT_SIZE - 1)
    if "batch_size=" not in workload:
        workload += f", batches of {readers['batch_size'].iloc[0]}"
    ax.set_title(textwrap.fill(legible(workload), 40), loc="left", fontweight="bold", **plain())
    ax.spines[["top", "right"]].set_visible(False)
