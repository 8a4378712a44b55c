import os
import signal
import threading
import uuid

import pytest

from tfrkit import tf  # First, so that TensorFlow starts quietly.

# A second CPU, so that placement is tested without a GPU too. `make test-gpu` also runs with one.
(cpu,) = tf.config.list_physical_devices("CPU")
cpus = int(os.environ.get("TFRKIT_TEST_CPUS", "2"))
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * cpus)
UNSEEDED = tf.compat.v1.get_seed(1)

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not tf.config.get_visible_devices("GPU"):
        if "stand_in" in os.environ.get("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", ""):
            pytest.fail("TensorFlow does not see the stand-in GPU")
        pytest.skip("no GPU: `make test-gpu` runs this on a stand-in")


@pytest.fixture(params=["queue", "tf_data", "batch_first", "indexed"])
def reader(request):
    return request.param


@pytest.fixture(params=["queue", "tf_data", "batch_first"])
def streaming_reader(request):
    """The readers that go through a file from its start, and so take compressed ones too."""
    return request.param


@pytest.fixture(autouse=True)
def progress_folder(tmp_path_factory, monkeypatch):
    """Never the progress of whoever runs the tests."""
    folder = tmp_path_factory.getbasetemp() / "progress" / uuid.uuid4().hex
    monkeypatch.setenv("TFRKIT_PROGRESS", str(folder))
    return folder


@pytest.fixture(autouse=True)
def no_queue_thread_is_left():
    """Every test doubles as a test that queues clean up, however they end."""
    before = set(threading.enumerate())
    yield
    names = [thread.name for thread in set(threading.enumerate()) - before]
    assert not [name for name in names if name.startswith(("QueueRunner", "ThreadPoolExecutor"))]


@pytest.fixture(autouse=True)
def no_global_seed_is_left():
    """One would freeze the random ops of whichever tests come next."""
    yield
    if tf.compat.v1.get_seed(1) != UNSEEDED:
        tf.random.set_seed(None)
