"""What `tfrkit show` draws."""

import os
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress

from matplotlib.figure import Figure

from tfrkit import samples, views
from tfrkit.errors import Error
from tfrkit.inference import Ambiguous
from tfrkit.inspection.display import named_pictures
from tfrkit.layouts import Layout
from tfrkit.layouts.image_files import as_colours
from tfrkit.records.shards import Shard
from tfrkit.views.sheet import Row, Sheet

_FOR_A_SUMMARY, _MOST_PIXELS = 128, 2**24


def first_examples(shards: Sequence[Shard], layout: Layout, count: int) -> Figure:
    """`views.show` on the first records. Class grids and histograms get more than are drawn."""
    from tfrkit.loader.record_store import (
        RecordStore,  # It imports TensorFlow, which the guesses do without.
    )

    summed_up = layout.label or any(getattr(p, "planes", ()) for p in layout.pictures)
    first = RecordStore(shards, layout, 1).fetch()
    area = sum(first[picture.name][0][..., 0].size for picture in layout.pictures)
    room = min(_FOR_A_SUMMARY, _MOST_PIXELS // max(area, 1))
    records = RecordStore(shards, layout, max(count, room if summed_up else 0))
    sample = samples.name_of(shards[0].path)
    name = os.path.basename(shards[0].path)
    return views.show(
        records.fetch(),
        layout,
        count=count,
        title=f"{name}: from the first {len(records):,} records" if len(records) > 1 else name,
        class_names=samples.class_names(sample) if sample else None,
    )


def guesses(ambiguous: Ambiguous, count: int) -> Figure:
    """The first records as each guess would read them."""
    rows = []
    for name, picture in named_pictures(ambiguous.inference):
        pictures = []
        for record in ambiguous.records[:count]:
            with suppress(Error):
                pictures.append(as_colours(picture.array(record)) / 255)
        if pictures:
            rows.append(Row(textwrap.wrap(re.sub(r"([:,])(?! )", r"\1 ", name), 22), pictures))
    note = "Pass the one that looks right as --layout, spelled as in the message."
    return Sheet("Guesses: the file does not tell", rows, note, cell=96)
