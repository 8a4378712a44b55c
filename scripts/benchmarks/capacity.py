"""Whether `capacity` tells the truth: each row's lines are run on the whole source, and timed.

Each measurement has a process of its own, since the number of cores is read once at start-up.
TFRKIT_CASES=regex picks some of them.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import Figure, grown, jpegs, mosaics, opened, photo_file, saved, take_turns, written

import tfrkit
from tfrkit import bench
from tfrkit._records.growth import grow
from tfrkit._results.cores import baseline_and_remedy, name_of
from tfrkit.layouts import Encoded, Layout

H100 = 1786
CROPS = {"resize": (224, 224), "resize_mode": "random_crop"}
CASES: dict[str, dict[str, Any]] = {
    "digits": {"accelerator": 400_000},
    "JPEGs": {"accelerator": H100, **CROPS},
    "PNG pairs": {"accelerator": H100, "batch_size": 32},
    "12 megapixels": {"accelerator": H100, "resize": (224, 224), "batch_size": 4, "shuffle": 16},
}


def source_of(case: str, folder: Path) -> str:
    if case == "digits":
        return grown("mnist", folder)
    if case == "JPEGs":
        return photo_file(folder)
    if case == "12 megapixels":
        return written(folder / "mosaics.tfrecords", mosaics(64))
    if not (path := folder / "pairs.tfrecords").exists():
        layout = Layout([Encoded("image", format="png"), Encoded("target", format="png")])
        photos = (opened(data).resize((256, 256)) for data in jpegs(600))
        pairs = ({"image": saved(x.reduce(2), "png"), "target": saved(x, "png")} for x in photos)
        tfrkit.write(path, layout, pairs, progress=False)
    return str(path)


def measure(source: str, case: str, carry_out: bool) -> pd.DataFrame:
    """Return the table, with what its lines really gave if they are to be carried out."""
    start = time.perf_counter()
    table = bench.capacity(source, **CASES[case])
    table["seconds"] = time.perf_counter() - start
    table["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if not carry_out:
        return table
    entrants, disks = {}, []
    for number, row in enumerate(table.to_dict("records")):
        names: dict[str, Any] = {"tfrkit": tfrkit, "source": source}
        (folder := Path(f"row-{number}")).mkdir()
        with chdir(folder):
            exec(f"{row['convert_line']}\n{row['load_line'][:-1]}, epochs=None)", names)
            disks.append(os.path.getsize(names["copy"].files[0] if "copy" in names else source))
        entrants[str(number)] = names["batches"]
    rates = take_turns(entrants, 3, 1, CASES[case].get("batch_size", 128))
    return table.assign(measured=rates.median().to_numpy(), real_mb=np.array(disks) / 1e6)


def in_a_process(source: str, case: str, cores: int, folder: Path, *flags: str) -> pd.DataFrame:
    (work := folder / "work").mkdir()
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "-c", chosen, sys.executable, "-W", "ignore", __file__, source, case]
    subprocess.run([*command, *flags], cwd=work, check=True)
    table = pd.read_pickle(work / "table")
    shutil.rmtree(work)
    return table


@contextmanager
def busy_machine() -> Iterator[None]:
    loops = [
        subprocess.Popen([sys.executable, "-c", "while 1: pass"]) for _ in os.sched_getaffinity(0)
    ]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def accuracy(title: str, table: pd.DataFrame) -> Iterator[Figure]:
    rows = table.to_dict("records")
    for row in rows:
        what = f"{title}, {name_of(row)} ({row['cpu_ms']:.3g} ms): predicted / measured"
        value = 1000 * row["cores"] / row["cpu_ms"] / row["measured"]
        yield (
            Figure(what, value, 0.85, 1.15)
            if row["limited_by_cpu"]
            else Figure(f"{what}, flagged", value)
        )
    baseline, remedy = baseline_and_remedy(rows)
    if baseline and remedy:
        gain = remedy["measured"] / baseline["measured"]
        promised = remedy["examples_per_s"] / baseline["examples_per_s"]
        yield Figure(f"{title}: gain of {name_of(remedy)} / promised", gain / promised, 0.8, 1.2)
    worst = max(table["real_mb"] / table["disk_mb"], key=lambda x: abs(x - 1))
    yield Figure(f"{title}: disk / promised, at worst", worst, 0.8, 1.2)
    yield Figure(f"{title}: seconds", rows[0]["seconds"])


def figures(folder: Path) -> Iterator[Figure]:
    wanted = re.compile(os.environ.get("TFRKIT_CASES", "")).search
    for case in CASES:
        for cores in (2, 1):
            if wanted(title := f"{case} on {cores}"):
                table = in_a_process(source_of(case, folder), case, cores, folder, "carry out")
                yield from accuracy(title, table)
    photos = source_of("JPEGs", folder)
    if wanted("busy"):
        idle = in_a_process(photos, "JPEGs", 2, folder)
        yield Figure("100 MB: seconds", idle["seconds"][0], most=60)
        yield Figure("100 MB: peak memory in GB", idle["peak_gb"][0])
        with busy_machine():
            busy = in_a_process(photos, "JPEGs", 2, folder)
        moved = (busy["cores_needed"] / idle["cores_needed"] - 1).abs()
        yield Figure("busy: the most that the cores needed move", moved.max())
        wrong = (moved >= 0.15) & (busy["enough"] != "cannot tell")
        yield Figure('busy: rows that move by 15% without "cannot tell"', wrong.sum(), most=0)
    if wanted("10 GB"):
        large = in_a_process(str(grow(photos, folder / "large", 10_000)), "JPEGs", 2, folder)
        yield Figure("10 GB: seconds", large["seconds"][0], most=60)
        yield Figure("10 GB: peak memory in GB", large["peak_gb"][0])
        count = len(jpegs()) * os.path.getsize(folder / "large") / os.path.getsize(photos)
        yield Figure("10 GB: estimated / true records", large["records"][0] / count, 0.8, 1.2)
    if wanted("command"):
        start = time.perf_counter()
        words = ["bench", photos, "--quick", "--accelerator", str(H100)]
        subprocess.run([sys.executable, "-m", "tfrkit", *words], cwd=folder, check=True)
        yield Figure("tfrkit bench --quick: seconds", time.perf_counter() - start, most=90)


if __name__ == "__main__":
    measure(sys.argv[1], sys.argv[2], carry_out=len(sys.argv) > 3).to_pickle("table")
