"""Whether the first records are in one of the named layouts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tfrkit import layouts, samples
from tfrkit.errors import Error
from tfrkit.inference.recognition import Reading, planes_doubt
from tfrkit.inference.shape_guesses import Guess, like_colours
from tfrkit.layouts import Layout, Note, Scalar
from tfrkit.layouts.named import WITHOUT_ARGUMENTS
from tfrkit.records.example import Record

RESIZED_KEY = "image/resized"
"""Where `convert` notes the size that it gave a domain's images, such as "72x72"."""
_TRIPLETS = (
    "is read as triplets, three grey 64×64 patches that are then halved, going by its key and "
    "length alone. If it is a colour image, pass the layout 64x64x3"
)


def settle_readings(
    path: str, records: Sequence[Record], readings: dict[str, Reading], given: Layout | None
) -> tuple[Layout | None, dict[str, Reading]]:
    """The named layout, if any, and the readings with all that it or a given layout settles."""
    sample = samples.name_of(path)
    known = given or (samples.layout(sample) if sample else None)
    named = (make() for make in WITHOUT_ARGUMENTS)
    layout = known or next((x for x in named if _fits(x, records, readings)), None)
    layout = layout or _resized_domain(records, readings) or _named_composites(records, readings)
    settled = dict(readings)
    for picture in layout.pictures if layout else ():
        if picture.storage.is_file or not holds(Layout([picture]), records):
            continue
        reading = readings.get(picture.key) or Reading(picture.key, picture.format)
        doubt = ""
        if not known and layout and layout.name == "triplets":
            doubt = _TRIPLETS
        elif not known and layout and layout.name == "cifar10":
            doubt = planes_doubt(Guess(32, 32, 3, "uint8"), _values(records, 3072))
        reading = replace(reading, options=[picture])
        settled[picture.key] = replace(reading, certain=True, doubt=doubt, weak=False)
    return None if given else layout, settled


def _resized_domain(records: Sequence[Record], readings: dict[str, Reading]) -> Layout | None:
    dtype, values = records[0].get(RESIZED_KEY, (None, ()))
    size = dtype == "string" and re.fullmatch(rb"([1-9]\d{0,4})x([1-9]\d{0,4})", b"".join(values))
    if not size:
        return None
    layout = layouts.domain(int(size[1]), int(size[2]))
    with_note = Layout([*layout.features, Note(RESIZED_KEY)])
    return layout if _fits(with_note, records, readings) else None


def _named_composites(records: Sequence[Record], readings: dict[str, Reading]) -> Layout | None:
    """`convert` adds each file's name, and writes a test split without backgrounds."""
    composite = layouts.composite()
    if _fits(Layout([*composite.features, Note("file_name")]), records, readings):
        return composite
    image, _, note = composite.features
    alone = Layout([image, note, Scalar("file_name", "string")])
    return alone if _fits(alone, records, readings) else None


def holds(layout: Layout, records: Sequence[Record]) -> bool:
    """For most of them, so that one bad record does not hide the layout."""
    fitting = 0
    for record in records:
        with suppress(Error):
            layout.check(record)
            fitting += 1
    return 2 * fitting > len(records)


def _fits(layout: Layout, records: Sequence[Record], readings: dict[str, Reading]) -> bool:
    notes = {feature.key for feature in layout.features if isinstance(feature, Note)}
    if any(set(record) - notes - set(layout.stored) for record in records):
        return False
    for picture in layout.pictures:  # An image file or a tensor can have just the right length.
        reading = readings.get(picture.key)
        if picture.format == "raw" and reading and reading.encoding != "raw":
            return False
    if not holds(layout, records):
        return False
    return layout.name != "triplets" or not like_colours(
        Guess(64, 64, 3, "uint8"), _values(records, 64 * 64 * 3)
    )


def _values(records: Sequence[Record], length: int) -> list[bytes]:
    stored = [record["image"] for record in records if "image" in record]
    return [x for dtype, values in stored if dtype == "string" for x in values if len(x) == length]
