"""The benchmark between readers."""

import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tfrkit import samples
from tfrkit._util.progress import progress_bar
from tfrkit.augment import Augmentation
from tfrkit.bench import entrants
from tfrkit.bench.runs import Rows, check_duration, collect, distinct, workload_columns
from tfrkit.bench.timer import time_run
from tfrkit.devices import present, require_device
from tfrkit.errors import Error, one_of, printable
from tfrkit.layouts import Layout
from tfrkit.loader.file_checks import check_compressed
from tfrkit.readers import READERS
from tfrkit.readers.plan import Plan
from tfrkit.records.paths import Source
from tfrkit.records.shards import open_shards
from tfrkit.source import open_source

ONE_FOR_EACH_PIPELINE = ("composite", "super_resolution", "triplets", "mnist", "domain_a")

Line = tuple[dict[str, Any], entrants.Entrant]
"""An entrant, and the columns that describe its runs."""


def benchmark(
    source: Source,
    layout: Layout | str | None = None,
    *,
    readers: Sequence[str] | None = None,
    pipelines: Mapping[str, entrants.Pipeline] | None = None,
    devices: Sequence[str] | None = None,
    batch_size: int = 128,
    shuffle: int = 1000,
    threads: int | None = None,
    augment: Augmentation | None = None,
    resize: tuple[int, int] | None = None,
    repeats: int = 5,
    seconds: float = 1.0,
    workload: str | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Benchmark the readers on `source`, and return a row for each timed run.

    The readers must first prove that they deliver the same examples. Then they take turns, so
    that a change in the machine's speed falls on all alike. Settings are as for `load`. Ctrl-C
    returns the runs that have finished.

    Args:
        readers: by default, all that can read the files. "queue_up_to" adds a queue that is fed by
            `read_up_to`, and "limit" the machine's own speed at gathering and converting pixels.
        pipelines: your own entrants by name, each a function that returns an iterable of batches.
        devices: where the readers deliver to. By default, every device that is present.
        repeats: timed runs for each reader, each on a pipeline started afresh and warmed up.
        seconds: how long one run is timed. The data is repeated for as long as that takes.
        workload: a name for the results. By default, the first file's.
        progress: whether to show a bar. None shows one in notebooks and terminals.
    """
    check_duration(repeats, seconds)
    settings = batch_size, shuffle, threads, augment, resize, workload
    lines = prepare_entrants(source, layout, Options(readers, pipelines, devices, *settings))
    return collect(take_turns(lines, repeats, seconds, progress))


class Options(NamedTuple):
    """The arguments of `benchmark` that choose the entrants and their settings."""

    readers: Sequence[str] | None = None
    pipelines: Mapping[str, entrants.Pipeline] | None = None
    devices: Sequence[str] | None = None
    batch_size: int = 128
    shuffle: int = 1000
    threads: int | None = None
    augment: Augmentation | None = None
    resize: tuple[int, int] | None = None
    workload: str | None = None


def prepare_entrants(source: Source, layout: Layout | str | None, options: Options) -> list[Line]:
    readers, pipelines, devices, size, shuffle, threads, augment, resize, workload = options
    plan = Plan(batch_size=size, epochs=None, shuffle=shuffle, threads=threads, augment=augment)
    places, shards = chosen_devices(devices), open_shards(source)
    if readers is None:
        readers = entrants.able_to_read(READERS, shards)
    names = distinct("readers", readers, list(READERS))
    runners = entrants.user_pipelines(pipelines)
    if names:
        check_compressed(shards)  # Now, or the first runs would pay for it.
        layout = open_source(shards, layout, resize, one_size=True).layout
        runners = entrants.readers(shards, layout, plan, names, places) + runners
    if not runners:
        cause = "readers and pipelines leave nobody to race."
        raise Error(cause, cure="Name a reader or a pipeline.")
    settings = {
        **workload_columns(shards, workload),
        "batch_size": plan.batch_size,
        "shuffle": plan.shuffle,
        "threads": str(plan.threads or "tuned"),
        "augmented": augment is not None,
    }
    return [(settings, runner) for runner in runners]


def chosen_devices(devices: Sequence[str] | None) -> list[str]:
    if devices is None:
        return present()
    places = list(map(require_device, distinct("devices", devices, present())))
    if not places:
        raise Error("devices is empty.", cure=f"Leave it out, or name some of {present()}.")
    return distinct("devices", places, present())


def take_turns(lines: Sequence[Line], repeats: int, seconds: float, progress: bool | None) -> Rows:
    turns, label = deque(lines), printable(lines[0][0]["workload"])
    with progress_bar(
        None, show=progress, label=label, unit="run", total=repeats * len(turns)
    ) as bar:
        for repeat in range(repeats):
            for settings, entrant in turns:
                run = time_run(entrant.batches, seconds, entrant.size, entrant.burst)
                yield {
                    "workload": settings["workload"],
                    "reader": entrant.reader,
                    "device": entrant.device,
                    "repeat": repeat,
                    "examples_per_s": run.examples_per_s,
                    **asdict(run),
                    "setup_s": entrant.setup_s,
                    "examples_compared": entrant.examples_compared,
                    **settings,
                }
                bar.update()
            turns.rotate(-1)  # Nobody always goes first.


def check_options(options: Mapping[str, Any]) -> None:
    for option in options:
        one_of("An option", option, Options._fields)


def benchmark_samples(
    names: Sequence[str] = ONE_FOR_EACH_PIPELINE,
    *,
    megabytes: float | None = None,
    repeats: int = 5,
    seconds: float = 1.0,
    progress: bool | None = None,
    **options: Any,
) -> pd.DataFrame:
    """`benchmark` on each of the named samples, in one table.

    `megabytes` first grows each to that size, in a temporary file. The JPEG domains run in
    batches of 16 by default: 128 of their images are 100 MB.
    """
    if not distinct("names", names, list(samples.NAMES)):
        raise Error(f"names must be a list of some of {list(samples.NAMES)}, not {names!r}.")
    check_duration(repeats, seconds)
    check_options(options)
    layouts = {name: samples.layout(name) for name in names}

    def rows() -> Rows:
        for name, layout in layouts.items():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                path = samples.path(name)
                if megabytes is not None:
                    path = samples.grow(name, Path(folder, name), megabytes)
                size = 16 if layout.name == "domain" else 128
                defaults: dict[str, Any] = {"workload": name, "batch_size": size}
                lines = prepare_entrants(path, layout, Options(**(defaults | options)))
                yield from take_turns(lines, repeats, seconds, progress)

    return collect(rows())
