"""Whether the readers keep their lead with augmentation, through `as_dataset`, and on shards."""

import resource
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import by_hand
from harness import (
    BATCH_SIZE,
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
from tfrkit._load.readers import READERS
from tfrkit._records.framing import frame
from tfrkit._records.shards import open_shards

ROUNDS, SECONDS = 9, 0.4
FIRST_BATCH = """
import sys, time, tfrkit
from tfrkit import augment, samples
def first_batch(step):
    start = time.perf_counter()
    next(iter(tfrkit.load(samples.path(name), reader=reader, batch_size=128, augment=step)))
    return time.perf_counter() - start
name, reader = sys.argv[1:]
first_batch(None)
print(first_batch(augment.flip_rotate) - first_batch(None))
"""


def flips(name: str, folder: Path) -> Iterator[Figure]:
    path = grown(name, folder)
    load = partial(loader(name, path), epochs=None, augment=augment.flip_rotate)
    entrants = {
        "by hand": by_hand.batch_first(path, by_hand.ORIENTED[name], BATCH_SIZE, SHUFFLE),
        **{reader: load(reader=reader) for reader in READERS},
        "indexed, as_dataset": load(reader="indexed").as_dataset(),
        "indexed, not augmented": load(reader="indexed", augment=None),
    }
    print_rates(name, rates := take_turns(entrants, ROUNDS, SECONDS))
    for reader, least in {"indexed": 4, "indexed, as_dataset": 2.5, "batch_first": 1.3}.items():
        yield speed_ratio(f"{name} with flip_rotate", rates, reader, "by hand", least)
    yield speed_ratio(f"{name}, the limit", rates, "indexed, not augmented", "by hand")
    for reader in ("batch_first", "indexed"):
        (added,) = numbers_from(FIRST_BATCH, name, reader)
        yield Figure(f"{name}: seconds that compiling adds for {reader}", added, most=2)


def shards(name: str, folder: Path) -> Iterator[Figure]:
    payloads = list(open_shards(grown(name, folder))[0].payloads())
    (many := folder / f"{name}-shards").mkdir()
    for index in range(1024):
        (many / f"{index:04}.tfrecords").write_bytes(b"".join(map(frame, payloads[index::1024])))
    load = partial(loader(name, str(many)), epochs=None)
    entrants = {reader: load(reader=reader) for reader in ("batch_first", "indexed")}
    print_rates(name, rates := take_turns(entrants, 5, SECONDS))
    yield speed_ratio(f"{name} in 1,024 shards", rates, "indexed", "batch_first", 1.5)


def figures(folder: Path) -> Iterator[Figure]:
    for name in by_hand.ORIENTED:
        yield from flips(name, folder)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, most))
    for name in ("mnist", "photos", "super_resolution"):
        yield from shards(name, folder)
