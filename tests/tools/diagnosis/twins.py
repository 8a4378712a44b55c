"""Pipelines with one mistake, each with a sound twin.

Each function builds the wrong one or its twin, and returns its variables: `train`, and perhaps
`valid` and `model`. A function that only the user could mend has the same name in both.
"""

import random
from collections import defaultdict

import numpy as np
from photos import (
    COUNT,
    HELD_OUT,
    IMAGES,
    LABELS,
    MASKS,
    MIXED,
    SIDE,
    TRAINED,
    arrays,
    flip,
    keras_folder,
    parse,
    paths,
    pattern,
    read_image,
    read_labelled,
    read_mask,
    records,
    scale,
    with_masks,
)

from tfrkit import tf

Dataset, AUTOTUNE, layers = tf.data.Dataset, tf.data.AUTOTUNE, tf.keras.layers
TWINS = defaultdict(list)
"""By rule."""


def shows(rule):
    def register(function):
        TWINS[rule].append(function)
        return function

    return register


@shows("misaligned_zip")
def one_shuffled_parent_mapped_twice(wrong):
    parent = records().shuffle(COUNT, seed=1, reshuffle_each_iteration=wrong).map(parse)
    images = parent.map(lambda image, _: image)
    labels = parent.map(lambda _, label: label)
    train = Dataset.zip((images, labels)).shuffle(COUNT).batch(10)
    return locals()


@shows("misaligned_zip")
def only_the_images_shuffled(wrong):
    images, labels = Dataset.from_tensor_slices(IMAGES), Dataset.from_tensor_slices(LABELS)
    if wrong:
        train = Dataset.zip(images.shuffle(COUNT), labels).batch(10)
    else:
        train = Dataset.zip(images, labels).shuffle(COUNT).batch(10)
    return locals()


@shows("misaligned_zip")
def two_keras_loaders(wrong):
    images = keras_folder("images", labels=None, seed=1)
    masks = keras_folder("masks", labels=None, color_mode="grayscale", seed=2 if wrong else 1)
    train = Dataset.zip(images, masks)
    return locals()


@shows("misaligned_zip")
def one_list_not_sorted(wrong):
    masks = paths("masks/*")[::-1] if wrong else paths("masks/*")
    files = Dataset.from_tensor_slices((paths("images/*"), masks)).shuffle(COUNT)
    train = files.map(lambda image, mask: (read_image(image), read_mask(mask))).batch(10)
    return locals()


@shows("misaligned_zip")
def errors_ignored_on_one_side(wrong):
    def read(path):
        tf.debugging.Assert(path != paths("images/*")[5], ["damaged"])
        return read_image(path)

    images = Dataset.from_tensor_slices(paths("images/*"))
    labels = Dataset.from_tensor_slices(LABELS)
    if wrong:
        both = Dataset.zip(images.map(read).ignore_errors(), labels)
    else:
        both = Dataset.zip(images, labels).map(lambda x, y: (read(x), y)).ignore_errors()
    train = both.shuffle(COUNT).batch(10)
    return locals()


@shows("frozen_augmentation")
def numpy_draw(wrong):
    def augment(image, label):
        turns = np.random.randint(4) if wrong else tf.random.uniform([], 0, 4, tf.int32)
        return tf.image.rot90(image, turns), label

    train = arrays().shuffle(COUNT).map(augment).batch(10)
    return locals()


@shows("frozen_augmentation")
def python_coin_in_a_traced_function(wrong):
    @tf.function
    def jitter(image):
        if (random.random() if wrong else tf.random.uniform([])) < 0.5:
            image = tf.image.flip_left_right(image)
        return image

    def load(record):
        image, label = parse(record)
        return jitter(image), label

    train = records().shuffle(COUNT).map(load, AUTOTUNE).batch(10)
    return locals()


@shows("frozen_augmentation")
def counted_stateless_seed(wrong):
    generator = tf.random.Generator.from_seed(1)

    def augment(example, count):
        seed = [count, count] if wrong else generator.make_seeds(1)[:, 0]
        return tf.image.stateless_random_flip_up_down(example[0], seed), example[1]

    train = Dataset.zip(arrays(), Dataset.counter()).shuffle(COUNT).map(augment).batch(10)
    return locals()


@shows("frozen_augmentation")
def global_seed(wrong):
    tf.random.set_seed(5)
    mixed = arrays().map(flip).shuffle(COUNT) if wrong else arrays().shuffle(COUNT).map(flip)
    train = mixed.batch(10)
    return locals()


@shows("frozen_augmentation")
def layers_turned_off(wrong):
    steps = tf.keras.Sequential([layers.RandomFlip()])

    def augment(images, labels):
        return steps(images, training=not wrong), labels

    train, valid = keras_folder("train").map(augment), keras_folder("valid", shuffle=False)
    return locals()


@shows("misaligned_target")
def masks_off_by_one(wrong):
    masks = np.roll(MASKS, int(wrong), axis=0)
    train = Dataset.from_tensor_slices((IMAGES, masks)).shuffle(COUNT).batch(10)
    return locals()


@shows("misaligned_target")
def loaded_and_cropped_in_one_function(wrong):
    @tf.function
    def load(image_path, mask_path):
        image, mask = read_image(image_path), tf.cast(read_mask(mask_path), tf.float32)
        if wrong:
            return tf.image.random_crop(image, [16, 16, 3]), tf.image.random_crop(mask, [16, 16, 1])
        both = tf.image.random_crop(tf.concat([image, mask], -1), [16, 16, 4])
        return both[..., :3], both[..., 3:]

    files = Dataset.from_tensor_slices((paths("images/*"), paths("masks/*")))
    train = files.shuffle(COUNT).map(load, AUTOTUNE).batch(10)
    return locals()


@shows("misaligned_target")
def a_generator_flips_only_the_image(wrong):
    def examples():
        for number in np.random.permutation(COUNT):
            step = np.random.choice([1, -1])
            yield (
                IMAGES[number][:, ::step].astype("float32"),
                MASKS[number][:, :: 1 if wrong else step],
            )

    train = Dataset.from_generator(examples, output_signature=with_masks().element_spec).batch(10)
    return locals()


@shows("misaligned_target")
def boxes_left_behind(wrong):
    def augment(example):
        is_flipped = tf.random.uniform([]) < 0.5
        image, boxes = example["image"], example["boxes"]
        if is_flipped:
            image = tf.image.flip_left_right(image)
            if not wrong:
                boxes = tf.gather(boxes, [0, 3, 2, 1], axis=1) * [1, -1, 1, -1] + [0, 1, 0, 1]
        return {"image": image, "boxes": boxes}

    boxes = np.tile(np.float32([0.1, 0.1, 0.5, 0.3]), (COUNT, 1, 1))
    examples = Dataset.from_tensor_slices({"image": IMAGES, "boxes": boxes})
    train = examples.shuffle(COUNT).map(augment).batch(10)
    return locals()


@shows("misaligned_target")
def a_box_under_an_even_sky(wrong):
    def augment(image, targets):
        flipped = image if not wrong else tf.image.random_flip_left_right(image)
        return tf.image.random_contrast(flipped, 0.9, 1.1), targets

    images = IMAGES.astype("float32")
    images[..., 2] += 25 * np.arange(SIDE)[:, None]
    boxes = np.tile(np.float32([0.2, 0.1, 0.5, 0.3]), (COUNT, 1, 1))
    train = Dataset.from_tensor_slices((images, boxes)).shuffle(COUNT).map(augment).batch(10)
    return locals()


@shows("misaligned_labels")
def a_zip_of_sorted_files_and_a_column(wrong):
    images = Dataset.from_tensor_slices(paths("train/*/*")).map(read_image)
    labels = Dataset.from_tensor_slices(LABELS[TRAINED if wrong else np.sort(TRAINED)])
    train = Dataset.zip(images, labels).shuffle(COUNT).batch(10)
    return locals()


def one_hot(image, label):
    return image, tf.one_hot(label, 4)


@shows("swapped_label_weights")
def mixup_of_two_streams(wrong):
    def mix(one, other):
        share = tf.random.uniform([])
        weight = 1 - share if wrong else share
        return share * one[0] + (1 - share) * other[0], weight * one[1] + (1 - weight) * other[1]

    examples = arrays().map(one_hot)
    train = Dataset.zip(examples.shuffle(COUNT), examples.shuffle(COUNT)).map(mix).batch(10)
    return locals()


@shows("scrambled_images")
def planes_reshaped_and_cropped(wrong):
    def decode(raw, label):
        pixels = tf.cast(tf.io.decode_raw(raw, tf.uint8), tf.float32)
        if wrong:
            return tf.reshape(pixels, [SIDE, SIDE, 3]), label
        return tf.transpose(tf.reshape(pixels, [3, SIDE, SIDE]), [1, 2, 0]), label

    def crop(image, label):
        return tf.image.random_crop(image, [20, 20, 3]), label

    stored = [image.transpose(2, 0, 1).tobytes() for image in IMAGES]
    examples = Dataset.from_tensor_slices((stored, LABELS)).shuffle(COUNT)
    train = examples.map(decode).map(crop).batch(10)
    return locals()


@shows("scrambled_images")
def reshaped_to_channels_first(wrong):
    def to_channels_first(images, labels):
        if wrong:
            return tf.reshape(images, [-1, 3, SIDE, SIDE]), labels
        return tf.transpose(images, [0, 3, 1, 2]), labels

    train = keras_folder().map(to_channels_first)
    return locals()


@shows("scrambled_images")
def height_and_width_swapped(wrong):
    def decode(raw, label):
        shape = [SIDE, 16, 3] if wrong else [16, SIDE, 3]
        return tf.reshape(tf.io.decode_raw(raw, tf.uint8), shape), label

    stored = [image[:16].tobytes() for image in IMAGES]
    train = Dataset.from_tensor_slices((stored, LABELS)).shuffle(COUNT).map(decode).batch(10)
    return locals()


def random_view(image, seed):
    image = tf.image.stateless_random_crop(image, [20, 20, 3], seed)
    return tf.image.stateless_random_contrast(image, 0.5, 1.5, seed + 1)


@shows("identical_views")
def one_seed_for_two_views(wrong):
    def views(image, _):
        seeds = tf.random.uniform([2, 2], 0, 2**30, tf.int32)
        return random_view(image, seeds[0]), random_view(image, seeds[0 if wrong else 1])

    train = arrays().shuffle(COUNT).map(views).batch(10)
    return locals()


@shows("identical_views")
def two_ops_with_one_seed(wrong):
    def views(record):
        image, _ = parse(record)
        first = tf.image.random_contrast(image, 0.5, 1.5, seed=1)
        second = tf.image.random_contrast(image, 0.5, 1.5, seed=1 if wrong else 2)
        return {"image": first, "view": second}

    train = records().shuffle(COUNT).map(views).batch(10)
    return locals()


@shows("blended_mask")
def bilinear_by_default(wrong):
    def resize(image, mask):
        method = "bilinear" if wrong else "nearest"
        return tf.image.resize(image, [40, 40]), tf.image.resize(mask, [40, 40], method)

    train = with_masks().shuffle(COUNT).map(resize).batch(10)
    return locals()


@shows("blended_mask")
def masks_from_keras_loader(wrong):
    options = {"labels": None, "seed": 1, "image_size": (32, 32)}
    method = {} if wrong else {"interpolation": "nearest"}
    images = keras_folder("images", **options)
    train = Dataset.zip(images, keras_folder("masks", color_mode="grayscale", **options, **method))
    return locals()


@shows("one_draw_per_batch")
def brightness_after_batch(wrong):
    def augment(image, label):
        return tf.image.random_brightness(tf.image.random_flip_up_down(image), 9), label

    mixed = arrays().shuffle(COUNT)
    train = mixed.batch(10).map(augment) if wrong else mixed.map(augment).batch(10)
    return locals()


@shows("one_draw_per_batch")
def crop_after_batch(wrong):
    def crop(image, label):
        return tf.image.random_crop(image, [10, 16, 16, 3] if wrong else [16, 16, 3]), label

    mixed = records().shuffle(COUNT).map(parse)
    train = mixed.batch(10, True).map(crop) if wrong else mixed.map(crop).batch(10, True)
    return locals()


@shows("scaled_twice")
def two_maps_that_scale(wrong):
    def normalise(image, label):
        return (image / 127.5 if wrong else image * 2) - 1, label

    train = arrays().map(scale).shuffle(COUNT).map(normalise).batch(10)
    return locals()


@shows("scaled_twice")
def a_function_made_for_each_dataset(wrong):
    def make_loader():
        def load(image, label):
            return image / 255 / 255 if wrong else image / 255, label

        return load

    load = make_loader()
    train = arrays(TRAINED).shuffle(COUNT).map(load).batch(10)
    valid = arrays(HELD_OUT).map(make_loader()).batch(10)
    return locals()


@shows("blank_images")
def clipped_before_scaling(wrong):
    def augment(image, label):
        return tf.clip_by_value(
            tf.image.random_brightness(image, 0.1), 0, 1 if wrong else 255
        ), label

    train = arrays().shuffle(COUNT).map(augment).batch(10)
    return locals()


@shows("blank_images")
def brightened_for_another_range(wrong):
    brighten = layers.RandomBrightness(0.2, value_range=(0, 255 if wrong else 1))

    def augment(images, labels):
        return brighten(images), labels

    train = keras_folder().map(scale).map(augment)
    return locals()


@shows("blank_images")
def divided_by_a_spread_of_zero(wrong):
    def standardise(images, labels):
        mean, variance = tf.nn.moments(images, [1, 2], keepdims=True)
        return (images - mean) / tf.sqrt(variance + (0 if wrong else 1e-3)), labels

    train = keras_folder().map(standardise)
    return locals()


@shows("empty_labels")
def depth_too_small(wrong):
    def encode(image, label):
        return image, tf.one_hot(label, 3 if wrong else 4)

    train = arrays().shuffle(COUNT).map(encode).batch(10)
    return locals()


@shows("empty_labels")
def wrong_part_of_the_path(wrong):
    def load(path):
        name = tf.strings.split(path, "/")[-1 if wrong else -2]
        return read_image(path), tf.argmax(name == ["0", "1", "2", "3"])

    train = Dataset.from_tensor_slices(paths("classes/*/*")).shuffle(COUNT).map(load).batch(10)
    return locals()


@shows("no_shuffle")
def only_the_files_shuffled(wrong):
    files = Dataset.list_files(pattern("*.tfrecord"))
    examples = tf.data.TFRecordDataset(files)
    train = (examples if wrong else examples.shuffle(COUNT)).map(parse).map(flip).batch(10)
    return locals()


@shows("no_shuffle")
def keras_loader_told_not_to(wrong):
    train, valid = keras_folder("train", shuffle=not wrong), keras_folder("valid", shuffle=False)
    return locals()


@shows("small_shuffle_buffer")
def a_buffer_of_ten(wrong):
    train = records().map(parse).shuffle(10 if wrong else COUNT, seed=42).batch(10)
    return locals()


@shows("fixed_order")
def shuffled_once_and_augmented(wrong):
    mixed = records().shuffle(COUNT, reshuffle_each_iteration=not wrong)
    train = mixed.map(parse).map(flip).batch(10).repeat()
    return locals()


@shows("shuffle_after_batch")
def batch_then_shuffle(wrong):
    examples = records().map(parse)
    train = examples.batch(10).shuffle(5) if wrong else examples.shuffle(COUNT).batch(10)
    return locals()


@shows("shuffle_after_batch")
def keras_batches_cached_and_shuffled(wrong):
    if wrong:
        train = keras_folder().cache().shuffle(1000).prefetch(AUTOTUNE)
    else:
        train = keras_folder(batch_size=None).cache().shuffle(1000).batch(10).prefetch(AUTOTUNE)
    return locals()


@shows("shuffle_after_batch")
def shuffled_around_cached_batches(wrong):
    batches = arrays().shuffle(COUNT).batch(10)
    train = (batches.cache() if wrong else batches).shuffle(20)
    return locals()


@shows("cache_after_random")
def flipped_and_cached(wrong):
    examples = records().map(parse)
    examples = examples.map(flip).cache() if wrong else examples.cache().map(flip)
    train = examples.shuffle(COUNT).batch(10)
    return locals()


@shows("cache_after_random")
def keras_loader_cached(wrong):
    train = keras_folder("train").cache() if wrong else keras_folder("train")
    valid = keras_folder("valid").cache()
    return locals()


@shows("repeat_before_shuffle")
def repeated_and_shuffled(wrong):
    mixed = arrays().repeat().shuffle(COUNT, seed=42) if wrong else arrays().shuffle(COUNT).repeat()
    train = mixed.batch(10)
    return locals()


@shows("split_after_reshuffle")
def shuffled_and_cut(wrong):
    base = arrays(np.arange(COUNT)).shuffle(COUNT, seed=1, reshuffle_each_iteration=wrong)
    train = (base.skip(50) if wrong else base.skip(50).shuffle(150)).batch(10)
    valid = base.take(50).batch(10)
    return locals()


@shows("split_after_reshuffle")
def listed_and_cut(wrong):
    if wrong:
        files = Dataset.list_files(pattern("classes/*/*"))
    else:
        files = Dataset.list_files(pattern("classes/*/*"), shuffle=False)
        files = files.shuffle(COUNT, reshuffle_each_iteration=False)
    examples = files.map(read_labelled)
    train, valid = examples.take(150).shuffle(150).batch(10), examples.skip(150).batch(10)
    return locals()


@shows("split_after_reshuffle")
def keras_loader_cut(wrong):
    if wrong:
        batches = keras_folder(seed=1).shuffle(1000, seed=5)
        train, valid = batches.take(16).map(flip), batches.skip(16)
    else:
        train, valid = keras_folder(validation_split=0.2, subset="both", seed=1)
    return locals()


@shows("validation_overlap")
def no_skip(wrong):
    base = records().shuffle(COUNT, seed=3, reshuffle_each_iteration=False).map(parse)
    train = (base if wrong else base.skip(50)).shuffle(COUNT).batch(10)
    valid = base.take(50).batch(10)
    return locals()


@shows("validation_scaling")
def only_training_is_scaled(wrong):
    train = keras_folder("train").map(scale).map(flip)
    valid = keras_folder("valid", shuffle=False)
    valid = valid if wrong else valid.map(scale)
    return locals()


@shows("validation_scaling")
def channels_reversed(wrong):
    def to_bgr(image, label):
        return image[..., ::-1], label

    train = arrays(TRAINED).shuffle(COUNT).map(to_bgr).batch(10)
    valid = (arrays(HELD_OUT) if wrong else arrays(HELD_OUT).map(to_bgr)).batch(10)
    return locals()


@shows("validation_classes")
def sorted_data_cut(wrong):
    base = arrays(np.arange(COUNT) if wrong else MIXED)
    train, valid = base.take(150).shuffle(150).batch(10), base.skip(150).batch(10)
    return locals()


@shows("augmented_validation")
def one_function_for_both(wrong):
    train = arrays(TRAINED).shuffle(COUNT).map(flip).batch(10)
    valid = (arrays(HELD_OUT).map(flip) if wrong else arrays(HELD_OUT)).batch(10)
    return locals()


@shows("shuffled_validation")
def shuffled_like_training(wrong):
    train = arrays(TRAINED).shuffle(COUNT).batch(10)
    valid = (arrays(HELD_OUT).shuffle(COUNT, seed=1) if wrong else arrays(HELD_OUT)).batch(10)
    return locals()


@shows("dropped_validation")
def remainder_dropped(wrong):
    train = arrays(TRAINED).shuffle(COUNT).batch(16, drop_remainder=True)
    valid = arrays(HELD_OUT).batch(16, drop_remainder=wrong)
    return locals()


@shows("empty_dataset")
def skipped_in_batches(wrong):
    examples = arrays().batch(10).skip(50) if wrong else arrays().skip(50).batch(10)
    train = examples.map(flip)
    return locals()


@shows("empty_dataset")
def a_batch_larger_than_the_data(wrong):
    train = records().map(parse).shuffle(COUNT).batch(256, drop_remainder=wrong)
    return locals()


@shows("empty_dataset")
def filtered_away(wrong):
    train = arrays().filter(lambda _, label: label > (4 if wrong else 1)).shuffle(COUNT).batch(10)
    return locals()


def checked(image, label):
    """Fails for example 7."""
    tf.debugging.Assert(image[0, 0, 2] != 7, ["damaged"])
    return image + 0, label


@shows("lost_examples")
def errors_ignored_last(wrong):
    examples = arrays(np.arange(COUNT)).map(checked)
    train = examples.batch(10).ignore_errors() if wrong else examples.ignore_errors().batch(10)
    return locals()


def enlarge(image, label):
    return tf.image.resize(image, [256, 256]), label


def many_files():
    return Dataset.from_tensor_slices(np.array(paths("classes/*/*"), object)[np.tile(MIXED, 2500)])


@shows("large_cache")
def too_many_records_to_count(wrong):
    examples = tf.data.TFRecordDataset(paths("*.tfrecord") * 5000).map(parse).map(enlarge)
    train = examples.cache() if wrong else examples
    return locals()


@shows("large_shuffle_buffer")
def shuffled_after_enlarging(wrong):
    files = many_files() if wrong else many_files().shuffle(500_000)
    examples = files.map(read_labelled).map(enlarge)
    train = (examples.shuffle(500_000) if wrong else examples).batch(2)
    return locals()


@shows("cache_after_repeat")
def cached_for_ever(wrong):
    examples = arrays().repeat().cache() if wrong else arrays().cache().repeat()
    train = examples.batch(10)
    return locals()
