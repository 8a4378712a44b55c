"""What the name of a folder says."""

import re
import unicodedata

from tfrkit.layouts.meanings import like_a_mask, words

_CONTAINERS = {"image", "images", "img", "imgs", "jpegimages", "input", "inputs", "lr", "hr", "gt"}
_CONTAINERS |= {"data", "dataset", "set", "part", "batch", "fold", "shard", "chunk", "split"}
_INPUTS = {"low", "lr", "lowres", "input", "inputs", "image", "images", "img", "imgs", "source"}
_INPUTS |= {"composite", "composites", "cp", "noisy", "blur", "blurry", "jpegimages", "rgb"}
_PHOTOS = {"high", "hr", "highres", "background", "backgrounds", "bg", "clean", "sharp"}
_LABELS = {"label", "labels", "gt", "truth", "groundtruth"}
_TARGETS = {"target", "targets", "output", "outputs", "depth", "disparity"}


def plain(name: str) -> str:
    """Return the form in which two spellings of a name are equal."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def letter_words(name: str) -> set[str]:
    return set(re.findall("[a-z]+", " ".join(words(name))))


def is_container(name: str) -> bool:
    """Whether it is a name such as "images", "part_2" or "train_set", which no class has."""
    own = letter_words(name)
    return bool(own) and own - {"train"} <= _CONTAINERS and plain(name) != "train"


def names_a_mask_class(name: str) -> bool:
    """Return True for "with_mask" and "no_mask"."""
    return like_a_mask(name) and bool(letter_words(name) & {"with", "without", "no"})


def role_of(name: str) -> str:
    """Return what a folder of this name would hold in a pair, or "" if the name does not say."""
    own = letter_words(name)
    if (like_a_mask(name) or own & {"annotations", "trimaps"}) and not names_a_mask_class(name):
        return "mask"
    roles = {"label": _LABELS, "photo": _PHOTOS, "target": _TARGETS, "input": _INPUTS}
    return next((role for role, known in roles.items() if own & known), "")


def may_hold_masks(name: str) -> bool:
    return role_of(name) in ("mask", "label")


def is_target(name: str) -> bool:
    return role_of(name) not in ("", "input")
