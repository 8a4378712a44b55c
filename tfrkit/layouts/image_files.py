"""Reading and writing JPEG, PNG, GIF, BMP and WebP bytes with Pillow, not TensorFlow."""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    WebPImagePlugin,
)

from tfrkit._records.limits import PIXELS
from tfrkit._util.errors import Error, times
from tfrkit.layouts.jpeg_damage import claimed_size, has_extraneous_bytes

# What tf.io.decode_image reads. `Image.open` would put Pillow's own pixel limit before ours.
_OPENERS: dict[str, type[ImageFile.ImageFile]] = {
    "jpeg": JpegImagePlugin.JpegImageFile,
    "png": PngImagePlugin.PngImageFile,
    "gif": GifImagePlugin.GifImageFile,
    "bmp": BmpImagePlugin.BmpImageFile,
    "webp": WebPImagePlugin.WebPImageFile,
}
_STARTS = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png", b"GIF8": "gif", b"BM": "bmp"}
_JPEG_QUALITY = 95
QUALITY_OF_SHORT_SIDE = 90
_ORIENTATION = 0x0112
FAILURES = (OSError, SyntaxError, ValueError, EOFError, IndexError, TypeError, struct.error)
"""Pillow raises these for a damaged file."""
ONLY_IN_ALPHA = "the image is drawn in its transparency, and would be blank without it."
KEEP_ALPHA = (
    'If all the images are PNGs, give the feature 4 channels: (None, None, 4), format="png". Or '
    "write them with tfrkit.convert, which lays them on white."
)
_NEARLY = 15


class Header(NamedTuple):
    encoding: str
    height: int
    width: int
    mode: str
    """One of "grey", "palette", "RGB", "RGBA", "grey and alpha" and "CMYK"."""
    bits: int
    animated: bool
    turned: bool
    """Whether EXIF asks a viewer to turn or mirror it."""
    extraneous_bytes: bool = False
    """Whether TensorFlow prints "Corrupt JPEG data" for it. Only decoding tells."""

    @property
    def channels(self) -> int:
        return {"grey": 1, "grey and alpha": 2, "RGBA": 4, "CMYK": 4}.get(self.mode, 3)


def encoding_of(data: bytes) -> str | None:
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "webp"
    return next((name for start, name in _STARTS.items() if data.startswith(start)), None)


def orientation_of(picture: Image.Image) -> int:
    """Return the EXIF orientation, in which 1 is upright, and 5 to 8 lie on their side."""
    orientation = picture.getexif().get(_ORIENTATION, 1)
    return int(orientation) if orientation in range(2, 9) else 1


def require_within_limit(height: int, width: int) -> None:
    if height * width > PIXELS.value:
        raise PIXELS.refusal(f"the image claims to be {times((height, width))}")


@contextmanager
def one_limit() -> Iterator[None]:
    """Pillow has a limit on pixels too. It follows ours, where the user has raised that past it."""
    ours, pillows = PIXELS.value, Image.MAX_IMAGE_PIXELS or math.inf
    if ours > max(PIXELS.default, pillows):
        Image.MAX_IMAGE_PIXELS = pillows = ours
    try:
        yield
    except Image.DecompressionBombError:  # It refuses at twice its limit.
        if 2 * pillows < ours:  # The user has lowered it.
            raise
        raise PIXELS.refusal(f"the image claims to have over {2 * pillows:,} pixels") from None


@contextmanager
def opened(data: bytes) -> Iterator[ImageFile.ImageFile]:
    if not (encoding := encoding_of(data)):
        cause = f"its {len(data):,} bytes are not a JPEG, PNG, GIF, BMP or WebP image."
        cure = "If they are raw pixels, describe them with Raw; if not, write the record again."
        raise Error(cause, cure=cure)
    if encoding == "png" and data[12:16] == b"IHDR":  # Before a broken rest can hide the claim.
        require_within_limit(int.from_bytes(data[20:24]), int.from_bytes(data[16:20]))
    if encoding == "jpeg":  # Before Pillow can warn of it.
        require_within_limit(*claimed_size(data))
    try:
        with one_limit(), _OPENERS[encoding](io.BytesIO(data)) as picture:
            require_within_limit(picture.height, picture.width)
            yield picture
    except Error:
        raise
    except (*FAILURES, Image.DecompressionBombError) as error:
        raise Error(f"the image cannot be decoded ({error}).", cure="Replace it.") from None


def size_of(data: bytes) -> tuple[int, int]:
    """Return the height and width in the file's header."""
    with opened(data) as picture:
        return picture.height, picture.width


def header_of(data: bytes, *, decode: bool = False) -> Header:
    """Read the file's header. With `decode`, also prove that the rest is there."""
    with warnings.catch_warnings(action="ignore"), opened(data) as picture:
        encoding, (width, height) = str(encoding_of(data)), picture.size
        if encoding == "png":  # Bytes 24 and 25 are its bit depth and its colour type.
            modes = {0: "grey", 3: "palette", 4: "grey and alpha", 6: "RGBA"}
            mode, bits = modes.get(data[25], "RGB"), data[24]
        else:
            modes_of_pillow = {"L": "grey", "1": "grey", "RGBA": "RGBA", "CMYK": "CMYK"}
            mode, bits = "RGB" if encoding == "gif" else modes_of_pillow.get(picture.mode, "RGB"), 8
        turned = "exif" in picture.info and orientation_of(picture) > 1
        animated = bool(getattr(picture, "is_animated", False))
        extraneous = decode and decode_whole(picture, data)
    return Header(encoding, height, width, mode, bits, animated, turned, extraneous)


def decode_whole(picture: Image.Image, data: bytes) -> bool:
    """Raise one of `FAILURES` if the file `data` is damaged. Return whether it has extra bytes."""
    if picture.format in ("JPEG", "MPO"):
        return has_extraneous_bytes(data)
    picture.load()
    if picture.format == "PNG":  # Decoding skips the checksums, and TensorFlow's does not.
        PngImagePlugin.PngImageFile(io.BytesIO(data)).verify()
    return False


def needs_alpha(data: bytes) -> bool:
    """Return whether the ink has the colour of the transparent ground, as in most drawings."""
    with opened(data) as picture:
        if not picture.has_transparency_data:
            return False
        pixels = np.asarray(picture.convert("RGBA"))
    return vanishes_on(pixels, pixels.reshape(-1, 4)[pixels[..., 3].argmin(), :3])


def vanishes_on(pixels: np.ndarray, ground: np.ndarray | int) -> bool:
    """Return whether more of an RGBA image's shape is lost on this colour than is left to see."""
    alpha = pixels[..., 3]
    if not (faint := np.count_nonzero(alpha < alpha.max())):
        return False
    is_lost = np.abs(pixels[alpha > 0, :3].astype(np.int16) - ground).max(axis=1) <= _NEARLY
    return bool(min(is_lost.sum(), faint) > (~is_lost).sum())


def rgb(data: bytes) -> np.ndarray:
    """Decode a file to RGB, for looking at. Only 16-bit grey stays as it is."""
    with opened(data) as file:
        pixels = np.asarray(file if file.mode == "I;16" else file.convert("RGBA").convert("RGB"))
    return np.atleast_3d(pixels)


def pixels(data: bytes) -> np.ndarray:
    """Decode a file, with the channels that it has. A palette gives its colours."""
    header = header_of(data)
    if header.bits == 16 and header.mode != "grey":
        raise Error("Pillow would read only 8 of its 16 bits.", cure="Store it with Encoded.")
    with opened(data) as file:
        if file.mode in ("L", "LA", "I;16", "RGB", "RGBA"):
            return np.asarray(file)
        if file.mode == "1":
            return np.asarray(file.convert("L"))
        return np.asarray(file.convert("RGBA" if file.has_transparency_data else "RGB"))


def class_numbers(data: bytes) -> np.ndarray:
    """Return a PNG mask's stored numbers. TensorFlow's decoder would give a palette's colours."""
    with opened(data) as picture:
        if picture.format != "PNG" or not holds_class_numbers(picture, data[24]):
            cause = f"a mask must be a grey or palette PNG, not {picture.mode} {picture.format}."
            raise Error(cause, cure="Store one class number for each pixel.")
        return unstretched(picture, data)[..., None]


def holds_class_numbers(picture: Image.Image, bits: int = 8) -> bool:
    """Return whether an image is grey, has a palette, or is grey that was saved as colour."""
    if picture.mode not in ("RGB", "RGBA"):
        return picture.mode in ("1", "L", "P", "I;16")
    colours = np.asarray(picture)[..., :3]
    return bits == 8 and bool((colours == colours[..., :1]).all())


def as_floats(data: bytes) -> np.ndarray:
    with opened(data) as picture:
        return np.asarray(picture.convert("RGBA")).view("<f4")


def unstretched(picture: Image.Image, data: bytes) -> np.ndarray:
    """Return the numbers in the file `data`. Pillow stretches 2-bit and 4-bit grey to 0–255."""
    numbers = np.atleast_3d(np.asarray(picture))[..., 0].astype(np.int32)
    stretched = picture.mode == "L" and encoding_of(data) == "png"
    return numbers // (255 // (2 ** data[24] - 1)) if stretched else numbers


def encode(pixels: np.ndarray, format: str, quality: int = _JPEG_QUALITY, **options: int) -> bytes:
    if pixels.dtype == np.uint16 and pixels.shape[2] != 1:
        cause = "a 16-bit array must have 1 channel."
        raise Error(cause, cure="Pass a colour PNG as its file's bytes.")
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    file = io.BytesIO()
    picture.save(file, format, quality=quality, **options)
    return file.getvalue()


def as_colours(pixels: np.ndarray) -> np.ndarray:
    """Return RGB bytes. Any type but uint8 is stretched from its least value to its greatest."""
    pixels = pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels[..., :1].repeat(3, axis=2)
    if pixels.dtype == np.uint8:
        return pixels
    with np.errstate(all="ignore"):
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0).astype(float)
    return np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
