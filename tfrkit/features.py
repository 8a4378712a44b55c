"""What a record holds, as frozen dataclasses. No TensorFlow."""

import math
import numbers
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from tfrkit.errors import Error, height_and_width, listing, one_of, value_ends, whole_number

Side = int | str | None
"""A number of pixels, the int64 that holds it ("height", "shape[0]"), or None for "any"."""
Fill = float | str | None

RAW_DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64")
PICTURE_FILES = ("jpeg", "png")
_DTYPES = {
    "raw": RAW_DTYPES,
    "tensor": (*RAW_DTYPES, "int8", "bool"),
    "list": ("float32", "int64"),
    "png": ("uint8", "uint16"),
    "jpeg": ("uint8",),
}


def source_of(side: str) -> tuple[str, int | None]:
    """The key that holds a side, and the side's place if that key is a list."""
    match = re.fullmatch(r"(.+)\[([012])\]", side)
    return (match[1], int(match[2])) if match else (side, None)


@dataclass(frozen=True)
class Feature:
    """`name` is its name in a batch; `key`, by default the same, is its name in the record."""

    name: str
    _: KW_ONLY
    key: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and isinstance(self.key, str)):
            raise Error(f"A feature's name and key must be text, not {self.name!r}, {self.key!r}.")
        self._set(key=self.key or self.name)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @property
    def stored(self) -> dict[str, str]:
        """The record's keys that this feature takes up, each with its type."""
        return {self.key: "string"}

    @property
    def lengths(self) -> dict[str, int | None]:
        """Those of its keys that hold a list, each with its length. None is any, or no key."""
        return {}

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        """One example's shape in a batch; None where it depends on the record."""
        return ()


def _check_fill(argument: str, value: object, dtype: str) -> None:
    kind = {"string": str, "int64": numbers.Integral}.get(dtype, numbers.Real)
    if value is not None and not isinstance(value, kind):
        raise Error(f"{argument} must be None or a value of the dtype {dtype}, not {value!r}.")


@dataclass(frozen=True)
class Scalar(Feature):
    """One float32, int64 or string for each example."""

    dtype: str = "float32"
    _: KW_ONLY
    stored_as: str | None = None
    """The type in the file, where one kind of number is stored as the other."""
    default: Fill = None
    """For records that lack it. Without one, such a record is an error."""

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("dtype", self.dtype, ("float32", "int64", "string"))
        if self.stored_as is not None:
            kinds = ("string",) if self.dtype == "string" else ("float32", "int64")
            one_of("stored_as", self.stored_as, kinds)
        _check_fill("default", self.default, self.dtype)

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: self.stored_as or self.dtype}

    @property
    def lengths(self) -> dict[str, int | None]:
        return {} if self.default is None else {self.key: None}


@dataclass(frozen=True)
class Values(Feature):
    """A list of `length` for each example. With `pad`, a shorter or absent one is filled up."""

    length: int
    dtype: str = "float32"
    _: KW_ONLY
    pad: Fill = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(length=whole_number("length", self.length))
        _check_fill("pad", self.pad, one_of("dtype", self.dtype, ("float32", "int64", "string")))

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: self.dtype}

    @property
    def lengths(self) -> dict[str, int | None]:
        return {self.key: self.length if self.pad is None else None}

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return (self.length,)


@dataclass(frozen=True)
class Boxes(Feature):
    """Rows of (ymin, xmin, ymax, xmax) from 0 to 1, filled up to `most` with rows of −1.

    A key with "{}" in it stands for four lists, one for each of those words. Any other key holds
    all the rows in one list.
    """

    most: int = 100
    CORNERS = ("ymin", "xmin", "ymax", "xmax")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(most=whole_number("most", self.most))
        if not self.name.endswith("boxes"):
            raise Error(
                f'"{self.name}": the name of Boxes must end in "boxes", which is how flips and '
                "crops find them in a batch.",
                cure="Give the record's own name as key=.",
            )

    @property
    def stored(self) -> dict[str, str]:
        return {self.key.replace("{}", corner): "float32" for corner in self.CORNERS}

    @property
    def lengths(self) -> dict[str, int | None]:
        return dict.fromkeys(self.stored)

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return self.most, 4


@dataclass(frozen=True)
class Note(Feature):
    """Text that `write` stores and readers pass over, such as a file name."""

    default: str = ""


@dataclass(frozen=True)
class Picture(Feature):
    """What images and masks share. `shape` is the stored (height, width, channels)."""

    shape: tuple[Side, Side, int]
    _: KW_ONLY
    format: str = "raw"
    dtype: str = "uint8"
    resize: tuple[int, int] | None = None
    half_pixel: bool = False
    """Resize as `tf.image.resize` does. The default is TensorFlow 1's convention."""
    channels_first: bool = False
    """Stored one whole channel after another. `shape` and the batch still have channels last."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.shape, tuple | list) or len(self.shape) != 3:
            raise Error(f"shape must be (height, width, channels), not {self.shape!r}.")
        sides = [
            side if side is None or isinstance(side, str) else whole_number(name, side)
            for name, side in zip(("height", "width"), self.shape[:2], strict=True)
        ]
        self._set(shape=(*sides, whole_number("channels", self.shape[2])))
        if self.format in ("raw", "list") and None in sides:
            raise Error(
                f'"{self.name}": raw bytes do not say their size.',
                cure="Give height and width as numbers, or as the keys that hold them: "
                '("image/height", "image/width", 3).',
            )
        one_of(f"dtype of a {self.format} picture", self.dtype, _DTYPES[self.format])
        if self.channels_first and self.format in PICTURE_FILES:
            raise Error(f'"{self.name}": channels_first does not apply to picture files.')
        if self.resize is not None:
            self._set(resize=height_and_width("resize", self.resize))
        elif self.half_pixel:
            raise Error("half_pixel says how to resize, so it needs resize=(height, width).")

    @property
    def size_keys(self) -> list[str]:
        return [source_of(side)[0] for side in self.shape if isinstance(side, str)]

    @property
    def stored(self) -> dict[str, str]:
        dtype = self.dtype if self.format == "list" else "string"
        return {self.key: dtype} | dict.fromkeys(self.size_keys, "int64")

    @property
    def lengths(self) -> dict[str, int | None]:
        lists = dict.fromkeys(key for key in self.size_keys if key not in self.shape)
        if self.format == "list":
            lists[self.key] = None if self.size_keys else math.prod(n or 0 for n in self.shape)
        return lists

    @property
    def one_at_a_time(self) -> bool:
        """Whether a batch of them takes a loop: files, tensors, and pictures of unequal size."""
        ragged = None in self.lengths.values()
        return self.format not in ("raw", "list") or ragged or bool(self.resize and self.size_keys)

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        shape = (*(self.resize or self.shape[:2]), self.shape[2])
        return tuple(side if isinstance(side, int) else None for side in shape)


@dataclass(frozen=True)
class Image(Picture):
    """A picture that a batch holds as float32, with black and white at `value_range`."""

    _: KW_ONLY
    value_range: tuple[float, float] = (0.0, 1.0)
    planes: tuple[str, ...] = ()
    """A name for each channel, where the channels are separate grey pictures."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(value_range=value_ends(self.value_range), planes=tuple(self.planes))
        if self.dtype == "bool":
            raise Error(f'"{self.name}": a picture of bools is a Mask.')
        if self.planes and len(self.planes) != self.shape[2]:
            raise Error(f"planes must name all {self.shape[2]} channels: {self.planes!r}.")

    @property
    def white(self) -> int:
        """The stored value that becomes the top of `value_range`."""
        return 1 if self.dtype.startswith("float") else 65535 if self.dtype == "uint16" else 255


@dataclass(frozen=True)
class Raw(Image):
    """An image stored as its pixels, row by row.

    `format` is "raw" for little-endian bytes, "tensor" for what `tf.io.serialize_tensor` makes, or
    "list" for a list of floats or int64s.
    """

    def __post_init__(self) -> None:
        one_of("format", self.format, ("raw", "tensor", "list"))
        super().__post_init__()


@dataclass(frozen=True)
class Encoded(Image):
    """An image stored as a picture file. `format` is what `write` makes of an array."""

    shape: tuple[Side, Side, int] = (None, None, 3)
    _: KW_ONLY
    format: str = "jpeg"

    def __post_init__(self) -> None:
        one_of("format", self.format, PICTURE_FILES)
        super().__post_init__()
        if self.shape[2] not in ((1, 3) if self.format == "jpeg" else (1, 3, 4)):
            raise Error(
                f'"{self.name}": JPEG has 1 or 3 channels and PNG 1, 3 or 4, not {self.shape[2]}.',
                cure="Raw takes any number.",
            )


@dataclass(frozen=True)
class Mask(Picture):
    """A class number for each pixel: int32 in a batch, never scaled and never interpolated."""

    def __post_init__(self) -> None:
        one_of("format", self.format, ("raw", "png", "tensor", "list"))
        super().__post_init__()
        whole = [dtype for dtype in _DTYPES[self.format] if not dtype.startswith("float")]
        one_of("dtype of a mask", self.dtype, whole)
        if self.format == "png" and self.shape[2] != 1:
            raise Error(f'"{self.name}": a PNG mask has 1 channel, not {self.shape[2]}.')


@dataclass(frozen=True)
class Unscaled(Picture):
    """An image on its way to a device, still as it is stored."""


Output = Picture | Scalar | Values | Boxes


@dataclass(frozen=True)
class Layout:
    """The features of a record. It drives the writer, the decoders and the views alike."""

    features: Sequence[Feature]
    name: str = field(default="custom", compare=False)

    def __post_init__(self) -> None:
        kinds = (Raw, Encoded, Mask, Unscaled, Scalar, Values, Boxes, Note)
        if not isinstance(self.features, tuple | list) or not all(
            isinstance(feature, kinds) for feature in self.features
        ):
            raise Error(
                "A Layout takes a list of Raw, Encoded, Mask, Scalar, Values, Boxes and Note "
                f"features, not {self.features!r}."
            )
        object.__setattr__(self, "features", tuple(self.features))
        if not self.outputs:
            raise Error("A Layout needs at least one picture or scalar.")
        size_keys = self.size_keys
        # Pictures may share their size keys, and an int64 Scalar may deliver one.
        keys = [
            key
            for f in self.features
            for key in (f.stored if isinstance(f, Boxes) else [f.key])
            if key not in size_keys or f.stored[key] != "int64"
        ]
        for what, names in (
            ("name", [feature.name for feature in self.features]),
            ("key", [*keys, *size_keys]),
        ):
            if twice := sorted({name for name in names if names.count(name) > 1}):
                raise Error(f"Two features have the {what} {listing(twice)}.", cure="Rename one.")

    @property
    def outputs(self) -> list[Output]:
        """The features that a batch holds."""
        return [feature for feature in self.features if isinstance(feature, Output)]

    @property
    def pictures(self) -> list[Picture]:
        return [feature for feature in self.features if isinstance(feature, Picture)]

    @property
    def size_keys(self) -> set[str]:
        return {key for picture in self.pictures for key in picture.size_keys}

    @property
    def label(self) -> Scalar | None:
        """The scalar that holds the class: the one named like a label, or the only one."""
        scalars = [feature for feature in self.features if isinstance(feature, Scalar)]
        named = [f for f in scalars if f.name.rpartition("/")[2] in ("label", "class")]
        return named[0] if named else scalars[0] if len(scalars) == 1 else None

    @property
    def of_any_size(self) -> list[Picture]:
        """The pictures whose size in a batch depends on the record."""
        return [picture for picture in self.pictures if None in picture.output_shape]

    @property
    def stored(self) -> dict[str, str]:
        """The keys that a reader needs, each with its type."""
        return {key: dtype for feature in self.outputs for key, dtype in feature.stored.items()}

    @property
    def lengths(self) -> dict[str, int | None]:
        """The keys that hold a list. Where two features share one, a fixed length wins."""
        lengths: dict[str, int | None] = {}
        for feature in self.outputs:
            for key, length in feature.lengths.items():
                lengths[key] = lengths.get(key) or length
        return lengths

    def resized(self, size: tuple[int, int]) -> "Layout":
        """Every picture at one size: as `tf.image.resize` would, unless it is resized already."""
        features = list(self.features)
        for index, f in enumerate(features):
            if isinstance(f, Picture):
                told = f.format not in ("raw", "list")  # These say their own size, so any will do.
                shape = (None, None, f.shape[2]) if told else f.shape
                half_pixel = f.half_pixel or not f.resize
                features[index] = replace(f, shape=shape, resize=size, half_pixel=half_pixel)
        return replace(self, features=features)


def require_layout(layout: object) -> Layout:
    if not isinstance(layout, Layout):
        hint = "Call it to get the layout" if callable(layout) else "Make one with tfrkit.layouts"
        raise Error(
            f"layout must be a Layout, not {layout!r}.", cure=f"{hint}, as in layouts.mnist()."
        )
    return layout
