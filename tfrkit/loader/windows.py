"""The sizes of the windows for `resize_mode="random_window"`, and a check that they fit."""

from collections.abc import Sequence
from dataclasses import replace

from tfrkit.errors import height_and_width, located
from tfrkit.layouts import Layout, Picture, windows
from tfrkit.loader.checks import fit_layout
from tfrkit.records.shards import Shard, first_records, missing_keys_counted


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
