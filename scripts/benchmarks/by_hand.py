"""The kit's pipelines, written by hand in plain TensorFlow: the yardstick for its readers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrkit import tf  # TensorFlow itself, without its start-up log.

v1 = tf.compat.v1
AUTOTUNE = tf.data.AUTOTUNE
BYTES, FLOAT, INT = (tf.io.FixedLenFeature([], dtype) for dtype in ("string", "float32", "int64"))

Tensors = dict[str, tf.Tensor]
Decoder = Callable[[tf.Tensor], Tensors]


def parse(records: tf.Tensor, spec: dict[str, Any]) -> Tensors:
    return (tf.io.parse_example if records.shape.rank else tf.io.parse_single_example)(
        records, spec
    )


def raw(data: tf.Tensor, *shape: Any) -> tf.Tensor:
    return tf.reshape(tf.io.decode_raw(data, tf.uint8), [-1] * data.shape.rank + list(shape))


def unit(pixels: tf.Tensor) -> tf.Tensor:
    return tf.cast(pixels, tf.float32) / 255


def labelled(*shape: int) -> Decoder:
    def decode(records: tf.Tensor) -> Tensors:
        x = parse(records, {"image": BYTES, "label": FLOAT})
        return {"image": unit(raw(x["image"], *shape)), "label": x["label"]}

    return decode


def patches(channels: int, **label: Any) -> Decoder:
    def decode(records: tf.Tensor) -> Tensors:
        x = parse(records, {"image": BYTES, **label})
        return {**x, "image": v1.image.resize(raw(x["image"], 64, 64, channels), (32, 32)) / 255}

    return decode


def super_resolution(records: tf.Tensor) -> Tensors:
    x = parse(records, {"image": BYTES, "label": BYTES})
    return {"image": unit(raw(x["image"], 24, 24, 3)), "label": unit(raw(x["label"], 96, 96, 3))}


COMPOSITE = {
    "image/encoded_cp": BYTES,
    "image/encoded_bg": BYTES,
    "image/height": INT,
    "image/width": INT,
}


def composite(records: tf.Tensor) -> Tensors:
    return composite_pixels(parse(records, COMPOSITE))


def composite_pixels(x: Tensors) -> Tensors:
    height, width = (tf.reshape(x[key], [-1])[0] for key in ("image/height", "image/width"))
    return {
        name: tf.cast(raw(x[key], height, width, 3), tf.float32) / 127.5 - 1
        for name, key in (("composite", "image/encoded_cp"), ("background", "image/encoded_bg"))
    }


def domain(records: tf.Tensor) -> Tensors:
    def picture(jpeg: tf.Tensor) -> tf.Tensor:
        pixels = v1.image.resize(tf.io.decode_jpeg(jpeg, 3), (256, 256))
        return tf.cast(pixels, tf.float32) / 127.5 - 1

    jpegs = parse(records, {"image/encoded_image": BYTES})["image/encoded_image"]
    if records.shape.rank:
        return {"image": tf.map_fn(picture, jpegs, fn_output_signature=tf.float32)}
    return {"image": picture(jpegs)}


DECODERS: dict[str, Decoder] = {
    "mnist": labelled(28, 28, 1),
    "photos": labelled(32, 32, 3),
    "triplets": patches(3),
    "patch_pairs": patches(2, label=FLOAT),
    "super_resolution": super_resolution,
    "composite": composite,
    "domain_a": domain,
}


def tf_data(path: str, decode: Decoder, batch_size: int, shuffle: int) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(path).shuffle(shuffle).repeat()
    return records.map(decode, AUTOTUNE).batch(batch_size).prefetch(AUTOTUNE)


def batch_first(path: str, decode: Decoder, batch_size: int, shuffle: int) -> tf.data.Dataset:
    records = tf.data.TFRecordDataset(path).shuffle(shuffle).repeat()
    return records.batch(batch_size).map(decode, AUTOTUNE).prefetch(AUTOTUNE)


class Queue:
    """Yields NumPy arrays, so it does not even pay for turning them into tensors."""

    def __init__(self, path: str, decode: Decoder, batch_size: int, shuffle: int, threads: int):
        self.graph = tf.Graph()
        with self.graph.as_default():
            _, record = v1.TFRecordReader().read(v1.train.string_input_producer([path]))
            # A composite has no fixed shape, so it is decoded after the queue.
            example = parse(record, COMPOSITE) if decode is composite else decode(record)
            capacity = shuffle + 3 * batch_size
            batch = v1.train.shuffle_batch(example, batch_size, capacity, shuffle, threads)
            self.batch = composite_pixels(batch) if decode is composite else batch

    def __iter__(self) -> Iterator[dict[str, Any]]:
        session, coordinator = v1.Session(graph=self.graph), tf.train.Coordinator()
        with self.graph.as_default():
            v1.train.start_queue_runners(session, coordinator)
        try:
            while True:
                yield session.run(self.batch)
        finally:
            coordinator.request_stop()
            coordinator.join()
            session.close()


def oriented(shapes: dict[str, tuple[int, int, int]], **others: Any) -> Decoder:
    """With one of the eight flips and rotations for each example: on uint8, from ready tables."""
    tables = {}
    for key, (height, width, _) in shapes.items():
        grid = np.arange(height * width, dtype=np.int32).reshape(height, width)
        tables[key] = [np.rot90(x, k).ravel() for x in (grid, grid[:, ::-1]) for k in range(4)]

    def decode(records: tf.Tensor) -> Tensors:
        x = parse(records, dict.fromkeys(shapes, BYTES) | others)
        count = tf.size(records)
        choices = tf.random.uniform([count], 0, 8, tf.int32)
        for key, (height, width, channels) in shapes.items():
            wanted = tf.gather(np.stack(tables[key]), choices)
            wanted += tf.range(count)[:, None] * (height * width)
            pixels = tf.gather(
                tf.reshape(tf.io.decode_raw(x[key], tf.uint8), [-1, channels]), wanted
            )
            x[key] = unit(tf.reshape(pixels, [-1, height, width, channels]))
        return x

    return decode


ORIENTED = {
    "super_resolution": oriented({"image": (24, 24, 3), "label": (96, 96, 3)}),
    "photos": oriented({"image": (32, 32, 3)}, label=FLOAT),
}


def random_window(shape: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    start, size, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return start, size


def random_crop(record: tf.Tensor) -> Tensors:
    """The usual ImageNet input: only the crop is decoded."""
    x = parse(record, {"image": BYTES, "label": INT})
    start, size = random_window(tf.io.extract_jpeg_shape(x["image"]))
    pixels = tf.io.decode_and_crop_jpeg(x["image"], tf.concat([start[:2], size[:2]], 0), channels=3)
    return {"image": tf.image.resize(pixels, (224, 224)) / 255, "label": x["label"]}


def fitted(pixels: tf.Tensor, mode: str | None, size: tuple[int, int]) -> tf.Tensor:
    """A square result in each of `load`'s modes. It never antialiases, which would cost more."""
    if mode == "pad":
        return tf.image.resize_with_pad(pixels, *size)
    if mode == "random_window":
        return tf.image.random_crop(pixels, (*size, 3))
    if mode == "random_crop":
        pixels = tf.ensure_shape(
            tf.slice(pixels, *random_window(tf.shape(pixels))), [None, None, 3]
        )
    if mode == "center_crop" and (pixels.shape[-2] is None or pixels.shape[-2] != pixels.shape[-3]):
        height, width = tf.shape(pixels)[-3], tf.shape(pixels)[-2]
        side = tf.minimum(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        pixels = pixels[..., top : top + side, left : left + side, :]
    return tf.image.resize(pixels, size) if mode else pixels


def resized(
    records: tf.data.Dataset,
    storage: int | str,
    mode: str | None,
    size: tuple[int, int],
    *,
    batch_size: int,
    shuffle: int,
    epochs: int | None,
    dtype: str = "float32",
    cache: bool = False,
    batch_first: bool = True,
) -> tf.data.Dataset:
    """Labelled images, stored as "jpeg", as "png", or raw with this side."""
    is_random = mode in ("random_crop", "random_window")

    def decode(records: tf.Tensor) -> Tensors:
        x = parse(records, {"image": BYTES, "label": INT})
        if isinstance(storage, int):
            return x | {"image": raw(x["image"], storage, storage, 3)}
        decode_file = tf.io.decode_jpeg if storage == "jpeg" else tf.io.decode_png
        return x | {"image": decode_file(x["image"], 3)}

    def fit(x: Tensors) -> Tensors:
        return x | {"image": fitted(x["image"], mode, size)}

    def decode_and_fit(records: tf.Tensor) -> Tensors:
        if not is_random or storage != "jpeg":
            return fit(decode(records))
        x = parse(records, {"image": BYTES, "label": INT})  # Only the crop is decoded.
        shape = tf.io.extract_jpeg_shape(x["image"])
        if mode == "random_crop":
            window = tf.concat([part[:2] for part in random_window(shape)], 0)
        else:
            start = tf.random.uniform([2], 0, 2**30, tf.int32) % (shape[:2] - size + 1)
            window = tf.concat([start, size], 0)
        pixels = tf.io.decode_and_crop_jpeg(x["image"], window, channels=3)
        return x | {"image": tf.image.resize(pixels, size) if mode == "random_crop" else pixels}

    def as_bytes(x: Tensors) -> Tensors:
        pixels = x["image"]
        return x | {
            "image": pixels if pixels.dtype == tf.uint8 else tf.cast(pixels + 0.5, tf.uint8)
        }

    def finish(x: Tensors) -> Tensors:
        return as_bytes(x) if dtype == "uint8" else x | {"image": unit(x["image"])}

    step: Callable[..., Tensors] = decode_and_fit
    if cache:
        to_keep = decode if is_random else lambda record: as_bytes(decode_and_fit(record))
        records, step = records.map(to_keep, AUTOTUNE).cache(), fit if is_random else dict
        if epochs is None:
            shuffle = int(records.reduce(0, lambda count, _: count + 1))  # This fills the cache.
    records = records.shuffle(shuffle).repeat(epochs)
    if batch_first and not is_random and (cache or isinstance(storage, int)):
        batches = records.batch(batch_size).map(lambda x: finish(step(x)), AUTOTUNE)
    else:
        batches = records.map(lambda x: finish(step(x)), AUTOTUNE).batch(batch_size)
    return batches.prefetch(AUTOTUNE)


@dataclass
class AsNumpy:
    dataset: tf.data.Dataset

    def __iter__(self) -> Iterator[Any]:
        return self.dataset.as_numpy_iterator()


def whole_jpeg(record: tf.Tensor) -> Tensors:
    x = parse(record, {"image": BYTES, "label": INT})
    pixels = tf.image.resize(tf.io.decode_jpeg(x["image"], 3), (224, 224))
    return {"image": pixels / 255, "label": x["label"]}
