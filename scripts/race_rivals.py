"""tfrkit beside the PyPI package `tfrecord` and Grain: `make rivals`, on an idle machine."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
import psutil
from targets import grown

from tfrkit import bench, samples
from tfrkit.bench.race import line_up
from tfrkit.bench.timing import time_run

NAMES = ("mnist", "photos", "triplets", "super_resolution", "domain_a")
RIVALS = ("tfrecord", "grain", "grain, threads")
REPEATS, SECONDS = 5, 0.5
RIVAL = str(Path(__file__).with_name("rival.py"))


def runs(python: str, name: str, path: str) -> Iterator[dict[str, Any]]:
    """All take turns, so a rival's process is idle while anything else is timed."""
    readers = ["tf_data", "batch_first", "indexed"]
    ours = line_up(path, samples.layout(name), readers=readers, devices=["CPU"])
    with ExitStack() as stack:
        theirs: dict[str, Any] = {}
        for rival in RIVALS:
            command, pipe = [python, RIVAL, rival, name, path], subprocess.PIPE
            theirs[rival] = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
            json.loads(stack.enter_context(theirs[rival]).stdout.readline())
        for _ in range(REPEATS):
            for _, entrant in ours:
                run = time_run(entrant.batches, SECONDS, entrant.size, entrant.burst)
                yield {"reader": entrant.reader, "examples_per_s": run.examples_per_s}
            for rival, process in theirs.items():
                print(SECONDS, file=process.stdin)
                yield {"reader": rival, **json.loads(process.stdout.readline())}


def cold_start(who: str, command: list[str]) -> None:
    """From starting Python to the first batch of digits, and the memory in use then."""
    start, pipe = perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        assert process.stdin and process.stdout
        print(1e-9, file=process.stdin)
        for _ in range(2):
            json.loads(process.stdout.readline())
        memory = psutil.Process(process.pid).memory_info().rss / 1e6
        print(f"{who}: first batch after {perf_counter() - start:.1f} s, in {memory:.0f} MB")


OURS = """
import sys, tfrkit
options = dict(reader="indexed", batch_size=128, shuffle=1)
next(iter(tfrkit.load(sys.argv[1], tfrkit.layouts.mnist(), **options)))
print("{}\\n{}", flush=True)
sys.stdin.read()
"""


def main(python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: grown(name, Path(folder)) for name in NAMES}
        rows = [{"workload": n, **row} for n in NAMES for row in runs(python, n, paths[n])]
        summary = bench.summarise(pd.DataFrame(rows).assign(device="CPU", batch_size=128))
        print(summary[["workload", "reader", "mean", "low", "high", "verdict"]].round().to_string())
        cold_start("tfrkit", [sys.executable, "-c", OURS, paths["mnist"]])
        for rival in RIVALS[:2]:
            cold_start(rival, [python, RIVAL, rival, "mnist", paths["mnist"]])


if __name__ == "__main__":
    main(sys.argv[1])
