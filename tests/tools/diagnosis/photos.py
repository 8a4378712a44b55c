"""Small images that give themselves away, as arrays, folders and records.

Red holds blobs, which the mask outlines. Green is a ramp. Blue is the example's number.
"""

import atexit
import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np
from helpers import picture_file
from scipy import ndimage

from tfrkit import tf

COUNT, SIDE, CLASSES = 200, 24, 4
_noise = ndimage.gaussian_filter(
    np.random.default_rng(0).normal(size=(COUNT, SIDE, SIDE)), (0, 2, 2)
)
MASKS = np.where(_noise > 0, 2, 0).astype(np.uint8)[..., None]
IMAGES = np.empty((COUNT, SIDE, SIDE, 3), np.uint8)
IMAGES[..., 0] = 30 + 100 * MASKS[..., 0]
IMAGES[..., 1] = 20 + 8 * np.arange(SIDE) + np.arange(SIDE)[:, None]
IMAGES[..., 2] = np.arange(COUNT)[:, None, None]
LABELS = np.arange(COUNT) * CLASSES // COUNT
"""Sorted."""
MIXED = np.random.default_rng(1).permutation(COUNT)
TRAINED, HELD_OUT = MIXED[:150], MIXED[150:]


@functools.cache
def folder():
    """It has classes/, images/, masks/, train/, valid/, and a file of records for each class."""
    root = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, root)
    writers = [tf.io.TFRecordWriter(str(root / f"{label}.tfrecord")) for label in range(CLASSES)]
    for number, (image, mask, label) in enumerate(zip(IMAGES, MASKS, LABELS, strict=True)):
        png, split = picture_file(image), "train" if number in TRAINED else "valid"
        places = dict.fromkeys(["images", f"classes/{label}", f"{split}/{label}"], png)
        for place, content in {**places, "masks": picture_file(mask[..., 0])}.items():
            (root / place).mkdir(parents=True, exist_ok=True)
            (root / place / f"{number:03}.png").write_bytes(content)
        example = tf.train.Example()
        example.features.feature["image"].bytes_list.value.append(png)
        example.features.feature["label"].int64_list.value.append(label)
        writers[label].write(example.SerializeToString())
    for writer in writers:
        writer.close()
    return root


def pattern(name):
    return str(folder() / name)


def paths(name):
    return sorted(map(str, folder().glob(name)))


def arrays(numbers=MIXED):
    return tf.data.Dataset.from_tensor_slices((IMAGES[numbers].astype("float32"), LABELS[numbers]))


def with_masks():
    return tf.data.Dataset.from_tensor_slices((IMAGES.astype("float32"), MASKS))


def records():
    return tf.data.TFRecordDataset(paths("*.tfrecord"))


def keras_folder(name="classes", **options):
    options = {"image_size": (SIDE, SIDE), "batch_size": 10, "verbose": False, **options}
    return tf.keras.utils.image_dataset_from_directory(folder() / name, **options)


def read_image(path):
    return tf.cast(tf.reshape(tf.io.decode_png(tf.io.read_file(path)), [SIDE, SIDE, 3]), tf.float32)


def read_mask(path):
    return tf.reshape(tf.io.decode_png(tf.io.read_file(path)), [SIDE, SIDE, 1])


def read_labelled(path):
    return read_image(path), tf.strings.to_number(tf.strings.split(path, "/")[-2], tf.int64)


def parse(record):
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    example = tf.io.parse_single_example(record, spec)
    image = tf.reshape(tf.io.decode_png(example["image"]), [SIDE, SIDE, 3])
    return tf.cast(image, tf.float32), example["label"]


def flip(image, label):
    return tf.image.random_flip_left_right(image), label


def scale(image, label):
    return image / 255, label
