"""What a record holds, as frozen dataclasses. No TensorFlow."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from tfrkit.errors import Error, height_and_width, listing, one_of, value_ends, whole_number

Side = int | str | None
"""A number of pixels, the key of the int64 that holds it, or None for "any"."""

RAW_DTYPES = ("uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64")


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


@dataclass(frozen=True)
class Scalar(Feature):
    """One float32, int64 or string for each example."""

    dtype: str = "float32"
    _: KW_ONLY
    stored_as: str | None = None
    """The type in the file, where one kind of number is stored as the other."""

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("dtype", self.dtype, ("float32", "int64", "string"))
        if self.stored_as is not None:
            kinds = ("string",) if self.dtype == "string" else ("float32", "int64")
            one_of("stored_as", self.stored_as, kinds)

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: self.stored_as or self.dtype}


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

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.shape, tuple | list) or len(self.shape) != 3:
            raise Error(f"shape must be (height, width, channels), not {self.shape!r}.")
        sides = [
            side if side is None or isinstance(side, str) else whole_number(name, side)
            for name, side in zip(("height", "width"), self.shape[:2], strict=True)
        ]
        self._set(shape=(*sides, whole_number("channels", self.shape[2])))
        if self.format == "raw" and None in sides:
            raise Error(
                f'"{self.name}": raw bytes do not say their size. Give height and width as '
                'numbers, or as the keys that hold them: ("image/height", "image/width", 3).'
            )
        dtypes = {"raw": RAW_DTYPES, "png": ("uint8", "uint16")}.get(self.format, ("uint8",))
        one_of(f"dtype of a {self.format} picture", self.dtype, dtypes)
        if self.resize is not None:
            self._set(resize=height_and_width("resize", self.resize))
        elif self.half_pixel:
            raise Error("half_pixel says how to resize, so it needs resize=(height, width).")

    @property
    def size_keys(self) -> list[str]:
        return [side for side in self.shape if isinstance(side, str)]

    @property
    def stored(self) -> dict[str, str]:
        return {self.key: "string"} | dict.fromkeys(self.size_keys, "int64")

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        """One example's shape in a batch; None where it depends on the record."""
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
        if self.planes and len(self.planes) != self.shape[2]:
            raise Error(f"planes must name all {self.shape[2]} channels: {self.planes!r}.")

    @property
    def white(self) -> int:
        """The stored value that becomes the top of `value_range`."""
        return 1 if self.dtype.startswith("float") else 65535 if self.dtype == "uint16" else 255


@dataclass(frozen=True)
class Raw(Image):
    """An image stored as its pixels' bytes: row by row, little-endian."""

    format: str = field(default="raw", init=False, repr=False)


@dataclass(frozen=True)
class Encoded(Image):
    """An image stored as a picture file. `format` is what `write` makes of an array."""

    shape: tuple[Side, Side, int] = (None, None, 3)
    _: KW_ONLY
    format: str = "jpeg"

    def __post_init__(self) -> None:
        one_of("format", self.format, ("jpeg", "png"))
        super().__post_init__()
        if self.shape[2] not in ((1, 3) if self.format == "jpeg" else (1, 3, 4)):
            raise Error(
                f'"{self.name}": JPEG has 1 or 3 channels and PNG 1, 3 or 4, not {self.shape[2]}. '
                "Raw takes any number."
            )


@dataclass(frozen=True)
class Mask(Picture):
    """A class number for each pixel: int32 in a batch, never scaled and never interpolated."""

    def __post_init__(self) -> None:
        one_of("format", self.format, ("raw", "png"))
        super().__post_init__()
        one_of("dtype of a mask", self.dtype, ("uint8", "uint16", "int16", "int32"))
        if self.format == "png" and self.shape[2] != 1:
            raise Error(f'"{self.name}": a PNG mask has 1 channel, not {self.shape[2]}.')


@dataclass(frozen=True)
class Unscaled(Picture):
    """An image on its way to a device, still as it is stored."""


@dataclass(frozen=True)
class Layout:
    """The features of a record. It drives the writer, the decoders and the views alike."""

    features: Sequence[Feature]
    name: str = field(default="custom", compare=False)

    def __post_init__(self) -> None:
        kinds = (Raw, Encoded, Mask, Unscaled, Scalar, Note)
        if not isinstance(self.features, tuple | list) or not all(
            isinstance(feature, kinds) for feature in self.features
        ):
            raise Error(
                "A Layout takes a list of Raw, Encoded, Mask, Scalar and Note features, "
                f"not {self.features!r}."
            )
        object.__setattr__(self, "features", tuple(self.features))
        if not self.outputs:
            raise Error("A Layout needs at least one picture or scalar.")
        size_keys = {key for picture in self.pictures for key in picture.size_keys}
        # Pictures may share their size keys, and an int64 Scalar may deliver one.
        keys = [
            f.key for f in self.features if f.key not in size_keys or f.stored[f.key] != "int64"
        ]
        for what, names in (
            ("name", [feature.name for feature in self.features]),
            ("key", [*keys, *size_keys]),
        ):
            if twice := sorted({name for name in names if names.count(name) > 1}):
                raise Error(f"Two features have the {what} {listing(twice)}. Rename one.")

    @property
    def outputs(self) -> list[Picture | Scalar]:
        """The features that a batch holds."""
        return [feature for feature in self.features if isinstance(feature, Picture | Scalar)]

    @property
    def pictures(self) -> list[Picture]:
        return [feature for feature in self.features if isinstance(feature, Picture)]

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


def require_layout(layout: object) -> Layout:
    if not isinstance(layout, Layout):
        hint = "Call it to get the layout" if callable(layout) else "Make one with tfrkit.layouts"
        raise Error(f"layout must be a Layout, not {layout!r}. {hint}, as in layouts.mnist().")
    return layout
