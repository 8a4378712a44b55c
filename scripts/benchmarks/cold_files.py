"""A file of 2 GB that is not in the page cache, as most of a larger one never is. Linux only."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from harness import BATCH_SIZE, Figure, grown, loader, print_rates, speed_ratio, take_turns

from tfrkit._load.loader.batches import Batches
from tfrkit._load.readers.index import gatherer
from tfrkit.bench.timer import time_run

MEGABYTES = 2000
COLD_SECONDS = 0.5
"""This is short enough that most of the file is still unread when a run ends."""


def examples_per_s(batches: Batches, seconds: float) -> float:
    return time_run(batches, seconds, lambda _: BATCH_SIZE, batches._burst()).examples_per_s


def without_read_ahead(batches: Batches, seconds: float) -> float:
    with mock.patch.object(gatherer, "read_ahead", lambda groups, index, maps: groups):
        return examples_per_s(batches, seconds)


def from_disk(path: str, run: partial[float], seconds: float) -> float:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return run(seconds)


def figures(folder: Path) -> Iterator[Figure]:
    path = grown("photos", folder, MEGABYTES)
    load = partial(loader("photos", path), epochs=None)
    indexed = load(reader="indexed")
    runs = {
        "indexed": partial(examples_per_s, indexed),
        "no read-ahead": partial(without_read_ahead, indexed),
        "batch_first": partial(examples_per_s, load()),
    }
    print_rates("warm", rates := take_turns(runs, 15, 1.0))
    yield speed_ratio("warm", rates, "indexed", "no read-ahead", 0.95)
    yield speed_ratio("warm", rates, "indexed", "batch_first", 1)

    cold = {name: partial(from_disk, path, run) for name, run in runs.items()}
    print_rates("cold", rates := take_turns(cold, 9, COLD_SECONDS))
    yield speed_ratio("cold", rates, "indexed", "batch_first", 0.5)
    yield speed_ratio("cold", rates, "no read-ahead", "batch_first")
