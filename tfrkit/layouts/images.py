"""The features that hold pixels: images and masks. Their storage is left to `formats`."""

import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from tfrkit._records.example import Record
from tfrkit._util.errors import Error, height_and_width, one_of, times, value_ends, whole_number
from tfrkit.layouts import image_files, meanings, packing, sides
from tfrkit.layouts.features import Encoding, Feature, Scalar, Values, as_array, class_tuple
from tfrkit.layouts.formats import FORMATS, RawBytes, StoredImage
from tfrkit.layouts.sides import Side


@dataclass(frozen=True)
class Picture(StoredImage):
    """The base of images and masks."""

    _: KW_ONLY
    resize: tuple[int, int] | None = None
    half_pixel: bool = False
    """Resize as `tf.image.resize` does. The default is TensorFlow 1's convention."""
    _sized_by: str = ""
    """Where the size is not the layout's own but `load`'s, this is "resize" or "window"."""

    keys_may_be_absent = False
    resized_dtype: ClassVar[str] = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.shape, tuple | list) or len(self.shape) != 3:
            raise Error(f"shape must be (height, width, channels), not {self.shape!r}.")
        size = [
            side if side is None or isinstance(side, str) else whole_number(name, side)
            for name, side in zip(("height", "width"), self.shape[:2], strict=True)
        ]
        self._set(shape=(*size, whole_number("channels", self.shape[2])))
        if None in size and not self.storage.states_its_size:
            raise Error(
                f'"{self.name}": raw bytes do not say their size.',
                cure="Give height and width as numbers, or as the keys that hold them: "
                '("image/height", "image/width", 3).',
            )
        one_of(f"dtype of a {self.format} image", self.dtype, self.storage.dtypes)
        if self.channels_first and self.storage.is_file:
            raise Error(f'"{self.name}": channels_first does not apply to image files.')
        if self.resize is not None:
            self._set(resize=height_and_width("resize", self.resize))
        elif self.half_pixel:
            raise Error("half_pixel says how to resize, so it needs resize=(height, width).")

    @property
    def storage(self) -> RawBytes:
        return FORMATS[self.format]

    @property
    def kind(self) -> str:
        return meanings.kind_of_image(self.name, self.key)

    @property
    def is_never_blended(self) -> bool:
        """Whether it is a mask, of class numbers or of colours that stand for classes."""
        return self.holds_classes or (self.kind == "mask" and "float" not in self.dtype)

    @property
    def drops_bits(self) -> bool:
        return self.dtype == "uint8" and not self.holds_classes

    @property
    def drops_alpha(self) -> bool:
        return self.shape[2] < 4 and not self.holds_classes and self.format != "float_png"

    @property
    def known_shape(self) -> list[int | None]:
        """The stored shape, with None for the sides that depend on the record."""
        return [side if isinstance(side, int) else None for side in self.shape]

    @property
    def shared(self) -> dict[str, str]:
        return sides.stored(self.shape)

    @property
    def stored(self) -> dict[str, str]:
        dtype = self.dtype if self.storage.is_list else "string"
        return {self.key: dtype} | self.shared

    @property
    def lengths(self) -> dict[str, int | None]:
        lists = sides.lengths(self.shape)
        if self.storage.is_list and self.size_keys:
            lists[self.key] = None
        elif self.storage.is_list:
            lists[self.key] = math.prod(side or 0 for side in self.known_shape)
        return lists

    @property
    def one_at_a_time(self) -> bool:
        """Whether a batch of them takes a loop even if they have one size, as files do."""
        ragged = None in self.lengths.values() or bool(sides.lengths(self.shape))
        return self.storage.states_its_size or ragged

    @property
    def antialiases(self) -> bool:
        return bool(self._sized_by)

    @property
    def is_window(self) -> bool:
        return self._sized_by == "window"

    @property
    def may_be_reduced(self) -> bool:
        """Whether it may be a JPEG, and may then be decoded in part or at a reduced size."""
        is_photo = self.dtype == "uint8" and self.shape[2] != 4 and not self.is_never_blended
        return self.storage.is_file and is_photo

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return *(self.resize or self.known_shape[:2]), self.shape[2]

    @property
    def output_dtype(self) -> str:
        return self.resized_dtype if self.resize else self.dtype

    def resized(self, size: tuple[int, int], by: str) -> Self:
        shape = (None, None, self.shape[2]) if self.storage.states_its_size else self.shape
        return replace(self, shape=shape, resize=size, half_pixel=True, _sized_by=by)

    def at_stored_size(self) -> Self:
        return replace(self, resize=None, half_pixel=False, _sized_by="")

    def adapted(self, record: Record, others: Sequence[Feature]) -> Self:
        """Read each size key as a list or as one number, to match a feature that shares it."""
        shape: Any = list(self.shape)
        for axis, (key, place, packed) in sides.sources(self.shape).items():
            for other in others:
                shares_the_key = isinstance(other, Scalar | Values) and other.key == key
                if shares_the_key and not place and not packed:
                    shape[axis] = f"{key}[0]" if other.lengths else key
        return replace(self, shape=shape)

    def size_in(self, record: Record) -> tuple[int, int]:
        """Return the stored height and width, in a record whose keys have been checked."""
        size = self.storage.size(self, record)
        if not self._allows(size):
            raise Error(
                f"the size is wrong: the image is {times(size)}, but the layout expects "
                f"{times(self.shape[:2])}.",
                cure="Pass resize=(height, width).",
            )
        return size

    def _allows(self, shape: Sequence[int]) -> bool:
        return all(known in (None, n) for known, n in zip(self.known_shape, shape, strict=False))

    def check_values(self, record: Record) -> None:
        self.size_in(record)
        if self.storage.is_file:
            self.require_no_loss(record[self.key].values[0])

    def require_no_loss(self, data: bytes) -> None:
        """Refuse an image file that this feature would decode to less than it shows."""
        encoding = image_files.encoding_of(data)
        if self.drops_bits and encoding == "png" and data[24:25] == b"\x10":
            cause = "the PNG has 16 bits, of which a uint8 feature would keep 8."
            raise Error(cause, cure='Give the feature format="png", dtype="uint16".')
        if self.drops_alpha and encoding != "jpeg" and image_files.needs_alpha(data):
            raise Error(image_files.ONLY_IN_ALPHA, cure=image_files.KEEP_ALPHA)

    def array(self, record: Record) -> np.ndarray:
        """Return one record's pixels, checked and unscaled, without TensorFlow."""
        self.check_keys(record)
        self.size_in(record)
        return self.storage.array(self, record)

    def encode(self, value: Any) -> Encoding:
        if isinstance(value, os.PathLike):
            return self._encode_file(Path(value))
        if self.storage.is_file and isinstance(value, bytes):
            if self.holds_classes:
                size = image_files.class_numbers(value).shape[:2]
            else:
                size = image_files.header_of(value, decode=True)[1:3]
            self._require_shape((*size, self.shape[2]))
            self.require_no_loss(value)
            encoding = {self.key: [value]}
        else:
            pixels = self._as_pixels(value)
            size = pixels.shape[:2]
            encoding = {self.key: self.storage.encode(self, pixels)}
        sizes: Encoding = {}
        for axis, (key, place, packed) in sides.sources(self.shape).items():
            # In a list, the place that neither side takes is the channels'.
            numbers = sizes.setdefault(key, [self.shape[2]] * (1 if place is None else 3))
            numbers[place or 0] = size[axis]
            encoding[key] = [packing.packed(numbers, packed)] if packed else numbers
        return encoding

    def _encode_file(self, path: Path) -> Encoding:
        """Store an image file's own bytes, or its pixels if the feature is raw."""
        try:
            data = path.read_bytes()
            if self.storage.is_file:
                return self.encode(data)
            decode = image_files.class_numbers if self.holds_classes else image_files.pixels
            return self.encode(decode(data))
        except OSError as error:
            raise Error(f"{path} cannot be read ({error.strerror}).", cure="Check it.") from None
        except Error as error:
            raise error.updated(cause=f"{path}: {error.cause}") from None

    def require_same_size(self, key: str, own: Sequence[int], earlier: Sequence[int]) -> None:
        """Raise `Error` if an earlier feature of the example gave this size key another value."""
        for axis, (its_key, place, packed) in sides.sources(self.shape).items():
            index = 0 if packed else place or 0
            stored = earlier[index] if index < len(earlier) else "too short"
            if its_key == key and stored != own[index]:
                raise Error(
                    f'its "{self.shape[axis]}" is {own[index]}, but an earlier feature made that '
                    f"{stored}.",
                    cure="Features that share a size key must give one size.",
                )

    def _as_pixels(self, value: Any) -> np.ndarray:
        pixels = as_array(value)
        if pixels.dtype.name != self.dtype:
            found = pixels.dtype.name if pixels.ndim else type(value).__name__
            raise Error(
                f"is {found}, but the layout stores an array of {self.dtype}.",
                cure="Pass the pixels as they are to be stored, before any scaling, or change the "
                "feature's dtype. Pass an image file as a pathlib.Path.",
            )
        if pixels.ndim == 2 and self.shape[2] == 1:
            pixels = pixels[..., None]
        self._require_shape(pixels.shape)
        return pixels

    def _require_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 3 or 0 in shape or not self._allows(shape):
            wanted = f"{times(self.known_shape)} (height, width, channels)"
            cure = "Pass one image of the stored size, or change the layout."
            raise Error(f"is {times(shape)}, but the layout stores {wanted}.", cure=cure)
        if self.size_keys and self.shape[0] == self.shape[1] and shape[0] != shape[1]:
            cause = f"is {times(shape)}, but one key holds both sides."
            raise Error(cause, cure="Pass a square image.")


@dataclass(frozen=True)
class Image(Picture):
    """An image that a batch holds as float32, with black and white at `value_range`."""

    _: KW_ONLY
    value_range: tuple[float, float] = (0.0, 1.0)
    planes: tuple[str, ...] = ()
    """A name for each channel, where the channels are separate grey images."""

    output_dtype = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(value_range=value_ends(self.value_range), planes=tuple(self.planes))
        if self.dtype == "bool":
            raise Error(f'"{self.name}": an image of bools is a Mask.')
        if self.planes and len(self.planes) != self.shape[2]:
            raise Error(f"planes must name all {self.shape[2]} channels: {self.planes!r}.")

    @property
    def white(self) -> int:
        """The stored value that becomes the top of `value_range`."""
        if self.dtype.startswith("float"):
            return 1
        return 65535 if self.dtype == "uint16" else 255

    def unscaled(self) -> Picture:
        return Unscaled(**{x.name: getattr(self, x.name) for x in fields(Unscaled)})

    def with_value_range(self, value_range: tuple[float, float] | str) -> "Image":
        """Return the image as `load(value_range=)` delivers it."""
        stays_uint8 = isinstance(value_range, str)
        # Floats and signed numbers may be anything, such as metres, so they have no known white.
        if self.dtype not in (("uint8",) if stays_uint8 else ("uint8", "uint16")):
            raise Error(
                f'value_range={value_range!r} does not apply to "{self.name}", which is stored '
                f"as {self.dtype}.",
                cure="Leave it out. In a layout, each image can have a value_range= of its own.",
            )
        settings = {x.name: getattr(self, x.name) for x in fields(Image)}
        settings["value_range"] = (0, 255) if stays_uint8 else value_range
        if stays_uint8:
            return Uint8Image(**settings)
        return Encoded(**settings) if self.storage.is_file else Raw(**settings)

    @property
    def scaling(self) -> tuple[float, float]:
        """The pair (zero, step) in `(stored - zero) * step`, which gives the same bits under XLA.

        XLA would fuse a product and then a sum into one instruction, which rounds differently.
        """
        low, high = self.value_range
        return -low * self.white / (high - low), (high - low) / self.white


@dataclass(frozen=True)
class Raw(Image):
    """An image stored as its pixels, row by row.

    `format` is "raw" for little-endian bytes, "base64" for those as text, "tensor" for what
    `tf.io.serialize_tensor` makes, or "list" for a list of floats or int64s.
    """

    def __post_init__(self) -> None:
        one_of("format", self.format, [name for name, x in FORMATS.items() if not x.is_file])
        super().__post_init__()


@dataclass(frozen=True)
class Encoded(Image):
    """An image stored as an image file. `format` is what `write` makes of an array."""

    shape: tuple[Side, Side, int] = (None, None, 3)
    _: KW_ONLY
    format: str = "jpeg"

    def __post_init__(self) -> None:
        one_of("format", self.format, [name for name, x in FORMATS.items() if x.is_file])
        super().__post_init__()
        if self.format == "float_png" and self.shape[2] != 1:
            raise Error(f'"{self.name}": a PNG of floats has 1 channel, not {self.shape[2]}.')
        if self.shape[2] not in ((1, 3) if self.format == "jpeg" else (1, 3, 4)):
            raise Error(
                f'"{self.name}": JPEG has 1 or 3 channels and PNG 1, 3 or 4, not {self.shape[2]}.',
                cure="Raw takes any number.",
            )


@dataclass(frozen=True)
class Mask(Picture):
    """A class number for each pixel: int32 in a batch, never scaled and never interpolated."""

    _: KW_ONLY
    classes: tuple[str, ...] = field(default=(), compare=False)
    """A name for each class number, from 0, for the views."""

    holds_classes = True
    resized_dtype = "int32"
    output_dtype = "int32"

    def __post_init__(self) -> None:
        one_of("format", self.format, [name for name, x in FORMATS.items() if x.holds_masks])
        super().__post_init__()
        self._set(classes=class_tuple(self.classes))
        if self.format == "png" and self.shape[2] != 1:
            raise Error(f'"{self.name}": a PNG mask has 1 channel, not {self.shape[2]}.')

    @property
    def may_not_fit(self) -> bool:
        """Whether its dtype holds numbers that int32 does not."""
        return self.dtype == "int64" or self.dtype.startswith("float")

    def check_values(self, record: Record) -> None:
        super().check_values(record)
        if self.may_not_fit:
            _require_int32(self.storage.array(self, record))

    def _as_pixels(self, value: Any) -> np.ndarray:
        numbers = as_array(value)
        if numbers.dtype.kind in "biu" and np.array_equal(numbers.astype(self.dtype), numbers):
            value = numbers.astype(self.dtype)
        pixels = super()._as_pixels(value)
        if self.may_not_fit:
            _require_int32(pixels)
        return pixels


@dataclass(frozen=True)
class Uint8Image(Image):
    """An image that a batch holds as uint8, for `value_range="uint8"`. Resizing rounds it."""

    output_dtype = "uint8"

    def unscaled(self) -> Picture:
        return self


@dataclass(frozen=True)
class Unscaled(Picture):
    """An image whose scaling is left to a later step."""


def fits_int32(mask: np.ndarray) -> np.ndarray:
    """Flag the class numbers that fit a batch's int32. A larger one would wrap around."""
    with np.errstate(invalid="ignore"):
        return mask == mask.astype(np.int32)


def _require_int32(mask: np.ndarray) -> None:
    too_large = mask[~fits_int32(mask)]
    if too_large.size and not float(too_large[0]).is_integer():
        cause = f"it holds {too_large[0]:.4g}, which is no class number."
        raise Error(cause, cure="Resize masks by nearest neighbour. Read soft ones with Raw.")
    if too_large.size:
        raise Error(
            f"the class number {too_large[0]} does not fit in int32, the type of a mask in a "
            "batch.",
            cure="Number the classes from 0.",
        )
