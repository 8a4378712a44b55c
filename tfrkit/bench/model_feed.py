"""Feeding a small real model: how long it computes, and how long it waits."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from time import perf_counter
from typing import Any

import pandas as pd

from tfrkit._tensorflow import Batch, tf
from tfrkit._util.progress import progress_bar
from tfrkit.augment import Augmentation
from tfrkit.bench.runs import Rows, check_duration, collect, distinct, workload_columns
from tfrkit.bench.throughput import chosen_devices
from tfrkit.bench.timer import watch_others
from tfrkit.devices import full_name, sent_as_bytes, wait_for_devices
from tfrkit.errors import Error, one_of, printable
from tfrkit.layouts import Image, Layout
from tfrkit.loader import load_with_plan
from tfrkit.readers.plan import Plan
from tfrkit.records.paths import Source
from tfrkit.source import open_source

PREFETCH: dict[str, dict[str, Any]] = {
    "none": {"threads": 1},
    "host": {"device_prefetch": False},
    "device": {},
}
_CLASSES = 10

Step = Callable[[Batch], tf.Tensor]


def feeding(
    source: Source,
    layout: Layout | str | None = None,
    *,
    reader: str = "batch_first",
    devices: Sequence[str] | None = None,
    transfers: Sequence[str] | None = None,
    prefetch: Sequence[str] = tuple(PREFETCH),
    batch_size: int = 128,
    shuffle: int = 1000,
    augment: Augmentation | None = None,
    resize: tuple[int, int] | None = None,
    repeats: int = 3,
    seconds: float = 1.0,
    workload: str | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Train a small convolutional network in every way asked for. A row for each training step.

    Args:
        devices: where the model runs. By default, every device that is present.
        transfers: "float32" and "uint8". By default both, or the first if every image is resized.
        prefetch: "none" (one thread), "host" (batches are ready, but are copied when asked for)
            and "device" (they are copied ahead too).
    """
    check_duration(repeats, seconds)
    shards, layout, _ = open_source(source, layout, resize, one_size=True)
    if transfers is None:
        has_bytes = any(map(sent_as_bytes, layout.features))
        transfers = ["float32", "uint8"] if has_bytes else ["float32"]
    base = Plan(reader=reader, batch_size=batch_size, shuffle=shuffle, augment=augment, epochs=None)
    transfers = distinct("transfers", transfers, ["float32", "uint8"])
    for name in distinct("prefetch", prefetch, list(PREFETCH)):
        one_of("Each of prefetch", name, PREFETCH)
    ways = product(chosen_devices(devices), transfers, prefetch)
    about = workload_columns(shards, workload, layout) | {
        "reader": reader,
        "batch_size": base.batch_size,
    }
    steps, turns = dict[str, Step](), deque[Any]()
    for device, transfer, ahead in ways:
        plan = replace(base, device=device, transfer=transfer, **PREFETCH[ahead])
        way: dict[str, Any] = {"device": device, "transfer": transfer, "prefetch": ahead}
        way |= {"augmented": augment is not None}
        turns.append((about | way, load_with_plan(shards, layout, plan)))
        steps[device] = steps.get(device) or _training_step(layout, device)
    if not turns:
        raise Error("transfers and prefetch must each name at least one way.")

    def rows() -> Rows:
        label, total = printable(str(about["workload"])), repeats * len(turns)
        with progress_bar(None, show=progress, label=label, unit="run", total=total) as bar:
            for repeat in range(repeats):
                for way, batches in turns:
                    for row in _train(batches, steps[way["device"]], seconds):
                        yield way | {"repeat": repeat} | row
                    bar.update()
                turns.rotate(-1)

    return collect(rows())


def _train(batches: Iterable[Batch], step: Step, seconds: float) -> list[dict[str, Any]]:
    others = watch_others()
    with closing(iter(batches)) as stream:  # type: ignore[type-var]
        step(next(stream))
        for length in (seconds / 4, seconds):  # A warm-up, then the run that is kept.
            wait_for_devices()
            rows: list[dict[str, Any]] = []
            start = done = perf_counter()
            while done - start < length or not rows:
                asked, batch, ready = done, next(stream), perf_counter()
                loss = float(step(batch))  # Reading the loss waits for the device.
                done = perf_counter()
                times = {"start_s": asked - start, "wait_s": ready - asked, "step_s": done - ready}
                rows.append({"step": len(rows), **times, "loss": loss})
    busy = {"others_cpu": others()}
    return [row | busy for row in rows]


def _training_step(layout: Layout, device: str) -> Step:
    """Learns the label as one of ten classes, or, with no label, how bright the image is."""
    image = next((picture for picture in layout.pictures if isinstance(picture, Image)), None)
    if image is None:
        raise Error(f"The layout {layout.name!r} has no image for a model to learn from.")
    label = layout.label.name if layout.label and layout.label.dtype != "string" else None
    layers = tf.keras.layers
    with tf.device(full_name(device)):
        model = tf.keras.Sequential([tf.keras.Input((None, None, image.shape[2]))])
        for filters in (16, 32):
            model.add(layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu"))
        model.add(layers.GlobalMaxPooling2D())
        model.add(layers.Dense(_CLASSES))
        optimizer = tf.keras.optimizers.Adam(0.01)
        optimizer.build(model.trainable_variables)

    def step(batch: Batch) -> tf.Tensor:
        with tf.device(full_name(device)):
            with tf.GradientTape() as tape:
                pictures = batch[image.name]
                target = batch[label] if label else tf.reduce_mean(pictures, [1, 2, 3]) * _CLASSES
                classes = tf.cast(target, tf.int64) % _CLASSES
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(classes, model(pictures))
                loss = tf.reduce_mean(losses)
            optimizer.apply(tape.gradient(loss, model.trainable_variables))
            return loss

    spec = {image.name: tf.TensorSpec([None, None, None, image.shape[2]])}
    if label and layout.label:
        spec[label] = tf.TensorSpec([None], layout.label.dtype)
    traced = tf.function(step, autograph=False).get_concrete_function(spec)
    return lambda batch: traced({name: batch[name] for name in spec})
