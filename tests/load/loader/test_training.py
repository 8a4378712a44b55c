"""Lengths, Keras, NumPy, and augmentation that is fused with the scaling."""

import re
from functools import partial

import numpy as np
import pytest
from helpers import (
    ROOT,
    TINY,
    assert_same_batches,
    joined,
    labels,
    noise,
    numbered,
    photo,
    run_python,
    write_records,
)
from PIL import Image

import tfrkit
from tfrkit import augment, recipes, samples, tf
from tfrkit._records import framing
from tfrkit.layouts import Layout, Mask, Raw, Scalar

pytestmark = pytest.mark.slow


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "a", numbered(18))


@pytest.mark.parametrize(
    "options, count", [({}, 5), ({"epochs": 3, "drop_remainder": True}, 13), ({"shard": (1, 4)}, 2)]
)
def test_every_reader_knows_its_length(file, reader, options, count):
    batches = tfrkit.load(file, TINY, reader=reader, batch_size=4, **options)
    dataset = batches.as_dataset("image", "label")
    assert (
        len(batches) == len(list(batches)) == dataset.cardinality() == len(list(dataset)) == count
    )


def test_keras_takes_every_step_of_every_epoch(file, reader):
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse", jit_compile=False)
    batches = tfrkit.load(file, TINY, reader=reader, batch_size=4, augment=augment.flip_rotate)
    model.fit(
        batches.as_dataset("image", "label"), epochs=4, steps_per_epoch=5, verbose=0, shuffle=False
    )
    assert model.optimizer.iterations == 20


def test_endless_batches_are_true_and_have_no_length(file, reader):
    batches = tfrkit.load(file, TINY, reader=reader, epochs=None)
    assert batches and batches.as_numpy()
    assert batches.as_dataset().cardinality() == tf.data.INFINITE_CARDINALITY
    with pytest.raises(TypeError, match="never end"):
        len(batches)


def test_records_are_counted_once(file, monkeypatch):
    batches = tfrkit.load(file, TINY, batch_size=4)
    assert len(batches) == 5
    monkeypatch.setattr(framing, "read_frames", None)
    assert len(batches) == 5


def test_damage_spoils_the_length_but_not_the_batches_before_it(tmp_path):
    path = write_records(tmp_path / "a", numbered(30_000), "GZIP")
    path.write_bytes(path.read_bytes()[:-200])
    batches = tfrkit.load(path, TINY)
    with pytest.raises(tfrkit.Error, match="truncated"):
        len(batches)
    with pytest.raises(tfrkit.Error, match="truncated") as caught:
        list(batches)
    assert not isinstance(caught.value, TypeError)
    assert labels(batches.as_dataset().take(1)) == list(range(32))


@pytest.mark.parametrize("step", [None, augment.flip_rotate])
def test_as_numpy_gives_arrays_that_can_be_written_to(file, reader, step):
    load = partial(
        tfrkit.load, file, TINY, reader=reader, batch_size=4, threads=1, seed=0, augment=step
    )
    arrays = load().as_numpy()
    for batch, expected in zip(arrays, load(), strict=True):
        for name, values in batch.items():
            assert type(values) is np.ndarray and values.flags.writeable
            np.testing.assert_array_equal(values, expected[name], strict=True)
    assert len(arrays) == len(list(arrays)) == 5


def test_two_domains_come_as_arrays_too():
    assert type(next(iter(recipes.domains(shuffle=0).as_numpy()))["b"]) is np.ndarray


STEPS = {
    "flips": augment.flip_rotate,
    "crop, flips": augment.chain(partial(augment.crop, size=(4, 6)), augment.flip_rotate),
    "own, flips": augment.chain(
        lambda x, seed: {**x, "image": 1 - x["image"]}, augment.flip_rotate
    ),
    "colours, labels": augment.chain(
        partial(augment.one_hot, classes=70),
        partial(augment.color_jitter, value_range=(-1, 1)),
        partial(augment.normalize, mean=0.5, std=[1, 2, 4]),
    ),
    "mixup": augment.chain(partial(augment.one_hot, classes=70), augment.mixup),
}


@pytest.mark.parametrize("name", STEPS)
def test_fused_steps_give_what_the_plain_functions_give(tmp_path, name):
    layout = Layout(
        [Raw("image", (8, 8, 3), value_range=(-1, 1)), Mask("mask", (4, 4, 1)), Scalar("label")]
    )
    examples = [
        {"image": noise(8, 8, 3, seed=n), "mask": noise(4, 4, 1, seed=n), "label": n}
        for n in range(70)
    ]
    load = partial(
        tfrkit.load,
        tfrkit.write(tmp_path / "a", layout, examples),
        Layout(layout.features[::2]) if name == "mixup" else layout,  # It refuses a mask.
        batch_size=2,
        epochs=1,
        seed=5,
    )
    # Inside a function of the user's own, nothing is fused or compiled.
    plain = joined(load(augment=lambda batch, seed: STEPS[name](batch, seed)))
    fused = joined(load(augment=STEPS[name]))
    for key in plain:
        np.testing.assert_allclose(fused[key], plain[key], atol=1e-6, rtol=0, strict=True)
    indexed = partial(load, augment=STEPS[name], reader="indexed")
    assert_same_batches([joined(indexed()), joined(indexed().as_dataset())], [fused, fused])


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("step", [None, augment.flip_rotate])
def test_joined_batches_are_cut_where_they_belong(tmp_path, step, drop_remainder):
    path = write_records(tmp_path / "a", numbered(103))
    load = partial(
        tfrkit.load, path, TINY, batch_size=3, seed=0, augment=step, drop_remainder=drop_remainder
    )
    assert_same_batches(load(reader="indexed").as_dataset(), load())
    assert_same_batches(load(reader="indexed"), load())


@pytest.mark.parametrize("step", [None, augment.flip_rotate])
def test_black_and_white_are_exactly_the_ends_of_the_range(tmp_path, reader, step):
    layout = Layout([Raw("image", (16, 16, 1), value_range=(-1, 1))])
    levels = np.arange(256, dtype=np.uint8)
    path = tfrkit.write(tmp_path / "a", layout, [{"image": levels.reshape(16, 16)}])
    found = np.sort(joined(tfrkit.load(path, layout, reader=reader, augment=step))["image"], None)
    assert (found[0], found[-1]) == (-1, 1)
    np.testing.assert_allclose(found, levels / 127.5 - 1, atol=2e-7, rtol=0)


@pytest.mark.parametrize("name, compiles", [("super_resolution", True), ("composite", False)])
def test_only_images_of_one_size_are_compiled(name, compiles):
    dataset = tfrkit.load(samples.path(name), augment=augment.flip_rotate).as_dataset()
    graph = dataset._as_serialized_graph(
        external_state_policy=tf.data.experimental.ExternalStatePolicy.IGNORE
    )
    assert (b"_XlaMustCompile" in graph.numpy()) == compiles


def test_a_thousand_shards_need_few_open_files_and_one_core_trains_quietly(tmp_path):
    pytest.importorskip("resource")
    for index in range(1024):
        write_records(tmp_path / f"{index:04}.tfrecords", numbered(2, 2 * index))
    done = run_python(
        """
        import resource, sys, tfrkit
        from tfrkit import augment, layouts, tf
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        tf.config.threading.set_inter_op_parallelism_threads(1)
        options = dict(reader="indexed", shuffle=1, augment=augment.flip_rotate)
        batches = tfrkit.load(sys.argv[1], layouts.labelled(2, 3, 1), **options)
        dataset = batches.as_dataset()
        print(len({int(x) for batch in dataset for x in batch["label"].numpy()}))
        print(int(tf.function(lambda: dataset.reduce(0, lambda n, _: n + 1))()))
        """,
        tmp_path,
    )
    assert (done.stdout.split(), done.stderr) == (["2048", "64"], "")


def test_the_docs_train_a_classifier_on_a_folder_of_2000_jpegs_in_ten_lines(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    scenes = [Image.fromarray(photo(100, 100, seed)) for seed in range(4)]
    for number in range(2000):
        (folder := tmp_path / "photos" / f"class {number % 4}").mkdir(parents=True, exist_ok=True)
        size = random.integers(40, 120, 2).tolist()
        scenes[number % 4].resize(size).save(folder / f"{number}.jpg")
    page = (ROOT / "docs" / "training.md").read_text("utf-8")
    code = re.search(r"```py\n(.*?)```", page, re.DOTALL)[1]
    statements = [
        line
        for line in code.splitlines()
        if line and not line.startswith(("model =", " ", ")", "model.compile"))
    ]
    assert len(statements) <= 10
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert names["history"].history["val_accuracy"][-1] > 0.8  # It has no seed. Chance is 0.25.
    assert sum(len(batch["label"]) for batch in names["valid"]) == 400


@pytest.mark.slow
def test_the_manual_predicts_each_test_image_under_its_own_name(tmp_path, monkeypatch):
    """Both splits number their files from 0, and give one number different colours."""
    random, colours = np.random.default_rng(0), ["red", "green", "blue"]
    written, saved = ["red", "=green", "blue"], ["red", "'=green", "blue"]
    truth = {"train": random.integers(3, size=200), "test": random.integers(3, size=70)}
    for split, classes in truth.items():
        (tmp_path / "data" / split).mkdir(parents=True)
        for number, label in enumerate(classes):
            image = Image.new("RGB", random.integers(40, 120, 2).tolist(), colours[label])
            image.save(tmp_path / "data" / split / f"{number}.jpg")
    rows = [f"{number},{written[label]}\n" for number, label in enumerate(truth["train"])]
    (tmp_path / "data" / "train.csv").write_text("id,colour\n" + "".join(random.permutation(rows)))

    keras = tf.keras
    dense = keras.layers.Dense(3, "softmax", kernel_initializer="zeros")
    model = keras.Sequential([keras.layers.GlobalAvgPool2D(), dense])
    model.compile(keras.optimizers.Adam(0.3), "sparse_categorical_crossentropy")
    page = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
    code = re.search(r"## From a competition.*?```py\n(.*?)```", page, re.DOTALL)[1]
    monkeypatch.chdir(tmp_path)
    exec(code, {"model": model})

    header, *lines = (tmp_path / "predictions.csv").read_text().splitlines()
    expected = [f"test/{number}.jpg,{saved[label]}" for number, label in enumerate(truth["test"])]
    assert header == "file_name,label" and sorted(lines) == sorted(expected)


@pytest.mark.slow
def test_the_manual_predicts_a_mask_for_each_test_image_under_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, truth = np.random.default_rng(0), {}
    for folder in ("train/images", "train/masks", "test"):
        (tmp_path / "scans" / folder).mkdir(parents=True)
    for number in range(46):
        mask = np.kron(random.integers(2, size=random.integers(3, 6, 2)), np.ones((16, 16))).astype(
            "u1"
        )
        image = Image.fromarray(np.uint8(60 + 120 * mask + random.integers(20, size=mask.shape)))
        if number < 40:
            image.save(f"scans/train/images/{number}.jpg")
            Image.fromarray(mask).save(f"scans/train/masks/{number}.png")
        else:
            image.save(f"scans/test/{number - 40}.jpg")
            truth[f"{number - 40}.png"] = mask
    page = (ROOT / "docs" / "training.md").read_text(encoding="utf-8")
    tf.keras.utils.set_random_seed(0)
    exec(re.search(r"## From a folder of masks.*?```py\n(.*?)```", page, re.DOTALL)[1], {})

    found = {x.name: np.asarray(Image.open(x)) for x in (tmp_path / "predicted" / "test").iterdir()}
    assert found.keys() == truth.keys()
    assert min((found[name] == mask).mean() for name, mask in truth.items()) > 0.95
