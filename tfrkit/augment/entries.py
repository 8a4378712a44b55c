"""What a batch's entries are, and whether a step can carry each of them along.

A batch is only names and shapes. Inside `load`, the steps also see its layout.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from tfrkit._util.errors import Error, listing
from tfrkit._util.markup import literal
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment.boxes import boxes_of
from tfrkit.augment.steps import float_images, images_of
from tfrkit.layouts import Boxes, Feature, Layout, Values, meanings
from tfrkit.layouts.annotations import PIXELS_ABOVE, label_keys

Range = tuple[float, float]
_loaded: ContextVar[tuple[Sequence[Feature], Range]] = ContextVar("loaded", default=((), (0, 1)))


@contextmanager
def described_by(layout: Layout, value_range: Range | str | None) -> Iterator[None]:
    """Tell the steps that are traced inside what their batches hold."""
    asked = value_range if isinstance(value_range, tuple) else (0, 1)
    token = _loaded.set((layout.features, asked))
    try:
        yield
    finally:
        _loaded.reset(token)


def range_of(images: tf.Tensor) -> Range:
    """Return the layout's range, unless a step of the user's own may have rescaled the images."""
    return getattr(images, "tfrkit_range", None) or _loaded.get()[1]


def _feature(name: str) -> Feature | None:
    return next((feature for feature in _loaded.get()[0] if feature.name == name), None)


def _key(name: str) -> str:
    return getattr(_feature(name), "key", name)


def _kind(name: str) -> str:
    return meanings.kind_of_image(name, _key(name))


def has_planes(name: str, images: tf.Tensor) -> bool:
    """Return whether the channels of this entry are separate grey images."""
    return len(getattr(_feature(name), "planes", ())) == images.shape[3]


def photos_of(batch: Batch, step: str) -> Batch:
    """Return the float images whose values are colours. Where none are, return all the floats."""
    images, floats = images_of(batch), float_images(batch, step)
    photos = [name for name in images if _kind(name) == "photo"]
    if chosen := {name: floats[name] for name in photos if name in floats}:
        return chosen
    unscaled = {name: images[name] for name in photos if images[name].dtype == tf.uint8}
    return float_images(unscaled, step) if unscaled else floats  # The first refuses them.


def labels_of(batch: Batch, boxes: str) -> dict[str, float | str]:
    """Return the lists that hold a class for each of these boxes, with their value for no box."""
    features, all_boxes = list[Feature](), boxes_of(batch)
    for name, values in batch.items():
        feature = _feature(name)
        if name in all_boxes:
            features.append(feature or Boxes(name, values.shape[1] or 1))
        elif len(values.shape) == 2 and isinstance(feature, Values | None):
            dtype = "string" if tf.as_dtype(values.dtype) == tf.string else "int64"
            features.append(feature or Values(name, values.shape[1] or 1, dtype))
    layout = Layout(features)
    keys = [key for x in layout.boxes if x.name == boxes for key in label_keys(layout, x)]
    return {x.name: x.filler for x in features if isinstance(x, Values) and x.key in keys}


def _places(batch: Batch) -> dict[str, str]:
    others = {*images_of(batch), *boxes_of(batch)}
    numbers = {
        name: (_key(name), len(values.shape) == 1)
        for name, values in batch.items()
        if name not in others and tf.as_dtype(values.dtype) != tf.string
    }
    return meanings.places_among(numbers)


def check_moving(batch: Batch, step: str, turns: bool) -> None:
    """Refuse the entries that would no longer fit their image once `step` has moved it."""
    images, all_boxes = images_of(batch), boxes_of(batch)
    sizes = [tuple(x.shape[1:3]) for x in images.values()]
    for name, values in batch.items():
        is_flat_image = len(values.shape) == 3 and tuple(values.shape[1:]) in sizes
        is_stack = len(values.shape) == 5 and tuple(values.shape[2:4]) in sizes
        if (is_flat_image or is_stack) and name not in all_boxes:
            raise Error(
                f'{step} would leave "{name}" behind, which has the size of an image.',
                cure="Give it the shape (count, height, width, channels).",
            )
    meanings.refuse(step, meanings.LEAVES_PLACES, _places(batch), meanings.BOXES_FOLLOW)
    vectors = {x: _key(x) for x in images if turns and _kind(x) in ("shifts", "directions")}
    meanings.refuse(step, "would move, but not turn, the vectors in", vectors)
    for name, boxes in all_boxes.items():
        if not _feature(name):  # A layout's boxes have been checked.
            message = f'{step}: "{name}" is in pixels. Divide it by the height and the width.'
            tf.debugging.assert_less_equal(boxes, tf.cast(PIXELS_ABOVE, boxes.dtype), message)


def check_blending(batch: Batch, label: str) -> None:
    """Refuse the annotations that mixup cannot blend."""
    floats = float_images(batch, "mixup")
    masks = [
        name
        for name in images_of(batch)
        if name not in floats or getattr(_feature(name), "is_never_blended", False)
    ]
    names = [x for x in (*masks, *boxes_of(batch), *_places(batch)) if x != label]
    if names := [name for name in names if not meanings.is_plain(name)]:
        raise Error(
            f"mixup blends two images, but cannot blend {listing(names)}.",
            cure="Put a step before it that leaves those out: lambda batch, seed: "
            f"{{name: x for name, x in batch.items() if name not in {literal(names)}}}",
        )
