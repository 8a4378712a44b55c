"""The rules, and what one reports."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from tfrkit._graphs.stage import Stage

_CORRECTNESS = (
    "empty_dataset",
    "misaligned_zip",
    "misaligned_target",
    "misaligned_labels",
    "split_after_reshuffle",
    "validation_overlap",
    "swapped_label_weights",
    "blended_mask",
    "empty_labels",
    "scaled_twice",
    "blank_images",
    "scrambled_images",
    "wrapped_pixels",
    "validation_scaling",
    "validation_classes",
    "identical_views",
    "cache_after_random",
    "frozen_augmentation",
    "no_shuffle",
    "small_shuffle_buffer",
    "shuffle_after_batch",
    "fixed_order",
    "augmented_validation",
    "one_draw_per_batch",
    "shuffled_validation",
    "lost_examples",
    "dropped_validation",
    "repeat_before_shuffle",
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
"""In the order in which findings are listed: the worst first."""
OF_PIXEL_RANGES = {"blank_images", "scaled_twice", "validation_scaling"}
SHOWN = 5
"""The most images in a row of an illustration."""

Fix: TypeAlias = Callable[[Stage, bool], Stage]
"""Given a pipeline and whether it is the validation data, it returns the corrected pipeline."""


@dataclass
class Illustration:
    title: str
    rows: Mapping[str, Sequence[np.ndarray]]
    scales: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The values to draw as black and white. By default, a row's lowest and highest."""
    captions: Sequence[Sequence[str]] = ()

    def __post_init__(self) -> None:
        self.rows = {name: images[:SHOWN] for name, images in self.rows.items()}


@dataclass(eq=False)
class Finding:
    """A mistake, a question, or a way to gain speed."""

    rule: str
    stage: Stage
    message: str
    """What was seen, in numbers, and what follows from it."""
    advice: str
    """What to do about it, as a sentence."""
    fixes: Sequence[Fix] = ()
    """The edits that may correct it, to be tried in this order."""
    is_question: bool = False
    """Whether it may be intended."""
    picture: Illustration | None = None
    speed_up: float = math.nan


class Sound(str):
    """What an experiment saw when it found no mistake, in words that claim no more."""


Outcomes: TypeAlias = Iterator[Finding | Sound]
"""What an experiment reports. One that does not apply to the pipeline reports nothing."""


def on_both(edit: Callable[..., Stage], *arguments: object, **keywords: object) -> Fix:
    """Return a fix that calls `edit(root, ...)`, whichever dataset the root is."""
    return lambda root, is_validation: edit(root, *arguments, **keywords)


def on_training(edit: Callable[..., Stage], *arguments: object) -> Fix:
    """The same, for a fix that leaves the validation data as it is."""
    return lambda root, is_validation: root if is_validation else edit(root, *arguments)


def on_validation(edit: Callable[..., Stage], *arguments: object, **keywords: object) -> Fix:
    return lambda root, is_validation: edit(root, *arguments, **keywords) if is_validation else root


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} kB"
