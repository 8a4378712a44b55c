"""Lesson 07. Calls are counted and the clock is a fake, so no answer is judged by real time."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.errors import counted
from tfrkit.exercises.answers import array, kind_of, number, require_batch_size, same, take
from tfrkit.exercises.trials import Trial, Wrong, counting, parser, photo, record


def _read(trial: Trial, pictures: Sequence[np.ndarray], size: int) -> tuple[list[np.ndarray], int]:
    """The answer's batches, and how many calls of `parse` they took."""
    parse, calls = counting(parser("height", "width"))
    path = trial.file(record(image=x, height=x.shape[0], width=x.shape[1]) for x in pictures)
    batches = take(trial.call(tf.data.TFRecordDataset(path), parse, size), len(pictures))
    return list(map(array, batches)), int(calls)


def parse_in_batches(trial: Trial) -> None:
    wide, tall = [photo(n, 36, 48) for n in range(7)], [photo(n, 48, 36) for n in range(7)]
    for pictures, size in ((wide, 3), (wide[:4] + tall[4:], 4)):
        batches, calls = _read(trial, pictures, size)
        expected = [np.stack(pictures[i : i + size]) for i in range(0, len(pictures), size)]
        if calls != len(expected) and len(batches) == len(expected):
            mistake = "parsed one by one" if calls >= len(pictures) else "wrong number of calls"
            raise Wrong(
                mistake,
                f"{len(pictures)} records in {len(expected)} batches took {calls} calls of "
                "`parse`. It should be one for each batch.",
            )
        if len(batches) != len(expected) or any(batch.ndim != 4 for batch in batches):
            last = f", and the last is {kind_of(batches[-1])}" if batches else ""
            raise Wrong(
                "wrong batching",
                f"{len(pictures)} records should make {len(expected)} batches of images, the last "
                f"of them {kind_of(expected[-1])}. Your dataset has "
                f"{counted(len(batches), 'element')}{last}.",
            )
        require_batch_size(batches, size)
        for found, target in zip(batches, expected, strict=True):
            _judge_images(found, target)
    mixed = [wide[0], tall[1], wide[2], tall[3]]
    try:
        batches, _ = _read(trial, mixed, 4)
    except tf.errors.OpError:
        return
    raise Wrong(
        "mixed sizes accepted",
        "A batch of 36×48 and 48×36 images was read without an error, although one shape cannot "
        "fit both. Check that the sizes are equal.",
        {"yours": batches[0] if batches else [], "stored": mixed},
    )


def _judge_images(found: np.ndarray, target: np.ndarray) -> None:
    message = f"A batch should be {kind_of(target)}, and yours is {kind_of(found)}."
    pictures = {"yours": found, "target": target}
    if found.shape != target.shape:
        raise Wrong("wrong shape", message, pictures)
    if found.dtype != target.dtype:
        raise Wrong("wrong dtype", message)
    if not same(found, target):
        message = "A batch has the right shape, but not the stored images in file order."
        raise Wrong("wrong pixels", message, pictures)


def interleave_shards(trial: Trial) -> None:
    for files, each in ((3, 40), (70, 20)):
        shards = [[b"%d/%d" % (file, n) for n in range(each + file % 3)] for file in range(files)]
        stored = Counter(payload for shard in shards for payload in shard)
        found = take(trial.call(list(map(trial.file, shards))), 2 * stored.total())
        if not all(isinstance(x, bytes) and x in stored for x in found):
            message = "Each element should be one serialized record of these files."
            raise Wrong("wrong elements", message)
        if (most := max(Counter(found).values(), default=0)) > 1:
            raise Wrong(
                "duplicated",
                f"One record came {most} times or more. Each should come once. Check that each "
                "file is opened once, and that there is no `repeat`.",
            )
        if len(found) < stored.total():
            raise Wrong(
                "records lost",
                f"It gives {len(found)} of {stored.total()} records. The files differ in length.",
            )
        sources = [x.partition(b"/")[0] for x in found]
        if sum(map(bytes.__ne__, sources, sources[1:])) < files:
            message = "Each file is read to its end before the next begins."
            raise Wrong("one file after another", message)
        if (reached := len(set(sources[: len(sources) // 2]))) < files:
            raise Wrong(
                "too few files open",
                f"Halfway through the records, only {reached} of {files} files have been opened. "
                "`cycle_length` sets how many are open at once.",
            )


class SimulatedPipeline:
    """Five seconds to set up, three for the first batch, and then `rate` examples per second."""

    def __init__(self, sizes: list[int], rate: int) -> None:
        self.sizes, self.rate, self.now = sizes, rate, 100.0
        self.readings: list[float] = []
        self.set_ups: list[float] = []  # When each began.
        self.warm_ups: list[float] = []

    def clock(self) -> float:
        self.readings.append(self.now)
        return self.now

    def make_batches(self) -> Iterator[np.ndarray]:
        self.set_ups.append(self.now)
        self.now += 5
        return self._batches()

    def _batches(self) -> Iterator[np.ndarray]:
        self.warm_ups.append(self.now)
        for index, size in enumerate(self.sizes):
            self.now += size / self.rate if index else 3
            yield np.zeros((size, 2))


def honest_timer(trial: Trial) -> None:
    for sizes, rate in (([32] * 19 + [7], 400), ([10, 50, 20, 80] * 6, 1250)):
        pipeline = SimulatedPipeline(sizes, rate)
        found = number(trial.call(pipeline.make_batches, pipeline.clock))
        if abs(found / rate - 1) < 1e-3:
            continue
        message = f"The throughput is {rate:,} examples per second, and you measured {found:,.4g}."
        if len(pipeline.readings) < 2:
            message += " Call the given `clock()` before and after the batches that you time."
            raise Wrong("clock not used", message)
        start, end = pipeline.readings[0], pipeline.readings[-1]
        count = found * (end - start)
        # A whole count shows that the answer divided by the time between these two readings.
        if math.isfinite(count) and count > len(sizes) / 2 and abs(count - round(count)) < 1e-3:
            if count < len(sizes) + 1:
                raise Wrong("counts batches", f"{message} That is batches per second.")
            if any(start <= moment < end for moment in pipeline.set_ups):
                message += " Your time includes a call of `make_batches()`."
                raise Wrong("times the set-up", message)
            if any(start <= moment < end for moment in pipeline.warm_ups):
                message += " Your time includes the wait for the first batch."
                raise Wrong("times the warm-up", message)
            message += " Count only the batches that you timed, each by its own length."
            raise Wrong("miscounts", message)
        raise Wrong("wrong throughput", message)
