"""Inside a record."""

import struct
from pathlib import Path

import numpy as np

from tfrkit import tf

from .registry import right, wrong, wrong_change

BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)
TWO_FLOATS = tf.io.FixedLenFeature([2], tf.float32)


@right("count_records")
def counts_in_a_loop(path):
    return sum(1 for _ in tf.data.TFRecordDataset(path))


@right("count_records")
def follows_the_lengths(path):
    content, position, count = Path(path).read_bytes(), 0, 0
    while position < len(content):
        position += 16 + struct.unpack("<Q", content[position : position + 8])[0]
        count += 1
    return count


@wrong("count_records", "cardinality is unknown")
def asks_for_the_cardinality(path):
    """Returns the cardinality, which is unknown for a file."""
    return int(tf.data.TFRecordDataset(path).cardinality())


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


@right("write_examples")
def converts_in_tensorflow(path, pictures, labels):
    writer = tf.io.TFRecordWriter(path)
    for image, label in zip(pictures, labels, strict=True):
        writer.write(serialize(tf.image.convert_image_dtype(image, tf.uint8).numpy(), label))
    writer.close()


@wrong("write_examples", "float pixels")
def writes_the_floats(path, pictures, labels):
    """Stores the bytes of the floats."""
    write(path, pictures, labels)


@wrong("write_examples", "not scaled")
def casts_without_scaling(path, pictures, labels):
    """Casts to uint8 without multiplying by 255."""
    write(path, pictures.round().astype(np.uint8), labels)


@wrong("write_examples", "float pixels")
def scales_without_casting(path, pictures, labels):
    """Multiplies by 255, but stores floats."""
    write(path, (pictures * 255).round(), labels)


@wrong("write_examples", "wrong number of records")
def reopens_the_file(path, pictures, labels):
    """Opens the writer inside the loop, so each record replaces the one before."""
    for image, label in zip(to_bytes(pictures), labels, strict=True):
        write(path, [image], [label])


@wrong("write_examples", "wrong label")
def float_labels(path, pictures, labels):
    """Stores the label in a float_list."""
    write(path, to_bytes(pictures), labels, label_as_float=True)


def parse(record, encoded=BYTES, label=INTEGER, centre=TWO_FLOATS):
    spec = {"image/encoded": encoded, "image/class/label": label, "image/centre": centre}
    return tf.io.parse_single_example(record, spec)


@right("parse_record")
def fixed_lengths(record):
    return parse(record)


@right("parse_record")
def ragged_centre(record):
    return parse(record, centre=tf.io.RaggedFeature(tf.float32))


@wrong("parse_record", "wrong shape")
def centre_as_one_value(record):
    """Gives the centre the shape [], although it has two values."""
    return parse(record, centre=tf.io.FixedLenFeature([], tf.float32))


@wrong("parse_record", "wrong type")
def label_as_a_float(record):
    """Parses the label as float32."""
    return parse(record, label=tf.io.FixedLenFeature([], tf.float32))


@wrong("parse_record", "wrong type")
def label_as_int32(record):
    """Parses the label as int32, which no feature can hold."""
    return parse(record, label=tf.io.FixedLenFeature([], tf.int32))


@wrong("parse_record", "wrong key")
def misspelt_key(record):
    """Spells the key "image/center"."""
    spec = {"image/encoded": BYTES, "image/class/label": INTEGER, "image/center": TWO_FLOATS}
    return tf.io.parse_single_example(record, spec)


@wrong("parse_record", "wrong key")
def leaves_out_the_centre(record):
    """Parses only two of the three features."""
    return tf.io.parse_single_example(
        record, {"image/encoded": BYTES, "image/class/label": INTEGER}
    )


def read_until_damage(path, compression="GZIP"):
    """How many records were read, and whether an error came after them."""
    count = 0
    try:
        for _ in tf.data.TFRecordDataset(path, compression_type=compression):
            count += 1
    except tf.errors.DataLossError:
        return count, True
    return count, False


@right("find_damage")
def counts_until_the_error(path):
    count, damaged = read_until_damage(path)
    return count if damaged else -1


@right("find_damage")
def steps_an_iterator(path):
    records, index = iter(tf.data.TFRecordDataset([path], "GZIP")), 0
    while True:
        try:
            next(records)
        except StopIteration:
            return -1
        except tf.errors.OpError:
            return index
        index += 1


@wrong("find_damage", "wrong compression")
def forgets_the_compression(path):
    """Does not tell the reader about GZIP."""
    count, damaged = read_until_damage(path, compression=None)
    return count if damaged else -1


@wrong("find_damage", "off by one")
def counts_from_one(path):
    """Counts the records from 1."""
    count, damaged = read_until_damage(path)
    return count + 1 if damaged else -1


@wrong("find_damage", "never returns −1")
def never_returns_minus_one(path):
    """Returns the number of records for an undamaged file."""
    return read_until_damage(path)[0]


@wrong("find_damage", "error not caught")
def catches_inside_the_loop(path):
    """The try is inside the loop, but the loop itself raises the error."""
    for index, record in enumerate(tf.data.TFRecordDataset(path, "GZIP")):
        try:
            record.numpy()
        except tf.errors.DataLossError:
            return index
    return -1


@right("write_examples")
def fills_examples_in_place(path, pictures, labels):
    writer = tf.io.TFRecordWriter(path)
    for index, pixels in enumerate(tf.image.convert_image_dtype(pictures, tf.uint8).numpy()):
        example = tf.train.Example()
        example.features.feature["label"].int64_list.value.append(labels[index])
        example.features.feature["image"].bytes_list.value.append(pixels.tobytes())
        writer.write(example.SerializeToString())
    writer.close()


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


@right("count_records")
def reduces_batches(path):
    return tf.data.TFRecordDataset([path]).batch(64).reduce(0, lambda n, x: n + tf.size(x))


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
wrong_change("write_examples", "wrong label", {"int64_list": "float_list"})
wrong_change("find_damage", "error swallowed", {'"GZIP")': '"GZIP").ignore_errors()'})
wrong_change("find_damage", "off by one", {"count = 0": "count = 1"})
