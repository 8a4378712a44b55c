"""What an entry of a batch holds. Its name decides, or else its key in the record.

So a user overrules any of this by naming the entry. One whose name ends in "plain" is only data.
"""

import re
from collections.abc import Collection, Mapping

from tfrkit._records.example import Record
from tfrkit._util.errors import Error, listing
from tfrkit._util.markup import literal

_CLASS_WORDS = {"label", "labels", "class", "category", "target", "y", "gt"}
LAND_COVER = {"landcover", "lulc"}
MASK_WORDS = {"mask", "masks", "segmentation", "seg", "annotation", "anno", "segmap", "trimap"}
CORNER_NAMES = (
    ("ymin", "xmin", "ymax", "xmax"),
    ("y_min", "x_min", "y_max", "x_max"),
    ("yMin", "xMin", "yMax", "xMax"),
    ("y1", "x1", "y2", "x2"),
)
_BOXES = {"bbox", "bboxes", "box", "boxes"}
_KEYPOINTS = {"keypoint", "keypoints", "kpt", "kpts", "kps", "landmark", "landmarks", "joints"}
_KEYPOINTS |= {"polygon", "polygons"}
_ABOUT_KEYPOINTS = {"id", "ids", "index", "name", "names", "text", "num", "count", "score"}
_ABOUT_KEYPOINTS |= {"scores", "weights", "label", "labels", "class"}
_LISTS_OF_PLACES = {*_BOXES, "point", "points", "coords", "coordinates", "corners", "center"}
_LISTS_OF_PLACES |= {"centre", "xy", "mask", "segmentation"}
_X = re.compile(r"c?x(mins?|maxs?|\d+)?")
_KINDS_OF_IMAGE = {
    "shifts": {"flow", "disparity"},  # They are in pixels, so a flip or a resize changes them.
    "directions": {"normals"},
    "mask": MASK_WORDS | LAND_COVER,
    "measurements": {"depth", "alpha", "matte", "heatmap", "heatmaps", "weights", "elevation"},
}
LEAVES_PLACES = "moves the image, but cannot move the keypoints or coordinates"
BOXES_FOLLOW = "Boxes follow it if the layout describes them with Boxes. "


def words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_plain(name: str) -> bool:
    return words(name)[-1:] == ["plain"]


def of_objects(name: str) -> bool:
    """Return whether it has an entry for each object in the image, as "box_labels" has."""
    return bool(set(words(name)) & {*_BOXES, "object", "objects", "faces"})


def like_a_mask(key: str) -> bool:
    return bool(set(words(key)) & _KINDS_OF_IMAGE["mask"])


def like_classes(key: str) -> bool:
    return bool(set(words(key)) & _CLASS_WORDS)


def like_a_corner(key: str) -> bool:
    """One of four lists of corners, or one list of whole boxes."""
    names = CORNER_NAMES if of_objects(key) else CORNER_NAMES[:3]  # "x1" could be anything.
    is_whole = bool(set(words(key)[-1:]) & _BOXES)
    return is_whole or any(name in key for corners in names for name in corners)


def is_named_like_a_label(name: str) -> bool:
    """Return True for "target" or "image/class/id", and False for "class_name" or "box/label"."""
    if not like_classes(name) or of_objects(name):
        return False
    return name == "y" or words(name)[-1] in _CLASS_WORDS - {"y"} | {"id", "idx", "index"}


def label_among(scalars: Mapping[str, str | None]) -> str | None:
    """Return the name of the label, given each scalar's name and dtype."""

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        return name != "label", scalars[name] == "string", words(name)[-1] != "label", len(name)

    only = next(iter(scalars)) if len(scalars) == 1 else None
    return min(filter(is_named_like_a_label, scalars), key=rank, default=only)


def holds_a_file_name(name: str) -> bool:
    """Return True for "file_name", "image/filename" or "path"."""
    return "".join(words(name)).endswith(("filename", "path"))


def file_name_in(record: Record) -> str:
    """The name of the file that the record was made from, or "" if it does not say."""
    for key, (dtype, values) in record.items():
        if dtype == "string" and len(values) == 1 and holds_a_file_name(key):
            return str(values[0][:200].decode(errors="backslashreplace"))
    return ""


def kind_of_image(name: str, key: str) -> str:
    """Return "photo", or one of the kinds above."""
    if is_plain(name):
        return "measurements"
    for spelling in (name, key):
        own = words(spelling)
        if own[-1:] == ["photo"] or spelling.endswith(("/image", "/img", "/rgb")):
            break
        for kind, known in _KINDS_OF_IMAGE.items():
            if known & set(own):
                return kind
    return "photo"


def places_among(numbers: Mapping[str, tuple[str, bool]]) -> dict[str, str]:
    """Return the name and key of those that hold keypoints, corners or other places in the image.

    Args:
        numbers: by name, the key of each entry of numbers, and whether it is a scalar.
    """
    others = {tuple(words(x)) for name, (key, _) in numbers.items() for x in (name, key)}
    return {
        name: key
        for name, (key, is_scalar) in numbers.items()
        if not is_plain(name) and any(_are_places(words(x), is_scalar, others) for x in (name, key))
    }


def _are_places(own: list[str], is_scalar: bool, others: Collection[tuple[str, ...]]) -> bool:
    if not own or own[0] in ("num", "n") or own[-1] in _ABOUT_KEYPOINTS or "attention" in own:
        return False
    if set(own) & _KEYPOINTS:
        return not is_scalar or own[-1] in ("x", "y")  # One "landmark" is a class.
    if own[-1] in _LISTS_OF_PLACES and not is_scalar:
        return True
    as_y = [x.replace("x", "y", 1) if _X.fullmatch(x) else x.replace("left", "top") for x in own]
    return as_y != own and tuple(as_y) in others


def refuse(step: str, what: str, keys: Mapping[str, str], cure: str = "") -> None:
    """Raise `Error` if there are any entries, given by name and key, that `step` would spoil."""
    if not keys:
        return
    name, key = next(iter(keys.items()))
    raise Error(
        f"{step} {what} {listing(keys, 4)}.",
        cure=f"{cure}To take an entry as it is, or to change it in a step of your own, call it "
        f'"{name}_plain", with key="{key}" in a layout. To load the rest, pass the layout '
        f"tfrkit.layouts.Layout([x for x in layout.features if x.name not in {literal([*keys])}]), "
        "where layout is yours, or tfrkit.inspect(source).layout.",
    )
