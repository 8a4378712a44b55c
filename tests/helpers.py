"""Records written and read by TensorFlow alone, so that tests do not lean on the kit's writer."""

import importlib.util
import io
import json
import os
import re
import socket
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import tensorflow as tf
from PIL import Image

from tfrkit import layouts, samples

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = Path(__file__).parent / "tf1_reference"
CASES = json.loads((REFERENCE / "manifest.json").read_text())["cases"]
TINY = layouts.labelled(2, 3, 1)

needs_consent = pytest.mark.skipif(
    os.environ.get("TFRKIT_TEST_SERVICE") != "1" or sys.platform == "win32",
    reason="TensorFlow's servers listen on every interface: TFRKIT_TEST_SERVICE=1 allows that",
)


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


def examples(count):
    """The same, as `tfrkit.write` takes them."""
    return ({"image": np.full((2, 3, 1), i, np.uint8), "label": i} for i in range(count))


def snapshot(folder):
    """Everything below `folder`, by its path from there: a file's bytes, or None for a folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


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
    """For a child process, which must quieten TensorFlow by itself. Other TF_ settings reach it.

    A kernel that sees pytest's variable does not capture what C++ prints.
    """
    left_out = ("TF_CPP_MIN_LOG_LEVEL", "PYTEST_")
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)}


def run_python(program, *arguments, cwd=None, **environment):
    """Run a program in a new process, and return it once it has ended."""
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=fresh_environment() | environment,
        timeout=200,
    )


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


def picture_file(pixels, format="png", mode=None, **options):
    file, picture = io.BytesIO(), Image.fromarray(pixels)
    if mode == "P":
        picture.putpalette(bytes(range(255, -1, -1)) * 3)
    elif mode:
        picture = picture.convert(mode)
    picture.save(file, format, **options)
    return file.getvalue()


def noise(*shape, dtype=np.uint8, seed=0):
    values = np.random.default_rng(seed).random(shape)
    return (values if np.dtype(dtype).kind == "f" else 255 * values).astype(dtype)


def photo(height, width, seed=0):
    """Part of a real photograph, whose rows resemble each other."""
    record = read_records(samples.path("domain_a"))[seed]
    (data,) = (
        tf.train.Example.FromString(record).features.feature["image/encoded_image"].bytes_list.value
    )
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB").resize((width, height)))


def run_program(code, folder):
    """The `make_dataset` of a generated program. It is a file, since AutoGraph reads the source."""
    imported = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    assert imported <= {"tensorflow", "glob", "zlib"} and "tfrkit." not in code
    path = folder / f"pipeline_{uuid.uuid4().hex}.py"
    path.write_text(code, encoding="utf-8")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.make_dataset


def assert_same_batches(first, second):
    count = 0
    for count, (a, b) in enumerate(zip(first, second, strict=True), start=1):
        assert {n: x.dtype for n, x in a.items()} == {n: x.dtype for n, x in b.items()}
        for name in a:
            np.testing.assert_array_equal(a[name], b[name], f"{name}, batch {count}", strict=True)
    assert count
