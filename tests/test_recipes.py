import shutil
from functools import partial
from itertools import islice

import keras
import numpy as np
import pytest
from helpers import joined, read_records, reference, way, write_records

import tfrkit
from tfrkit import recipes, samples


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    "make, reader, batch_size, epochs, shuffle, threads, drop",
    [
        (recipes.composite, "batch_first", 32, None, 80_000, None, True),
        (partial(recipes.composite, split="test"), "batch_first", 32, 1, 80_000, None, False),
        (recipes.super_resolution, "tf_data", 32, None, 1000, None, False),
        (recipes.patches, "tf_data", 128, 30, 100_000, 4, False),
        (partial(recipes.patches, split="test"), "tf_data", 128, 1, 10_000, 4, False),
        (partial(recipes.labelled, "mnist"), "queue", 500, None, 0, 2, False),
        (partial(recipes.labelled, "mnist", split="test"), "queue", 500, None, 1000, 2, False),
        (lambda: recipes.domains()._a, "queue", 1, None, 1000, 8, False),
    ],
)
def test_the_originals_settings(make, reader, batch_size, epochs, shuffle, threads, drop):
    plan = make()._plan
    assert (plan.reader, plan.batch_size, plan.epochs) == (reader, batch_size, epochs)
    assert (plan.shuffle, plan.threads, plan.drop_remainder) == (shuffle, threads, drop)
    assert reader != "queue" or plan.queue_capacity == 1000 + 3 * batch_size


def test_composite_hooks_see_0_to_255_in_order_and_the_scaling_comes_last(reader):
    path, _, expected = reference("composite")
    pixels = (expected["composite"].astype(float) + 1) * 127.5
    load = partial(recipes.composite, path, split="test", shuffle=0, reader=reader, threads=1)
    hooks = {
        "preprocess": lambda batch: {name: 255 - x for name, x in batch.items()},
        "normalize": lambda batch: {name: x / 255 for name, x in batch.items()},
    }
    close(joined(load())["composite"], expected["composite"])
    close(joined(load(scale=False))["composite"], np.rint(pixels))
    close(joined(load(**hooks))["composite"], (255 - pixels) / 255 / 127.5 - 1)
    close(joined(load(**hooks, scale=False))["composite"], (255 - pixels) / 255)


def test_a_hooked_composite_says_what_range_it_delivers():
    for scale, ends in ((True, (-1, 1)), (False, (0, 255))):
        batches = recipes.composite(preprocess=lambda batch: batch, scale=scale)
        assert batches.layout.pictures[0].value_range == ends


def test_the_composite_test_split_keeps_its_remainder():
    batches = recipes.composite(reference("composite")[0], split="test", batch_size=3)
    assert [len(batch["composite"]) for batch in batches] == [3, 3, 2]


def test_resolution_pairs_turn_together_and_can_be_left_alone():
    path, _, expected = reference("superres")
    load = partial(
        recipes.super_resolution, path, height=32, width=32, scale=2, shuffle=0, epochs=1
    )
    plain, turned = joined(load(flip=False, rotate=False)), joined(load(seed=0))
    close(plain["label"], expected["label"])
    ways = list(map(way, plain["label"], turned["label"]))
    assert ways == list(map(way, plain["image"], turned["image"])) and len(set(ways)) > 2


@pytest.mark.parametrize("split, name", [("train", "triplets"), ("test", "patch_pairs")])
def test_patches_can_be_standardised(split, name):
    path, _, expected = reference(name)
    found = joined(recipes.patches(path, split=split, standardise=True, shuffle=0, epochs=1))
    close(found["image"], (expected["image"].astype(float) - 0.487) / 0.189)


def test_the_registry_finds_files_by_name(tmp_path):
    path, _, expected = reference("cifar10")
    (tmp_path / "cifar").mkdir()
    shutil.copy(path, tmp_path / "cifar" / "train_cifar10.tfrecords")
    close(
        joined(recipes.labelled("cifar10", tmp_path, epochs=1, threads=1))["image"],
        expected["image"],
    )
    mnist = recipes.DATASETS["mnist"]
    assert (mnist.shape, mnist.classes) == ((28, 28, 1), 10)
    assert mnist.test == "mnist/test_mnist.tfrecords"


def test_domains_of_two_lengths_each_repeat(tmp_path, reader):
    path, _, expected = reference("domain_a")
    short = write_records(tmp_path / "b", read_records(path)[:3])
    both = recipes.domains(path, short, height=32, width=48, reader=reader, shuffle=0, threads=1)
    found = joined(islice(both, 10))
    close(found["a"], expected["image"][np.arange(10) % 7])
    close(found["b"], expected["image"][np.arange(10) % 3])


def test_seeded_domains_are_not_paired():
    path = reference("domain_a")[0]
    found = joined(islice(recipes.domains(path, path, reader="tf_data", seed=1), 7))
    assert not np.array_equal(found["a"], found["b"])


def test_ctrl_c_stops_both_domains():
    with pytest.raises(KeyboardInterrupt):
        for batch in recipes.domains():
            assert batch["a"].shape == batch["b"].shape == (1, 256, 256, 3)
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: recipes.labelled("svhn"), '"mnist", "cifar10", "photos"'),
        (lambda: recipes.labelled("cifar10"), "does not come with the kit"),
        (lambda: recipes.labelled("mnist", 7), "root must"),
        (lambda: recipes.patches(split="valid"), "split must"),
        (lambda: recipes.patches(batchsize=3), 'Did you mean "batch_size"'),
        (lambda: recipes.composite(normalize=True), "must be a function"),
        (lambda: recipes.composite(preprocess=lambda batch: None), "must return the batch"),
        (lambda: recipes.domains("a.tfrecords"), "both domains"),
        (lambda: recipes.domains(epochs=1), "repeat for ever"),
        (lambda: recipes.patches().as_dataset("images"), 'Did you mean "image"'),
        (lambda: recipes.patches().as_dataset(targets="image"), "needs inputs"),
    ],
)
def test_mistakes_are_explained(call, words):
    with pytest.raises(tfrkit.Error, match=words):
        call()


@pytest.mark.parametrize(
    "make, inputs, targets, last",
    [
        (recipes.composite, "composite", "background", []),
        (recipes.super_resolution, "image", "label", [keras.layers.UpSampling2D(4)]),
        (recipes.patches, "image", "image", []),
        (recipes.domains, "a", "b", []),
    ],
)
def test_recipes_feed_keras(make, inputs, targets, last):
    model = keras.Sequential([keras.layers.Conv2D(3, 1), *last])
    model.compile(keras.optimizers.Adam(0.03), "mse")
    dataset = make(batch_size=8).as_dataset(inputs, targets)
    losses = model.fit(dataset, epochs=3, steps_per_epoch=5, shuffle=False, verbose=0).history[
        "loss"
    ]
    assert np.isfinite(losses).all() and int(model.optimizer.iterations) == 15


def test_a_small_model_learns_the_sample_digits():
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Conv2D(16, 5, strides=2, activation="relu"),
            layers.Conv2D(32, 3, strides=2, activation="relu"),
            layers.Flatten(),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    train = recipes.labelled("mnist").as_dataset(inputs="image", targets="label")
    test = recipes.labelled("mnist", split="test", epochs=1).as_dataset("image", "label")
    model.fit(train, steps_per_epoch=64, shuffle=False, verbose=0)
    accuracy = model.evaluate(test, steps=2, verbose=0)[1]
    print(f"test accuracy {accuracy:.3f}")
    assert accuracy >= 0.9


@pytest.mark.parametrize(
    "name", ["composite", "super_resolution", "patches", "labelled", "domains"]
)
def test_every_recipe_resizes_and_skips_damage_as_load_does(name, tmp_path):
    sample = {"patches": "triplets", "labelled": "mnist", "domains": "domain_a"}.get(name, name)
    content = bytearray(samples.path(sample).read_bytes())
    content[100] ^= 1
    (path := tmp_path / recipes.DATASETS["mnist"].train).parent.mkdir()
    path.write_bytes(content)
    arguments = {"labelled": ("mnist", tmp_path), "domains": (path, samples.path("domain_b"))}
    with pytest.warns(UserWarning, match="record 0.*Lost 1 record"):
        batches = getattr(recipes, name)(
            *arguments.get(name, (path,)), resize=(8, 12), skip_damaged=True, batch_size=2
        )
    shapes = {tuple(x.shape[:3]) for x in next(iter(batches)).values() if x.ndim == 4}
    assert shapes - {(2, 2, 3)} == {(2, 8, 12)} and len(batches.skipped) == 1
    assert batches.layout.pictures[-1].output_shape[:2] == (8, 12)
