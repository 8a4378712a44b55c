"""Each feature's decoder as lines of plain TensorFlow, for `generated_code`.

The lines read a dict called `parsed`, and must give what `tfrkit.decode` gives.
"""

from collections.abc import Callable, Sequence

from tfrkit._util.markup import literal
from tfrkit.layouts import Boxes, Feature, Image, Picture, Scalar, Values
from tfrkit.layouts.packing import parts_of
from tfrkit.layouts.sides import source_of


def feature_code(feature: Feature, batched: bool) -> list[str]:
    """Return the lines that decode a feature. The last of them is an expression."""
    if isinstance(feature, Picture):
        return _picture(feature, batched)
    if isinstance(feature, Boxes):
        return _boxes(feature)
    if isinstance(feature, Scalar | Values):
        return [_numbers(feature)]
    return [_parsed(feature.key)]


def _parsed(key: str) -> str:
    return f"parsed[{literal(key)}]"


def _numbers(feature: Scalar | Values) -> str:
    value = _parsed(feature.key)
    if feature.packed:
        vector, shape = _unpacked(value, feature.packed), list(feature.output_shape)
        return f"tf.cast(tf.reshape({vector}, {shape}), tf.{feature.output_dtype})"
    if isinstance(feature, Values):
        if feature.pad is None:
            return value
        return f"padded({value}, {feature.length}, {literal(feature.pad)})"
    if feature.is_cast:
        value = f"tf.cast({value}, tf.{feature.dtype})"
    if feature.default is not None:
        value = f"padded({value}, 1, {literal(feature.default)})[0]"
    return value


def _unpacked(value: str, packing: str) -> str:
    """Return an expression for the numbers in `value`, which is a list of one byte string."""
    is_tensor, dtype = parts_of(packing)
    op = "parse_tensor" if is_tensor else "decode_raw"
    return f"tf.reshape(tf.io.{op}({value}[0], tf.{dtype}), [-1])"


def _side(side: int | str) -> str:
    """Return an expression for a height or a width."""
    if not isinstance(side, str):
        return str(side)
    key, place, packing = source_of(side)
    if packing:
        return f"tf.cast({_unpacked(_parsed(key), packing)}[{place}], tf.int64)"
    return _parsed(key) if place is None else f"{_parsed(key)}[{place}]"


def _boxes(boxes: Boxes) -> list[str]:
    length = 4 * boxes.most // len(boxes.corner_keys)
    lists = [f"    padded({_parsed(key)}, {length}, -1)," for key in boxes.corner_keys]
    lines = ["corners = [", *lists, "]"]
    rows = f"tf.reshape(tf.stack(corners, -1), [{boxes.most}, 4])"
    if boxes.dtype != "float32":
        rows = f"tf.cast({rows}, tf.float32)"
    if boxes.pixels_of is None:
        return [*lines, rows]
    if isinstance(boxes.pixels_of, str):
        size = f"tf.shape(tf.io.decode_image({_parsed(boxes.pixels_of)}))[-3:-1]"
    else:
        size = f"[{', '.join(map(_side, boxes.pixels_of))}]"
    return [
        *lines,
        f"boxes, size = {rows}, tf.cast({size}, tf.float32)",
        "is_padding = tf.reduce_all(boxes == -1, 1, keepdims=True)",
        "tf.where(is_padding, -1.0, boxes / tf.tile(size, [2]))",
    ]


def _picture(picture: Picture, batched: bool) -> list[str]:
    lines = PIXEL_CODE[picture.format](picture, _parsed(picture.key), batched)
    if picture.storage.states_its_size:
        lines.append(f"pixels = tf.ensure_shape(pixels, {picture.known_shape})")
    resize = "tf.image.resize" if picture.half_pixel else "tf.compat.v1.image.resize"
    if picture.holds_classes:
        lines.append("pixels = tf.cast(pixels, tf.int32)")
    if picture.antialiases and not picture.is_never_blended:
        lines.append(f"pixels = resize_smoothly(pixels, {picture.resize})")
    elif picture.resize:
        method = ', "nearest"' if picture.is_never_blended else ""
        lines.append(f"pixels = {resize}(pixels, {picture.resize}{method})")
    if picture.antialiases and picture.may_be_reduced:
        lines = [
            f"data, target = {_parsed(picture.key)}, tf.constant({picture.resize})",
            "if tf.io.is_jpeg(data):",
            "    size = tf.io.extract_jpeg_shape(data)[:2]",
            f"    pixels = decode_resized(data, {picture.shape[2]}, 0 * size, size, target)",
            "else:",
            *(f"    {line}" for line in lines),
            f"pixels = tf.ensure_shape(pixels, {picture.output_shape})",
        ]
    return [*lines, _scaled(picture) if isinstance(picture, Image) else "pixels"]


def _scaled(image: Image) -> str:
    low, high = image.value_range
    zero, _ = image.scaling
    pixels = "tf.cast(pixels, tf.float32)"
    if zero:
        pixels = f"({pixels} {'-' if zero > 0 else '+'} {abs(zero)!r})"
    if high - low == image.white:
        return pixels
    return f"{pixels} * ({high - low!r} / {image.white})"


def _raw(picture: Picture, value: str, batched: bool) -> list[str]:
    decode = f"pixels = tf.io.decode_raw({value}, tf.{picture.dtype})"
    return [decode, *_reshape(picture, picture.shape, batched)]


def _base64(picture: Picture, value: str, batched: bool) -> list[str]:
    return [
        f"text = {value}",
        'for old, new in (("[+]", "-"), ("/", "_"), ("[=[:space:]]", "")):',
        "    text = tf.strings.regex_replace(text, old, new)",
        *_raw(picture, "tf.io.decode_base64(text)", batched),
    ]


def _list(picture: Picture, value: str, batched: bool) -> list[str]:
    return [f"pixels = {value}", *_reshape(picture, picture.shape, batched)]


def _tensor(picture: Picture, value: str, batched: bool) -> list[str]:
    axes = (-2, -1) if picture.channels_first else (0, 1)
    shape = [*(f"tf.shape(pixels)[{axis}]" for axis in axes), picture.shape[2]]
    parse = f"pixels = tf.io.parse_tensor({value}, tf.{picture.dtype})"
    return [parse, *_reshape(picture, shape, batched)]


def _file(picture: Picture, value: str, batched: bool) -> list[str]:
    if picture.holds_classes:
        return [f"pixels = class_numbers({value})"]
    arguments = f"{value}, {picture.shape[2]}, tf.{picture.dtype}, expand_animations=False"
    return [f"pixels = tf.io.decode_image({arguments})"]


def _float_png(picture: Picture, value: str, batched: bool) -> list[str]:
    return [f"pixels = tf.bitcast(tf.io.decode_png({value}, 4), tf.float32)[..., None]"]


def _reshape(picture: Picture, shape: Sequence[object], batched: bool) -> list[str]:
    lines = []
    lengths = [str(length) for length in shape]
    for axis, name in enumerate(("height", "width")):
        side = picture.shape[axis]
        if not isinstance(side, str):
            continue
        lines.append(f"{name} = {_side(side)}")
        lengths[axis] = name
        if batched:
            message = '"One batch holds one size"'
            lines.append(f"tf.debugging.assert_equal({name}, {name}[0], {message})")
            lengths[axis] = f"{name}[0]"
    order = [lengths[2], *lengths[:2]] if picture.channels_first else lengths
    count = ["tf.size(records, tf.int64)"] if batched else []
    lines.append(f"pixels = tf.reshape(pixels, [{', '.join(count + order)}])")
    if picture.channels_first:
        lines.append(f"pixels = tf.transpose(pixels, {[0, 2, 3, 1] if batched else [1, 2, 0]})")
    return lines


PIXEL_CODE: dict[str, Callable[[Picture, str, bool], list[str]]] = {
    "raw": _raw,
    "list": _list,
    "tensor": _tensor,
    "jpeg": _file,
    "png": _file,
    "base64": _base64,
    "float_png": _float_png,
}
"""For each format, the lines that make `pixels` of a parsed value."""
