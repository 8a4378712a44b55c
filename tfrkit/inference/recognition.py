"""Which keys hold images, and of what kind. The bytes decide; names only break ties."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfrkit.errors import Error, times
from tfrkit.inference import key_names, shape_guesses
from tfrkit.inference.key_names import Sizes
from tfrkit.inference.shape_guesses import Guess
from tfrkit.layouts import Encoded, Mask, Picture, Raw, image_files
from tfrkit.layouts.formats import decoded_base64
from tfrkit.layouts.packing import RAW_DTYPES
from tfrkit.records.example import Record, is_text
from tfrkit.records.tensor_proto import parse_tensor

_REWRITE = "Write the file again, with one JPEG or PNG to a key, or raw pixels and their size."
_RECIPES = "docs/annotations.md"
_LOOKED_AT, _FEWEST = 6, 64
LIST_ENCODINGS = {"float32": "float_list", "int64": "int64_list"}
_BASE64 = re.compile(rb"[\w+/\n-]{64,}=*\n?")
_FOREIGN = {b"II*\0": "tiff", b"MM\0*": "tiff", b"\x93NUMPY": "npy", b"\0\0\0\x0cjP  ": "jpeg2000"}


@dataclass(frozen=True)
class Reading:
    """`options` are the ways to read a key, the likeliest first: guesses, unless `certain`."""

    key: str
    encoding: str
    options: list[Picture] = field(default_factory=list)
    certain: bool = False
    sizes: Sizes | None = None
    doubt: str = ""
    """Why the file does not tell, or what a certain reading may still have wrong."""
    weak: bool = False
    """Nothing but its length says that this is an image at all."""
    is_list: bool = False
    """Several image files in a record: frames, or a mask for each object."""
    better: Picture | None = None
    """A reading that looks smoother than the one that the file states."""
    tensor: tuple[int, ...] | None = None
    """The first shape of a serialized tensor."""
    cure: str = _REWRITE
    """Where there are no options."""


def recognise(key: str, records: Sequence[Record], in_lists: bool = False) -> Reading | None:
    """From the first records that have the key. None if it is not an image."""
    records = [record for record in records if key in record and len(record[key].values)]
    if not records or not key_names.can_be_read(key):
        return None
    dtype = Counter(record[key].dtype for record in records).most_common(1)[0][0]
    records = [record for record in records if record[key].dtype == dtype]
    if dtype != "string":
        return None if key_names.of_objects(key) else _pixels(key, records, str(dtype))
    single = [record for record in records if len(record[key].values) == 1]
    if 2 * len(single) <= len(records) or key_names.of_objects(key) or in_lists:
        encoding = _encoding([value for record in records for value in record[key].values[:4]])
        doubt = "holds a list of images in each record, and a layout takes one for a key"
        cure = f"{_RECIPES} has a pipeline for them."
        return Reading(key, encoding, doubt=doubt, is_list=True, cure=cure) if encoding else None
    records = single
    values = [record[key].values[0] for record in records if record[key].values[0]]
    if not values:
        return None
    if encoding := _encoding(values):
        sizes = next(iter(key_names.sizes_for(key, records[0])), None)
        sizes = sizes if sizes and sizes.height != sizes.width else None  # "size" may be bytes.
        return Reading(key, encoding, [Encoded(key)], True, sizes)
    for start, name in _FOREIGN.items():
        if all(value.startswith(start) for value in values):
            doubt = f"is in the {name} format, which TensorFlow cannot decode"
            return Reading(key, name, doubt=doubt)
    is_base64 = all(map(_BASE64.fullmatch, values))
    if is_base64 and (reading := _base64(key, records)):
        return reading
    if is_base64 and len(set(values[0])) > 32 and key_names.like_a_picture(key):
        return Reading(key, "base64", doubt="is base64 text", cure="Use tf.io.decode_base64.")
    tensors = [x for x in map(parse_tensor, values) if x is not None]
    if 2 * len(tensors) >= len(values):
        return _tensor(key, tensors[0])
    if all(map(is_text, values)) and (not key_names.like_a_picture(key) or len(values[0]) < 48):
        return None
    if key_names.like_classes(key) and all(map(_is_one_hot, values)):
        return None
    return _pixels(key, records, None)


def _is_one_hot(data: bytes) -> bool:
    ones = [np.ones(1, dtype).tobytes().strip(b"\0") for dtype in ("uint8", "float32", "float64")]
    return data.strip(b"\0") in ones


def _base64(key: str, records: Sequence[Record]) -> Reading | None:
    """Raw pixels as text, where size keys tell. Three channels would otherwise pass for four."""
    try:
        decoded = [decoded_base64(key, record) for record in records]
    except Error:
        return None
    reading = _pixels(key, decoded, None)
    if not reading or not reading.sizes or _encoding([decoded[0][key].values[0]]):
        return None
    options = [replace(option, format="base64") for option in reading.options]
    return replace(reading, encoding="base64", options=options, better=None)


def _encoding(values: Sequence[bytes]) -> str | None:
    """Raw pixels can start like an image file, but they do not go on like one."""
    starts = Counter(filter(None, map(image_files.encoding_of, values)))
    for value in values if starts else ():
        with suppress(Error):
            image_files.size_of(value)
            return starts.most_common(1)[0][0]
    name, count = starts.most_common(1)[0] if starts else ("", 0)
    return name if 2 * count > len(values) and name != "bmp" else None


def _tensor(key: str, tensor: np.ndarray) -> Reading | None:
    if tensor.ndim > 3:
        doubt = f"is a {tensor.dtype} tensor of {times(tensor.shape)}: a volume or a video"
        cure = f"Use tf.io.parse_tensor(value, tf.{tensor.dtype}), as in {_RECIPES}."
        return Reading(key, "tensor", doubt=doubt, tensor=tensor.shape, cure=cure)
    flat = tensor.ndim == 2 and (min(tensor.shape) > 4 or key_names.like_a_picture(key))
    if not (flat or tensor.ndim == 3) or key_names.of_objects(key):
        return None
    first = tensor.ndim == 3 and key_names.channels_come_first(tensor.shape)
    channels = 1 if flat else tensor.shape[0 if first else 2]
    dtype = tensor.dtype.name
    kind: Any = Mask if dtype == "bool" else Raw
    picture = kind(key, (None, None, channels), format="tensor", dtype=dtype, channels_first=first)
    return Reading(key, "tensor", [picture], True, tensor=tensor.shape)


def _pixels(key: str, records: Sequence[Record], listed: str | None) -> Reading | None:
    """Raw bytes, or a list of numbers if `listed` names their type."""

    def length(record: Record) -> int:
        return len(record[key].values if listed else record[key].values[0])

    def content(record: Record) -> bytes:
        values = record[key].values
        return np.array(list(values), listed).tobytes() if listed else values[0]

    named, longest = key_names.like_a_picture(key), max(map(length, records))
    short = longest < (4 if named else _FEWEST)
    if short and (listed or longest < 12):
        return None
    encoding, format = (LIST_ENCODINGS[listed], "list") if listed else ("raw", "raw")
    dtype = listed or key_names.stated_dtype(key, records[0])

    def picture(guess: Guess, sides: Sequence[Any]) -> Raw:
        shape, planar = (sides[0], sides[1], guess.channels), guess.channels_first
        return Raw(key, shape, format=format, dtype=guess.dtype, channels_first=planar)

    for sizes in key_names.sizes_for(key, records[0]):
        stated = [(sizes.read(record), record) for record in records]
        each = [length(r) / (h * w) if min(h, w) > 0 else 0 for (h, w, _), r in stated]
        usual, count = Counter(each).most_common(1)[0]
        has_mixed_channels = named and len(set(each)) > 1 and set(each) <= {1, 2, 3, 4}
        if has_mixed_channels and 2 * count <= len(records) and 3 in each:
            usual = 3
        if usual >= 1 and usual == int(usual) and (2 * count >= len(records) or has_mixed_channels):
            size, _ = stated[each.index(usual)]
            alike = [r for (s, r), n in zip(stated, each, strict=True) if (s, n) == (size, usual)]
            samples = list(map(content, alike[:_LOOKED_AT]))
            per_pixel = int(usual) * (np.dtype(listed).itemsize if listed else 1)
            found, doubt = _fitting(samples, size, per_pixel, dtype, sizes.channels_first)
            if found:
                options: list[Picture] = [picture(guess, sizes) for guess in found]
                reading = Reading(key, encoding, options, len(found) == 1, sizes, doubt)
                return _with_swapped_sides(reading, found[0], samples)

    if short:
        return None
    usual, count = Counter(map(length, records)).most_common(1)[0]
    unit = "values" if listed else "bytes"
    if 2 * count <= len(records) or usual < 4:
        doubt = f"holds varying numbers of {unit}, and no key gives a size that fits them"
        return Reading(key, encoding, doubt=doubt) if named else None
    samples = [content(r) for r in [r for r in records if length(r) == usual][:_LOOKED_AT]]
    found = shape_guesses.guesses(samples, dtype)
    if not named and listed:  # Embeddings and tokens are lists too.
        values = np.frombuffer(b"".join(samples), listed)
        square = any(g.height == g.width and g.channels in (1, 3) for g in found)
        is_smooth = bool(found) and 0 < shape_guesses.roughness(found[0], samples) < 0.3
        is_band = is_smooth and listed == "float32" and usual >= 1024
        if not (square or is_band) or (
            listed == "int64" and not 0 <= values.min() <= values.max() <= 255
        ):
            return None
    if not found and not named:
        return None
    doubt = f"holds {usual:,} {unit}, and the file does not give their shape"
    return Reading(key, encoding, [picture(g, g) for g in found], doubt=doubt, weak=not named)


def _with_swapped_sides(reading: Reading, guess: Guess, samples: Sequence[bytes]) -> Reading:
    """With the wrong width, each row starts in the wrong place, which gives stripes."""
    if not reading.certain or reading.doubt or min(guess[:2]) < 8 or guess.height == guess.width:
        return reading
    swapped = guess._replace(height=guess.width, width=guess.height)
    stated = shape_guesses.roughness(guess, samples)
    if stated < 0.15 or shape_guesses.roughness(swapped, samples) > 0.6 * stated:
        return reading
    picture, dtype = reading.options[0], "" if guess.dtype == "uint8" else f":{guess.dtype}"
    height, width, channels = picture.shape
    doubt = (
        f"is read as the stated {times(guess[:3])}, but looks smoother as {times(swapped[:3])}. If "
        f"its height and width were swapped, pass the layout WxHx{channels}{dtype}"
    )
    return replace(reading, doubt=doubt, better=replace(picture, shape=(width, height, channels)))


def _fitting(
    samples: Sequence[bytes],
    size: tuple[int, int, int],
    per_pixel: int,
    dtype: str | None,
    channels_first: bool,
) -> tuple[list[Guess], str]:
    """The channels and dtypes that make `per_pixel` bytes, and what is in doubt."""
    height, width, depth = size
    found = [
        Guess(height, width, per_pixel // np.dtype(name).itemsize, name, channels_first)
        for name in RAW_DTYPES
        if not per_pixel % np.dtype(name).itemsize
    ]
    found = [guess for guess in found if guess.dtype == dtype] or found
    found = (
        [guess for guess in found if guess.channels == depth]
        or [guess for guess in found if guess.channels <= 4]
        or [guess for guess in found if guess.channels <= min(64, height * width)]
    )
    if len(found) > 1:
        doubt = f"holds {per_pixel} bytes for each pixel, and the file does not give their type"
        return shape_guesses.ranked(found, samples), doubt
    return found, planes_doubt(found[0], samples) if found else ""


def planes_doubt(guess: Guess, samples: Sequence[bytes]) -> str:
    if guess.channels == 1 or guess.channels_first or min(guess[:2]) < 16:
        return ""
    planes = shape_guesses.roughness(guess._replace(channels_first=True), samples)
    if planes >= 0.75 * shape_guesses.roughness(guess, samples):
        return ""
    return (
        "is read pixel by pixel, but looks smoother as one channel after another. If it is stored "
        f"so, pass the layout {'x'.join(map(str, guess[:3]))}:channels_first"
    )


def reconciled(readings: dict[str, Reading], record: Record) -> dict[str, Reading]:
    """Each key's reading, in the light of the others'."""
    if not all(reading.weak for reading in readings.values()):
        # Beside a true image, a list is more likely an embedding than a second one.
        readings = {k: r for k, r in readings.items() if not r.weak or r.encoding == "raw"}
    fitted = {}
    for key, reading in readings.items():
        if reading.sizes and isinstance(reading.options[0], Encoded) and key in record:
            with suppress(Error, IndexError, AttributeError):
                size = image_files.size_of(record[key].values[0])
                fitted[key] = size == reading.sizes.read(record)[:2]
    # One size stated for a pair of two sizes belongs to the image that it fits.
    claimed = {r.sizes for key, r in readings.items() if fitted.get(key, True)}
    return {
        key: replace(r, sizes=None) if not fitted.get(key, True) and r.sizes in claimed else r
        for key, r in readings.items()
    }
