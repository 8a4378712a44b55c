"""An image file as people have it: whether it can be stored, and its pixels, upright."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from tfrkit._util.errors import Error
from tfrkit.layouts import image_files

Size = tuple[int, int]
SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp", ".webp", ".tif"}
SUFFIXES |= {".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".jp2", ".j2k", ".avif", ".psd"}
SUFFIXES |= {".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm", ".exr"}
_NOT_PIXELS = ("EPS", "WMF", "HDF5", "MPEG", "GRIB", "BUFR")
_GREY, _DEEP = ("1", "L", "LA"), ("I;16", "I;16B", "I;16L", "I")
MASK_RULE = "A mask must hold one exact class number for each pixel: save it as a grey PNG."


class Photo(NamedTuple):
    path: Path
    size: Size
    """Height and width, once upright."""
    mode: str
    format: str | None
    bits: int
    needs_16_bits: bool
    """Not if each value is 257 times an 8-bit one, as some programs save them."""
    is_turned: bool
    is_transparent: bool
    has_extraneous_bytes: bool

    @property
    def is_grey(self) -> bool:
        return self.mode in _GREY + _DEEP

    @property
    def is_plain(self) -> bool:
        """Whether TensorFlow reads it rightly as it is."""
        is_readable = self.format in ("JPEG", "PNG") and self.mode in ("L", "RGB")
        return is_readable and not (self.is_turned or self.is_transparent)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    if not os.path.isfile(path):
        raise Error("there is no such file")
    try:
        # Given a path, Pillow maps an uncompressed TIFF, and scrambles one that lies on its side.
        with image_files.one_limit(), path.open("rb") as file, Image.open(file) as picture:
            image_files.require_within_limit(picture.height, picture.width)
            yield picture
    except Error:
        raise
    except Image.UnidentifiedImageError:
        raise Error("it is damaged, or in a format that Pillow does not read") from None
    except (*image_files.FAILURES, RuntimeError, Image.DecompressionBombError) as error:
        raise Error(f"it cannot be read ({getattr(error, 'strerror', None) or error})") from None


def is_meant_as_an_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES:
        return True
    with suppress(Error), opened(path) as picture:
        return picture.format not in _NOT_PIXELS
    return False


def look_at(path: Path, is_mask: bool) -> Photo:
    """Decode the whole file. Raises `Error` with the reason why it cannot be stored."""
    with opened(path) as picture:
        format = "JPEG" if picture.format == "MPO" else picture.format  # A JPEG, with previews.
        bits = 16 if picture.mode in _DEEP or _has_16_bits(picture) else 8
        if picture.mode == "F" or format in _NOT_PIXELS:
            raise Error("it is not an image of whole-numbered pixels")
        if format != "JPEG" and getattr(picture, "is_animated", False):
            raise Error("it has several pages or frames; save each as a file of its own")
        orientation = image_files.orientation_of(picture)
        is_extraneous = image_files.decode_whole(picture, path.read_bytes())
        needs_16_bits = bits == 16
        if picture.mode in _DEEP:
            values = np.asarray(picture).astype(np.int32)
            if (values >> 16).any():
                raise Error("its values do not fit in 16 bits")
            needs_16_bits = bool((values % 257).any())
        is_transparent = picture.has_transparency_data and picture.mode not in _DEEP
        if is_mask and not has_class_numbers(picture, bits):
            raise Error(f"it is {picture.mode} {format}. {MASK_RULE}")
        is_laid_on_white = is_transparent and not is_mask
        if is_laid_on_white and image_files.vanishes_on(np.asarray(picture.convert("RGBA")), 255):
            raise Error("it is white on a transparent ground; save it on a dark one")
        width, height = picture.size
        if orientation >= 5 and format != "TIFF":  # Pillow has turned a TIFF upright already.
            width, height = height, width
        flags = needs_16_bits, orientation > 1, is_transparent, is_extraneous
        return Photo(path, (height, width), picture.mode, format, bits, *flags)


def _has_16_bits(picture: Any) -> bool:
    """Call this first: the tiles that tell are gone once a PNG's pixels or EXIF are read."""
    if picture.format == "TIFF":
        return max(picture.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, [8])) > 8
    if picture.format == "PPM":
        return picture.mode == "RGB" and any(
            tile.codec_name != "raw" and tile.args[-1] > 255 for tile in picture.tile
        )
    return picture.format == "PNG" and any(";16" in tile.args for tile in picture.tile)


def has_class_numbers(picture: Image.Image, bits: int = 8) -> bool:
    if picture.format in ("JPEG", "MPO"):
        return False
    if picture.mode == "RGBA" and len(picture.getchannel("A").getcolors() or ()) > 1:
        return False
    return picture.mode in _DEEP or image_files.holds_class_numbers(picture, bits)


def content(photo: Photo) -> bytes:
    try:
        return photo.path.read_bytes()
    except OSError as error:  # It has gone since it was checked.
        raise Error(f"it cannot be read ({error.strerror})") from None


def pixels(photo: Photo, size: Size, dtype: str, quickly: bool) -> np.ndarray:
    """Return it upright, on white, and at this size. `quickly` lets a JPEG decode at a fraction."""
    with opened(photo.path) as file:
        if quickly:
            file.draft(None, (2 * min(size), 2 * min(size)))
        picture = ImageOps.exif_transpose(file) if photo.is_turned else file
        if photo.is_transparent:
            white = Image.new("RGBA", picture.size, "white")
            picture = Image.alpha_composite(white, picture.convert("RGBA"))
        picture = picture.convert("F" if photo.mode in _DEEP else "L" if photo.is_grey else "RGB")
        values = np.atleast_3d(np.asarray(picture.resize(size[::-1], Image.Resampling.BILINEAR)))
    if photo.mode in _DEEP:
        return np.rint(values if dtype == "uint16" else values / 257).astype(dtype)
    return values


def class_numbers(photo: Photo, size: Size) -> np.ndarray:
    with opened(photo.path) as file:
        numbers = image_files.unstretched(ImageOps.exif_transpose(file), photo.path.read_bytes())
        return np.asarray(Image.fromarray(numbers).resize(size[::-1], Image.Resampling.NEAREST))
