"""The speed and memory of the three streaming readers."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import by_hand
from harness import (
    BATCH_SIZE,
    MEGABYTES,
    SHUFFLE,
    Figure,
    grown,
    loader,
    numbers_from,
    print_rates,
    speed_ratio,
    take_turns,
)

from tfrkit import augment
from tfrkit._load.readers.plan import Plan
from tfrkit._util.tensorflow import no_deprecation_notices

STREAMING = ("queue", "tf_data", "batch_first")

STREAM = """
import psutil, sys, tfrkit
path, name, reader = sys.argv[1:]
layout = tfrkit.samples.layout(name)
batches = tfrkit.load(path, layout, reader=reader, batch_size=128, shuffle=1000)
print(max(psutil.Process().memory_info().rss for _ in batches))
"""


def speed(name: str, folder: Path) -> Iterator[Figure]:
    path = grown(name, folder)
    load = partial(loader(name, path), epochs=None)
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
    print_rates(name, rates := take_turns(entrants, 15, 0.5))
    targets = [(reader, f"{reader} by hand", 0.9) for reader in STREAMING]
    targets += [
        (f"{reader} turned", reader, 0.3) for reader in STREAMING if f"{reader} turned" in rates
    ]
    if name == "mnist":
        targets += [("batch_first", "queue", 10), ("batch_first", "tf_data", 5)]
    for one, other, least in targets:
        yield speed_ratio(name, rates, one, other, least)


def memory(name: str, folder: Path) -> Iterator[Figure]:
    paths = [grown(name, folder, size) for size in (MEGABYTES, 10 * MEGABYTES)]
    for reader in STREAMING:
        small, large = (numbers_from(STREAM, path, name, reader)[0] for path in paths)
        print(f"{name}: {reader} peaks at {small / 1e6:.0f} and {large / 1e6:.0f} MB", flush=True)
        yield Figure(f"{name}: {reader} memory, 500 MB / 50 MB file", large / small, most=1.1)


def figures(folder: Path) -> Iterator[Figure]:
    with no_deprecation_notices():
        for name in by_hand.DECODERS:
            yield from speed(name, folder)
    for name in ("mnist", "super_resolution"):
        yield from memory(name, folder)
