"""A layout and its files as a short program in plain TensorFlow, for the user to leave with."""

import glob
import os
import textwrap
from collections.abc import Iterator, Sequence

from tfrkit._util.markup import literal
from tfrkit.inference.survey import File
from tfrkit.inspection.feature_code import feature_code
from tfrkit.layouts import Layout, Picture

_PADDED = '''
def padded(values, length, fill):
    """Fails if there are more than `length` values."""
    values = tf.pad(values, [[0, length - tf.size(values)]], constant_values=fill)
    return tf.ensure_shape(values, [length])
'''
_CLASS_NUMBERS = '''
def class_numbers(png):
    """decode_png would give a palette's colours, so each colour is made its own number first."""
    header = tf.cast(tf.io.decode_raw(png, tf.uint8, fixed_length=26), tf.int32)
    depth = header[24]
    if header[25] == 3:
        before, after = tf.unstack(tf.strings.split(png, b"PLTE", 1), 2)
        length = tf.io.decode_raw(tf.strings.substr(before, -4, 4), tf.int32, little_endian=False)
        greys = b"PLTE" + bytes(n // 3 for n in range(768))
        chunk = (768).to_bytes(4, "big") + greys + zlib.crc32(greys).to_bytes(4, "big")
        start = tf.strings.substr(before, 0, tf.strings.length(before) - 4)
        png, depth = start + chunk + tf.strings.substr(after, length[0] + 4, -1), 8
    stretched = tf.cast(tf.io.decode_png(png, 3, tf.uint16)[..., :1], tf.int32)
    return stretched // (65535 // (2**depth - 1))
'''


def program(files: Sequence[File], layout: Layout, batch_size: int) -> str:
    has_lists = [f for f in layout.outputs if None in f.lengths.values()]
    is_packed = any(getattr(feature, "packed", None) for feature in layout.outputs)
    batch_first = (
        not has_lists
        and not is_packed
        and not any(picture.one_at_a_time for picture in layout.pictures)
    )
    decode = _decode_function(layout, batch_first)
    found, reading = _files(files)
    imports = "import glob\n" if found.startswith("sorted") else ""
    helpers = [_PADDED] if any(not isinstance(f, Picture) for f in has_lists) else []
    if any(picture.holds_classes and picture.storage.is_file for picture in layout.pictures):
        imports += "import zlib\n"
        helpers.append(_CLASS_NUMBERS)
    parts = [
        '"""Batches from TFRecord files, in plain TensorFlow."""\n',
        f"{imports}\nimport tensorflow as tf\n".lstrip(),
        f"FILES = {found}",
        "FEATURES = {\n" + "".join(f"    {line},\n" for line in _spec(layout)) + "}\n",
        *helpers,
        decode,
        f"\ndef make_dataset(batch_size={batch_size}, shuffle=0, epochs=1):",
        textwrap.indent("\n".join([*reading, *_pipeline(layout, batch_first)]), "    ") + "\n",
        '\nif __name__ == "__main__":',
        "    for name, tensor in next(iter(make_dataset())).items():",
        "        print(ascii(name), tensor.shape, tensor.dtype.name)\n",
    ]
    # All ASCII, so that it runs however it is saved. Other letters occur only in string literals.
    return "\n".join(parts).encode("ascii", "backslashreplace").decode()


def _files(files: Sequence[File]) -> tuple[str, list[str]]:
    """The expression for FILES, and the lines that read them."""
    paths = [os.path.abspath(file.path) for file in files]
    kinds = [file.compression or "" for file in files]
    if len(set(kinds)) > 1:
        pairs = "".join(f"    {literal(pair)},\n" for pair in zip(paths, kinds, strict=True))
        return f"[\n{pairs}]", [
            "files = tf.data.Dataset.from_tensor_slices(FILES)",
            "records = files.flat_map(lambda file: tf.data.TFRecordDataset(file[0], file[1]))",
        ]
    compression = f", compression_type={literal(kinds[0])}" if kinds[0] else ""
    reading = [f"records = tf.data.TFRecordDataset(FILES{compression})"]
    pattern = glob.escape(os.path.commonprefix(paths)) + "*"  # noqa: RUF071
    if len(paths) > 4 and sorted(glob.glob(pattern)) == paths:
        return f"sorted(glob.glob({literal(pattern)}))", reading
    if len(paths) == 1:
        return f"[{literal(paths[0])}]", reading
    return "[\n" + "".join(f"    {literal(path)},\n" for path in paths) + "]", reading


def _spec(layout: Layout) -> Iterator[str]:
    lengths = layout.lengths
    for key, dtype in layout.stored.items():
        if key in lengths and lengths[key] is None:
            yield f"{literal(key)}: tf.io.RaggedFeature(tf.{dtype})"
        else:
            yield f"{literal(key)}: tf.io.FixedLenFeature([{lengths.get(key, '')}], tf.{dtype})"


def _pipeline(layout: Layout, batch_first: bool) -> Iterator[str]:
    yield "if shuffle:  # The size of the buffer. Before repeat, so that epochs do not blend."
    yield "    records = records.shuffle(shuffle)"
    yield "records = records.repeat(epochs)"
    if batch_first:
        yield "# Batch first: each call of map has a fixed cost, which a whole batch then shares."
        yield "batches = records.batch(batch_size).map(decode, tf.data.AUTOTUNE)"
    else:
        yield "# These records are decoded one at a time, so map comes before batch."
        yield "batches = records.map(decode, tf.data.AUTOTUNE).batch(batch_size)"
        if layout.of_any_size:
            yield "# One batch holds one size. Fused, map and batch would take 32x24 for 24x32."
            yield "options = tf.data.Options()"
            yield "options.experimental_optimization.map_and_batch_fusion = False"
            yield "batches = batches.with_options(options)"
    yield "return batches.prefetch(tf.data.AUTOTUNE)"


def _decode_function(layout: Layout, batched: bool) -> str:
    argument = "records" if batched else "record"
    parse = "parse_example" if batched else "parse_single_example"
    lines = [f"parsed = tf.io.{parse}({argument}, FEATURES)", "out = {}"]
    for feature in layout.outputs:
        *steps, result = feature_code(feature, batched)
        lines += [*steps, f"out[{literal(feature.name)}] = {result}"]
    return "\n    ".join([f"\ndef decode({argument}):", *lines, "return out\n"])
