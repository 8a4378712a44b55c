"""Write Examples to a file."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from tfrkit._records.example import LIST_NAMES, parse_any
from tfrkit._records.framing import read_frames
from tfrkit._util.errors import Error, counted
from tfrkit._util.tensorflow import tf
from tfrkit.exercises.descriptions import describe, first_values
from tfrkit.exercises.fixtures import float_photos, labelled_records, photo
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import NotAttempted, Wrong


def write_examples(path: str, pictures: np.ndarray, labels: list[int]) -> None:
    with tf.io.TFRecordWriter(path) as writer:
        for image, label in zip(pictures, labels, strict=True):
            pixels = np.round(image * 255).astype(np.uint8)
            feature = {
                "image": tf.train.Feature(bytes_list={"value": [pixels.tobytes()]}),
                "label": tf.train.Feature(int64_list={"value": [label]}),
            }
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())


_PIXELS = "np.round(image * 255).astype(np.uint8)"
MISTAKES = [
    KnownMistake(
        "float pixels",
        "the array still holds floats when `tobytes` is called, so each value takes 4 or 8 bytes",
        {_PIXELS: "image"},
        {_PIXELS: "image * 255"},
    ),
    KnownMistake(
        "wide integers",
        "the array holds `int32` or `int64`, which take 4 or 8 bytes each. `int` means `int64`",
        {"np.uint8": "np.int64"},
        {"np.uint8": "np.int32"},
        {_PIXELS: "image.astype(np.int64)"},
    ),
    KnownMistake(
        "not scaled",
        "the values are not multiplied by 255",
        {" * 255": ""},
        {_PIXELS: "image.astype(np.uint8)"},
    ),
    KnownMistake(
        "cast too early",
        "the values become whole numbers before they are multiplied by 255, so all are 0 or 255",
        {_PIXELS: "image.astype(np.uint8) * 255"},
        {_PIXELS: "np.round(image).astype(np.uint8) * 255"},
    ),
    KnownMistake(
        "writer not closed",
        "the writer is never closed. It keeps the last records in a buffer until then",
        {"with tf.io.TFRecordWriter(path) as writer:": "if writer := tf.io.TFRecordWriter(path):"},
    ),
]


def sample(trial: Trial) -> dict[str, Any]:
    return {"path": trial.path(), "pictures": float_photos(3, 24, 32), "labels": [4, 0, 7]}


def judge(trial: Trial) -> None:
    # However these values are rounded, they give the same bytes.
    exact = np.reshape([0, 51, 102, 153, 204, 255, 255, 0, 204, 51, 102, 153], (2, 1, 2, 3))
    _judge(trial, exact / 255, [4, 0])
    # These are just below whole numbers, so they show whether an answer rounds.
    photos = np.stack([photo(n, 20, 12) for n in range(5)])
    _judge(trial, np.maximum(photos - 0.001, 0) / 255, [3, 9, 9, 300, 1])


def _judge(trial: Trial, pictures: np.ndarray, labels: list[int]) -> None:
    pictures = pictures.astype(np.float32)
    given = f"`labels` is {labels}, and `pictures` is {describe(pictures)}"
    expected = _records(np.round(pictures * 255), labels)
    trial.case(given, _shown(expected, 0))
    found = [_features(x) for x in _written(trial, pictures, labels)]
    # The task does not ask for rounding, so an answer without it passes, with a remark.
    truncated = _records(np.floor(pictures * 255), labels)
    if _images(found) == _images(truncated) != _images(expected):
        trial.remark = lambda: "Your pixels are rounded down. `np.round` would keep them closer."
        expected = truncated
    if len(found) != len(expected):
        raise Wrong("wrong number of records", _shown(found, 0))
    for index, (features, target) in enumerate(zip(found, expected, strict=True)):
        for key in target:
            if features.get(key) != target[key]:
                raise Wrong(
                    f"wrong {key if key in features else 'key'}",
                    _shown(found, index),
                    measured=repr(sorted(features.items())),
                    expected=_shown(expected, index),
                )


def _records(pixels: np.ndarray, labels: list[int]) -> list[dict[str, Any]]:
    payloads = labelled_records(pixels.astype(np.uint8), np.array(labels))
    return [_features(payload) for payload in payloads]


def _images(records: list[dict[str, Any]]) -> list[Any]:
    return [features.get("image") for features in records]


def _features(payload: bytes) -> dict[str, tuple[str | None, list[Any]]]:
    return {key: (x.dtype, list(x.values)) for key, x in parse_any(payload)[0].items()}


def _shown(records: list[dict[str, Any]], index: int) -> str:
    if not records:
        return "A file of no records."
    lines = [f"A file of {counted(len(records), 'record')}. Record {index} holds:"]
    for key, (dtype, values) in sorted(records[index].items()):
        content = describe(values)
        if dtype == "string" and len(values) == 1:
            content = f"of {len(values[0]):,} bytes: {first_values(list(values[0]), 16)}"
        lines.append(f"{key!r}: {LIST_NAMES.get(dtype, 'empty')} {content}")
    return "\n".join(lines if records[index] else [*lines, "no features of an Example"])


def _written(trial: Trial, pictures: np.ndarray, labels: list[int]) -> list[bytes]:
    path = Path(trial.path())
    writers: list[Any] = []

    def keep_writers(frame: Any, event: str, _: Any) -> None:
        """Python closes a forgotten writer as a function ends, but not in a notebook's cell."""
        if event == "call" and frame.f_code is tf.io.TFRecordWriter.__init__.__code__:
            writers.append(frame.f_locals["self"])

    sys.setprofile(keep_writers)
    try:
        result = trial.call(str(path), pictures, list(labels), may_be_none=True)
    finally:
        sys.setprofile(None)
    if not path.exists():
        if not writers and result in (None, ...):
            raise NotAttempted("Your function writes no file yet. Run its cell after each change.")
        raise Wrong("no file", "There is no file at `path`.")
    before = path.stat().st_size
    for writer in writers:
        writer.close()
    if (after := path.stat().st_size) > before:
        found = f"When your function returned, the file held {before:,} of its {after:,} bytes."
        raise Wrong("file incomplete", found, measured=True)
    try:
        return [payload for _, payload in read_frames(str(path), None)]
    except Error:
        found = f"A file of {after:,} bytes, which is not an uncompressed TFRecord file."
        raise Wrong("not a TFRecord file", found) from None
