"""What `tfrkit bench` measures, prints and writes."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from tfrkit import bench, samples, views
from tfrkit.bench.entrants import ENTRANTS, able
from tfrkit.errors import printable
from tfrkit.features import Layout
from tfrkit.growing import grow
from tfrkit.records.shards import open_shards
from tfrkit.results.words import as_text

QUICK: dict[str, Any] = {"repeats": 3, "seconds": 0.2}

Part = tuple[str, str, Callable[[pd.DataFrame], Figure], pd.DataFrame]
"""The name of a table's file, the name of its plot's, the plot, and the table."""


def write_report(out: Path, paths: Sequence[str], layout: Layout | None, **options: Any) -> None:
    """Each part is written as soon as it is measured, so Ctrl-C keeps all that has finished."""
    tables: list[pd.DataFrame] = []
    written: list[str] = []
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings(
            "ignore", "Interrupted|The machine was busy"
        )  # The advice has them.
        try:
            for name, plot_name, plot, table in _parts(paths, layout, Path(folder), **options):
                bench.save_results(table, out / f"{name}.csv")
                plot(table).savefig(out / f"{plot_name}.png")
                if not tables:
                    print(as_text(table), flush=True)
                tables.append(table)
                written += [f"{name}.csv", f"{plot_name}.png"]
                if table["interrupted"].any():
                    raise KeyboardInterrupt
        finally:
            if tables:
                print(f"\n{bench.advice(*tables)}")
                print(f"\nWrote {', '.join(written)} to {printable(str(out))}")


def _parts(
    paths: Sequence[str],
    layout: Layout | None,
    folder: Path,
    *,
    quick: bool,
    megabytes: float | None,
    devices: Sequence[str] | None,
    explain: bool,
    feed: bool,
) -> Iterator[Part]:
    effort = QUICK if quick else {}
    readers = able(ENTRANTS, open_shards(paths) if paths else []) if explain else None
    race: dict[str, Any] = {**effort, "devices": devices, "readers": readers}
    if not paths:
        yield (
            "results",
            "throughput",
            views.throughput,
            bench.benchmark_samples(megabytes=megabytes, **race),
        )
    # The parts after the race take one data set.
    name = os.path.basename(paths[0]) if paths else "photos"
    source: Any = paths or [samples.path(name)]
    layout = layout or samples.layout(name)
    if megabytes is not None and (paths or explain or feed):
        source = grow(source, folder / "grown", megabytes)
    if paths:
        yield (
            "results",
            "throughput",
            views.throughput,
            bench.benchmark(source, layout, workload=name, **race),
        )
    common: dict[str, Any] = {**effort, "workload": name}
    if explain:
        yield "stages", "stages", views.stages, bench.stages(source, layout, **common)
        for over in ("batch_size", "threads"):
            table = bench.sweep(over, None, source, layout, devices=["CPU"], **common)
            yield f"sweep_{over}", f"sweep_{over}", views.sweep, table
    if feed:
        table = bench.feeding(source, layout, devices=devices, **common)
        yield "feeding", "timeline", views.timeline, table
