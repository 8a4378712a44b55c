"""`read.graph`, on all that an old input function can return."""

from collections import namedtuple
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf
from helpers import reference

import tfrkit
from tfrkit import augment, bench, decode, read

v1 = tf.compat.v1
Inputs = namedtuple("Inputs", "initializer values")


def numbers(start=0):
    return v1.data.Dataset.range(start, start + 6).batch(3)


def with_its_iterator():
    iterator = numbers().make_initializable_iterator()
    return iterator.get_next(), iterator


def with_its_initializer():
    iterator = numbers().make_initializable_iterator()
    return Inputs(iterator.initializer, iterator.get_next())


def train_or_test(choose):
    iterator = v1.data.Iterator.from_structure(tf.int64)
    initializers = [iterator.make_initializer(numbers(start)) for start in (100, 0)]
    return iterator.get_next(), choose(initializers)


def fed(is_run):
    count = v1.placeholder(tf.int64, [])
    iterator = v1.data.Dataset.range(count).batch(3).make_initializable_iterator()
    if is_run:
        v1.get_default_session().run(iterator.initializer, {count: 6})
    return iterator, count


def fed_in_place_of_a_default():
    count = v1.placeholder_with_default(np.int64(30), [])
    iterator = v1.data.Dataset.range(count).batch(3).make_initializable_iterator()
    v1.get_default_session().run(iterator.initializer, {count: 6})
    return iterator


@pytest.mark.parametrize(
    "build, expected",
    [
        (numbers, lambda x: x),
        (lambda: tf.data.Dataset.range(6).batch(3), lambda x: x),
        (lambda: numbers().make_one_shot_iterator(), lambda x: x),
        (lambda: numbers().make_initializable_iterator(), lambda x: x),
        (lambda: numbers().make_initializable_iterator().get_next(), lambda x: x),
        (lambda: numbers().map(lambda x: ({"a": x}, x)), lambda x: ({"a": x}, x)),
        (lambda: (numbers(), 6, "train", None), lambda x: (x, 6, "train", None)),
        (lambda: [numbers().make_one_shot_iterator().get_next(), 6], lambda x: [x, 6]),
        (with_its_iterator, lambda x: (x, None)),
        (with_its_initializer, lambda x: Inputs(None, x)),
        (lambda: train_or_test(lambda both: both[1]), lambda x: (x, None)),
        (lambda: fed(is_run=True), lambda x: (x, None)),
        (fed_in_place_of_a_default, lambda x: x),
    ],
)
def test_every_batch_comes_once_in_the_form_that_was_returned(build, expected):
    batches = read.graph(build)
    for _ in range(2):
        np.testing.assert_equal(
            list(islice(batches, 5)), [expected(np.arange(3) + n) for n in (0, 3)]
        )


@pytest.mark.parametrize(
    "build, said",
    [
        (lambda: None, "returned NoneType, with no tensor"),
        (lambda: (np.zeros(3), 1), "returned tuple, with no tensor"),
        (lambda: train_or_test(lambda both: both), "several initializers, return one"),
        (lambda: fed(is_run=False), r"^FailedPreconditionError: GetNext.*get_default_session"),
        (lambda: v1.placeholder(tf.int32, []) + 1, "Pass a constant"),
    ],
)
def test_what_cannot_run_says_what_to_change(build, said):
    with pytest.raises(tfrkit.Error, match=said):
        next(iter(read.graph(build)))


def test_what_the_function_has_started_itself_is_not_reset():
    def build():
        queue = v1.train.range_input_producer(3, num_epochs=1, shuffle=False)
        session = v1.get_default_session()
        session.run(v1.local_variables_initializer())
        for thread in v1.train.start_queue_runners(session):
            thread.join()
        return queue.dequeue()

    assert list(read.graph(build)) == [0, 1, 2]


def test_a_variable_can_be_assigned_in_a_branch():
    def build():
        step = v1.Variable(0)
        return tf.cond(tf.constant(True), lambda: v1.assign_add(step, 1), lambda: step + 0)

    assert list(islice(read.graph(build), 3)) == [1, 2, 3]


def test_the_kits_functions_work_between_lines_of_old_code():
    path, layout, expected = reference("composite")

    def build():
        records = v1.data.TFRecordDataset(str(path)).batch(8).make_one_shot_iterator().get_next()
        batch = decode.decode_batch(layout, records)
        assert batch["composite"].shape[0].value is None
        return batch, augment.flip_rotate(batch, tf.constant([1, 2]), rotate=False)

    ((batch, flipped),) = read.graph(build)
    np.testing.assert_allclose(batch["composite"], expected["composite"], atol=1e-6)
    np.testing.assert_allclose(*(np.sort(x["composite"], axis=2) for x in (batch, flipped)))


def test_the_queue_readers_decode_function_keeps_the_new_shapes():
    def length(record):
        assert tf.io.decode_raw(record, tf.uint8).shape[0] is None
        return tf.strings.length(record)

    assert len(next(iter(read.queue(reference("mnist")[0], length, batch_size=2)))) == 2


def test_advice_sends_only_datasets_to_diagnose(tmp_path):
    old = read.graph(lambda: numbers().repeat())
    with pytest.raises(tfrkit.Error, match=r"not a TensorFlow 1 pipeline\. Port it"):
        bench.diagnose(old)
    pipelines = {"old": old, "port": tf.data.Dataset.range(6).batch(3).repeat()}
    results = tfrkit.benchmark(pipelines, repeats=3, seconds=0.02)
    for slower, said, unsaid in (("old", "Port it", "diagnose"), ("port", "diagnose", "Port it")):
        rates = np.where(results["reader"] == slower, 100, 1000) + results["repeat"]
        bench.save_results(results.assign(examples_per_s=rates), tmp_path / f"{slower}.csv")
        advice = bench.advice(bench.load_results(tmp_path / f"{slower}.csv"))
        assert said in advice and unsaid not in advice
