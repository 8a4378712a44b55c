"""How busy each reader keeps an accelerator, against the accelerator's speed."""

import math
from itertools import cycle
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter, PercentFormatter

from tfrkit._results.summary import (
    BUSY_ENOUGH,
    PUBLISHED_SPEEDS,
    caveats,
    feed_names,
    summarise_feeding,
)
from tfrkit.views.canvas import (
    GREY,
    INTERVALS,
    MARKERS,
    SMALL_SIZE,
    Canvas,
    legend,
    legible,
    plain,
    reader_colour,
)

_OWN_COLOURS = ("0.1", "0.45", "0.7")
_CREDIT = (
    "Vertical lines: the speeds of ResNet-50 in MLPerf Storage v2.0 (MLCommons), "
    + " and ".join(f"{speed:,} on an {name}" for name, speed in PUBLISHED_SPEEDS.items())
    + f". It passes at {BUSY_ENOUGH:.0%}."
)


def utilisation(steps: pd.DataFrame) -> Figure:
    """A panel for each workload of `bench.feeding`, with a curve for each reader.

    The curves are of emulated accelerators. Runs on a real device are stars, at the speed that
    its training steps were measured to have.
    """
    summary = summarise_feeding(steps)
    summary = summary.assign(name=feed_names(summary))
    notes = [INTERVALS, _CREDIT, *caveats(steps)]
    if not summary["emulated"].all():
        notes.insert(0, "Stars: a small real model, measured on the device that is named.")
    panels = list(summary.groupby("workload", sort=False))
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    kind = "an emulated accelerator" if summary["emulated"].any() else "the device"
    title = f"Which reader keeps {kind} busy?"
    figure = Canvas(6.5 + 2.75 * columns, 0.5 + 3.7 * rows, title, *notes)

    styles = _styles(summary)
    speeds = [*summary["speed"], *PUBLISHED_SPEEDS.values()]
    handles: dict[Any, Any] = {}
    for index, (workload, ways) in enumerate(panels, start=1):
        ax = figure.plot(rows, columns, index, legible(workload, 44))
        _draw_axes(ax, min(speeds), max(speeds))
        emulated = ways[ways["emulated"]].sort_values("speed", kind="stable")
        for name, points in emulated.groupby("name", sort=False):
            (handles[name],) = ax.plot(points["speed"], points["busy"], **styles[str(name)])
            for speed, low, high in points[["speed", "waiting_low", "waiting_high"]].to_numpy():
                ax.plot([speed] * 2, [1 - high, 1 - low], color=styles[str(name)]["color"])
        handles |= _draw_stars(ax, ways[~ways["emulated"]], styles)
    labels = [legible(label, 40) for label in handles]
    legend(figure, handles.values(), labels, loc="outside right center")
    return figure


def _styles(summary: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return each curve's colour and marker, which are the same in every panel."""
    curves = summary.drop_duplicates("name").to_dict("records")
    return {
        curve["name"]: {
            "color": reader_colour(curve["reader"], grey),
            "marker": marker,
            "linestyle": "--" if curve["prefetch"] == "none" else "-",
            "linewidth": 2,
            "markersize": 7,
        }
        for curve, marker, grey in zip(curves, cycle(MARKERS), cycle(_OWN_COLOURS))
    }


def _draw_axes(ax: Axes, slowest: float, fastest: float) -> None:
    ax.set(xscale="log", xlim=(slowest / 1.6, max(1.4 * fastest, 12 * slowest)), ylim=(0, 1.06))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("accelerator's speed (examples per second)", **plain())
    ax.set_ylabel("share of the time that it is busy", **plain())
    text: dict[str, Any] = {"color": GREY, "ha": "right", "va": "bottom", **plain(SMALL_SIZE)}
    ax.axhline(BUSY_ENOUGH, color=GREY, linestyle="--", linewidth=1)
    ax.text(1, BUSY_ENOUGH, f"{BUSY_ENOUGH:.0%}", transform=ax.get_yaxis_transform(), **text)
    for name, speed in PUBLISHED_SPEEDS.items():
        ax.axvline(speed, color=GREY, linestyle=":", linewidth=1)
        ax.text(speed, 0.02, name, rotation=90, **text)


def _draw_stars(ax: Axes, ways: pd.DataFrame, styles: dict[str, Any]) -> dict[str, Any]:
    handles = {}
    has_several_transfers = ways["transfer"].nunique() > 1
    for way in ways.to_dict("records"):
        label = f"{way['name']} on {way['device']}"
        if has_several_transfers:
            label += f", {way['transfer']}"
        colour = styles[way["name"]]["color"]
        handles[label] = ax.scatter(
            way["speed"], way["busy"], 260, colour, marker="*", edgecolor="black", zorder=3
        )
    return handles
