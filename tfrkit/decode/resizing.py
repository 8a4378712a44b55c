"""The convention of `load(resize=)`. `report.code()` copies these functions into its program."""

from tfrkit._util.tensorflow import tf


def resize_smoothly(pixels: tf.Tensor, size: tf.Tensor | tuple[int, int]) -> tf.Tensor:
    """Resize bilinearly. Shrinking by more than 2 would skip pixels, and so averages them."""
    stored = tf.shape(pixels)[-3:-1]

    def averaged() -> tf.Tensor:  # This is four times as fast as antialias=True.
        means = tf.image.resize(pixels, tf.minimum(stored, size), "area")
        return tf.minimum(means, tf.cast(pixels.dtype.max, tf.float32))  # Rounding can pass white.

    shrinks_much = tf.reduce_any(stored > tf.multiply(size, 2))
    floats = tf.cond(shrinks_much, averaged, lambda: tf.cast(pixels, tf.float32))
    return tf.image.resize(floats, size)


def decode_reduced(
    jpeg: tf.Tensor, channels: int, start: tf.Tensor, size: tf.Tensor, least: tuple[int, int]
) -> tf.Tensor:
    """Decode a window of a JPEG at a half, a quarter or an eighth, but no smaller than `least`."""

    def decode(ratio: int) -> tf.Tensor:
        # Round to the nearest reduced pixel, which is at most half a pixel of the result away.
        first, stop = (start + ratio // 2) // ratio, (start + size + ratio // 2) // ratio
        window = tf.concat([first, stop - first], 0)
        return tf.io.decode_and_crop_jpeg(jpeg, window, channels, ratio=ratio)

    halvings = tf.reduce_sum(tf.cast(tf.reduce_min(size // least) >= [2, 4, 8], tf.int32))
    ways = [lambda: decode(1), lambda: decode(2), lambda: decode(4), lambda: decode(8)]
    return tf.switch_case(halvings, ways)
