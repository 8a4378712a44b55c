"""What a batch's entries are, and whether a step can carry each of them along.

A batch is only names and shapes. Inside `load`, the steps also see its layout.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tfrkit._tensorflow import Batch, tf
from tfrkit.augment.boxes import boxes_of
from tfrkit.augment.steps import float_images, images_of
from tfrkit.errors import Error, listing, warn
from tfrkit.layouts import Feature, Layout, meanings

_layout: ContextVar[Layout | None] = ContextVar("layout", default=None)
_value_range: ContextVar[tuple[float, float] | None] = ContextVar("value_range", default=None)


@contextmanager
def described_by(layout: Layout, value_range: tuple[float, float] | str | None) -> Iterator[None]:
    """Tell the steps that are traced inside what their batches hold."""
    layout_token = _layout.set(layout)
    range_token = _value_range.set(None if isinstance(value_range, str) else value_range)
    try:
        yield
    finally:
        _layout.reset(layout_token)
        _value_range.reset(range_token)


def loaded_range() -> tuple[float, float] | None:
    """Return the `value_range` that was passed to the `load` which runs this step, if any."""
    return _value_range.get()


def _feature(name: str) -> Feature | None:
    layout = _layout.get()
    for feature in layout.features if layout else ():
        if feature.name == name:
            return feature
    return None


def _spellings(name: str) -> list[str]:
    """Return an entry's name in the batch and, if it is known, its key in the record."""
    feature = _feature(name)
    return [name, feature.key] if feature else [name]


def has_planes(name: str, images: tf.Tensor) -> bool:
    """Return whether the channels of this entry are separate grey images."""
    return len(getattr(_feature(name), "planes", ())) == images.shape[3]


def check_moving(batch: Batch, step: str) -> None:
    """Refuse, or warn of, entries that would no longer fit their image once `step` has moved it."""
    images = images_of(batch)
    boxes = boxes_of(batch)
    sizes = [tuple(x.shape[1:3]) for x in images.values()]
    numbers = {}
    for name, values in batch.items():
        if name in images or name in boxes or tf.as_dtype(values.dtype) == tf.string:
            continue
        is_flat_image = len(values.shape) == 3 and tuple(values.shape[1:]) in sizes
        is_stack = len(values.shape) == 5 and tuple(values.shape[2:4]) in sizes
        if is_flat_image or is_stack:
            raise Error(
                f'{step} would leave "{name}" behind, which has the size of an image.',
                cure="Give it the shape (count, height, width, channels).",
            )
        numbers[name] = _spellings(name), len(values.shape) == 1
    meanings.check_places(numbers, step)
    for name in images:
        if any(map(meanings.holds_directions, _spellings(name))):
            warn(f'{step} moves the pixels of "{name}", but does not turn the vectors in them.')


def check_recolouring(batch: Batch, step: str) -> None:
    """Warn of float images beside the photos, such as depth maps, which `step` changes too."""
    images = list(float_images(batch, step))
    others = [x for x in images if any(map(meanings.holds_measurements, _spellings(x)))]
    if others and others != images:
        warn(
            f"{step} changes the values of {listing(others)} along with those of the photos. If "
            "that is wrong, call it from a step of your own, on the photos alone."
        )


def check_blending(batch: Batch, label: str) -> None:
    """Warn of the annotations that mixup keeps for only one of the two images."""
    floats = float_images(batch, "mixup")
    kept = [name for name in images_of(batch) if name not in floats and name != label]
    kept += boxes_of(batch)
    for name, values in batch.items():
        if any(meanings.holds_keypoints(x, len(values.shape) == 1) for x in _spellings(name)):
            kept.append(name)
    if kept:
        warn(f"mixup blends two images, but keeps {listing(kept)} of the stronger one only.")
