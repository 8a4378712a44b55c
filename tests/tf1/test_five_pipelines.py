"""The five pipelines as TensorFlow 1 wrote them, endless and shuffled, against their recipes."""

import shutil

import pytest
import tensorflow as tf
from helpers import REFERENCE, read_records, write_records

import tfrkit
from tfrkit import bench, read, recipes

OLD_CODE = """
import tensorflow as tf

BYTES, FLOAT = tf.FixedLenFeature([], tf.string), tf.FixedLenFeature([], tf.float32)
INTEGER = tf.FixedLenFeature([], tf.int64)


def pixels(data, shape):
    return tf.cast(tf.reshape(tf.decode_raw(data, tf.uint8), shape), tf.float32)


def one_record(path, spec):
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer([path]))
    return tf.parse_single_example(record, spec)


def composite(path):
    records = tf.data.TFRecordDataset(path).shuffle(100).repeat().batch(25)
    spec = {"image/encoded_cp": BYTES, "image/encoded_bg": BYTES}
    spec.update({"image/height": INTEGER, "image/width": INTEGER})
    parsed = tf.parse_example(records.make_one_shot_iterator().get_next(), spec)
    shape = [-1, parsed["image/height"][0], parsed["image/width"][0], 3]
    return {
        "composite": pixels(parsed["image/encoded_cp"], shape) / 127.5 - 1,
        "background": pixels(parsed["image/encoded_bg"], shape) / 127.5 - 1,
    }


def superres(path):
    def parse(record):
        parsed = tf.parse_single_example(record, {"image": BYTES, "label": BYTES})
        small, large = pixels(parsed["image"], [16, 16, 3]), pixels(parsed["label"], [32, 32, 3])
        return {"image": small / 255, "label": large / 255}

    examples = tf.data.TFRecordDataset(path).map(parse).repeat().shuffle(100)
    return examples.batch(25).make_initializable_iterator()


def triplets(path):
    def parse(record):
        image = pixels(tf.parse_single_example(record, {"image": BYTES})["image"], [64, 64, 3])
        return {"image": tf.image.resize_images(image, [32, 32]) / 255}

    return tf.data.TFRecordDataset(path).map(parse, 4).repeat().shuffle(100).batch(25)


def patch_pairs(path):
    parsed = one_record(path, {"image": BYTES, "label": FLOAT})
    image = tf.image.resize_images(pixels(parsed["image"], [64, 64, 2]), [32, 32]) / 255
    return tf.train.shuffle_batch({"image": image, "label": parsed["label"]}, 25, 200, 100)


def mnist(path):
    parsed = one_record(path, {"image": BYTES, "label": FLOAT})
    example = {"image": pixels(parsed["image"], [28, 28, 1]) / 255, "label": parsed["label"]}
    return tf.train.shuffle_batch(example, 25, 200, 100, num_threads=2)


def jpeg(path):
    data = one_record(path, {"image/encoded_image": BYTES})["image/encoded_image"]
    image = tf.image.resize_images(tf.image.decode_jpeg(data, channels=3), [20, 20])
    return tf.train.shuffle_batch([image / 127.5 - 1], 25, 200, 100, num_threads=2)


def domain_a(path):
    return {"a": jpeg(path), "b": jpeg(path)}
"""
ENDLESS = {"epochs": None, "shuffle": 50, "batch_size": 30}
RECIPES = {
    "composite": lambda path: recipes.composite(path, **ENDLESS),
    "superres": lambda path: recipes.super_resolution(
        path, height=32, width=32, scale=2, flip=False, rotate=False, **ENDLESS
    ),
    "triplets": lambda path: recipes.patches(path, **ENDLESS),
    "patch_pairs": lambda path: recipes.patches(path, split="test", **ENDLESS),
    "mnist": lambda path: recipes.labelled("mnist", path.parent.parent, **ENDLESS),
    "domain_a": lambda path: recipes.domains(path, path, height=20, width=20, **ENDLESS),
}


@pytest.fixture
def path(tmp_path, name):
    (tmp_path / "mnist").mkdir()
    file = tmp_path / ("mnist/train_mnist.tfrecords" if name == "mnist" else "records.tfrecords")
    return shutil.copy(REFERENCE / f"{name}.tfrecords", file)


@pytest.fixture
def old(tmp_path, name):
    (tmp_path / "old.py").write_text(OLD_CODE)
    inputs = getattr(tfrkit.import_tf1(tmp_path / "old.py"), name)
    return read.graph(lambda: inputs(str(REFERENCE / f"{name}.tfrecords")))


def count_of(name):
    """Unpaired domains give every pair of two images."""
    return len(read_records(REFERENCE / f"{name}.tfrecords")) ** (2 if name == "domain_a" else 1)


def counts(result):
    return result.matched, result.changed, result.missing, result.extra


@pytest.mark.parametrize("name", RECIPES)
def test_the_old_pipeline_is_proved_equal_to_its_recipe(name, old, path):
    result = bench.compare(old, RECIPES[name](path), distinct=True)
    assert result.same and counts(result) == (count_of(name), 0, 0, 0), result


@pytest.mark.parametrize("name", RECIPES)
def test_a_port_that_loses_one_record_is_refused(name, old, path):
    write_records(path, (kept := read_records(path)[1:]))
    result = bench.compare(old, RECIPES[name](path), distinct=True)
    matched = len(kept) ** (2 if name == "domain_a" else 1)
    assert not result.same and counts(result) == (matched, 0, count_of(name) - matched, 0), result


def over_256(batch):
    """As if the pixels had been divided by 256, not 255."""
    return {name: x * 255 / 256 if x.ndim == 4 else x for name, x in batch.items()}


@pytest.mark.parametrize("name", RECIPES)
def test_a_port_that_scales_the_pixels_otherwise_is_refused(name, old, path):
    result = bench.compare(old, map(over_256, RECIPES[name](path)), distinct=True)
    assert not result.same and result.matched == 0, result


@pytest.mark.parametrize("name", ["triplets"])
def test_a_port_with_the_new_resize_is_refused(name, old, path):
    def parse(record):
        data = tf.io.parse_single_example(record, {"image": tf.io.FixedLenFeature([], tf.string)})
        image = tf.reshape(tf.io.decode_raw(data["image"], tf.uint8), [64, 64, 3])
        return {"image": tf.image.resize(image, [32, 32]) / 255}

    result = bench.compare(old, read.tf_data(str(path), parse, epochs=None), distinct=True)
    assert not result.same and result.matched == 0 and result.changed, result


@pytest.mark.parametrize("name", ["patch_pairs", "mnist"])
def test_a_port_with_one_wrong_label_is_refused(name, old, path):
    first, *others = read_records(path)
    example = tf.train.Example.FromString(first)
    labels = example.features.feature["label"].float_list.value
    labels[0] = float(not labels[0])
    write_records(path, [example.SerializeToString(), *others])
    result = bench.compare(old, RECIPES[name](path), distinct=True)
    assert counts(result) == (len(others), 1, 0, 0) and '["label"] is' in repr(result), result
