"""What the benchmarks share. A speed is always compared with another from the same run."""

import math
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import tfrkit
from tfrkit import samples
from tfrkit.bench.timer import time_run
from tfrkit.loader.batches import Batches
from tfrkit.readers.plan import Plan

BATCH_SIZE, SHUFFLE, MEGABYTES = 128, 1000, 50


class Figure(NamedTuple):
    what: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        target = f"at least {self.least} " if self.least > -math.inf else ""
        if self.most < math.inf:
            target += f"at most {self.most} "
        verdict = "met" if self.is_met else "MISSED"
        return f"{self.what:70} {self.value:8.2f}  {target:13} {verdict if target else ''}"


def grown(name: str, folder: Path, megabytes: int = MEGABYTES) -> str:
    return str(samples.grow(name, folder / f"{name}-{megabytes}.tfrecords", megabytes))


def take_turns(entrants: dict[str, Iterable[Any]], repeats: int, seconds: float) -> pd.DataFrame:
    """Examples a second: a column for each entrant, and a row for each round of turns."""
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    for repeat in range(repeats):
        for name in reversed(entrants) if repeat % 2 else entrants:
            batches = entrants[name]
            burst = (
                batches._reader.burst() if isinstance(batches, Batches) else Plan().parallel_calls
            )
            run = time_run(batches, seconds, lambda _: BATCH_SIZE, burst or 1)
            rates[name].append(run.examples_per_s)
    return pd.DataFrame(rates)


def loader(name: str, path: str) -> Callable[..., Batches]:
    return partial(tfrkit.load, path, samples.layout(name), batch_size=BATCH_SIZE, shuffle=SHUFFLE)


def speed_ratio(
    name: str, rates: pd.DataFrame, one: str, other: str, least: float = -math.inf
) -> Figure:
    """Divided within each round, so that a slow minute of the machine cancels out."""
    return Figure(f"{name}: {one} / {other}", (rates[one] / rates[other]).median(), least)


def print_rates(name: str, rates: pd.DataFrame) -> None:
    print(f"{name}:", ", ".join(f"{who} {rates[who].median():,.0f}" for who in rates), flush=True)


def numbers_from(program: str, *arguments: object) -> np.ndarray:
    """What a Python program prints, in a process of its own."""
    output = subprocess.check_output([sys.executable, "-c", program, *map(str, arguments)])
    return np.array(output.splitlines()[-1].split(), float)
