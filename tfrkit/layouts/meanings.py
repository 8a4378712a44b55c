"""What a feature's name says that it holds: the label, or places in an image."""

import re
from collections.abc import Collection, Mapping, Sequence

from tfrkit._util.markup import literal
from tfrkit.errors import Error, listing, warn

CLASS_WORDS = {"label", "labels", "class", "category", "target", "y", "gt"}
OBJECT_WORDS = {"object", "objects", "bbox", "box", "boxes", "bboxes", "faces"}
_KEYPOINTS = {"keypoint", "keypoints", "kpt", "kpts", "kps", "landmark", "landmarks", "joints"}
_KEYPOINTS |= {"polygon", "polygons"}
_ABOUT_KEYPOINTS = {"id", "ids", "index", "name", "names", "text", "num", "count", "score"}
_ABOUT_KEYPOINTS |= {"scores", "weights", "label", "labels", "class"}
_MAYBE_PLACES = {"bbox", "bboxes", "box", "boxes", "point", "points", "coords", "coordinates"}
_MAYBE_PLACES |= {"corners", "center", "centre", "xy", "mask", "segmentation"}
_X = re.compile(r"c?x(min|max|\d+)?")


def words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_named_like_a_label(name: str) -> bool:
    """Return True for "target" or "image/class/id", and False for "class_name" or "box/label"."""
    own = words(name)
    if not set(own) & CLASS_WORDS or set(own) & OBJECT_WORDS:
        return False
    return name == "y" or own[-1] in CLASS_WORDS - {"y"} | {"id", "idx", "index"}


def label_rank(name: str, dtype: str | None) -> tuple[bool, bool, int]:
    """Rank a name that is like a label. The lowest is taken, and numbers come before text."""
    return dtype == "string", words(name)[-1] != "label", len(name)


def label_among(scalars: Mapping[str, str | None]) -> str | None:
    """Return the name of the label, given each scalar's name and dtype."""
    plain = [name for name in scalars if name.rpartition("/")[2] in ("label", "class")]
    named = plain or [name for name in scalars if is_named_like_a_label(name)]
    if named:
        return min(named, key=lambda name: label_rank(name, scalars[name]))
    return next(iter(scalars)) if len(scalars) == 1 else None


def holds_a_file_name(name: str) -> bool:
    """Return True for "file_name", "image/filename" or "path"."""
    return "".join(words(name)).endswith(("filename", "path"))


def holds_keypoints(name: str, is_scalar: bool) -> bool:
    """Return whether numbers of this name are keypoints, or say which of them can be seen."""
    own = words(name)
    if not set(own) & _KEYPOINTS or own[0] in ("num", "n") or own[-1] in _ABOUT_KEYPOINTS:
        return False
    return not is_scalar or own[-1] in ("x", "y")  # One "landmark" is a class.


def _may_hold_places(name: str, is_scalar: bool, others: Collection[str]) -> bool:
    """Return whether it is named like boxes or points, or is an x for which `others` has a y."""
    own = words(name)
    if own and own[-1] in _MAYBE_PLACES and not is_scalar and "attention" not in own:
        return True
    as_y = [word.replace("x", "y", 1) if _X.fullmatch(word) else word for word in own]
    return as_y != own and any(words(other) == as_y for other in others)


def check_places(numbers: Mapping[str, tuple[Sequence[str], bool]], step: str) -> None:
    """Refuse keypoints, which `step` would leave behind, and warn of what may be other places.

    Args:
        numbers: by name, the name and key of each entry of numbers, and whether it is a scalar.
    """
    everything = [spelling for spellings, _ in numbers.values() for spelling in spellings]
    keypoints, doubtful = [], []
    for name, (spellings, is_scalar) in numbers.items():
        if any(holds_keypoints(x, is_scalar) for x in spellings):
            keypoints.append(name)
        elif any(_may_hold_places(x, is_scalar, everything) for x in spellings):
            doubtful.append(name)
    if keypoints:
        cause = f"{step} moves the image, but cannot move the keypoints {listing(keypoints, 4)}."
        raise Error(cause, cure=f"Move both in a step of your own. {leaving_out(keypoints)}")
    if doubtful:
        warn(
            f"{step} moves the image, but not {listing(doubtful, 4)}. If those are places in the "
            "image, they no longer fit it. Boxes follow it if they are described with Boxes."
        )


def leaving_out(names: Sequence[str]) -> str:
    unwanted = f"[{', '.join(map(literal, names))}]"
    return (
        "To load the rest, pass the layout tfrkit.layouts.Layout([x for x in layout.features if "
        f"x.name not in {unwanted}]), where layout is yours, or tfrkit.inspect(source).layout."
    )


def holds_directions(name: str) -> bool:
    """Return whether an image of this name holds vectors, which a flip or resize must change."""
    return bool(set(words(name)) & {"flow", "normals", "disparity"})


def holds_measurements(name: str) -> bool:
    """Return whether an image of this name holds something other than brightness."""
    kinds = {"depth", "mask", "alpha", "matte", "heatmap", "heatmaps", "weights", "elevation"}
    return holds_directions(name) or bool(set(words(name)) & kinds)
