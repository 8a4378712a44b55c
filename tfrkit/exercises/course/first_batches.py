"""Build your first input pipeline."""

from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders
from tfrkit.exercises.comparisons import pairs, same, take
from tfrkit.exercises.descriptions import describe, in_sequence, kind_of
from tfrkit.exercises.fixtures import digits
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def first_batches(images: np.ndarray, labels: np.ndarray, batch_size: int) -> tf.data.Dataset:
    def scale(image: tf.Tensor, label: tf.Tensor) -> tuple:
        return tf.cast(image, tf.float32) / 255, label

    examples = tf.data.Dataset.from_tensor_slices((images, labels))
    return examples.shuffle(len(images)).map(scale).batch(batch_size, drop_remainder=True)


_SHUFFLE = ".shuffle(len(images))"
MISTAKES = [
    mistakes.not_shuffled({_SHUFFLE: ""}),
    mistakes.small_buffer({"len(images)": "batch_size"}, {"len(images)": "1000"}),
    mistakes.shuffled_after_batching({_SHUFFLE: "", "True)": f"True){_SHUFFLE}"}),
    mistakes.not_batched({".batch(batch_size, drop_remainder=True)": ""}),
    mistakes.not_scaled({" / 255": ""}),
    mistakes.scaled_twice({"tf.cast": "tf.image.convert_image_dtype"}),
    KnownMistake(
        "short last batch",
        "`batch` keeps the remainder, as it does by default",
        {", drop_remainder=True": ""},
    ),
]


def sample(trial: Trial) -> dict[str, Any]:
    images, labels = digits("train", 20)
    return {"images": images, "labels": labels, "batch_size": 8}


def judge(trial: Trial) -> None:
    image = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)[..., None]
    _judge(trial, np.stack([image] * 23), 5, f"23 images, each {describe(image)}")
    pixels = np.random.default_rng(0).integers(20, 200, (2030, 4, 2, 3), np.uint8)
    _judge(trial, pixels, 100, "2,030 different images of 4×2×3, with values from 20 to 199.")


def _judge(trial: Trial, pixels: np.ndarray, size: int, given: str) -> None:
    count, steps = len(pixels), len(pixels) // size
    trial.case(
        f"{given}\nTheir labels are 0 to {count - 1:,}, in order. `batch_size` is {size}.",
        f"{steps} batches of {size} images and labels. The labels are in random order.",
    )

    def read(dataset: tf.data.Dataset) -> list[np.ndarray]:
        return [labels for _, labels in pairs(take(dataset, 3 * steps), "images", "labels")]

    def build(count: int) -> tf.data.Dataset:
        return trial.call(np.zeros((count, 1, 1, 1), np.uint8), np.arange(count), size)

    dataset = trial.call(pixels.copy(), np.arange(count), size)
    labels = orders.require_rank(read(dataset), batched=True)
    sizes, different = sorted(map(len, labels), reverse=True), np.unique(orders.joined(labels))
    if len(labels) == 3 * steps:
        found = f"{in_sequence(labels)}\nIt goes on for {len(labels)} batches or more."
        raise Wrong("too many batches", f"The labels are {found}")
    if sizes != [size] * steps:
        found = f"{in_sequence(labels)}\nThe sizes of its batches are {describe(sizes)}."
        raise Wrong("wrong batching", f"The labels are {found}", sizes)
    if np.isin(different, range(count)).sum() != size * steps:
        found = f"{in_sequence(labels)}\nThe batches hold {len(different):,} different labels."
        raise Wrong("wrong labels", f"The labels are {found}")
    for images, numbers in pairs(take(dataset, steps), "images", "labels"):
        _require_images(images, numbers.astype(int), pixels)
    orders.require_full_shuffle(dataset, count, read, build, "examples")


def _require_images(images: np.ndarray, labels: np.ndarray, pixels: np.ndarray) -> None:
    expected = pixels[labels] / np.float32(255)
    if images.shape != expected.shape or images.dtype != expected.dtype:
        observation = "wrong dtype" if images.shape == expected.shape else "wrong shape"
        found = f"The images of a batch are {kind_of(images)}."
        raise Wrong(observation, found, expected=f"The images of a batch are {kind_of(expected)}.")
    for image, target, label in zip(images, expected, labels, strict=True):
        if same(image, target):
            continue
        errors = np.abs(pixels / 255 - image).max(axis=(1, 2, 3))
        if errors.min() < 1e-4:
            found = f"Image number {errors.argmin()} comes with the label {label}."
            raise Wrong("wrong labels", found, expected="Every image keeps its own label.")
        wanted = f"Image number {label} is {describe(pixels[label])}\nIt becomes {describe(target)}"
        found = f"It becomes {describe(image)}"
        raise Wrong("wrong pixels", found, _scaling(image, pixels[label]), expected=wanted)


def _scaling(found: np.ndarray, pixels: np.ndarray) -> tuple[float, float] | str:
    """Return what 0 and 255 became, if the pixels were only scaled."""
    line = np.polynomial.Polynomial.fit(pixels.ravel(), np.nan_to_num(found.ravel()), 1)
    return (line(0), line(255)) if same(line(pixels), found) else "not only scaled"
