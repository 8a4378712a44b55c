"""What a record holds: the layouts of the five classic pipelines, and features for your own.

Layout([Raw("image", (64, 48, 3)), Mask("mask", (64, 48, 1)), Scalar("label", "int64")])
"""

from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.features import Feature, Note, Scalar, Values  # noqa: F401
from tfrkit.layouts.images import Encoded, Image, Mask, Picture, Raw  # noqa: F401
from tfrkit.layouts.layout import Layout
from tfrkit.layouts.named import (
    cifar10,
    composite,
    domain,
    labelled,
    mnist,
    patch_pairs,
    super_resolution,
    triplets,
)

__all__ = [
    "Boxes",
    "Encoded",
    "Layout",
    "Mask",
    "Note",
    "Raw",
    "Scalar",
    "Values",
    "cifar10",
    "composite",
    "domain",
    "labelled",
    "mnist",
    "patch_pairs",
    "super_resolution",
    "triplets",
]
