"""The cores that each reader and change needs, against those of the machine."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tfrkit._results.cores import Row, baseline_and_remedy, cases, cores_text, name_of, size_text
from tfrkit._results.summary import AS_STORED, OWN, caveats
from tfrkit._util.errors import counted
from tfrkit.views.canvas import (
    BLUE,
    GREY,
    INTERVALS,
    ON_WHITE,
    SMALL_SIZE,
    Canvas,
    legible,
    plain,
    reader_colour,
)


def capacity(table: pd.DataFrame) -> Figure:
    """A panel for each workload and speed of `bench.capacity`, with a bar for each change."""
    panels = cases(table)
    notes = [INTERVALS]
    if any(baseline_and_remedy(rows)[1] for rows in panels):
        notes[0] += " Bold: the advised change."
    if not table["limited_by_cpu"].all():
        notes.append("Hatched: it left cores idle, so more cores may not make it faster.")
    notes += [note for note in caveats(table) if not note.startswith("GPU")]
    height = 0.5 + len(panels) * (1.2 + 0.34 * max(map(len, panels)))
    figure = Canvas(11.5, height, "How many cores keep the accelerator busy?", *notes)
    for index, rows in enumerate(panels, start=1):
        title = f"{legible(rows[0]['workload'], 30)}, {rows[0]['accelerator']:,.10g} examples/s"
        _bars(figure.plot(len(panels), 1, index, title), rows)
    return figure


def _bars(ax: Axes, rows: list[Row]) -> None:
    needed, low, high = pd.DataFrame(rows)[["cores_needed", "cores_low", "cores_high"]].T.to_numpy()
    ax.barh(
        range(len(rows)),
        needed,
        xerr=np.nan_to_num([needed - low, high - needed]),
        color=[reader_colour(x["reader"]) if name_of(x) == x["reader"] else BLUE for x in rows],
        hatch=["" if row["limited_by_cpu"] else "//" for row in rows],
        edgecolor="white",
        capsize=4,
    )
    cores, remedy = int(rows[0]["cores"]), baseline_and_remedy(rows)[1]
    ends = np.fmin(np.fmax(high, needed), 1.5 * needed.max())
    reach = max(ends.max(), min(cores, 4 * ends.max()))
    ax.axvline(cores, color=GREY, linestyle="--", zorder=0)
    for place, row in enumerate(rows):
        style: dict[str, Any] = {"va": "center", "fontweight": "bold" if row is remedy else None}
        style |= plain(SMALL_SIZE)
        ax.text(ends[place] + 0.02 * reach, place, cores_text(row), bbox=ON_WHITE, **style)
        ax.text(1.02, place, _costs(row), transform=ax.get_yaxis_transform(), **style)
    names = [name_of(x) + (f", {AS_STORED}" if x["change"] == AS_STORED else "") for x in rows]
    ax.set_yticks(range(len(rows)), [legible(name, 28) for name in names], **plain())
    ax.set(xlim=(0, 1.45 * reach), ylim=(len(rows) - 0.4, -0.6))
    line = " (dashed line)" if cores < 1.45 * reach else ""
    ax.set_xlabel(f"cores needed; this machine has {counted(cores, 'core')}{line}", **plain())


def _costs(row: Row) -> str:
    if row["change"] == OWN:
        return ""
    costs = [f"disk {size_text(row['disk_mb'])}"]
    if row["memory_mb"]:
        costs.append(f"memory {size_text(row['memory_mb'])}")
    if row["pixels"] != "same":
        costs.append(f"pixels {row['pixels']}")
    return legible(", ".join(costs if row["has_room"] else [*costs, "no room"]))
