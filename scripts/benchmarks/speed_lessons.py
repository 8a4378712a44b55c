"""Whether each gain that lessons 06 to 08 teach shows, beyond the noise, in five runs of them.

Each run is the whole notebook, in a new kernel. A gain counts if the lower end of its 95% interval
is above 1.05, which is what the lessons' own figures need to show no tie.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
from harness import Figure
from nbclient import NotebookClient

from tfrkit import bench
from tfrkit._results.summary import ratio
from tfrkit._util import shipped

RUNS = 5
TABLES = {
    "06": '{"results": results}',
    "07": "measured",
    "08": "dict(race=race, stage_times=stage_times, feeding=feeding, steps=steps, "
    "batch_size=by_batch_size, picture_size=by_image_size, again=again)",
}
"""For each lesson, an expression that gives its tables by name."""

Tables = dict[str, pd.DataFrame]


def run_lesson(number: str, folder: Path) -> tuple[Tables, float]:
    """Return the lesson's tables, and the seconds that it took."""
    (path,) = shipped.NOTEBOOKS.glob(f"{number}_*.ipynb")
    notebook = nbformat.read(path, as_version=4)
    saving = f"import pandas; pandas.to_pickle({TABLES[number]}, 'tables')"
    notebook.cells.append(nbformat.v4.new_code_cell(saving))
    environment = os.environ | {"TFRKIT_PROGRESS": str(folder / "progress")}
    start = time.perf_counter()
    NotebookClient(notebook, timeout=180).execute(cwd=str(folder), env=environment)
    return pd.read_pickle(folder / "tables"), time.perf_counter() - start


def rows_with(table: pd.DataFrame, values: dict[str, object]) -> pd.DataFrame:
    for column, value in values.items():
        table = table[table[column] == value]
    return table


def rates(table: pd.DataFrame, **where: object) -> np.ndarray:
    """Return the throughput in each round, of the rows with these values."""
    return rows_with(table, where).sort_values("repeat")["examples_per_s"].to_numpy()


def gain(what: str, faster: np.ndarray, slower: np.ndarray) -> Iterator[Figure]:
    mean, low, _ = ratio(faster, slower)
    yield Figure(what, mean)
    yield Figure(f"{what}, lower end", low, least=1.05)


def lesson_06(tables: Tables) -> Iterator[Figure]:
    old, port, batched = (rates(runs) for _, runs in tables["results"].groupby("reader"))
    yield Figure("port / inherited", ratio(port, old)[0])
    yield from gain("batch first / inherited", batched, old)
    yield from gain("batch first / port", batched, port)


def lesson_07(tables: Tables) -> Iterator[Figure]:
    for step, table in tables.items():
        suited, unsuited = (
            (rates(runs, reader="with"), rates(runs, reader="without"))
            for _, runs in table.groupby("workload", sort=False)
        )
        yield from gain(f"{step}, where it suits", *suited)
        yield Figure(f"{step}, where it does not", ratio(*unsuited)[0])


def lesson_08(tables: Tables) -> Iterator[Figure]:
    race = tables["race"][tables["race"]["device"] == "CPU"]
    for other in ("read.queue", "read.tf_data"):
        digits, jpegs = (
            rates(race, workload=name, reader="read.batch_first")
            / rates(race, workload=name, reader=other)
            for name in ("mnist", "domain_a")
        )
        yield from gain(f"batch_first / {other} on digits", digits, np.ones_like(digits))
        yield from gain(f"its lead over {other}, digits / JPEGs", digits, jpegs)

    times = tables["stage_times"]
    totals = times.groupby(["workload", "reader", "repeat"])["ms_per_batch"].sum()["mnist"]
    yield from gain(
        "time on digits, tf_data / batch_first", totals["tf_data"], totals["batch_first"]
    )
    shares = bench.summarise_stages(times).query("workload == 'domain_a' and stage == 'decode'")
    yield Figure("least share of decoding on JPEGs", shares["share"].min(), least=0.5)

    for setting, wide, narrow in (
        ("batch_size", 256, 1),
        ("picture_size", 16, 192),
    ):
        leads = (
            rates(tables[setting], reader="batch_first", **{setting: value})
            / rates(tables[setting], reader="tf_data", **{setting: value})
            for value in (wide, narrow)
        )
        yield from gain(f"lead over tf_data, {setting} {wide} / {narrow}", *leads)

    ways = (busy(tables["steps"], reader=f"{x} prefetch") for x in ("with", "without"))
    yield from gain("with prefetch / without", *ways)
    before, smaller = tables["again"]["cores_needed"]
    yield Figure("cores needed, before / smaller", before / smaller, least=1.05)
    feeding = tables["feeding"]
    fastest = {"workload": "raw, 32×32", "accelerator": feeding["accelerator"].max()}
    for other in ("queue", "tf_data"):
        pair = (busy(feeding, reader=name, **fastest) for name in ("batch_first", other))
        yield from gain(f"busy share on raw images, batch_first / {other}", *pair)


def busy(steps: pd.DataFrame, **where: object) -> np.ndarray:
    """Return the accelerator's busy share in each run."""
    runs = rows_with(steps, where).groupby("repeat")[["wait_s", "step_s"]].sum()
    return (runs["step_s"] / runs.sum(axis=1)).to_numpy()


def figures(folder: Path) -> Iterator[Figure]:
    lessons = {"06": (lesson_06, 120), "07": (lesson_07, 120), "08": (lesson_08, 180)}
    for run in range(1, RUNS + 1):
        for number, (claims, limit) in lessons.items():
            tables, seconds = run_lesson(number, folder)
            for figure in [Figure("seconds", seconds, most=limit), *claims(tables)]:
                yield figure._replace(what=f"Run {run}, {number}: {figure.what}")
