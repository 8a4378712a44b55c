"""What `tfrkit bench` measures, prints and writes."""

import os
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from tfrkit import bench, samples, views
from tfrkit._load import devices
from tfrkit._load.readers import READERS
from tfrkit._load.source import OpenSource, open_source
from tfrkit._records.growth import grow
from tfrkit._results.advice import as_text
from tfrkit._results.csv_files import as_csv
from tfrkit._results.markdown import as_markdown
from tfrkit._util.atomic_save import save_together
from tfrkit._util.errors import printable
from tfrkit.bench.emulation import USUAL_SPEEDS
from tfrkit.bench.entrants import able_to_read, all_names
from tfrkit.bench.throughput import chosen_devices
from tfrkit.views.canvas import rendered

QUICK: dict[str, Any] = {"repeats": 3, "seconds": 0.2}
_STEMS = (
    *("results", "throughput", "stages"),
    *("sweep_batch_size", "sweep_threads", "feeding", "timeline", "emulated", "utilisation"),
)


class Part(NamedTuple):
    """A table and its plot, with the names of their files."""

    name: str
    plot_name: str
    plot: Callable[[pd.DataFrame], Figure]
    table: pd.DataFrame


def write_report(out: Path, source: OpenSource | None, options: Namespace) -> None:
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
            for part in _parts(source, Path(folder), options):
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
    first = parts[0]
    report = as_markdown(first.table, plot=f"{first.plot_name}{suffix}.png")
    files = {f"{first.plot_name}{suffix}.md": report.encode()}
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


def _parts(own: OpenSource | None, folder: Path, options: Namespace) -> Iterator[Part]:
    effort = QUICK if options.quick else {}
    readers = able_to_read(all_names(), own.shards if own else []) if options.explain else None
    settings: dict[str, Any] = {**effort, "devices": options.device, "readers": readers}
    if not own:
        table = bench.benchmark_samples(megabytes=options.megabytes, **settings)
        yield Part("results", "throughput", views.throughput, table)
        if options.accelerator:
            yield _emulation(_sample_workloads(folder, options.megabytes), options)
        if not (options.explain or options.feed):
            return
    # The other parts take one dataset.
    shards, layout, _ = own or open_source(samples.path("photos"))
    name = os.path.basename(shards[0].path) if own else "photos"
    megabytes = options.megabytes
    source = shards if megabytes is None else grow(shards, folder / "grown", megabytes)
    if own:
        table = bench.benchmark(source, layout, workload=name, **settings)
        yield Part("results", "throughput", views.throughput, table)
        if options.accelerator:
            names = able_to_read(READERS, shards)
            workload = {"source": source, "layout": layout, "workload": name, "reader": names}
            yield _emulation([workload], options)
    common: dict[str, Any] = {**effort, "workload": name}
    if options.explain:
        yield Part("stages", "stages", views.stages, bench.stages(source, layout, **common))
        for over in ("batch_size", "threads"):
            table = bench.sweep(over, None, source, layout, devices=["CPU"], **common)
            yield Part(f"sweep_{over}", f"sweep_{over}", views.sweep, table)
    if options.feed:
        table = bench.feeding(source, layout, devices=options.device, **common)
        yield Part("feeding", "timeline", views.timeline, table)


def _sample_workloads(folder: Path, megabytes: float | None) -> Iterator[dict[str, Any]]:
    """Yield `feeding`'s arguments for small raw images, and for photos at ResNet-50's size."""
    workloads: dict[str, dict[str, Any]] = {
        "photos": {"workload": "raw images, 32×32", "batch_size": 400},
        "domain_a": {"workload": "JPEG photos, 224×224", "resize": (224, 224), "batch_size": 32},
    }
    for name, settings in workloads.items():
        path = samples.path(name)
        if megabytes is not None:
            path = samples.grow(name, folder / name, megabytes)
        yield {"source": path, "layout": samples.layout(name), "reader": list(READERS), **settings}


def _emulation(workloads: Iterable[dict[str, Any]], options: Namespace) -> Part:
    """Feed the emulated accelerator, and the small real model on any GPU."""
    effort = QUICK if options.quick else {}
    speeds = sorted({*options.accelerator, *USUAL_SPEEDS})
    gpus = devices.gpus(chosen_devices(options.device))
    tables = []
    for workload in workloads:
        tables.append(bench.feeding(**workload, accelerator=speeds, devices=gpus, **effort))
        if tables[-1]["interrupted"].any():
            break
    return Part("emulated", "utilisation", views.utilisation, pd.concat(tables))
