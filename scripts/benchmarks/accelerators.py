"""How many emulated accelerators that train ResNet-50 this machine feeds with random crops."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import PHOTOS, Figure, photo_file, take_turns

import tfrkit
from tfrkit import bench
from tfrkit.bench.emulation import PUBLISHED_SPEEDS

BATCH_SIZE_OF_EACH = 128
SECONDS = 16
"""In a short run, the batches that were read ahead would hide a pipeline that is too slow."""
LEAST_BUSY = 0.9
"""MLPerf Storage passes a pipeline that keeps its accelerators this busy."""
WAYS: dict[str, dict[str, Any]] = {
    "no cache": {},
    "cache": {"cache": True},
    "cache, uint8": {"cache": True, "value_range": "uint8"},
}


def figures(folder: Path) -> Iterator[Figure]:
    settings: dict[str, Any] = {"resize": (224, 224), "shuffle": 256, "epochs": None}
    load = partial(tfrkit.load, photo_file(folder), PHOTOS, resize_mode="random_crop", **settings)
    for way, options in WAYS.items():
        dataset = load(batch_size=BATCH_SIZE_OF_EACH, **options).as_dataset()
        rate = take_turns({way: dataset}, 3, 2, BATCH_SIZE_OF_EACH)[way].median()
        print(f"{way}: {rate:,.0f} images a second", flush=True)
        for model, speed in PUBLISHED_SPEEDS.items():
            count = math.ceil(rate / speed)
            while count:
                # Several accelerators share each batch, so a step takes as long as with one.
                dataset = load(batch_size=count * BATCH_SIZE_OF_EACH, **options).as_dataset()
                steps = bench.feeding(
                    dataset, accelerator=count * speed, repeats=1, seconds=SECONDS
                )
                busy = bench.summarise_feeding(steps)["busy"][0]
                print(f"{way}: {count} emulated {model}, {busy:.0%} busy", flush=True)
                if busy >= LEAST_BUSY:
                    break
                count -= 1
            yield Figure(f"{way}: emulated {model}s fed", count)
