"""Checking that every feature still fits its image after `resize` and `resize_mode`."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from tfrkit._records.example import Record, values_of
from tfrkit._util.errors import Error
from tfrkit.layouts import meanings, packing
from tfrkit.layouts.annotations import PIXELS_ABOVE, label_keys
from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.features import Numbers, Scalar, Values
from tfrkit.layouts.images import Mask
from tfrkit.layouts.layout import Layout

FirstRecords = Callable[[], Iterable[Record]]


def check_resizing(layout: Layout, first_records: FirstRecords) -> None:
    """Refuse the features that would be left behind or cut."""
    resized = [picture for picture in layout.pictures if picture.resize]
    if not resized:
        return
    shifts = {x.name: x.key for x in resized if x.kind == "shifts"}
    if layout.resize_mode != "random_window":
        cure = 'resize_mode="random_window" cuts without scaling. '
        meanings.refuse("resize", "would not scale the lengths in", shifts, cure)

    numbers = {
        x.name: x for x in layout.features if isinstance(x, Numbers) and x.output_dtype != "string"
    }
    places = meanings.places_among({n: (x.key, isinstance(x, Scalar)) for n, x in numbers.items()})
    if layout.resize_mode == "stretch":  # Fractions of the image's sides stay true.
        for record in first_records() if places else ():
            if any(_is_in_pixels(numbers[name], record) for name in places):
                what = "scales the image, but not the pixels in"
                meanings.refuse("resize", what, places, meanings.BOXES_FOLLOW)
        return
    step = f'resize_mode="{layout.resize_mode}"'
    meanings.refuse(step, meanings.LEAVES_PLACES, places, meanings.BOXES_FOLLOW)
    for boxes in layout.boxes:
        _check_lists(layout, first_records, boxes, step)


def _is_in_pixels(feature: Numbers, record: Record) -> bool:
    values = values_of(record, feature.key)
    with suppress(Error, TypeError, IndexError):  # The reader reports a record that does not fit.
        numbers = packing.unpacked(values[0], feature.packed) if feature.packed else values
        return any(number > PIXELS_ABOVE for number in numbers)
    return False


def _check_lists(layout: Layout, first_records: FirstRecords, boxes: Boxes, step: str) -> None:
    """Check the lists that go with boxes. A box that is cropped away takes its entries along."""
    own_lists, labels = layout.lists_of(boxes), label_keys(layout, boxes)
    # Usually the labels are the only list, and then no record needs to be read again.
    has_other_lists = any(isinstance(x, Values) and x.key not in labels for x in layout.features)
    records, counts = [], []
    for record in first_records() if has_other_lists else ():
        with suppress(Error):  # The reader reports it.
            boxes.check_keys(record)
            boxes.check_values(record)
            records.append(record)
            counts.append(len(boxes.stored_rows(record)))
    for values in own_lists:
        if values.key in labels or (values.pad is None and values.length <= boxes.most):
            continue  # Labels have a check of their own, and a writer may have padded the other.
        for record, count in zip(records, counts, strict=True):
            if (values.length if values.packed else len(values_of(record, values.key))) > count:
                what = "would keep only one value for each box in"
                meanings.refuse(step, what, {values.name: values.key})
    if layout.resize_mode == "pad":  # It removes no box.
        return

    followed = [values for other in layout.boxes for values in layout.lists_of(other)]
    for feature in layout.features:
        if meanings.is_plain(feature.name) or feature in followed:
            continue
        keys = {feature.name: feature.key}
        if isinstance(feature, Values):
            entries_each = [len(values_of(x, feature.key)) for x in records]
            if entries_each == counts and max(counts, default=0) > 1:
                cure = f'To remove both, name it "box_{feature.name}", with key="{feature.key}". '
                meanings.refuse(step, "can remove a box, but not its entry in", keys, cure)
        elif isinstance(feature, Mask) and feature.shape[2] == boxes.most > 1:
            meanings.refuse(step, "can remove a box, but not its channel of", keys)
