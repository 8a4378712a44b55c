"""What `tfrkit show` draws."""

import os
from collections.abc import Sequence

from matplotlib.figure import Figure

from tfrkit import samples, views
from tfrkit.features import Layout
from tfrkit.picking import Picker
from tfrkit.records.shards import Shard

_FOR_A_SUMMARY = 128


def first_examples(shards: Sequence[Shard], layout: Layout, count: int) -> Figure:
    """`views.show` on the first records. Class grids and histograms get more than are drawn."""
    summed_up = layout.label or any(getattr(p, "planes", ()) for p in layout.pictures)
    records = Picker(shards, layout, max(count, _FOR_A_SUMMARY if summed_up else 0))
    sample = samples.name_of(shards[0].path)
    name = os.path.basename(shards[0].path)
    return views.show(
        records.pick(range(len(records))),
        layout,
        count=count,
        title=f"{name}: the first {len(records):,} records" if len(records) > 1 else name,
        class_names=samples.class_names(sample) if sample else None,
    )
