"""The layouts of the five classic pipelines."""

from dataclasses import replace

from tfrkit._util.errors import Error, whole_number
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
    """Describe an image with something pasted in, and its background. Records hold their size."""
    shape = ("image/height", "image/width", 3)
    pictures = [
        Raw(name, shape, key=key, resize=resize, half_pixel=half_pixel, value_range=value_range)
        for name, key in (("composite", "image/encoded_cp"), ("background", "image/encoded_bg"))
    ]
    return Layout([*pictures, Note("format", "raw", key="image/format")], "composite")


def super_resolution(height: int, width: int, scale: int, channels: int = 3) -> Layout:
    """Describe a `label` of height×width, and an `image` of it that is `scale` times smaller."""
    label = Raw("label", (height, width, channels))
    shorter_side = min(whole_number("height", height), whole_number("width", width))
    if whole_number("scale", scale) > shorter_side:
        cause = f"scale={scale} leaves no pixels of a {height}×{width} image."
        raise Error(cause, cure="Lower it.")
    image = Raw("image", (height // scale, width // scale, channels))
    return Layout([image, label], "super_resolution")


def triplets(*, standardise: bool = False, half_pixel: bool = False) -> Layout:
    """Describe three grey 64×64 patches as channels, halved to 32×32."""
    patches = _patches(("anchor", "match", "non-match"), standardise, half_pixel)
    return Layout([patches], "triplets")


def patch_pairs(*, standardise: bool = False, half_pixel: bool = False) -> Layout:
    """Describe two grey 64×64 patches as channels, halved to 32×32. `label` is 1 for a match."""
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
    """Describe an `image` and its class, which is a float32 `label`."""
    return Layout([Raw("image", (height, width, channels)), Scalar("label")], "labelled")


def mnist() -> Layout:
    """Describe MNIST's digits, as `labelled(28, 28, 1)` does."""
    return replace(labelled(28, 28, 1), name="mnist")


def cifar10() -> Layout:
    """Describe CIFAR-10's photos, as `labelled(32, 32, 3)` does."""
    return replace(labelled(32, 32, 3), name="cifar10")


def domain(height: int = 256, width: int = 256, *, half_pixel: bool = False) -> Layout:
    """Describe JPEGs of any size, resized to height×width."""
    image = Encoded(
        "image",
        key="image/encoded_image",
        resize=(height, width),
        half_pixel=half_pixel,
        value_range=(-1, 1),
    )
    return Layout([image, Note("file_name", key="image/file_name")], "domain")


WITHOUT_ARGUMENTS = (composite, triplets, patch_pairs, mnist, cifar10, domain)
