"""A layout and its files as a short program in plain TensorFlow, for the user to leave with."""

import glob
import os
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfrkit._inference.survey import File
from tfrkit._records.split_files import is_validation, splits_among, training_among
from tfrkit._util.errors import Error, listing
from tfrkit._util.markup import literal
from tfrkit.layouts import Feature, Image, Layout, Picture
from tfrkit.tools.inspection.feature_code import feature_code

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
    one_at_a_time = any(x.one_at_a_time or (x.resize and x.size_keys) for x in layout.pictures)
    batch_first = not (has_lists or is_packed or one_at_a_time)
    parameters = f"batch_size={batch_size}, shuffle=0, epochs=1"
    compressions = {file.compression or "" for file in files}
    splits = splits_among([file.path for file in files])
    if splits:
        if len(training := training_among(splits)) > 1:
            cause = f"the program trains on one split, but there is {listing(training)}."
            raise Error(cause, cure="Inspect the files of one, by themselves.", path=files[0].path)
        parameters += f", split={literal([*training, *splits][0])}"
        entries = ""
        for name, paths in splits.items():
            own = [file for file in files if file.path in paths]
            entries += f"{literal(name)}: {_file_list(own, len(compressions) > 1)},\n"
        found = "{\n" + textwrap.indent(entries, "    ") + "}"
    else:
        found = _file_list(files, len(compressions) > 1)
    reading = _reading("FILES[split]" if splits else "FILES", compressions)
    imports = "import glob\n" if "glob.glob(" in found else ""
    helpers = [_PADDED] if any(not isinstance(f, Picture) for f in has_lists) else []
    if any(picture.holds_classes and picture.storage.is_file for picture in layout.pictures):
        imports += "import zlib\n"
        helpers.append(_CLASS_NUMBERS)
    smooth = [x for x in layout.pictures if x.antialiases and not x.is_never_blended]
    if smooth:
        helpers.append(_function_of_the_kit("resize_smoothly"))
    if any(picture.may_be_reduced for picture in smooth):
        helpers.append(_function_of_the_kit("decode_resized"))
    parts = [
        '"""Batches from TFRecord files, in plain TensorFlow."""\n',
        f"{imports}\nimport tensorflow as tf\n".lstrip(),
        f"FILES = {found}",
        "FEATURES = {\n" + "".join(f"    {line},\n" for line in _spec(layout)) + "}\n",
        *helpers,
        _decode_function(layout, batch_first),
        f"\ndef make_dataset({parameters}):",
        textwrap.indent("\n".join([*reading, *_pipeline(layout, batch_first)]), "    ") + "\n",
        *_for_keras(layout, list(splits)),
        '\nif __name__ == "__main__":',
        "    for name, tensor in next(iter(make_dataset())).items():",
        "        print(ascii(name), tensor.shape, tensor.dtype.name)\n",
    ]
    # All ASCII, so that it runs however it is saved. Other letters occur only in string literals.
    return "\n".join(parts).encode("ascii", "backslashreplace").decode()


def _function_of_the_kit(name: str) -> str:
    """Return its source. Importing its module would import TensorFlow."""
    source = (Path(__file__).parents[2] / "decode" / "resizing.py").read_text("utf-8")
    (function,) = (x for x in source.split("\n\n\n") if x.startswith(f"def {name}("))
    return f"\n{function.strip()}\n"


def _file_list(files: Sequence[File], with_compression: bool) -> str:
    """Return an expression for a list of the files."""
    paths = [os.path.abspath(file.path) for file in files]
    if with_compression:
        pairs = zip(paths, (file.compression or "" for file in files), strict=True)
        return "[\n" + "".join(f"    {literal(pair)},\n" for pair in pairs) + "]"
    pattern = glob.escape(os.path.commonprefix(paths)) + "*"  # noqa: RUF071
    if len(paths) > 4 and sorted(glob.glob(pattern)) == paths:
        return f"sorted(glob.glob({literal(pattern)}))"
    if len(paths) == 1:
        return f"[{literal(paths[0])}]"
    return "[\n" + "".join(f"    {literal(path)},\n" for path in paths) + "]"


def _reading(files: str, compressions: set[str]) -> list[str]:
    """Return the lines that read the list of files with this name."""
    if len(compressions) > 1:
        return [
            f"files = tf.data.Dataset.from_tensor_slices({files})",
            "records = files.flat_map(lambda file: tf.data.TFRecordDataset(file[0], file[1]))",
        ]
    (compression,) = compressions
    option = f", compression_type={literal(compression)}" if compression else ""
    return [f"records = tf.data.TFRecordDataset({files}{option})"]


def _for_keras(layout: Layout, splits: Sequence[str]) -> list[str]:
    """Return a function that picks what `fit` takes from a batch, and the line that uses it."""
    images = [picture for picture in layout.pictures if isinstance(picture, Image)]
    if not images:
        return []
    inputs = images[0]
    targets: list[Feature] = [picture for picture in layout.pictures if picture is not inputs]
    if layout.label and layout.label.dtype != "string":
        targets.append(layout.label)
    target = targets[0] if targets else None
    what = "the targets" if target else "the targets, which here are the images again"
    options = ""
    if validation := list(filter(is_validation, splits)):
        held_out = f"make_dataset(split={literal(validation[0])}).map(inputs_and_targets)"
        options = f", validation_data={held_out}"
    return [
        "\ndef inputs_and_targets(batch):",
        f'    """Keras takes a pair, not a dict: the inputs, and {what}."""',
        f"    return batch[{literal(inputs.name)}], batch[{literal((target or inputs).name)}]\n",
        "\n# To train a Keras model:",
        "#     train = make_dataset(shuffle=1000).map(inputs_and_targets)",
        f"#     model.fit(train, epochs=10, shuffle=False{options})\n",
    ]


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
