"""Cutting new random crops and windows from the whole images in the cache, with OpenCV.

Its resize is several times as fast as TensorFlow's, reads a slice in place, and lets other threads
run meanwhile. The windows are chosen by the same ops as in the readers.
"""

from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np

from tfrkit._records.value_offsets import Columns
from tfrkit._util.tensorflow import HOST, tf
from tfrkit.decode import batch_spec
from tfrkit.decode.resize_modes import choose_cuts
from tfrkit.layouts import Layout, Picture

_OPENCV_DTYPES = {np.dtype(name) for name in ("uint8", "uint16", "int16", "float32", "float64")}
_OPENCV_CHANNELS = 4
_VALUES_TO_FETCH_AHEAD = 2**14


class Cropper:
    """Crops batches of examples. `layout` says how, and to which sizes."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._moving = [x.name for boxes in layout.boxes for x in (boxes, *layout.lists_of(boxes))]
        spec = batch_spec(layout, None)
        sizes = {picture.name: tf.TensorSpec([None, 2], tf.int32) for picture in layout.pictures}
        choose = tf.function(partial(choose_cuts, layout), autograph=False)
        self._choose = choose.get_concrete_function(
            sizes, {name: spec[name] for name in self._moving}, tf.TensorSpec([None, 2], tf.int64)
        )

    def choose(
        self, shapes: Columns, columns: Columns, numbers: np.ndarray, seeds: np.ndarray
    ) -> tuple[np.ndarray, Columns]:
        """Return the numbers, with each image's top, left, height and width, and what moves.

        An image is one of the cache's `columns`, or has a row in `shapes` for each example.
        """
        sizes = {}
        for name in (picture.name for picture in self._layout.pictures):
            rows = shapes[name][numbers, :2] if name in shapes else columns[name].shape[1:3]
            sizes[name] = np.full((len(numbers), 2), rows, np.int32)
        with tf.device(HOST):
            cuts, moved = self._choose(sizes, {x: columns[x][numbers] for x in self._moving}, seeds)
        windows = {name: np.hstack(cut.window) for name, cut in cuts.items()}
        return numbers, windows | {name: values.numpy() for name, values in moved.items()}

    def cut_into(
        self, picture: Picture, images: Iterable[np.ndarray], windows: np.ndarray, batch: np.ndarray
    ) -> None:
        if not self._layout.scales_cuts:
            resize: Callable[[np.ndarray, np.ndarray], None] = np.copyto
        elif picture.is_never_blended:
            resize = _nearest
        elif batch.dtype in _OPENCV_DTYPES and batch.shape[3] <= _OPENCV_CHANNELS:
            resize = _smoothly
        else:
            resize = _smoothly_as_floats
        for image, window, result in zip(images, windows.tolist(), batch, strict=True):
            top, left, height, width = window
            resize(result, image[top : top + height, left : left + width])


def _nearest(result: np.ndarray, pixels: np.ndarray) -> None:
    """Take the very pixels that TensorFlow takes. OpenCV rounds their places differently."""
    for axis in (0, 1):
        stored, wanted = pixels.shape[axis], result.shape[axis]
        centres = np.arange(0.5, wanted, dtype=np.float32) * np.float32(stored / wanted)
        pixels = pixels.take(centres.astype(int), axis, mode="clip")
    result[...] = pixels


def _smoothly(result: np.ndarray, pixels: np.ndarray) -> None:
    """Resize bilinearly. To shrink by more than 2, first reduce by a power of 2, as a JPEG is."""
    height, width, _ = result.shape
    rows, columns, _ = pixels.shape
    if rows > 2 * height or columns > 2 * width:
        top, rows, down = _reduction(rows, height)
        left, columns, across = _reduction(columns, width)
        pixels = pixels[top : top + rows * down, left : left + columns * across]
        while down > 1 or across > 1:  # Halving averages, and is much faster than INTER_AREA.
            down, across = max(down // 2, 1), max(across // 2, 1)
            pixels = cv2.resize(pixels, (columns * across, rows * down))
    elif pixels.size > _VALUES_TO_FETCH_AHEAD:
        # The resize would wait for each row to come from memory. One value of every 64 bytes
        # brings them all into the processor's cache at once, which saves a fifth of the time.
        pixels[:, :: max(64 // pixels.strides[1], 1), 0].copy()
    cv2.resize(pixels, (width, height), result)


def _reduction(side: int, wanted: int) -> tuple[int, int, int]:
    """Return the pixels to pass over first, the reduced side, and the factor."""
    factor = 2 ** max((side // wanted).bit_length() - 1, 0)
    return side % factor // 2, side // factor, factor


def _smoothly_as_floats(result: np.ndarray, pixels: np.ndarray) -> None:
    """This is for the types and the numbers of channels that OpenCV does not resize."""
    for first in range(0, pixels.shape[2], _OPENCV_CHANNELS):
        channels = np.s_[..., first : first + _OPENCV_CHANNELS]
        floats = np.empty(result[channels].shape, np.float32)
        _smoothly(floats, pixels[channels].astype(np.float32))
        result[channels] = floats if result.dtype.kind == "f" else np.rint(floats)
