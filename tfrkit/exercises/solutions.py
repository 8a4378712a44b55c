"""A solution for each exercise. Notebooks get these as text, so none may use another."""

from collections.abc import Callable

import numpy as np

from tfrkit import decode, read
from tfrkit._tensorflow import tf
from tfrkit.layouts import Layout


def first_batches(images: np.ndarray, labels: np.ndarray, batch_size: int) -> tf.data.Dataset:
    def scale(image: tf.Tensor, label: tf.Tensor) -> tuple:
        return tf.cast(image, tf.float32) / 255, label

    examples = tf.data.Dataset.from_tensor_slices((images, labels))
    return examples.shuffle(len(images)).map(scale).batch(batch_size, drop_remainder=True)


def endless_epochs(examples: tf.data.Dataset, count: int, batch_size: int) -> tuple:
    batches = examples.shuffle(count).batch(batch_size).repeat()
    steps_per_epoch = int(np.ceil(count / batch_size))
    return batches, steps_per_epoch


def fresh_noise(image: tf.Tensor) -> tf.Tensor:
    noise = tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)
    return image + noise


def count_records(path: str) -> int:
    return sum(1 for _ in tf.data.TFRecordDataset(path))


def write_examples(path: str, pictures: np.ndarray, labels: list[int]) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for image, label in zip(pictures, labels, strict=True):
            pixels = np.round(image * 255).astype(np.uint8)
            feature = {
                "image": tf.train.Feature(bytes_list={"value": [pixels.tobytes()]}),
                "label": tf.train.Feature(int64_list={"value": [label]}),
            }
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())


def parse_record(record: tf.Tensor) -> dict:
    spec = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
        "image/centre": tf.io.FixedLenFeature([2], tf.float32),
    }
    return tf.io.parse_single_example(record, spec)


def find_damage(path: str) -> int:
    count = 0
    try:
        for _ in tf.data.TFRecordDataset(path, compression_type="GZIP"):
            count += 1
    except tf.errors.DataLossError:
        return count
    return -1


def decode_picture(record: tf.Tensor) -> tf.Tensor:
    number = tf.io.FixedLenFeature([], tf.int64)
    spec = {"image": tf.io.FixedLenFeature([], tf.string), "height": number, "width": number}
    parsed = tf.io.parse_single_example(record, spec)
    values = tf.io.decode_raw(parsed["image"], tf.uint8)
    return tf.reshape(values, [parsed["height"], parsed["width"], 3])


def normalise(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(pixels, tf.float32) / 127.5 - 1


def split_triplet(triplet: tf.Tensor) -> tuple:
    anchor, match, other = tf.split(triplet, 3, axis=-1)
    return anchor, match, other


def parse_pair(record: tf.Tensor, height: int, width: int, scale: int) -> tuple:
    spec = {key: tf.io.FixedLenFeature([], tf.string) for key in ("image", "label")}
    parsed = tf.io.parse_single_example(record, spec)
    image = tf.io.decode_raw(parsed["image"], tf.uint8)
    label = tf.io.decode_raw(parsed["label"], tf.uint8)
    image = tf.reshape(image, [height // scale, width // scale, 3])
    label = tf.reshape(label, [height, width, 3])
    return tf.cast(image, tf.float32) / 255, tf.cast(label, tf.float32) / 255


def pair_domains(a: tf.data.Dataset, b: tf.data.Dataset) -> tf.data.Dataset:
    return tf.data.Dataset.zip(a.shuffle(100, seed=1).repeat(), b.shuffle(100, seed=2).repeat())


def mix_digits(records: tf.data.Dataset, count: int, batch_size: int) -> tf.data.Dataset:
    return records.shuffle(count).batch(batch_size)


def clean_epochs(records: tf.data.Dataset, count: int, epochs: int) -> tf.data.Dataset:
    return records.shuffle(count).repeat(epochs)


def split_validation(records: tf.data.Dataset, count: int, held_out: int) -> tuple:
    mixed = records.shuffle(count, seed=0, reshuffle_each_iteration=False)
    return mixed.skip(held_out), mixed.take(held_out)


def evaluate(examples: tf.data.Dataset, model: Callable, batch_size: int) -> float:
    right = total = 0
    for inputs, labels in examples.batch(batch_size):
        right += int(tf.math.count_nonzero(model(inputs) == labels))
        total += len(labels)
    return right / total


def place_cache(
    records: tf.data.Dataset, count: int, decode: Callable, augment: Callable
) -> tf.data.Dataset:
    return records.map(decode).cache().shuffle(count).map(augment)


def flip_pair(image: tf.Tensor, label: tf.Tensor) -> tuple:
    flip = tf.random.uniform([]) < 0.5
    return tf.where(flip, image[:, ::-1], image), tf.where(flip, label[:, ::-1], label)


def crop_pair(image: tf.Tensor, label: tf.Tensor, size: int, scale: int) -> tuple:
    top = tf.random.uniform([], 0, tf.shape(image)[0] - size + 1, tf.int32)
    left = tf.random.uniform([], 0, tf.shape(image)[1] - size + 1, tf.int32)
    image = image[top : top + size, left : left + size]
    label = label[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
    return image, label


def brighten(images: tf.Tensor) -> tf.Tensor:
    changes = tf.random.uniform([tf.shape(images)[0], 1, 1, 1], -0.3, 0.3)
    return tf.clip_by_value(images + changes, 0, 1)


def mend_queue(session: tf.compat.v1.Session, batch: tf.Tensor) -> list:
    with session.graph.as_default():
        session.run(tf.compat.v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.compat.v1.train.start_queue_runners(session, coordinator)
    labels = []
    try:
        while True:
            labels += list(session.run(batch))
    except tf.errors.OutOfRangeError:
        return labels
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


def port_reader(path: str, batch_size: int) -> tf.data.Dataset:
    def decode(record: tf.Tensor) -> tf.Tensor:
        parsed = tf.io.parse_single_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})
        image = tf.io.decode_jpeg(parsed["jpeg"], channels=3)
        image = tf.compat.v1.image.resize(image, [48, 64])
        return tf.cast(image, tf.float32) / 127.5 - 1

    images = tf.data.TFRecordDataset(path).repeat().map(decode, tf.data.AUTOTUNE)
    return images.batch(batch_size, drop_remainder=True).prefetch(tf.data.AUTOTUNE)


def honest_timer(make_batches: Callable, clock: Callable) -> float:
    batches = iter(make_batches())
    next(batches)
    start = clock()
    examples = sum(len(batch) for batch in batches)
    return examples / (clock() - start)


def interleave_shards(paths: list[str]) -> tf.data.Dataset:
    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.interleave(tf.data.TFRecordDataset, cycle_length=len(paths))


def parse_in_batches(records: tf.data.Dataset, parse: Callable, batch_size: int) -> tf.data.Dataset:
    def decode(batch: tf.Tensor) -> tf.Tensor:
        parsed = parse(batch)
        heights, widths = parsed["height"], parsed["width"]
        tf.debugging.assert_equal(heights, heights[0], "One batch holds one size")
        tf.debugging.assert_equal(widths, widths[0], "One batch holds one size")
        values = tf.io.decode_raw(parsed["image"], tf.uint8)
        return tf.reshape(values, [-1, heights[0], widths[0], 3])

    return records.batch(batch_size).map(decode)


def build_reader(files: list[str], layout: Layout, batch_size: int, epochs: int) -> tf.data.Dataset:
    def to_tuples(records: tf.Tensor) -> tuple:
        batch = decode.decode_batch(layout, records)
        return batch["image"], batch["label"]

    return read.batch_first(files, to_tuples, batch_size=batch_size, shuffle=1000, epochs=epochs)


def keep_ahead(records: tf.data.Dataset, prepare: Callable, batch_size: int) -> tf.data.Dataset:
    return records.map(prepare).batch(batch_size).prefetch(2)


def keras_inputs(batches: tf.data.Dataset) -> tf.data.Dataset:
    def arrange(batch: dict) -> tuple:
        left, right = tf.split(batch["image"], 2, axis=-1)
        return (left, right), batch["label"]

    return batches.map(arrange)


def mean_psnr(batches: tf.data.Dataset, model: Callable) -> float:
    scores = [tf.image.psnr(model(inputs), targets, max_val=1.0) for inputs, targets in batches]
    return float(np.mean(np.concatenate(scores)))


def five_bugs(path: str, count: int, epochs: int) -> tf.data.Dataset:
    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
    spec = {"image": text, "mask": text, "number": number}

    def decode(record: tf.Tensor) -> dict:
        parsed = tf.io.parse_single_example(record, spec)
        image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [24, 32, 3])
        mask = tf.reshape(tf.io.decode_raw(parsed["mask"], tf.uint8), [24, 32, 1])
        image = tf.cast(image, tf.float32) / 127.5 - 1
        flip = tf.random.uniform([]) < 0.5
        image = tf.where(flip, image[:, ::-1], image)
        mask = tf.where(flip, mask[:, ::-1], mask)
        return {"image": image, "mask": mask, "number": parsed["number"]}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(decode, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)


def capstone(path: str, count: int, parse: Callable, batch_size: int) -> tf.data.Dataset:
    def decode(records: tf.Tensor) -> tuple:
        parsed = parse(records)
        images = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [-1, 28, 28, 1])
        return tf.cast(images, tf.float32) / 255, parsed["label"]

    records = tf.data.TFRecordDataset(path).cache().shuffle(count)
    return records.batch(batch_size).map(decode, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
