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


def decode_resized(
    jpeg: tf.Tensor, channels: int, start: tf.Tensor, size: tf.Tensor, target: tf.Tensor
) -> tf.Tensor:
    """Resize a window of a JPEG, decoded at a half, a quarter or an eighth if that is enough."""
    shrinks_by = tf.reduce_min(size // target)

    def whole() -> tf.Tensor:
        pixels = tf.io.decode_and_crop_jpeg(jpeg, tf.concat([start, size], 0), channels)
        return resize_smoothly(pixels, target)

    def reduced() -> tf.Tensor:
        choice = tf.reduce_sum(tf.cast(shrinks_by >= [4, 8], tf.int32))
        ratio = tf.gather([2, 4, 8], choice)
        first, stop = start // ratio, (start + size + ratio - 1) // ratio
        inputs = jpeg, tf.concat([first, stop - first], 0), channels
        ways = [lambda n=n: tf.io.decode_and_crop_jpeg(*inputs, ratio=n) for n in (2, 4, 8)]
        pixels = tf.switch_case(choice, ways)

        def sampled() -> tf.Tensor:  # Between the reduced pixels, and densely enough to skip none.
            count = target * ((size - 1) // (2 * ratio * target) + 1)
            centres = tf.cast([start, start + size], tf.float64) + size / count * [[0.5], [-0.5]]
            origin = tf.cast(first, tf.float64)
            span = tf.cast(tf.maximum(stop - first - 1, 1), tf.float64)
            box = tf.cast((centres / tf.cast(ratio, tf.float64) - 0.5 - origin) / span, tf.float32)
            box = tf.clip_by_value(tf.reshape(box, [1, 4]), 0, 1 - 1e-6)  # Outside, it is black.
            samples = tf.image.crop_and_resize(pixels[None], box, [0], count)[0]
            return tf.minimum(resize_smoothly(samples, target), 255)

        is_on_grid = tf.reduce_all(tf.equal([start % ratio, size % ratio], 0))
        return tf.cond(is_on_grid, lambda: resize_smoothly(pixels, target), sampled)

    return tf.cond(shrinks_by < 2, whole, reduced)
