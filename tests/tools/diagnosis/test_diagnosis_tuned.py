"""`tuned` gives what the user's pipeline gives, even with every fix forced on."""

import os
import random
import re
import threading

import numpy as np
import pytest
import random_pipelines
from pipelines import Dataset, pairs, parse, records, with_keras_flip
from random_pipelines import RAMP, random_pipeline

from tfrkit import bench, tf
from tfrkit.tools import diagnosis
from tfrkit.tools.diagnosis import cure, cure_trials, cures, experiments, sampling

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("TFRKIT_TEST_PIPELINES", "16")))


@pytest.fixture
def forced(monkeypatch):
    """Every cure that applies is taken to double the speed. No sample of elements can veto it."""

    def all_pay(candidates, *_):
        rounds = [(cure_trials.Cost(2, 2), cure_trials.Cost(1, 1))] * 2
        return [cure_trials.CureTrial(x, False, None, rounds) for x in candidates]

    monkeypatch.setattr(diagnosis, "cures_that_pay", all_pay)
    monkeypatch.setattr(experiments, "run", lambda *_: experiments.ExperimentResults())
    monkeypatch.setattr(cures, "_TOO_QUICK_TO_WAIT_FOR", 0)
    monkeypatch.setattr(cure, "_WORTH_TRYING", 0)
    monkeypatch.setattr(sampling, "_MOST_WINDOWS", 2)
    return lambda dataset: bench.diagnose(dataset, 60)


def advice(result, rule):
    messages = result.findings[result.findings["rule"] == rule]["fix"]
    return " ".join(x.partition("It is safe only if")[2] for x in messages).strip()


def flat(dataset):
    return [np.asarray(x).tolist() for x in tf.nest.flatten(list(dataset.as_numpy_iterator()))]


def three_epochs(pipeline, dataset):
    """For each epoch, the numbers in their order, and the images in the order of the numbers."""
    orders, pixels = [], []
    for epoch in range(3):
        pipeline.start_epoch(epoch)
        numbers, images, masks = map(np.concatenate, zip(*dataset.as_numpy_iterator(), strict=True))
        np.testing.assert_array_equal(images, masks, f"misaligned: {pipeline.steps}")
        orders.append(numbers.tolist())
        pixels.append(images[np.argsort(numbers)])
    return orders, pixels


@pytest.mark.parametrize("seed", SEEDS)
def test_tuned_keeps_the_examples_the_split_the_pairs_and_the_randomness(forced, seed):
    pipeline = random_pipeline(seed)
    steps = set(pipeline.steps)
    orders, pixels = three_epochs(pipeline, pipeline.dataset)
    if seed % 3 == 0:  # As people do before they make a model.
        tf.random.set_seed(seed)
    result = forced(pipeline.dataset)
    assert result.findings["speed_up"].notna().any(), result
    tuned_orders, tuned_pixels = three_epochs(pipeline, result.tuned)

    assert result.tuned.element_spec == pipeline.dataset.element_spec
    assert [sorted(x) for x in tuned_orders] == [sorted(x) for x in orders], pipeline.steps
    if pipeline.other_part is not None:
        held_out = {int(tf.nest.flatten(x)[0]) for x in pipeline.other_part}
        assert held_out | set(tuned_orders[0]) == set(range(random_pipelines.COUNT))
        assert not held_out & set(tuned_orders[0]), pipeline.steps

    if steps & {"shuffle", "seeded_shuffle", "zipped_with_one_seed"}:
        assert len(set(map(tuple, tuned_orders))) == 3, pipeline.steps
    else:
        assert tuned_orders == orders, pipeline.steps

    for ours, theirs in zip(tuned_pixels, pixels, strict=True):
        # Flips keep an image's mean, and the noise moves it by less than 2.
        tolerance = 2 if "one_draw" in steps else 0
        np.testing.assert_allclose(ours.mean((1, 2)), theirs.mean((1, 2)), 0, tolerance)
        if not steps & {"one_draw", "shared_seed", "keras_layers"}:
            np.testing.assert_array_equal(ours, theirs)
    if not np.array_equal(pixels[1], pixels[2]):
        assert not np.array_equal(tuned_pixels[1], tuned_pixels[2]), f"frozen: {pipeline.steps}"


def ops_of(dataset):
    return [stage.op for stage in diagnosis.read_pipeline(dataset).walk()]


def test_what_the_graph_proves_safe_is_applied(forced):
    result = forced(records().shuffle(99).map(parse).batch(8))
    applied = result.findings[result.findings["fix"].str.endswith("It is in .tuned.")]
    assert set(applied["rule"]) == {"no_cache", "map_before_batch", "serial_map", "no_prefetch"}
    assert {"cache", "unbatch", "prefetch"} <= set(ops_of(result.tuned))


def flip_both(image, mask):
    return tuple(tf.image.random_flip_left_right(x, seed=1) for x in (image, mask))


@pytest.mark.parametrize("kind", ["shared seed", "global seed", "Keras layers", "two maps"])
def test_a_map_whose_random_ops_must_agree_stays_serial(forced, kind):
    examples = Dataset.from_tensors((RAMP, RAMP)).repeat(50)
    if kind == "Keras layers":
        one, other = (tf.keras.layers.RandomFlip(seed=7) for _ in range(2))
        dataset = examples.map(lambda image, mask: (one(image), other(mask)))
    elif kind == "two maps":
        dataset = Dataset.zip(*(examples.map(lambda x, y: flip_both(x, y)[0]) for _ in range(2)))
    elif kind == "global seed":
        tf.random.set_seed(0)
        dataset = examples.map(lambda image, mask: tf.image.random_flip_up_down(image))
    else:
        dataset = examples.map(flip_both)
    result = forced(dataset)
    if kind == "global seed":
        assert "seeded random numbers" in advice(result, "serial_map")
    else:
        assert "serial_map" not in set(result.findings["rule"]), result
        assert "num_parallel_calls" not in result.corrected
    stages = diagnosis.read_pipeline(result.tuned).walk()
    assert not any("num_parallel_calls" in stage.arguments for stage in stages)


@pytest.mark.parametrize(
    "mix",
    [lambda x: x.shuffle(400, reshuffle_each_iteration=False), lambda x: x.shuffle(400).cache()],
    ids=["fixed but unseeded", "cached"],
)
def test_no_validation_example_leaks_into_a_tuned_split(forced, mix):
    base = mix(Dataset.range(400).map(lambda number: number + 1))
    list(base)
    validation, train = base.take(80), base.skip(80)
    result = forced(train.map(lambda number: number - 1).batch(8))
    trained = {number + 1 for batch in flat(result.tuned) for number in batch}
    assert trained == set(range(1, 401)) - set(flat(validation))
    stages = diagnosis.read_pipeline(result.tuned).walk()
    assert any(stage.original is train for stage in stages)
    assert "your own code" in advice(result, "serial_map")


def test_the_cycle_of_an_interleave_is_pinned_in_tuned_and_in_the_fix(forced):
    def inner(number):
        return Dataset.range(10 * number, 10 * number + 3 + number % 4)

    sources = Dataset.range(200)
    result = forced(sources.interleave(inner))
    fix = re.search(r"\.interleave\(.*\)", result.corrected)[0].split(".cache")[0]
    assert re.search(r"cycle_length=\d+", fix) and not advice(result, "serial_shards")
    assert flat(result.tuned) == flat(eval("sources" + fix)) == flat(sources.interleave(inner))


def test_python_that_is_random_now_and_then_is_not_cached(forced):
    chance, draws = [0], random.Random(0)

    def seldom(number):
        return -number if draws.random() < chance[0] else number

    dataset = Dataset.range(1, 60).map(lambda n: tf.numpy_function(seldom, [n], tf.int64))
    result = forced(dataset)
    chance[0] = 0.3
    assert flat(result.tuned) != flat(result.tuned)
    assert "always gives the same results" in advice(result, "no_cache")


def test_a_generator_that_reshuffles_after_each_epoch_is_not_cached(forced):
    order = list(range(60))

    def examples():
        yield from order

    result = forced(Dataset.from_generator(examples, output_signature=tf.TensorSpec([], tf.int32)))
    assert flat(result.tuned) == order
    order.reverse()
    assert flat(result.tuned) == order and "the same results" in advice(result, "no_cache")
    assert "cache" not in result.corrected


def test_a_map_follows_its_variable_from_step_to_step(forced):
    size = tf.Variable(0, dtype=tf.int64)
    dataset = Dataset.range(20).map(lambda _: size + 0).map(tf.square).batch(1)
    result = forced(sampling.alone(dataset))  # Or TensorFlow itself would read ahead.
    for _ in range(2):
        size.assign(0)
        for step, batch in enumerate(result.tuned):
            assert batch == [step**2]
            size.assign_add(1)
    assert advice(result, "no_cache") and "early" in advice(result, "no_prefetch")


def test_ignore_errors_drops_the_same_examples(forced):
    def check(number):
        return tf.debugging.check_numerics(1 / tf.cast(number - 13, tf.float32), "")

    dataset = Dataset.range(40).map(check).batch(8).ignore_errors()
    assert flat(forced(dataset).tuned) == flat(dataset)


def test_another_order_of_the_files_is_only_advice(forced):
    result = forced(records(2).shuffle(10, seed=0))
    assert "order of the records" in advice(result, "serial_shards")
    assert flat(result.tuned.take(50)) == flat(records(2).shuffle(10, seed=0).take(50))


def in_another_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


@pytest.mark.parametrize("kind", ["Keras model", "function", "traced function"])
def test_variables_that_another_thread_changes_are_left_alone(diagnose, kind):
    theirs, read_by_pipeline, ours = (tf.Variable(0.0) for _ in range(3))
    their_optimizer, changes = tf.keras.optimizers.SGD(1.0), []

    def elsewhere():
        their_optimizer.apply([tf.constant(-1.0)], [theirs])
        read_by_pipeline.assign_add(1)
        changes.append(1)

    def step(images, labels):
        tf.numpy_function(lambda: in_another_thread(elsewhere), [], [])
        ours.assign_add(1)

    class Model(tf.keras.Sequential):
        def train_step(self, batch):
            step(*batch)
            return super().train_step(batch)

    model = Model([tf.keras.Input((4, 4, 3)), tf.keras.layers.Flatten(), tf.keras.layers.Dense(1)])
    model.compile("adam", "mse", jit_compile=False)
    weights = model.get_weights()
    dataset = with_keras_flip(pairs().batch(50).map(lambda x, y: (x + read_by_pipeline, y)))
    chosen = {"Keras model": model, "function": step, "traced function": tf.function(step)}[kind]
    assert diagnose(dataset, 3, model=chosen).training
    assert float(theirs) == float(read_by_pipeline) == int(their_optimizer.iterations)
    assert float(theirs) == len(changes) > 0
    assert float(ours) == 0 and all(map(np.array_equal, weights, model.get_weights()))
