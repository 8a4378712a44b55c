"""Lesson 02."""

import gzip
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.errors import Error, counted, listing, suggestion
from tfrkit.exercises.answers import kind_of, number
from tfrkit.exercises.trials import NotAttempted, Trial, Wrong, photo, record
from tfrkit.layouts import image_files
from tfrkit.records.example import Record, parse
from tfrkit.records.framing import read_frames


def count_records(trial: Trial) -> None:
    counts = [7, 100, 1031]
    files = [trial.file(record(image=bytes(i % 50), label=i) for i in range(n)) for n in counts]
    found = [number(trial.call(path)) for path in files]
    if found == counts:
        return
    message = f"For files of 7, 100 and 1,031 records, it gave {_listed(found)}."
    if set(found) == {-2}:
        message += " `cardinality()` returns −2 when the length is unknown. You must read the file."
        raise Wrong("cardinality is unknown", message)
    for size in range(2, 1025):
        if found in ([math.ceil(n / size) for n in counts], [n // size for n in counts]):
            message += " Those are the numbers of batches. Add up their lengths, or do not batch."
            raise Wrong("counts batches", message)
    if found == [n - 1 for n in counts]:
        message += " That is the index of the last record, which is one less than the count."
        raise Wrong("off by one", message)
    raise Wrong("wrong count", message)


def _listed(numbers: Sequence[float]) -> str:
    return ", ".join(f"{n:g}" for n in numbers)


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
        if writers:
            raise Wrong("wrong path", "It wrote a file, but not the one that `path` names.")
        if result in (None, ...):
            raise NotAttempted
        raise Wrong("no file", "Nothing was written to `path`.")
    before = os.path.getsize(path)
    for writer in writers:
        writer.close()
    if os.path.getsize(path) > before:
        raise Wrong(
            "writer not closed",
            f"Only {before:,} of {os.path.getsize(path):,} bytes had reached the file when your "
            "function returned. The writer buffers records until it is closed.",
        )
    try:
        records: list[Record] = [parse(payload) for _, payload in read_frames(path, None)]
    except Error:
        message = "The file should hold serialized `tf.train.Example`s, uncompressed."
        raise Wrong("not Examples", message) from None
    if len(records) != len(labels):
        message = f"For {len(labels)} images, the file has {counted(len(records), 'record')}."
        if len(writers) > 1:
            raise Wrong("records lost", f"{message} Open one writer, outside the loop.")
        raise Wrong("wrong number of writes", f"{message} Call `write` once for each image.")
    return records


def _key_mistake(found: Iterable[str], expected: Iterable[str]) -> str:
    return "wrong key" if set(found) - set(expected) else "missing key"


def _judge_record(stored: Record, expected: np.ndarray, label: int) -> None:
    for key, dtype, kind in (("image", "string", "bytes_list"), ("label", "int64", "int64_list")):
        if key not in stored:
            message = f'A record has {listing(stored)}, but no "{key}".'
            raise Wrong(_key_mistake(stored, ["image", "label"]), message)
        if stored[key].dtype != dtype or len(stored[key].values) != 1:
            raise Wrong("wrong type", f'"{key}" should be one value, in `{kind}`.')
    data = stored["image"].values[0]
    message = f"An image of {expected.size:,} values was stored as {len(data):,} bytes."
    if len(data) in (4 * expected.size, 8 * expected.size):
        message += " That is more than one byte for each. Convert to `uint8` before `tobytes`."
        raise Wrong("float pixels", message)
    if len(data) != expected.size:
        raise Wrong("wrong size", f"{message} Store the raw bytes of the pixels, with `tobytes`.")
    found = np.frombuffer(data, np.uint8).reshape(expected.shape)
    if np.abs(found.astype(int) - expected).max() > 1:  # Ways of rounding differ.
        message = f"Yours run up to {found.max()}, and the target's to {expected.max()}."
        mistake = "not scaled" if found.max() <= 1 else "wrong pixels"
        raise Wrong(mistake, message, {"yours": [found], "target": [expected]})
    if stored["label"].values[0] != label:
        message = f"The image with the label {label} was stored with {stored['label'].values[0]}."
        raise Wrong("wrong label", message)


def parse_record(trial: Trial) -> None:
    for n in (7, 2, 4):
        jpeg = image_files.encode(photo(n, 16, 16), "jpeg")
        expected = {"image/encoded": jpeg, "image/class/label": n, "image/centre": [n / 8, 0.5]}
        try:
            found = trial.call(tf.constant(record(**expected)))
        except tf.errors.InvalidArgumentError as error:
            raise _parsing_mistake(error.message, list(expected)) or error from None
        if not isinstance(found, Mapping):
            message = f"It should return the parsed dict, not {kind_of(found)}."
            raise Wrong("wrong kind of result", message)
        for key, value in expected.items():
            if key not in found:
                message = f'The result has {listing(found)}, but no "{key}".'
                raise Wrong(_key_mistake(found, expected), message)
            if not isinstance(found[key], tf.Tensor):
                message = f'"{key}" is {kind_of(found[key])}. Parse with `FixedLenFeature`s.'
                raise Wrong("wrong kind of result", message)
            yours, target = (np.array(x, object).ravel() for x in (found[key].numpy(), value))
            if yours.tolist() != target.tolist():
                raise Wrong("wrong values", f'"{key}" is not what the record holds.')


def _parsing_mistake(message: str, keys: list[str]) -> Wrong | None:
    if match := re.search(r"Feature: (.*) \(data type: \w+\) is required", message):
        message = f'The record has no "{match[1]}", only {listing(keys)}.'
        return Wrong("wrong key", f"{message} {suggestion(match[1], keys)}".strip())
    if match := re.search(
        r"Key: (.*?)\. +Data types don't match. Data type: (\w+) but expected type: (\w+)", message
    ):
        message = f'"{match[1]}" is stored as {match[2]}, and your spec asks for {match[3]}.'
        return Wrong("wrong type", message)
    if match := re.search(r"Key: (.*?)[.,] .*(Can't parse|values != expected)", message):
        message = f'"{match[1]}" holds a different number of values from the shape in your spec.'
        return Wrong("wrong shape", message)
    return None


def _damaged(content: bytes, number: int) -> bytes:
    changed = bytearray(content)
    if number >= 0:
        changed[number * len(content) // 50 + 20] ^= 1
    return gzip.compress(changed)


def find_damage(trial: Trial) -> None:
    places, payloads = [3, 41, -1, 17], [record(image=bytes([n] * 30), label=n) for n in range(50)]
    try:
        files = [trial.file(payloads, partial(_damaged, number=n)) for n in places]
        found = [number(trial.call(file)) for file in files]
    except tf.errors.DataLossError as error:
        if re.search(r"corrupted record at 0\b|inflate", error.message):
            found = [0] * len(places)
        else:
            raise Wrong(
                "error not caught",
                "TensorFlow found the damage, and raised `DataLossError`. Catch it, and return "
                "the record's index.",
            ) from None
    if found == places:
        return
    message = f"For four files, it should give {_listed(places)}. It gave {_listed(found)}."
    if set(found) == {0}:
        raise Wrong(
            "wrong compression",
            "It reports record 0 for every file, even an undamaged one. That happens when a GZIP "
            "file is read without the right `compression_type`.",
        )
    if set(found) <= {-1, 49, 50}:
        raise Wrong(
            "error swallowed",
            f"{message} The damage did not affect your result. Look for `ignore_errors`, or an "
            "`except` that does not return.",
        )
    if [found[i] - places[i] for i in (0, 1, 3)] in ([1] * 3, [-1] * 3):
        message += " If three records were read, the damaged one has index 3."
        raise Wrong("off by one", message)
    raise Wrong("wrong record", message)
