"""What `tfrkit bench` measures, prints and writes."""

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from tfrkit import bench, samples, views
from tfrkit._util.atomic_save import save_together
from tfrkit.bench.entrants import able_to_read, all_names
from tfrkit.errors import printable
from tfrkit.growing import grow
from tfrkit.layouts.layout import Layout
from tfrkit.records.shards import open_shards
from tfrkit.results.files import as_csv
from tfrkit.results.markdown import as_markdown
from tfrkit.results.words import as_text
from tfrkit.views.canvas import rendered

QUICK: dict[str, Any] = {"repeats": 3, "seconds": 0.2}
_STEMS = (
    *("results", "throughput", "stages"),
    *("sweep_batch_size", "sweep_threads", "feeding", "timeline"),
)


class Part(NamedTuple):
    """A table and its plot, with the names of their files."""

    name: str
    plot_name: str
    plot: Callable[[pd.DataFrame], Figure]
    table: pd.DataFrame


def write_report(out: Path, paths: Sequence[str], layout: Layout | None, **options: Any) -> None:
    """Only a run that finishes replaces earlier files. Any other saves its tables beside them."""
    parts: list[Part] = []
    finished = False
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        warnings.catch_warnings(),
    ):
        # The advice repeats these two.
        warnings.filterwarnings("ignore", "Interrupted|The machine was busy")
        try:
            for part in _parts(paths, layout, Path(folder), **options):
                parts.append(part)
                if len(parts) == 1:
                    print(as_text(part.table), flush=True)
                if part.table["interrupted"].any():
                    raise KeyboardInterrupt
            finished = True
        finally:
            if parts:
                names = _save(parts, out, finished)
                print(f"\n{bench.advice(*(part.table for part in parts))}")
                print(f"\nWrote {', '.join(names)} to {printable(str(out))}")


def _save(parts: Sequence[Part], out: Path, finished: bool) -> list[str]:
    suffix = "" if finished else _free_suffix(out)
    race = parts[0]
    report = as_markdown(race.table, plot=f"{race.plot_name}{suffix}.png")
    files = {f"{race.plot_name}{suffix}.md": report.encode()}
    for part in parts:
        files[f"{part.name}{suffix}.csv"] = as_csv(part.table)
        files[f"{part.plot_name}{suffix}.png"] = rendered(part.plot(part.table))
    save_together({out / name: content for name, content in files.items()}, replace=finished)
    return list(files)


def _free_suffix(out: Path) -> str:
    """What to add to the names of an unfinished run's files, so that none of them is taken."""
    taken = {path.stem for path in out.iterdir()}
    suffix, number = "", 0
    while any(stem + suffix in taken for stem in _STEMS):
        number += 1
        suffix = f"-partial-{number}"
    return suffix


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
    readers = able_to_read(all_names(), open_shards(paths) if paths else []) if explain else None
    race: dict[str, Any] = {**effort, "devices": devices, "readers": readers}
    if not paths:
        table = bench.benchmark_samples(megabytes=megabytes, **race)
        yield Part("results", "throughput", views.throughput, table)
    # The parts after the race take one data set.
    name = os.path.basename(paths[0]) if paths else "photos"
    source: Any = paths or [samples.path(name)]
    layout = layout or samples.layout(name)
    if megabytes is not None and (paths or explain or feed):
        source = grow(source, folder / "grown", megabytes)
    if paths:
        table = bench.benchmark(source, layout, workload=name, **race)
        yield Part("results", "throughput", views.throughput, table)
    common: dict[str, Any] = {**effort, "workload": name}
    if explain:
        yield Part("stages", "stages", views.stages, bench.stages(source, layout, **common))
        for over in ("batch_size", "threads"):
            table = bench.sweep(over, None, source, layout, devices=["CPU"], **common)
            yield Part(f"sweep_{over}", f"sweep_{over}", views.sweep, table)
    if feed:
        table = bench.feeding(source, layout, devices=devices, **common)
        yield Part("feeding", "timeline", views.timeline, table)
