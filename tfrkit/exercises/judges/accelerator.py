"""Lesson 08."""

import time
from collections.abc import Iterator

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis.adapter import read_pipeline
from tfrkit.bench.diagnosis.pipeline import BATCHING, Stage
from tfrkit.exercises.answers import (
    array,
    joined,
    kind_of,
    parts,
    require_batch_size,
    require_each,
    same,
    span,
    take,
)
from tfrkit.exercises.trials import Trial, Wrong, counting, photo, record
from tfrkit.layouts import labelled

_LOOKS = 300


def numbered_photos(start: int, count: int, height: int, width: int) -> Iterator[bytes]:
    """Yield records whose label is their number. Record n holds photo n % 8."""
    photos = [photo(number, height, width) for number in range(8)]
    for number in range(start, start + count):
        yield record(image=photos[number % 8], label=float(number))


def build_reader(trial: Trial) -> None:
    for height, width, size, epochs in ((12, 16, 64, 1), (10, 6, 80, 2)):
        count, each = 1500, 500
        files = [trial.file(numbered_photos(n, each, height, width)) for n in range(0, count, each)]
        dataset = trial.call(files, labelled(height, width, 3), size, epochs)
        batches = [
            parts(x, ["images", "labels"]) for x in take(dataset, epochs * count // size + 10)
        ]
        images, labels = [array(x) for x, _ in batches], [array(y) for _, y in batches]
        if batches and (images[0].ndim, labels[0].ndim) != (4, 1):
            raise Wrong(
                "wrong shape",
                f"A batch should be {size}×{height}×{width}×3 images and {size} labels. Yours is "
                f"{kind_of(images[0])} and {kind_of(labels[0])}.",
            )
        require_batch_size(labels[:1], size)
        order = joined(labels, 1).astype(int)
        require_each(order, count, epochs)
        photos = np.stack([photo(number, height, width) for number in range(8)]) / 255
        for found, numbers in zip(images, labels, strict=True):
            expected = photos[numbers.astype(int) % 8]
            if not same(found, expected):
                raise Wrong(
                    "wrong pixels",
                    f"The images should be those of their labels, with values {span(expected)}. "
                    f"Yours are {kind_of(found)}, with values {span(found)}.",
                    {"yours": found, "target": expected},
                )
        pipeline = read_pipeline(dataset)
        _require_shuffled(pipeline, order[:size])
        _require_batch_first(pipeline)


def _require_shuffled(pipeline: Stage, first_batch: np.ndarray) -> None:
    """The stages are read, since a buffer that is a little too small can look right by luck."""
    shuffles = [x for x in pipeline.walk() if x.op == "shuffle" and not _gets_batches(x)]
    largest = max((x.arguments["buffer_size"] for x in shuffles), default=0)
    if 0 <= largest < 1000:  # A size below 0 stands for the whole dataset.
        raise Wrong(
            "not shuffled",
            f"The first batch holds records from number {first_batch.min()} to "
            f"{first_batch.max()}. Before they are batched, the records pass through a shuffle "
            f"buffer of {largest:,}, and it should be 1,000.",
        )


def _require_batch_first(pipeline: Stage) -> None:
    for stage in pipeline.walk():
        parses = any(op.startswith("Parse") and "Example" in op for op in stage.ops)
        if parses and not _gets_batches(stage):
            raise Wrong(
                "parsed one by one",
                "The batches are right, but the records are parsed before they are batched, so "
                "there is one call for each record.",
            )


def _gets_batches(stage: Stage) -> bool:
    earlier = (x.op for x in stage.before() if x.op in (*BATCHING, "unbatch"))
    return next(earlier, "") in BATCHING


def keep_ahead(trial: Trial) -> None:
    options = tf.data.Options()
    # Each of these would read ahead by itself.
    for help in ("inject_prefetch", "map_fusion", "map_parallelization", "map_and_batch_fusion"):
        setattr(options.experimental_optimization, help, False)
    for count, size in ((400, 64), (500, 100)):
        read, reads = counting(lambda n: n)
        prepare, prepared = counting(lambda n: n + 1000)
        dataset = trial.call(trial.numbers(count).map(read).with_options(options), prepare, size)
        batches = take(dataset, count)
        if (values := joined(batches, 1)).size and values.max() < 1000:
            raise Wrong("a step is missing", "The records did not go through `prepare`.")
        require_each(values - 1000, count)
        require_batch_size(batches, size)
        calls = int(prepared) * size // count  # For a batch, whether mapped before it or after.
        reads.assign(0), prepared.assign(0)
        stream = iter(dataset)
        next(stream)
        # The model "works" until the next batch is ready. What counts is how far the pipeline gets.
        for _ in range(_LOOKS):
            if int(prepared) >= 2 * max(calls, 1):
                break
            time.sleep(0.01)
        else:
            message = (
                f"After one batch of {size} was taken, {int(reads)} records had been read, and the "
                "next batch was not prepared."
            )
            if int(reads) <= size:
                message += " The pipeline does no work until a batch is requested."
                raise Wrong("no prefetch", message)
            message += " Something reads ahead, but not as far as a whole prepared batch."
            raise Wrong("too little read ahead", message)
