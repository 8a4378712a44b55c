"""The three streaming readers' speed and memory targets: `make targets`, on an idle machine."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import by_hand
from targets import BATCH_SIZE, MEGABYTES, SHUFFLE, Figure, grown, race, report

import tfrkit
from tfrkit import augment, samples
from tfrkit.readers.plan import Plan
from tfrkit.readers.queue_runners import no_deprecation_notices

STREAMING = ("queue", "tf_data", "batch_first")

STREAM = """
import psutil, sys, tfrkit
path, name, reader = sys.argv[1:]
layout = tfrkit.samples.layout(name)
batches = tfrkit.load(path, layout, reader=reader, batch_size=128, shuffle=1000)
print(max(psutil.Process().memory_info().rss for _ in batches))
"""


def speed(name: str, folder: Path, repeats: int, seconds: float) -> Iterator[Figure]:
    path = grown(name, folder)
    load = partial(
        tfrkit.load, path, samples.layout(name), batch_size=BATCH_SIZE, shuffle=SHUFFLE, epochs=None
    )
    settings = (path, by_hand.DECODERS[name], BATCH_SIZE, SHUFFLE)
    twins = {
        "queue": by_hand.Queue(*settings, Plan().queue_threads),
        "tf_data": by_hand.tf_data(*settings),
        "batch_first": by_hand.batch_first(*settings),
    }
    entrants: dict[str, Iterable[Any]] = {}
    for reader in STREAMING:
        entrants |= {reader: load(reader=reader), f"{reader} by hand": twins[reader]}
        if name == "super_resolution":
            entrants[f"{reader} turned"] = load(reader=reader, augment=augment.flip_rotate)
    rates = race(entrants, repeats, seconds)
    print(
        f"{name}:", ", ".join(f"{who} {rates[who].median():,.0f}" for who in entrants), flush=True
    )
    targets = [(reader, f"{reader} by hand", 0.9) for reader in STREAMING]
    targets += [
        (f"{reader} turned", reader, 0.3) for reader in STREAMING if f"{reader} turned" in rates
    ]
    if name == "mnist":
        targets += [("batch_first", "queue", 10), ("batch_first", "tf_data", 5)]
    for one, other, least in targets:
        # Divide within each round, so that a slow minute of the machine cancels out.
        yield Figure(f"{name}: {one} / {other}", (rates[one] / rates[other]).median(), least)


def memory(name: str, folder: Path) -> Iterator[Figure]:
    paths = [grown(name, folder, size) for size in (MEGABYTES, 10 * MEGABYTES)]
    for reader in STREAMING:
        commands = ([sys.executable, "-c", STREAM, path, name, reader] for path in paths)
        small, large = (int(subprocess.check_output(command)) for command in commands)
        print(f"{name}: {reader} peaks at {small / 1e6:.0f} and {large / 1e6:.0f} MB", flush=True)
        yield Figure(f"{name}: {reader} memory, 500 MB / 50 MB file", large / small, most=1.1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    names = list(by_hand.DECODERS)
    parser.add_argument("--speed", nargs="*", default=names, choices=names)
    parser.add_argument("--memory", nargs="*", default=["mnist", "super_resolution"], choices=names)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.5)
    options = parser.parse_args()
    figures: list[Figure] = []
    with tempfile.TemporaryDirectory() as folder, no_deprecation_notices():
        for name in options.speed:
            figures += speed(name, Path(folder), options.repeats, options.seconds)
        for name in options.memory:
            figures += memory(name, Path(folder))
    return report(figures)


if __name__ == "__main__":
    sys.exit(main())
