"""The emulated accelerator's busy share, beside the arithmetic for a pipeline with a fixed wait."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from harness import Figure

from tfrkit import bench, tf

BATCH = np.zeros((100, 8, 8, 3), np.float32)


def waiting(seconds: float) -> Iterator[np.ndarray]:
    while True:
        time.sleep(seconds)
        yield BATCH


def figures(folder: Path) -> Iterator[Figure]:
    spec = tf.TensorSpec(BATCH.shape)
    for wait_ms, step_ms in product((20, 50, 100), (2, 25, 56, 200)):
        plain = partial(waiting, wait_ms / 1000)
        ahead = tf.data.Dataset.from_generator(plain, output_signature=spec).prefetch(2)
        expected = {
            "in turn": step_ms / (step_ms + wait_ms),
            "prefetched": min(step_ms / wait_ms, 1),
        }
        speed = 1000 * len(BATCH) / step_ms
        steps = bench.feeding({"in turn": plain, "prefetched": ahead}, accelerator=speed, repeats=2)
        for row in bench.summarise_feeding(steps).to_dict("records"):
            points = 100 * (row["busy"] - expected[row["reader"]])
            what = f"Wait {wait_ms} ms, step {step_ms} ms, {row['reader']}: points off"
            yield Figure(what, points, least=-5, most=5)
