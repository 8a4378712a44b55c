"""Finding boxes, labels and masks that can be read but are wrong."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfrkit._records.example import Record, values_of
from tfrkit._records.problems import Place, Problems
from tfrkit._util.errors import about_key, counted, times
from tfrkit.layouts import image_files
from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.images import Mask, Picture
from tfrkit.layouts.layout import Layout

_ROUNDING = 1e-3
"""A box may be this far past the edge without a word."""
_SLIGHTLY = 0.02
"""A box may be this far past the edge with only a warning."""
_ORDER = "Check the order of the corners, and that none is a width or a height."
_CLIP = "Clip it, or check the size that it was scaled by."
_WHITES = (255, 65535)
PIXELS_ABOVE = 2
"""A larger corner is in pixels, not a fraction that overshoots."""


class Fault(NamedTuple):
    kind: str
    key: str
    severity: str
    cause: str
    cure: str
    boxes: Sequence[int] = ()
    """The rows to mark, or the images of a list."""


def box_faults(boxes: Boxes, record: Record) -> Iterator[Fault]:
    """Yield the faults of a record's boxes. Each box has one at most, so a cause shows once."""
    stored = boxes.stored_rows(record)
    if not len(stored):
        return
    with np.errstate(all="ignore"):
        rows = stored / np.tile(boxes.size_in(record), 2)
        sizes = rows[:, 2:] - rows[:, :2]
        past = np.maximum(-rows, rows - 1).max(axis=1)
    units = "Store all boxes in one unit. For pixels, give Boxes pixels_of=."
    is_in_pixels = boxes.pixels_of is not None
    like_fractions = (stored <= 1).all(axis=1) & (stored != np.rint(stored)).any(axis=1)
    tests = [
        ("not finite", ~np.isfinite(rows).all(axis=1), "is not finite", "Remove it."),
        ("inverted", (sizes < 0).any(axis=1), "has a minimum above its maximum", _ORDER),
        (
            "pixels",
            (rows[:, 2:] > PIXELS_ABOVE).all(axis=1) & (not is_in_pixels),
            "looks like pixels, not fractions from 0 to 1",
            units,
        ),
        ("fractions", like_fractions & is_in_pixels, "looks like fractions, not pixels", units),
        ("outside", past > _SLIGHTLY, "reaches past the edge of the image", _CLIP),
        ("empty", (sizes == 0).any(axis=1), "has no area", "Remove it, with its label."),
        ("edge", past > _ROUNDING, "reaches slightly past the edge of the image", _CLIP),
    ]
    unreported = ~(stored == -1).all(axis=1)  # As a batch pads them.
    for kind, found, what, cure in tests:
        wrong = np.flatnonzero(found & unreported)
        if len(wrong):
            corners = ", ".join(
                f"{n} {x:.4g}" for n, x in zip(boxes.CORNERS, stored[wrong[0]], strict=True)
            )
            cause = f'box {wrong[0]} of "{boxes.key}" {what} ({corners}).'
            severity = "warning" if kind == "edge" else "error"
            yield Fault(kind, boxes.key, severity, cause, cure, wrong.tolist())
        unreported &= ~found


def count_fault(boxes: Boxes, key: str, record: Record) -> Iterator[Fault]:
    """Yield a fault unless `key` holds one entry for each box."""
    rows = boxes.stored_rows(record)
    count = int((rows != -1).any(axis=1).sum())
    entries = len(values_of(record, key))
    if entries not in (count, len(rows)):
        there_are = "there is 1 box" if count == 1 else f"there are {count:,} boxes"
        cause = f'{there_are}, but "{key}" holds {counted(entries, "value")}.'
        cure = "Give each box its own, in the same order."
        yield Fault("count", key, "error", cause, cure, range(len(rows)))


def mask_fault(mask: Mask, layout: Layout, record: Record) -> Iterator[Fault]:
    images = [picture for picture in layout.pictures if not picture.holds_classes]
    sizes = [_size(image, record) for image in images]
    if not images:
        return
    size = _size(mask, record)
    if size in sizes:
        return
    cause = f'the mask "{mask.key}" is {times(size)}, but its image is {times(sizes[0])}.'
    (height, width), (full_height, full_width) = size, sizes[0]
    if abs(height * full_width - width * full_height) > max(full_height, full_width):
        cure = "Check that they belong together, and that neither was rotated."
        yield Fault("mask", mask.key, "error", cause, cure)
    elif layout.name == "inferred" or None in mask.known_shape:  # Or the layout asks for it.
        yield Fault("mask scale", mask.key, "warning", cause, "resize= brings both to one size.")


def grey_level_fault(key: str, values: Collection[int]) -> Fault | None:
    """Find masks that were drawn to be looked at, given all the values in them.

    White beside small numbers is something else: the usual mark for pixels to ignore.
    """
    greys = [value for value in values if value not in (0, *_WHITES)]
    is_smoothed = max(values, default=0) - 1 in values
    if max(values, default=0) not in _WHITES or (min(greys, default=255) < 16 and not is_smoothed):
        return None
    *lower, white = sorted(values)
    found = ", ".join(map(str, [*lower[:6], *(["…"] if lower[6:] else []), white]))
    cause = (
        f'the mask "{key}" holds {found}. These look like grey levels, but are delivered as class '
        "numbers, and a loss needs 0, 1, 2 and so on."
    )
    cure = 'Renumber them as you load, as under "Masks of 0 and 255" in docs/annotations.md.'
    return Fault("grey levels", key, "warning", cause, cure)


def _size(picture: Picture, record: Record) -> tuple[int, int]:
    if picture.storage.is_file:  # `size_in` would decode a mask.
        return image_files.size_of(record[picture.key].values[0])
    return picture.size_in(record)


def label_keys(layout: Layout, boxes: Boxes) -> list[str]:
    """Return the keys of the lists that hold a class for each box."""
    parent = re.sub(r"(?i)(^|/)(b?box(es)?|[^/]*\{\}[^/]*)(?=/|$)", "", boxes.key).strip("/")
    return [
        values.key
        for values in layout.lists_of(boxes)
        if re.search("label|class|category|names", f"{values.name} {values.key}".lower())
        and (values.name.startswith("box_") or values.key.startswith(parent))
        and "keypoint" not in values.key
    ]


class AnnotationCheck:
    """Gathers many records' faults. `box_lists` are further keys with an entry for each box."""

    def __init__(self, layout: Layout, box_lists: Sequence[str] = ()) -> None:
        self._layout = layout
        self._boxes = {x: [*label_keys(layout, x), *box_lists] for x in layout.boxes}
        self._masks = [picture for picture in layout.pictures if isinstance(picture, Mask)]
        self._problems: dict[str, Problems] = defaultdict(Problems)
        self._filled: Counter[str] = Counter()

    @property
    def is_needed(self) -> bool:
        return bool(self._boxes or self._masks)

    def add(self, place: Place, record: Record) -> list[Fault]:
        """Check a record, and return its faults. Raise `Error` if it cannot be read at all."""
        faults: list[Fault] = []
        for boxes, keys in self._boxes.items():
            boxes.check_keys(record)
            with about_key(boxes.key):
                boxes.check_values(record)
                faults += box_faults(boxes, record)
            for key in keys:
                self._filled[key] += len(values_of(record, key))
                faults += count_fault(boxes, key, record)
        if self._masks:
            for picture in self._layout.pictures:
                picture.check_keys(record)
            faults += (fault for x in self._masks for fault in mask_fault(x, self._layout, record))
        for fault in faults:
            self._problems[fault.key].add(
                (fault.kind, fault.key), fault.severity, place, fault.cause, fault.cure
            )
        return faults

    def is_unused(self, key: str) -> bool:
        """Return whether a list is always empty. Writers often keep such lists."""
        return key in self._filled and not self._filled[key]

    @property
    def problems(self) -> Problems:
        found = Problems()
        for key, problems in self._problems.items():
            if not self.is_unused(key):
                found.update(problems)
        found.join_alike("count")
        return found
