"""What `tfrkit show` draws."""

import os
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from matplotlib.figure import Figure

from tfrkit import samples, views
from tfrkit._inference import Ambiguous
from tfrkit._inference.candidates import infer
from tfrkit._inference.contents import Contents
from tfrkit._inference.survey import Survey
from tfrkit._records.shards import Shard
from tfrkit._util.errors import Error
from tfrkit.layouts import Layout, Values
from tfrkit.layouts.image_files import as_colours
from tfrkit.layouts.text_form import layout_or_hint
from tfrkit.tools.inspection import evidence
from tfrkit.tools.inspection.annotation_pass import check_annotations
from tfrkit.tools.inspection.display import named_pictures
from tfrkit.views.sheet import Sheet, SheetRow

_FOR_A_SUMMARY, _MOST_PIXELS = 128, 2**24
_SEARCHED_RECORDS, _SEARCHED_BYTES, _LISTS_SHOWN = 20_000, 2**28, 3


def examples(shards: Sequence[Shard], layout: Layout, count: int) -> Figure:
    """`views.show` on the first records, or with labels, on records from all over the files."""
    # It imports TensorFlow, which the other figures do without.
    from tfrkit._load.loader.record_store import RecordStore

    lists = [feature.name for feature in layout.features if isinstance(feature, Values)]
    has_labels = layout.label or "label" in lists
    summed_up = has_labels or any(getattr(p, "planes", ()) for p in layout.pictures)
    first = RecordStore(shards, layout, 1).fetch()
    area = sum(first[picture.name][0][..., 0].size for picture in layout.pictures)
    room = min(_FOR_A_SUMMARY, _MOST_PIXELS // max(area, 1))
    records = RecordStore(
        shards, layout, max(count, room if summed_up else 0), spread=bool(has_labels)
    )
    sample = samples.name_of(shards[0].path)
    title = os.path.basename(shards[0].name)
    if records.is_spread:
        title += f": from {len(records):,} records, spread over the data"
    elif len(records) > 1:
        title += f": from the first {len(records):,} records"
    names = samples.class_names(sample) if sample else None
    return views.show(records.fetch(), layout, count=count, title=title, class_names=names)


def further_figures(shards: Sequence[Shard], layout: str | None, count: int) -> Iterator[Figure]:
    """What no batch holds: lists of images, and records that are wrong."""
    given, hint = layout_or_hint(layout)
    contents = Contents(decode=False, layout=given)
    most = _SEARCHED_RECORDS // len(shards) + 1, _SEARCHED_BYTES // len(shards) + 1
    survey = Survey(shards, contents, most=most)
    if any(reading.is_list for reading in contents.readings.values()):
        survey = Survey(shards, contents := Contents(decode=True, layout=given), most=most)
    found = given or infer(survey, hint).layout
    check_annotations(survey, found)
    yield from _sheet("Lists of images", evidence.lists(contents, min(count, _LISTS_SHOWN)))
    note = "The problem is marked in red. `tfrkit inspect` lists every such record."
    yield from _sheet("Records with a problem", evidence.offenders(contents, found), note, cell=192)


def _sheet(
    title: str, strips: Iterable[evidence.Strip], *notes: str, cell: int = 128
) -> Iterator[Figure]:
    if rows := [SheetRow(name, [image / 255 for image in images]) for name, images in strips]:
        yield Sheet(title, rows, *notes, cell=cell)


def guesses(ambiguous: Ambiguous, count: int) -> Figure:
    """The first records as each guess would read them."""
    rows = []
    for name, picture in named_pictures(ambiguous.inference):
        pictures = []
        for record in ambiguous.records[:count]:
            with suppress(Error):
                pictures.append(as_colours(picture.array(record)) / 255)
        if pictures:
            rows.append(SheetRow(textwrap.wrap(re.sub(r"([:,])(?! )", r"\1 ", name), 22), pictures))
    note = "Pass the one that looks right as --layout, spelled as in the message."
    return Sheet("Possible layouts: the file does not say which is right", rows, note, cell=96)
