"""The augmentation explorer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from tfrkit import augment, samples
from tfrkit._load.loader.record_store import RecordStore
from tfrkit._load.source import open_source
from tfrkit._records.paths import Source
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import tf
from tfrkit.layouts import Layout
from tfrkit.views.examples import Examples
from tfrkit.views.geometry import overlay
from tfrkit.views.sheet import Sheet
from tfrkit.widgets.panel import ROOM, Panel, checkbox, slider

_COUNT, _SEEDS_APART = 6, 100
_Images = dict[str, list[np.ndarray]]


def augmentation_explorer(
    source: Source | None = None, layout: Layout | str | None = None
) -> Panel:
    """The first records before and after `augment.crop` and `augment.flip_rotate`.

    Misalign shows the classic bug: each image of a pair gets its own random choice. Without a
    source it shows the sample of low and high resolution pairs.
    """
    if source is None and layout is not None:
        raise Error("layout describes a source; the sample has its own.")
    source = samples.path("super_resolution") if source is None else source
    shards, layout, _ = open_source(source, layout)
    before = Examples(RecordStore(shards, layout, _COUNT).fetch(), layout, _COUNT)
    crops = [("none", 1), ("3/4", 0.75), ("1/2", 0.5), ("1/4", 0.25)]
    controls = {
        "flip": checkbox("Flip", True),
        "turn": checkbox("Rotate", True),
        "misalign": checkbox("Misalign", False),
        "crop": ipywidgets.SelectionSlider(options=crops, description="Crop", **slider(240, 40)),
        "seed": ipywidgets.IntSlider(0, 0, 99, description="Seed", **slider(280, 40)),
    }
    controls["misalign"].disabled = overlay(before) is None
    return Panel(controls, partial(_draw, before))


def _draw(
    before: Examples, flip: bool, turn: bool, misalign: bool, crop: float, seed: int
) -> Figure:
    features = before.layout.pictures

    def augmented(side: int) -> _Images:
        return _augmented(before, flip, turn, crop, seed + side * _SEEDS_APART)

    changed = _misaligned(before, augmented) if misalign else augmented(0)
    after = Examples(changed, before.layout, before.count)
    largest = max(features, key=lambda feature: before.stored(feature)[0][..., 0].size)
    stored = before.rows(largest)[0]
    rows = [replace(stored, name=[stored.name[0], "as stored"])]
    rows += [row for feature in features for row in after.rows(feature)]
    title, notes = "Before and after augmentation", before.notes
    if found := overlay(after):
        rows.append(found[0])
        notes.append(found[1])
        title = "One random choice per " + ("image" if misalign else "pair")
    return Sheet(f"{title}, seed {seed}", rows, *notes, room=ROOM)


def _augmented(before: Examples, flip: bool, turn: bool, crop: float, seed: int) -> _Images:
    features = before.layout.pictures
    changed: _Images = {feature.name: [] for feature in features}
    step = 1 if before.layout.of_any_size else before.count  # A batch has one size.
    for index in range(0, before.count, step):
        batch = {f.name: np.stack(before.stored(f)[index : index + step]) for f in features}
        draw = tf.constant([seed, index])
        if crop < 1:
            batch = augment.crop(batch, draw, size=_crop_size(batch, crop))
        for name, images in augment.flip_rotate(batch, draw, flip=flip, rotate=turn).items():
            changed[name].extend(images.numpy())
    return changed


def _misaligned(before: Examples, augmented: Callable[[int], _Images]) -> _Images:
    """The bug: each image of an example, or each plane of its only image, has its own seed."""
    first, *others = features = before.layout.pictures
    if others:
        return {f.name: augmented(side)[f.name] for side, f in enumerate(features)}
    channels = before.stored(first)[0].shape[2]
    sides = [augmented(side)[first.name] for side in range(channels)]
    images = [
        np.stack([image[..., side] for side, image in enumerate(versions)], axis=-1)
        for versions in zip(*sides, strict=True)
    ]
    return {first.name: images}


def _crop_size(batch: dict[str, Any], share: float) -> tuple[int, int]:
    """About `share` of each side, in whole pixels of the coarsest image."""
    sides = [sorted(pictures.shape[axis] for pictures in batch.values()) for axis in (1, 2)]
    height, width = (max(round(n[0] * share), 1) * (n[-1] // n[0]) for n in sides)
    return height, width
