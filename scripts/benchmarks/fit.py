"""Steps a second in Keras's `Model.fit`, beside the same model on one constant batch."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import by_hand
from harness import PHOTOS, Figure, grown, photo_file, print_rates, speed_ratio, take_turns

import tfrkit
from tfrkit import augment, samples, tf
from tfrkit._load.readers import READERS

layers = tf.keras.layers
CEILING = "constant batch"


def model(shape: Sequence[int], filters: Sequence[int], stride: int) -> Any:
    """Convolutions and a dense layer. Without filters, just the dense layer."""
    convolutions = [layers.Conv2D(n, 3, stride, "same", activation="relu") for n in filters]
    stack = [tf.keras.Input(shape), *convolutions, layers.Flatten(), layers.Dense(10)]
    built = tf.keras.Sequential(stack)
    built.compile("sgd", tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return built


def steps_per_second(network: Any, dataset: tf.data.Dataset, seconds: float) -> float:
    """After a warm-up as long as the timed part, which drains what was prefetched."""
    ends: list[float] = []
    timed: list[float] = []

    def note(batch: int, logs: object = None) -> None:
        ends.append(now := time.perf_counter())
        if now - ends[0] >= seconds:
            timed.append(now)
            network.stop_training = len(timed) > 4 and now - timed[0] > seconds

    callback = tf.keras.callbacks.LambdaCallback(on_train_batch_end=note)
    network.fit(dataset, steps_per_epoch=10**6, verbose=0, shuffle=False, callbacks=[callback])
    return (len(timed) - 1) / (timed[-1] - timed[0])


def compare(
    name: str, network: Any, by_hand: tf.data.Dataset, ours: Mapping[str, Any], seconds: float
) -> Iterator[Figure]:
    pairs = by_hand.map(lambda batch: (batch["image"], batch["label"]))
    datasets = {CEILING: tf.data.Dataset.from_tensors(next(iter(pairs))).repeat(), "by hand": pairs}
    datasets |= {who: batches.as_dataset("image", "label") for who, batches in ours.items()}
    entrants = {who: partial(steps_per_second, network, x) for who, x in datasets.items()}
    print_rates(name, rates := take_turns(entrants, 5, seconds))
    for who in [*ours, CEILING]:
        yield speed_ratio(name, rates, who, "by hand")


def figures(folder: Path) -> Iterator[Figure]:
    path, settings = grown("photos", folder), dict[str, Any](shuffle=1000, epochs=None)
    load = partial(tfrkit.load, path, samples.layout("photos"), batch_size=128, **settings)
    ours = {reader: load(reader=reader, augment=augment.flip_rotate) for reader in READERS}
    hand = by_hand.batch_first(path, by_hand.ORIENTED["photos"], 128, 1000)
    yield from compare("32×32×3, one dense layer", model((32, 32, 3), [], 1), hand, ours, 0.3)
    network = model((32, 32, 3), [16, 32, 64], 2)
    yield from compare("32×32×3, three convolutions", network, hand, ours, 0.4)

    path = photo_file(folder)
    load = partial(tfrkit.load, path, PHOTOS, resize=(224, 224), batch_size=64, **settings)
    ours = {
        "batch_first": load(resize_mode="center_crop"),
        "cached": load(resize_mode="center_crop", cache=True),
    }
    hand = by_hand.tf_data(path, by_hand.whole_jpeg, 64, 1000)
    network = model((224, 224, 3), [16, 32, 64], 4)
    yield from compare("JPEGs to 224×224, three convolutions", network, hand, ours, 1)

    crops = partial(load, resize_mode="random_crop")
    ours = {"batch_first": crops(), "indexed": crops(reader="indexed"), "cached": crops(cache=True)}
    hand = by_hand.tf_data(path, by_hand.random_crop, 64, 1000)
    yield from compare("Random crops of JPEGs, three convolutions", network, hand, ours, 1)
