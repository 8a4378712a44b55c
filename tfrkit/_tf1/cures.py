"""Errors that old code meets today, each with its place in that code and the way on."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfrkit._tf1.building import GRAPH
from tfrkit._util.errors import Error, error_text
from tfrkit._util.tensorflow import tf

# Both are by a pattern in the error or in the line that raised it. The first that is found counts.
_CONTRIB = {
    "compose_transforms|angles_to_proj": "NumPy's 3×3 matrices, and tf.raw_ops."
    "ImageProjectiveTransformV3 to apply them",
    r"image\b.*\b(transform|rotate|translate)": "tf.raw_ops.ImageProjectiveTransformV3",
    "slim": "tf.data.TFRecordDataset and tf.io.parse_single_example for slim's readers",
    r"contrib\W+(import )?data": "the same name in tf.data.experimental or tf.data",
    "": "the call that lesson 06's table gives",
}
_CURES = {
    r"(no attribute|No module|cannot import).*\Westimator": "tf.estimator was removed. For its "
    'ModeKeys, write "train", "eval" and "infer".',
    r"No module named 'tensorflow\.(examples|models)": "TensorFlow no longer ships its examples. "
    "Copy that module from the old repository to beside this file, and import it from there.",
    r"(module|named|from) 'tensorflow\.(python|core)": "That is private to "
    "TensorFlow, and has moved. Use the public name, such as tf.cond for control_flow_ops.cond.",
    r"module 'tensorflow\S*compat\.v1\S*' has no": "TensorFlow 1.15 lacks it too. Version 1.0 "
    "renamed pack to stack, mul to multiply, sub to subtract, image_summary to summary.image, and "
    "per_image_whitening to per_image_standardization.",
    r"module 'tensorflow\S*' has no": "For TensorFlow 1, load the file with tfrkit.import_tf1(path)"
    ", or write tf.compat.v1 for tf.",
    r"^(Syntax|Tab)Error|'(xrange|unicode|basestring|cPickle|Queue|iteritems|has_key)'": "If this "
    "is Python 2, convert it: `pip install fissix`, then `python -m fissix -w FILE`.",
    r"scipy\.(misc|ndimage).*\bim(read|resize|save)|im(read|resize|save)' from 'scipy": "SciPy "
    "removed its image functions. Use Pillow's Image.open, resize and save.",
    "No module named": "Install it. If it is the project's own, add its folder to sys.path.",
    r"^AttributeError: (\w+) .*\.\1\b": "If another file defines that flag, set it: module.FLAGS."
    "NAME = value. If it is read at the top level, import that other file instead.",
    "must be from the same graph|is not an element of this graph": "Make every tensor inside the "
    "function that read.graph calls. If the file makes some itself, call import_tf1 in there too.",
    "iterator has not been initialized": "If it has several initializers, return one of them too. "
    "If it needs a feed, call tf.compat.v1.get_default_session().run(initializer, feeds) in the "
    "function that read.graph calls.",
    "must feed a value": "Batches get no feeds. Pass a constant in place of that placeholder.",
    "^(SystemExit|OutOfRange)": "Move what the file runs as a script under `if __name__ == "
    "'__main__':`.",
}
_AUTOGRAPH_PLACE = re.compile(r'File "(.*)", line (\d+), in \S+ +\*\n +(.*)')
"""Inside Dataset.map the traceback shows generated code, and the message the user's."""


@contextmanager
def explained(path: Path | None = None) -> Iterator[None]:
    """Turn an error that has a known cure into an `Error`. Any other is raised as it is."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = [x for x in traceback.walk_tb(error.__traceback__) if _is_users(x[0].f_globals)]
        places = [(x.filename, x.lineno, x.line) for x in traceback.StackSummary.extract(frames)]
        places += _AUTOGRAPH_PLACE.findall(str(error))
        file, line, code = places[-1] if places else (path, None, "")
        said = error_text(error)
        cures = [cure for pattern, cure in _CURES.items() if re.search(pattern, f"{said} {code}")]
        if re.search(r"tf.contrib was removed|'(tensorflow.)?contrib'", said):
            said, cures = f"Cannot run `{code}`", [contrib_cure(str(code))]
        if isinstance(error, Error) or not cures:
            raise
        where = f"{file}, line {line}" if line else ""
        raise Error(f"{said.rstrip('.')}.", cure=cures[0], path=file, where=where) from error


def _is_users(names: dict[str, Any]) -> bool:
    return GRAPH in names or (names.get("tf") is tf and "tfrkit." not in names.get("__name__", ""))


def contrib_cure(code: str) -> str:
    use = next(use for pattern, use in _CONTRIB.items() if re.search(pattern, code))
    return f"tf.contrib was removed. Delete the line if the input does not need it, or use {use}."
