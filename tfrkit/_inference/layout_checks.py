"""What the inferred layout delivers in a way that its user may not expect."""

import numpy as np

from tfrkit._inference import key_names, shape_guesses
from tfrkit._inference.conclusions import DROP_THEM
from tfrkit._inference.contents import Contents
from tfrkit._records.tensor_proto import parse_tensor
from tfrkit._util.errors import times
from tfrkit.layouts import Feature, Image, Layout, meanings

_PACKINGS = ("float32", "int64", "int32", "float64", "uint8")


def check_layout(contents: Contents, layout: Layout | None) -> None:
    """Add problems of the kind "as stored"."""
    features = layout.outputs if layout else []
    _check_images(contents, features)
    _check_packed_keys(contents, features)
    for picture in layout.pictures if layout else ():
        if absent := contents.problems.get(("absent", picture.key)):
            absent.severity, absent.cure = "error", DROP_THEM


def _warn(contents: Contents, key: str, cause: str, cure: str) -> None:
    contents.warn(("as stored", key), f'"{key}" {cause}.', cure)


def _check_images(contents: Contents, features: list[Feature]) -> None:
    read = {key for feature in features for key in feature.stored}
    for key, reading in contents.readings.items():
        if key not in read and not reading.options and not reading.is_list:
            _warn(contents, key, f"{reading.doubt}, so no layout reads it", reading.cure)
    for image in features:
        if isinstance(image, Image) and image.value_range == (0, 255):
            cause = f"holds {image.dtype} values outside 0 to 255, which are delivered as they are"
            _warn(contents, image.key, cause, "Scale them for your model.")


def _check_packed_keys(contents: Contents, features: list[Feature]) -> None:
    """Labels and boxes as bytes."""
    unpacked = {feature.key for feature in features if getattr(feature, "packed", None)}
    for key, tally in contents.tallies.items():
        is_annotation = meanings.like_classes(key) or meanings.of_objects(key)
        if tally.dtype != "string" or not is_annotation or key in {*unpacked, *contents.readings}:
            continue
        values = [x for record in contents.first[:8] if key in record for x in record[key].values]
        values = [x for x in values if isinstance(x, bytes) and x]
        if all(map(key_names.is_a_name, values)):
            continue
        if (tensor := parse_tensor(values[0])) is not None:
            cause = f"holds serialized tensors, the first of {times(tensor.shape)}, as bytes"
            _warn(contents, key, cause, f"Use tf.io.parse_tensor(value, tf.{tensor.dtype}).")
            continue
        alike = [x for x in values if len(x) == len(values[0])]
        dtype = next(name for name in _PACKINGS if shape_guesses.plausible(alike, name))
        numbers = np.frombuffer(values[0], dtype)
        first = ", ".join(f"{number:.4g}" for number in numbers[:4])
        kind = "float32" if "float" in dtype else "int64"
        feature = f'Values("{key}", {len(numbers)}, "{kind}", packed="{dtype}")'
        cause = "holds packed numbers, not text, and the file does not give their type"
        cure = f"As {dtype}, the first are {first}. If so, read it with {feature}."
        _warn(contents, key, cause, cure)
