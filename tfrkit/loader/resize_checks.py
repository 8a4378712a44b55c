"""Checking that every feature still fits its image after `resize` and `resize_mode`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tfrkit.errors import Error, counted, height_and_width, located, warn
from tfrkit.layouts import Boxes, Layout, Mask, Picture, Scalar, Values, meanings, windows
from tfrkit.layouts.annotations import PIXELS_ABOVE, label_keys
from tfrkit.loader.checks import first_records, fit_layout
from tfrkit.records.example import Record, values_of
from tfrkit.records.problems import Place
from tfrkit.records.shards import Shard, missing_keys_counted


def with_windows(shards: Sequence[Shard], layout: Layout, resize: object) -> Layout:
    """Give each image the size of its window, for "random_window". The first record sets scales."""
    if resize is None:
        resize = max(
            (picture.resize for picture in layout.pictures if picture.resize), default=None
        )
    if resize is None or not layout.pictures:
        return layout  # `with_resize_mode` asks for a size.
    window = height_and_width("resize", resize)
    layout = fit_layout(shards[:1], layout.resized(window))
    with located(*shards[0].first_location):
        sizes = windows.window_sizes(layout.pictures, shards[0].first_record(), window)
    features = [f.resized(sizes[f.name]) if isinstance(f, Picture) else f for f in layout.features]
    return replace(layout, features=features)


def check_windows(shards: Sequence[Shard], layout: Layout) -> None:
    """Look for too small an image in the first records. Met inside `fit`, it would have no name."""
    if layout.resize_mode != "random_window":
        return
    for place, record in first_records(shards):
        with missing_keys_counted(shards), located(place.file, place.record):
            layout.check(record)


def check_resizing(shards: Sequence[Shard], layout: Layout) -> None:
    """Refuse, or warn of, the features that would be left behind or cut."""
    resized = [picture for picture in layout.pictures if picture.resize]
    if not resized:
        return
    for picture in resized:
        is_scaled = layout.resize_mode != "random_window"
        if is_scaled and meanings.holds_directions(f"{picture.name} {picture.key}"):
            warn(f'resize scales "{picture.name}", but not the lengths of the vectors in it.')
    numbers = [
        feature
        for feature in layout.features
        if isinstance(feature, Scalar | Values) and feature.dtype != "string"
    ]
    if layout.resize_mode == "stretch":
        _warn_of_keypoints_in_pixels(shards, numbers)
        return
    step = f'resize_mode="{layout.resize_mode}"'
    with located(shards[0].name):
        meanings.check_places(
            {x.name: ([x.name, x.key], isinstance(x, Scalar)) for x in numbers}, step
        )
        for boxes in layout.boxes:
            _check_lists(shards, layout, boxes, step)


def _warn_of_keypoints_in_pixels(shards: Sequence[Shard], numbers: list[Scalar | Values]) -> None:
    """Warn about keypoints in pixels. Only fractions stay true when an image is stretched."""
    keypoints = [
        feature
        for feature in numbers
        if any(
            meanings.holds_keypoints(name, isinstance(feature, Scalar))
            for name in (feature.name, feature.key)
        )
    ]
    for _, record in first_records(shards) if keypoints else ():
        for feature in keypoints:
            values = values_of(record, feature.key)
            if any(isinstance(x, bytes) or x > PIXELS_ABOVE for x in values):
                warn(
                    f'{shards[0].name}: resize does not change "{feature.name}". If it is in '
                    "pixels, those are the pixels of the stored image."
                )
                return


def _check_lists(shards: Sequence[Shard], layout: Layout, boxes: Boxes, step: str) -> None:
    """Check the lists that go with boxes. A box that is cropped away takes its entries along."""
    own_lists, labels = layout.lists_of(boxes), label_keys(layout, boxes)
    # Usually the labels are the only list, and then no record needs to be read again.
    has_other_lists = any(isinstance(x, Values) and x.key not in labels for x in layout.features)
    counted_records: list[tuple[Place, Record, int]] = []
    for place, record in first_records(shards) if has_other_lists else ():
        with suppress(Error):  # The reader reports it.
            boxes.check_keys(record)
            boxes.check_values(record)
            counted_records.append((place, record, len(boxes.stored_rows(record))))
    for values in own_lists:
        if values.key in labels or (values.pad is None and values.length <= boxes.most):
            continue  # Labels have a check of their own, and a writer may have padded the other.
        for place, record, count in counted_records:
            entries = values.length if values.packed else len(values_of(record, values.key))
            if entries > count:
                raise Error(
                    f'"{values.key}" holds {counted(entries, "value")} for {count:,} of '
                    f'"{boxes.name}", and {step} would keep only one for each box.',
                    cure=meanings.leaving_out([values.name]),
                    path=place.file,
                    record=place.record,
                )
    if layout.resize_mode == "pad":  # It removes no box.
        return

    followed = [values for other in layout.boxes for values in layout.lists_of(other)]
    counts = [count for _, _, count in counted_records]
    for feature in layout.features:
        if isinstance(feature, Values) and feature not in followed:
            entries_each = [len(values_of(x, feature.key)) for _, x, _ in counted_records]
            if entries_each == counts and max(counts, default=0) > 1:
                _refuse_stray_list(feature, step, is_certain=len(set(counts)) > 1)
        elif isinstance(feature, Mask) and feature.shape[2] == boxes.most > 1:
            warn(f'{step} can remove boxes, but removes no channel of "{feature.name}" with them.')


def _refuse_stray_list(values: Values, step: str, is_certain: bool) -> None:
    """Refuse a list that matches the boxes, or only warn where the match may be chance."""
    cause = f'"{values.name}" has an entry for each box, which stays if {step} removes the box.'
    cure = f'If the two belong together, name it "box_{values.name}", with key="{values.key}".'
    if is_certain:
        raise Error(cause, cure=cure)
    warn(f"{cause} {cure}")
