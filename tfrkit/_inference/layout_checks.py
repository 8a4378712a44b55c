"""What the inferred layout delivers in a way that its user may not expect."""

from collections.abc import Iterator

import numpy as np

from tfrkit._inference import key_names, shape_guesses
from tfrkit._inference.contents import Contents
from tfrkit._records.problems import Place, Problem
from tfrkit._records.tensor_proto import parse_tensor
from tfrkit._util.errors import times
from tfrkit.layouts import Feature, Image, Layout, meanings

Surprise = tuple[str, str, str]
"""The key, the cause and the cure."""
_PACKINGS = ("float32", "int64", "int32", "float64", "uint8")


def check_layout(contents: Contents, layout: Layout | None) -> None:
    """Add problems of the kind "as stored"."""
    if contents.start is None:
        return
    features, place = layout.outputs if layout else [], Place(contents.start.file)
    for key, cause, cure in (*_of_images(contents, features), *_of_packed_keys(contents, features)):
        problem = Problem("warning", f'"{key}" {cause}.', cure, [place], 1)
        contents.problems.put(("as stored", key), problem)
    for picture in layout.pictures if layout else ():
        if absent := contents.problems.get(("absent", picture.key)):
            absent.severity, absent.cure = "error", "Write the file again without those records."


def _of_images(contents: Contents, features: list[Feature]) -> Iterator[Surprise]:
    read = {key for feature in features for key in feature.stored}
    for key, reading in contents.readings.items():
        if key not in read and not reading.options and not reading.is_list:
            yield key, f"{reading.doubt}, so no layout reads it", reading.cure
    for image in features:
        if isinstance(image, Image) and image.value_range == (0, 255):
            cause = f"holds {image.dtype} values outside 0 to 255, which are delivered as they are"
            yield image.key, cause, "Scale them for your model."


def _of_packed_keys(contents: Contents, features: list[Feature]) -> Iterator[Surprise]:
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
            yield key, cause, f"Use tf.io.parse_tensor(value, tf.{tensor.dtype})."
            continue
        alike = [x for x in values if len(x) == len(values[0])]
        dtype = next(name for name in _PACKINGS if shape_guesses.plausible(alike, name))
        numbers = np.frombuffer(values[0], dtype)
        first = ", ".join(f"{number:.4g}" for number in numbers[:4])
        kind = "float32" if "float" in dtype else "int64"
        feature = f'Values("{key}", {len(numbers)}, "{kind}", packed="{dtype}")'
        cause = "holds packed numbers, not text, and the file does not give their type"
        yield key, cause, f"As {dtype}, the first are {first}. If so, read it with {feature}."
