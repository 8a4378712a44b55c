"""Whether the first records are in one of the named layouts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tfrkit import layouts
from tfrkit._inference import shape_guesses
from tfrkit._inference.recognition import KeyReading
from tfrkit._inference.shape_guesses import Guess
from tfrkit._records.example import Record
from tfrkit._util.errors import Error
from tfrkit.layouts import Layout, Note, Scalar
from tfrkit.layouts.named import WITHOUT_ARGUMENTS

RESIZED_KEY = "image/resized"
"""Where `convert` notes the size that it gave a domain's images, such as "72x72"."""
_LOOKED_AT = 16


def named_layout(records: Sequence[Record], readings: dict[str, KeyReading]) -> Layout | None:
    """Return the named layout that has the keys, types and lengths of these records, if any."""
    named = [make() for make in WITHOUT_ARGUMENTS]
    # `convert` notes each file's name, and any size that it gave a domain's images.
    dtype, values = records[0].get(RESIZED_KEY, (None, ()))
    text = b"".join(values) if dtype == "string" else b""
    if size := re.fullmatch(rb"([1-9]\d{0,4})x([1-9]\d{0,4})", text):
        named = [layouts.domain(int(size[1]), int(size[2]))]
    # It writes the test split of composites without backgrounds.
    composite, _, note = layouts.composite().features
    named.append(Layout([composite, note, Scalar("file_name", "string")]))
    return next((layout for layout in named if _fits(layout, records, readings)), None)


def is_borne_out(
    layout: Layout, records: Sequence[Record], readings: dict[str, KeyReading]
) -> bool:
    """Whether the pixels agree with a named layout, or else favour no reading, as noise does."""
    picture = layout.pictures[0]
    if picture.storage.is_file or picture.size_keys:
        return all(x.certain for x in readings.values() if x.sizes)
    records = [record for record in records if holds(layout, [record])]
    stored = [record[picture.key].values[0] for record in records]
    height, width, channels = picture.shape_in(records[0])
    named = Guess(height, width, channels, picture.dtype)
    samples = stored[:_LOOKED_AT]
    rivals = shape_guesses.shapes_for(samples)
    if layout.name == "patch_pairs":  # These show only the second patch, which may be smoother.
        rivals = [x for x in rivals if "16" not in x.dtype or x.width != width]
    if shape_guesses.outdoing(named, rivals, samples):
        return False
    if not getattr(picture, "planes", ()):
        return True

    planes = np.array([named.pixels(data) for data in stored], np.float32).transpose(3, 0, 1, 2)
    steps = np.abs(np.diff(planes)).mean(axis=(1, 2, 3))
    if (steps >= planes.std(axis=(2, 3)).mean(axis=1)).all():  # Noise, or blank.
        return True
    if steps.max() > 2 * steps.min():  # As in the two bytes of a number.
        return False
    if layout.name == "triplets":
        return _are_patches(planes[[0, 1]], planes[[0, 2]])
    labels = np.array([record["label"].values[0] for record in records])
    return set(labels) <= {0, 1} and _are_patches(planes[:, labels == 1], planes[:, labels == 0])


def _are_patches(matches: np.ndarray, others: np.ndarray) -> bool:
    """Matching patches resemble each other. The others share no edges, as a photo's colours do."""
    are_alike = not matches.size or 0.2 < _likeness(matches) < 0.9999
    return are_alike and (not others.size or _likeness(np.diff(others)) < 0.2)


def _likeness(pairs: np.ndarray) -> float:
    """Return the median correlation between two stacks of grey images."""
    first, second = pairs - pairs.mean(axis=(2, 3), keepdims=True)
    spreads = first.std(axis=(1, 2)) * second.std(axis=(1, 2))
    return float(np.median((first * second).mean(axis=(1, 2)) / np.maximum(spreads, 1e-6)))


def settled(
    layout: Layout | None, records: Sequence[Record], readings: dict[str, KeyReading]
) -> dict[str, KeyReading]:
    """Return the readings, with those of raw pixels as the layout has them."""
    readings = dict(readings)
    for picture in layout.pictures if layout else ():
        if not picture.storage.is_file and holds(Layout([picture]), records):
            reading = readings.get(picture.key) or KeyReading(picture.key, picture.format)
            readings[picture.key] = replace(reading, options=[picture], certain=True, weak=False)
    return readings


def holds(layout: Layout, records: Sequence[Record]) -> bool:
    """For most of them, so that one bad record does not hide the layout."""
    fitting = 0
    for record in records:
        with suppress(Error):
            layout.check(record)
            fitting += 1
    return 2 * fitting > len(records)


def _fits(layout: Layout, records: Sequence[Record], readings: dict[str, KeyReading]) -> bool:
    notes = {feature.key for feature in layout.features if isinstance(feature, Note)}
    notes |= {"file_name" if layout.name == "composite" else RESIZED_KEY}
    if any(set(record) - notes - set(layout.stored) for record in records):
        return False
    for picture in layout.pictures:  # An image file or a tensor can have just the right length.
        reading = readings.get(picture.key)
        if picture.format == "raw" and reading and reading.encoding != "raw":
            return False
    return holds(layout, records)
