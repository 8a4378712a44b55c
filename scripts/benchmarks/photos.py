"""Random crops of photos to 224×224, beside TensorFlow by hand, DALI and FFCV."""

import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import by_hand
from harness import (
    PHOTOS,
    Figure,
    jpegs,
    numbers_from,
    opened,
    peer,
    photo_file,
    print_rates,
    speed_ratio,
    take_turns,
    with_short_side,
    written,
)

import tfrkit
from tfrkit import augment, tf
from tfrkit._load.readers import READERS

BATCH_SIZE, SHUFFLE, ROUNDS, SECONDS = 64, 256, 9, 1.0
CACHE_MEMORY = """
import re, sys, tfrkit
def after_an_epoch(**options):
    source = [sys.argv[1]] * int(sys.argv[3])
    batches = tfrkit.load(source, resize=(224, 224), batch_size=4, epochs=1, **options)
    count = sum(len(batch["image"]) for batch in batches)
    peak_kb = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    return batches, count, 1024 * int(peak_kb)
_, count, before = after_an_epoch(resize_mode=sys.argv[2])
print(count, after_an_epoch(resize_mode=sys.argv[2], cache=True)[2] - before)
"""


SETTINGS: dict[str, Any] = {"batch_size": BATCH_SIZE, "shuffle": SHUFFLE, "epochs": None}
crops: Callable[..., Any] = partial(
    tfrkit.load, layout=PHOTOS, resize=(224, 224), resize_mode="random_crop", **SETTINGS
)


def figures(folder: Path) -> Iterator[Figure]:
    path = photo_file(folder)
    yield from decoded(path)
    yield from cached(path, "uint8", 10)
    yield from cached(path, "float32", 7)
    yield from beside_ffcv(folder)
    yield from memory(path)


def decoded(path: str) -> Iterator[Figure]:
    with peer("dali", "jpegs", path) as dali:
        entrants = {
            "by hand": by_hand.tf_data(path, by_hand.random_crop, BATCH_SIZE, SHUFFLE),
            "DALI": dali,
            **{reader: crops(path, reader=reader) for reader in READERS},
        }
        print_rates("decoded", rates := take_turns(entrants, ROUNDS, SECONDS, BATCH_SIZE))
    yield speed_ratio("decoded", rates, "queue", "by hand")
    for reader in ("tf_data", "batch_first", "indexed"):
        yield speed_ratio("decoded", rates, reader, "by hand", 0.95)
        yield speed_ratio("decoded", rates, reader, "DALI", 1)


def cached(path: str, dtype: str, least: float) -> Iterator[Figure]:
    load = partial(crops, path, cache=True, value_range="uint8" if dtype == "uint8" else None)
    records = tf.data.TFRecordDataset(path)
    entrants = {
        "by hand": by_hand.tf_data(path, by_hand.random_crop, BATCH_SIZE, SHUFFLE),
        "cache() by hand": by_hand.resized(
            records, "jpeg", "random_crop", (224, 224), dtype=dtype, cache=True, **SETTINGS
        ),
        "cache": load(),
        "as_dataset": load().as_dataset(),
        "flip_rotate": load(augment=augment.flip_rotate),
    }
    print_rates(dtype, rates := take_turns(entrants, ROUNDS, SECONDS, BATCH_SIZE))
    yield speed_ratio(dtype, rates, "cache() by hand", "by hand")
    yield speed_ratio(dtype, rates, "cache", "by hand", least)
    for name in ("as_dataset", "flip_rotate"):
        yield speed_ratio(dtype, rates, name, "by hand", round(least * 2 / 3, 2))
        yield speed_ratio(dtype, rates, name, "cache")


def beside_ffcv(folder: Path) -> Iterator[Figure]:
    name = "short side 256"
    path = written(folder / "smaller.tfrecords", (with_short_side(x, 256) for x in jpegs()))
    load = partial(crops, path, value_range="uint8")
    with peer("ffcv", "raw", path) as from_pixels, peer("ffcv", "jpg", path) as from_jpegs:
        entrants = {
            "FFCV raw": from_pixels,
            "cache": load(cache=True),
            "FFCV JPEG": from_jpegs,
            "batch_first": load(),
            "indexed": load(reader="indexed"),
        }
        print_rates(name, rates := take_turns(entrants, ROUNDS, SECONDS, BATCH_SIZE))
    yield speed_ratio(name, rates, "cache", "FFCV raw", 2)
    yield speed_ratio(name, rates, "batch_first", "FFCV JPEG", 1)
    yield speed_ratio(name, rates, "indexed", "FFCV JPEG")


def memory(path: str) -> Iterator[Figure]:
    whole = statistics.mean(3 * math.prod(opened(data).size) for data in jpegs())
    for mode, copies, pixels in [("stretch", 4, 224 * 224 * 3), ("random_crop", 1, whole)]:
        count, grown_by = numbers_from(CACHE_MEMORY, path, mode, copies)  # About 600 MB each.
        yield Figure(
            f"cache for {mode}: peak memory / pixels' bytes", grown_by / count / pixels, most=1.1
        )
