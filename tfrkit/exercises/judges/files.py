"""Lesson 01."""

import gzip
import os
import re
import sys
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.errors import Error, listing, suggestion
from tfrkit.exercises.trials import Trial, kind_of, number, photo, record
from tfrkit.exercises.verdicts import NotAttempted, Wrong
from tfrkit.layouts import image_files
from tfrkit.records.example import Record, parse
from tfrkit.records.framing import read_frames


def count_records(trial: Trial) -> None:
    counts = [7, 100, 1031]
    files = [
        trial.file(record(image=bytes(n % 50), label=n) for n in range(count)) for count in counts
    ]
    found = [number(trial.call(path)) for path in files]
    if found == counts:
        return
    said = f"For files of 7, 100 and 1,031 records, it gave {', '.join(f'{n:g}' for n in found)}."
    if set(found) == {-2}:
        raise Wrong(
            "cardinality is unknown",
            f'{said} −2 is TensorFlow\'s word for "I would have to read it all". So read it all.',
        )
    for size in range(2, 1025):
        if found in ([-(-n // size) for n in counts], [n // size for n in counts]):
            raise Wrong(
                "counts batches",
                f"{said} Those are the numbers of batches. Add up their lengths, or do not batch.",
            )
    if found == [n - 1 for n in counts]:
        raise Wrong("off by one", f"{said} That is the last record's number, which counts from 0.")
    raise Wrong("wrong count", said)


def write_examples(trial: Trial) -> None:
    for count, height, width in ((3, 24, 32), (5, 20, 12)):
        pixels = np.stack([photo(count + n, height, width) for n in range(count)])
        pictures = (pixels / 255).astype(np.float32)
        labels = [(7 * n + count) % 10 for n in range(count)]
        records = _written(trial, pictures, labels)
        for stored, expected, label in zip(records, pixels, labels, strict=True):
            _judge_record(stored, expected, label)


def _written(trial: Trial, pictures: np.ndarray, labels: list[int]) -> list[Record]:
    path = trial.path()
    writers: list[Any] = []

    def keep_writers(frame: Any, event: str, _: Any) -> None:
        """Python closes a forgotten writer as a function ends, but not in a notebook's cell."""
        if event == "call" and frame.f_code is tf.io.TFRecordWriter.__init__.__code__:
            writers.append(frame.f_locals["self"])

    sys.setprofile(keep_writers)
    try:
        result = trial.call(path, pictures, list(labels), may_be_none=True)
    finally:
        sys.setprofile(None)
    if not os.path.exists(path):
        raise (
            NotAttempted
            if result in (None, ...)
            else Wrong("no file", "Nothing was written to `path`.")
        )
    before = os.path.getsize(path)
    for writer in writers:
        writer.close()
    if os.path.getsize(path) > before:
        raise Wrong(
            "writer not closed",
            f"Only {before:,} of {os.path.getsize(path):,} bytes had reached the file when your "
            "function "
            "returned. The writer holds records back until it is closed.",
        )
    try:
        records: list[Record] = [parse(payload) for _, payload in read_frames(path, None)]
    except Error:
        raise Wrong(
            "not Examples", "The file should hold serialized `tf.train.Example`s, uncompressed."
        ) from None
    if len(records) != len(labels):
        raise Wrong(
            "records lost",
            f"For {len(labels)} pictures, the file has {len(records)} records. Open one writer, "
            "outside the loop.",
        )
    return records


def _judge_record(stored: Record, expected: np.ndarray, label: int) -> None:
    for key, dtype, kind in (("image", "string", "bytes_list"), ("label", "int64", "int64_list")):
        if key not in stored:
            raise Wrong("wrong key", f'A record has {listing(stored)}, but no "{key}".')
        if stored[key].dtype != dtype or len(stored[key].values) != 1:
            raise Wrong("wrong type", f'"{key}" should be one value, in `{kind}`.')
    data = stored["image"].values[0]
    said = f"A picture of {expected.size:,} values was stored as {len(data):,} bytes."
    if len(data) in (4 * expected.size, 8 * expected.size):
        raise Wrong(
            "float pixels",
            f"{said} Those are floats, or integers as wide. Convert to `uint8` before `tobytes`.",
        )
    if len(data) != expected.size:
        raise Wrong("wrong size", f"{said} Store the pixels' own bytes, with `tobytes`.")
    found = np.frombuffer(data, np.uint8).reshape(expected.shape)
    if np.abs(found.astype(int) - expected).max() > 1:  # Ways of rounding differ.
        said = f"Yours run up to {found.max()}, and the target's to {expected.max()}."
        mistake = "not scaled" if found.max() <= 1 else "wrong pixels"
        raise Wrong(mistake, said, {"yours": [found], "target": [expected]}, (0, 255))
    if stored["label"].values[0] != label:
        raise Wrong(
            "wrong label",
            f"The picture with the label {label} was stored with {stored['label'].values[0]}.",
        )


def parse_record(trial: Trial) -> None:
    for n in (7, 2, 4):
        jpeg = image_files.encode(photo(n, 16, 16), "jpeg")
        expected = {"image/encoded": jpeg, "image/class/label": n, "image/centre": [n / 8, 0.5]}
        try:
            found = trial.call(tf.constant(record(**expected)))
        except tf.errors.InvalidArgumentError as error:
            raise _parsing_mistake(error.message, list(expected)) or error from None
        if not isinstance(found, Mapping):
            raise Wrong(
                "wrong kind of result", f"It should return the parsed dict, not {kind_of(found)}."
            )
        for key, value in expected.items():
            if key not in found:
                raise Wrong("wrong key", f'The result has {listing(found)}, but no "{key}".')
            if not isinstance(found[key], tf.Tensor):
                raise Wrong(
                    "wrong kind of result",
                    f'"{key}" is {kind_of(found[key])}. Parse with `FixedLenFeature`s.',
                )
            if (
                np.array(found[key].numpy(), object).ravel().tolist()
                != np.array(value, object).ravel().tolist()
            ):
                raise Wrong("wrong values", f'"{key}" is not what the record holds.')


def _parsing_mistake(said: str, keys: list[str]) -> Wrong | None:
    if match := re.search(r"Feature: (.*) \(data type: \w+\) is required", said):
        return Wrong(
            "wrong key",
            f'The record has no "{match[1]}", only {listing(keys)}.{suggestion(match[1], keys)}',
        )
    if match := re.search(
        r"Key: (.*?)\. +Data types don't match. Data type: (\w+) but expected type: (\w+)", said
    ):
        return Wrong(
            "wrong type",
            f'"{match[1]}" is stored as {match[2]}, and your spec asks for {match[3]}.',
        )
    if match := re.search(r"Key: (.*?)[.,] .*(Can't parse|values != expected)", said):
        return Wrong(
            "wrong shape", f'"{match[1]}" holds another number of values than your spec says.'
        )
    return None


def _damaged(content: bytes, number: int) -> bytes:
    changed = bytearray(content)
    if number >= 0:
        changed[number * len(content) // 50 + 20] ^= 1
    return gzip.compress(changed)


def find_damage(trial: Trial) -> None:
    places, payloads = [3, 41, -1, 17], [record(image=bytes([n] * 30), label=n) for n in range(50)]
    try:
        found = [
            number(trial.call(trial.file(payloads, partial(_damaged, number=n)))) for n in places
        ]
    except tf.errors.DataLossError as error:
        if re.search(r"corrupted record at 0\b|inflate", error.message):
            found = [0] * len(places)
        else:
            raise Wrong(
                "error not caught",
                "TensorFlow found the damage, and raised `DataLossError`. Catch it, and return "
                "the number.",
            ) from None
    if found == places:
        return
    said = (
        "For damage in record 3, in 41, nowhere, and in 17, it gave "
        f"{', '.join(f'{n:g}' for n in found)}."
    )
    if set(found) == {0}:
        raise Wrong(
            "wrong compression",
            "Even a sound file fails at its first record. That is how GZIP looks when it is read "
            "as something else.",
        )
    if set(found) <= {-1, 49, 50}:
        raise Wrong(
            "error swallowed",
            f"{said} The error never reached your count: look for `ignore_errors`, or an `except` "
            "that goes on.",
        )
    if [found[i] - places[i] for i in (0, 1, 3)] in ([1] * 3, [-1] * 3):
        raise Wrong("off by one", f"{said} If three records arrived, the damaged one is number 3.")
    raise Wrong("wrong record", said)
