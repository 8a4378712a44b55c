"""Which keys hold images, and of what kind. The bytes decide; names only break ties."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tfrkit._inference import key_names, shape_guesses
from tfrkit._inference.key_names import SizeKeys
from tfrkit._inference.shape_guesses import Guess
from tfrkit._records.example import Record, Stored, is_text
from tfrkit._records.tensor_proto import parse_tensor
from tfrkit._util.errors import Error, times
from tfrkit.layouts import Encoded, Mask, Picture, Raw, image_files, meanings
from tfrkit.layouts.formats import decoded_base64
from tfrkit.layouts.packing import RAW_DTYPES

_REWRITE = "Write the file again, with one JPEG or PNG to a key, or raw pixels and their size."
_RECIPES = "docs/annotations.md"
_LOOKED_AT, _FEWEST = 6, 64
_KEYS_OF_CONVERT = {"image", "height", "width", "label", "file_name"}
LIST_ENCODINGS = {"float32": "float_list", "int64": "int64_list"}
_BASE64 = re.compile(rb"[\w+/\n-]{64,}=*\n?")
_FOREIGN = {b"II*\0": "tiff", b"MM\0*": "tiff", b"\x93NUMPY": "npy", b"\0\0\0\x0cjP  ": "jpeg2000"}


@dataclass(frozen=True)
class KeyReading:
    """`options` are the ways to read a key, the likeliest first: guesses, unless `certain`."""

    key: str
    encoding: str
    options: list[Picture] = field(default_factory=list)
    certain: bool = False
    sizes: SizeKeys | None = None
    doubt: str = ""
    """Why the file does not tell."""
    weak: bool = False
    """Nothing but its length says that this is an image at all."""
    is_list: bool = False
    """Several image files in a record: frames, or a mask for each object."""
    tensor: tuple[int, ...] | None = None
    """The first shape of a serialized tensor."""
    cure: str = _REWRITE
    """Where there are no options."""


def recognise(key: str, records: Sequence[Record], in_lists: bool) -> KeyReading | None:
    """From the first records that have the key. None if it is not an image."""
    records = [record for record in records if key in record and len(record[key].values)]
    if not records or not key_names.can_be_read(key):
        return None
    dtype = Counter(record[key].dtype for record in records).most_common(1)[0][0]
    records = [record for record in records if record[key].dtype == dtype]
    if dtype != "string":
        return None if meanings.of_objects(key) or in_lists else _pixels(key, records, str(dtype))
    single = [record for record in records if len(record[key].values) == 1]
    if 2 * len(single) <= len(records) or meanings.of_objects(key) or in_lists:
        encoding = _encoding([value for record in records for value in record[key].values[:4]])
        doubt = "holds a list of images in each record, and a layout takes one for a key"
        cure = f"{_RECIPES} has a pipeline for them."
        return KeyReading(key, encoding, doubt=doubt, is_list=True, cure=cure) if encoding else None
    records = single
    values = [record[key].values[0] for record in records if record[key].values[0]]
    if not values:
        return None
    if encoding := _encoding(values):
        if other := _other_than_photos(key, encoding, values):
            return other
        sizes = next(iter(key_names.sizes_for(key, records[0])), None)
        sizes = sizes if sizes and sizes.height != sizes.width else None  # "size" may be bytes.
        return KeyReading(key, encoding, [Encoded(key)], True, sizes)
    for start, name in _FOREIGN.items():
        if all(value.startswith(start) for value in values):
            doubt = f"is in the {name} format, which TensorFlow cannot decode"
            return KeyReading(key, name, doubt=doubt)
    is_base64 = all(map(_BASE64.fullmatch, values))
    if is_base64 and (reading := _base64(key, records)):
        return reading
    if is_base64 and len(set(values[0])) > 32 and key_names.like_a_picture(key):
        return KeyReading(key, "base64", doubt="is base64 text", cure="Use tf.io.decode_base64.")
    tensors = [x for x in map(parse_tensor, values) if x is not None]
    if 2 * len(tensors) >= len(values):
        return _tensor(key, tensors[0])
    if all(map(is_text, values)) and (not key_names.like_a_picture(key) or len(values[0]) < 48):
        return None
    if meanings.like_classes(key) and all(map(_is_one_hot, values)):
        return None
    return _pixels(key, records, None)


def _other_than_photos(key: str, encoding: str, values: Sequence[bytes]) -> KeyReading | None:
    """Image files that the usual reading would spoil. Each cure is a whole layout."""
    with suppress(Error):
        header = image_files.header_of(values[0])
        if header.animated and image_files.header_of(values[-1]).animated:
            cure = f"To read just that, pass the layout Layout([{Encoded(key).as_text()}])"
            doubt = "holds animations, of which a layout takes only the first frame"
            return KeyReading(key, encoding, doubt=doubt, cure=cure)
        if (encoding, header.mode, header.bits) != ("png", "RGBA", 8):
            return None
        # In a float, alpha is the exponent, which is never that of an opaque pixel.
        samples = [image_files.as_floats(value).tobytes() for value in values[:4]]
        if shape_guesses.plausible(samples, "float32"):
            floats = Encoded(key, (None, None, 1), format="float_png", dtype="float32")
            doubt = "is a PNG whose four channels look like the bytes of a float, as in TFDS"
            cure = (
                "Keep TFDS's features.json beside the files, or pass the layout "
                f"Layout([{floats.as_text()}]). For colours, pass "
                f"Layout([{Encoded(key, (None, None, 4), format='png').as_text()}])"
            )
            return KeyReading(key, encoding, doubt=doubt, cure=cure)
    return None


def _is_one_hot(data: bytes) -> bool:
    ones = [np.ones(1, dtype).tobytes().strip(b"\0") for dtype in ("uint8", "float32", "float64")]
    return data.strip(b"\0") in ones


def _base64(key: str, records: Sequence[Record]) -> KeyReading | None:
    """Raw pixels as text, where size keys tell. Three channels would otherwise pass for four."""
    try:
        decoded = [decoded_base64(key, record) for record in records]
    except Error:
        return None
    reading = _pixels(key, decoded, None)
    if not reading or not reading.sizes or _encoding([decoded[0][key].values[0]]):
        return None
    options = [replace(option, format="base64") for option in reading.options]
    return replace(reading, encoding="base64", options=options)


def _encoding(values: Sequence[bytes]) -> str | None:
    """Raw pixels can start like an image file, but they do not go on like one."""
    starts = Counter(filter(None, map(image_files.encoding_of, values)))
    if not starts:
        return None
    name, count = starts.most_common(1)[0]
    for value in values:
        with suppress(Error):
            image_files.size_of(value)
            return name
    return name if 2 * count > len(values) and name != "bmp" else None


def _tensor(key: str, tensor: np.ndarray) -> KeyReading | None:
    if tensor.ndim > 3:
        doubt = f"is a {tensor.dtype} tensor of {times(tensor.shape)}: a volume or a video"
        cure = f"Use tf.io.parse_tensor(value, tf.{tensor.dtype}), as in {_RECIPES}."
        return KeyReading(key, "tensor", doubt=doubt, tensor=tensor.shape, cure=cure)
    flat = tensor.ndim == 2 and (min(tensor.shape) > 4 or key_names.like_a_picture(key))
    if not (flat or tensor.ndim == 3) or meanings.of_objects(key):
        return None
    first = tensor.ndim == 3 and key_names.channels_come_first(tensor.shape)
    channels = 1 if flat else tensor.shape[0 if first else 2]
    dtype = tensor.dtype.name
    kind: Any = Mask if dtype == "bool" else Raw
    picture = kind(key, (None, None, channels), format="tensor", dtype=dtype, channels_first=first)
    return KeyReading(key, "tensor", [picture], True, tensor=tensor.shape)


def bytes_of(stored: Stored) -> bytes:
    """The first byte string, or all the numbers."""
    dtype, values = stored
    return values[0] if dtype == "string" else np.array(list(values), dtype).tobytes()


def as_picture(key: str, format: str, guess: Guess, sides: Sequence[Any] = ()) -> Picture:
    """`sides` begin with the keys that hold its height and width, if there are any."""
    height, width, *_ = sides or guess
    shape, first = (height, width, guess.channels), guess.channels_first
    return Raw(key, shape, format=format, dtype=guess.dtype, channels_first=first)


def _pixels(key: str, records: Sequence[Record], listed: str | None) -> KeyReading | None:
    """Raw bytes, or a list of numbers if `listed` names their type."""

    def length(record: Record) -> int:
        return len(record[key].values if listed else record[key].values[0])

    named, longest = key_names.like_a_picture(key), max(map(length, records))
    short = longest < (4 if named else _FEWEST)
    if short and (listed or longest < 12):
        return None
    encoding, format = (LIST_ENCODINGS[listed], "list") if listed else ("raw", "raw")
    dtype = listed or key_names.stated_dtype(key, records[0])

    for sizes in key_names.sizes_for(key, records[0]):
        stated = [(sizes.read(record), record) for record in records]
        each = [length(r) / (h * w) if min(h, w) > 0 else 0 for (h, w, _), r in stated]
        usual, count = Counter(each).most_common(1)[0]
        has_mixed_channels = named and len(set(each)) > 1 and set(each) <= {1, 2, 3, 4}
        if has_mixed_channels and 2 * count <= len(records) and 3 in each:
            usual = 3
        if usual >= 1 and usual == int(usual) and (2 * count >= len(records) or has_mixed_channels):
            fitting = [pair for pair, n in zip(stated, each, strict=True) if n == usual]
            size, _ = min(fitting, key=lambda x: x[0][0] == x[0][1])  # Unequal sides first.
            samples = [bytes_of(r[key]) for own, r in fitting if own == size][:_LOOKED_AT]
            per_pixel = int(usual) * (np.dtype(listed).itemsize if listed else 1)
            if found := _fitting(size, per_pixel, dtype, sizes.channels_first):
                found, doubt = _with_rivals(found, samples, set(records[0]))
                options = [
                    as_picture(key, format, x, sizes if x.height == size[0] else sizes[1::-1])
                    for x in found
                ]
                return KeyReading(key, encoding, options, not doubt, sizes, doubt)

    if short:
        return None
    usual, count = Counter(map(length, records)).most_common(1)[0]
    unit = "values" if listed else "bytes"
    if 2 * count <= len(records) or usual < 4:
        doubt = f"holds varying numbers of {unit}, and no key gives a size that fits them"
        return KeyReading(key, encoding, doubt=doubt) if named else None
    samples = [bytes_of(r[key]) for r in [r for r in records if length(r) == usual][:_LOOKED_AT]]
    found = shape_guesses.ranked(shape_guesses.shapes_for(samples, dtype), samples)
    if not named and listed:  # Embeddings and tokens are lists too.
        values = np.frombuffer(b"".join(samples), listed)
        square = any(g.height == g.width and g.channels in (1, 3) for g in found)
        is_smooth = bool(found) and shape_guesses.roughness_in(samples)(found[0]) < 0.3
        is_band = is_smooth and np.ptp(values) > 0 and listed == "float32" and usual >= 1024
        if not (square or is_band) or (
            listed == "int64" and not 0 <= values.min() <= values.max() <= 255
        ):
            return None
    if not found and not named:
        return None
    doubt = f"holds {usual:,} {unit}, and the file does not give their shape"
    options = [as_picture(key, format, guess) for guess in found]
    return KeyReading(key, encoding, options, doubt=doubt, weak=not named)


def _with_rivals(
    stated: list[Guess], samples: Sequence[bytes], keys: set[str]
) -> tuple[list[Guess], str]:
    """Add the readings with channels first and with swapped sides, and say what is in doubt."""
    found, better = list(stated), []
    for guess in stated:
        rivals = [guess, guess._replace(channels_first=guess.channels > 1 or guess.channels_first)]
        rivals += [x._replace(height=x.width, width=x.height) for x in rivals]
        rivals = [x for x in dict.fromkeys(rivals) if x != guess]
        better += shape_guesses.outdoing(guess, rivals, samples) if rivals else []
        found += rivals
    if len(stated) > 1:
        per_pixel = len(samples[0]) // (stated[0].height * stated[0].width)
        doubt = f"holds {per_pixel} bytes for each pixel, and the file does not give their type"
    elif better and keys - {"class_name", "image/dtype"} != _KEYS_OF_CONVERT:
        doubt = (
            f"is said to be {times(stated[0][:3])}, but its pixels fit better with channels first, "
            "or with height and width swapped"
        )
    else:
        return found, ""
    return shape_guesses.ranked(stated + better, samples), doubt


def _fitting(
    size: tuple[int, int, int], per_pixel: int, dtype: str | None, channels_first: bool
) -> list[Guess]:
    """The channels and dtypes that make `per_pixel` bytes."""
    height, width, depth = size
    found = [
        Guess(height, width, per_pixel // np.dtype(name).itemsize, name, channels_first)
        for name in RAW_DTYPES
        if not per_pixel % np.dtype(name).itemsize
    ]
    found = [guess for guess in found if guess.dtype == dtype] or found
    return (
        [guess for guess in found if guess.channels == depth]
        or [guess for guess in found if guess.channels <= 4]
        or [guess for guess in found if guess.channels <= min(64, height * width)]
    )


def reconciled(readings: dict[str, KeyReading], record: Record) -> dict[str, KeyReading]:
    """Each key's reading, in the light of the others'."""
    if not all(reading.weak for reading in readings.values()):
        # Beside a true image, a list is more likely an embedding than a second one.
        readings = {k: r for k, r in readings.items() if not r.weak or r.encoding == "raw"}
    # If one image seems to have its sides swapped, so may all that share its size keys.
    for other in list(readings.values()):
        if other.sizes and other.options[0].shape[0] == other.sizes.width != other.sizes.height:
            alike = [r for r in readings.values() if r.sizes == other.sizes and r.options[1:]]
            readings |= {r.key: replace(r, certain=False, doubt=other.doubt) for r in alike}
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
