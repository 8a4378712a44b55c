"""One record's picture as a NumPy array, for looking at."""

import numpy as np

from tfrkit import picture_files
from tfrkit.features import PICTURE_FILES, Mask, Picture
from tfrkit.matching import check_keys, picture_size, stored_values
from tfrkit.records.example import Record


def array_of(picture: Picture, record: Record, about: int | None = None) -> np.ndarray:
    """(height, width, channels), as stored. A JPEG may come smaller, down to `about` a side."""
    check_keys(picture, record)
    height, width = picture_size(picture, record)
    values, channels = record[picture.key].values, picture.shape[2]
    if picture.format == "tensor":
        return stored_values(picture, record)
    if picture.format in PICTURE_FILES:
        if isinstance(picture, Mask):
            return picture_files.class_numbers(values[0])
        with picture_files.opened(values[0]) as file:
            file.draft(None, (about, about) if about else None)
            pixels = np.asarray(
                file if file.mode == "I;16" else file.convert("RGBA").convert("RGB")
            )
        return pixels.reshape(*pixels.shape[:2], -1)
    flat = stored_values(picture, record)
    if picture.channels_first:
        return flat.reshape(channels, height, width).transpose(1, 2, 0)
    return flat.reshape(height, width, channels)


def as_colours(pixels: np.ndarray) -> np.ndarray:
    """RGB bytes. Any type but uint8 is stretched from its least value to its greatest."""
    pixels = pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels[..., :1].repeat(3, axis=2)
    if pixels.dtype == np.uint8:
        return pixels
    with np.errstate(all="ignore"):
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0).astype(float)
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
