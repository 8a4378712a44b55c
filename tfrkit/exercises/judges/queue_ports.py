"""Lesson 06."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from tfrkit._tensorflow import no_deprecation_notices, tf
from tfrkit.errors import counted
from tfrkit.exercises.answers import array, kind_of, same, span, take
from tfrkit.exercises.trials import Trial, Wrong, photo, record
from tfrkit.layouts import image_files

v1 = tf.compat.v1
_WAIT_MS = 3000
_UNINITIALISED = (tf.errors.FailedPreconditionError, tf.errors.NotFoundError)


@contextmanager
def _watched_threads() -> Iterator[list[tf.train.Coordinator]]:
    """The coordinators of the runners that get started. Any left running are stopped."""
    coordinators: list[tf.train.Coordinator] = []

    def create(original: Any, sess: Any, coord: Any = None, *rest: Any, **options: Any) -> Any:
        coordinators.append(coord or next(iter(coordinators), None) or tf.train.Coordinator())
        return original(sess, coordinators[-1], *rest, **options)

    for runner in v1.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
        runner.create_threads = partial(create, runner.create_threads)
    try:
        yield coordinators
    finally:
        for coordinator in coordinators:
            coordinator.request_stop()
            with suppress(tf.errors.OpError):
                coordinator.join(stop_grace_period_secs=5, ignore_live_threads=True)


def label_queue(path: str) -> tuple[tf.compat.v1.Session, tf.Tensor]:
    """A session with a time limit, and batches of the file's labels in a graph of their own."""
    config = v1.ConfigProto(operation_timeout_in_ms=_WAIT_MS, device_count={"GPU": 0})
    with tf.Graph().as_default(), no_deprecation_notices():
        _, serialized = v1.TFRecordReader().read(v1.train.string_input_producer([path], 1))
        spec = {"label": tf.io.FixedLenFeature([], tf.int64)}
        label = tf.io.parse_single_example(serialized, spec)
        batch = v1.train.batch([label["label"]], 4, allow_smaller_final_batch=True)
        return v1.Session(config=config), batch


def mend_queue(trial: Trial) -> None:
    for labels in ([3, 1, 4, 1, 5, 9, 2, 6, 5, 3], list(range(40, 17, -1))):
        path = trial.file(record(label=label) for label in labels)
        session, batch = label_queue(path)
        with session, no_deprecation_notices(), _watched_threads() as started:
            try:
                result = trial.call(session, batch)
            except tf.errors.DeadlineExceededError:
                if started:
                    raise
                raise Wrong(
                    "runners not started",
                    "`session.run` waited on a queue that no thread fills. Without the "
                    "check's time limit, it would wait for ever.",
                ) from None
            except _UNINITIALISED:
                if not _counter_failed(started):
                    raise
            if _counter_failed(started):
                raise Wrong(
                    "epoch counter not initialised",
                    "The queue closed before it gave one label. Its thread failed on the "
                    "counter of `num_epochs`, which is a local variable. Initialise it "
                    "before the threads start.",
                )
        _require_labels(result, labels)


def _counter_failed(coordinators: list[tf.train.Coordinator]) -> bool:
    """Whether a thread met an uninitialised variable. The graph has only the epoch counter."""
    for coordinator in coordinators:
        with suppress(tf.errors.OpError):
            try:
                coordinator.raise_requested_exception()
            except _UNINITIALISED:
                return True
    return False


def _require_labels(result: Any, labels: list[int]) -> None:
    given = kind_of(result)
    if isinstance(result, list | tuple | np.ndarray):
        found = [int(x) for part in result for x in np.ravel(part)]
        if found == labels:
            return
        if not found:
            given = "none"
        elif found == labels[: len(found)]:
            given = f"only the first {len(found)}"
        else:
            given = f"{found[:30]} for {labels}"
    raise Wrong(
        "wrong labels",
        f"It should return a list of the file's {len(labels)} labels, in order. It gave {given}.",
    )


def port_reader(trial: Trial) -> None:
    for start, size, sides in (
        (0, 3, [(70, 90), (60, 50), (48, 64), (99, 77)]),
        (4, 2, [(80, 80), (30, 40), (64, 48)]),
    ):
        jpegs = [image_files.encode(photo(n, *side), "jpeg") for n, side in enumerate(sides, start)]
        stored = [tf.io.decode_jpeg(jpeg, channels=3) for jpeg in jpegs]
        old, new = (
            np.stack([resize(x, [48, 64]) for x in stored]) / 127.5 - 1
            for resize in (v1.image.resize, tf.image.resize)
        )
        try:
            dataset = trial.call(trial.file(record(jpeg=jpeg) for jpeg in jpegs), size)
            batches = list(map(array, take(dataset, 5)))
        except tf.errors.InvalidArgumentError as error:
            if not re.search("Cannot add tensor to the batch|Cannot batch", error.message):
                raise
            raise Wrong(
                "not resized",
                "The JPEGs differ in size, so they cannot share a batch. The old code resizes "
                "each to 48×64.",
            ) from None
        if len(batches) <= 5:
            raise Wrong(
                "no repeat",
                f"It stops after {counted(sum(map(len, batches)), 'image')}. Without "
                "`num_epochs`, the old code repeats for ever.",
            )
        for number, found in enumerate(batches):
            chosen = np.arange(number * size, (number + 1) * size) % len(jpegs)
            _judge_batch(found, old[chosen], new[chosen], number)


def _judge_batch(found: np.ndarray, old: np.ndarray, new: np.ndarray, number: int) -> None:
    pictures = {"yours": found, "target": old}
    shapes = f"Batch {number} should be {kind_of(old.astype(np.float32))}, and is {kind_of(found)}."
    if found.ndim != 4 or len(found) != len(old):
        message = f"{shapes} The old batches are always full, and can span the end of the file."
        raise Wrong("wrong batching", message)
    if found.shape != old.shape:
        raise Wrong("wrong size", shapes, pictures)
    if same(found, old):
        return
    if same(found, new):
        raise Wrong(
            "the new resize",
            f"Pixels differ by up to {np.abs(found - old).max():.2f}: `tf.image.resize` samples "
            "at different positions from TensorFlow 1's resize.",
            pictures,
        )
    for yours, target in zip(found, old, strict=True):
        is_alike = np.ptp(yours) and np.corrcoef(yours.ravel(), target.ravel())[0, 1] > 0.8
        if is_alike and not same(yours, target):
            if not same(np.array([yours.min(), yours.max()]), [target.min(), target.max()], 0.4):
                message = f"An image should run {span(target)}. Yours runs {span(yours)}."
                raise Wrong("wrong range", message, pictures)
            gap = np.abs(yours - target).max()
            message = f"The image is the right one, but its pixels differ by up to {gap:.2g}."
            raise Wrong("wrong pixels", message, pictures)
    raise Wrong(
        "wrong pictures",
        f"Batch {number} has different images from the old code's, which reads the records in file "
        "order.",
        pictures,
    )
