"""What the inferred layout delivers in a way that its user may not expect."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from tfrkit.errors import Error, times
from tfrkit.inference import key_names, shape_guesses
from tfrkit.inference.contents import Contents
from tfrkit.layouts import Boxes, Feature, Image, Layout, image_files
from tfrkit.records.problems import Place
from tfrkit.records.tensor_proto import parse_tensor

Surprise = tuple[str, str, str]
"""The key, the cause and the cure."""
_PACKINGS = ("float32", "int64", "int32", "float64", "uint8")


def check_layout(contents: Contents, layout: Layout | None) -> None:
    """Add problems of the kind "misread"."""
    if contents.start is None:
        return
    features = layout.outputs if layout else []
    surprises = [*_of_unread_keys(contents, features), *_of_packed_keys(contents, features)]
    surprises += _of_box_keys(contents, features)
    for image in features:
        if isinstance(image, Image):
            surprises += _of_image(image, contents)
    for key, cause, cure in surprises:
        place = Place(contents.start.file)
        contents.problems.add(
            ("misread", key), "warning", place, f'"{key}" {cause}.', cure
        ).count = 1
    for picture in layout.pictures if layout else ():
        if absent := contents.problems.get(("absent", picture.key)):
            absent.severity, absent.cure = "error", "Write the file again without those records."


def _of_unread_keys(contents: Contents, features: list[Feature]) -> Iterator[Surprise]:
    read = {key for feature in features for key in feature.stored}
    for key, reading in contents.readings.items():
        if key not in read and not reading.options and not reading.is_list:
            yield key, f"{reading.doubt}, so no layout reads it", reading.cure


def _of_packed_keys(contents: Contents, features: list[Feature]) -> Iterator[Surprise]:
    """Labels and boxes as bytes."""
    unpacked = {feature.key for feature in features if getattr(feature, "packed", None)}
    for key, tally in contents.tallies.items():
        is_annotation = key_names.like_classes(key) or key_names.of_objects(key)
        if tally.dtype != "string" or not is_annotation or key in {*unpacked, *contents.readings}:
            continue
        values = [x for record in contents.first[:8] if key in record for x in record[key].values]
        values = [x for x in values if isinstance(x, bytes) and x]
        if all(map(key_names.is_a_name, values)):
            continue
        if (tensor := parse_tensor(values[0])) is not None:
            cause = (
                f"holds serialized tensors, the first of {times(tensor.shape)}, which stay bytes"
            )
            yield key, cause, f"Use tf.io.parse_tensor(value, tf.{tensor.dtype})."
            continue
        alike = [x for x in values if len(x) == len(values[0])]
        dtype = next(name for name in _PACKINGS if shape_guesses.plausible(alike, name))
        numbers = np.frombuffer(values[0], dtype)
        first = ", ".join(f"{number:.4g}" for number in numbers[:4]) + (
            ", …" if len(numbers) > 4 else ""
        )
        kind = "float32" if "float" in dtype else "int64"
        feature = f'Values("{key}", {len(numbers)}, "{kind}", packed="{dtype}")'
        cause = "holds packed numbers, not text, and the file does not give their type"
        yield key, cause, f"As {dtype}, the first are {first}. If so, read it with {feature}."


def _of_box_keys(contents: Contents, features: list[Feature]) -> Iterator[Surprise]:
    if not features or any(isinstance(feature, Boxes) for feature in features):
        return
    for key, tally in contents.tallies.items():
        if key_names.like_a_corner(key) and tally.dtype != "string" and tally.counts.high:
            cause = (
                "looks like boxes, but is read as plain numbers, which flips and crops leave behind"
            )
            cure = "The file does not tell their order or their unit. Describe them with Boxes."
            yield key, cause, cure
            return


def _of_image(image: Image, contents: Contents) -> Iterator[Surprise]:
    key = image.key
    is_alone = len(contents.readings) == 1
    if key_names.like_a_mask(key) and not is_alone and not image.dtype.startswith("float"):
        cause = "is named like a mask, but is JPEG or in colours, so it is blended like a photo"
        yield key, cause, "Store one class number for each pixel, as a grey or palette PNG."
    elif image.value_range == (0, 255):
        cause = f"holds {image.dtype} values outside 0 to 255, which are delivered as they are"
        yield key, cause, "Scale them for your model, as with augment.normalize."
    elif image.format == "png" and image.shape[2] == 4 and _holds_floats(key, contents):
        feature = (
            f'Encoded("image", (None, None, 1), key="{key}", format="float_png", dtype="float32")'
        )
        cause = "is read as four channels, but they look like the bytes of a float, as in TFDS"
        yield key, cause, f"Keep TFDS's features.json beside the files, or read it with {feature}."


def _holds_floats(key: str, contents: Contents) -> bool:
    """Alpha is then the exponent, which is never that of an opaque pixel."""
    with suppress(Error, LookupError, AttributeError):
        samples = [image_files.as_floats(x[key].values[0]).tobytes() for x in contents.first[:4]]
        return shape_guesses.plausible(samples, "float32")
    return False
