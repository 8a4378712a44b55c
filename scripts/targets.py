"""What the scripts that check speed targets share. Every figure is a ratio within one run."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tfrkit import samples
from tfrkit.bench.timing import time_run
from tfrkit.loader.batches import Batches
from tfrkit.readers.plan import Plan

BATCH_SIZE, SHUFFLE, MEGABYTES = 128, 1000, 50


class Figure(NamedTuple):
    what: str
    ratio: float
    least: float = 0
    most: float = float("inf")


def grown(name: str, folder: Path, megabytes: int = MEGABYTES) -> str:
    return str(samples.grow(name, folder / f"{name}-{megabytes}.tfrecords", megabytes))


def race(entrants: dict[str, Iterable[Any]], repeats: int, seconds: float) -> pd.DataFrame:
    """Examples a second: a column for each entrant, and a row for each round of turns."""
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    for repeat in range(repeats):
        for name in list(entrants)[:: -1 if repeat % 2 else 1]:
            batches = entrants[name]
            burst = (
                batches._reader.burst() if isinstance(batches, Batches) else Plan().parallel_calls
            )
            run = time_run(batches, seconds, lambda _: BATCH_SIZE, burst or 1)
            rates[name].append(run.examples_per_s)
    return pd.DataFrame(rates)


def report(figures: Sequence[Figure]) -> int:
    """Print them, and return the exit status: 1 if a target is missed."""
    met = [least <= ratio <= most for _, ratio, least, most in figures]
    for (what, ratio, least, most), ok in zip(figures, met, strict=True):
        ends = [f"at least {least}"] * bool(least) + [f"at most {most}"] * (most < float("inf"))
        target = ", ".join(ends)
        verdict = "met" if ok else "MISSED"
        print(f"{what:62} {ratio:6.2f}  {target:13} {verdict if target else ''}")
    return int(not all(met))
