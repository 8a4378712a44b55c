"""A benchmark as Markdown: the machine, a table of readers by device, and the plot."""

import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from tfrkit._results.summary import caveats, summarise
from tfrkit._util.errors import counted, printable


def as_markdown(results: pd.DataFrame, plot: str) -> str:
    """`results` is one run of `benchmark`, and `plot` the name of its image."""
    method = (
        "Throughput in examples per second, with the 95% confidence interval. Each figure is the "
        f"geometric mean of {counted(int(results['repeat'].max()) + 1, 'run')}."
    )
    paragraphs = [
        _escaped(_machine(results.iloc[0])),
        method,
        _table(results),
        f"![Throughput for each reader and device]({plot})",
        *map(_escaped, caveats(results)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _machine(run: Any) -> str:
    hardware = f"{run['cpu']}, {counted(run['cores'], 'core')}, {run['memory_gb']} GB"
    if not run["gpu"].startswith("not measured"):
        hardware += f". GPU: {run['gpu']}"
    software = f"{run['os']}, Python {run['python']}, TensorFlow {run['tensorflow']}"
    if pd.notna(run["onednn"]):  # Not every TensorFlow tells.
        software += f" with oneDNN {'on' if run['onednn'] else 'off'}"
    return f"{hardware}. {software}, tfrkit {run['tfrkit']}."


def _table(results: pd.DataFrame) -> str:
    readers = list(results["reader"].unique())
    lines = [
        _row(["Workload", "MB", "Batch", "Device", *readers]),
        "|---|--:|--:|---|" + "--:|" * len(readers),
    ]
    for workload, runs in results.groupby("workload", sort=False):
        settings = [workload, f"{runs['file_mb'].iloc[0]:,.1f}", runs["batch_size"].iloc[0]]
        for device, rows in summarise(runs).groupby("device", sort=False):
            figures = {row["reader"]: _figure(row) for row in rows.to_dict("records")}
            lines.append(_row([*settings, device, *(figures.get(name, "") for name in readers)]))
    return "\n".join(lines)


def _figure(row: Any) -> str:
    if math.isnan(row["low"]):
        return f"{row['mean']:,.0f}"
    return f"{row['mean']:,.0f} ({row['low']:,.0f} to {row['high']:,.0f})"


def _row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: object) -> str:
    """Names come from users' files, and must not become markup. `_` inside a word is safe."""
    return re.sub(r"[\\`*\[\]<>|$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(str(text)))
