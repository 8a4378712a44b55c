"""Interleave shards."""

from typing import Any

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import stage_facts
from tfrkit.exercises.comparisons import matched, take
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def interleave_shards(paths: list[str]) -> tf.data.Dataset:
    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.interleave(tf.data.TFRecordDataset, cycle_length=len(paths))


_INTERLEAVE = "files.interleave(tf.data.TFRecordDataset, cycle_length=len(paths))"
MISTAKES = [
    KnownMistake(
        "one file after another",
        "only one file is open at a time, as with `flat_map`, `cycle_length=1`, or a list given "
        "to `TFRecordDataset`",
        {_INTERLEAVE: "tf.data.TFRecordDataset(paths)"},
    ),
    KnownMistake(
        "duplicated",
        "the function for `interleave` opens all the files, and not only the one that it is given",
        {"(tf.data.TFRecordDataset,": "(lambda _: tf.data.TFRecordDataset(paths),"},
    ),
    KnownMistake(
        "too few files open",
        "`cycle_length` does not grow with the number of files. By default, it is the number of "
        "CPU cores",
        {"len(paths)": "2"},
    ),
]


def sample(trial: Trial) -> dict[str, Any]:
    shards = [[b"file %d, record %d" % (i, n) for n in range(2 + i)] for i in range(3)]
    return {"paths": list(map(trial.file, shards))}


def judge(trial: Trial) -> None:
    _judge(trial, 3)
    _judge(trial, 20)


def _judge(trial: Trial, files: int) -> None:
    shards = [[b"%d/%d" % (file, n) for n in range(40 + file % 3)] for file in range(files)]
    stored = sorted(record for shard in shards for record in shard)
    trial.case(
        f"{files} files of 40 to 42 records. `1/7` is record 7 of file 1.",
        f"All {len(stored)} records once, from each file in turn: 0/0 1/0 2/0 …",
    )
    paths = list(map(trial.file, shards))
    dataset = trial.call(paths)
    found = _read(dataset, 4 * len(stored))
    if sorted(found) != stored:
        text = f"{_shown(found)}\nIt gave {len(found):,} records, {len(set(found)):,} different."
        observation = "too many records" if len(found) > len(stored) else "records lost"
        raise Wrong(observation, text, (len(found), len(stage_facts.stages_of(dataset, "repeat"))))
    # Whatever the machine's cores, and however many files there are, all must be open at once.
    cycle = _cycle_length(dataset)
    if 1 < cycle < files or cycle == tf.data.AUTOTUNE:
        raise _too_few_open(cycle, files)
    read = _read(stage_facts.without_shuffles(dataset), len(stored))
    first_to_end = min(read.index(shard[-1]) for shard in shards)
    if (started := len({record.split(b"/")[0] for record in read[:first_to_end]})) < files:
        text = f"Read in this order: {_shown(read)}\nWhen one file ended, {started} had been begun."
        raise Wrong("files not read in turn", text, (started, cycle <= 1))
    if cycle:  # Build it for more files than that. It is never read.
        more = max(cycle + 1, 300)
        if (cycle := _cycle_length(trial.call(paths[:1] * more))) < more:
            raise _too_few_open(cycle, more)


def _too_few_open(cycle: int, files: int) -> Wrong:
    number = cycle if cycle > 0 else "as many files as the CPU has cores"
    return Wrong(
        "files not read in turn",
        f"With {files:,} files, the number that are open at once is {number}.",
        measured=True,
        given="Any number of files.",
        expected="All of them are open at once, and are read in turn.",
    )


def _cycle_length(dataset: tf.data.Dataset) -> int:
    """Return how many files an `interleave` keeps open, or 0 if there is none."""
    interleaves = stage_facts.stages_of(dataset, "interleave")
    return max((stage.arguments["cycle_length"] for stage in interleaves), default=0)


def _read(dataset: Any, most: int) -> list[bytes]:
    return [matched(element, rb"\d+/\d+")[0] for element in take(dataset, most)]


def _shown(records: list[bytes]) -> str:
    return b" ".join(records[:12]).decode() + " …"
