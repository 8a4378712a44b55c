"""The benchmark between readers."""

import math
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from tfrkit import samples
from tfrkit._load.devices import present, require_device
from tfrkit._load.loader.file_checks import check_compressed
from tfrkit._load.readers import READERS
from tfrkit._records.paths import Source
from tfrkit._records.shards import open_shards
from tfrkit._util.errors import Error, printable
from tfrkit._util.progress import progress_bar
from tfrkit.augment import Augmentation
from tfrkit.bench.entrants import Entrant, able_to_read, reader_entrants
from tfrkit.bench.options import Options
from tfrkit.bench.own_pipelines import Pipeline, delivered_to, is_dataset, own_entrants
from tfrkit.bench.runs import Rows, check_duration, collect, distinct, workload_columns
from tfrkit.bench.timer import time_run, time_steps
from tfrkit.layouts import Layout

ONE_FOR_EACH_PIPELINE = ("composite", "super_resolution", "triplets", "mnist", "domain_a")


def benchmark(
    source: Source | Pipeline | Mapping[str, Pipeline],
    layout: Layout | str | None = None,
    *,
    readers: Sequence[str] | None = None,
    pipelines: Mapping[str, Pipeline] | None = None,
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
    **keywords: Any,
) -> pd.DataFrame:
    """Benchmark the readers on `source`, and return a row for each timed run.

    The readers must first show that they deliver the same examples. Then they alternate, so
    that a change in the machine's speed falls on all alike. Ctrl-C returns the runs that have
    finished.

    Args:
        source: files; or a `tf.data.Dataset`, or a dict of them by name, to time just those.
        readers: by default, all that can read the files. "queue_up_to" adds a queue that is fed by
            `read_up_to`, and "limit" the machine's own speed at gathering and converting pixels.
        pipelines: your own pipelines by name, each a dataset or a function that returns batches.
        devices: where the readers deliver to. By default, every device that is present. Where
            `source` is your own pipelines, their batches are copied only if this is given.
        repeats: timed runs for each reader, each on a pipeline started afresh and warmed up.
        seconds: how long one run is timed. The data is repeated for as long as that takes.
        workload: a name for the results. By default, the first file's.
        progress: whether to show a bar. None shows one in notebooks and terminals.
        keywords: any others of `load`, such as `resize_mode`, `cache` or `split`.
    """
    check_duration(repeats, seconds)
    settings = batch_size, shuffle, threads, augment, resize, workload
    options = Options(readers, pipelines, devices, *settings).updated(keywords)
    return collect(take_turns(entrants_for(source, layout, options), repeats, seconds, progress))


def is_own(source: object) -> bool:
    """Whether a source is pipelines of the user's own, and not files."""
    return is_dataset(source) or isinstance(source, Mapping)


def entrants_for(source: Any, layout: Layout | str | None, options: Options) -> list[Entrant]:
    if is_own(source):
        return _only_own(source, layout, options)
    places, opened = chosen_devices(options.devices), None
    if options.readers is None or distinct("readers", options.readers, list(READERS)):
        opened, plan = options.open(source, layout)
        check_compressed(shards := opened.shards)  # Now, or the first runs would pay for it.
    else:
        shards, plan = open_shards(source), options.plan()
    names = able_to_read(READERS, shards) if options.readers is None else list(options.readers)
    settings = {
        **workload_columns(shards, options.workload, opened.layout if opened else None),
        "batch_size": plan.batch_size,
        "shuffle": plan.shuffle,
        "threads": str(plan.threads or "tuned"),
        "augmented": plan.augment is not None,
        "options": options.as_text(),
    }
    entrants = []
    if options.pipelines is not None:
        # They have their own batch size. That of the readers says what they are compared with.
        beside = settings | {"readers_batch_size": plan.batch_size}
        entrants = own_entrants(options.pipelines, beside, taken=names)
    if opened:
        entrants = reader_entrants(opened, plan, names, places, settings) + entrants
    if not entrants:
        raise Error(
            "There is nothing to benchmark.", cure="Select at least one reader or pipeline."
        )
    return entrants


def _only_own(source: Any, layout: object, options: Options) -> list[Entrant]:
    given = options._replace(workload=None, devices=None, readers=options.readers or None)
    if layout is not None or given != Options():
        raise Error(
            "A dataset is timed as it is, so a layout and the readers' settings do not apply.",
            cure='To compare it with the readers: benchmark(path, pipelines={"mine": dataset}).',
        )
    pipelines = source if isinstance(source, Mapping) else {"dataset": source}
    if not pipelines:
        raise Error("The dict of datasets is empty.", cure='Pass one, as in {"mine": dataset}.')
    settings = {"workload": options.workload or "your pipelines", "file_mb": math.nan}
    entrants = own_entrants(pipelines, settings)
    if options.devices is not None:
        places = chosen_devices(options.devices)
        entrants = [delivered_to(entrant, place) for entrant in entrants for place in places]
    size = entrants[0].settings["batch_size"]  # The others are compared with the first.
    return [entrant.with_settings(readers_batch_size=size) for entrant in entrants]


def chosen_devices(devices: Sequence[str] | None) -> list[str]:
    if devices is None:
        return present()
    places = list(map(require_device, distinct("devices", devices, present())))
    if not places:
        raise Error("devices is empty.", cure=f"Leave it out, or name some of {present()}.")
    return distinct("devices", places, present())


def take_turns(
    entrants: Sequence[Entrant],
    repeats: int,
    seconds: float,
    progress: bool | None,
    deadline: float = math.inf,
) -> Rows:
    """Run each entrant once in each round. After three, start none that would pass `deadline`."""
    turns, start = deque(entrants), perf_counter()
    label, total = printable(str(turns[0].settings["workload"])), repeats * len(turns)
    with progress_bar(None, show=progress, label=label, unit="run", total=total) as bar:
        for repeat in range(repeats):
            if repeat >= 3 and (now := perf_counter()) + (now - start) / repeat > deadline:
                return
            for entrant in turns:
                yield from _run(entrant, repeat, seconds)
                bar.update()
            turns.rotate(-1)  # Nobody always goes first.


def _run(entrant: Entrant, repeat: int, seconds: float) -> Rows:
    """Start its pipeline afresh. Yield a row for the run, or one for each training step."""
    settings = entrant.settings
    names = {"workload": settings["workload"], "reader": entrant.reader, "device": entrant.device}
    if entrant.step:
        for row in time_steps(entrant.batches, seconds, entrant.step, entrant.burst):
            yield names | settings | {"repeat": repeat} | row
        return
    run = time_run(entrant.batches, seconds, entrant.size, entrant.burst)
    yield {
        **names,
        "repeat": repeat,
        "examples_per_s": run.examples_per_s,
        **asdict(run),
        "setup_s": entrant.setup_s,
        "examples_compared": entrant.examples_compared,
        **settings,
    }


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

    `megabytes` first grows each to that size, in a temporary file. The JPEGs run in
    batches of 16 by default: 128 of their images are 100 MB.
    """
    if not distinct("names", names, list(samples.NAMES)):
        raise Error(f"names must be a list of some of {list(samples.NAMES)}, not {names!r}.")
    check_duration(repeats, seconds)
    layouts = {name: samples.layout(name) for name in names}

    def rows() -> Rows:
        for name, layout in layouts.items():
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                path = samples.path(name)
                if megabytes is not None:
                    path = samples.grow(name, Path(folder, name), megabytes)
                size = 16 if layout.pictures[0].storage.is_file else 128
                defaults = Options(workload=name, batch_size=size)
                entrants = entrants_for(path, layout, defaults.updated(options))
                yield from take_turns(entrants, repeats, seconds, progress)

    return collect(rows())
