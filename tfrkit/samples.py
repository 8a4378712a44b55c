"""The small datasets that come with the kit. Their credits are in data_samples/CREDITS.md."""

from pathlib import Path

from tfrkit import layouts
from tfrkit._records import growth
from tfrkit._util import shipped
from tfrkit._util.errors import one_of
from tfrkit.layouts import Encoded, Layout, Scalar

__all__ = ["NAMES", "class_names", "grow", "layout", "path"]

_SAMPLES: dict[str, tuple[Layout, dict[str, str]]] = {
    "composite": (layouts.composite(), {"train": "composite/train", "test": "composite/test"}),
    "super_resolution": (
        layouts.super_resolution(96, 96, 4),
        # In a folder of its own, because programs read the first folder as the training data.
        {"train": "super_resolution/train", "test": "super_resolution_test/test"},
    ),
    "triplets": (layouts.triplets(), {"train": "patches/train_triplets"}),
    "patch_pairs": (layouts.patch_pairs(), {"test": "patches/test_pairs"}),
    "mnist": (layouts.mnist(), {"train": "mnist/train_mnist", "test": "mnist/test_mnist"}),
    "photos": (layouts.cifar10(), {"train": "photos/train_photos", "test": "photos/test_photos"}),
    "domain_a": (layouts.domain(), {"train": "domains/a"}),
    "domain_b": (layouts.domain(), {"train": "domains/b"}),
    "hard_triplets": (layouts.triplets(), {"train": "hard_patches/train_triplets"}),
    "hard_pairs": (layouts.patch_pairs(), {"test": "hard_patches/test_pairs"}),
    "large_photos": (
        Layout([Encoded("image", (375, 500, 3)), Scalar("label", "int64")]),
        {"train": "large_photos/train"},
    ),
}
NAMES = tuple(_SAMPLES)
_PHOTOS = "astronaut cat temple coffee flower galaxies tissue motorcycle retina rocket"
_MATCHES = ("no match", "match")
_CLASS_NAMES = {"photos": tuple(_PHOTOS.split()), "patch_pairs": _MATCHES, "hard_pairs": _MATCHES}
_CLASS_NAMES["large_photos"] = _CLASS_NAMES["photos"]


def path(name: str, split: str | None = None) -> Path:
    """A sample's file. `split` is "train" or "test"; by default, the first that the sample has."""
    files = _SAMPLES[one_of("sample", name, NAMES)][1]
    split = next(iter(files)) if split is None else one_of(f'split of "{name}"', split, files)
    return shipped.SAMPLES / f"{files[split]}.tfrecords"


def layout(name: str) -> Layout:
    """The layout that a sample was written with."""
    return _SAMPLES[one_of("sample", name, NAMES)][0]


def class_names(name: str) -> tuple[str, ...]:
    """What a sample's labels stand for; nothing where they speak for themselves."""
    return _CLASS_NAMES.get(one_of("sample", name, NAMES), ())


def grow(name: str, to: str | Path, megabytes: float) -> Path:
    """Write a sample again and again to the file `to`, until that holds `megabytes` or more."""
    return growth.grow([path(name)], to, megabytes)


def files() -> list[Path]:
    return [path(name, split) for name, (_, splits) in _SAMPLES.items() for split in splits]


def name_of(file: str) -> str | None:
    """The sample that `file` is one of the splits of, if any."""
    for name, (_, splits) in _SAMPLES.items():
        if Path(file).resolve() in (path(name, split).resolve() for split in splits):
            return name
    return None
