"""A real dispatcher and two workers, each a process of its own, reached over loopback."""

import signal
import socket
import subprocess
import sys
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    TINY,
    fresh_environment,
    joined,
    labels,
    needs_consent,
    numbered,
    reference,
    write_records,
)

import tfrkit

pytestmark = pytest.mark.slow

SERVER = """
import sys
from tfrkit import tf
service = tf.data.experimental.service
print("ready", flush=True)
if dispatcher := input():
    config = service.WorkerConfig(dispatcher, "localhost:%port%", heartbeat_interval_ms=100)
    server = service.WorkerServer(config)
    print("joined", flush=True)
else:
    server = service.DispatchServer()
    print(server.target.removeprefix("grpc://"), flush=True)
sys.stdin.read()  # Ends with the tests, however they end.
"""


class Cluster:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command, environment = [sys.executable, "-c", SERVER], fresh_environment()
        self.processes = [subprocess.Popen(command, env=environment, **pipes) for _ in range(3)]
        self.dispatcher, *self.workers = self.processes
        self.address = self._start(self.dispatcher, "")
        for worker in self.workers:
            self._start(worker, self.address)

    def _start(self, process, dispatcher):
        assert process.stdout.readline() == "ready\n"
        print(dispatcher, file=process.stdin)
        return process.stdout.readline().strip()

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster()
    yield cluster
    cluster.close()


@needs_consent
@pytest.mark.parametrize("reader, files", [("batch_first", 1), ("tf_data", 5)])
def test_each_record_comes_once_an_epoch_in_whole_batches(cluster, tmp_path, reader, files):
    size = 1000 // files
    paths = [
        write_records(tmp_path / f"{i}", numbered(size, i * size), "GZIP" * (i == 1))
        for i in range(files)
    ]
    options = {"service": cluster.address, "epochs": 2, "shuffle": 50, "batch_size": 64}
    batches = list(tfrkit.load(paths, TINY, reader=reader, **options))
    found = labels(batches)
    assert sorted(found[:1000]) == sorted(found[1000:]) == list(range(1000))
    assert [len(batch["label"]) for batch in batches] == [64] * 31 + [16]


@needs_consent
def test_shares_pixels_and_augmentation_come_through(cluster):
    path, layout, expected = reference("cifar10")
    offset = tf.constant(10.0)

    def shift(batch, seed):
        return {**batch, "image": batch["image"] + offset}

    options = {"service": f"grpc://{cluster.address}", "augment": shift, "shard": (1, 2)}
    found = joined(tfrkit.load(path, layout, **options).as_dataset())["image"] - 10
    distances = np.abs(found[:, None] - expected["image"][None]).max(axis=(2, 3, 4))
    assert sorted(distances.argmin(1)) == [1, 3, 5, 7, 9] and distances.min(1).max() < 1e-5


@needs_consent
def test_a_fault_on_a_worker_names_its_record(cluster, tmp_path):
    path = write_records(tmp_path / "a", [*numbered(40), {"image": b"short", "label": 0.0}])
    with pytest.raises(tfrkit.Error, match="record 40"):
        list(tfrkit.load(path, TINY, service=cluster.address))


@needs_consent
def test_losses_end_in_an_error_and_never_in_a_short_epoch_or_a_hang(tmp_path, monkeypatch):
    path = write_records(tmp_path / "a", numbered(40_000))
    cluster = Cluster()
    monkeypatch.setenv("TFRKIT_SERVICE_TIMEOUT", "8")
    batches = tfrkit.load(path, TINY, service=cluster.address, batch_size=50, epochs=None)
    try:
        stream, seen = iter(batches), Counter()
        while len({label % 4 for label in seen}) < 2:  # Until both workers hold a part.
            seen.update(labels([next(stream)]))
        cluster.workers[0].kill()
        with pytest.raises(tfrkit.Error, match="worker"):
            for batch in islice(stream, 1000):
                seen.update(labels([batch]))
        assert set(seen.values()) == {1} and len(seen) < 40_000

        stream = iter(batches)
        next(stream)
        cluster.dispatcher.send_signal(signal.SIGSTOP)
        with pytest.raises(tfrkit.Error, match="sent nothing for 8 seconds"):
            list(islice(stream, 1000))
        with pytest.raises(tfrkit.Error, match="sent nothing for 8 seconds"):
            next(iter(batches))
    finally:
        cluster.close()
    with pytest.raises(tfrkit.Error, match=r"No tf\.data service answers"):
        next(iter(batches))


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    path = write_records(tmp_path / "a", numbered(3))
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(tfrkit.Error, match=f"answers at {address}"):
            tfrkit.load(path, TINY, service=address)
        for reader in ("queue", "indexed"):
            with pytest.raises(tfrkit.Error, match="is not one"):
                tfrkit.load(path, TINY, service=address, reader=reader)
