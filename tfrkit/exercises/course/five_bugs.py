"""Fix a pipeline with five bugs."""

import numpy as np

from tfrkit._util.errors import times
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import draws, mistakes, orders, seeds, stage_facts
from tfrkit.exercises.comparisons import WRONG_KIND, array, same, take
from tfrkit.exercises.descriptions import describe, first_values, images_in, span
from tfrkit.exercises.fixtures import photo, serialized
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def five_bugs(path: str, count: int, epochs: int) -> tf.data.Dataset:
    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
    spec = {"image": text, "mask": text, "number": number}

    def decode(record: tf.Tensor) -> dict:
        parsed = tf.io.parse_single_example(record, spec)
        image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [24, 32, 3])
        mask = tf.reshape(tf.io.decode_raw(parsed["mask"], tf.uint8), [24, 32, 1])
        image = tf.cast(image, tf.float32) / 127.5 - 1
        flip = tf.random.uniform([]) < 0.5
        image = tf.where(flip, image[:, ::-1], image)
        mask = tf.where(flip, mask[:, ::-1], mask)
        return {"image": image, "mask": mask, "number": parsed["number"]}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(decode, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)


_ORDER = "shuffle(count).repeat(epochs)"
_COIN = "tf.random.uniform([]) < 0.5"
MISTAKES = [
    mistakes.sides_swapped(
        {"[24, 32,": "[32, 24,"}, {"[24, 32, 1]": "[32, 24, 1]"}, {"[24, 32, 3]": "[32, 24, 3]"}
    ),
    mistakes.scaled_twice({"tf.cast": "tf.image.convert_image_dtype"}),
    mistakes.two_coins({"tf.where(flip, mask": f"tf.where({_COIN}, mask"}),
    mistakes.one_seed_twice({"tf.where(flip,": "tf.where(tf.random.uniform([], seed=1) < 0.5,"}),
    mistakes.repeat_before_shuffle({_ORDER: "repeat(epochs).shuffle(count)"}),
    mistakes.small_buffer({"shuffle(count)": "shuffle(32)"}, {"shuffle(count)": "shuffle(1000)"}),
    mistakes.cached_order({"shuffle(count)": "shuffle(count).cache()"}),
    mistakes.unparsable_type({"tf.int64": "tf.int32"}),
]
_KEYS = ("image", "mask", "number")


def _stored() -> tuple[np.ndarray, np.ndarray]:
    """Return eight photos, and their masks. Record n holds those with the index n % 8."""
    photos = np.stack([photo(n, 24, 32) for n in range(8)])
    red = photos[..., :1]
    return photos, (red > np.median(red, axis=(1, 2), keepdims=True)).astype(np.uint8)


def _records(count: int) -> list[bytes]:
    photos, masks = _stored()
    return [serialized(image=photos[n % 8], mask=masks[n % 8], number=n) for n in range(count)]


def judge(trial: Trial) -> None:
    _judge(trial, 40, 3)
    _judge(trial, 600, 2)
    _judge_odds(trial, 4000)


def _judge_odds(trial: Trial, count: int) -> None:
    trial.case(
        f"A file of {count:,} records. `epochs` is 1.",
        "About half of the pairs are flipped, each by a draw of its own.",
    )
    with seeds.repeatable():
        dataset = stage_facts.in_one_thread(trial.call(trial.file(_records(count)), count, 1))
    photos = _stored()[0] / np.float32(127.5) - 1
    changes = [batch["image"] - photos[batch["number"] % 8] for batch in take(dataset, count)]
    flips = np.abs(np.concatenate(changes)).max(axis=(1, 2, 3)) > 1e-4
    if flips.all() or not flips.any():
        raise Wrong("no variation", f"{'All' if flips.all() else 'None'} of them were flipped.")
    if orders.has_a_pattern(flips):
        found = f"Flipped (1), in the order of arrival: {first_values(flips.astype(int), 40)}"
        raise Wrong("flips not independent", f"{found}\nNeighbours get the same choice.")
    draws.require_even_odds(flips)


def _judge(trial: Trial, count: int, epochs: int) -> None:
    given = f"A file of {count:,} records, numbered from 0. `epochs` is {epochs}."

    def batches_of(dataset: tf.data.Dataset) -> list[dict[str, np.ndarray]]:
        batches = take(dataset, count * epochs)
        if not all(isinstance(x, dict) and set(x) >= set(_KEYS) for x in batches):
            raise Wrong(WRONG_KIND, f"An element is {describe(batches[0])}")
        orders.require_rank([array(batch["number"]) for batch in batches], batched=True)
        return batches

    def read(dataset: tf.data.Dataset) -> list[np.ndarray]:
        return [batch["number"] for batch in batches_of(dataset)]

    def build(count: int) -> tf.data.Dataset:
        return trial.call(trial.empty_records(count), count, epochs)

    trial.case(
        given, f'Batches with an "image", a "mask" and a "number": {count * epochs:,} records.'
    )
    dataset = trial.call(trial.file(_records(count)), count, epochs)
    batches = batches_of(stage_facts.in_one_thread(dataset))
    numbers = [batch["number"] for batch in batches]
    orders.require_each(numbers, count, epochs)
    images, masks, order = (np.concatenate([array(x[key]) for x in batches]) for key in _KEYS)

    trial.case(
        given,
        "Images of 24×32×3 from −1 to 1, and masks of 24×32×1. A random half are flipped.",
    )
    flips = _require_pairs(dataset, images, masks, order)

    trial.case(given, "In each epoch, every number comes once, in a new random order.")
    orders.require_separate_epochs(dataset, numbers, count)
    orders.require_full_shuffle(dataset, count, read, build)
    orders.require_new_order(dataset, order[:count], order[count : 2 * count])

    trial.case(given, "Each epoch flips another random half of the records.")
    one, other = (np.sort(order[x][flips[x]]) for x in (slice(count), slice(count, 2 * count)))
    if 0 < len(one) < count and np.array_equal(one, other):
        raise Wrong("same flips in each epoch", f"Every epoch flips {first_values(one)}")


def _require_pairs(
    dataset: tf.data.Dataset, images: np.ndarray, masks: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Return which pairs were flipped."""
    photos, stored_masks = (x[order % 8] for x in _stored())
    photos = photos / np.float32(127.5) - 1
    pictures = {"expected": images_in(photos), "yours": images_in(images)}
    if images.shape != photos.shape or masks.shape != stored_masks.shape:
        found = f"Images of {times(images.shape[1:])}, and masks of {times(masks.shape[1:])}."
        raise Wrong("wrong shape", found, pictures=pictures)
    if not same([images.min(), images.max()], [photos.min(), photos.max()]):
        raise Wrong("wrong range", f"The images run {span(images)}.", pictures=pictures)
    pairs, stored = (
        list(zip(images, masks, strict=True)),
        list(zip(photos, stored_masks, strict=True)),
    )
    has_own_draws = draws.has_separate_draws(dataset, "image", "mask")
    flips = draws.require_flipped_together(pairs, stored, "mask", "wrong pixels", has_own_draws)
    draws.require_one_draw(has_own_draws, "mask")
    return flips
