"""Records, images and functions, from which judges and samples build their inputs."""

import io
from collections.abc import Callable
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from PIL import Image

from tfrkit import samples
from tfrkit._records.example import Stored, parse, serialize
from tfrkit._records.shards import open_shards
from tfrkit._util.tensorflow import HOST, tf

no_autograph = tf.autograph.experimental.do_not_convert


def serialized(**features: Any) -> bytes:
    """Return a serialized Example. Arrays are stored as their bytes."""
    stored = {}
    for key, value in features.items():
        values = [value.tobytes()] if isinstance(value, np.ndarray) else value
        values = values if isinstance(values, list) else [values]
        dtype = {bytes: "string", int: "int64", float: "float32"}[type(values[0])]
        stored[key] = Stored(dtype, values)
    return serialize(stored)


@cache
def _jpegs() -> list[bytes]:
    payloads = islice(open_shards(samples.path("domain_a"))[0].payloads(), 8)
    return [parse(payload)["image/encoded_image"].values[0] for payload in payloads]


def photo(number: int, height: int, width: int) -> np.ndarray:
    """Return one of eight real images, so that a mistake can be seen."""
    with Image.open(io.BytesIO(_jpegs()[number % 8])) as picture:
        return np.array(picture.convert("RGB").resize((width, height)))


def float_photo(number: int, height: int, width: int) -> np.ndarray:
    return photo(number, height, width) / np.float32(255)


def float_photos(count: int, height: int, width: int) -> np.ndarray:
    return np.stack([float_photo(number, height, width) for number in range(count)])


@cache
def _all_digits(split: str) -> tuple[np.ndarray, np.ndarray]:
    records = list(map(parse, open_shards(samples.path("mnist", split))[0].payloads()))
    pixels = np.frombuffer(b"".join(x["image"].values[0] for x in records), np.uint8)
    labels = np.array([x["label"].values[0] for x in records], np.int64)
    order = np.argsort(labels, kind="stable")
    return pixels.reshape(-1, 28, 28, 1)[order], labels[order]


def digits(split: str, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return sample digits, sorted by class: `uint8` images of 28×28×1, and their labels."""
    images, labels = _all_digits(split)
    step = len(labels) // count if count else 1
    return images[::step].copy(), labels[::step].copy()


def labelled_records(images: np.ndarray, labels: np.ndarray) -> list[bytes]:
    pairs = zip(images, labels, strict=True)
    return [serialized(image=image, label=int(label)) for image, label in pairs]


def sized_record(image: np.ndarray) -> bytes:
    return serialized(image=image, height=image.shape[0], width=image.shape[1])


def in_batches(values: np.ndarray, size: int) -> list[np.ndarray]:
    """Return the batches that `Dataset.batch` would make. The last may be short."""
    return np.split(values, range(size, len(values), size))


def parser(*int_keys: str) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
    """Return a function that parses "image" bytes and these int64s."""
    spec = {key: tf.io.FixedLenFeature([], tf.int64) for key in int_keys}
    spec["image"] = tf.io.FixedLenFeature([], tf.string)

    @no_autograph
    def parse(records: tf.Tensor) -> dict[str, tf.Tensor]:
        """parses one record, or a vector of them"""
        return tf.io.parse_example(records, spec)

    return parse


def counter() -> tf.Variable:
    with tf.device(HOST):
        return tf.Variable(0, dtype=tf.int64)


def counting(step: Callable[..., Any]) -> tuple[Callable[..., Any], tf.Variable]:
    """Return `step`, and a count of how often it has really run, inside `map` too."""
    calls = counter()

    @no_autograph
    def counted(value: Any) -> Any:
        with tf.control_dependencies([calls.assign_add(1, use_locking=True)]):
            return step(tf.identity(value))

    counted.__doc__ = step.__doc__
    return counted, calls
