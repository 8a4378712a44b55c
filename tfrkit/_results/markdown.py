"""A benchmark as Markdown: the machine, the advice, and a table and a plot for each part."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from tfrkit._results.advice import busy_share
from tfrkit._results.cores import cases, cores_text, name_of, on_capacity, size_text
from tfrkit._results.summary import BUSY_ENOUGH, caveats, summarise, summarise_feeding
from tfrkit._util.errors import counted, printable

_LEFT_OUT = (
    "The speed of the storage, since small files and samples are read from memory.",
    "The cores that the training loop itself needs.",
)


def as_markdown(tables: Mapping[str, pd.DataFrame], suffix: str) -> str:
    """`tables` are named as their plots are, whose files end in `suffix` and ".png"."""
    results = tables["throughput"]
    method = (
        "Throughput in examples per second, with the 95% confidence interval. Each figure is the "
        f"geometric mean of {counted(int(results['repeat'].max()) + 1, 'run')}."
    )
    paragraphs = [_escaped(_machine(results.iloc[0]))]
    if "capacity" in tables:
        table = tables["capacity"].copy()
        table.attrs = {}  # The report is for others, and names no folder.
        paragraphs += ["## Cores needed", *map(_prose_or_code, on_capacity(table))]
        size = table["image_size"].dropna().head(1)
        paragraphs += [_escaped(f"The images are delivered as {x}.") for x in size]
        paragraphs += [*map(_cores, cases(table)), f"![Cores needed](capacity{suffix}.png)"]
    paragraphs += ["## The race", method, _table(results)]
    paragraphs.append(f"![Throughput for each reader and device](throughput{suffix}.png)")
    if "utilisation" in tables:
        paragraphs += ["## An emulated accelerator", _busy_shares(tables["utilisation"])]
        paragraphs.append(f"![The accelerator's busy share](utilisation{suffix}.png)")
    notes = [*_LEFT_OUT, *dict.fromkeys(x for table in tables.values() for x in caveats(table))]
    paragraphs += ["## What was not measured", "\n".join(f"- {_escaped(x)}" for x in notes)]
    return "\n\n".join(paragraphs) + "\n"


def _prose_or_code(line: str) -> str:
    return (
        f"    {printable(line)}" if line.startswith(("copy = ", "batches = ")) else _escaped(line)
    )


def _cores(rows: list[Any]) -> str:
    speed = f"Cores for {rows[0]['accelerator']:,.10g} a second"
    titles = ["Reader or change", "CPU ms", speed, "Fast enough here?", "Disk", "Memory", "Pixels"]
    lines = [_row(titles), "|---|--:|--:|---|--:|--:|---|"]
    for row in rows:
        memory = size_text(row["memory_mb"]) if row["memory_mb"] else ""
        figures = f"{row['cpu_ms']:.3g}", cores_text(row), row["enough"], size_text(row["disk_mb"])
        lines.append(_row([name_of(row), *figures, memory, row["pixels"]]))
    return "\n".join(lines)


def _busy_shares(steps: pd.DataFrame) -> str:
    titles = ["Workload", "Device", "Reader", "Busy (95% interval)", f"At least {BUSY_ENOUGH:.0%}?"]
    lines = [_row(titles), "|---|---|---|--:|---|"]
    for way in summarise_feeding(steps).to_dict("records"):
        cells = way["workload"], way["device"], way["reader"], busy_share(way), way["enough"]
        lines.append(_row(cells))
    return "\n".join(lines)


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
