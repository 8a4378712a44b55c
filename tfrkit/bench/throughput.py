"""The benchmark between readers."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tfrkit import samples
from tfrkit._load.devices import present, require_device
from tfrkit._load.loader.file_checks import check_compressed
from tfrkit._load.readers import READERS
from tfrkit._load.readers.plan import Plan
from tfrkit._load.source import open_source
from tfrkit._records.paths import Source
from tfrkit._records.shards import open_shards
from tfrkit._util.errors import Error, one_of
from tfrkit.augment import Augmentation
from tfrkit.bench import entrants
from tfrkit.bench.own_pipelines import Pipeline, delivered_to, is_dataset, own_entrants
from tfrkit.bench.runs import Rows, check_duration, collect, distinct, in_turns, workload_columns
from tfrkit.bench.timer import time_run
from tfrkit.layouts import Layout

ONE_FOR_EACH_PIPELINE = ("composite", "super_resolution", "triplets", "mnist", "domain_a")

Line = tuple[dict[str, Any], entrants.Entrant]
"""An entrant, and the columns that describe its runs."""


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
) -> pd.DataFrame:
    """Benchmark the readers on `source`, and return a row for each timed run.

    The readers must first show that they deliver the same examples. Then they alternate, so
    that a change in the machine's speed falls on all alike. Settings are as for `load`. Ctrl-C
    returns the runs that have finished.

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
    """
    check_duration(repeats, seconds)
    settings = batch_size, shuffle, threads, augment, resize, workload
    options = Options(readers, pipelines, devices, *settings)
    return collect(take_turns(lines_for(source, layout, options), repeats, seconds, progress))


class Options(NamedTuple):
    """The arguments of `benchmark` that choose the entrants and their settings."""

    readers: Sequence[str] | None = None
    pipelines: Mapping[str, Pipeline] | None = None
    devices: Sequence[str] | None = None
    batch_size: int = 128
    shuffle: int = 1000
    threads: int | None = None
    augment: Augmentation | None = None
    resize: tuple[int, int] | None = None
    workload: str | None = None


def is_own(source: object) -> bool:
    """Whether a source is pipelines of the user's own, and not files."""
    return is_dataset(source) or isinstance(source, Mapping)


def lines_for(source: Any, layout: Layout | str | None, options: Options) -> list[Line]:
    prepare = _own_lines if is_own(source) else prepare_entrants
    return prepare(source, layout, options)


def _own_lines(source: Any, layout: object, options: Options) -> list[Line]:
    given = options._replace(workload=None, devices=None, readers=options.readers or None)
    if layout is not None or given != Options():
        raise Error(
            "A dataset is timed as it is, so a layout and the readers' settings do not apply.",
            cure='To compare it with the readers: benchmark(path, pipelines={"mine": dataset}).',
        )
    runners = own_entrants(source if isinstance(source, Mapping) else {"dataset": source})
    if not runners:
        raise Error("The dict of datasets is empty.", cure='Pass one, as in {"mine": dataset}.')
    if options.devices is not None:
        places = chosen_devices(options.devices)
        runners = [delivered_to(runner, place) for runner in runners for place in places]
    settings = {"workload": options.workload or "your pipelines", "file_mb": math.nan}
    return [(settings | {"batch_size": runners[0].own_batch_size}, runner) for runner in runners]


def prepare_entrants(source: Any, layout: Layout | str | None, options: Options) -> list[Line]:
    readers, pipelines, devices, size, shuffle, threads, augment, resize, workload = options
    plan = Plan(batch_size=size, epochs=None, shuffle=shuffle, threads=threads, augment=augment)
    places, shards = chosen_devices(devices), open_shards(source)
    if readers is None:
        readers = entrants.able_to_read(READERS, shards)
    names = distinct("readers", readers, list(READERS))
    runners = own_entrants(pipelines)
    if names:
        check_compressed(shards)  # Now, or the first runs would pay for it.
        layout = open_source(shards, layout, resize, one_size=True).layout
        runners = entrants.readers(shards, layout, plan, names, places) + runners
    if not runners:
        raise Error(
            "There is nothing to benchmark.", cure="Select at least one reader or pipeline."
        )
    settings = {
        **workload_columns(shards, workload, layout if names else None),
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
    with closing(in_turns(lines, repeats, lines[0][0]["workload"], progress)) as turns:
        for repeat, (settings, entrant) in turns:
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
                **own_settings(entrant, settings),
            }


def own_settings(entrant: entrants.Entrant, settings: Mapping[str, Any]) -> dict[str, int]:
    """Its true batch size, and that of the readers, which says what it is compared with."""
    if entrant.own_batch_size is None:
        return {}
    return {"batch_size": entrant.own_batch_size, "readers_batch_size": settings["batch_size"]}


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
