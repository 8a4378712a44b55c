"""Pipelines that look like a mistake, and are none. At most they get a question."""

import random
import time

import numpy as np
import pytest
from photos import (
    COUNT,
    HELD_OUT,
    IMAGES,
    LABELS,
    MASKS,
    MIXED,
    TRAINED,
    arrays,
    flip,
    keras_folder,
    parse,
    paths,
    pattern,
    read_image,
    records,
    scale,
    with_masks,
)

import tfrkit
from tfrkit import augment, samples, tf
from tfrkit._graphs.stage_reader import read_pipeline

pytestmark = pytest.mark.slow
Dataset, layers = tf.data.Dataset, tf.keras.layers


def mixed():
    return arrays().shuffle(COUNT)


def images():
    return Dataset.from_tensor_slices(IMAGES.astype("float32"))


def jitter(image):
    return tf.image.random_flip_left_right(tf.image.random_crop(image, [16, 16, 3]))


def unpaired_domains():
    one, other = (Dataset.list_files(pattern(f"classes/{name}/*")) for name in "01")
    return Dataset.zip(*(x.map(read_image).map(jitter).batch(2) for x in (one, other)))


def mixup_of_two_copies():
    def mix(one, other):
        share = tf.random.uniform([])
        labels = share * tf.one_hot(one[1], 4) + (1 - share) * tf.one_hot(other[1], 4)
        return share * one[0] + (1 - share) * other[0], labels

    return Dataset.zip(mixed().batch(10), mixed().batch(10)).map(mix)


def mixup_within_a_batch():
    def mix(batch, labels):
        share, batch = tf.random.uniform([]), tf.image.random_flip_left_right(batch)
        labels = tf.one_hot(labels, 4)
        return share * batch + (1 - share) * batch[::-1], share * labels + (1 - share) * labels[
            ::-1
        ]

    return mixed().batch(10).map(mix)


def colour_and_holes_in_the_image_alone():
    def recolour(image, mask):
        image = tf.image.random_hue(tf.image.random_contrast(image / 255, 0.5, 1.5), 0.5)
        hole = tf.roll(tf.pad(tf.ones([10, 10, 1]), [[0, 14], [0, 14], [0, 0]]), 5, 0)
        return image * (1 - hole) + tf.random.normal([24, 24, 3], stddev=0.05), mask

    return with_masks().shuffle(COUNT).map(recolour).batch(10)


def padded_with_an_ignored_class():
    def crop(image, mask):
        border = [[6, 6], [6, 6], [0, 0]]
        mask = tf.pad(tf.cast(mask, tf.float32), border, constant_values=255)
        both = tf.image.random_crop(tf.concat([tf.pad(image, border), mask], -1), [24, 24, 4])
        return both[..., :3], both[..., 3:]

    return with_masks().shuffle(COUNT).map(crop).batch(10)


def a_python_seed_for_two_ops():
    def flip_both(image, mask):
        seed = random.randint(0, 10**6)
        return tuple(tf.image.random_flip_left_right(x, seed=seed) for x in (image, mask))

    return with_masks().shuffle(COUNT).map(flip_both).batch(10)


def halves_of_one_picture():
    def split(picture):
        both = tf.image.random_crop(tf.stack([picture[:, :24], picture[:, 24:]]), [2, 16, 16, 3])
        return both[0], both[1]

    pictures = np.concatenate([IMAGES, 255 - IMAGES], axis=2)
    return Dataset.from_tensor_slices(pictures).shuffle(COUNT).map(split).batch(4)


def super_resolution():
    def pair(image):
        large = jitter(image)
        return tf.image.resize(large, [8, 8], "bicubic"), large

    return images().shuffle(COUNT).map(pair).batch(10)


def triplets():
    three = tuple(np.roll(IMAGES, shift, axis=0) for shift in range(3))
    return Dataset.from_tensor_slices(three).shuffle(COUNT).map(lambda *x: tuple(map(jitter, x)))


def sizes_that_change_by_batch():
    def resize(batch, labels):
        return tf.image.resize(batch, tf.fill([2], tf.random.uniform([], 16, 32, tf.int32))), labels

    return mixed().batch(10).map(resize)


def numpy_in_a_numpy_function():
    def turn(image, label):
        turned = tf.numpy_function(lambda x: np.rot90(x, np.random.randint(4)), [image], tf.float32)
        return tf.ensure_shape(turned, image.shape), label

    return mixed().map(turn).batch(10)


def a_global_seed_and_a_repeat():
    tf.random.set_seed(0)
    return arrays().map(flip).shuffle(COUNT).repeat().batch(10)


def seeds_counted_over_all_epochs():
    def shift(count, example):
        return tf.image.stateless_random_brightness(example[0], 9, [count, 0]), example[1]

    return mixed().repeat().enumerate().map(shift).batch(10)


def made_up_data():
    def make(number):
        return tf.random.stateless_uniform([24, 24, 3], [number, 0]), number % 4

    return Dataset.range(COUNT).shuffle(COUNT).map(make).batch(10)


def keras_layers_on_batches():
    steps = tf.keras.Sequential([layers.RandomFlip(), layers.RandomBrightness(0.1)])
    return keras_folder().map(lambda batch, labels: (steps(batch, training=True), labels))


def split_by_a_filter():
    numbered = arrays().enumerate()
    train = numbered.filter(lambda i, _: i % 4 > 0).map(lambda _, x: x).shuffle(COUNT).batch(10)
    return train, numbered.filter(lambda i, _: i % 4 == 0).map(lambda _, x: x).batch(10)


def two_ranges_of_indices():
    def part(numbers):
        pixels, labels = tf.constant(IMAGES[numbers]), tf.constant(LABELS[numbers])
        return Dataset.range(len(numbers)).map(lambda i: (pixels[i], labels[i]))

    return part(TRAINED).shuffle(COUNT).batch(10), part(HELD_OUT).batch(10)


def a_denoiser_with_fixed_validation_noise():
    def add_noise(image, _):
        return image + tf.random.normal(image.shape, stddev=9), image

    train = arrays(TRAINED).shuffle(COUNT).map(add_noise).batch(10)
    return train, arrays(HELD_OUT).map(add_noise).cache().batch(10)


def the_kits_own_split():
    def part(split, **options):
        return tfrkit.load(samples.path("photos"), split=split, **options).as_dataset(
            "image", "label"
        )

    return part("[:80%]", shuffle=1000, seed=1, augment=augment.flip_rotate), part("[80%:]")


def an_autoencoder_that_moves_both_alike():
    def flip_both(image):
        seed = tf.random.uniform([2], 0, 2**30, tf.int32)
        return tuple(tf.image.stateless_random_flip_left_right(image, seed) for _ in range(2))

    return images().shuffle(COUNT).map(flip_both).batch(10)


def planes_for_a_dense_layer():
    planes = np.pad(IMAGES, [(0, 0), (4, 4), (4, 4), (0, 0)], "edge").transpose(0, 3, 1, 2)
    return Dataset.from_tensor_slices((planes.reshape(COUNT, -1), LABELS)).shuffle(COUNT).batch(10)


def grey_as_three_channels():
    return Dataset.from_tensor_slices(IMAGES[..., [0, 0, 0]]).shuffle(COUNT).batch(10)


def folders_that_are_no_classes():
    files = Dataset.from_tensor_slices((paths("classes/*/*"), MIXED % 3)).shuffle(COUNT)
    return files.map(lambda path, label: (read_image(path), label)).batch(10)


def clips_with_one_crop_for_all_frames():
    clips = Dataset.from_tensor_slices(IMAGES.reshape(-1, 4, 24, 24, 3)).shuffle(COUNT)
    return clips.map(lambda clip: tf.image.random_crop(clip, [4, 16, 16, 3])).batch(5)


def rows_of_patches():
    def some_patches(image):
        patches = tf.reshape(tf.nn.space_to_depth(image[None], 4), [36, 48])
        return tf.random.shuffle(patches)[:9]

    return images().shuffle(COUNT).map(some_patches).batch(10)


def sides_of_a_zip_that_differ_in_speed():
    """Only an image and its own mask have the same size."""

    def slow_image(number):
        time.sleep(0.001)
        return IMAGES[number, : 12 + number % 11].astype("float32")

    def crop(image, mask):
        both = tf.image.random_crop(tf.concat([image, mask], -1), [12, 12, 4])
        return both[..., :3], both[..., 3:]

    numbers, masks = Dataset.range(COUNT), tf.constant(MASKS, tf.float32)
    one = numbers.map(lambda x: tf.numpy_function(slow_image, [x], tf.float32))
    other = numbers.map(lambda x: masks[x, : 12 + x % 11])
    return Dataset.zip(one, other).map(crop).shuffle(COUNT).batch(10)


def in_range(factor, offset):
    return lambda: mixed().map(lambda image, label: (image * factor + offset, label)).batch(10)


SIZES = {name: {"resize": (64, 64)} for name in ("domain_a", "domain_b")}
SOUND = {
    **{
        make.__name__: make
        for make in (
            unpaired_domains,
            mixup_of_two_copies,
            mixup_within_a_batch,
            colour_and_holes_in_the_image_alone,
            padded_with_an_ignored_class,
            a_python_seed_for_two_ops,
            halves_of_one_picture,
            super_resolution,
            triplets,
            sizes_that_change_by_batch,
            numpy_in_a_numpy_function,
            a_global_seed_and_a_repeat,
            seeds_counted_over_all_epochs,
            made_up_data,
            keras_layers_on_batches,
            split_by_a_filter,
            two_ranges_of_indices,
            a_denoiser_with_fixed_validation_noise,
            the_kits_own_split,
            an_autoencoder_that_moves_both_alike,
            planes_for_a_dense_layer,
            grey_as_three_channels,
            folders_that_are_no_classes,
            clips_with_one_crop_for_all_frames,
            rows_of_patches,
            sides_of_a_zip_that_differ_in_speed,
        )
    },
    "two views": lambda: images().shuffle(COUNT).map(lambda x: (jitter(x), jitter(x))).batch(10),
    "labelled and unlabelled": lambda: Dataset.zip(mixed(), images().shuffle(COUNT)).batch(10),
    "a flip after batch": lambda: mixed().batch(10).map(flip),
    "from -1 to 1": in_range(1 / 127.5, -1),
    "less the mean": in_range(1, -120),
    "16 bits, of which few are used": lambda: Dataset.from_tensor_slices(
        IMAGES.astype("uint16") * 2
    ).map(lambda x: x / 65535),
    "masks without images": lambda: Dataset.from_tensor_slices(MASKS).shuffle(COUNT).batch(10),
    "labels as placeholders": lambda: images().shuffle(COUNT).map(lambda x: (x, 0.0)).batch(10),
    "one class": lambda: mixed().filter(lambda _, label: label == 1).batch(10),
    "sorted validation data": lambda: records().map(parse).map(scale).batch(10),
    "cached validation data": lambda: keras_folder().cache().prefetch(1),
    "a limit on the steps": lambda: Dataset.range(5000).shuffle(16).batch(2).prefetch(1).take(100),
    "a limit, with validation data": lambda: (
        arrays(TRAINED).shuffle(COUNT).batch(10).take(9),
        arrays(HELD_OUT).batch(10),
    ),
    "shards of one seed": lambda: arrays().shuffle(COUNT, seed=1).shard(2, 0).batch(10),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_may_be_intended_is_no_finding(diagnose, name):
    made = SOUND[name]()
    train, validation = made if isinstance(made, tuple) else (made, None)
    diagnosis = diagnose(train, 20, validation=validation)
    assert set(diagnosis.findings["kind"]) <= {"speed"} and not diagnosis.notes, diagnosis


@pytest.mark.parametrize(
    "name, rule",
    [("sorted validation data", "no_shuffle"), ("cached validation data", "cache_after_random")],
)
def test_without_a_sign_of_training_the_order_is_a_question_with_a_fix(diagnose, name, rule):
    diagnosis = diagnose(SOUND[name](), 20)
    (question,) = diagnosis.questions.to_dict("records")
    assert question["rule"] == rule and "Is this training data?" in question["message"]
    assert question["fix"].startswith("If it is a mistake, shuffle") and not diagnosis.corrected
    assert str(diagnosis).startswith("No mistake found, 1 question.")


def test_a_sampled_dataset_that_runs_out_early_is_a_question(diagnose):
    common, rare = (arrays(np.flatnonzero(x)).shuffle(COUNT) for x in (LABELS > 0, LABELS == 0))
    common = common.map(lambda image, label: (image, tf.ones_like(label)))
    diagnosis = diagnose(Dataset.sample_from_datasets([common, rare], [0.1, 0.9], 0).batch(10), 20)
    assert diagnosis.findings.empty, diagnosis
    assert any("run out" in message for message in diagnosis.questions["message"]), diagnosis


@pytest.mark.parametrize("dtype, rules", [("uint8", ["wrapped_pixels"]), ("float32", [])])
def test_brightness_that_wraps_around_is_a_question(diagnose, dtype, rules):
    def brighten(image, label):
        return tf.cast(image, dtype) + tf.cast(60, dtype), label

    smooth = IMAGES.copy()
    smooth[..., 0] //= 2
    dataset = Dataset.from_tensor_slices((smooth, LABELS)).shuffle(COUNT).map(brighten).batch(10)
    diagnosis = diagnose(dataset, 20)
    assert diagnosis.findings.empty and diagnosis.questions["rule"].tolist() == rules, diagnosis


@pytest.mark.parametrize("name", samples.NAMES)
def test_real_images_of_every_sample_get_no_finding(diagnose, name):
    diagnosis = diagnose(tfrkit.load(samples.path(name), shuffle=10_000, **SIZES.get(name, {})), 20)
    assert set(diagnosis.findings["kind"]) <= {"speed"}, diagnosis


def test_python_in_a_branch_that_never_runs_is_not_blamed(diagnose):
    loaded = tfrkit.load(samples.path("domain_a"), resize=(64, 64), reader="tf_data")
    assert any(x.runs_python for x in read_pipeline(loaded.as_dataset()).walk())
    assert diagnose(loaded, 20).findings.empty
