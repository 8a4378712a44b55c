"""Feeding a small real model, or an emulated accelerator: how long it works and waits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from tfrkit._load.devices import full_name, gpus, sent_as_bytes
from tfrkit._load.loader import batches_of
from tfrkit._load.readers import READERS
from tfrkit._load.source import open_source
from tfrkit._records.paths import Source
from tfrkit._util.errors import Error, one_of
from tfrkit._util.tensorflow import Batch, require_keras_on_tensorflow, tf
from tfrkit.augment import Augmentation
from tfrkit.bench.emulation import checked_speeds, emulated
from tfrkit.bench.entrants import Entrant
from tfrkit.bench.options import Options
from tfrkit.bench.own_pipelines import Pipeline
from tfrkit.bench.runs import check_duration, collect, distinct, workload_columns
from tfrkit.bench.throughput import chosen_devices, entrants_for, is_own, take_turns
from tfrkit.bench.timer import Step
from tfrkit.layouts import Image, Layout

PREFETCH: dict[str, dict[str, Any]] = {
    "none": {"threads": 1},
    "host": {"device_prefetch": False},
    "device": {},
}
_CLASSES = 10


def feeding(
    source: Source | Pipeline | Mapping[str, Pipeline],
    layout: Layout | str | None = None,
    *,
    accelerator: float | Sequence[float] | None = None,
    reader: str | Sequence[str] = "batch_first",
    devices: Sequence[str] | None = None,
    transfers: Sequence[str] | None = None,
    prefetch: Sequence[str] | None = None,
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
        source: files. With `accelerator`, also a dataset or a dict of them, as for `benchmark`.
        accelerator: the examples per second of an emulated accelerator, or a list of such speeds.
            Its steps only sleep. The real network is then trained only on the `devices` that you
            name, and `prefetch` is "host" unless you ask for "none".
        reader: a reader's name, or a list of them.
        devices: where the model runs. By default, every device that is present.
        transfers: "float32" and "uint8". By default both, or the first if every image is resized
            or there is an `accelerator`.
        prefetch: "none" (one thread), "host" (batches are ready, but are copied when asked for)
            and "device" (they are copied ahead too). By default, all three.
    """
    check_duration(repeats, seconds)
    readers = [reader] if isinstance(reader, str) else distinct("reader", reader, list(READERS))
    for name in readers:
        one_of("reader", name, READERS)
    for name in distinct("prefetch", [] if prefetch is None else prefetch, list(PREFETCH)):
        one_of("Each of prefetch", name, PREFETCH)
    options = Options(readers, None, devices, batch_size, shuffle, None, augment, resize, workload)
    if accelerator is not None:
        speeds = checked_speeds(accelerator)
        feeds = feeds_with_emulation(source, layout, options, speeds, transfers, prefetch)
    elif is_own(source):
        raise Error(
            "The small real model is trained only on files, but this is a dataset.",
            cure="Pass accelerator=, in examples per second, or use diagnose(dataset, model=...).",
        )
    else:
        feeds = _real_feeds(source, layout, options, transfers, prefetch)
    if not feeds:
        raise Error("reader, transfers and prefetch must each name at least one way.")
    return collect(take_turns(feeds, repeats, seconds, progress))


def feeds_with_emulation(
    source: Any,
    layout: Layout | str | None,
    options: Options,
    speeds: Sequence[float],
    transfers: Sequence[str] | None = None,
    prefetch: Sequence[str] | None = None,
) -> list[Entrant]:
    """Return the emulated feeds, and beside them the real model's on `options.devices`."""
    if is_own(source):
        if options.devices or transfers is not None or prefetch is not None:
            raise Error(
                "A dataset is timed as it is, so devices, transfers and prefetch do not apply.",
                cure="Leave them out.",
            )
        readers = None if options.readers == ["batch_first"] else options.readers
        entrants = entrants_for(source, layout, options._replace(readers=readers, devices=None))
        return [emulated(entrant, speed, "as given") for speed in speeds for entrant in entrants]

    prefetch = ["host"] if prefetch is None else prefetch
    if not options.devices and ("device" in prefetch or transfers is not None):
        raise Error(
            'An emulated accelerator makes no copy, so transfers and prefetch=["device"] do not '
            "apply.",
            cure="Leave them out, or name real devices too.",
        )
    feeds = []
    for ahead in prefetch:
        if ahead != "device":
            threads = PREFETCH[ahead].get("threads", options.threads)
            on_host = options._replace(devices=["CPU"], threads=threads)
            entrants = entrants_for(source, layout, on_host)
            feeds += [emulated(entrant, speed, ahead) for speed in speeds for entrant in entrants]
    if options.devices:
        transfers = ["float32"] if transfers is None else transfers
        feeds += _real_feeds(source, layout, options, transfers, prefetch)
    return feeds


def gpus_to_train_on(devices: Sequence[str] | None = None) -> list[str]:
    """Return the GPUs on which the small model can run beside an emulation."""
    found = gpus(chosen_devices(devices))
    return found if found and tf.keras.backend.backend() == "tensorflow" else []


def _real_feeds(
    source: Any,
    layout: Layout | str | None,
    options: Options,
    transfers: Sequence[str] | None,
    prefetch: Sequence[str] | None,
) -> list[Entrant]:
    shards, layout, _ = opened = open_source(source, layout, options.resize, one_size=True)
    if transfers is None:
        has_bytes = any(map(sent_as_bytes, layout.features))
        transfers = ["float32", "uint8"] if has_bytes else ["float32"]
    transfers = distinct("transfers", transfers, ["float32", "uint8"])
    prefetch = list(PREFETCH) if prefetch is None else prefetch
    base = options.plan()
    about = workload_columns(shards, options.workload, layout)
    about |= {"batch_size": base.batch_size, "augmented": base.augment is not None}
    feeds = []
    for device in chosen_devices(options.devices):
        step = _training_step(layout, device)
        for reader, transfer, ahead in product(options.readers or (), transfers, prefetch):
            plan = replace(base, reader=reader, device=device, transfer=transfer, **PREFETCH[ahead])
            settings = {"transfer": transfer, "prefetch": ahead} | about
            batches = batches_of(opened, plan)
            feeds.append(
                Entrant(reader, device, settings, batches, lambda _: base.batch_size, step=step)
            )
    return feeds


def _training_step(layout: Layout, device: str) -> Step:
    """Learns the label as one of ten classes, or, with no label, how bright the image is."""
    image = next((picture for picture in layout.pictures if isinstance(picture, Image)), None)
    if image is None:
        raise Error(f"The layout {layout.name!r} has no image for a model to learn from.")
    label = layout.label.name if layout.label and layout.label.dtype != "string" else None
    require_keras_on_tensorflow("Or emulate the model: feeding(source, accelerator=SPEED).")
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
    # Reading the loss waits for the device.
    return lambda batch: {"loss": float(traced({name: batch[name] for name in spec}))}
