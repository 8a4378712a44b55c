"""What a diagnosis says of its stages, its fixes and its own limits, and what it leaves alone."""

import functools
import inspect
import random
import threading
import time
from dataclasses import replace

import numpy as np
import pipelines
import pytest
from measures import epoch, is_a_sound_split, numbers_in
from photos import (
    COUNT,
    HELD_OUT,
    IMAGES,
    TRAINED,
    arrays,
    flip,
    keras_folder,
    pattern,
    read_labelled,
)

import tfrkit
from tfrkit import bench, tf
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit.tools.diagnosis import cure, cures, experiments, profile, reading

pytestmark = pytest.mark.slow
Dataset = tf.data.Dataset


def words(diagnosis):
    return " ".join(str(diagnosis).split())


def one_line(diagnosis):
    return diagnosis.corrected.replace("\n    ", "").removesuffix("\n)")


def test_a_function_carries_its_file_and_line_and_a_lambda_its_code(diagnose):
    line = inspect.currentframe().f_lineno
    first = arrays().map(lambda x, y: (x + 1, y))
    dataset = first.map(lambda x, y: (x + 2, y)).map(lambda x, y: (x + 3, y)).map(flip).cache()
    diagnosis = diagnose(dataset.shuffle(COUNT))
    places = [f"test_diagnosis_advice.py:{line + offset}" for offset in (1, 2, 2)]
    assert diagnosis.stages["name"][1:4].tolist() == [f"map(lambda at {x})" for x in places]
    assert diagnosis.stages["place"][4] == f"photos.py:{inspect.getsourcelines(flip)[1]}"
    lambdas = "".join(f".map(lambda x, y: (x + {number}, y))" for number in (1, 2, 3))
    assert f"{lambdas}.cache().map(flip)" in one_line(diagnosis)


def test_a_fix_keeps_the_users_arguments(diagnose):
    def decode(number, side):
        return tf.fill([side, side, 3], tf.cast(number, tf.float32))

    large = Dataset.range(10**6).map(functools.partial(decode, side=256), 2).shuffle(10**6, seed=4)
    assert one_line(diagnose(large, 10)).endswith(
        ".shuffle(1000000, seed=4).map(functools.partial(decode, side=256), num_parallel_calls=2)"
    )


def test_a_seed_that_tensorflow_drew_is_not_shown_as_the_users(diagnose):
    tf.random.set_seed(3)
    assert one_line(diagnose(arrays().repeat().shuffle(50))).endswith(".shuffle(50).repeat()")


def test_a_loader_is_one_row_and_gets_advice_in_its_own_arguments(diagnose):
    batches = keras_folder()
    diagnosis = diagnose(batches.take(15), validation=batches.skip(15))
    assert diagnosis.stages[["name", "dataset"]].to_numpy().tolist() == [
        ["image_dataset_from_directory", "train"],
        ["take(15)", "train"],
        ["image_dataset_from_directory", "validation"],
        ["skip(15)", "validation"],
    ]
    (finding,) = diagnosis.findings.to_dict("records")
    assert finding["message"].startswith("image_dataset_from_directory has a new order")
    assert "of 50 validation examples were also trained on" in finding["message"]
    assert 'validation_split=0.25, subset="both"' in diagnosis.corrected
    assert "shuffle" not in diagnosis.corrected
    assert diagnosis.stages["share"].sum() == pytest.approx(1)


def test_several_fixes_make_one_chain(diagnose):
    files = Dataset.list_files(pattern("classes/*/*"))
    diagnosis = diagnose(files.map(read_labelled).map(flip).cache().repeat().shuffle(99).batch(10))
    assert set(diagnosis.findings["rule"]) == {"cache_after_random", "repeat_before_shuffle"}
    assert diagnosis.corrected.split()[3:-1] == [
        "tf.data.Dataset.list_files(...)",
        ".map(read_labelled)",
        ".cache()",
        ".map(flip)",
        ".shuffle(99)",
        ".repeat()",
        ".batch(10)",
    ]


def test_a_scaling_that_the_model_repeats_is_for_the_user_to_take_out(diagnose, monkeypatch):
    monkeypatch.setattr("tfrkit.tools.diagnosis._training", lambda *_: None)
    layers = tf.keras.layers
    model = tf.keras.Sequential([layers.Rescaling(1 / 255), layers.Conv2D(2, 3)])
    model.compile("sgd", "mse")
    model.build([None, *IMAGES.shape[1:]])
    train = arrays(TRAINED).shuffle(COUNT).batch(10).map(lambda x, y: (x / 255, y))
    validation = arrays(HELD_OUT).batch(10).map(lambda x, y: (x / 255, y))
    diagnosis = diagnose(train, 20, model=model, validation=validation)
    (finding,) = diagnosis.findings.to_dict("records")
    assert finding["rule"] == "scaled_twice" and "in both pipelines" in finding["fix"]
    assert not diagnosis.corrected


def folds_after_a_reshuffle():
    numbered = arrays().shuffle(COUNT).enumerate()
    train = numbered.filter(lambda i, _: i % 5 != 0).map(lambda _, x: x).batch(10)
    return train, numbered.filter(lambda i, _: i % 5 == 0).map(lambda _, x: x).batch(10)


def test_folds_that_are_numbered_after_a_reshuffle_get_one_order(diagnose):
    train, validation = folds_after_a_reshuffle()
    diagnosis = diagnose(train, 20, validation=validation)
    assert "validation_overlap" in set(diagnosis.findings["rule"]), diagnosis
    fixed = {"arrays": arrays}
    exec(diagnosis.corrected.replace("tf.data.Dataset.from_tensor_slices(...)", "arrays()"), fixed)
    assert set(numbers_in(epoch(train, COUNT))) & set(numbers_in(epoch(validation, COUNT)))
    assert is_a_sound_split(fixed["train"], fixed["validation"]), diagnosis
    first, second = (next(iter(fixed["train"]))[0].numpy() for _ in range(2))
    assert not np.array_equal(first, second)


def test_no_chain_is_printed_while_one_mistake_is_left(diagnose):
    def scale_and_flip(image, label):
        return flip(tf.cast(image, tf.float32) / 255, label)

    train = arrays(TRAINED).map(scale_and_flip).cache().shuffle(COUNT).batch(10)
    diagnosis = diagnose(train, 20, validation=arrays(HELD_OUT).batch(10))
    assert set(diagnosis.findings["rule"]) == {"cache_after_random", "validation_scaling"}
    assert not diagnosis.corrected
    assert "There is no corrected chain: only you can fix validation_scaling." in words(diagnosis)


def test_a_fix_that_leaves_the_mistake_or_brings_another_is_not_printed(diagnose, monkeypatch):
    def wrong_fixes(lab, in_place_of=None):
        return [lambda root, _: root, lambda root, _: root.without([in_place_of or root])]

    monkeypatch.setattr(experiments.order_fixes, "for_shuffling", wrong_fixes)
    diagnosis = diagnose(arrays(np.arange(COUNT)).batch(10).shuffle(5))
    assert diagnosis.findings["rule"].item() == "shuffle_after_batch" and not diagnosis.corrected
    assert "There is no corrected chain: none passed every experiment." in words(diagnosis)


def parse_and_flip(record):
    return pipelines.flip(*pipelines.parse(record))


def test_a_function_that_parses_and_augments_is_tried_on_batches_and_in_two(only_gain):
    only_gain("map_before_batch", "no_cache")
    dataset = pipelines.records().shuffle(9999).map(parse_and_flip).batch(32)
    diagnosis = bench.diagnose(dataset, 60)
    advice = diagnosis.findings[diagnosis.findings["fix"].str.contains("safe only if")]
    assert [fix.split(",")[0] for fix in advice["fix"]] == [
        "Write that code for a whole batch",
        "Split the function before its first random step",
    ]
    assert ".map(parse_and_flip)" in diagnosis.corrected and "<" not in diagnosis.corrected
    assert any(
        line.startswith("serial_map at map(parse_and_flip) was 1.0") for line in diagnosis.unpaid
    )


@pytest.mark.parametrize("rule", ["map_before_batch", "no_cache"])
def test_what_is_timed_for_such_advice_still_augments_each_example(rule):
    dataset = pipelines.records().take(64).map(parse_and_flip).batch(64)
    root = read_pipeline(dataset)
    measured = profile.Profile(root, reading.Budget(30))
    cure = [x for x in cures.find_cures(measured, []) if x.finding.rule == rule][-1]
    plain = next(iter(pipelines.records().map(pipelines.parse).batch(64)))[0].numpy()
    timed, flips = cure.apply(root).build(), []
    for _ in range(2):
        ((images, _),) = timed.as_numpy_iterator()
        flips.append(np.any(images != plain, axis=(1, 2, 3)))
        np.testing.assert_array_equal(images[flips[-1]], plain[flips[-1], :, ::-1])
    assert 10 < flips[0].sum() < 54 and np.any(flips[0] != flips[1])


def slowly(number, seconds=0.002):
    return tf.numpy_function(lambda x: time.sleep(seconds) or x, [number], tf.int64)


def test_a_skipped_fix_leaves_a_trace(only_gain, monkeypatch):
    only_gain()
    monkeypatch.setattr(cure, "_WORTH_TRYING", 0.1)
    diagnosis = bench.diagnose(Dataset.range(99).map(tf.square).map(slowly, 2).batch(4), 60)
    assert "serial_map at map(square) was skipped: it concerns only" in " ".join(diagnosis.unpaid)
    assert "no_cache at batch(4) was 1.0 times as fast" in " ".join(diagnosis.unpaid)


def test_an_earlier_cache_does_not_hide_a_better_place_for_one(only_gain):
    only_gain("no_cache")
    diagnosis = bench.diagnose(Dataset.range(99).cache().map(slowly, 2).batch(4), 60)
    assert "no_cache" in set(diagnosis.findings["rule"]), diagnosis


def test_keras_loader_is_cached_without_freezing_its_batches(only_gain):
    only_gain("no_cache")
    diagnosis = bench.diagnose(keras_folder(), 60)
    assert one_line(diagnosis).endswith(
        "keras.utils.image_dataset_from_directory(..., batch_size=None)"
        ".cache().shuffle(200).batch(10)"
    )


def test_what_a_full_file_cache_holds_takes_no_time(diagnose, tmp_path):
    cached = Dataset.range(50).map(slowly).cache(str(tmp_path / "cache"))
    list(cached)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    diagnosis = diagnose(cached.batch(4))
    assert diagnosis.stages["share"][:2].tolist() == [0, 0] and diagnosis.findings.empty
    assert "first epoch" not in words(diagnosis)
    assert files == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_one_file_under_interleave_is_opened_once_at_a_time():
    seen = []

    def note(file):
        seen.append("opened")
        return file

    def read(file):
        file = tf.ensure_shape(tf.numpy_function(note, [file], tf.string), [])
        return tf.data.TFRecordDataset(file).repeat()

    dataset = Dataset.from_tensor_slices([pipelines.DIGITS]).interleave(read, 16)
    profile.Profile(read_pipeline(dataset), reading.Budget(30))
    assert 0 < len(seen) < 16


def test_out_of_time_blames_no_stage_and_says_what_was_not_reached():
    dataset = Dataset.range(9).map(functools.partial(slowly, seconds=3)).batch(2)
    diagnosis = bench.diagnose(dataset, 1)
    assert words(diagnosis).startswith("No mistake found in what was reached.")
    assert "Time ran out at map(slowly), so no stage can be blamed." in words(diagnosis)
    assert "%" not in words(diagnosis)
    assert any("wrongly scaled pixels" in note for note in diagnosis.notes)


def test_experiments_that_do_not_fit_in_the_time_are_named(diagnose, monkeypatch):
    run = experiments.run
    monkeypatch.setattr(experiments, "run", lambda lab: run(replace(lab, budget=reading.Budget(0))))
    diagnosis = diagnose(arrays().repeat().shuffle(9))
    assert diagnosis.findings.empty and not diagnosis.corrected
    assert "in what was reached" in words(diagnosis) and "blended epochs" in diagnosis.notes[0]
    assert "validation" not in diagnosis.notes[0] and "Increase seconds" in diagnosis.notes[0]


def test_a_generator_that_blocks_after_a_while_gets_a_note(diagnose):
    release = threading.Event()

    def examples():
        yield from range(3)
        release.wait()

    dataset = Dataset.from_generator(examples, output_signature=tf.TensorSpec([], tf.int32))
    try:
        diagnosis = diagnose(dataset.batch(2), 4)
    finally:
        release.set()
    assert "from_generator(examples) gave some elements, and then nothing more" in words(diagnosis)
    assert words(diagnosis).count("Time ran out at from_generator(examples)")


def test_an_empty_pipeline_gets_no_speed_advice(only_gain):
    only_gain("no_cache", "serial_map")
    diagnosis = bench.diagnose(pipelines.records().map(pipelines.parse).skip(10**6).batch(2), 60)
    assert diagnosis.findings["rule"].tolist() == ["empty_dataset"]


def test_random_generators_go_on_from_where_they_were(diagnose):
    own, legacy, plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    tensorflows = tf.random.Generator.from_seed(0)

    def draw():
        numbers = [own.random(), legacy.rand(), plain.random(), np.random.rand(), random.random()]
        return np.float32([*numbers, tensorflows.uniform([]).numpy()])

    def examples():
        for image in IMAGES:
            yield image + draw().sum()

    def draws_after(work):
        own.bit_generator.state = np.random.default_rng(0).bit_generator.state
        for seed in (
            legacy.seed,
            plain.seed,
            tensorflows.reset_from_seed,
            tf.keras.utils.set_random_seed,
        ):
            seed(0)
        source = Dataset.from_generator(examples, output_signature=tf.TensorSpec((24, 24, 3)))
        work(source.map(lambda image: image + np.random.rand()).shuffle(9))
        return [*draw(), *Dataset.range(9).shuffle(9).as_numpy_iterator()]

    assert draws_after(lambda dataset: diagnose(dataset, 10)) == draws_after(lambda _: None)


def test_the_validation_data_keeps_its_cache_and_its_order(tmp_path):
    def make(name):
        return arrays(HELD_OUT).shuffle(50, seed=1).cache(str(tmp_path / name)).batch(50)

    bench.diagnose(arrays(TRAINED).batch(10), 3, validation=(validation := make("a")))
    assert not list(tmp_path.iterdir())
    assert np.array_equal(next(iter(validation))[0], next(iter(make("b")))[0])


def test_one_cache_file_for_both_datasets_is_a_finding(diagnose, tmp_path):
    train, validation = (arrays(x).cache(str(tmp_path / "cache")) for x in (TRAINED, HELD_OUT))
    found = diagnose(train.shuffle(COUNT), validation=validation).findings
    assert found["rule"].item() == "validation_overlap" and "same file" in found["message"].item()


def test_an_iterator_that_was_used_is_named(diagnose):
    examples = (image for image in IMAGES)
    spec = tf.TensorSpec(IMAGES.shape[1:], tf.uint8)
    used = diagnose(Dataset.from_generator(lambda: examples, output_signature=spec).batch(8))
    assert "can be used only once" in used.notes[-1] and "make it again" in used.notes[-1]
    assert not diagnose(Dataset.from_generator(lambda: iter(IMAGES), output_signature=spec)).notes


@pytest.mark.parametrize(
    "call, said",
    [
        (lambda: bench.diagnose(arrays(), arrays()), "validation=validation"),
        (lambda: bench.diagnose(arrays(), validation=(IMAGES, 0)), "validation must be a tf.data"),
    ],
)
def test_a_wrong_argument_for_validation_is_named(call, said):
    with pytest.raises(tfrkit.Error, match=said):
        call()
