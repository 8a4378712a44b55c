"""Cutting a window out of pixels or an image file, and bringing it to the feature's size."""

from tfrkit._util.tensorflow import tf
from tfrkit.decode.image_decoders import decode_file
from tfrkit.decode.resize_modes import Cut, Window
from tfrkit.decode.resizing import decode_resized, resize_smoothly
from tfrkit.layouts.images import Picture


def cut_out(
    picture: Picture, stored: tf.Tensor, size: tf.Tensor, cut: Cut, scales: bool
) -> tf.Tensor:
    """Return the result of a cut. `stored` is a file, an image or a batch of images, of `size`."""
    window, place = cut
    if window.start.shape.rank > 1:  # Each image has a window of its own.

        @tf.autograph.experimental.do_not_convert
        def cut_one(one: tuple[tf.Tensor, Window]) -> tf.Tensor:
            return cut_out(picture, one[0], size, Cut(one[1]), scales)

        dtype = picture.resized_dtype if scales else stored.dtype
        return tf.map_fn(cut_one, (stored, window), fn_output_signature=dtype)

    target = tf.constant(picture.resize)
    scaled_to = place.size if place else target
    if stored.dtype == tf.string:
        pixels = _decode_window(picture, stored, size, window, scaled_to if scales else None)
    else:
        pixels = _slice(stored, window)
        pixels = resized(picture, pixels, scaled_to) if scales else pixels
    if place:
        margins = tf.stack([place.start, target - place.size - place.start], axis=1)
        pixels = tf.pad(pixels, tf.pad(margins, [[pixels.shape.rank - 3, 1], [0, 0]]))
    return tf.ensure_shape(pixels, [*pixels.shape[:-3], *picture.output_shape])


def resized(picture: Picture, pixels: tf.Tensor, size: tf.Tensor | tuple[int, int]) -> tf.Tensor:
    if picture.is_never_blended:
        return tf.image.resize(tf.cast(pixels, picture.resized_dtype), size, "nearest")
    return resize_smoothly(pixels, size)


def _decode_window(
    picture: Picture, data: tf.Tensor, size: tf.Tensor, window: Window, target: tf.Tensor | None
) -> tf.Tensor:
    """Decode a window of a file of `size`, resized to any `target`. A JPEG decodes only that."""
    channels = picture.shape[2]

    def of_jpeg() -> tf.Tensor:
        if target is not None:
            return decode_resized(data, channels, *window, target)
        # Without their neighbours, the pixels at the edge would get slightly other colours.
        start = tf.maximum(window.start - 1, 0)
        stop = tf.minimum(window.start + window.size + 1, size)
        pixels = tf.io.decode_and_crop_jpeg(data, tf.concat([start, stop - start], 0), channels)
        return _slice(pixels, Window(window.start - start, window.size))

    def of_others() -> tf.Tensor:
        pixels = _slice(decode_file(picture, data), window)
        return pixels if target is None else resize_smoothly(pixels, target)

    return tf.cond(tf.equal(tf.strings.substr(data, 0, 1), b"\xff"), of_jpeg, of_others)


def _slice(pixels: tf.Tensor, window: Window) -> tf.Tensor:
    """Cut the window out of an image, or out of each image of a batch."""
    other_axes = [[pixels.shape.rank - 3, 1]]
    start = tf.pad(window.start, other_axes)
    kept = tf.slice(pixels, start, tf.pad(window.size, other_axes, constant_values=-1))
    return tf.ensure_shape(kept, [*pixels.shape[:-3], None, None, pixels.shape[-1]])
