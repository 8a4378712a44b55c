"""Port a JPEG reader."""

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import orders, stage_facts
from tfrkit.exercises.comparisons import array, require_equal, take
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import photo, serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong
from tfrkit.layouts import image_files


def port_reader(path: str, batch_size: int) -> tf.data.Dataset:
    def decode(record: tf.Tensor) -> tf.Tensor:
        parsed = tf.io.parse_single_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})
        image = tf.io.decode_jpeg(parsed["jpeg"], channels=3)
        image = tf.compat.v1.image.resize(image, [48, 64])
        return tf.cast(image, tf.float32) / 127.5 - 1

    images = tf.data.TFRecordDataset(path).repeat().map(decode, tf.data.AUTOTUNE)
    return images.batch(batch_size, drop_remainder=True).prefetch(tf.data.AUTOTUNE)


_BATCH = "batch(batch_size, drop_remainder=True)"
MISTAKES = [
    KnownMistake(
        "the new resize",
        "`tf.image.resize` is used. It samples at other positions than TensorFlow 1's resize",
        {"compat.v1.": ""},
    ),
    KnownMistake(
        "no repeat",
        "the dataset is not repeated. Without `num_epochs`, the old code repeats for ever",
        {".repeat()": ""},
        {".repeat()": "", _BATCH: "batch(batch_size)"},
    ),
    KnownMistake(
        "batch before repeat",
        "`batch` comes before `repeat`. The old code's batches go on past the end of the file",
        {".repeat()": "", _BATCH: f"{_BATCH}.repeat()"},
        {".repeat()": "", _BATCH: "batch(batch_size).repeat()"},
    ),
    KnownMistake(
        "wrong range",
        "the pixels are scaled from 0 to 1, and not as in the old code",
        {"127.5 - 1": "255"},
    ),
]
_BATCHES = 5


def _file_content(images: list[np.ndarray]) -> tuple[list[bytes], np.ndarray]:
    """Return records of the images as JPEGs, and what the old code makes of each."""
    jpegs = [image_files.encode(image, "jpeg") for image in images]
    decoded = [tf.io.decode_jpeg(jpeg, channels=3) for jpeg in jpegs]
    resized = np.stack([tf.compat.v1.image.resize(image, [48, 64]) for image in decoded])
    return [serialized(jpeg=jpeg) for jpeg in jpegs], resized / np.float32(127.5) - 1


def judge(trial: Trial) -> None:
    colour = [photo(0, 70, 90), photo(1, 60, 50), photo(2, 50, 64), photo(3, 99, 77)]
    with_grey = [photo(4, 80, 80), photo(5, 30, 40)[..., :1], photo(6, 64, 48)]
    for images, size, kind in ((colour, 3, "in colour"), (with_grey, 2, "one of them greyscale")):
        records, old = _file_content(images)
        given = f"A file of {len(images)} JPEGs of different sizes, {kind}. `batch_size` is {size}."
        trial.case(given, f"Batches of {size}×48×64×3 float32, without end.")
        dataset = orders.require_fixed_order(trial.call(trial.file(records), size))
        batches = list(map(array, take(dataset, _BATCHES)))
        for number, found in enumerate(batches):
            chosen = np.arange(number * size, (number + 1) * size) % len(images)
            trial.case(
                given, f"Batch {number} holds images {chosen.tolist()}: {describe(old[chosen])}"
            )
            require_equal(found, old[chosen], "wrong pixels", batches, check_types=True)
        if len(batches) < _BATCHES or not stage_facts.is_endless(dataset):
            found_text = "The batches are right, but the dataset ends."
            raise Wrong("not endless", found_text, batches, expected="Batches without end.")
