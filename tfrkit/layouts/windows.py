"""The sizes of paired images, which keep their scale when they are resized or cut.

With `resize_mode="random_window"`, each image's `resize` is the size of its window.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from statistics import mean, median_low

from tfrkit._records.example import Record
from tfrkit._util.errors import Error, times
from tfrkit.layouts.images import Picture
from tfrkit.layouts.meanings import file_name_in

Size = tuple[int, int]
MIXED_SIZES = (
    'Pass resize=(height, width), or batch_size=1. With resize_mode="random_window", resize cuts '
    "patches at the stored scale, as super-resolution needs."
)
_LOOKED_AT = 8


def sizes_to_scale(
    pictures: Sequence[Picture], records: Iterable[Record], size: Size, as_windows: bool
) -> dict[str, Size]:
    """Give each image `size`, unless most records have it at one scale to the largest."""
    sizes = dict.fromkeys((picture.name for picture in pictures), size)
    images = [picture for picture in pictures if as_windows or not picture.is_never_blended]
    own = {} if as_windows else {image.name: image.resize for image in images if image.resize}
    stored = []
    for record in islice(records, _LOOKED_AT) if len(images) > 1 else ():
        with suppress(Error):  # The reader reports a record that does not fit.
            stored.append(_stored_sizes(images, record) | own)
    if not stored:
        return sizes
    largest = max(stored[0], key=stored[0].__getitem__)
    for name in stored[0]:
        sides = [pair for x in stored for pair in zip(x[largest], x[name], strict=True)]
        ratio = median_low(Fraction(a, b) for a, b in sides)
        scales = (Fraction(round(ratio)), ratio)  # A whole one fits sizes that were rounded down.
        scale = next((x for x in scales if mean(abs(a - b * x) < x for a, b in sides) > 0.7), 1)
        if any(side % scale.numerator for side in size):
            raise Error(
                f"{_described(stored[0])}, and a resize to {times(size)} cannot keep that scale.",
                cure=f"Pass a resize whose sides are multiples of {scale.numerator}, or give each "
                "feature a resize= of its own.",
            )
        sizes[name] = size[0] // scale, size[1] // scale
    return sizes


def window_scales(pictures: Sequence[Picture]) -> dict[str, int]:
    """Return how many times as large as the smallest each image is."""
    heights = {picture.name: picture.output_shape[0] or 1 for picture in pictures}
    return {name: height // min(heights.values()) for name, height in heights.items()}


def check_window(pictures: Sequence[Picture], record: Record) -> None:
    """Raise `Error` unless one window can be cut from all of the record's images."""
    sizes = _stored_sizes(pictures, record)
    scales = window_scales(pictures)
    # A few rows of a larger image may have no counterpart, and are never cut.
    grids = {(height // scales[x], width // scales[x]) for x, (height, width) in sizes.items()}
    if len(grids) > 1:
        raise Error(
            f"{_described(sizes)}{_of_file(record)}, so no window covers the same pixels of each.",
            cure="In all records, each image must be the same whole number of times the smallest. "
            'Or use resize_mode="random_crop".',
        )
    for picture in sorted(pictures, key=lambda picture: scales[picture.name], reverse=True):
        height, width = sizes[picture.name]
        window_height, window_width = picture.resize or (0, 0)
        if height < window_height or width < window_width:
            raise Error(
                f'"{picture.name}" is {height}×{width}{_of_file(record)}, which is smaller than '
                f"its window of {window_height}×{window_width}.",
                cure="Pass a smaller resize, or write the records without this image. "
                'resize_mode="random_crop" enlarges small images.',
                key=picture.key,
            )


def _stored_sizes(pictures: Sequence[Picture], record: Record) -> dict[str, Size]:
    for picture in pictures:
        picture.check_keys(record)
    return {picture.name: picture.storage.size(picture, record) for picture in pictures}


def _described(sizes: dict[str, Size]) -> str:
    return " and ".join(f'"{name}" is {times(size)}' for name, size in sizes.items())


def _of_file(record: Record) -> str:
    """Return the name of the image's own file in brackets, if the record has it."""
    return f" ({name})" if (name := file_name_in(record)) else ""
