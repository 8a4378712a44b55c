"""Training the five pipelines."""

import keras
import numpy as np

from tfrkit import tf

from .registry import right, right_change, wrong, wrong_change


@right("keras_inputs")
def slices_the_channels(batches):
    return batches.map(lambda x: ((x["image"][..., :1], x["image"][..., 1:]), x["label"]))


@right("keras_inputs")
def splits_the_channels(batches):
    def to_inputs(batch):
        left, right = tf.split(batch["image"], 2, axis=-1)
        return (left, right), batch["label"]

    return batches.map(to_inputs, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


@wrong("keras_inputs", "inputs stacked")
def inputs_in_a_list(batches):
    """Returns the list from tf.split, which map stacks into one tensor."""
    return batches.map(lambda x: (tf.split(x["image"], 2, axis=-1), x["label"]))


@wrong("keras_inputs", "wrong shape")
def slices_the_width(batches):
    """Forgets the batch axis, and so slices the width."""
    return batches.map(lambda x: ((x["image"][:, :, 0:1], x["image"][:, :, 1:2]), x["label"]))


@wrong("keras_inputs", "wrong values")
def scales_the_patches(batches):
    """Divides the values by 255."""
    scaled = batches.map(lambda x: {**x, "image": tf.cast(x["image"], tf.float32) / 255})
    return slices_the_channels(scaled)


def scores(batches, model, max_val=1.0):
    return [tf.image.psnr(targets, model(inputs), max_val) for inputs, targets in batches]


@right("mean_psnr")
def mean_of_all_images(batches, model):
    return float(np.concatenate(scores(batches, model)).mean())


@right("mean_psnr")
def formula_in_numpy(batches, model):
    total = count = 0
    for inputs, targets in batches:
        errors = np.mean(np.square(np.asarray(model(inputs)) - targets.numpy()), axis=(1, 2, 3))
        total += np.sum(-10 * np.log10(errors))
        count += len(errors)
    return total / count


@wrong("mean_psnr", "mean of means")
def mean_of_the_batches(batches, model):
    """Averages the batches' means, which overweights the short batch."""
    return float(np.mean([np.mean(batch) for batch in scores(batches, model)]))


@wrong("mean_psnr", "wrong max_val")
def range_of_255(batches, model):
    """Passes max_val=255."""
    return float(np.concatenate(scores(batches, model, max_val=255)).mean())


@wrong("mean_psnr", "wrong max_val")
def range_of_two(batches, model):
    """Passes max_val=2, as the lesson does for composites."""
    return float(np.concatenate(scores(batches, model, max_val=2.0)).mean())


@wrong("mean_psnr", "PSNR of the mean error")
def psnr_of_the_mean_error(batches, model):
    """Averages the squared errors of all images before taking the logarithm."""
    errors = np.concatenate([np.square(model(inputs) - targets) for inputs, targets in batches])
    return float(-10 * np.log10(errors.mean()))


@wrong("mean_psnr", "first batch only")
def first_batch_only(batches, model):
    """Scores only the first batch."""
    return float(np.mean(scores(batches.take(1), model)))


def flip_together(image, mask):
    if tf.random.uniform([]) < 0.5:
        return tf.image.flip_left_right(image), tf.image.flip_left_right(mask)
    return image, mask


def flip_stacked(image, mask):
    both = tf.image.random_flip_left_right(tf.concat([image, tf.cast(mask, tf.float32)], axis=-1))
    return both[..., :3], tf.cast(both[..., 3:], tf.uint8)


def masked_batches(records, size=(24, 32), flip=flip_together):
    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
    spec = {"image": text, "mask": text, "number": number}

    def decode(record):
        parsed = tf.io.parse_single_example(record, spec)
        image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [*size, 3])
        mask = tf.reshape(tf.io.decode_raw(parsed["mask"], tf.uint8), [*size, 1])
        image, mask = flip(tf.cast(image, tf.float32) / 127.5 - 1, mask)
        return {"image": image, "mask": mask, "number": parsed["number"]}

    return records.map(decode, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)


def shuffled_epochs(path, count, epochs):
    return tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)


@right("five_bugs")
def fixes_all_five(path, count, epochs):
    return masked_batches(shuffled_epochs(path, count, epochs))


@right("five_bugs")
def repeats_the_batches(path, count, epochs):
    records = tf.data.TFRecordDataset(path).shuffle(count)
    return masked_batches(records, flip=flip_stacked).repeat(epochs)


@wrong("five_bugs", "sides swapped")
def still_width_first(path, count, epochs):
    """Leaves the width before the height."""
    return masked_batches(shuffled_epochs(path, count, epochs), size=(32, 24))


@wrong("five_bugs", "repeat before shuffle")
def still_repeats_first(path, count, epochs):
    """Leaves repeat before shuffle."""
    return masked_batches(tf.data.TFRecordDataset(path).repeat(epochs).shuffle(count))


@wrong("five_bugs", "no variation")
def deletes_the_flips(path, count, epochs):
    """Removes the flips rather than joining them."""
    return masked_batches(shuffled_epochs(path, count, epochs), flip=lambda *pair: pair)


def digit_decoder(parse, shape=(28, 28, 1), to_float=tf.cast):
    def decode(record):
        parsed = parse(record)
        image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), shape)
        return to_float(image, tf.float32) / 255, parsed["label"]

    return decode


def cached_digits(path, parse, **options):
    return tf.data.TFRecordDataset(path).map(digit_decoder(parse, **options)).cache()


def shift(image, label):
    padded = tf.pad(image, [[2, 2], [2, 2], [0, 0]])
    return tf.image.random_crop(padded, [28, 28, 1]), label


@right("capstone")
def batch_first(path, count, parse, batch_size):
    batches = tf.data.TFRecordDataset(path).shuffle(count).batch(batch_size)
    return batches.map(digit_decoder(parse, (-1, 28, 28, 1))).prefetch(tf.data.AUTOTUNE)


@right("capstone")
def cached_and_shifted(path, count, parse, batch_size):
    digits = cached_digits(path, parse).shuffle(count).map(shift, tf.data.AUTOTUNE)
    return digits.batch(batch_size, drop_remainder=True)


@wrong("capstone", "scaled twice")
def keeps_the_double_scaling(path, count, parse, batch_size):
    """Still divides by 255 twice."""
    digits = cached_digits(path, parse, to_float=tf.image.convert_image_dtype)
    return digits.shuffle(count).batch(batch_size)


@wrong("capstone", "frozen order")
def keeps_the_cache_after_the_shuffle(path, count, parse, batch_size):
    """Still caches the shuffled order."""
    digits = tf.data.TFRecordDataset(path).shuffle(count).map(digit_decoder(parse))
    return digits.cache().batch(batch_size)


@wrong("capstone", "same changes in each epoch")
def freezes_the_shift(path, count, parse, batch_size):
    """Caches after a random shift."""
    digits = tf.data.TFRecordDataset(path).map(digit_decoder(parse)).map(shift)
    return digits.cache().shuffle(count).batch(batch_size)


@wrong("five_bugs", "buffer too small")
def buffer_of_ten_thousand(path, count, epochs):
    """The buffer is large, but does not grow with the data."""
    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)

    def decode(records):
        x = tf.io.parse_example(records, {"image": text, "mask": text, "number": number})
        both = [tf.io.decode_raw(x[key], tf.uint8) for key in ("image", "mask")]
        both = [tf.reshape(values, [tf.size(records), 24, 32, -1]) for values in both]
        both = tf.image.random_flip_left_right(tf.concat(both, -1))
        return x | {"image": both[..., :3] / 255 * 2 - 1, "mask": both[..., 3:]}

    return tf.data.TFRecordDataset(path).shuffle(10_000).repeat(epochs).batch(50).map(decode)


@right("keras_inputs")
def adds_the_axis_again(batches):
    return batches.map(lambda x: ((x["image"][..., :1], x["image"][..., 1, None]), x["label"]))


@right("mean_psnr")
def keras_metric(batches, model):
    mean = tf.keras.metrics.Mean()
    for inputs, targets in batches:
        predictions = tf.clip_by_value(model(inputs, training=False), 0, 1)
        mean.update_state(tf.image.psnr(targets * 255, predictions * 255, 255))
    return mean.result()


@right("capstone")
def cached_and_rolled(path, count, parse, batch_size):
    def decode(parsed):
        return tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [28, 28, 1]), parsed["label"]

    def shift(images, labels):
        steps = tf.random.uniform([2], -2, 3, tf.int32)
        return tf.roll(tf.image.convert_image_dtype(images, tf.float32), steps, [1, 2]), labels

    examples = tf.data.TFRecordDataset(path).map(parse).map(decode).cache()
    return examples.shuffle(count).batch(batch_size, drop_remainder=True).map(shift)


right_change(
    "keras_inputs",
    {'tf.split(batch["image"], 2, axis=-1)': 'tf.unstack(batch["image"][..., None], axis=3)'},
)
wrong_change("five_bugs", "flipped apart", {"tf.where(flip, mask": "tf.where(False, mask"})
wrong_change("five_bugs", "uneven odds", {"< 0.5": "< 0.2"})
wrong_change("five_bugs", "wrong shape", {"[24, 32, 1]": "[24, 32]"})
wrong_change("keras_inputs", "an exception", {"axis=-1": "axis=1"})
wrong_change("keras_inputs", "wrong values", {"(left, right), batch": "(left, left), batch"})
wrong_change("keras_inputs", "wrong values", {'batch["label"]': '1 - batch["label"]'})
wrong_change("keras_inputs", "wrong length", {"map(arrange)": "map(arrange).repeat()"})
right_change("mean_psnr", {"in batches]": "in batches.unbatch().batch(1)]"})
right_change("mean_psnr", {"in batches]": "in batches.as_numpy_iterator()]"})
right_change(
    "capstone",
    {
        ".cache()": "",
        "tf.cast(images, tf.float32) / 255": (
            "tf.clip_by_value(tf.cast(images, tf.float32) / 255 + "
            "tf.random.normal(tf.shape(images), 0, 0.1), 0, 1)"
        ),
    },
)
right_change(
    "capstone",
    {
        ".shuffle(count)": "",
        ".map(decode, tf.data.AUTOTUNE)": (
            ".map(decode, tf.data.AUTOTUNE).unbatch().cache().shuffle(count).batch(batch_size)"
        ),
    },
)
wrong_change("mean_psnr", "wrong score", {"np.mean": "np.sum"})
wrong_change("capstone", "buffer too small", {"shuffle(count)": "shuffle(1000)"})
wrong_change(
    "capstone",
    "frozen batches",
    {".map(decode, tf.data.AUTOTUNE)": ".map(decode, tf.data.AUTOTUNE).cache().shuffle(99)"},
)
wrong_change(
    "capstone",
    "same changes in each epoch",
    {
        "tf.cast(images, tf.float32) / 255": (
            "tf.roll(tf.cast(images, tf.float32) / 255, np.random.randint(1, 3), 1)"
        ),
    },
)
wrong_change(
    "capstone", "accuracy too low", {'parsed["label"]': 'tf.random.shuffle(parsed["label"])'}
)
wrong_change("capstone", "too many records", {".shuffle(count)": ".shuffle(count).repeat()"})
wrong_change("capstone", "wrong shape", {".batch(batch_size)": ""})


@right("capstone")
def tilts_the_digits(path, count, parse, batch_size):
    tilt = keras.layers.RandomRotation(0.08)
    batches = batch_first(path, count, parse, batch_size)
    return batches.map(lambda images, labels: (tilt(images, training=True), labels))
