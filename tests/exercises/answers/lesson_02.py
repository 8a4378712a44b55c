"""Inside a record."""

import struct
from pathlib import Path

import numpy as np

import tfrkit
from tfrkit import tf

from .registry import right, wrong, wrong_change

BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)


@right("count_records")
def follows_the_lengths(path):
    content, position, count = Path(path).read_bytes(), 0, 0
    while position < len(content):
        position += 16 + struct.unpack("<Q", content[position : position + 8])[0]
        count += 1
    return count


@wrong("count_records", "an exception")
def asks_for_the_length(path):
    """Calls len on a dataset of unknown length."""
    return len(tf.data.TFRecordDataset(path))


@wrong("count_records", "wrong count")
def divides_the_file_size(path):
    """Assumes that every record is as long as the first."""
    content = Path(path).read_bytes()
    return len(content) // (16 + int.from_bytes(content[:8], "little"))


def serialize(pixels, label, label_as_float=False):
    feature = {"image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[pixels.tobytes()]))}
    if label_as_float:
        feature["label"] = tf.train.Feature(float_list=tf.train.FloatList(value=[label]))
    else:
        feature["label"] = tf.train.Feature(int64_list=tf.train.Int64List(value=[label]))
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()


def write(path, images, labels, **options):
    with tf.io.TFRecordWriter(path) as writer:
        for image, label in zip(images, labels, strict=True):
            writer.write(serialize(image, label, **options))


def to_bytes(images):
    return (images * 255).round().astype(np.uint8)


@right("write_examples")
def rounds_and_writes(path, pictures, labels):
    write(path, to_bytes(pictures), labels)


@wrong("write_examples", "wrong label")
def float_labels(path, pictures, labels):
    """Stores the label in a float_list."""
    write(path, to_bytes(pictures), labels, label_as_float=True)


@wrong("parse_record", "wrong key")
def leaves_out_the_centre(record):
    """Parses only two of the three features."""
    return tf.io.parse_single_example(
        record, {"image/encoded": BYTES, "image/class/label": INTEGER}
    )


@right("find_damage")
def calls_next_in_a_range(path):
    records = iter(tf.data.TFRecordDataset(path, "GZIP"))
    for number in range(10**6):
        try:
            next(records)
        except StopIteration:
            return -1
        except tf.errors.OpError:
            return number


@right("find_damage")
def asks_inspect(path):
    problems = tfrkit.inspect(path).problems
    return problems[0]["record"] if problems else -1


@right("parse_record")
def ragged_features(record):
    types = {"image/encoded": tf.string, "image/class/label": tf.int64, "image/centre": tf.float32}
    spec = {key: tf.io.RaggedFeature(dtype) for key, dtype in types.items()}
    return tf.io.parse_example(record, spec)


wrong_change(
    "write_examples", "no file", {"TFRecordWriter(path)": "TFRecordWriter(path + '.other')"}
)
wrong_change(
    "write_examples",
    "wrong number of records",
    {"            writer.write": "        writer.write"},
)
wrong_change("find_damage", "wrong kind of result", {"return -1": "pass"})
