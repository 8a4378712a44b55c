"""Each message that docs/errors.md quotes is provoked here, in plain TensorFlow."""

import gzip
import re

import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, noise, numbered, picture_file, serialized, write_records

BYTES, INTEGER = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
JPEG = picture_file(noise(64, 64, 3), "jpeg")


def read(folder, change=bytes, compression=""):
    path = write_records(folder / "file", numbered(3))
    path.write_bytes(change(path.read_bytes()))
    return list(tf.data.TFRecordDataset(str(path), compression))


def parse(record, spec):
    return tf.io.parse_single_example(
        serialized(record) if isinstance(record, dict) else record, spec
    )


def drained_queue(_):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        queue = tf.queue.FIFOQueue(4, tf.int32, [()])
        session.run(queue.close())
        session.run(queue.dequeue_many(2))


FAULTS = [
    lambda folder: read(folder, lambda x: x[:20] + b"?" + x[21:]),
    lambda folder: read(folder, gzip.compress),
    lambda folder: read(folder, lambda x: x[:-9]),
    lambda folder: read(folder, compression="GZIP"),
    lambda folder: list(tf.data.TFRecordDataset(str(folder / "x*"))),
    lambda folder: tf.data.Dataset.list_files(str(folder / "x*")),
    lambda _: parse(b"plain words", {"a": BYTES}),
    lambda _: parse({"b": 1}, {"a": BYTES}),
    lambda _: parse({"a": 0.5}, {"a": INTEGER}),
    lambda _: parse({"a": [1, 2]}, {"a": INTEGER}),
    lambda _: tf.io.parse_example([serialized({"a": [1, 2]})], {"a": INTEGER}),
    lambda _: tf.reshape(tf.io.decode_raw(bytes(24), tf.uint8), [2, 3]),
    lambda _: tf.io.decode_raw(bytes(7), tf.float32),
    lambda _: tf.io.decode_raw([b"a", b"bc"], tf.uint8),
    lambda _: tf.io.decode_jpeg(bytes(99)),
    lambda _: tf.io.decode_jpeg(b""),
    lambda _: tf.io.decode_jpeg(JPEG[:900]),
    lambda _: tf.io.decode_png(picture_file(noise(64, 64, 3))[:900]),
    lambda _: tf.io.decode_image(picture_file(noise(4, 4, 3), "gif"), 1),
    lambda _: tf.data.Dataset.from_tensors(JPEG).map(
        lambda x: tf.image.resize(tf.io.decode_image(x), [2, 2])
    ),
    lambda _: tf.io.parse_tensor(tf.io.serialize_tensor(np.zeros(2)), tf.float32),
    lambda _: list(tf.data.Dataset.range(3).map(tf.range).batch(3)),
    lambda _: iter(tf.data.Dataset.range(0)).get_next(),
    drained_queue,
]


def test_the_page_quotes_what_tensorflow_says(tmp_path):
    said = []
    for fault in FAULTS:
        with pytest.raises((tf.errors.OpError, ValueError)) as caught:
            fault(tmp_path)
        said.append(str(caught.value))
    rows = re.findall(
        r"^\| (`.*?`) \|", (ROOT / "docs" / "errors.md").read_text("utf-8"), re.MULTILINE
    )
    quotes = [re.escape(x).replace("…", ".*") for row in rows for x in re.findall("`(.*?)`", row)]
    assert [x for x in quotes if not any(re.search(x, message) for message in said)] == []
    assert [x for x in said if not any(re.search(quote, x) for quote in quotes)] == []
