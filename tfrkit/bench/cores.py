"""How many cores an accelerator needs: the CPU time for each example, times its speed."""

import math
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from tfrkit._load.readers import READERS
from tfrkit._records.paths import Source
from tfrkit._results.summary import OWN, UNSURE, busy_note, geometric_interval
from tfrkit._util.errors import Error, one_of
from tfrkit._util.markup import literal
from tfrkit._util.threads import CORES
from tfrkit.bench.changes import Changes
from tfrkit.bench.emulation import checked_speeds
from tfrkit.bench.options import Options
from tfrkit.bench.own_pipelines import Pipeline, own_entrants
from tfrkit.bench.runs import Rows, check_duration, collect, machine, workload_columns
from tfrkit.bench.throughput import entrants_for, is_own, take_turns
from tfrkit.layouts import Layout

_CLASSIC_READERS = ("queue", "tf_data", "batch_first")
_SECONDS = 52
_SATURATED = 0.9
"""The share of the cores that is in use when they are what limits a pipeline."""
_DESCRIPTIONS = (
    *("disk_mb", "memory_mb", "has_room", "pixels", "convert_line", "load_line", "not_tried"),
    *("records", "image_size", "batch_size", "options", "device", "interrupted"),
)


def capacity(
    source: Source | Pipeline | Mapping[str, Pipeline],
    layout: Layout | str | None = None,
    *,
    accelerator: float | Sequence[float],
    repeats: int | None = None,
    seconds: float | None = None,
    progress: bool | None = None,
    **keywords: Any,
) -> pd.DataFrame:
    """Measure how many cores keep an accelerator busy, as the files stand and after each change.

    Returns a row for each reader and change, with `cpu_ms` for each example and `cores_needed`.
    The changes are tried on a sample in a temporary folder. `advice` names the one to make.

    Args:
        source: files; or a dataset, or a dict of them by name, to measure just those.
        accelerator: the examples per second that it takes, or a list of such speeds.
        repeats: timed runs for each row. By default 5, or as few as 3 to end within a minute.
        seconds: how long one run is timed. By default 0.4, or 2 for datasets of your own.
        keywords: those of `load`, and `pipelines` and `workload` as for `benchmark`. As there,
            the defaults are `batch_size=128` and `shuffle=1000`.
    """
    speeds, options = checked_speeds(accelerator), Options().updated(keywords)
    if seconds is None:  # Nothing tells how many batches such a dataset has in progress.
        seconds = 2 if is_own(source) or options.pipelines else 0.4
    deadline = perf_counter() + (_SECONDS if repeats is None else math.inf)
    check_duration(repeats := 5 if repeats is None else repeats, seconds)
    if options.service or {"readers", "devices"} & set(keywords):
        cause = "capacity measures this machine, with one reader and device as in load."
        raise Error(cause, cure="Leave out service, readers and devices.")
    race = partial(
        take_turns, repeats=repeats, seconds=seconds, progress=progress, deadline=deadline
    )
    if is_own(source):
        rows = race(entrants_for(source, layout, options))
    else:
        rows = _on_a_sample(source, layout, options, keywords, race)
    runs = collect(rows)
    runs["change"] = runs["change"].fillna(OWN) if "change" in runs else OWN
    groups = [group for _, group in runs.groupby(["change", "reader"], sort=False)]
    is_busy = bool(busy_note(runs))
    table = pd.DataFrame([_row(group, speed, is_busy) for speed in speeds for group in groups])
    # Only for `advice`. It is not saved, since a folder's name may hold a user's.
    names: Any = source if isinstance(source, list | tuple) else [source]
    if all(isinstance(name, str | os.PathLike) for name in names):
        paths = [literal(os.fspath(name)) for name in names]
        table.attrs["source"] = f"[{', '.join(paths)}]" if names is source else paths[0]
    return table.assign(**machine())


def _on_a_sample(
    source: Any, layout: Any, options: Options, given: dict[str, Any], race: Callable[..., Rows]
) -> Rows:
    opened, plan = options.open(source, layout)
    reader = one_of("reader", given.get("reader", "batch_first"), READERS)
    readers = [*(name for name in _CLASSIC_READERS if name != reader), reader]
    keywords = {"batch_size": plan.batch_size, "shuffle": plan.shuffle} | options.changed()
    keywords |= {name: given[name] for name in ("device", "epochs") if given.get(name)}
    if sizes := [picture.resize for picture in opened.layout.pictures if picture.antialiases]:
        keywords["resize"] = max(filter(None, sizes))  # For mixed sizes, one was chosen.
    arguments = "source"
    if layout is not None:
        arguments += f", {literal(layout)}" if isinstance(layout, str) else ", layout"
    about = workload_columns(opened.shards, options.workload, opened.layout)

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            with warnings.catch_warnings(action="ignore"):  # The source has given them already.
                changes = Changes(opened, plan, keywords, arguments, Path(folder))
                entrants = list(changes.entrants(readers, baseline=reader))
            about |= {"records": changes.records, "options": options.as_text()}
            about["not_tried"] = " ".join(changes.not_tried)
            entrants = [entrant.with_settings(**about) for entrant in entrants]
            entrants += own_entrants(options.pipelines or {}, about)
            yield from race(entrants)
        except Error as error:
            if error.path is None or error.path.startswith(folder):
                name, cure = opened.shards[0].name, "`tfrkit inspect` checks every record."
                where, cure = f"{name}, in a sample of the source", f"{error.cure} {cure}".strip()
                error.updated(path=name, record=None, where=where, cure=cure)
            raise


def _row(runs: pd.DataFrame, speed: float, is_busy: bool) -> dict[str, Any]:
    cpu_s, low, high = geometric_interval(runs["cpu_s"].clip(lower=1e-6) / runs["examples"])
    rate, slowest, fastest = geometric_interval(runs["examples_per_s"])
    others = runs[["others_cpu", "stolen_cpu"]].mean()
    in_use = runs["cpu_s"].sum() / runs["seconds"].sum() / CORES + others.sum()
    limited_by_cpu = bool(in_use >= _SATURATED)
    enough = UNSURE
    if not is_busy and (low * speed > CORES or (fastest < speed and not limited_by_cpu)):
        enough = "no"
    elif not is_busy and high * speed <= CORES and (slowest >= speed or limited_by_cpu):
        enough = "yes"
    first = runs.iloc[0]
    return {
        **first[["workload", "reader", "change"]],
        "cpu_ms": 1000 * cpu_s,
        **{"cores_needed": cpu_s * speed, "cores_low": low * speed, "cores_high": high * speed},
        **{"enough": enough, "examples_per_s": rate, "limited_by_cpu": limited_by_cpu},
        "accelerator": speed,
        **first.reindex(_DESCRIPTIONS),
        **others,
    }
