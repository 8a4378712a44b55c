"""A cause is named only if a known wrong answer gives the same result."""

import re

import pytest

from tfrkit import exercises
from tfrkit.exercises.catalogue import catalogue
from tfrkit.exercises.course import code_of
from tfrkit.exercises.mistakes import KnownMistake

pytestmark = pytest.mark.slow


def test_swapped_sizes_are_not_called_a_wrong_scale(changed):
    small, large = "[height // scale, width // scale, 3]", "[height, width, 3]"
    outcome = changed("parse_pair", {small: "SMALL", large: small, "SMALL": large})
    assert outcome.mistake == "sizes mixed up" and "sizes are swapped" in outcome.message


def test_a_return_inside_the_loop_is_told_from_a_swallowed_error(changed):
    indented = changed("find_damage", {"count += 1": "count += 1\n            return -1"})
    swallowed = changed("find_damage", {'"GZIP")': '"GZIP").ignore_errors()'})
    assert indented.mistake == "returns at the first record"
    assert swallowed.mistake == "error swallowed"


@pytest.mark.parametrize("count", [12, 7])
def test_pairs_that_are_cut_short_are_not_blamed_on_zip(count, changed):
    outcome = changed("pair_domains", {".repeat())": f".repeat()).take({count})"})
    assert outcome.mistake == "not endless" and f"ends after {count} pairs" in outcome.message
    assert "zip" not in outcome.message and "what happens" not in outcome.message


@pytest.mark.parametrize(
    "pixels, mistake",
    [
        ("(image * 255).astype(int)", "wide integers"),
        ("image.astype(int)", "wide integers"),
        ("image.astype(np.uint8) * 255", "cast too early"),
    ],
)
def test_each_wrong_cast_gets_its_own_cause(pixels, mistake, changed):
    outcome = changed("write_examples", {"np.round(image * 255).astype(np.uint8)": pixels})
    assert outcome.mistake == mistake


def test_pixels_that_are_not_rounded_pass_with_a_remark(changed):
    truncated, rounded = (changed("write_examples", {"np.round": x}) for x in ("", "np.rint"))
    assert truncated.status == "correct" and "rounded down" in truncated.message
    assert rounded.status == "correct" and "rounded down" not in rounded.message


def test_batches_that_are_shuffled_are_not_called_wrong_batching(changed):
    changes = {"shuffle(count).batch(batch_size)": "batch(batch_size).shuffle(100)"}
    assert changed("endless_epochs", changes).mistake == "shuffled after batching"


@pytest.mark.parametrize("name", ["normalise", "flip_pair"])
def test_a_right_answer_below_the_raise_is_told_to_delete_it(name, check):
    heading, body = catalogue()[name].solution.split("\n", 1)
    outcome = check(name, f"{heading}\n    raise NotImplementedError\n{body}")
    assert outcome.status == "not attempted"
    assert "`raise NotImplementedError`. Delete that line" in outcome.message


def test_mending_the_capstone_bug_by_bug_shows_each_and_claims_no_count(check):
    source = catalogue()["capstone"].stub.replace("raise NotImplementedError", "")
    for mistake, old, new in [
        ("scaled twice", " / 255", ""),
        ("buffer too small", "shuffle(100)", "shuffle(count)"),
        ("frozen order", ".shuffle(count).cache()", ".cache().shuffle(count)"),
        ("digits flipped or rotated", "tf.image.random_flip_left_right(image)", "image"),
        ("too many calls of parse", "map(decode)", "map(decode).cache().shuffle(count)"),
    ]:
        outcome = check("capstone", source)
        assert outcome.mistake == mistake, outcome
        assert re.search(r"reached [\d.]+%", outcome.message)
        assert not re.search(r"\d more", outcome.message)
        source = source.replace(old, new)
    assert check("capstone", source)


def test_agreeing_with_a_mistake_on_one_input_names_no_cause(changed):
    # For the first file, of 7 records, this gives 6, as the mistake "off by one" does.
    outcome = changed("count_records", {"(path))": "(path)) // 2 * 2"})
    assert outcome.mistake == "wrong count"
    assert outcome.message.endswith("Expected: 7\nYours:    6")


def test_two_mistakes_with_one_result_are_both_offered_and_neither_is_the_heading(
    changed, monkeypatch
):
    twins = [
        KnownMistake("first", "one thing", {"sum(1 ": "sum(2 "}),
        KnownMistake("second", "another thing", {"return sum": "return 2 * sum"}),
    ]
    monkeypatch.setattr(code_of("count_records"), "MISTAKES", twins)
    outcome = changed("count_records", {"(path))": "(path).repeat(2))"})
    assert outcome.mistake == "wrong count"
    assert outcome.message.endswith("when one thing.\nIt is also what happens when another thing.")


def test_trying_the_known_mistakes_adds_nothing_to_progress(changed):
    changed("mean_psnr", {"np.mean": "np.sum"})
    row = exercises.progress().loc["mean_psnr"]
    assert row[["attempts", "mistakes"]].tolist() == [1, "wrong score"]


@pytest.mark.parametrize(
    "name", ["count_records", "find_damage", "evaluate", "honest_timer", "mean_psnr"]
)
@pytest.mark.parametrize("constant", [-2, -1, 0, 1.0, 6])
def test_a_constant_gets_no_cause(name, constant):
    outcome = exercises.check(name, lambda *_: constant)
    assert outcome.status == "wrong" and "what happens" not in outcome.message, outcome


@pytest.mark.parametrize(
    "name, changes",
    [
        ("evaluate", {"model(inputs) == labels": "labels == labels"}),
        ("find_damage", {"for _ in tf": "if _ := [tf", '"GZIP"):': '"GZIP")]:'}),
        ("find_damage", {"count += 1": "pass", "return -1": "return count"}),
        ("endless_epochs", {"int(np.ceil(count / batch_size))": "2"}),
        ("endless_epochs", {"int(np.ceil(count / batch_size))": "3"}),
        ("split_validation", {"mixed.skip": "mixed.shuffle(count).skip"}),
        ("fresh_noise", {"image + noise": "image * noise"}),
        ("fresh_noise", {"image + noise": "image * noise * 2"}),
        ("fresh_noise", {"image + noise": "image * (1 + noise * 20)"}),
        ("fresh_noise", {"mean=0.0": "mean=-0.5"}),
    ],
    ids=str,
)
def test_an_answer_that_only_resembles_a_known_mistake_gets_no_cause(name, changes, changed):
    outcome = changed(name, changes)
    assert outcome.status == "wrong" and outcome.mistake != "an exception", outcome
    assert "what happens" not in outcome.message, outcome


@pytest.mark.parametrize(
    "name, changes, mistake",
    [
        (
            "count_records",
            {"sum(1 for _ in ": "tf.data.experimental.cardinality("},
            "cardinality is unknown",
        ),
        (
            "find_damage",
            {', compression_type="GZIP")': ").as_numpy_iterator()"},
            "wrong compression",
        ),
        (
            "find_damage",
            {'"GZIP")': '"GZIP").reduce(0, lambda n, _: n)[None]', "return count": "pass"},
            "error swallowed",
        ),
        ("split_validation", {"mixed.take": "mixed.shuffle(count).take"}, "validation leaks"),
        ("fresh_noise", {"image + noise": "tf.clip_by_value(noise, 0, 1)"}, "image not added"),
    ],
)
def test_another_way_to_make_a_known_mistake_gets_its_cause(name, changes, mistake, changed):
    outcome = changed(name, changes)
    assert outcome.mistake == mistake, outcome
