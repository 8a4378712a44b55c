"""Pipelines about which it is easy to say something false, or to give harmful advice."""

import itertools
import json
import random
import re

import numpy as np
import pipelines
import pytest
from helpers import run_python
from measures import epoch, is_a_sound_split, nothing_is_frozen, numbers_in, validation_repeats
from photos import (
    COUNT,
    HELD_OUT,
    IMAGES,
    MASKS,
    MIXED,
    TRAINED,
    arrays,
    flip,
    keras_folder,
    parse,
    pattern,
    read_labelled,
    records,
    scale,
    with_masks,
)
from test_diagnosis_advice import words
from test_diagnosis_mistakes import built_with_sources_noted, run_as_printed

import tfrkit
from tfrkit import bench, samples, tf
from tfrkit._util.budget import Budget
from tfrkit.tools.diagnosis import cure_trials, sampling
from tfrkit.tools.diagnosis.cure_trials import Cost
from tfrkit.tools.diagnosis.experiments import memory_use, overlap

pytestmark = pytest.mark.slow
Dataset = tf.data.Dataset


def rules(table):
    return table["rule"].tolist()


def corrected(diagnose, make):
    """Return the diagnosis, and the datasets that its chain makes when it is run."""
    variables, calls = built_with_sources_noted(lambda _: make())
    diagnosis = diagnose(variables["train"], 30, validation=variables.get("valid"))
    assert diagnosis.corrected, diagnosis
    return diagnosis, run_as_printed(diagnosis.corrected, {**globals(), **variables}, calls)


def two_lists_of_files():
    one, other = (Dataset.list_files(pattern("classes/*/*")) for _ in range(2))
    train = one.take(150).map(read_labelled).shuffle(150).batch(10)
    return {"train": train, "valid": other.skip(150).map(read_labelled).cache().batch(10)}


def batches_shuffled_before_a_split():
    whole = keras_folder(seed=1).shuffle(100, seed=2)
    return {"train": whole.take(15).cache().shuffle(100), "valid": whole.skip(15).take(2).cache()}


def batches_in_one_order_before_a_split():
    whole = arrays().batch(10).shuffle(20)
    return {"train": whole.skip(5), "valid": whole.take(5)}


def a_subset_of_keras_split_again():
    half = keras_folder(validation_split=0.5, subset="validation", seed=1)
    return {"train": half.skip(3), "valid": half.take(3)}


def test_a_changing_cut_within_the_validation_data_gets_its_chain(diagnose):
    def make():
        valid = arrays().take(50).shuffle(50).batch(10).take(2)
        return {"train": arrays().skip(50).shuffle(COUNT).batch(10), "valid": valid}

    diagnosis, fixed = corrected(diagnose, make)
    held_out = [numbers_in(epoch(fixed["valid"])) for _ in range(2)]
    assert held_out[0] == held_out[1] and len(held_out[0]) == 20, diagnosis
    assert {*numbers_in(epoch(fixed["train"]))} == {*MIXED[50:]} and {*held_out[0]} < {*MIXED[:50]}


def test_a_chain_fills_a_cache_before_it_splits_a_subset_of_keras(diagnose):
    diagnosis, fixed = corrected(diagnose, a_subset_of_keras_split_again)
    held_out, trained = (
        [numbers_in(epoch(fixed[name])) for _ in range(3)] for name in ("valid", "train")
    )
    assert held_out[1:] == held_out[:-1] and trained[0] != trained[1], diagnosis
    assert len({*held_out[0]}) == 30 and len({*trained[0], *trained[1], *held_out[0]}) == 100
    assert not {*held_out[0]} & {*trained[0], *trained[1]}


@pytest.mark.parametrize(
    "make",
    [two_lists_of_files, batches_shuffled_before_a_split, batches_in_one_order_before_a_split],
)
def test_the_chain_for_a_split_does_not_leak(diagnose, make):
    diagnosis, fixed = corrected(diagnose, make)
    assert "split_after_reshuffle" in rules(diagnosis.findings)
    assert is_a_sound_split(**fixed) and nothing_is_frozen(**fixed), diagnosis


@pytest.mark.parametrize("skipped", [50, 0])
def test_data_too_large_to_compare_gets_a_chain_only_if_its_split_is_sound(
    diagnose, monkeypatch, skipped
):
    parts = itertools.count()
    monkeypatch.setattr(overlap._Fingerprints, "of_one_pass", lambda *_: ([next(parts)], False))
    base = arrays().shuffle(COUNT)
    train = base.skip(skipped).shuffle(COUNT).batch(10)
    diagnosis = diagnose(train, validation=base.take(50).batch(10))
    assert "time ran out: examples in both datasets" in words(diagnosis)
    assert bool(diagnosis.corrected) == (skipped == 50), diagnosis


@pytest.mark.parametrize("buffer", [10, COUNT])
def test_the_chain_leaves_no_shuffle_frozen_by_a_final_cache(diagnose, buffer):
    def make():
        return {"train": records().map(parse).map(flip).shuffle(buffer).batch(10).cache()}

    diagnosis, fixed = corrected(diagnose, make)
    assert nothing_is_frozen(**fixed), diagnosis
    assert np.mean([len(set(labels)) for _, labels in epoch(fixed["train"])]) > 3, diagnosis


def brighten(image, label):
    return tf.image.random_brightness(image, 5), label


@pytest.mark.parametrize("second, named", [(brighten, 2), (flip, 1)])
def test_two_random_maps_in_validation_are_both_taken_out(diagnose, second, named):
    def make():
        train = arrays(TRAINED).shuffle(COUNT).batch(10)
        return {"train": train, "valid": arrays(HELD_OUT).map(flip).map(second).batch(10)}

    diagnosis, fixed = corrected(diagnose, make)
    assert rules(diagnosis.findings) == ["augmented_validation"] * named
    assert validation_repeats(**fixed), diagnosis


def test_no_chain_moves_a_cache_whose_file_is_full(diagnose, tmp_path):
    cached = arrays().map(flip).cache(str(tmp_path / "cache"))
    list(cached)
    diagnosis = diagnose(cached.shuffle(COUNT).batch(10))
    assert rules(diagnosis.findings) == ["cache_after_random"]
    assert ".map(flip)" in diagnosis.corrected and "cache" not in diagnosis.corrected


def test_no_chain_names_the_private_functions_of_load(diagnose):
    train, validation = (
        tfrkit.load(samples.path("photos"), split=split) for split in ("[:80%]", "[80%:]")
    )
    diagnosis = diagnose(train, validation=validation)
    assert rules(diagnosis.findings) == ["fixed_order"] and not diagnosis.corrected
    assert "tfrkit.load made these stages" in words(diagnosis)


def test_frozen_augmentation_gets_no_speed_advice(only_gain):
    def tint(image, label):
        return tf.image.adjust_hue(image / 255, random.uniform(-0.5, 0.5)), label

    only_gain("no_cache", "serial_map", "map_before_batch")
    diagnosis = bench.diagnose(dataset := arrays().shuffle(COUNT).map(tint).batch(10), 60)
    assert rules(diagnosis.findings) == ["frozen_augmentation"]
    assert diagnosis.tuned is dataset and not diagnosis.corrected


def test_a_speed_fix_that_brings_a_mistake_is_no_advice(only_gain, monkeypatch):
    def flip_both(*pair):
        return tuple(tf.image.random_flip_left_right(x, seed=1) for x in pair)

    only_gain("serial_map", "no_prefetch")
    monkeypatch.setattr("tfrkit.tools.diagnosis.safety.must_stay_serial", lambda *_: False)
    diagnosis = bench.diagnose(with_masks().shuffle(COUNT).map(flip_both).batch(10), 60)
    assert rules(diagnosis.findings) == ["no_prefetch"], diagnosis
    assert "prefetch" in diagnosis.corrected and "parallel" not in diagnosis.corrected
    assert any("would bring a mistake" in line for line in diagnosis.unpaid)


def test_cached_random_turns_are_not_called_unaugmented(diagnose):
    def turn(image, mask):
        turns = tf.random.uniform([], 0, 4, tf.int32)
        return tf.image.rot90(image, turns), tf.image.rot90(mask, turns)

    train = with_masks().take(150).shuffle(COUNT).batch(10)
    diagnosis = diagnose(train, validation=with_masks().skip(150).map(turn).cache().batch(10))
    assert diagnosis.sound and not re.search("augment|was the same", " ".join(diagnosis.sound))


def test_a_stale_cache_file_speaks_for_itself(diagnose, tmp_path):
    list(arrays(TRAINED).cache(path := str(tmp_path / "cache")))
    train = arrays(TRAINED).map(scale).cache(path).shuffle(COUNT).batch(10)
    (line,) = [x for x in diagnose(train).sound if "ran from" in x or "images, from" in x]
    assert float(line.split()[-1].rstrip(".")) > 200, line
    both = diagnose(train, validation=arrays(HELD_OUT).map(scale).batch(10))
    assert rules(both.findings) == ["validation_scaling"] and "colours" not in " ".join(both.sound)
    assert "file is stale" in words(both) and not both.corrected


def test_the_range_is_that_of_the_examples_that_are_delivered(diagnose):
    dark = Dataset.from_tensor_slices(np.concatenate([IMAGES, IMAGES // 10])).skip(COUNT)
    assert f"ran from 0 to {IMAGES.max() // 10}." in diagnose(dark.batch(10)).sound[0]


@pytest.mark.parametrize("means", [(0, 0, 0), (104, 117, 124), (150, 117, 60)])
def test_other_channels_are_not_called_the_same(diagnose, means):
    def centre(image, label):
        return image - np.float32(means), label

    train = arrays(TRAINED).shuffle(COUNT).map(lambda x, y: centre(x[..., ::-1], y)).batch(10)
    diagnosis = diagnose(train, validation=arrays(HELD_OUT).map(centre).batch(10))
    assert diagnosis.sound and "colours" not in " ".join(diagnosis.sound)


def test_a_missing_class_is_not_called_the_same_classes(diagnose):
    validation = pipelines.pairs().filter(lambda _, label: label > 0).batch(10)
    diagnosis = diagnose(pipelines.pairs().shuffle(600).batch(10), validation=validation)
    assert diagnosis.sound and "the same 10 classes" not in " ".join(diagnosis.sound)


def test_examples_that_were_changed_before_the_comparison_are_not_called_different(diagnose):
    train = arrays().map(scale).concatenate(arrays(TRAINED).map(scale)).shuffle(COUNT).batch(10)
    sound = diagnose(train, validation=arrays(HELD_OUT).batch(10)).sound
    (line,) = [x for x in sound if "validation examples" in x]
    assert "identical" in line and line.endswith("at concatenate and from_tensor_slices.")


def test_a_cache_of_several_epochs_is_not_given_the_size_of_one(diagnose):
    sound = diagnose(arrays().repeat().take(5 * COUNT).cache().shuffle(COUNT).batch(10)).sound
    assert sound and "a cache takes" not in " ".join(sound)


def test_two_caches_in_one_file_are_not_called_apart(diagnose, tmp_path):
    train, validation = (arrays(x).cache(str(tmp_path / "cache")) for x in (TRAINED, HELD_OUT))
    diagnosis = diagnose(train.shuffle(COUNT).batch(10), validation=validation.batch(10))
    assert rules(diagnosis.findings) == ["validation_overlap"]
    assert "identical" not in " ".join(diagnosis.sound)


def test_a_buffer_is_measured_with_the_copies_that_a_repeat_makes(diagnose, monkeypatch):
    monkeypatch.setattr(memory_use, "free_memory", lambda: 10**7)
    found = diagnose(arrays().repeat(10).shuffle(5000).batch(10)).findings.set_index("rule")
    assert "holds 2,000 elements" in found["message"]["large_shuffle_buffer"]


def test_classes_that_take_turns_are_not_called_one_class(diagnose):
    numbers = Dataset.range(51_200)
    diagnosis = diagnose(numbers.map(lambda n: (tf.ones([8, 8]), n % 10)).shuffle(500).batch(10))
    assert "empty_labels" not in rules(diagnosis.questions) + rules(diagnosis.findings)
    assert "where a full shuffle would give 6.5" in " ".join(diagnosis.sound)


def mix(images, labels):
    weight = tf.random.uniform([16, 1])
    mixed = weight[..., None, None] * images + (1 - weight[..., None, None]) * images[::-1]
    return mixed, weight * tf.one_hot(labels, 4) + (1 - weight) * tf.one_hot(labels[::-1], 4)


def test_a_map_that_counts_on_full_batches_gets_its_chain(diagnose):
    def make():
        return {"train": arrays().shuffle(COUNT).batch(16, drop_remainder=True).map(mix).cache()}

    diagnosis, fixed = corrected(diagnose, make)
    assert not diagnosis.notes
    one, other = (next(iter(fixed["train"]))[0] for _ in range(2))
    assert one.shape[0] == 16 and not np.array_equal(one, other)


def test_no_experiment_fills_a_cache_inside_a_map(diagnose, tmp_path):
    def shift(image, label):
        numbers = Dataset.range(3).cache(str(tmp_path / "cache"))
        return flip(image, label + numbers.reduce(label, lambda total, number: total + number))

    train = arrays(TRAINED).map(shift).cache().shuffle(COUNT).batch(10).map(shift)
    diagnosis = diagnose(train, validation=arrays(HELD_OUT).map(shift).batch(10))
    assert "could fill a cache" in " ".join(diagnosis.notes) and not list(tmp_path.iterdir())


def test_one_error_loses_no_more_than_a_batch(diagnose):
    found = diagnose(records().map(parse).shuffle(COUNT).batch(2).ignore_errors()).findings
    assert rules(found) == ["lost_examples"] and re.findall(r"\d+", found["message"][0]) == ["2"]


def test_a_cache_that_never_fills_freezes_nothing(diagnose):
    diagnosis = diagnose(arrays().shuffle(COUNT).repeat().map(flip).batch(4).cache())
    assert rules(diagnosis.findings) == ["cache_after_repeat"] and diagnosis.questions.empty


@pytest.mark.parametrize(
    "mix, rule",
    [(lambda x: x, "fixed_order"), (lambda x: x.shuffle(10), "small_shuffle_buffer")],
    ids=["none", "tiny"],
)
def test_known_training_data_must_be_shuffled(diagnose, mix, rule):
    def make():
        pairs = Dataset.from_tensor_slices((IMAGES.astype("float32"), MASKS))
        return {"train": mix(pairs.take(150)).batch(10), "valid": pairs.skip(150).batch(10)}

    diagnosis, fixed = corrected(diagnose, make)
    assert rules(diagnosis.findings) == [rule]
    assert max(numbers_in(epoch(fixed["train"], 3))) > 75


def test_threads_that_swap_neighbours_are_no_shuffle(diagnose):
    dataset = arrays().map(flip, tf.data.AUTOTUNE, deterministic=False).batch(10)
    assert rules(diagnose(dataset).questions) == ["fixed_order"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: arrays().skip(COUNT + 1).batch(4),
        lambda: arrays().take(0).batch(4),
        lambda: records().map(parse).skip(COUNT).shuffle(9).repeat().batch(4),
    ],
)
def test_a_cut_past_the_end_is_an_empty_dataset(diagnose, make):
    assert rules(diagnose(make()).findings) == ["empty_dataset"]


@pytest.mark.parametrize("seed, calls", [(3, 4), (None, None)], ids=["racing", "drawing twice"])
def test_each_map_that_moves_pairs_apart_is_named_and_no_other(diagnose, seed, calls):
    def crop(*pair):
        return tuple(tf.image.random_crop(x, [16, 16, 1], seed=seed) for x in pair)

    def mirror(*pair):
        return tuple(tf.image.random_flip_left_right(x, seed=seed) for x in pair)

    pairs = Dataset.from_tensor_slices((IMAGES[..., :1].astype("float32"), MASKS)).shuffle(COUNT)
    diagnosis = diagnose(pairs.map(crop, calls).map(mirror, calls).map(brighten).batch(10))
    named = [*diagnosis.findings["stage"], *diagnosis.questions["stage"]]
    assert diagnosis.stages["name"][named].tolist() == ["map(crop)", "map(mirror)"], diagnosis


def enlarge(image, mask):
    return tf.image.resize(image, [40, 40]), tf.image.resize(mask, [40, 40])


def shrink(image, mask):
    return tf.image.resize(image, [31, 31]), tf.image.resize(mask, [31, 31])


def shrink_with_nearest(image, mask):
    return tf.image.resize(image, [31, 31]), tf.image.resize(mask, [31, 31], "nearest")


def clip(image, label):
    return tf.clip_by_value(image, 0, 1), label


@pytest.mark.parametrize(
    "make, names",
    [
        (lambda: with_masks().map(enlarge).map(shrink), ["map(enlarge)", "map(shrink)"]),
        (lambda: with_masks().map(enlarge).map(shrink_with_nearest), ["map(enlarge)"]),
        (lambda: arrays().map(clip).map(flip), ["map(clip)"]),
    ],
)
def test_a_fault_in_the_pixels_is_blamed_on_the_maps_that_cause_it(diagnose, make, names):
    diagnosis = diagnose(make().shuffle(COUNT).batch(10))
    assert diagnosis.stages["name"][diagnosis.findings["stage"]].tolist() == names, diagnosis


def two_views(image):
    return tuple(tf.image.random_crop(image, [16, 16, 3]) for _ in range(2))


def wrapped_after_bicubic(image):
    image = tf.image.random_flip_left_right(tf.where(image > 130, 255.0, 0.0))
    small = tf.cast(tf.image.resize(image, [12, 12], "bicubic"), tf.int32) % 256
    return tf.cast(small, tf.uint8), tf.cast(image, tf.uint8)


@pytest.mark.parametrize("function", [two_views, wrapped_after_bicubic])
def test_a_question_does_not_advise_one_draw_for_both(diagnose, function):
    images = Dataset.from_tensor_slices(IMAGES.astype("float32")).shuffle(COUNT)
    diagnosis = diagnose(images.map(function).batch(10))
    assert "misaligned_target" in rules(diagnosis.questions), diagnosis
    for fix in diagnosis.questions["fix"]:
        assert fix.startswith("If it is a mistake") and "draw" not in fix
    assert diagnosis.findings.empty and not diagnosis.corrected


@pytest.mark.parametrize(
    "busy, before, after, advised",
    [
        (False, Cost(2, 2), Cost(1, 2), {"serial_map"}),
        (False, Cost(2, 0.1), Cost(1, 0.1), {"serial_map", "no_cache"}),
        (True, Cost(2, 2), Cost(1.7, 2), set()),
        (True, Cost(2, 2), Cost(2, 1), {"no_cache"}),
        (True, Cost(4, 1), Cost(1, 1), {"serial_map"}),
    ],
    ids=["same work", "waiting", "busy, same work", "busy, less work", "busy, waiting"],
)
def test_speed_advice_rests_on_the_clock_that_can_be_trusted(
    only_gain, monkeypatch, busy, before, after, advised
):
    only_gain("no_cache", "serial_map")
    real = cure_trials._cost
    monkeypatch.setattr(
        cure_trials, "_cost", lambda *x, **y: before if real(*x, **y).clock == 1 else after
    )
    load = {"others_cpu": 0.5 * busy, "stolen_cpu": 0}
    monkeypatch.setattr(cure_trials, "watch_others", lambda: lambda: load)
    diagnosis = bench.diagnose(records().shuffle(COUNT).map(parse).batch(10), 60)
    assert set(diagnosis.findings["rule"]) == advised, diagnosis
    assert ("Could not measure" in words(diagnosis)) == busy
    assert ("other programs used 50%" in words(diagnosis)) == busy


def test_large_elements_are_not_timed_while_they_are_kept(monkeypatch):
    """Here a reading that keeps its elements takes a second for each, as if for fresh pages."""

    def read(*arguments, keep, **options):
        reading = real_read(*arguments, keep=keep, **options)
        reading.times = [(1 if keep > 1 else 0.001) * (n + 1) for n in range(reading.count)]
        return reading

    real_read = sampling.read
    monkeypatch.setattr(sampling, "read", read)
    batches = Dataset.from_tensors(tf.zeros([224, 224, 3])).repeat().batch(32)
    assert sampling.time_dataset(batches, 0, Budget(600)).seconds_each == pytest.approx(0.001)


def test_mistakes_come_first_and_the_rest_is_folded(only_gain):
    only_gain("no_prefetch")
    shuffled = arrays().map(lambda x, _: (x, 0)).shuffle(COUNT)
    diagnosis = bench.diagnose(shuffled.skip(50).map(flip).cache().shuffle(150).batch(10), 60)
    text, html = str(diagnosis), diagnosis._repr_html_()
    assert text.startswith("2 mistakes, 1 question, 1 speed finding.\n\nMistake:")
    assert re.findall(r"^(\w+: \w+), at", text, re.MULTILINE) == [
        "Mistake: split_after_reshuffle",
        "Mistake: cache_after_random",
        "Question: empty_labels",
        "Speed: no_prefetch",
    ]
    unfolded = re.sub("<details.*?</details>", "", html, flags=re.DOTALL)
    assert diagnosis.sound and diagnosis.unpaid
    for line in (diagnosis.sound[0], diagnosis.unpaid[0]):
        assert line in html and line not in unfolded and line not in words(diagnosis)


def test_a_huge_shuffle_buffer_is_diagnosed_in_little_memory():
    program = """
import json, threading, time
import numpy as np, psutil
from tfrkit import bench, tf

def rss():
    return psutil.Process().memory_info().rss

def watch():
    while (peaks.append(rss() - start) or peaks[-1]) < 3e9:
        time.sleep(0.01)
    psutil.Process().kill()

data = tf.data.Dataset.from_tensor_slices((np.random.rand(64, 8, 8, 3), np.arange(64) % 4))
large = tf.data.Dataset.range(5000).map(lambda n: (tf.random.uniform([512, 512, 3]), n % 4))
bench.diagnose(data.batch(4), 1)
start, peaks = rss(), []
threading.Thread(target=watch, daemon=True).start()
inside = tf.data.Dataset.range(2).interleave(lambda _: data.shuffle(10**9))
results = [
    bench.diagnose(dataset.batch(4), 20, validation=data.shuffle(10**9).take(8).batch(4))
    for dataset in (data.shuffle(10**9), data.repeat().shuffle(10**9), inside)
]
kept = rss() - start
results.append(bench.diagnose(large.shuffle(10**9).filter(lambda _, y: y > 0).batch(2), 4))
print(json.dumps([[list(x.findings["rule"]) for x in results], max(peaks), kept]))
"""
    found, peak, kept = json.loads(run_python(program).stdout)
    assert all("large_shuffle_buffer" in x for x in found), found
    assert peak < 1.5e9 and kept < 0.3e9
