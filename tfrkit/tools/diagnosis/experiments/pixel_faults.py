"""The pixels that come out: are they in the wrong order, or have some wrapped around?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfrkit.tools.diagnosis.experiments.image_measures import range_of, thumbnail
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.miniature import first_map_where, maps_of, watch
from tfrkit.tools.diagnosis.rules import Finding, Illustration, Outcomes

_SMOOTHER, _LOOKED_AT = 0.75, 8
_JUMP, _STEADY, _LEAST_JUMPS, _LEAST_IMAGES = 0.85, 0.15, 8, 3


def _from_planes(image: np.ndarray) -> np.ndarray:
    height, width, channels = image.shape
    return np.moveaxis(image.reshape(channels, height, width), 0, -1)


def _from_pixels(image: np.ndarray) -> np.ndarray:
    """The image is a view of one with its channels first."""
    return np.moveaxis(image, -1, 0).reshape(image.shape)


def _from_other_rows(image: np.ndarray) -> np.ndarray:
    height, width, channels = image.shape
    return image.reshape(width, height, channels)


class _Order(NamedTuple):
    """Another order in which an image's values may have been stored."""

    read: Callable[[np.ndarray], np.ndarray]
    seen: str
    advice: str


_ORDERS = (
    _Order(
        _from_planes,
        "as one plane for each channel",
        "Reshape to (channels, height, width), and then transpose with [1, 2, 0].",
    ),
    _Order(
        _from_pixels,
        "with the channels last",
        "Reshape to (height, width, channels), and then transpose with [2, 0, 1].",
    ),
    _Order(
        _from_other_rows, "with height and width swapped", "Swap height and width in the reshape."
    ),
)


def _roughness(images: list[np.ndarray]) -> np.ndarray:
    """Return the mean difference between neighbouring pixels: down, and across."""
    differences = []
    for image in images:
        values = image.astype(np.float32)
        differences.append([np.abs(np.diff(values, axis=axis)).mean() for axis in (0, 1)])
    return np.mean(differences, axis=0)


def _are_smoother(order: _Order, after: list[np.ndarray], before: list[np.ndarray]) -> bool:
    # Rows of the wrong length leave most neighbours across as they were.
    limits = (_SMOOTHER, 1.02 if order.read is _from_other_rows else _SMOOTHER)
    return bool(np.all(_roughness(after) < _roughness(before) * limits))


def _read_again(lab: Lab, order: _Order) -> list[np.ndarray]:
    """Return the delivered images in the other order, or none if that is no smoother."""
    run = watch(lab, lab.train)
    images = run.images[:_LOOKED_AT]
    again = list(map(order.read, images))
    if _are_smoother(order, again, images):
        return again
    # After a crop or a flip it is too late, so the images are put in order where they are made.
    stored = run.stored[:_LOOKED_AT]
    if stored and _are_smoother(order, list(map(order.read, stored)), stored):
        again = watch(lab, lab.train, lambda x: order.read(x).copy()).images[:_LOOKED_AT]
        if _are_smoother(order, again, images):
            return again
    return []


def scrambled_pixels(lab: Lab) -> Outcomes:
    """Neighbours in a picture are alike. Only the right order makes them so in both directions."""
    images = watch(lab, lab.train).images[:_LOOKED_AT]
    if not images or not _are_finite(images):
        return
    image_rank = 4 if lab.is_batched(lab.train) else 3
    if all(values.ndim < image_rank for values in lab.first_element(lab.train).values()):
        return  # Without channels, it may be a list of patches, or the input of a dense layer.
    for order in _ORDERS:
        if again := _read_again(lab, order):
            message = (
                "The images are scrambled, as by a reshape to the wrong shape. Neighbouring pixels "
                f"differ by {_roughness(images).mean():.3g}, but by {_roughness(again).mean():.3g} "
                f"when the same values are read {order.seen}."
            )
            rows = {"delivered": images, "read again": again}
            picture = Illustration("The pixels are in the wrong order", rows)
            reshapes = [stage for stage in maps_of(lab.train) if "Reshape" in stage.ops]
            stage = reshapes[0] if reshapes else lab.line(lab.train)[-1]
            yield Finding("scrambled_images", stage, message, order.advice, picture=picture)
            return


def _are_finite(images: list[np.ndarray]) -> bool:
    return all(np.isfinite(image).all() for image in images)


def _with_jumps(images: list[np.ndarray]) -> list[np.ndarray]:
    """Return those in which one channel leaps from end to end of its range, and another stays."""
    whole_range = np.ptp(range_of(images))
    found = []
    for image in images:
        steps = np.abs(np.diff(thumbnail(image).astype(np.float32), axis=1)) / (whole_range or 1)
        jumps = (steps.max(axis=-1) > _JUMP) & (steps.min(axis=-1) < _STEADY)
        if jumps.sum() >= _LEAST_JUMPS:
            found.append(image)
    return found


def wrapped_pixels(lab: Lab) -> Outcomes:
    """Solarizing and some kinds of noise look the same, so this is only ever a question."""
    run = watch(lab, lab.train)
    images = run.images
    if lab.validation:
        name, plain = "validation", watch(lab, lab.validation).images
    else:
        name, plain = "stored", run.stored
    if not images or not plain or not _are_finite([*images, *plain]):
        return
    wrapped = _with_jumps(images)
    if len(wrapped) >= _LEAST_IMAGES and not _with_jumps(plain):
        message = (
            f"In {len(wrapped)} of {len(images)} training images, one channel leaps from its "
            f"highest values to its lowest between neighbours. It does in none of {len(plain)} "
            f"{name} images. Is a number added to uint8 pixels, so that 255 wraps around to 0?"
        )
        stage = first_map_where(lab, lab.train, _with_jumps)
        advice = "Change the pixels as floats, and clip them before a cast to uint8."
        picture = Illustration("Bright pixels have turned dark", {"": wrapped})
        yield Finding("wrapped_pixels", stage, message, advice, (), True, picture)
