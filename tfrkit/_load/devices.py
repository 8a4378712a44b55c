"""The devices that are present, and getting batches onto one."""

import os
import platform
import sys
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from tfrkit._load.readers.outer_stages import finishing_step
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.sampler import Seeds
from tfrkit._util.environment import cuda_advice, has_nvidia_driver
from tfrkit._util.errors import Error, listing
from tfrkit._util.tensorflow import Batch, physical_gpus, tf
from tfrkit._util.threads import parallel_map
from tfrkit.decode import batch_spec
from tfrkit.layouts import Feature, Image, Layout
from tfrkit.layouts.images import Uint8Image

NO_CUDA = (
    "there is an NVIDIA driver, but TensorFlow cannot use it; `tfrkit doctor` says what to install"
)


def present() -> list[str]:
    """Names as in results: "CPU", "CPU:1", "GPU". The first of a kind has no number."""
    return [short_name(device.name) for device in tf.config.list_logical_devices()]


def gpus(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith("GPU")]


def short_name(name: str) -> str:
    return name.rpartition("/")[2].upper().removeprefix("DEVICE:").removesuffix(":0")


def full_name(short: str | None) -> str:
    """What `tf.device` needs to mean exactly one device: "/device:GPU:0" for "GPU"."""
    kind, _, number = (short or "CPU").partition(":")
    return f"/device:{kind}:{number or 0}"


def require_device(device: object) -> str:
    if isinstance(device, tf.config.LogicalDevice):
        device = device.name
    name = short_name(device) if isinstance(device, str) else ""
    if name not in present():
        cure = "Name one of those."
        if name.startswith("GPU") and (why := why_no_gpu()):
            cure = f"There is no GPU: {why}. {cuda_advice() if why == NO_CUDA else cure}"
        raise Error(f"device={device!r} is not present; there is {listing(present())}.", cure=cure)
    return name


def why_no_gpu() -> str:
    """Empty if TensorFlow can use one. This is stored in results, so it names no path."""
    if tf.config.get_visible_devices("GPU"):
        return ""
    if physical_gpus():
        return "this program hides it with tf.config.set_visible_devices"
    if sys.platform == "win32":
        return "TensorFlow uses GPUs on Windows only inside WSL2"
    if sys.platform == "darwin":
        return "TensorFlow for macOS has no GPU support of its own"
    if platform.machine() != "x86_64" and not tf.test.is_built_with_cuda():
        return f"this build of TensorFlow for {platform.machine()} has no GPU support"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU"
    if not has_nvidia_driver():
        return "no NVIDIA driver was found on this machine"
    return NO_CUDA


def gpu_note() -> str:
    """The GPUs' models, or why there are no figures for one."""
    if why := why_no_gpu():
        return f"not measured: {why}"
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return ", ".join(detail.get("device_name", "unknown model") for detail in details)


def wait_for_devices() -> None:
    """A GPU's ops return as soon as they are queued. A clock must not stop before they are done."""
    if tf.config.list_logical_devices("GPU"):
        tf.test.experimental.sync_devices()


def sent_as_bytes(feature: Feature) -> bool:
    return isinstance(feature, Image) and feature.dtype == "uint8" and not feature.resize


def left_unscaled(layout: Layout, plan: Plan) -> Layout:
    """Return the reader's layout, which leaves bytes unscaled if a later step will scale them."""
    scales_later = plan.transfer == "uint8" if plan.device else plan.augment is not None
    if not scales_later or any(isinstance(x, Uint8Image) for x in layout.pictures):
        return layout
    features = [
        f.unscaled() if isinstance(f, Image) and sent_as_bytes(f) else f for f in layout.features
    ]
    if plan.device and features == list(layout.features):
        raise Error(
            f'transfer="uint8" has nothing to act on: every image of the layout {layout.name!r} '
            "is resized, which gives floats, or is not stored as uint8.",
            cure="Leave it out.",
        )
    return replace(layout, features=features)


def device_step(layout: Layout, unscaled: Layout, plan: Plan) -> Callable[..., Batch]:
    """Return the step that runs on the device: any scaling that is left, and augmentation."""
    if not plan.augment and plan.transfer != "uint8":
        return lambda batch, seed: batch
    finish = tf.function(finishing_step(layout, plan, full_name(plan.device)))
    spec = batch_spec(unscaled, plan.known_batch_size)
    return finish.get_concrete_function(spec, tf.TensorSpec([2], tf.int64))


def placed(batches: Pass, finish: Callable[..., Batch], plan: Plan, seeds: Seeds) -> Pass:
    """Copy each batch to the device and finish it there, while the caller works on the last.

    Under `tf.device`, `tf.identity` makes the copy.
    """

    def on_device(batch: Batch) -> Batch:
        return {name: copied(tensor, plan.device) for name, tensor in batch.items()}

    def place(batch: Batch, seed: tf.Tensor) -> Batch:
        with tf.device(full_name(plan.device)):
            return on_device(finish(on_device(batch), seed))

    draws = seeds.stream("augment") if plan.augment else repeat(tf.zeros([2], tf.int64))
    workers = 1 if plan.device_prefetch and plan.threads != 1 else 0
    with closing(batches):
        yield from parallel_map(place, zip(batches, draws, strict=False), workers)


def copied(value: Any, device: str | None) -> Any:
    """Return a tensor or a NumPy array on the device. Call it under `tf.device`.

    Text stays on the host: no GPU can hold it.
    """
    if not tf.is_tensor(value):
        is_text = np.asarray(value).dtype.kind in "OSU"
        return value if is_text else _copy(tf.convert_to_tensor(value))
    stays = value.dtype == tf.string or short_name(value.device) == device
    return value if stays else _copy(value)


@tf.function(input_signature=[tf.TensorSpec(None, tf.int32)], autograph=False)
def _traced_identity(tensor: tf.Tensor) -> tf.Tensor:
    return tf.identity(tensor)


def _copy(tensor: tf.Tensor) -> tf.Tensor:
    # On a GPU, an eager copy of int32 is aborted when an op fails in any other thread, and every
    # dataset ends on an op that fails. A traced copy is slower, but safe.
    return _traced_identity(tensor) if tensor.dtype == tf.int32 else tf.identity(tensor)
