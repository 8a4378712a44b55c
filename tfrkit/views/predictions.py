"""A model's predictions, each beside its target."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tfrkit._util.errors import Error, one_of, times
from tfrkit.layouts import Image, Mask
from tfrkit.views.canvas import BLUE, RED
from tfrkit.views.examples import Examples, text
from tfrkit.views.masks import coloured
from tfrkit.views.pairs import psnr
from tfrkit.views.sheet import Sheet, SheetRow


def draw_predictions(examples: Examples, predictions: Any) -> Figure:
    """`predictions` is an array, or a dict of them named like their targets in the batch."""
    if not isinstance(predictions, Mapping):
        predictions = {_target_of(examples, np.asarray(predictions)): predictions}
    pictures = {picture.name: picture for picture in examples.layout.pictures}
    predicted: dict[str, np.ndarray] = {}
    for name, values in predictions.items():
        one_of("The target of a prediction", name, [*pictures, *examples.scalars])
        predicted[name] = values = np.asarray(values)
        if values.shape[:1] != (examples.total,) or values.dtype.kind not in "biuf":
            raise Error(
                f"predictions must be numbers for each of the batch's {examples.total:,} examples, "
                f"not {times(values.shape)}.",
                cure="Pass model(inputs).",
            )

    rows, notes = [], []
    for name, picture in pictures.items():
        if name not in predicted:
            rows += examples.rows(picture)
        elif isinstance(picture, Mask):
            rows += _mask_rows(examples, picture, predicted[name])
        elif isinstance(picture, Image):
            rows += _image_rows(examples, picture, predicted[name])
    if not rows[0].captions:
        rows[0] = replace(rows[0], captions=examples.captions())
    for name in examples.scalars.keys() & predicted.keys():
        rows[0], note = _with_labels(examples, rows[0], name, predicted[name])
        notes.append(note)
    return Sheet(examples.title or "Predictions and targets", rows, *notes, *examples.notes)


def _target_of(examples: Examples, values: np.ndarray) -> str:
    if values.ndim <= 2 and examples.label:
        return examples.label
    if values.ndim > 2:  # The input comes first in a layout, so try the others before it.
        for picture in [*examples.masks, *reversed(examples.images)]:
            shape = examples.stored(picture)[0].shape
            has_its_size = values.shape[1:3] == shape[:2]
            if values.shape[1:] == shape or (picture.holds_classes and has_its_size):
                return picture.name
    cause = f"predictions of {times(values.shape)} fit no label, image or mask of the batch."
    raise Error(cause, cure='Pass class scores, images or masks, or name one: {"label": scores}.')


def _classes(values: np.ndarray) -> np.ndarray:
    """From a last axis of scores, of one probability or logit, or of one class number."""
    if values.shape[-1] > 1:
        return values.argmax(axis=-1)
    values = values[..., 0]
    if values.dtype.kind != "f" or (values == np.rint(values)).all():
        return values.astype(np.int64)
    are_probabilities = values.min() >= 0 and values.max() <= 1
    return (values > (0.5 if are_probabilities else 0)).astype(np.int64)


def _with_labels(
    examples: Examples, row: SheetRow, name: str, values: np.ndarray
) -> tuple[SheetRow, str]:
    targets, values = examples.scalars[name], values.reshape(examples.total, -1)
    if targets.dtype.kind not in "biuf":
        raise Error(f'"{name}" is text, so no prediction can be compared with it.')
    is_one_of_two = set(targets.tolist()) <= {0, 1}
    is_one_float = values.shape[1] == 1 and values.dtype.kind == "f"
    if is_one_float and not is_one_of_two and (values % 1).any():
        captions = [
            [f"target {text(a)}", f"predicted {b:.3g}"]
            for a, b in zip(targets, values[:, 0], strict=True)
        ]
        error = np.abs(values[:, 0] - targets).mean()
        return replace(row, captions=captions), f"Mean absolute error in the batch: {error:.3g}."
    found = _classes(values)
    right = found == targets
    captions = [
        [examples.class_name(a), f"→ {examples.class_name(b)}"]
        for a, b in zip(targets, found, strict=True)
    ]
    frames = [BLUE if is_right else RED for is_right in right[: examples.count]]
    note = f"Target → prediction. Blue is correct: {right.sum():,} of {len(right):,} in the batch."
    return replace(row, captions=captions, frames=frames), note


def _require_shape(name: str, found: tuple[int, ...], target: tuple[int, ...]) -> None:
    if found != target:
        cause = f'A prediction of "{name}" is {times(found)}, but its target is {times(target)}.'
        raise Error(cause, cure="Give them one size.")


def _image_rows(examples: Examples, image: Image, values: np.ndarray) -> list[SheetRow]:
    _require_shape(image.name, values.shape[1:], examples.stored(image)[0].shape)
    found = [examples.picture(image, i, values[i]) for i in range(examples.count)]
    scores = [[psnr(a - b)] for a, b in zip(found, examples.shown(image), strict=True)]
    predicted = [
        replace(row, name=[row.name[0], "predicted"]) for row in examples.rows(image, found)
    ]
    return [replace(predicted[0], captions=scores), *predicted[1:], *examples.rows(image)]


def _mask_rows(examples: Examples, mask: Mask, values: np.ndarray) -> list[SheetRow]:
    classes = _classes(values[..., None] if values.ndim == 3 else values)[..., None]
    _require_shape(mask.name, classes.shape[1:], examples.stored(mask)[0].shape)
    found = [examples.picture(mask, i, classes[i]) for i in range(examples.count)]
    targets = examples.shown(mask)
    scores = [[f"{np.mean(a == b):.0%} correct"] for a, b in zip(found, targets, strict=True)]
    return [
        SheetRow([mask.name, "predicted"], coloured(found), scores),
        SheetRow([mask.name, "target"], coloured(targets)),
    ]
