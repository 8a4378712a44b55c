"""The rules, and what one reports."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_CORRECTNESS = (
    "empty_dataset",
    "misaligned_zip",
    "misaligned_target",
    "misaligned_labels",
    "swapped_label_weights",
    "blended_mask",
    "empty_labels",
    "scaled_twice",
    "blank_images",
    "scrambled_images",
    "wrapped_pixels",
    "split_after_reshuffle",
    "validation_overlap",
    "validation_scaling",
    "validation_classes",
    "augmented_validation",
    "shuffled_validation",
    "dropped_validation",
    "repeat_before_shuffle",
    "shuffle_after_batch",
    "small_shuffle_buffer",
    "no_shuffle",
    "fixed_order",
    "cache_after_random",
    "frozen_augmentation",
    "one_draw_per_batch",
    "identical_views",
    "lost_examples",
)
_MEMORY = ("cache_after_repeat", "large_cache", "large_shuffle_buffer")
_SPEED = (
    "python_in_map",
    "serial_map",
    "map_before_batch",
    "serial_shards",
    "no_prefetch",
    "no_cache",
)
KINDS = {
    **dict.fromkeys(_CORRECTNESS, "correctness"),
    **dict.fromkeys(_MEMORY, "memory"),
    **dict.fromkeys(_SPEED, "speed"),
}
"""In the order in which findings are listed."""


class ImageStrip(NamedTuple):
    """A row of images in a picture."""

    name: str
    images: Sequence[np.ndarray]
    captions: Sequence[Sequence[str]] = ()
    scale: tuple[float, float] | None = None
    """The values to draw as black and white. By default, the row's lowest and highest."""


class Illustration(NamedTuple):
    title: str
    strips: Sequence[ImageStrip]


class Finding(NamedTuple):
    rule: str
    stage: int
    message: str
    fix: str
    """The corrected calls."""
    speed_up: float = math.nan
    picture: Illustration | None = None


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} kB"
