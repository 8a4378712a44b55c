"""The diagnosis: its stages, what it leaves untouched, hard cases, training, and its display."""

import re
import threading
from functools import partial

import numpy as np
import pytest
from helpers import run_python
from pipelines import Dataset, dicts, flip, generated, halve, pairs, parse, records, with_keras_flip

import tfrkit
from tfrkit import bench, tf
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit.tools.diagnosis import profile, training

pytestmark = pytest.mark.slow


def test_stages_are_named_as_they_were_written(diagnose):
    joined = generated().concatenate(pairs().map(partial(halve))).enumerate()
    dataset = Dataset.zip(records(2).map(parse, 2), joined).shuffle(5).batch(4).unbatch()
    stages = diagnose(dataset.with_options(tf.data.Options()).prefetch(-1)).stages
    assert stages[["name", "inputs"]].to_numpy().tolist() == [
        ["TFRecordDataset", ()],
        ["map(parse)", (0,)],
        ["from_generator(examples)", ()],
        ["from_tensor_slices", ()],
        ["map(halve)", (3,)],
        ["concatenate", (2, 4)],
        ["enumerate", (5,)],
        ["zip", (1, 6)],
        ["shuffle(5)", (7,)],
        ["batch(4)", (8,)],
        ["unbatch", (9,)],
        ["prefetch()", (10,)],
    ]
    assert stages["op"][1] == "map" and stages["share"].sum() == pytest.approx(1)


def test_a_stage_weighs_as_often_as_it_runs(diagnose, monkeypatch):
    """With every stage taking 1 ms for an element of its own."""
    real = profile.time_dataset
    monkeypatch.setattr(profile, "time_dataset", lambda *x: profile.Timing(real(*x).sample, 0.001))
    numbers = Dataset.range(100).concatenate(Dataset.range(300)).filter(lambda n: n % 4 == 0)
    stages = diagnose(numbers.batch(10).map(tf.square)).stages
    assert stages["ms"].tolist() == pytest.approx([10, 30, 0, 10, 1, 1], rel=0.1)


OPS = {
    "windows": lambda x: (
        x.window(3, 2).flat_map(lambda w: w.batch(3)).padded_batch(2, [4], np.int64(7))
    ),
    "ragged": lambda x: x.map(tf.range).ragged_batch(3).map(lambda r: r * 2),
    "sparse": lambda x: x.map(lambda n: tf.sparse.from_dense([n, 0])).batch(2).unbatch(),
    "state": lambda x: (
        x.scan(np.int64(0), lambda s, n: (s + n, s)).unique().take_while(lambda n: n < 99)
    ),
    "groups": lambda x: x.group_by_window(lambda n: n % 2, lambda _, w: w.batch(4), 4).rebatch(3),
    "errors": lambda x: x.map(lambda n: tf.debugging.check_numerics(1 / n, "")).ignore_errors(),
    "choice": lambda x: Dataset.choose_from_datasets([x, x.skip(5)], Dataset.range(2).repeat(4)),
    "seeded": lambda x: Dataset.zip({"a": x.shuffle(9, seed=0), "b": Dataset.random(3)}).shard(
        2, 1
    ),
    "a late filter": lambda x: Dataset.range(9000).filter(lambda n: n > 8990).batch(2),
}


@pytest.mark.parametrize("name", OPS)
def test_a_copy_gives_the_same_elements_and_every_stage_runs(diagnose, name):
    def values(dataset):
        return [x.numpy().tolist() for x in tf.nest.flatten(list(dataset), expand_composites=True)]

    dataset = OPS[name](Dataset.range(20))
    diagnosis = diagnose(dataset)
    assert diagnosis.stages["share"].isna().sum() == (name == "a late filter"), diagnosis
    copy = read_pipeline(dataset).build()
    assert values(copy) == values(dataset) == values(OPS[name](Dataset.range(20)))


def test_a_function_keeps_the_values_that_it_was_traced_with():
    dataset = Dataset.range(3)
    for factor in (2, 5):
        dataset = dataset.map(lambda n: n * factor)  # noqa: B023
    assert list(read_pipeline(dataset).build().as_numpy_iterator()) == [0, 10, 20]


@pytest.mark.parametrize(
    "then",
    [
        lambda x: x.batch(2),
        lambda x: x.sparse_batch(2, [1]),
        lambda x: Dataset.range(2).flat_map(lambda _: x),
        lambda x: Dataset.from_tensor_slices([x, x]).interleave(lambda inner: inner),
    ],
    ids=["plain", "unknown op", "captured", "nested"],
)
@pytest.mark.parametrize("on_disk", [False, True])
def test_no_cache_is_filled(tmp_path, then, on_disk):
    offset = tf.Variable(0, dtype=tf.int64)
    cached = (
        Dataset.range(4)
        .map(lambda n: [n + offset][0][None])
        .cache(str(tmp_path / "c") if on_disk else "")
    )
    bench.diagnose(then(cached), 1)
    assert not list(tmp_path.iterdir())
    offset.assign(10)
    assert np.concatenate(list(cached)).tolist() == [10, 11, 12, 13]


def test_nothing_is_written_by_a_snapshot_or_by_a_cache_inside_a_function(diagnose, tmp_path):
    inside = Dataset.range(2).interleave(lambda _: Dataset.range(3).cache(str(tmp_path / "c")))
    for dataset in (inside, pairs().snapshot(str(tmp_path / "s")).batch(2)):
        assert "was not run" in diagnose(dataset).notes[0] and not list(tmp_path.iterdir())


def test_seeded_randomness_goes_on_from_where_it_was():
    def make():
        layer = tf.keras.layers.RandomFlip(seed=1)
        return pairs().shuffle(600, seed=1).batch(50).map(lambda x, _: layer(x, training=True))

    bench.diagnose(dataset := make(), 1)
    assert np.array_equal(next(iter(dataset)), next(iter(make())))


@pytest.mark.parametrize(
    "make, note",
    [
        (lambda: Dataset.range(0).batch(2), "range is empty"),
        (lambda: Dataset.range(9).filter(lambda n: n > 9).batch(2), r"filter\(lambda.*\) is empty"),
        (lambda: tf.data.TFRecordDataset("absent").batch(2), "NotFoundError: absent"),
        (
            lambda: records().map(lambda x: tf.io.decode_png(x)),
            r"map\(lambda.*\) failed with Invalid",
        ),
        (lambda: Dataset.range(5).map(tf.range).batch(3), "Cannot batch tensors with different"),
        (lambda: dicts().map(lambda x: x["image"]).sparse_batch(2, [4, 4, 3]), "does not know"),
    ],
)
def test_what_cannot_run_is_named(diagnose, make, note):
    diagnosis = diagnose(make())
    assert re.search(note, diagnosis.notes[0]) and re.search(note, " ".join(str(diagnosis).split()))


def test_a_pipeline_that_never_gives_anything_is_given_up(diagnose):
    endless = Dataset.range(1).flat_map(lambda _: Dataset.range(9).repeat().filter(lambda n: n > 9))
    diagnosis = diagnose(endless.batch(2), 2)
    assert "gave nothing in the time allowed" in diagnosis.notes[0]
    for thread in threading.enumerate():
        if thread.name == "tfrkit-diagnose":
            thread.join(30)
            assert not thread.is_alive()


def test_python_can_exit_although_a_generator_is_stuck():
    program = """
import time
from tfrkit import bench, tf
def stuck():
    time.sleep(9999)
    yield 1
dataset = tf.data.Dataset.from_generator(stuck, output_signature=tf.TensorSpec([], tf.int32))
print(bench.diagnose(dataset, 0.5))
"""
    result = run_python(program)
    assert "from_generator(stuck) gave nothing" in result.stdout
    assert (result.returncode, result.stderr) == (0, "")


def test_a_very_long_pipeline_is_cut_short(diagnose, monkeypatch):
    monkeypatch.setattr("tfrkit._graphs.stage_reader.MOST_STAGES", 5)
    dataset = Dataset.range(5)
    for _ in range(20):
        dataset = dataset.take(5)
    assert diagnose(dataset).stages["name"].tolist() == ["earlier stages", *["take(5)"] * 5]


def classifier():
    layers = tf.keras.layers
    stack = [layers.Flatten(), layers.BatchNormalization(), layers.Dropout(0.1), layers.Dense(10)]
    model = tf.keras.Sequential([tf.keras.Input((4, 4, 3)), *stack])
    model.compile("adam", tf.keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    return model


def state(*owners):
    return [np.array(variable).tolist() for owner in owners for variable in owner.variables]


@pytest.mark.parametrize("has_trained", [False, True])
def test_a_keras_model_and_its_optimizer_are_left_as_they_were(diagnose, has_trained):
    model, dataset = classifier(), with_keras_flip(pairs().batch(64))
    if has_trained:
        model.fit(dataset, verbose=0, shuffle=False)
    optimizer = model.optimizer
    before = state(*model.layers, optimizer)
    diagnosis = diagnose(dataset, 3, model=model)
    assert diagnosis.training.steps_per_s > 0 and "one repeated batch" in str(diagnosis)
    assert model.optimizer is optimizer and state(*model.layers, optimizer) == before
    assert "accuracy" in model.fit(dataset, verbose=0, shuffle=False).history


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function, lambda step: lambda x: step(*x)])
def test_what_a_step_function_changes_is_put_back(diagnose, wrap):
    model, optimizer, calls = classifier(), tf.keras.optimizers.Adam(), []

    def step(images, labels):
        calls.append(1)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(model(images, training=True) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)

    before = state(*model.layers)
    assert diagnose(pairs().batch(50), 3, model=wrap(step)).training and calls
    assert state(*model.layers) == before and int(optimizer.iterations) == 0
    assert not any(np.any(x) for x in optimizer.variables[2:]) and len(optimizer.variables) > 2


def test_the_most_that_a_pipeline_could_gain():
    assert "at most 4.0 times as fast" in str(training.Training(25, 100))
    assert training.Training(101, 100).most_gain == 1
    assert "model is the bottleneck" in str(training.Training(95, 100))


@pytest.mark.parametrize(
    "call, said",
    [
        (lambda: bench.diagnose("train.tfrecords"), "takes a tf.data.Dataset, not str"),
        (lambda: bench.diagnose(pairs(), 0), "seconds must be"),
        (lambda: bench.diagnose(pairs(), classifier()), "model=model"),
        (lambda: bench.diagnose(pairs(), model="resnet"), "Keras model or a function"),
        (lambda: bench.diagnose(pairs(), model=tf.keras.Sequential()), "model.compile"),
        (
            lambda: bench.diagnose(Dataset.range(3), 2, model=classifier()),
            "cannot train on a batch",
        ),
    ],
)
def test_mistakes_are_named(call, said):
    with pytest.raises(tfrkit.Error, match=said):
        call()


def test_names_stay_text_in_a_notebook_and_in_a_terminal(diagnose):
    def named(image, label):
        return flip(image, label)

    diagnosis = diagnose(pairs().map(named).cache())
    diagnosis.stages.loc[1, "name"] = diagnosis.findings.loc[0, "message"] = "<i>\x1b[31m$"
    diagnosis.notes.append("<i>\x1b")
    html, text = diagnosis._repr_html_(), str(diagnosis)
    assert "<i>" not in html and html.count("&lt;i&gt;") >= 3 and "\x1b" not in html + text
    assert "cache_after_random" in html and ".cache()" in text
