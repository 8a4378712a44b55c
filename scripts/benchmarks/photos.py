"""JPEGs of 500×375 to 224×224: random crops beside TensorFlow by hand and DALI, and the cache."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import by_hand
from harness import (
    PHOTOS,
    Figure,
    numbers_from,
    peer,
    photo_file,
    print_rates,
    speed_ratio,
    take_turns,
)

import tfrkit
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


def figures(folder: Path) -> Iterator[Figure]:
    path = photo_file(folder)
    settings: dict[str, Any] = {"batch_size": BATCH_SIZE, "shuffle": SHUFFLE, "epochs": None}
    load = partial(tfrkit.load, path, PHOTOS, resize=(224, 224), **settings)
    crops = partial(load, resize_mode="random_crop")
    with peer("dali", "jpegs", path) as dali:
        entrants = {
            "by hand": by_hand.tf_data(path, by_hand.random_crop, BATCH_SIZE, SHUFFLE),
            "DALI": dali,
            **{reader: crops(reader=reader) for reader in READERS},
            "cached": crops(cache=True),
            "cached by hand": by_hand.cached_crops(path, BATCH_SIZE, "float32"),
            "cached uint8": crops(cache=True, value_range="uint8"),
            "cached uint8 by hand": by_hand.cached_crops(path, BATCH_SIZE, "uint8"),
        }
        print_rates("random crop", rates := take_turns(entrants, ROUNDS, SECONDS, BATCH_SIZE))
    for reader in ("tf_data", "batch_first", "indexed"):
        yield speed_ratio("random crop", rates, reader, "by hand", 0.95)
        yield speed_ratio("random crop", rates, reader, "DALI", 1)
    yield speed_ratio("random crop", rates, "cached", "by hand", 2.5)
    yield speed_ratio("random crop", rates, "cached uint8", "cached uint8 by hand", 0.95)
    for name in ("queue", "cached by hand", "cached uint8", "cached uint8 by hand"):
        yield speed_ratio("random crop", rates, name, "by hand")

    entrants = {
        "by hand": by_hand.tf_data(path, by_hand.whole_jpeg, BATCH_SIZE, SHUFFLE),
        "cached": load(cache=True),
    }
    print_rates("fixed size", rates := take_turns(entrants, 5, SECONDS / 2, BATCH_SIZE))
    yield speed_ratio("fixed size", rates, "cached", "by hand", 3)
    for mode, copies, pixels in [("stretch", 4, 224 * 224 * 3), ("random_crop", 1, 375 * 500 * 3)]:
        count, grown_by = numbers_from(CACHE_MEMORY, path, mode, copies)  # About 600 MB each.
        yield Figure(
            f"cache for {mode}: peak memory / pixels' bytes", grown_by / count / pixels, most=1.2
        )
