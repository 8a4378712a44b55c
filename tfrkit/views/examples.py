"""A batch made ready to draw: checked, in NumPy, with the value range undone."""

import math
import numbers
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from tfrkit._util.errors import Error, listing, printable, times, whole_number
from tfrkit.layouts import Boxes, Image, Layout, Mask, Picture, Scalar, Values, meanings
from tfrkit.layouts.layout import require_layout
from tfrkit.views import pixels
from tfrkit.views.plain_batches import are_one_hot, with_layout
from tfrkit.views.sheet import Box, SheetRow

ClassNames = Sequence[str] | Mapping[Any, str] | None
_MOST_CHANNELS, _MOST_CAPTIONS, _LINE = 8, 3, 16
_LINE_OF_A_PATH = 12
"""A longer path is shown without its folders."""


class Examples:
    """The first `count` examples are for drawing; figures about the batch take them all."""

    def __init__(
        self,
        batch: Any,
        layout: Layout | None,
        count: int,
        *,
        title: str | None = None,
        class_names: ClassNames = None,
        zoom: float = 1,
        headings: Sequence[str] = (),
        room: int | None = None,
    ) -> None:
        if hasattr(batch, "layout"):
            with closing(iter(batch)) as batches:
                batch, layout = next(batches), layout or batch.layout
        self._notes: list[str] = []
        if layout is None:
            batch, layout, self._notes = with_layout(batch)
        layout = require_layout(layout)
        self.layout: Layout = layout
        if not layout.pictures:
            cause = f"The layout {layout.name!r} has no image to draw."
            raise Error(cause, cure="Add one to it.")
        if not isinstance(batch, Mapping) or any(p.name not in batch for p in layout.pictures):
            raise Error(
                f"A view draws one batch that holds {listing(p.name for p in layout.pictures)}.",
                cure="Take one with next(iter(batches)), and pass the layout that it was read "
                "with.",
            )
        if isinstance(zoom, bool) or not isinstance(zoom, numbers.Real) or not 1 <= zoom < math.inf:
            raise Error(f"zoom must be a number, 1 or more, not {zoom!r}.")
        self.images: list[Image] = [p for p in layout.pictures if isinstance(p, Image)]
        self.masks: list[Mask] = [p for p in layout.pictures if isinstance(p, Mask)]
        self._values: dict[str, list[np.ndarray]] = {
            p.name: as_pictures(p.name, batch[p.name]) for p in layout.pictures
        }
        self.scalars: dict[str, np.ndarray] = {}
        self._boxes: dict[str, np.ndarray] = {}
        for f in (f for f in layout.outputs if f.name in batch):
            is_label_list = isinstance(f, Values) and f.name == "label"
            if isinstance(f, Scalar) or (is_label_list and are_one_hot(np.asarray(batch[f.name]))):
                self.scalars[f.name] = _one_each(np.asarray(batch[f.name]))
            if isinstance(f, Boxes) or f.name in ("box_labels", "box_names"):
                self._boxes[f.name] = np.asarray(batch[f.name])
        entries = self._values | self.scalars | self._boxes
        lengths = {name: len(x) for name, x in entries.items()}
        if len(set(lengths.values())) > 1:
            cause = f"The batch's entries differ in length: {lengths}."
            raise Error(cause, cure="Slice them all to the same length.")
        self.total: int = max(lengths.values())
        self.count: int = min(whole_number("count", count), self.total)
        self.title: str | None = title
        self.room: int | None = room
        """The height in pixels that a widget has for the rows of images."""
        self._zoom: float = float(zoom)
        self._headings: Sequence[str] = headings
        self._names: dict[Any, str] = names_by_class(class_names) or layout.class_names
        self._ends: dict[str, tuple[float, float]] = {
            f.name: self._black_and_white(f) for f in self.images
        }

    def stored(self, feature: Picture) -> list[np.ndarray]:
        """Every example's image, as it is in the batch."""
        return self._values[feature.name]

    def picture(self, feature: Picture, index: int, values: np.ndarray | None = None) -> np.ndarray:
        """From 0 to 1, or class numbers for a mask. `values` stand in for the example's own."""
        values = self._values[feature.name][index] if values is None else values
        coarsest = min(pictures[index].shape[:2] for pictures in self._values.values())
        values = pixels.middle(values, self._zoom, coarsest)
        if isinstance(feature, Image):
            return pixels.in_range(values, self._ends[feature.name])
        return values

    def _black_and_white(self, feature: Image) -> tuple[float, float]:
        """Floats and wide integers may hold anything, such as a satellite's counts."""
        pictures = self.stored(feature)[: self.count]
        if feature.dtype == "uint8" or pixels.share_outside(pictures, feature.value_range) < 0.05:
            return feature.value_range
        values = np.concatenate([x[np.isfinite(x)] for x in pictures])
        if not values.size or values.min() == values.max():
            return feature.value_range
        return float(values.min()), float(values.max())

    @property
    def has_boxes(self) -> bool:
        return any((x != -1).any() for name, x in self._boxes.items() if name.endswith("boxes"))

    def boxes(self, feature: Picture, index: int) -> list[Box]:
        """One example's boxes, as fractions of the part of the image that is shown."""
        whole, shown = self.stored(feature)[index], self.picture(feature, index)
        zoom = np.divide(whole.shape[:2], shown.shape[:2])
        lists = [self._boxes[n][index] for n in ("box_names", "box_labels") if n in self._boxes]
        found = []
        for name in (name for name in self._boxes if name.endswith("boxes")):
            rows = self._boxes[name][index]
            for row in np.flatnonzero(rows[:, 2] != -1):
                box = rows[row]
                corners = np.nan_to_num(np.clip((box - 0.5) * np.tile(zoom, 2) + 0.5, 0, 1))
                values = [x[row] for x in lists if name == "boxes" and row < len(x)]
                words = [self.class_name(x) for x in values if text(x) not in ("", "-1")]
                is_sound = (box[2:] > box[:2]).all() and np.abs(box - 0.5).max() < 0.52
                found.append(Box._make([*corners, words[0] if words else "", not is_sound]))
        return found

    def shown(self, feature: Picture) -> list[np.ndarray]:
        return [self.picture(feature, index) for index in range(self.count)]

    def rows(self, feature: Picture, pictures: list[np.ndarray] | None = None) -> list[SheetRow]:
        """A row for a colour image, or one for each channel of any other."""
        boxes = []
        if self.has_boxes and not pictures:  # Other images are not where the boxes lie.
            boxes = [self.boxes(feature, index) for index in range(self.count)]
        pictures = pictures or self.shown(feature)
        size = pixels.size_text(self.stored(feature)[: self.count])
        sizes = ["resized to", size] if feature.resize and not feature.is_window else [size]
        channels = pictures[0].shape[2]
        planes = feature.planes if isinstance(feature, Image) else ()
        if isinstance(feature, Image) and channels in (3, 4) and not planes:
            return [SheetRow([feature.name, *sizes], pictures, boxes=boxes)]
        numbered = [f"{feature.name} {channel}" for channel in range(channels)]
        names = planes if len(planes) == channels else numbered if channels > 1 else [feature.name]
        style: dict[str, Any] = {"boxes": boxes}
        if isinstance(feature, Mask):
            ends = min(x.min() for x in pictures), max(x.max() for x in pictures)
            style["style"] = {"cmap": "viridis", "vmin": ends[0], "vmax": ends[1]}
        return [
            SheetRow([name, *sizes], [picture[..., channel] for picture in pictures], **style)
            for channel, name in enumerate(names[:_MOST_CHANNELS])
        ]

    def captions(self, marks: Sequence[str] = ()) -> list[list[str]]:
        """Lines for each example: its heading, then `marks` or else its scalars."""
        columns = [self._headings] if self._headings else []
        if marks:
            columns.append(marks)
        else:
            for name in sorted(self.scalars, key=lambda name: name != self.label)[:_MOST_CAPTIONS]:
                names = self._names if name == self.label else {}
                values = self.scalars[name][: self.count]
                columns.append([names.get(value) or _caption(name, value) for value in values])
        return [
            [line for column in columns for line in _wrapped(column[index], is_text=not marks)]
            for index in range(self.count)
        ]

    @property
    def label(self) -> str | None:
        feature = self.layout.label
        name = "label" if "label" in self.scalars or not feature else feature.name
        return name if name in self.scalars else None

    def class_name(self, value: Any) -> str:
        return self._names.get(value) or text(value)

    @property
    def notes(self) -> list[str]:
        """What the images do not show."""
        notes = [f"The centre of each image, magnified {self._zoom:g}×."] if self._zoom > 1 else []
        for feature in self.layout.pictures:
            pictures = self.stored(feature)[: self.count]
            if (channels := pictures[0].shape[2]) > _MOST_CHANNELS:
                notes.append(f"{feature.name}: the first {_MOST_CHANNELS} of {channels} channels.")
            if isinstance(feature, Image):
                notes += clipping_note(feature.name, pictures, self._ends[feature.name])
        if stretched := [f.name for f in self.images if self._ends[f.name] != f.value_range]:
            names = ", ".join(stretched)
            notes.append(f"Contrast is stretched from minimum to maximum: {names}.")
        return notes + self._notes


def _caption(key: str, value: Any) -> str:
    """Return a value after its key. A file's name needs the room, so it comes alone."""
    if not (meanings.holds_a_file_name(key) and isinstance(value, bytes | str)):
        return f"{key.rpartition('/')[2]} {text(value)}"
    path = text(value)
    return path if len(path) <= _LINE_OF_A_PATH else path.rpartition("/")[2]


def _wrapped(caption: str, is_text: bool) -> list[str]:
    """A sentence gets a few lines. Names and numbers stay on one."""
    if not is_text or len(caption) <= _LINE or caption.count(" ") < 2:
        return [caption]
    return textwrap.wrap(printable(caption), _LINE, max_lines=4, placeholder=" …")


def _one_each(values: np.ndarray) -> np.ndarray:
    """Of one-hot or blended labels, the class that dominates."""
    return values.argmax(axis=1) if values.ndim == 2 and values.shape[1] > 1 else values.reshape(-1)


def as_pictures(name: str, values: Any) -> list[np.ndarray]:
    """A batch of images, or a list of images of any sizes, as a list of arrays."""
    if not isinstance(values, list | tuple):
        values = np.asarray(values)
        if values.ndim != 4:
            raise Error(
                f'"{name}" is {times(values.shape) or "one value"}, not a batch of images '
                "(count, height, width, channels).",
                cure="For one image, pass [image].",
            )
    pictures = list(map(np.asarray, values))
    if not pictures or any(
        x.ndim != 3 or not x.size or x.dtype.kind in "OSU" or x.shape[2] != pictures[0].shape[2]
        for x in pictures
    ):
        raise Error(
            f'"{name}" must hold at least one image, each of numbers (height, width, channels) '
            f"with the same channels, not {listing((times(x.shape) for x in pictures), 3)}."
        )
    return pictures


def clipping_note(name: str, pictures: list[np.ndarray], ends: tuple[float, float]) -> list[str]:
    if share := pixels.share_outside(pictures, ends):
        return [
            f"{name}: {share * 100:.3g}% of values are not between {ends[0]:.3g} and "
            f"{ends[1]:.3g}, and are clipped here."
        ]
    return []


def names_by_class(class_names: ClassNames) -> dict[Any, str]:
    if class_names is None:
        return {}
    if isinstance(class_names, Mapping):
        return {value: text(name) for value, name in class_names.items()}
    if not isinstance(class_names, list | tuple | np.ndarray):
        raise Error(f"class_names must be a list or a dict of names, not {class_names!r}.")
    return dict(enumerate(map(text, class_names)))


def text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        is_whole = float(value).is_integer() and abs(float(value)) < 1e15
        return str(int(value)) if is_whole else f"{value:.4g}"
    return str(value)
