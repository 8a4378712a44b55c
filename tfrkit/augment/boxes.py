"""Boxes that follow their image through a flip, a turn or a crop. Rows of −1 stay as they are."""

from typing import Any

from tfrkit._util.tensorflow import Batch, tf


def boxes_of(batch: Batch) -> Batch:
    """Return the batch's boxes, which have a name ending in "boxes" and rows of four corners."""
    return {
        name: tf.convert_to_tensor(values)
        for name, values in batch.items()
        if name.endswith("boxes") and len(values.shape) == 3 and values.shape[2] == 4
    }


def _as_rows(corners: list[tf.Tensor], is_absent: tf.Tensor) -> tf.Tensor:
    return tf.where(is_absent[..., None], -1.0, tf.stack(corners, axis=-1))


def oriented(batch: Batch, flips: tf.Tensor, turns: tf.Tensor) -> Batch:
    """Return the boxes mirrored where `flips` is 1, then given `turns` quarter turns leftwards."""
    moved = {}
    for name, boxes in boxes_of(batch).items():
        top, left, bottom, right = tf.unstack(boxes, axis=-1)
        is_absent = tf.equal(bottom, -1)
        mirrored = _as_rows([top, 1 - right, bottom, 1 - left], is_absent)
        boxes = tf.where(flips[:, None, None] > 0, mirrored, boxes)
        for turn in range(3):
            top, left, bottom, right = tf.unstack(boxes, axis=-1)
            turned = _as_rows([1 - right, top, 1 - left, bottom], is_absent)
            boxes = tf.where(turns[:, None, None] > turn, turned, boxes)
        moved[name] = boxes
    return moved


def cropped(batch: Batch, axis: int, starts: tf.Tensor, length: Any, whole_side: Any) -> Batch:
    """Return the boxes after a crop along one axis, to `length` pixels from `starts`.

    A box that is left outside becomes a row of −1.
    """
    first, last = (0, 2) if axis == 1 else (1, 3)  # Top and bottom, or left and right.
    moved = {}
    for name, boxes in boxes_of(batch).items():
        start = tf.cast(starts, tf.float32)
        kept = tf.cast(length, tf.float32)
        whole = tf.cast(whole_side, tf.float32)
        corners = tf.unstack(boxes, axis=-1)
        low = (corners[first] * whole - start) / kept
        high = (corners[last] * whole - start) / kept
        corners[first] = tf.maximum(low, 0)
        corners[last] = tf.minimum(high, 1)
        moved[name] = _as_rows(corners, is_absent=(high <= 0) | (low >= 1))
    return moved
