"""Cutting new random crops and windows from the whole images in the cache, with OpenCV.

Its resize is several times as fast as TensorFlow's, reads a slice in place, and lets other threads
run meanwhile. The windows are chosen by the same ops as in the readers.
"""

from collections.abc import Iterable
from functools import partial

import cv2
import numpy as np

from tfrkit._load.readers.hand_over import shared_array
from tfrkit._records.value_offsets import Columns
from tfrkit._util.tensorflow import HOST, tf
from tfrkit.decode import batch_spec
from tfrkit.decode.resize_modes import choose_cuts
from tfrkit.layouts import Layout, Picture

_OPENCV_DTYPES = {np.dtype(name) for name in ("uint8", "uint16", "int16", "float32", "float64")}
_OPENCV_CHANNELS = 4


class Cropper:
    """Crops batches of examples. `layout` says how, and to which sizes."""

    def __init__(self, layout: Layout) -> None:
        self._scales = layout.scales_cuts
        self._moving = [x.name for boxes in layout.boxes for x in (boxes, *layout.lists_of(boxes))]
        spec = batch_spec(layout, None)
        sizes = {picture.name: tf.TensorSpec([None, 2], tf.int32) for picture in layout.pictures}
        choose = tf.function(partial(choose_cuts, layout), autograph=False)
        self._choose = choose.get_concrete_function(
            sizes, {name: spec[name] for name in self._moving}, tf.TensorSpec([None, 2], tf.int64)
        )

    def choose(self, sizes: Columns, others: Columns, seeds: np.ndarray) -> tuple[Columns, Columns]:
        """Return rows of top, left, height and width for each image, and the `others` that move."""
        with tf.device(HOST):
            cuts, moved = self._choose(sizes, {name: others[name] for name in self._moving}, seeds)
        windows = {name: np.hstack(list(map(shared_array, x.window))) for name, x in cuts.items()}
        return windows, {name: shared_array(values) for name, values in moved.items()}

    def cut_into(
        self, picture: Picture, images: Iterable[np.ndarray], windows: np.ndarray, batch: np.ndarray
    ) -> None:
        if not self._scales:
            resize = _copy
        elif picture.is_never_blended:
            resize = _nearest
        elif batch.dtype in _OPENCV_DTYPES and batch.shape[3] <= _OPENCV_CHANNELS:
            resize = _smoothly
        else:
            resize = _smoothly_as_floats
        for image, window, result in zip(images, windows.tolist(), batch, strict=True):
            top, left, height, width = window
            resize(image[top : top + height, left : left + width], result)


def _copy(pixels: np.ndarray, result: np.ndarray) -> None:
    result[...] = pixels


def _nearest(pixels: np.ndarray, result: np.ndarray) -> None:
    """Take the very pixels that TensorFlow takes. OpenCV rounds their places differently."""
    for axis in (0, 1):
        stored, wanted = pixels.shape[axis], result.shape[axis]
        centres = np.arange(0.5, wanted, dtype=np.float32) * np.float32(stored / wanted)
        pixels = pixels.take(centres.astype(int), axis, mode="clip")
    result[...] = pixels


def _smoothly(pixels: np.ndarray, result: np.ndarray) -> None:
    """Do what the readers do to a JPEG: reduce it by a power of 2, and then `resize_smoothly`."""
    height, width, _ = result.shape
    rows, columns, _ = pixels.shape
    if rows > 2 * height or columns > 2 * width:
        ratio = 2 ** max(min(rows // height, columns // width).bit_length() - 1, 0)
        top, left = rows % ratio // 2, columns % ratio // 2
        rows, columns = rows - rows % ratio, columns - columns % ratio
        pixels = pixels[top : top + rows, left : left + columns]
        for _ in range(ratio.bit_length() - 1):  # Halving is much faster than any other factor.
            rows, columns = rows // 2, columns // 2
            pixels = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    if rows > 2 * height or columns > 2 * width:
        size = min(columns, width), min(rows, height)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    cv2.resize(pixels, (width, height), result)


def _smoothly_as_floats(pixels: np.ndarray, result: np.ndarray) -> None:
    """This is for the types and the numbers of channels that OpenCV does not resize."""
    for first in range(0, pixels.shape[2], _OPENCV_CHANNELS):
        channels = np.s_[..., first : first + _OPENCV_CHANNELS]
        floats = np.empty(result[channels].shape, np.float32)
        _smoothly(pixels[channels].astype(np.float32), floats)
        result[channels] = floats if result.dtype.kind == "f" else np.rint(floats)
