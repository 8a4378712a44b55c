"""The augmentation explorer."""

from dataclasses import replace
from functools import partial
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from tfrkit import augment, samples
from tfrkit._tensorflow import tf
from tfrkit.errors import Error
from tfrkit.layouts import Layout
from tfrkit.loader.record_store import RecordStore
from tfrkit.records.paths import Source
from tfrkit.source import open_source
from tfrkit.views.examples import Examples
from tfrkit.views.geometry import overlay
from tfrkit.views.sheet import Sheet
from tfrkit.widgets.panel import SLIDER, Panel

_COUNT = 5


def augmentation_explorer(
    source: Source | None = None, layout: Layout | str | None = None
) -> Panel:
    """The first records before and after `augment.crop` and `augment.flip_rotate`.

    Without a source it shows the sample of low and high resolution pairs.
    """
    if source is None and layout is not None:
        raise Error("layout describes a source; the sample has its own.")
    source = samples.path("super_resolution") if source is None else source
    shards, layout, _ = open_source(source, layout)
    before = Examples(RecordStore(shards, layout, _COUNT).fetch(), layout, _COUNT)
    crops = [("none", 1), ("3/4", 0.75), ("1/2", 0.5), ("1/4", 0.25)]
    controls = {
        "flip": ipywidgets.Checkbox(True, description="Flip", layout={"width": "160px"}),
        "turn": ipywidgets.Checkbox(True, description="Rotate", layout={"width": "160px"}),
        "crop": ipywidgets.SelectionSlider(options=crops, description="Crop", **SLIDER),
        "seed": ipywidgets.IntSlider(0, 0, 99, description="Seed", **SLIDER),
    }
    return Panel(controls, partial(_draw, before))


def _draw(before: Examples, flip: bool, turn: bool, crop: float, seed: int) -> Figure:
    features = before.layout.pictures
    changed: dict[str, list[Any]] = {feature.name: [] for feature in features}
    step = 1 if before.layout.of_any_size else before.count  # A batch has one size.
    for index in range(0, before.count, step):
        batch = {f.name: np.stack(before.stored(f)[index : index + step]) for f in features}
        draw = tf.constant([seed, index])
        if crop < 1:
            batch = augment.crop(batch, draw, size=_crop_size(batch, crop))
        for name, pictures in augment.flip_rotate(batch, draw, flip=flip, rotate=turn).items():
            changed[name].extend(pictures.numpy())
    after = Examples(changed, before.layout, before.count)
    largest = max(features, key=lambda feature: before.stored(feature)[0][..., 0].size)
    stored = before.rows(largest)[0]
    rows = [replace(stored, name=[stored.name[0], "as stored"])]
    rows += [row for feature in features for row in after.rows(feature)]
    notes = before.notes
    if found := overlay(after):
        rows.append(found[0])
        notes.append(found[1])
    return Sheet(f"Before and after augmentation, seed {seed}", rows, *notes)


def _crop_size(batch: dict[str, Any], share: float) -> tuple[int, int]:
    """About `share` of each side, in whole pixels of the coarsest image."""
    sides = [sorted(pictures.shape[axis] for pictures in batch.values()) for axis in (1, 2)]
    height, width = (max(round(n[0] * share), 1) * (n[-1] // n[0]) for n in sides)
    return height, width
