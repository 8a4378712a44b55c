"""The shape of a band in an Earth Engine export, whose mixer.json gives only the patch size.

An export with a kernel adds a border to each patch, and one with `collapseBands` puts several bands
in one list. The file says neither, and both can give the same number of values.
"""

from collections import Counter
from collections.abc import Sequence

from tfrkit._inference import shape_guesses
from tfrkit._inference.recognition import LIST_ENCODINGS, KeyReading, as_picture, bytes_of
from tfrkit._inference.shape_guesses import Guess
from tfrkit._records.example import Record
from tfrkit._util.errors import times

_LOOKED_AT = 4


def band_reading(key: str, records: Sequence[Record], patch: tuple[int, int]) -> KeyReading | None:
    """Return None unless most records hold a patch, or a square border could explain the rest."""
    kinds = Counter(_kind(record, key) for record in records)
    (dtype, length), count = kinds.most_common(1)[0]
    guesses = _guesses(dtype, length, patch)
    height, width = patch
    bordered = [x for x in guesses if x.channels == 1 and x.height - height == x.width - width]
    if 2 * count <= len(records) or not bordered:
        return None
    usual, encoding = bordered[0], LIST_ENCODINGS.get(dtype, "raw")
    format = "raw" if dtype == "uint8" else "list"
    records = [record for record in records if _kind(record, key) == (dtype, length)][:_LOOKED_AT]
    # All the bands have one shape, so a smooth one can speak for a noisy one.
    samples = {
        other: [bytes_of(x[other]) for x in records if _kind(x, other) == (dtype, length)]
        for other in records[0]
        if _kind(records[0], other) == (dtype, length)
    }
    others = [guess for guess in guesses if guess != usual]
    for band in samples.values():
        if all(shape_guesses.outdoing(guess, [usual], band) for guess in others):
            return KeyReading(key, encoding, [as_picture(key, format, usual)], certain=True)
    ranked = shape_guesses.ranked(guesses, samples[key])
    doubt = (
        f"holds {length:,} values, but a patch of mixer.json is {times(patch)}, so it has a border "
        "or several bands"
    )
    return KeyReading(key, encoding, [as_picture(key, format, x) for x in ranked], doubt=doubt)


def _kind(record: Record, key: str) -> tuple[str, int]:
    """The type and the number of its values. Earth Engine writes a band of bytes as one string."""
    dtype, values = record.get(key, (None, ()))
    if dtype == "string":
        return "uint8", len(values[0]) if len(values) == 1 else 0
    return str(dtype), len(values)


def _guesses(dtype: str, length: int, patch: tuple[int, int]) -> list[Guess]:
    height, width = patch
    largest_border = 2 * max(patch)
    guesses = []
    for rows in range(height, height + largest_border + 1):
        columns, rest = divmod(length, rows)
        if not rest and width <= columns <= width + largest_border:
            guesses.append(Guess(rows, columns, 1, dtype))
    bands, rest = divmod(length, height * width)
    if bands > 1 and not rest:
        guesses += [Guess(height, width, bands, dtype, first) for first in (True, False)]
    return guesses
