"""Augmentation: functions `(batch, seed) -> batch`, for `load` or any `Dataset.map`.

Each example gets its own draw, and all of its images change alike. `seed` is a stateless seed: two
integers. Bind other arguments first, as in `functools.partial(crop, size=(48, 48))`.
"""

from tfrkit.augment.color import color_jitter, normalize
from tfrkit.augment.labels import mixup, one_hot
from tfrkit.augment.spatial import crop, flip_rotate
from tfrkit.augment.steps import Augmentation, chain  # noqa: F401

__all__ = ["chain", "color_jitter", "crop", "flip_rotate", "mixup", "normalize", "one_hot"]
