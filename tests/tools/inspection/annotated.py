"""Records with boxes and masks, as TensorFlow's own classes write them."""

import numpy as np
import tensorflow as tf
from helpers import picture_file, write_records

CORNERS = ("ymin", "xmin", "ymax", "xmax")
MASK_KEY = "image/segmentation/class/encoded"


def feature(value):
    values = value.ravel().tolist() if isinstance(value, np.ndarray) else value
    values = values if isinstance(values, list) else [values]
    kinds = {bytes: "bytes_list", float: "float_list", int: "int64_list"}
    return tf.train.Feature(**{kinds[type(values[0])]: {"value": values}} if values else {})


def written(path, records):
    examples = [{key: feature(value) for key, value in record.items()} for record in records]
    messages = [tf.train.Example(features={"feature": example}) for example in examples]
    return write_records(path, [message.SerializeToString() for message in messages])


def scene(height=24, width=40, seed=0):
    rows, columns = np.mgrid[:height, :width]
    waves = [np.sin(rows / 5 + seed), np.cos(columns / 4), np.sin((rows + columns) / 9)]
    return np.uint8(127 + 120 * np.stack(waves, axis=-1))


def classes(height=24, width=40):
    mask = np.zeros((height, width), np.uint8)
    mask[height // 4 :, width // 2 :] = 3
    return mask


def png(pixels):
    return picture_file(pixels)


def detection(
    boxes=((0.25, 0.1, 0.75, 0.5),), labels=None, kind=float, size=(24, 40), names=CORNERS
):
    corners = {
        f"image/object/bbox/{n}": [kind(box[i]) for box in boxes] for i, n in enumerate(names)
    }
    labels = [1] * len(boxes) if labels is None else labels
    return {"image/encoded": png(scene(*size)), **corners, "image/object/class/label": labels}


def faults(report):
    """The severity and the records of each problem."""
    return [(x["severity"], [place["record"] for place in x["places"]]) for x in report.problems]
