"""Plots of benchmarks and sweeps."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from tfrkit._results.summary import (
    LIMIT,
    caveats,
    entrant,
    require_table,
    setting_name,
    summarise,
    summarise_against_first,
)
from tfrkit._util.errors import Error
from tfrkit.views.canvas import (
    GREY,
    INTERVALS,
    MARKERS,
    ON_WHITE,
    SMALL_SIZE,
    Canvas,
    legend,
    legible,
    plain,
    reader_colour,
)

_HATCHES, _DASHES = ("", "//", "..", "xx"), ("-", "--", ":", "-.")
_Panel = tuple[Axes, pd.DataFrame, pd.Series]
"""A workload's axes, its readers' rows of the summary, and the throughput of any "limit"."""


def throughput(results: pd.DataFrame) -> Figure:
    """A panel for each workload, with a bar for each reader on each device."""
    summary = summarise_against_first(results)
    notes = [f"{INTERVALS} ×: speed-up over the top bar."]
    if any(map(_ties_with_baseline, summary.to_dict("records"))):
        notes.append("Tie: its difference from the top bar is smaller than the run-to-run noise.")
    if (summary["reader"] == LIMIT).any():
        notes.append("Dashed line: only copying pixels from memory and converting them to floats.")
    figure, panels = _panels(summary, "Throughput by reader", *notes, *caveats(results))
    for ax, rows, limits in panels:
        labels = [f"{row['mean']:,.0f} ({_speed_up_label(row)})" for row in rows.to_dict("records")]
        _bars(ax, rows, rows[["mean", "low", "high"]].to_numpy(), labels, limits)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.set_xlabel("throughput (examples per second)", fontsize=SMALL_SIZE)
    return figure


def speed_up(results: pd.DataFrame, baseline: str | None = None) -> Figure:
    """How many times faster than `baseline`, by default each workload's slowest, round by round."""
    summary = summarise(results, baseline)
    figure, panels = _panels(summary, "Speed-up over the baseline", INTERVALS, *caveats(results))
    for ax, rows, _ in panels:
        base = rows["baseline"].iloc[0]
        labels = [_speed_up_label(row) for row in rows.to_dict("records")]
        _bars(ax, rows, rows[["speed_up", "speed_up_low", "speed_up_high"]].to_numpy(), labels, [1])
        ax.set_xlabel(f"throughput relative to {legible(base, 30)}", **plain(SMALL_SIZE))
    return figure


def _speed_up_label(row: Any) -> str:
    if row["verdict"] == "too few runs":
        return f"{row['speed_up']:.1f}×, too few runs"
    return f"{row['speed_up']:.1f}×" + (", tie" if _ties_with_baseline(row) else "")


def _ties_with_baseline(row: Any) -> bool:
    return row["runs"] > 1 and f", {row['baseline']}, " in f", {row['tied_with']}, "


def _panels(summary: pd.DataFrame, title: str, *notes: str) -> tuple[Canvas, list[_Panel]]:
    workloads = summary[summary["reader"] != LIMIT].groupby("workload", sort=False)
    if not len(workloads):
        cause = 'results holds only "limit", which is drawn as a line.'
        raise Error(cause, cure="Benchmark a reader too.")
    lines, columns = math.ceil(len(workloads) / 2), min(len(workloads), 2)
    height = lines * (0.95 + 0.34 * workloads.size().max())
    figure, panels = Canvas(8 if columns == 1 else 12, 0.5 + height, title, *notes), []
    for index, (workload, rows) in enumerate(workloads, start=1):
        heading, with_limit = str(workload), summary[summary["workload"] == workload]
        if "batch_size=" not in heading and with_limit["batch_size"].nunique() == 1:
            heading += f", batches of {rows['batch_size'].iloc[0]}"
        ax = figure.plot(lines, columns, index, textwrap.fill(legible(heading, 120), 40))
        panels.append((ax, rows, with_limit.loc[with_limit["reader"] == LIMIT, "mean"]))
    return figure, panels


def _bars(ax: Axes, rows: pd.DataFrame, figures: np.ndarray, labels: list[str], lines: Any) -> None:
    middle, low, high = figures.T
    errors = np.maximum([middle - low, high - middle], 0)  # NaN, and no whisker, for one run.
    high = np.fmax(high, middle)
    devices = list(rows["device"].unique())
    ax.barh(
        range(len(rows)),
        middle,
        xerr=None if np.isnan(errors).all() else errors,
        color=[reader_colour(reader) for reader in rows["reader"]],
        hatch=[_HATCHES[devices.index(device) % len(_HATCHES)] for device in rows["device"]],
        edgecolor="white",
        capsize=4,
    )
    # A few runs can give a vast interval, which must not squeeze the bars out of sight.
    reach = max([min(high.max(), 2.5 * middle.max()), *lines])
    for place, label in enumerate(labels):
        x = min(high[place], reach) + 0.02 * reach
        ax.text(x, place, label, va="center", bbox=ON_WHITE, **plain(SMALL_SIZE))
    for x in lines:
        ax.axvline(x, color=GREY, linestyle="--", zorder=0)
    names = [
        entrant(reader, device) if len(devices) == 1 else f"{reader} on {device}"
        for reader, device in zip(rows["reader"], rows["device"], strict=True)
    ]
    names = [legible(name, 28) for name in names]
    if rows["batch_size"].nunique() > 1:
        names = [f"{name} (batch {n})" for name, n in zip(names, rows["batch_size"], strict=True)]
    ax.set_yticks(range(len(rows)), names, **plain())
    ax.invert_yaxis()
    ax.set_xlim(0, reach * 1.65)
    ax.xaxis.set_major_locator(MaxNLocator(5))


def sweep(results: pd.DataFrame) -> Figure:
    """Throughput against the setting that was swept, a line for each reader and device."""
    results = require_table(results, "tfrkit.bench.sweep", ["sweep", "workload", "examples_per_s"])
    panels = list(results.groupby(["sweep", "workload"], sort=False))
    if not panels:
        raise Error("results holds no sweep.", cure="Make one with tfrkit.bench.sweep.")
    notes = f"{INTERVALS} The vertical axis is logarithmic.", *caveats(results)
    figure = Canvas(9, 0.4 + 3.9 * len(panels), "Throughput as one setting changes", *notes)
    for index, ((setting, workload), runs) in enumerate(panels, start=1):
        _lines(figure.plot(len(panels), 1, index, legible(workload, 60)), runs, str(setting))
    return figure


def _lines(ax: Axes, runs: pd.DataFrame, setting: str) -> None:
    values = list(runs[setting].unique())
    parts = [summarise(runs[runs[setting] == value]).assign(x=x) for x, value in enumerate(values)]
    lines = list(pd.concat(parts).groupby(["reader", "device"], sort=False))
    devices, handles = list(runs["device"].unique()), []
    for place, ((reader, device), rows) in enumerate(lines):
        style = "--" if reader == LIMIT else _DASHES[devices.index(device) % len(_DASHES)]
        offset = (place - (len(lines) - 1) / 2) * (0.09 if setting == "encoding" else 0.02)
        handle = ax.errorbar(
            rows["x"] + offset,
            rows["mean"],
            np.nan_to_num([rows["mean"] - rows["low"], rows["high"] - rows["mean"]]),
            color=GREY if reader == LIMIT else reader_colour(reader),
            linestyle="none" if setting == "encoding" else style,  # Nothing lies between those.
            marker="_" if reader == LIMIT else MARKERS[place % len(MARKERS)],
            markersize=8,
            linewidth=2,
        )
        handles.append(handle)
    rates = runs["examples_per_s"]
    low, high = math.floor(math.log10(rates.min())), math.log10(rates.max()) + 0.25
    ax.set(yscale="log", ylim=(10**low, 10 ** max(high, low + 1)))
    ax.yaxis.set_major_formatter(EngFormatter(sep=""))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.grid(axis="y", color="0.85")
    names = [legible(f"{value:g}" if isinstance(value, float) else value, 14) for value in values]
    ax.set_xticks(range(len(values)), names, **plain())
    ax.set_xlabel(legible(setting_name(setting)), **plain())
    ax.set_ylabel("throughput (examples per second)", **plain())
    labels = [legible(entrant(*key), 28) for key, _ in lines]
    legend(ax, handles, labels, loc="center left", bbox_to_anchor=(1, 0.5))
