"""The doctor's checks of TensorFlow and the GPUs.

Each runs in a process of its own, because the wrong processor or driver kills the interpreter.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator

from tfrkit._util.environment import CUDA_SIZE, cuda_command, has_nvidia_driver, python_command
from tfrkit._util.errors import without_graph_notes
from tfrkit.tools.workshop.findings import Observation, reinstall

_OLDEST, _PATIENCE = (2, 20), 180
_PIPELINE_PROBE = """
import json
from tfrkit import tf
from tfrkit._load import devices
why_no_gpu = devices.why_no_gpu()
tf.config.set_visible_devices([], "GPU")
total = int(tf.data.Dataset.range(5).reduce(tf.constant(0, tf.int64), tf.add))
print(json.dumps([tf.__version__, total, why_no_gpu, why_no_gpu == devices.NO_CUDA]))
"""
_CONVOLUTION_PROBE = """
import numpy as np
from tfrkit import tf
from tfrkit._load import devices
tf.config.set_soft_device_placement(False)  # Or TensorFlow would fall back to the CPU.
for gpu in tf.config.list_logical_devices("GPU"):
    with tf.device(gpu.name):
        images = tf.identity(np.ones([8, 32, 32, 3], np.float32))
        sums = tf.nn.conv2d(images, np.ones([3, 3, 3, 8], np.float32), 1, "VALID")
        assert (sums.numpy() == 27).all(), "the convolution gave wrong sums"
        # Optimizers use kernels that are compiled on first use, with CUDA's libdevice.
        tf.pow(sums / 27, sums).numpy()
print(devices.gpu_note())
"""
_ON_THE_CPU = "To go on without the GPU, set CUDA_VISIBLE_DEVICES=-1."


def check_tensorflow() -> Iterator[Observation]:
    done = _run(_PIPELINE_PROBE)
    if done is None:
        cure = "Close other programs and try again: the first import is the slowest."
        yield Observation("FAIL", "TensorFlow", f"did not start in {_PATIENCE} seconds", cure)
        return
    if done.returncode:
        yield Observation("FAIL", "TensorFlow", _last_words(done), _cure_for_import(done))
        return
    release, total, why_no_gpu, needs_cuda = json.loads(done.stdout.splitlines()[-1])
    if total != 10 or tuple(map(int, re.findall(r"\d+", release)[:2])) < _OLDEST:
        command = python_command("-m", "pip", "install", "tensorflow>={}.{}".format(*_OLDEST))
        yield Observation("FAIL", "TensorFlow", release, f"Run: {command}")
    else:
        yield Observation("ok", "TensorFlow", f"{release}, and it runs a pipeline")
    if not why_no_gpu:
        yield _convolution()
    elif needs_cuda:
        yield _unusable_driver(done.stderr)
    else:
        yield Observation("note", "GPU", f"none: {why_no_gpu}", "No lesson needs one.")


def _run(program: str) -> subprocess.CompletedProcess[str] | None:
    """None if it does not finish in time."""
    try:
        return subprocess.run(
            [sys.executable, "-c", program],
            capture_output=True,
            errors="replace",
            env=os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"},
            timeout=_PATIENCE,
        )
    except subprocess.TimeoutExpired:
        return None


def _last_words(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stderr.strip().splitlines()
    errors = [line for line in lines if re.match(r"[\w.]+Error\b|F\d{4} ", line)]
    last = (errors or lines or [f"crashed with status {done.returncode}"])[-1]
    return without_graph_notes(re.sub(r"^tensorflow\.[\w.]+\.", "", last))[:300]


def _cure_for_import(done: subprocess.CompletedProcess[str]) -> str:
    if done.returncode in (-4, 132, 0xC000001D):
        return "The processor lacks AVX, or is emulated. Use another machine."
    if "libmetal_plugin" in done.stderr:
        command = python_command("-m", "pip", "uninstall", "tensorflow-metal")
        return f"tensorflow-metal does not fit this TensorFlow.\nRun: {command}"
    if "DLL" in done.stderr:
        return "Install Microsoft's Visual C++ Redistributable, and try again."
    return reinstall("tensorflow")


def _install_cuda() -> str:
    return f"Install CUDA's libraries ({CUDA_SIZE}) in this Python.\nRun: {cuda_command()}"


def _unusable_driver(log: str) -> Observation:
    said = [
        f"TensorFlow said: {line.partition('] ')[2][:200]}"
        for line in log.splitlines()
        if re.match(r"([WE]\d|\S+ \S+ [WE] ).*(cuda|gpu)", line, re.IGNORECASE)
    ]
    cure = _install_cuda()
    if "failed call to cuInit" in log:
        cure = f"The driver did not start: check that `nvidia-smi` lists a GPU. Then:\n{cure}"
    found = "there is an NVIDIA driver, but TensorFlow cannot use it"
    return Observation("note", "GPU", found, "\n".join([*said[:3], cure, "No lesson needs a GPU."]))


def _convolution() -> Observation:
    done = _run(_CONVOLUTION_PROBE)
    if done is None:
        found = f"did not finish a convolution in {_PATIENCE} seconds"
        cure = "A GPU that is newer than TensorFlow compiles its kernels at first use. Try again."
        return Observation("FAIL", "GPU", found, f"{cure}\n{_ON_THE_CPU}")
    if not done.returncode:
        return Observation(
            "ok", "GPU", f"{done.stdout.splitlines()[-1]}, and it runs a convolution"
        )
    cause, cure = _gpu_fault(done.stderr)
    lines = [f"TensorFlow said: {_last_words(done)}", cure, _ON_THE_CPU]
    return Observation("FAIL", "GPU", f"fails the convolution test: {cause}", "\n".join(lines))


def _gpu_fault(log: str) -> tuple[str, str]:
    """The cause and the cure. A full GPU comes first, because it makes the libraries fail too."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, log, re.IGNORECASE))

    if says(r"out.of.memory|ResourceExhausted|ALLOC_FAILED|Dst tensor is not initialized"):
        cure = "Shut down other kernels and programs: `nvidia-smi` lists them."
        return "its memory is full", cure
    if says(r"driver version is insufficient|UNSUPPORTED_PTX_VERSION"):
        return "its driver is too old", "Update the NVIDIA driver."
    if says(r"no kernel image|NO_BINARY_FOR_GPU|INVALID_PTX|Supported device types \[CPU"):
        return "TensorFlow has no kernels for it", "Use a TensorFlow that supports this GPU."
    if has_nvidia_driver() and says(
        r"DNN library|No DNN|runtime CuDNN|CUDNN_STATUS|libdevice|JIT compilation failed"
    ):
        return "cuDNN or another of CUDA's libraries is missing or does not fit", _install_cuda()
    return "TensorFlow fails on it", "Check that `nvidia-smi` lists the GPU, and update its driver."
