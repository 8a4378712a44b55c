"""Each rule finds its mistake, and nothing in a sound pipeline. No test depends on a real time."""

import gc
import math
import threading

import numpy as np
import pipelines
import pytest
from helpers import noise, picture_file
from pipelines import ADVICE, CURES, MISTAKES, SOUND, Dataset, dicts, pairs, parse, records

import tfrkit
from tfrkit import augment, bench, samples, tf
from tfrkit.tools.diagnosis import cure, sampling

pytestmark = pytest.mark.slow


def mistakes(diagnosis):
    return diagnosis.findings[diagnosis.findings["kind"] != "speed"]


@pytest.mark.parametrize("rule, op, make", MISTAKES, ids=[case[0] for case in MISTAKES])
def test_a_planted_mistake_is_found_at_its_stage(diagnose, rule, op, make):
    diagnosis = diagnose(make(), 3 if rule == "large_shuffle_buffer" else 60)
    found = mistakes(diagnosis)
    assert found["rule"].tolist() == [rule], diagnosis
    assert diagnosis.stages["op"][found["stage"].item()] == op and found["fix"].item()


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_pipeline_gets_no_finding(diagnose, name):
    diagnosis = diagnose(SOUND[name]())
    assert mistakes(diagnosis).empty and not diagnosis.notes, diagnosis


@pytest.mark.parametrize("options", [{}, {"split": "[:80%]", "epochs": None}])
def test_the_kits_own_pipelines_are_sound(diagnose, reader, options):
    settings = {"shuffle": 5000, "augment": augment.flip_rotate, "reader": reader, **options}
    batches = tfrkit.load(samples.path("mnist"), **settings)
    diagnosis = diagnose(batches.as_dataset("image", "label"), 10)
    assert mistakes(diagnosis).empty and diagnosis.stages["share"].notna().all(), diagnosis
    gc.collect()  # TensorFlow closes a dropped iterator's generator in its own time.
    for thread in threading.enumerate():
        if thread.name.startswith(("QueueRunner", "ThreadPoolExecutor")):
            thread.join(5)


def test_the_generated_code_is_sound(diagnose):
    names = {"__name__": "pipeline"}
    exec(tfrkit.inspect(samples.path("photos")).code(), names)
    diagnosis = diagnose(names["make_dataset"](shuffle=5000, epochs=2))
    assert mistakes(diagnosis).empty and not diagnosis.notes, diagnosis


@pytest.mark.parametrize(
    "options", [{}, {"validation_split": 0.25, "subset": "training", "seed": 1}]
)
def test_keras_image_folders_are_sound(diagnose, tmp_path, options):
    for number in range(80):
        (folder := tmp_path / "abcd"[number % 4]).mkdir(exist_ok=True)
        (folder / f"{number}.png").write_bytes(picture_file(noise(8, 8, 3, seed=number)))
    load = tf.keras.utils.image_dataset_from_directory
    diagnosis = diagnose(load(tmp_path, batch_size=4, image_size=(8, 8), **options))
    assert mistakes(diagnosis).empty and not diagnosis.notes, diagnosis


def test_a_lone_take_is_a_question_until_the_rest_is_used(diagnose):
    shuffled = dicts().shuffle(600)
    alone = diagnose(shuffled.take(150))
    asked = alone.questions["message"].item()
    assert alone.findings.empty and "Is this a split?" in asked
    # A fresh quarter of the data keeps a quarter of the last one.
    assert 65 < int(asked.split("% changed")[0].split()[-1]) < 85
    rest = shuffled.skip(150)
    for part in (shuffled.take(150), rest):
        assert "?" not in diagnose(part).findings["message"].item()


def test_the_corrected_chain_is_sound(diagnose):
    names = dict(vars(pipelines))
    for source, mistake in [
        ("pairs()", ".repeat().shuffle(600)"),
        ("pairs()", ".batch(8).shuffle(100)"),
        ("pairs()", ".map(flip).cache()"),
        ("pairs()", ".shuffle(600).skip(10)"),
        ("pairs(SORTED)", ".shuffle(9)"),
        ("pairs()", ".repeat().cache()"),
    ]:
        code = diagnose(eval(source + mistake, vars(pipelines))).corrected
        exec(code.replace("tf.data.Dataset.from_tensor_slices(...)", source), names)
        assert diagnose(names["dataset"]).findings.empty, code


@pytest.mark.parametrize(
    "make",
    [
        lambda: pairs().map(pipelines.in_python).batch(8),
        lambda: records().map(parse).map(pipelines.in_numpy(np.sqrt), 2),
        lambda: Dataset.range(3).interleave(lambda _: pairs().map(pipelines.in_python)),
    ],
)
def test_python_is_reported_with_its_share_and_no_speed_up(diagnose, monkeypatch, make):
    monkeypatch.setattr(cure, "_WORTH_TRYING", 0)
    diagnosis = diagnose(make())
    (found,) = diagnosis.findings.to_dict("records")
    assert found["rule"] == "python_in_map" and math.isnan(found["speed_up"])
    assert f"{diagnosis.stages['share'][found['stage']]:.0%}" in found["message"]


def values(dataset, epochs=2):
    passes = [list(sampling.alone(dataset).as_numpy_iterator()) for _ in range(epochs)]
    return tf.nest.flatten(passes)


@pytest.mark.parametrize("rule, make", CURES, ids=[case[0] for case in CURES])
def test_a_cure_that_pays_is_reported_and_keeps_the_elements(only_gain, rule, make):
    only_gain(rule)
    dataset = make()
    diagnosis = bench.diagnose(dataset, 60)
    found = diagnosis.findings.dropna(subset="speed_up")
    assert set(found["rule"]) == {rule} and set(found["speed_up"]) == {2}, diagnosis
    assert diagnosis.tuned is not dataset and diagnosis.tuned.element_spec == dataset.element_spec
    tuned, original = values(diagnosis.tuned), values(make())
    assert len(tuned) == len(original) and all(map(np.array_equal, tuned, original))


@pytest.mark.parametrize("rule, make", ADVICE, ids=[case[0] for case in ADVICE])
def test_a_cure_that_is_not_provably_safe_is_advice_with_its_condition(only_gain, rule, make):
    only_gain(rule)
    diagnosis = bench.diagnose(dataset := make(), 60)
    found = diagnosis.findings.dropna(subset="speed_up")
    assert set(found["rule"]) == {rule} and set(found["speed_up"]) == {2}, diagnosis
    assert found["fix"].str.contains("It is safe only if").all()
    assert diagnosis.tuned is dataset


def test_all_cures_together_keep_the_elements_and_the_shuffle(only_gain):
    only_gain("no_cache", "map_before_batch", "serial_map", "no_prefetch")

    def make():
        return records().take(300).shuffle(99, seed=5).map(parse).map(pipelines.halve).batch(32)

    diagnosis = bench.diagnose(make(), 60)
    assert diagnosis.findings["rule"].nunique() == 4, diagnosis
    tuned, original = values(diagnosis.tuned), values(make())
    assert len(tuned) == len(original) and all(map(np.array_equal, tuned, original))


def test_a_cure_that_gains_nothing_is_no_finding(only_gain):
    only_gain()
    diagnosis = bench.diagnose(dataset := records().map(parse).batch(8), 60)
    assert diagnosis.findings.empty and diagnosis.tuned is dataset


def test_a_cure_that_changes_the_elements_is_refused(only_gain, monkeypatch):
    only_gain("map_before_batch")
    vectorized = tf.vectorized_map
    monkeypatch.setattr(tf, "vectorized_map", lambda *x, **y: pipelines.halve(*vectorized(*x, **y)))
    diagnosis = bench.diagnose(records().map(parse).batch(8), 60)
    assert diagnosis.findings.empty and "it gave other elements" in diagnosis.notes[0]


@pytest.mark.parametrize("random", [pipelines.flip, pipelines.in_numpy(pipelines.add_noise)])
def test_no_cure_freezes_augmentation(only_gain, random):
    only_gain("no_cache", "map_before_batch", "serial_map")
    diagnosis = bench.diagnose(records().take(64).map(parse).map(random).batch(64), 60)
    assert "no_cache" in set(diagnosis.findings["rule"]), diagnosis
    first, _, second, _ = values(diagnosis.tuned)
    assert first.shape == second.shape and not np.array_equal(first, second)


def test_files_are_not_reordered_before_a_split(only_gain):
    only_gain("serial_shards")
    assert bench.diagnose(records(2).skip(10).shuffle(10), 60).findings.empty
