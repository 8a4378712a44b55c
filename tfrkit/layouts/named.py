"""The layouts of the five classic pipelines."""

from dataclasses import replace

from tfrkit.errors import Error, whole_number
from tfrkit.layouts.features import Note, Scalar
from tfrkit.layouts.images import Encoded, Raw
from tfrkit.layouts.layout import Layout

_PATCH_MEAN, _PATCH_STD = 0.487, 0.189


def composite(
    *,
    resize: tuple[int, int] | None = None,
    half_pixel: bool = False,
    value_range: tuple[float, float] = (-1, 1),
) -> Layout:
    """An image with something pasted in, and its background. Each record holds its own size."""
    shape = ("image/height", "image/width", 3)
    pictures = [
        Raw(name, shape, key=key, resize=resize, half_pixel=half_pixel, value_range=value_range)
        for name, key in (("composite", "image/encoded_cp"), ("background", "image/encoded_bg"))
    ]
    return Layout([*pictures, Note("format", "raw", key="image/format")], "composite")


def super_resolution(height: int, width: int, scale: int, channels: int = 3) -> Layout:
    """A `label` of height×width, and an `image` of it that is `scale` times smaller."""
    label = Raw("label", (height, width, channels))
    if whole_number("scale", scale) > min(
        whole_number("height", height), whole_number("width", width)
    ):
        cause = f"scale={scale} leaves no pixels of a {height}×{width} image."
        raise Error(cause, cure="Lower it.")
    image = Raw("image", (height // scale, width // scale, channels))
    return Layout([image, label], "super_resolution")


def triplets(*, standardise: bool = False, half_pixel: bool = False) -> Layout:
    """Three grey 64×64 patches as channels, halved to 32×32."""
    patches = _patches(("anchor", "match", "non-match"), standardise, half_pixel)
    return Layout([patches], "triplets")


def patch_pairs(*, standardise: bool = False, half_pixel: bool = False) -> Layout:
    """Two grey 64×64 patches as channels, halved to 32×32, and a `label`: 1 where they match."""
    patches = _patches(("first", "second"), standardise, half_pixel)
    return Layout([patches, Scalar("label")], "patch_pairs")


def _patches(planes: tuple[str, ...], standardise: bool, half_pixel: bool) -> Raw:
    mean, std = (_PATCH_MEAN, _PATCH_STD) if standardise else (0, 1)
    return Raw(
        "image",
        (64, 64, len(planes)),
        resize=(32, 32),
        half_pixel=half_pixel,
        value_range=((0 - mean) / std, (1 - mean) / std),
        planes=planes,
    )


def labelled(height: int, width: int, channels: int) -> Layout:
    """An `image` and its class, a float32 `label`."""
    return Layout([Raw("image", (height, width, channels)), Scalar("label")], "labelled")


def mnist() -> Layout:
    """`labelled(28, 28, 1)`."""
    return replace(labelled(28, 28, 1), name="mnist")


def cifar10() -> Layout:
    """`labelled(32, 32, 3)`."""
    return replace(labelled(32, 32, 3), name="cifar10")


def domain(height: int = 256, width: int = 256, *, half_pixel: bool = False) -> Layout:
    """JPEGs of any size, resized to height×width."""
    image = Encoded(
        "image",
        key="image/encoded_image",
        resize=(height, width),
        half_pixel=half_pixel,
        value_range=(-1, 1),
    )
    return Layout([image, Note("file_name", key="image/file_name")], "domain")


WITHOUT_ARGUMENTS = (composite, triplets, patch_pairs, mnist, cifar10, domain)
