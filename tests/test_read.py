"""`tfrkit.read`, called as a learner would: with plain paths and decode functions."""

import threading
import time
from collections import Counter
from functools import partial
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf
from helpers import CASES, TINY, joined, numbered, reference, run_python, write_records

import tfrkit
from tfrkit import decode, layouts, read

v1 = tf.compat.v1
FEATURES = {"label": tf.io.FixedLenFeature([], tf.float32)}


def label_of(records):
    """It takes one record or a batch."""
    return tf.io.parse_example(records, FEATURES)["label"]


def numbers(batches):
    return [int(number) for batch in batches for number in np.asarray(batch)]


def queue_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("QueueRunner")]


@pytest.fixture(params=["queue", "tf_data", "batch_first"])
def function(request):
    return getattr(read, request.param)


@pytest.fixture
def files(tmp_path):
    return [write_records(tmp_path / str(start), numbered(25, start)) for start in (0, 25)]


@pytest.mark.parametrize("name", CASES)
def test_the_kits_decoders_give_what_the_original_pipelines_gave(function, name):
    path, layout, expected = reference(name)
    decoder = decode.decode_batch if function is read.batch_first else decode.decode_example
    found = joined(function(path, partial(decoder, layout), batch_size=3, threads=1))
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], atol=1e-5)


def test_a_path_or_a_list_is_read_in_order_and_can_be_read_again(function, files):
    batches = function(files, label_of, batch_size=16, threads=1)
    assert numbers(batches) == numbers(batches) == list(range(50))
    assert [len(batch) for batch in batches] == [16, 16, 16, 2]
    assert numbers(function(str(files[1]), label_of, threads=1)) == list(range(25, 50))


def test_shuffled_epochs_hold_each_record_once_each(function, files):
    found = numbers(function(files, label_of, batch_size=16, shuffle=30, epochs=3))
    assert Counter(found) == dict.fromkeys(range(50), 3) and found[:25] != sorted(found[:25])


def test_the_remainder_can_be_dropped_and_epochs_can_be_endless(function, files):
    assert len(numbers(function(files, label_of, batch_size=16, drop_remainder=True))) == 48
    assert len(numbers(islice(function(files, label_of, epochs=None), 10))) == 320


def test_decode_may_return_any_structure_and_tensors_of_unknown_shape(function, files):
    def nested(records):
        image = tf.io.parse_example(records, {"image": tf.io.FixedLenFeature([], tf.string)})
        return {"pixels": tf.io.decode_raw(image["image"], tf.uint8)}, label_of(records)

    inputs, label = next(iter(function(files, nested, batch_size=4, threads=1)))
    np.testing.assert_array_equal(inputs["pixels"], np.arange(4).repeat(6).reshape(4, 6))
    np.testing.assert_array_equal(label, range(4))


@pytest.mark.parametrize("function", [read.tf_data, read.batch_first])
def test_a_dataset_of_records_can_stand_for_the_files_and_a_seed_fixes_the_order(
    function, tmp_path
):
    path = write_records(tmp_path / "a", numbered(40), "GZIP")
    records = tf.data.TFRecordDataset(path, "GZIP").shard(2, 1)
    dataset = function(records, label_of, shuffle=20, seed=3)
    assert isinstance(dataset, tf.data.Dataset)
    assert numbers(dataset) == numbers([list(records.shuffle(20, seed=3).map(label_of))])


def test_images_of_two_shapes_with_as_many_pixels_are_not_batched_together(function, tmp_path):
    layout = layouts.Layout([layouts.Raw("image", ("height", "width", 1))])
    examples = [{"image": np.zeros(shape, np.uint8)} for shape in ((2, 3, 1), (3, 2, 1))]
    decoder = decode.decode_batch if function is read.batch_first else decode.decode_example
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(function(tfrkit.write(tmp_path / "a", layout, examples), partial(decoder, layout)))


@pytest.mark.parametrize("epochs", [1, None])
@pytest.mark.parametrize("shuffle", [0, 1000])
@pytest.mark.parametrize(
    "fault, error, said",
    [
        ("key", tf.errors.InvalidArgumentError, "label"),
        ("checksum", tf.errors.DataLossError, "corrupted"),
        ("missing", tf.errors.NotFoundError, "25"),
    ],
)
def test_a_fault_arrives_as_its_true_cause(function, files, fault, error, said, shuffle, epochs):
    if fault == "key":
        write_records(files[1], [*numbered(9), {"other": 1}])
    elif fault == "checksum":
        files[1].write_bytes(files[1].read_bytes().replace(bytes([30] * 6), b"broken"))
    else:
        files[1].unlink()
    with pytest.raises(error, match=said):
        list(islice(function(files, label_of, shuffle=shuffle, epochs=epochs), 1000))


def test_empty_files_end_even_when_repeated_for_ever(function, tmp_path):
    assert list(function(write_records(tmp_path / "a", []), label_of, epochs=None)) == []


def test_the_queues_threads_run_during_a_loop_and_stop_with_it(files):
    batches = read.queue(files, label_of, epochs=None, threads=3)
    assert not queue_threads()
    for _ in batches:
        assert len(queue_threads()) > 3 and tf.executing_eagerly()
        break
    assert not queue_threads()


def test_load_runs_these_very_functions(files, streaming_reader, monkeypatch):
    function = getattr(read, streaming_reader)

    def with_zeros(files, decode, **options):
        def zeros(records):
            return {name: 0 * values for name, values in decode(records).items()}

        return function(files, zeros, **options)

    monkeypatch.setattr(read, streaming_reader, with_zeros)
    for options in ({}, {"split": "[:50%]", "seed": 1, "shuffle": 9}, {"shard": (1, 3)}):
        found = joined(tfrkit.load(files, TINY, reader=streaming_reader, **options))
        assert len(found["label"]) > 10 and not found["label"].any()


def test_a_graph_may_use_variables_tables_and_several_readers(files):
    def build():
        names = v1.train.string_input_producer(list(map(str, files)), num_epochs=2)
        examples = [[label_of(v1.TFRecordReader().read(names)[1])] for _ in range(2)]
        labels = v1.train.shuffle_batch_join(examples, 10, capacity=40, min_after_dequeue=10)
        table = v1.lookup.StaticHashTable(v1.lookup.KeyValueTensorInitializer(["a"], [100.0]), 0)
        return labels + table.lookup(tf.constant("a")) + v1.Variable(1000.0)

    assert Counter(numbers(read.graph(build))) == dict.fromkeys(range(1100, 1150), 2)


def test_an_error_in_build_or_in_a_thread_is_raised_as_it_is():
    with pytest.raises(ZeroDivisionError):
        list(read.graph(lambda: 1 / 0))

    def build():  # The batch waits on a queue that the failing runner does not close.
        v1.train.batch([tf.strings.to_number("not a number")], 1)
        return v1.FIFOQueue(1, tf.float32).dequeue()

    with pytest.raises(tf.errors.InvalidArgumentError, match="not a number"):
        list(read.graph(build))


@pytest.mark.parametrize("kind", ["no runner", "empty file"])
def test_a_graph_that_would_wait_for_ever_is_an_error(tmp_path, kind):
    def build():
        if kind == "no runner":
            return v1.FIFOQueue(1, tf.float32).dequeue()
        names = v1.train.string_input_producer([str(write_records(tmp_path / "a", []))])
        return v1.train.batch([v1.TFRecordReader().read(names)[1]], 2)

    with pytest.raises(tfrkit.Error, match=r"no batch for 0\.5 seconds"):
        list(read.graph(build, timeout=0.5))


@pytest.mark.slow
def test_inherited_code_may_turn_off_version_2_and_end_in_the_middle_of_a_loop(files):
    program = """
        import sys
        from tfrkit import read
        import tensorflow.compat.v1 as tf
        tf.disable_eager_execution()

        def inputs():
            _, record = tf.TFRecordReader().read(tf.train.string_input_producer(sys.argv[1:]))
            parsed = tf.parse_single_example(record, {"label": tf.FixedLenFeature([], tf.float32)})
            return tf.train.batch([parsed["label"]], 3)

        batches = iter(read.graph(inputs))
        print(next(batches))
    """
    done = run_python(program, files[0])
    assert (done.returncode, done.stdout) == (0, "[0. 1. 2.]\n"), done.stderr


def test_with_one_thread_tf_data_decodes_nothing_ahead():
    seen = []

    def decode(number):
        return tf.ensure_shape(
            tf.numpy_function(lambda x: seen.append(x) or x, [number], tf.int64), []
        )

    batches = iter(read.tf_data(tf.data.Dataset.range(99), decode, batch_size=4, threads=1))
    next(batches)
    time.sleep(0.2)  # Time enough for a background thread, if there were one.
    assert seen == [0, 1, 2, 3]
