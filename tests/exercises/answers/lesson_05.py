"""Paired augmentation."""

from tfrkit import tf

from .registry import right, wrong, wrong_change

flip = tf.image.flip_left_right


@right("flip_pair")
def flips_in_an_if(image, label):
    if tf.random.uniform([]) < 0.5:
        image, label = flip(image), flip(label)
    return image, label


@wrong("flip_pair", "flipped apart")
def flips_only_the_image(image, label):
    """Never flips the label."""
    return tf.image.random_flip_left_right(image), label


def amounts(images, low=-0.3, high=0.3):
    return tf.random.uniform([tf.shape(images)[0], 1, 1, 1], low, high)


@right("brighten")
def broadcasts_the_amounts(images):
    return tf.clip_by_value(images + amounts(images), 0, 1)


@wrong("brighten", "wrong amount")
def only_brighter(images):
    """Draws from 0 to 0.3."""
    return tf.clip_by_value(images + amounts(images, low=0), 0, 1)


@wrong("brighten", "batch size assumed")
def static_batch_size(images):
    """Reads the batch size from images.shape, where it is unknown during tracing."""
    return tf.clip_by_value(images + tf.random.uniform([images.shape[0], 1, 1, 1], -0.3, 0.3), 0, 1)


@right("crop_pair")
def scales_a_fraction(image, label, size, scale):
    room = tf.cast(tf.shape(image)[:2] - size + 1, tf.float32)
    y, x = tf.unstack(tf.cast(tf.random.uniform([2]) * room, tf.int32))
    cut = tf.image.crop_to_bounding_box
    return [cut(p, y * n, x * n, size * n, size * n) for p, n in ((image, 1), (label, scale))]


wrong_change(
    "crop_pair",
    "misaligned",
    {"top * scale : (top + size) * scale": "top * 2 : top * 2 + size * scale"},
)
wrong_change("flip_pair", "no variation", {"tf.random.uniform([]) < 0.5": "True"})
wrong_change("flip_pair", "flipped apart", {"tf.where(flip, label": "tf.where(~flip, label"})
wrong_change("brighten", "wrong values", {"1, 1, 1]": "1, 1, 3]"})
