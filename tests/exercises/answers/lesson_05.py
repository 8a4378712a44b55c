"""Paired augmentation."""

from tfrkit import tf

from .registry import right, wrong, wrong_change

flip = tf.image.flip_left_right


@right("flip_pair")
def flips_in_an_if(image, label):
    if tf.random.uniform([]) < 0.5:
        image, label = flip(image), flip(label)
    return image, label


@right("flip_pair")
def flips_with_where(image, label):
    choice = tf.random.uniform([], 0, 2, tf.int32) == 1
    return tf.where(choice, image[:, ::-1], image), tf.where(choice, label[:, ::-1], label)


@wrong("flip_pair", "two coins")
def flips_separately(image, label):
    """Draws a choice for each image."""
    return tf.image.random_flip_left_right(image), tf.image.random_flip_left_right(label)


@wrong("flip_pair", "draw has no effect")
def upper_end_of_one(image, label):
    """Draws an integer below 1, which is always 0, so it never flips."""
    choice = tf.random.uniform([], 0, 1, tf.int32) == 1
    return tf.where(choice, flip(image), image), tf.where(choice, flip(label), label)


@wrong("flip_pair", "flipped apart")
def flips_only_the_image(image, label):
    """Never flips the label."""
    return tf.image.random_flip_left_right(image), label


def below(end):
    return tf.random.uniform([], 0, end, tf.int32)


def square(image, top, left, size):
    return image[top : top + size, left : left + size]


def position(image, size):
    shape = tf.shape(image)
    return below(shape[0] - size + 1), below(shape[1] - size + 1)


def crop_both(image, label, top, left, size, scale):
    return square(image, top, left, size), square(label, top * scale, left * scale, size * scale)


@right("crop_pair")
def slices_both(image, label, size, scale):
    return crop_both(image, label, *position(image, size), size, scale)


@right("crop_pair")
def crops_to_boxes(image, label, size, scale):
    height, width, _ = image.shape
    top, left = below(height - size + 1), below(width - size + 1)
    crop = tf.image.crop_to_bounding_box
    return (
        crop(image, top, left, size, size),
        crop(label, top * scale, left * scale, size * scale, size * scale),
    )


@wrong("crop_pair", "size not scaled")
def same_size_in_both(image, label, size, scale):
    """Does not multiply the size by the scale."""
    top, left = position(image, size)
    return square(image, top, left, size), square(label, top * scale, left * scale, size)


@wrong("crop_pair", "two coins")
def crops_separately(image, label, size, scale):
    """Draws a position for each image."""
    channels = image.shape[-1]
    return (
        tf.image.random_crop(image, [size, size, channels]),
        tf.image.random_crop(label, [size * scale, size * scale, channels]),
    )


@wrong("crop_pair", "part never seen")
def one_offset_for_both_axes(image, label, size, scale):
    """Uses one random number for both top and left."""
    offset = below(tf.reduce_min(tf.shape(image)[:2]) - size + 1)
    return crop_both(image, label, offset, offset, size, scale)


def amounts(images, low=-0.3, high=0.3):
    return tf.random.uniform([tf.shape(images)[0], 1, 1, 1], low, high)


@right("brighten")
def broadcasts_the_amounts(images):
    return tf.clip_by_value(images + amounts(images), 0, 1)


@right("brighten")
def maps_over_the_images(images):
    brighter = tf.map_fn(lambda image: tf.image.random_brightness(image, 0.3), images)
    return tf.minimum(tf.maximum(brighter, 0.0), 1.0)


@wrong("brighten", "one draw for the batch")
def one_amount_for_the_batch(images):
    """Draws one amount for the whole batch."""
    return tf.clip_by_value(tf.image.random_brightness(images, 0.3), 0, 1)


@wrong("brighten", "one draw for each value")
def an_amount_for_each_value(images):
    """Draws an amount for each pixel and channel."""
    return tf.clip_by_value(images + tf.random.uniform(tf.shape(images), -0.3, 0.3), 0, 1)


@wrong("brighten", "not clipped")
def never_clips(images):
    """Does not clip."""
    return images + amounts(images)


@wrong("brighten", "wrong amount")
def only_brighter(images):
    """Draws from 0 to 0.3."""
    return tf.clip_by_value(images + amounts(images, low=0), 0, 1)


@wrong("brighten", "wrong values")
def multiplies(images):
    """Multiplies by 1 plus the amount, rather than adding it."""
    return tf.clip_by_value(images * (1 + amounts(images)), 0, 1)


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


@right("flip_pair")
def sign_of_a_normal_draw(image, label):
    if tf.random.normal([]) > 0:
        return tf.image.flip_left_right(image), tf.image.flip_left_right(label)
    return image, label


@right("brighten")
def clips_with_relu(images):
    changed = tf.map_fn(lambda image: tf.image.random_brightness(image, 0.3), images)
    return tf.minimum(tf.nn.relu(changed), 1)


wrong_change(
    "crop_pair",
    "misaligned",
    {"top * scale : (top + size) * scale": "top * 2 : top * 2 + size * scale"},
)
wrong_change(
    "crop_pair",
    "frozen draw",
    {
        "tf.random.uniform([], 0, tf.shape(image)[0] - size + 1, tf.int32)": "2",
        "tf.random.uniform([], 0, tf.shape(image)[1] - size + 1, tf.int32)": "np.random.randint(4)",
    },
)
wrong_change("flip_pair", "no variation", {"tf.random.uniform([]) < 0.5": "True"})
wrong_change("flip_pair", "flipped apart", {"tf.where(flip, label": "tf.where(~flip, label"})
wrong_change("brighten", "one draw for the batch", {"tf.shape(images)[0]": "1"})
wrong_change("brighten", "wrong values", {"1, 1, 1]": "1, 1, 3]"})
