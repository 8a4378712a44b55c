"""Whether `diagnose` puts a planted delay in the right stage, and what `tuned` gains."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import by_hand
from harness import BATCH_SIZE, SHUFFLE, Figure, grown, print_rates, speed_ratio, take_turns

from tfrkit import bench, tf

RUNS = 10
parse = by_hand.DECODERS["photos"]


def delay(seconds: float) -> Callable[[Any], Any]:
    def sleep() -> bool:
        time.sleep(seconds)
        return True

    def delayed(element: Any) -> Any:
        with tf.control_dependencies([tf.numpy_function(sleep, [], tf.bool)]):
            return tf.nest.map_structure(tf.identity, element)

    return delayed


def planted(path: str) -> dict[str, tuple[tf.data.Dataset, str]]:
    """Each delay is half a millisecond for an example."""

    def slow_file(name: tf.Tensor) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(name).map(delay(0.0005))

    examples = tf.data.TFRecordDataset(path).map(parse)
    interleaved = tf.data.Dataset.from_tensor_slices([path] * 4).interleave(slow_file, 4)
    return {
        "before batch": (examples.map(delay(0.0005)).batch(32).prefetch(2), "map(delayed)"),
        "after batch": (examples.batch(32).map(delay(0.016)).prefetch(2), "map(delayed)"),
        "inside interleave": (interleaved.map(parse).batch(32), "interleave(slow_file)"),
    }


def figures(folder: Path) -> Iterator[Figure]:
    path, longest = grown("photos", folder), 0.0
    for place, (dataset, name) in planted(path).items():
        right = 0
        for _ in range(RUNS):
            start = time.perf_counter()
            slowest = bench.diagnose(dataset).stages.sort_values("share").iloc[-1]
            longest = max(longest, time.perf_counter() - start)
            right += int(slowest["name"] == name)
        yield Figure(f"A delay {place}: found there, of {RUNS} runs", right, least=9)
    yield Figure("Seconds that the longest call took", longest, most=15)

    naive = tf.data.TFRecordDataset(path).map(parse).shuffle(SHUFFLE).batch(BATCH_SIZE)
    print(diagnosis := bench.diagnose(naive))
    start = time.perf_counter()
    ends = [time.perf_counter() for _ in diagnosis.tuned]  # Fills its cache.
    print(f"tuned, first epoch: {BATCH_SIZE * len(ends) / (ends[-1] - start):,.0f}")
    entrants = {"original": naive.repeat(), "tuned": diagnosis.tuned.repeat()}
    print_rates("32×32×3", rates := take_turns(entrants, 5, 0.5))
    yield speed_ratio("32×32×3", rates, "tuned", "original", 3)
