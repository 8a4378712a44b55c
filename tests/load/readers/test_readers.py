"""Order, epochs, seeds and threads."""

import signal
import subprocess
import sys
import threading
from collections import Counter
from itertools import islice

import numpy as np
import psutil
import pytest
import tensorflow as tf
from helpers import TINY, fresh_environment, joined, labels, numbered, reference, write_records

import tfrkit
from tfrkit import augment


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "numbers.tfrecords", numbered(100))


@pytest.fixture
def shards(tmp_path):
    folder = tmp_path / "shards"
    folder.mkdir()
    for index, (start, count) in enumerate([(0, 70), (70, 1), (71, 150), (221, 79)]):
        write_records(folder / f"x-0000{index}-of-00004", numbered(count, start))
    return folder


@pytest.mark.parametrize("threads", [None, 1, 2, 8])
@pytest.mark.parametrize("shuffle", [0, 50, 10**12])
def test_one_epoch_holds_each_record_once(shards, reader, threads, shuffle):
    found = joined(tfrkit.load(shards, TINY, reader=reader, threads=threads, shuffle=shuffle))
    assert sorted(found["label"]) == list(range(300))
    np.testing.assert_allclose(found["image"][:, 0, 0, 0] * 255, found["label"] % 256, atol=1e-4)
    if shuffle:
        assert list(found["label"]) != list(range(300))
    elif reader != "queue" or threads == 1:
        assert list(found["label"]) == list(range(300))


@pytest.mark.parametrize("drop, sizes", [(False, [64] * 4 + [44]), (True, [64] * 4)])
def test_batches_run_across_epochs_alike_in_every_reader(file, reader, drop, sizes):
    batches = list(
        tfrkit.load(file, TINY, reader=reader, batch_size=64, epochs=3, drop_remainder=drop)
    )
    assert [len(batch["label"]) for batch in batches] == sizes
    assert drop or Counter(labels(batches)) == dict.fromkeys(range(100), 3)


@pytest.mark.parametrize("reader", ["tf_data", "batch_first"])
def test_epochs_do_not_blend_and_are_shuffled_afresh(shards, reader):
    found = labels(tfrkit.load(shards, TINY, reader=reader, epochs=2, shuffle=40, seed=0))
    assert sorted(found[:300]) == sorted(found[300:]) == list(range(300))
    assert found[:300] != found[300:]


def test_a_seed_fixes_the_order_whatever_the_reader_and_threads(shards):
    def order(seed, **options):
        return labels(tfrkit.load(shards, TINY, shuffle=40, seed=seed, epochs=2, **options))

    expected = order(0)
    for reader in ("tf_data", "batch_first"):
        for threads in (None, 1, 3):
            assert order(0, reader=reader, threads=threads) == expected
    assert order(1) != expected
    assert order(None) != order(None)


@pytest.mark.parametrize("epochs", [1, None])
def test_each_pass_is_new_and_a_seed_fixes_them_all(file, epochs):
    def passes(threads):
        batches = tfrkit.load(file, TINY, shuffle=100, seed=5, epochs=epochs, threads=threads)
        return [tuple(labels(islice(batches, 3))) for _ in range(3)]

    assert passes(1) == passes(None)
    assert len(set(passes(1))) == 3


def test_passes_can_be_repeated_and_nested(file, reader):
    batches = tfrkit.load(file, TINY, reader=reader, threads=1)
    for first, second in zip(batches, batches, strict=True):
        assert labels([first]) == labels([second])
    assert labels(batches) == list(range(100))


@pytest.mark.parametrize("epochs", [2, None])
def test_shards_may_mix_compressions_under_any_name(tmp_path, streaming_reader, epochs):
    for index, (name, how) in enumerate([("a.gz", ""), ("b.tfrecords", "GZIP"), ("c", "ZLIB")]):
        write_records(tmp_path / name, numbered(5, 5 * index), how)
    batches = tfrkit.load(
        tmp_path, TINY, reader=streaming_reader, batch_size=4, epochs=epochs, threads=1
    )
    found = list(islice(batches, 8))
    assert labels(found)[:30] == 2 * list(range(15))
    assert [len(batch["label"]) for batch in found] == [4] * 7 + [2 if epochs else 4]


def test_shuffled_jpegs_arrive_once_each(reader):
    path, layout, expected = reference("domain_a")
    found = joined(tfrkit.load(path, layout, reader=reader, shuffle=5, threads=4))["image"]
    distances = np.abs(found[:, None] - expected["image"][None]).max(axis=(2, 3, 4))
    assert sorted(distances.argmin(axis=1)) == list(range(7))
    assert distances.min(axis=1).max() < 1e-6


def test_a_batch_outlives_its_reader(reader):
    path, layout = (
        tfrkit.samples.path("super_resolution"),
        tfrkit.samples.layout("super_resolution"),
    )
    stream = iter(tfrkit.load(path, layout, reader=reader, batch_size=8))
    kept = next(stream)["label"]
    copy = kept.numpy().copy()
    assert len(list(stream)) == 7
    np.testing.assert_array_equal(kept + 0, copy)


def second_call_alarm():
    """A function that passes its argument through, and an event set by its second call."""
    calls, second = [], threading.Event()

    def note(value):
        calls.append(None)
        if len(calls) > 1:
            second.set()
        return value

    return note, second


@pytest.mark.parametrize("threads, ahead", [(1, False), (None, True)])
@pytest.mark.parametrize("reader", ["tf_data", "batch_first"])
def test_only_one_thread_means_no_reading_ahead(file, reader, threads, ahead):
    note, second = second_call_alarm()

    def spy(batch, seed):
        return {"label": tf.numpy_function(note, [batch["label"]], tf.float32)}

    stream = iter(
        tfrkit.load(file, TINY, reader=reader, batch_size=2, threads=threads, augment=spy)
    )
    next(stream)
    assert second.wait(30 if ahead else 0.3) == ahead
    stream.close()


class TestQueueLifetime:
    @pytest.fixture(autouse=True)
    def as_before(self):
        before = set(threading.enumerate())
        yield
        # Python lists a thread of TensorFlow's own pool as "Dummy" once it has called Python.
        assert all(t.name.startswith("Dummy") for t in set(threading.enumerate()) - before)
        assert tf.executing_eagerly()

    def endless(self, file, **options):
        return tfrkit.load(file, TINY, reader="queue", epochs=None, threads=4, **options)

    def test_real_queue_runners_run_while_the_caller_stays_eager(self, file):
        for _ in self.endless(file, augment=augment.flip_rotate):
            names = [thread.name for thread in threading.enumerate()]
            assert sum(name.startswith("QueueRunnerThread-batch") for name in names) >= 4
            assert tf.executing_eagerly()
            break

    def test_an_exception_in_the_loop_stops_it(self, file):
        with pytest.raises(ZeroDivisionError):
            for _ in self.endless(file):
                raise ZeroDivisionError

    @pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
    def test_ctrl_c_stops_it_even_while_it_waits(self, file):
        batches = self.endless(file, batch_size=5_000_000)  # Minutes' worth.
        ctrl_c = threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
        ctrl_c.start()
        with pytest.raises(KeyboardInterrupt):
            list(islice(batches, 1))
        ctrl_c.join()

    def test_native_threads_do_not_pile_up(self, file):
        counts = []
        for _ in range(6):
            next(iter(self.endless(file, shuffle=10)))
            counts.append(psutil.Process().num_threads())
        assert min(counts[-2:]) - counts[0] < 4  # One for each pass would make it four.

    def test_its_data_set_calls_python_only_when_asked(self, file, monkeypatch):
        """A thread that reads ahead in Python can crash a program as it exits."""
        note, second = second_call_alarm()
        monkeypatch.setattr("tfrkit._load.readers.hand_over.as_tensors", note)
        stream = iter(self.endless(file).as_dataset())
        next(stream)
        assert not second.wait(0.5)

    @pytest.mark.slow
    def test_a_program_that_ends_mid_pass_exits_cleanly_and_quietly(self, file):
        program = (
            "import sys, tfrkit\n"
            "layout = tfrkit.layouts.labelled(2, 3, 1)\n"
            "batches = tfrkit.load(sys.argv[1], layout, reader='queue', epochs=None, shuffle=9)\n"
            "streams = iter(batches), iter(batches.as_dataset())\n"
            "print([len(next(stream)['label']) for stream in streams])"
        )
        done = subprocess.run(
            [sys.executable, "-c", program, file],
            capture_output=True,
            text=True,
            timeout=120,
            env=fresh_environment(),
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, "[32, 32]\n", "")
