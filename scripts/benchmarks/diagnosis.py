"""Whether `diagnose` blames the right stage, gives the same answer each time, and is quick."""

import io
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import by_hand
import pandas as pd
from harness import (
    BATCH_SIZE,
    SHUFFLE,
    Figure,
    grown,
    jpegs,
    print_rates,
    speed_ratio,
    take_turns,
)

from tfrkit import bench, samples, tf

RUNS = 10
SPEC = {
    "image": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], "float32"),
}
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


def parse_one(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    parsed = tf.io.parse_single_example(record, SPEC)
    return tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [32, 32, 3]), parsed["label"]


def augment_one(image: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.image.random_flip_left_right(tf.cast(image, tf.float32) / 255), label


def load_and_augment(path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    image = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), [128, 128])
    return augment_one(image, tf.strings.to_number(tf.strings.split(path, "/")[-2]))


def beginners_pipelines(folder: Path) -> dict[str, tf.data.Dataset]:
    files = [str(samples.grow("photos", folder / f"raw-{i}", megabytes=6)) for i in range(4)]
    for number, jpeg in enumerate(jpegs(1000)):
        tf.io.write_file(str(folder / "classes" / str(number % 5) / f"{number}.jpg"), jpeg)
    records = tf.data.TFRecordDataset(files).shuffle(1000)
    paths = tf.data.Dataset.list_files(str(folder / "classes" / "*" / "*"))
    loader = tf.keras.utils.image_dataset_from_directory(folder / "classes", image_size=(128, 128))
    return {
        "Raw records": records.map(parse_one).map(augment_one).batch(128),
        "JPEG files": paths.map(load_and_augment).batch(32),
        "Keras's loader": loader.map(lambda images, labels: (images / 255, labels)),
    }


@contextmanager
def busy_loop() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def advice(diagnosis: Any) -> tuple[tuple[str, int], ...]:
    return tuple(zip(diagnosis.findings["rule"], diagnosis.findings["stage"], strict=True))


def agreement(folder: Path) -> Iterator[Figure]:
    for name, dataset in beginners_pipelines(folder).items():
        idle = [bench.diagnose(dataset) for _ in range(RUNS)]
        answers = Counter(map(advice, idle))
        gains = pd.concat([x.findings for x in idle]).groupby("rule")["speed_up"]
        print(f"{name}: {dict(answers)}", gains.agg(["median", "min", "max"]), sep="\n")
        usual, count = answers.most_common(1)[0]
        yield Figure(f"{name}: the same advice, of {RUNS} runs", count if usual else 0, least=9)

        with busy_loop():
            busy = [bench.diagnose(dataset) for _ in range(RUNS)]
        print(f"Beside a busy loop: {dict(Counter(map(advice, busy)))}")
        right = sum(
            advice(x) == usual or (set(advice(x)) <= set(usual) and "Could not measure" in str(x))
            for x in busy
        )
        yield Figure(f'{name}, busy: that advice or "could not measure"', right, least=RUNS)


def tfds_photos(folder: Path) -> Iterator[Figure]:
    """Up to as many photos as TFDS's tf_flowers has, in the pipeline of its tutorial."""
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # It would look for the dataset online.
    examples = [(n, {"image": io.BytesIO(x), "label": n % 5}) for n, x in enumerate(jpegs(3670))]
    features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(num_classes=5)}
    builder = tfds.dataset_builders.store_as_tfds_dataset(
        name="photos",
        version="1.0.0",
        data_dir=folder / "tfds",
        features=tfds.features.FeaturesDict(features),
        split_datasets={"train": examples},
    )
    first, rest = builder.as_dataset(["train[:80%]", "train[80%:]"])

    def resize(example: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.image.resize(example["image"], [224, 224]), example["label"]

    train = first.map(resize).shuffle(1000).map(augment_one).batch(32).prefetch(tf.data.AUTOTUNE)
    validation = rest.map(resize).map(lambda image, label: (image / 255, label)).batch(32)
    for name, held_out in {"TFDS photos": None, "With validation": validation}.items():
        seconds, finished = [], 0
        for _ in range(RUNS):
            start = time.perf_counter()
            diagnosis = bench.diagnose(train, validation=held_out)
            seconds.append(time.perf_counter() - start)
            finished += not diagnosis.notes
            print(f"{seconds[-1]:.1f} s", diagnosis.findings["rule"].tolist(), diagnosis.notes)
        yield Figure(f"{name}: everything was reached, of {RUNS} runs", finished, least=9)
        yield Figure(f"{name}: seconds that the longest call took", max(seconds), most=20)


def figures(folder: Path) -> Iterator[Figure]:
    yield from agreement(folder)
    yield from tfds_photos(folder)
    yield from planted_delays(folder)
    yield from gain_of_tuned(folder)


def planted_delays(folder: Path) -> Iterator[Figure]:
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


def gain_of_tuned(folder: Path) -> Iterator[Figure]:
    path = grown("photos", folder)
    naive = tf.data.TFRecordDataset(path).map(parse).shuffle(SHUFFLE).batch(BATCH_SIZE)
    print(diagnosis := bench.diagnose(naive))
    start = time.perf_counter()
    ends = [time.perf_counter() for _ in diagnosis.tuned]  # Fills its cache.
    print(f"tuned, first epoch: {BATCH_SIZE * len(ends) / (ends[-1] - start):,.0f}")
    entrants = {"original": naive.repeat(), "tuned": diagnosis.tuned.repeat()}
    print_rates("32×32×3", rates := take_turns(entrants, 5, 0.5))
    yield speed_ratio("32×32×3", rates, "tuned", "original", 3)
