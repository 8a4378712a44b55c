"""Parse a super-resolution pair."""

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, require_results
from tfrkit.exercises.fixtures import photo, serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def parse_pair(record: tf.Tensor, height: int, width: int, scale: int) -> tuple:
    spec = {key: tf.io.FixedLenFeature([], tf.string) for key in ("image", "label")}
    parsed = tf.io.parse_single_example(record, spec)
    image = tf.io.decode_raw(parsed["image"], tf.uint8)
    label = tf.io.decode_raw(parsed["label"], tf.uint8)
    image = tf.reshape(image, [height // scale, width // scale, 3])
    label = tf.reshape(label, [height, width, 3])
    return tf.cast(image, tf.float32) / 255, tf.cast(label, tf.float32) / 255


_SMALL, _LARGE = "[height // scale, width // scale, 3]", "[height, width, 3]"
_SMALL_FIRST = f"image = tf.reshape(image, {_SMALL})"
MISTAKES = [
    KnownMistake(
        "sizes mixed up",
        "one image's bytes are reshaped to the other's size, as when the two sizes are swapped. "
        '`"label"` is `height`×`width`, and `"image"` is the smaller one',
        {_SMALL: _LARGE},
        {_SMALL_FIRST: "", _LARGE: _SMALL},
    ),
    KnownMistake(
        "image and label swapped",
        "the label is returned first",
        {"return tf.cast(image": "label, image = image, label\n    return tf.cast(image"},
    ),
    mistakes.sides_swapped(
        {_SMALL: "[width // scale, height // scale, 3]", _LARGE: "[width, height, 3]"}
    ),
    KnownMistake(
        "wrong scale", "the scale is taken to be 4, whatever `scale` is", {"// scale": "// 4"}
    ),
    mistakes.not_scaled(
        {" / 255": ""}, {"/ 255,": ","}, {"label, tf.float32) / 255": "label, tf.float32)"}
    ),
    mistakes.scaled_twice({"tf.cast": "tf.image.convert_image_dtype"}),
]


def judge(trial: Trial) -> None:
    cases = []
    for height, width, scale in ((48, 64, 4), (54, 36, 3), (40, 48, 2)):
        image, label = photo(scale, height // scale, width // scale), photo(scale, height, width)
        given = (
            f'A record whose "image" has {image.size:,} bytes, and whose "label" has '
            f"{label.size:,}. `height` is {height}, `width` {width} and `scale` {scale}."
        )
        arguments = [tf.constant(serialized(image=image, label=label)), height, width, scale]
        cases.append(Case(given, arguments, (image / np.float32(255), label / np.float32(255))))
    require_results(trial, cases, "wrong pixels")
