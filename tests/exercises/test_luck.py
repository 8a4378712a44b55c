"""No verdict depends on luck, on the size of a check's input, or on the notebook's seeds."""

import os

import pytest
import tensorflow as tf

from tfrkit.exercises import seeds

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("TFRKIT_VERDICT_RUNS", "2"))
FLIP = "tf.image.random_flip_left_right"
INITIALISE = "session.run(tf.compat.v1.local_variables_initializer())"
ONE_SHORT = {"shuffle(count": "shuffle(count - 1"}
# For each exercise that involves chance or threads, a wrong answer very close to its solution.
NEAREST = {
    "first_batches": {"len(images)": "len(images) - 1"},
    "endless_epochs": {".repeat()": ".shuffle(2).repeat()"},
    "fresh_noise": {"0.1": "0.105"},
    "pair_domains": {"seed=2": "seed=1"},
    "mix_digits": ONE_SHORT,
    "clean_epochs": ONE_SHORT,
    "split_validation": ONE_SHORT,
    "place_cache": ONE_SHORT,
    "flip_pair": {"< 0.5": "< 0.45"},
    "crop_pair": {"[1] - size + 1": "[1] - size"},
    "brighten": {"-0.3, 0.3": "-0.29, 0.29"},
    "mend_queue": {INITIALISE: "pass", ", coordinator)": f", coordinator)\n        {INITIALISE}"},
    "interleave_shards": {"len(paths)": "len(paths) - 1, num_parallel_calls=2"},
    "build_reader": {"shuffle=1000": "shuffle=999"},
    "keep_ahead": {".batch(batch_size).prefetch(2)": ".prefetch(batch_size - 1).batch(batch_size)"},
    "capstone": ONE_SHORT,
    "five_bugs": {"tf.where(flip,": "tf.where(tf.random.uniform([], seed=7) < 0.5,"},
}


@pytest.mark.parametrize("name", NEAREST)
def test_the_solution_and_its_nearest_wrong_answer_always_get_the_same_verdicts(
    name, changed, monkeypatch
):
    """Each run has another seed, so the verdicts do not rest on the one that statistics use."""
    verdicts = set()
    for seed in range(1, RUNS + 1):
        monkeypatch.setattr(seeds, "SEED", seed)
        right, wrong = changed(name, {}), changed(name, NEAREST[name])
        verdicts.add((right.status, wrong.status, wrong.mistake))
    assert [verdict[:2] for verdict in verdicts] == [("correct", "wrong")], verdicts


@pytest.mark.parametrize("size", [3000, 4000, 100_000])
def test_a_buffer_of_a_fixed_size_is_too_small_for_some_dataset(size, changed):
    outcome = changed("first_batches", {"len(images)": str(size)})
    assert not outcome and f"a shuffle buffer of {size:,}" in outcome.message
    assert outcome.mistake == ("buffer too small" if size < 20_000 else "not fully shuffled")


@pytest.mark.parametrize(
    "name, changes",
    [
        ("mix_digits", {"shuffle(count)": "shuffle(min(count, 10_000))"}),
        ("clean_epochs", {"shuffle(count)": "shuffle(10_000)"}),
        ("split_validation", {"shuffle(count": "shuffle(10_000"}),
        ("split_validation", {", reshuffle_each_iteration=False)": ").cache()"}),
        ("place_cache", {"shuffle(count)": "shuffle(10_000)"}),
        ("capstone", {"shuffle(count)": "shuffle(10_000)"}),
        ("endless_epochs", {"repeat()": "repeat(10**6)"}),
        ("pair_domains", {"repeat()": "repeat(10**6)"}),
        ("port_reader", {"repeat()": "repeat(10**6)"}),
        ("port_reader", {"decode, tf.data.AUTOTUNE": "decode, 2, deterministic=False"}),
        ("interleave_shards", {"len(paths)": "1000"}),
        ("first_batches", {"(images, labels))": "(images[:-3], labels[:-3]))"}),
        ("keep_ahead", {".batch(batch_size).prefetch(2)": ".prefetch(1000).batch(batch_size)"}),
    ],
)
def test_an_answer_that_only_luck_or_a_small_input_would_let_through_is_wrong(
    name, changes, changed
):
    outcome = changed(name, changes)
    assert outcome.status == "wrong" and outcome.mistake != "an exception", outcome


@pytest.mark.parametrize(
    "flip",
    [
        f"lambda x: {FLIP}(x, seed=1)",
        f"lambda x: tf.map_fn(lambda y: {FLIP}(y, seed=1), x[None])[0]",
        f"tf.function(lambda x: {FLIP}(x, seed=1))",
    ],
    ids=["directly", "in loops", "in functions"],
)
def test_two_draws_with_one_seed_are_rejected_although_one_thread_keeps_them_aligned(flip, check):
    source = f"def flip_pair(image, label):\n    flip = {flip}\n    return flip(image), flip(label)"
    outcome = check("flip_pair", source)
    assert outcome.mistake == "one seed for two draws", outcome


def test_one_drawn_seed_for_two_stateless_flips_is_right(check):
    source = """
def flip_pair(image, label):
    seed = tf.random.uniform([2], 0, 2**30, tf.int32)
    return [tf.image.stateless_random_flip_left_right(x, seed) for x in (image, label)]"""
    assert check("flip_pair", source)


def test_two_distorted_boxes_with_one_seed_are_separate_draws(check):
    source = """
def flip(x):
    corner, _, _ = tf.image.sample_distorted_bounding_box([99, 99, 1], [[[0.0, 0, 1, 1]]], seed=1)
    return tf.where(corner[0] % 2 == 0, x[:, ::-1], x)

def flip_pair(image, label):
    return flip(image), flip(label)"""
    outcome = check("flip_pair", source)
    assert outcome.mistake == "one seed for two draws", outcome


@pytest.mark.parametrize("step, mistake", [("", ""), (".assign_add(1)", "one seed for two draws")])
def test_a_variable_is_a_draw_only_if_the_answer_changes_it(step, mistake, check):
    source = f"""
one, other = tf.Variable(0), tf.Variable(0)

def flip(x, seed, counter):
    coin = tf.random.stateless_uniform([], [seed, counter{step}]) < 0.5
    return tf.where(coin, x[:, ::-1], x)

def flip_pair(image, label):
    seed = tf.random.uniform([], 0, 2**30, tf.int32)
    return flip(image, seed, one), flip(label, seed, other)"""
    outcome = check("flip_pair", source)
    assert outcome.mistake == mistake, outcome


def test_draws_in_two_maps_are_separate_too(changed):
    maps = "".join(
        f'.map(lambda {x}: {{**{x}, "{x}": {FLIP}({x}["{x}"], seed=1)}}, 2)'
        for x in ("image", "mask")
    )
    changes = {"tf.random.uniform([]) < 0.5": "False", ".batch(32)": f"{maps}.batch(32)"}
    assert changed("five_bugs", changes).mistake == "one seed for two draws"


def test_even_a_borderline_answer_gets_one_outcome_whatever_the_notebooks_seed(changed):
    messages = set()
    try:
        for seed in (None, 1, 2):
            tf.random.set_seed(seed)
            messages.add(changed("flip_pair", {"< 0.5": "< 0.47"}).message)
    finally:
        tf.random.set_seed(None)
    assert len(messages) == 1


def test_draws_in_two_traced_functions_stay_independent(changed):
    draw = "tf.function(lambda end: tf.random.uniform([], 0, end, tf.int32))"
    changes = {"tf.random.uniform([], 0, ": f"{draw}(", " + 1, tf.int32)": " + 1)"}
    outcome = changed("crop_pair", changes)
    assert outcome, outcome
