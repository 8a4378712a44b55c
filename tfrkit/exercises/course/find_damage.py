"""Find the damaged record."""

import gzip
from collections.abc import Sequence
from pathlib import Path

from tfrkit._records.framing import frame
from tfrkit._util.tensorflow import tf
from tfrkit.exercises.comparisons import Case, number, require_results
from tfrkit.exercises.fixtures import serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def find_damage(path: str) -> int:
    count = 0
    try:
        for _ in tf.data.TFRecordDataset(path, compression_type="GZIP"):
            count += 1
    except tf.errors.DataLossError:
        return count
    return -1


MISTAKES = [
    KnownMistake(
        "wrong compression",
        'the file is read without `compression_type="GZIP"`, so its first bytes look damaged',
        {', compression_type="GZIP"': ""},
    ),
    KnownMistake(
        "error not caught",
        "no `except` catches the error. It is raised by the `for` line, as that reads the record",
        {"tf.errors.DataLossError": "KeyError"},
    ),
    KnownMistake(
        "error swallowed",
        "the error has no effect on the result, as with `ignore_errors` or an `except` that does "
        "not return",
        {"return count": "pass"},
    ),
    KnownMistake(
        "returns at the first record",
        "the function returns after one record, as with `return -1` inside the loop",
        {"count += 1": "return -1"},
    ),
    KnownMistake(
        "off by one",
        "the index is off by one. If three records were read, the damaged one has index 3",
        {"return count": "return count + 1"},
        {"return count": "return count - 1"},
        {"return count": "return max(count - 1, 0)"},
    ),
    KnownMistake(
        "never returns −1",
        "the number of records is returned even if there was no error",
        {"return -1": "return count"},
    ),
]


def _damaged_file(path: str, count: int, damaged: Sequence[int]) -> str:
    frames = [bytearray(frame(serialized(image=bytes([n] * 30), label=n))) for n in range(count)]
    for index in damaged:
        frames[index][20] ^= 1
    Path(path).write_bytes(gzip.compress(b"".join(frames)))
    return path


def judge(trial: Trial) -> None:
    cases = []
    files = [(10, [6]), (10, []), (10, [0]), (50, [17, 41]), (200, [199])]
    for count, damaged in files:
        indices = " and ".join(map(str, damaged))
        damage = f"with damage at index {indices}" if damaged else "none of them damaged"
        path = _damaged_file(trial.path(), count, damaged)
        given = f"A GZIP file of {count} records, {damage}."
        cases.append(Case(given, [path], min(damaged, default=-1)))
    reading = "iterator_get_next", "reduce_dataset"
    require_results(trial, cases, "wrong record", read=number, telling_ops=reading)
