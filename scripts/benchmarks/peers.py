"""tfrkit beside the PyPI package `tfrecord` and Grain, which are installed in .venv/peers."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd
import psutil
from harness import Figure, grown

from tfrkit import bench, samples
from tfrkit.bench.throughput import Options, prepare_entrants
from tfrkit.bench.timer import time_run

NAMES = ("mnist", "photos", "triplets", "super_resolution", "domain_a")
PEERS = ("tfrecord", "grain", "grain, threads")
REPEATS, SECONDS = 5, 0.5
PEER_PROCESS = str(Path(__file__).with_name("peer_process.py"))


def runs(python: str, name: str, path: str) -> Iterator[dict[str, Any]]:
    """All take turns, so a peer's process is idle while anything else is timed."""
    readers = ["tf_data", "batch_first", "indexed"]
    ours = prepare_entrants(path, samples.layout(name), Options(readers, devices=["CPU"]))
    with ExitStack() as stack:
        theirs: dict[str, Any] = {}
        for peer in PEERS:
            command, pipe = [python, PEER_PROCESS, peer, name, path], subprocess.PIPE
            theirs[peer] = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
            json.loads(stack.enter_context(theirs[peer]).stdout.readline())
        for _ in range(REPEATS):
            for _, entrant in ours:
                run = time_run(entrant.batches, SECONDS, entrant.size, entrant.burst)
                yield {"reader": entrant.reader, "examples_per_s": run.examples_per_s}
            for peer, process in theirs.items():
                print(SECONDS, file=process.stdin)
                yield {"reader": peer, **json.loads(process.stdout.readline())}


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


def figures(folder: Path) -> Iterator[Figure]:
    python = str(Path(sys.prefix, "peers", "bin", "python"))
    paths = {name: grown(name, folder) for name in NAMES}
    rows = [{"workload": n, **row} for n in NAMES for row in runs(python, n, paths[n])]
    summary = bench.summarise(pd.DataFrame(rows).assign(device="CPU", batch_size=128))
    for row in summary.to_dict("records"):
        interval = f"{row['low'] / 1000:.3g} to {row['high'] / 1000:.3g}"
        yield Figure(
            f"{row['workload']}: {row['reader']}, 1,000/s ({interval})", row["mean"] / 1000
        )
    cold_start("tfrkit", [sys.executable, "-c", OURS, paths["mnist"]])
    for peer in PEERS[:2]:
        cold_start(peer, [python, PEER_PROCESS, peer, "mnist", paths["mnist"]])
