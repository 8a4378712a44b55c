"""Write a feature spec."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, number, require_results
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.fixtures import photo, serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.layouts import image_files


def parse_record(record: tf.Tensor) -> dict:
    spec = {
        "image/encoded": tf.io.FixedLenFeature([], tf.string),
        "image/class/label": tf.io.FixedLenFeature([], tf.int64),
        "image/centre": tf.io.FixedLenFeature([2], tf.float32),
    }
    return tf.io.parse_single_example(record, spec)


MISTAKES = [
    mistakes.unparsable_type(
        {"tf.int64": "tf.int32"},
        {"tf.float32": "tf.float64"},
        {"FixedLenFeature([2], tf.float32)": "VarLenFeature(tf.float64)"},
    ),
    KnownMistake(
        "wrong type",
        "the spec asks for another type than the record holds. The parser converts nothing",
        {"tf.int64": "tf.float32"},
        {"tf.float32": "tf.int64"},
    ),
    KnownMistake(
        "wrong key",
        "a key in the spec is not spelt as it is in the record",
        {"image/class/label": "image/label"},
        {"image/class/label": "label"},
        {"centre": "center"},
    ),
    KnownMistake(
        "wrong shape",
        "the shape in the spec does not fit the feature's two values",
        {"[2]": "[]"},
        {"[2]": "[1]"},
    ),
]


def judge(trial: Trial) -> None:
    cases = []
    for label in (7, 2, 4):
        jpeg, centre = image_files.encode(photo(label, 16, 16), "jpeg"), [0.25, label / 14]
        features = {"image/encoded": jpeg, "image/class/label": label, "image/centre": centre}
        given = f"A record that holds {describe(features)}"
        expected = features | {"image/centre": np.array(centre, np.float32)}
        cases.append(Case(given, [tf.constant(serialized(**features))], expected))
    require_results(trial, cases, "wrong values", read=_read)


def _read(result: Any) -> Any:
    """One value may have the shape [] or [1]."""
    return {key: number(x) for key, x in result.items()} if isinstance(result, Mapping) else result
