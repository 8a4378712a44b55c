"""What `tfrkit bench` measures, prints and writes."""

import os
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from tfrkit import bench, samples, views
from tfrkit._load.loader.checks import fit_layout
from tfrkit._load.readers import READERS
from tfrkit._load.source import OpenSource, open_source
from tfrkit._records.growth import grow
from tfrkit._records.sampling import sample_of
from tfrkit._results.advice import as_text
from tfrkit._results.csv_files import as_csv
from tfrkit._results.markdown import as_markdown
from tfrkit._util.atomic_save import save_together
from tfrkit._util.errors import located, printable
from tfrkit.bench.changes import pixel_bytes, workable_batch_size
from tfrkit.bench.entrants import able_to_read, all_names
from tfrkit.bench.model_feed import gpus_to_train_on
from tfrkit.views.canvas import rendered

QUICK: dict[str, Any] = {"repeats": 3, "seconds": 0.2}
_PHOTOS = "JPEG photos, 224×224"
_CROPS: dict[str, Any] = {"resize": (224, 224), "batch_size": 32}
_LOAD_FLAGS = ("layout", "batch_size", "resize", "resize_mode", "skip_damaged")
_STEMS = (
    *("results", "throughput", "stages"),
    *("sweep_batch_size", "sweep_threads", "feeding", "timeline", "emulated", "utilisation"),
    "capacity",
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
    report = as_markdown({part.plot_name: part.table for part in parts}, suffix)
    files = {f"throughput{suffix}.md": report.encode()}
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
            yield _capacity(samples.path("large_photos"), options, workload=_PHOTOS, **_CROPS)
            yield _emulation(_sample_workloads(folder, options.megabytes), options)
        if not (options.explain or options.feed):
            return
    # The other parts take one dataset.
    shards, layout, _ = own or open_source(samples.path("photos"))
    name = os.path.basename(shards[0].path) if own else "photos"
    megabytes = options.megabytes
    source = shards if megabytes is None else grow(shards, folder / "grown", megabytes)
    if own:
        sizes = _batch_and_buffer(own, options)
        table = bench.benchmark(source, layout, workload=name, **settings, **sizes)
        yield Part("results", "throughput", views.throughput, table)
        if options.accelerator:
            given = {x: value for x, value in vars(options).items() if x in _LOAD_FLAGS and value}
            yield _capacity(options.source, options, **given)
            names = able_to_read(READERS, shards)
            workload = {"source": source, "layout": layout, "workload": name, "reader": names}
            yield _emulation([workload | sizes], options)
    common: dict[str, Any] = {**effort, "workload": name}
    if options.explain:
        yield Part("stages", "stages", views.stages, bench.stages(source, layout, **common))
        for over in ("batch_size", "threads"):
            table = bench.sweep(over, None, source, layout, devices=["CPU"], **common)
            yield Part(f"sweep_{over}", f"sweep_{over}", views.sweep, table)
    if options.feed:
        table = bench.feeding(source, layout, devices=options.device, **common)
        yield Part("feeding", "timeline", views.timeline, table)


def _batch_and_buffer(own: OpenSource, options: Namespace) -> dict[str, Any]:
    """Unless a batch size is given, large photos get small ones, so that a run takes seconds."""
    layout = fit_layout(own.shards, own.layout)
    name = own.shards[0].name
    with located(name, where=f"{name}, in a sample of the source"):
        each = mean(pixel_bytes(layout, payload) for payload in sample_of(own.shards))
    size = workable_batch_size(128, each)
    return {"batch_size": options.batch_size or size, "shuffle": 1000 if size == 128 else size}


def _capacity(source: Any, options: Namespace, **keywords: Any) -> Part:
    effort = QUICK if options.quick else {}
    speeds = sorted(set(options.accelerator))
    with warnings.catch_warnings(action="ignore"):  # Opening the source has given them already.
        table = bench.capacity(source, accelerator=speeds, **effort, **keywords)
    return Part("capacity", "capacity", views.capacity, table)


def _sample_workloads(folder: Path, megabytes: float | None) -> Iterator[dict[str, Any]]:
    """Yield `feeding`'s arguments for small raw images, and for photos at ResNet-50's size."""
    workloads: dict[str, dict[str, Any]] = {
        "photos": {"workload": "raw images, 32×32", "batch_size": 400},
        "large_photos": {"workload": _PHOTOS, **_CROPS},
    }
    for name, settings in workloads.items():
        path = samples.path(name)
        if megabytes is not None:
            path = samples.grow(name, folder / name, megabytes)
        yield {"source": path, "layout": samples.layout(name), "reader": list(READERS), **settings}


def _emulation(workloads: Iterable[dict[str, Any]], options: Namespace) -> Part:
    """Feed the emulated accelerator, and the small real model on any GPU."""
    # A run must hold many steps, since batches are ready in bursts.
    effort = QUICK | {"seconds": 3 * QUICK["seconds"]} if options.quick else {}
    speeds = sorted(set(options.accelerator))
    gpus = gpus_to_train_on(options.device)
    tables = []
    for workload in workloads:
        tables.append(bench.feeding(**workload, accelerator=speeds, devices=gpus, **effort))
        if tables[-1]["interrupted"].any():
            break
    return Part("emulated", "utilisation", views.utilisation, pd.concat(tables))
