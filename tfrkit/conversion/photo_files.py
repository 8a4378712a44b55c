"""An image file as people have it, made upright and plain."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from tfrkit.errors import Error, located
from tfrkit.layouts import image_files

_GREY, _DEEP = ("1", "L", "LA"), ("I;16", "I;16B", "I;16L", "I")


@dataclass(frozen=True)
class Photo:
    path: Path
    size: tuple[int, int]
    """Height and width, once upright."""
    mode: str
    format: str | None
    plain: bool
    """Upright, still and opaque, so that its bytes can be stored as they are."""
    deep_colour: bool
    """16 bits for each of several channels, of which Pillow reads only the upper 8."""

    @property
    def deep(self) -> bool:
        return self.mode in _DEEP

    @property
    def grey(self) -> bool:
        return self.mode in _GREY or self.deep

    def needs_no_change(self, size: tuple[int, int] | None) -> bool:
        return self.plain and size in (None, self.size)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that lies on its side.
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            Image.open(file) as picture,
        ):
            image_files.require_within_limit(picture.height, picture.width)
            yield picture
    except Error:
        raise
    except Image.UnidentifiedImageError:
        raise Error("not an image, or in a format that Pillow does not read") from None
    except (*image_files.FAILURES, Image.DecompressionBombError) as error:
        raise Error(f"cannot be read ({getattr(error, 'strerror', None) or error})") from None


def look_at(path: Path) -> Photo:
    """Raises `Error` with the reason to leave the file out."""
    with _opened(path) as picture:
        width, height = picture.size
        deep_colour = picture.mode not in _DEEP and _has_16_bits(picture)
        mode, orientation = picture.mode, image_files.orientation_of(picture)
        if mode == "F" or picture.format in ("EPS", "WMF"):
            raise Error("not an image of whole-numbered pixels")
        turned, animated = orientation > 1, getattr(picture, "is_animated", False)
        plain = mode in ("L", "RGB") and not (turned or animated or picture.has_transparency_data)
        picture.draft(None, (1, 1))
        picture.load()
        if mode == "I" and (np.asarray(picture) >> 16).any():
            raise Error("its values do not fit in 16 bits")
        if picture.format == "TIFF":  # Pillow has turned it upright already.
            width, height = picture.size
        elif orientation >= 5:
            width, height = height, width
        return Photo(path, (height, width), mode, picture.format, plain, deep_colour)


def _has_16_bits(picture: Any) -> bool:
    """Call this first: the tiles that tell are gone once a PNG's pixels or EXIF are read."""
    if picture.format == "TIFF":
        return max(picture.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, [8])) > 8
    if picture.format == "PPM":
        return picture.mode == "RGB" and any(
            tile.codec_name != "raw" and tile.args[-1] > 255 for tile in picture.tile
        )
    return picture.format == "PNG" and any(";16" in tile.args for tile in picture.tile)


def pixels(
    photo: Photo, channels: int, dtype: str, size: tuple[int, int] | None, changes: Counter[str]
) -> np.ndarray:
    """`changes` counts what had to be done."""
    with located(str(photo.path)), _opened(photo.path) as file:
        picture = _upright(file, changes)
        if photo.deep_colour:
            changes["reduced from 16 bits to 8"] += 1
        if photo.deep and dtype == "uint8":
            picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
            changes["reduced from 16 bits to 8"] += 1
        elif picture.has_transparency_data and not photo.deep:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
            changes["laid on white"] += 1
        mode = "F" if dtype == "uint16" else "L" if channels == 1 else "RGB"
        if mode == "RGB" and photo.mode not in ("RGB", "RGBA"):
            changes["converted to RGB"] += 1
        picture = picture.convert(mode)
        if size and size != photo.size:
            picture = picture.resize(size[::-1], Image.Resampling.BILINEAR)
            changes["resized"] += 1
        return np.asarray(picture).round().astype(dtype)


def holds_class_numbers(photo: Photo) -> bool:
    if photo.mode not in ("RGB", "RGBA"):
        return photo.deep or photo.mode in ("1", "L", "P")
    with located(str(photo.path)), _opened(photo.path) as file:
        return not photo.deep_colour and image_files.holds_class_numbers(file)


def class_numbers(photo: Photo, size: tuple[int, int] | None, changes: Counter[str]) -> np.ndarray:
    with located(str(photo.path)), _opened(photo.path) as file:
        numbers = image_files.unstretched(_upright(file, changes), photo.path.read_bytes())
        if size and size != photo.size:
            changes["resized"] += 1
            return np.asarray(Image.fromarray(numbers).resize(size[::-1], Image.Resampling.NEAREST))
        return numbers


def _upright(picture: Image.Image, changes: Counter[str]) -> Image.Image:
    if getattr(picture, "is_animated", False):
        changes["cut to the first frame"] += 1
    if image_files.orientation_of(picture) > 1:
        changes["turned upright"] += 1
    return ImageOps.exif_transpose(picture)
