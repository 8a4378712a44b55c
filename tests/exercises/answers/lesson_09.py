"""Training the five pipelines."""

from tfrkit import tf

from .registry import right, right_change, wrong, wrong_change


@right("keras_inputs")
def splits_the_channels(batches):
    def to_inputs(batch):
        left, right = tf.split(batch["image"], 2, axis=-1)
        return (left, right), batch["label"]

    return batches.map(to_inputs, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


@wrong("keras_inputs", "wrong shape")
def slices_the_width(batches):
    """Forgets the batch axis, and so slices the width."""
    return batches.map(lambda x: ((x["image"][:, :, 0:1], x["image"][:, :, 1:2]), x["label"]))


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
def repeats_the_batches(path, count, epochs):
    records = tf.data.TFRecordDataset(path).shuffle(count)
    return masked_batches(records, flip=flip_stacked).repeat(epochs)


@wrong("five_bugs", "no variation")
def deletes_the_flips(path, count, epochs):
    """Removes the flips rather than joining them."""
    return masked_batches(shuffled_epochs(path, count, epochs), flip=lambda *pair: pair)


wrong_change("five_bugs", "flipped apart", {"tf.where(flip, mask": "tf.where(False, mask"})
wrong_change("five_bugs", "uneven odds", {"< 0.5": "< 0.2"})
wrong_change("five_bugs", "wrong shape", {"[24, 32, 1]": "[24, 32]"})
wrong_change("keras_inputs", "an exception", {"axis=-1": "axis=1"})
wrong_change("keras_inputs", "wrong values", {'batch["label"]': '1 - batch["label"]'})
wrong_change("keras_inputs", "wrong length", {"map(arrange)": "map(arrange).repeat()"})
right_change("mean_psnr", {"in batches]": "in batches.as_numpy_iterator()]"})
wrong_change("mean_psnr", "wrong score", {"np.mean": "np.sum"})
wrong_change(
    "capstone",
    "frozen batches",
    {".map(decode, tf.data.AUTOTUNE)": ".map(decode, tf.data.AUTOTUNE).cache().shuffle(99)"},
)
wrong_change(
    "capstone", "accuracy too low", {'parsed["label"]': 'tf.random.shuffle(parsed["label"])'}
)
wrong_change("capstone", "too many records", {".shuffle(count)": ".shuffle(count).repeat()"})
wrong_change("capstone", "wrong shape", {".batch(batch_size)": ""})
