"""The indexed reader, and whether the kit's benchmark finds ties and planted delays."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import by_hand
import numpy as np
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

import tfrkit
from tfrkit import bench, decode, samples, tf

RAW = ("mnist", "photos", "triplets", "super_resolution")
DELAY_MS = 20  # Long beside the millisecond that it costs TensorFlow to call Python and sleep.

OWN_MEMORY = """
import psutil, sys, tfrkit
def own():
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared
options = dict(reader="indexed", batch_size=128, shuffle=1)
batches = tfrkit.load(sys.argv[1], tfrkit.layouts.mnist(), **options)
print(len(batches.records), max(own(), *(own() for _ in batches)))
"""


def speed(folder: Path) -> Iterator[Figure]:
    for name in (*RAW, "domain_a"):
        path = grown(name, folder)
        load = partial(loader(name, path), epochs=None)
        entrants: dict[str, Iterable[Any]] = {"indexed": load(reader="indexed")}
        if name in RAW:
            entrants["by hand"] = by_hand.batch_first(
                path, by_hand.DECODERS[name], BATCH_SIZE, SHUFFLE
            )
        for reader in {"mnist": ["queue"], "domain_a": ["tf_data"]}.get(name, []):
            entrants[reader] = load(reader=reader)
        rates = take_turns(entrants, 15 if name in RAW else 9, 0.5)
        print_rates(name, rates)
        for other, least in (("by hand", 2.5), ("queue", 40), ("tf_data", 1)):
            if other in rates:
                yield speed_ratio(name, rates, "indexed", other, least)
        if name in RAW:
            options: dict[str, Any] = {"readers": ["indexed", "limit"], "devices": ["CPU"]}
            table = tfrkit.benchmark(path, samples.layout(name), repeats=7, seconds=0.3, **options)
            yield Figure(f"{name}: indexed / limit", bench.summarise(table, "limit")["speed_up"][0])


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def count_batches(batches: Iterable[Any]) -> int:
    return sum(1 for _ in batches)


def building(folder: Path) -> Iterator[Figure]:
    for name in RAW:
        small, large = grown(name, folder), grown(name, folder, 10 * MEGABYTES)
        calls: list[Callable[[], Any]] = [
            partial(count_batches, loader(name, small)()),
            *(partial(loader(name, path), reader="indexed") for path in (small, large)),
        ]
        epoch, index, tenfold = np.array([list(map(seconds, calls)) for _ in range(7)]).T
        print(f"{name}: epoch {np.median(epoch):.3f} s, index {np.median(index):.3f} s", flush=True)
        yield Figure(f"{name}: index / batch-first epoch", float(np.median(index / epoch)), most=2)
        yield Figure(f"{name}: index, 500 MB / 50 MB", float(np.median(tenfold / index)), most=12)
        if name == "mnist":
            records, memory = numbers_from(OWN_MEMORY, large) - numbers_from(OWN_MEMORY, small)
            yield Figure(
                "mnist: bytes a record, not backed by the file", memory / records, most=100
            )
        Path(large).unlink()


def ties(folder: Path) -> Iterator[Figure]:
    path = grown("mnist", folder)
    twins = {who: partial(iter, loader("mnist", path)(epochs=None)) for who in "ab"}
    tables = (tfrkit.benchmark(path, readers=[], pipelines=twins, seconds=0.2) for _ in range(10))
    count = sum(set(bench.summarise(table)["verdict"]) == {"tie"} for table in tables)
    yield Figure("batch_first against itself: ties in 10 races", count, 9)


def slowed(function: Callable[..., Any]) -> Callable[..., Any]:
    def sleep() -> bool:
        time.sleep(DELAY_MS / 1000)
        return True

    def slow(*arguments: Any, **options: Any) -> Any:
        with tf.control_dependencies([tf.numpy_function(sleep, [], tf.bool)]):
            return tf.nest.map_structure(tf.identity, function(*arguments, **options))

    return slow


def delays(folder: Path) -> Iterator[Figure]:
    def split(augment: Any = None) -> Any:
        times = bench.stages(
            path, samples.layout("mnist"), readers=["batch_first"], augment=augment
        )
        return bench.summarise_stages(times).set_index("stage")["ms"]

    path = grown("mnist", folder)
    usual, found = split(), {"augment": split(slowed(lambda batch, seed: batch))}
    for stage, owner, name in (
        ("parse", tf.io, "parse_example"),
        ("decode", decode, "stored_pixels"),
    ):
        with mock.patch.object(owner, name, slowed(getattr(owner, name))):
            found[stage] = split()
    for stage, times in found.items():
        added = (times - usual) / DELAY_MS
        yield Figure(f"{DELAY_MS} ms in {stage}: share found there", added.pop(stage), 0.8, 1.2)
        yield Figure(f"{DELAY_MS} ms in {stage}: most found elsewhere", added.abs().max(), most=0.2)


def figures(folder: Path) -> Iterator[Figure]:
    for part in (speed, building, ties, delays):
        yield from part(folder)
