"""Records written and read by TensorFlow alone, so that tests do not lean on the kit's writer."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import tensorflow as tf

from tfrkit import layouts

ROOT = Path(__file__).parent.parent
REFERENCE = Path(__file__).parent / "tf1_reference"
CASES = json.loads((REFERENCE / "manifest.json").read_text())["cases"]
TINY = layouts.labelled(2, 3, 1)


def reference(name):
    case = CASES[name]
    layout = getattr(layouts, case["layout"])(**case["arguments"])
    return REFERENCE / f"{name}.tfrecords", layout, dict(np.load(REFERENCE / f"{name}.npz"))


def serialized(values):
    def feature(value):
        items = value if isinstance(value, list) else [value]
        if isinstance(items[0], bytes):
            return tf.train.Feature(bytes_list={"value": items})
        if isinstance(items[0], float):
            return tf.train.Feature(float_list={"value": items})
        return tf.train.Feature(int64_list={"value": items})

    features = {key: feature(value) for key, value in values.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def write_records(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else serialized(record))
    return path


def read_records(path, compression=""):
    return [record.numpy() for record in tf.data.TFRecordDataset(str(path), compression)]


def numbered(count, start=0):
    """Records in the TINY layout, each stamped with its number in label and pixels."""
    return [{"image": bytes([i % 256] * 6), "label": float(i)} for i in range(start, start + count)]


def composite_record(height, width, pixels=None):
    data = bytes(height * width * 3) if pixels is None else pixels.tobytes()
    sizes = {"image/height": height, "image/width": width}
    return {"image/encoded_cp": data, "image/encoded_bg": data, **sizes}


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def labels(batches):
    return [int(label) for batch in batches for label in batch["label"].numpy()]


def eight_ways(picture):
    return [np.rot90(view, k) for view in (picture, picture[:, ::-1]) for k in range(4)]


def way(before, after):
    """Which of the eight flips and turns made `after`."""
    (index,) = [
        index
        for index, view in enumerate(eight_ways(np.asarray(before)))
        if np.array_equal(view, after)
    ]
    return index


def fresh_environment():
    """For a child process, which must quieten TensorFlow by itself.

    A kernel that sees pytest's variable does not capture what C++ prints.
    """
    return {k: v for k, v in os.environ.items() if not k.startswith(("TF_", "PYTEST_"))}


@contextmanager
def jupyterlab(folder, *arguments, environment=None):
    """`tfrkit lab`, started in `folder` on a free port of this machine. Gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--no-browser", "--ip", "127.0.0.1", f"--port={port}", "--IdentityProvider.token=t"]
    options += ["--ServerApp.port_retries=0", "--LabApp.news_url=None"]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    private = ("JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    environment = (environment or fresh_environment()) | {n: str(folder / n) for n in private}
    command = [sys.executable, "-m", "tfrkit", "lab", *arguments, *options]
    with subprocess.Popen(command, cwd=folder, env=environment) as server:
        try:
            for _ in range(200):
                with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                    break
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            for process in [*psutil.Process(server.pid).children(recursive=True), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
