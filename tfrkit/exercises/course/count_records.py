"""Count records."""

from tfrkit._util.tensorflow import tf
from tfrkit.exercises.comparisons import Case, number, require_results
from tfrkit.exercises.fixtures import serialized
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def count_records(path: str) -> int:
    return sum(1 for _ in tf.data.TFRecordDataset(path))


_COUNT = "sum(1 for _ in tf.data.TFRecordDataset(path))"
MISTAKES = [
    KnownMistake(
        "cardinality is unknown",
        "you ask for `cardinality()`. It does not read the file, and −2 means unknown",
        {_COUNT: "tf.data.TFRecordDataset(path).cardinality()"},
    ),
    KnownMistake(
        "counts batches",
        "batches are counted, and not the records in them",
        *({"(path))": f"(path).batch({size}))"} for size in (32, 64, 100, 128)),
    ),
    KnownMistake(
        "off by one",
        "one record is not counted, as when the last index is taken for the count",
        {_COUNT: f"{_COUNT} - 1"},
    ),
]


def judge(trial: Trial) -> None:
    cases = []
    for count in (7, 100, 1031):
        path = trial.file(serialized(image=bytes(n % 50), label=n % 10) for n in range(count))
        cases.append(Case(f"A file of {count:,} records, which differ in length.", [path], count))
    require_results(trial, cases, "wrong count", read=number, telling_ops=["dataset_cardinality"])
