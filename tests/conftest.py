import threading
import uuid

import pytest

from tfrkit import tf  # First, so that TensorFlow starts quietly.

# A second device, to stand in for a GPU wherever placement is tested.
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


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
    yield
    names = [thread.name for thread in threading.enumerate()]
    assert not [name for name in names if name.startswith(("QueueRunner", "ThreadPoolExecutor"))]
