"""Boxes that follow their image through a flip, a turn or a crop. Rows of −1 stay as they are."""

from typing import Any

from tfrkit._tensorflow import Batch, tf


def boxes_of(batch: Batch) -> Batch:
    return {
        name: tf.convert_to_tensor(x)
        for name, x in batch.items()
        if name.endswith("boxes") and len(x.shape) == 3 and x.shape[2] == 4
    }


def _unless(absent: tf.Tensor, corners: list[tf.Tensor]) -> tf.Tensor:
    return tf.where(absent[..., None], -1.0, tf.stack(corners, axis=-1))


def oriented(batch: Batch, flips: tf.Tensor, turns: tf.Tensor) -> Batch:
    """Mirrored where `flips` is 1, then given `turns` quarter rotations to the left."""
    moved = {}
    for name, boxes in boxes_of(batch).items():
        top, left, bottom, right = tf.unstack(boxes, axis=-1)
        absent = tf.equal(bottom, -1)
        mirrored = _unless(absent, [top, 1 - right, bottom, 1 - left])
        boxes = tf.where(flips[:, None, None] > 0, mirrored, boxes)
        for turn in range(3):
            top, left, bottom, right = tf.unstack(boxes, axis=-1)
            turned = _unless(absent, [1 - right, top, 1 - left, bottom])
            boxes = tf.where(turns[:, None, None] > turn, turned, boxes)
        moved[name] = boxes
    return moved


def cropped(batch: Batch, axis: int, starts: tf.Tensor, window: Any, side: Any) -> Batch:
    """Cut to `window` pixels of `side`, from `starts`. One that is left outside becomes −1."""
    moved = {}
    for name, boxes in boxes_of(batch).items():
        start, kept, whole = (tf.cast(x, tf.float32) for x in (starts, window, side))
        corners = tf.unstack(boxes, axis=-1)
        low, high = ((corners[i] * whole - start) / kept for i in (axis - 1, axis + 1))
        corners[axis - 1], corners[axis + 1] = tf.maximum(low, 0), tf.minimum(high, 1)
        moved[name] = _unless((high <= 0) | (low >= 1), corners)
    return moved
