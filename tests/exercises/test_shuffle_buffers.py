"""Right and wrong answers whose shuffle is larger than the data, or comes after a cut."""

import json

import pytest
import tensorflow as tf
from helpers import run_python

pytestmark = pytest.mark.slow

SIZES = {
    "first_batches": "len(images)",
    "pair_domains": "100",
    **dict.fromkeys(["endless_epochs", "mix_digits", "clean_epochs", "split_validation"], "count"),
    **dict.fromkeys(["place_cache", "capstone", "five_bugs"], "count"),
}
HUGE = ".shuffle(10**9)"
RIGHT = [(name, {f"shuffle({size}": "shuffle(10**9"}) for name, size in SIZES.items()] + [
    ("build_reader", {"shuffle=1000": "shuffle=10**9"}),
    ("interleave_shards", {"len(paths))": f"len(paths)){HUGE}"}),
    ("keep_ahead", {"records.map": f"records{HUGE}.map"}),
    ("evaluate", {"examples.batch": f"examples{HUGE}.batch"}),
    ("mean_psnr", {"in batches]": f"in batches{HUGE}]"}),
    ("count_records", {"(path))": f"(path){HUGE})"}),
    (
        "clean_epochs",
        {
            "records.shuffle(count).repeat(epochs)": (
                "tf.data.Dataset.range(epochs).flat_map(lambda n: records.shuffle(10**9 + n))"
            )
        },
    ),
]
ENDLESS = [
    ("first_batches", {".shuffle(len(images))": f".repeat(){HUGE}"}),
    ("pair_domains", {".shuffle(100, seed=1).repeat()": f".repeat(){HUGE}"}),
    ("capstone", {".shuffle(count)": ".repeat().shuffle(tf.data.UNKNOWN_CARDINALITY)"}),
    ("port_reader", {".repeat()": f".repeat(){HUGE}"}),
]
MIXED = [
    (name, {".shuffle(count).repeat(epochs)": f".repeat(epochs){HUGE}"})
    for name in ("clean_epochs", "five_bugs")
]
OF_BATCHES = [("five_bugs", {".batch(32)": f".batch(32).repeat(10**6){HUGE}"})]
PROGRAM = """
import json, os, sys, threading, time, psutil
from tfrkit import exercises
from tfrkit.exercises.mistakes import changed_solution

def memory():
    return psutil.Process().memory_info().rss

def watch():
    while memory() < before + 1.5e9:
        time.sleep(0.01)
    print("It took more than 1.5 GB.", file=sys.stderr, flush=True)
    os._exit(1)

assert exercises.check("capstone", changed_solution("capstone", {}), save=False)
before = memory()
threading.Thread(target=watch, daemon=True).start()
answers = [(name, changed_solution(name, changes)) for name, changes in json.loads(sys.argv[1])]
outcomes = [exercises.check(name, answer, save=False) for name, answer in answers]
sample = repr(exercises.sample(answers[0][1]))
print(json.dumps([[x.mistake or x.status for x in outcomes], sample, memory() - before]))
"""


def test_a_huge_buffer_gets_its_verdict_within_the_memory_limit_and_keeps_no_memory():
    ran = run_python(PROGRAM, json.dumps(RIGHT + ENDLESS + MIXED + OF_BATCHES))
    assert ran.returncode == 0, ran.stderr
    verdicts, sample, kept = json.loads(ran.stdout)
    assert verdicts == [
        *["correct"] * len(RIGHT),
        *["never ends"] * len(ENDLESS),
        *["repeat before shuffle"] * len(MIXED),
        "too many records",
    ]
    assert "Your result: a dataset of 2 elements" in sample
    assert kept < 5e8


def test_a_large_buffer_that_an_endless_dataset_can_fill_is_right(changed):
    changes = {".shuffle(100, seed=1).repeat()": ".cache().repeat().shuffle(50_000)"}
    outcome = changed("pair_domains", changes)
    assert outcome, outcome


def test_after_a_check_a_buffer_has_its_full_size(changed):
    assert changed("mix_digits", {"shuffle(count)": "shuffle(count * 10)"})
    first = next(iter(tf.data.Dataset.range(100_000).shuffle(100_000, seed=0).batch(100)))
    assert max(first) > 50_000


@pytest.mark.parametrize(
    "name, cut",
    [
        *((name, "take(count)") for name, size in SIZES.items() if size == "count"),
        ("first_batches", "take(len(images))"),
        ("five_bugs", "take(-1).skip(0).shard(1, 0)"),
        ("mix_digits", "take(10**9)"),
    ],
)
def test_a_cut_that_keeps_every_record_is_right(name, cut, changed):
    outcome = changed(name, {".shuffle(": f".{cut}.shuffle("})
    assert outcome, outcome


@pytest.mark.parametrize(
    "name, steps",
    [
        ("mix_digits", "take(5000).shuffle(count"),
        ("clean_epochs", "take(100_000).shuffle(count"),
        ("split_validation", "take(5000).shuffle(count"),
        ("five_bugs", "take(100_000).shuffle(count * 100"),
        ("place_cache", "take(100_000).shuffle(tf.data.UNKNOWN_CARDINALITY"),
    ],
)
def test_a_cut_of_a_fixed_size_is_too_small_for_some_dataset(name, steps, changed):
    outcome = changed(name, {"shuffle(count": steps})
    assert outcome.mistake == "not fully shuffled", outcome
