"""TensorFlow, started quietly. Every module takes `tf` from here."""

import logging
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from typing import Any

from tfrkit._util.errors import Error

HOST = "/device:CPU:0"
"""In full: where there are several logical CPUs, ops placed on just "CPU" can land on a GPU."""

_HARMLESS = re.compile(rb"^I\d{4} |absl::InitializeLog|oneDNN supports DT_")
_forked_while_running = False
_one_thread_redirects = threading.Lock()


@contextmanager
def _log_filtered(is_hidden: Callable[[bytes], object]) -> Iterator[None]:
    """Hide lines that C++ prints to file descriptor 2, unless the code inside fails."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") not in ("2", "3") or sys.__stderr__ is None:
        yield  # The user asked for more of the log, or there is nowhere to print.
        return
    sys.__stderr__.flush()
    terminal, failed = os.dup(2), True
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
            failed = False
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
            log.seek(0)
            os.write(2, b"".join(line for line in log if failed or not is_hidden(line)))


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # Level 3 would hide real errors too.
with _log_filtered(lambda line: True):
    import tensorflow as tf


def private_module(name: str) -> Any:
    """Return a module of `tensorflow.python`, or None if this version has moved it."""
    try:
        return import_module(f"tensorflow.python.{name}")
    except ImportError:
        return None


# Nothing public says when the runtime starts. The kit also works without knowing that.
_eager = private_module("eager.context")
_context: Any = _eager.context() if hasattr(_eager, "context") else None

Batch = dict[str, tf.Tensor]


def start_runtime() -> None:
    """Call before running a pipeline. It refuses a forked process, in which that would hang."""
    if _forked_while_running:
        raise Error(
            "This process was forked from one that had started TensorFlow, and would hang in it.",
            cure='Start workers with "spawn": DataLoader(..., multiprocessing_context="spawn"), '
            'or multiprocessing.get_context("spawn").',
        )
    hide_first_notices()


@cache
def hide_first_notices() -> None:
    """Set off the harmless notices that TensorFlow prints once in a process, where nobody sees.

    Importing must not do this, because devices and threads cannot be configured afterwards.
    """
    if _forked_while_running:
        return
    v1 = tf.compat.v1
    with _one_thread_redirects, _log_filtered(_HARMLESS.search), tf.init_scope():
        with tf.device(HOST):  # oneDNN logs an error for the first type that it leaves to Eigen.
            tf.transpose(tf.constant([[0, 1]]))
        with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(device_count={"GPU": 0})) as first:
            first.run(tf.no_op())  # TensorFlow 2.20 logs a notice for the first session.


@cache
def has_xla(device: str) -> bool:
    """Whether XLA compiles for this device. It does not on every platform, or for every plug-in."""
    probe = tf.function(tf.square, jit_compile=True, autograph=False)
    with _one_thread_redirects, _log_filtered(lambda line: True), tf.init_scope():
        try:
            with tf.device(device):
                probe(tf.constant([2.0])).numpy()
        except tf.errors.OpError:
            return False
    return True


def require_keras_on_tensorflow(otherwise: str) -> None:
    """Call before training a Keras model with TensorFlow's ops. `otherwise` is a second cure."""
    if (backend := tf.keras.backend.backend()) != "tensorflow":
        raise Error(
            f'The model would be trained with TensorFlow, but the Keras backend is "{backend}".',
            cure=f"Restart Python with KERAS_BACKEND=tensorflow in its environment. {otherwise}",
        )


@contextmanager
def no_deprecation_notices() -> Iterator[None]:
    """Hide the warning that TensorFlow logs for each queue function that is called."""

    def keep(record: logging.LogRecord) -> bool:
        return "is deprecated" not in record.getMessage()

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)


def nodes_in(graph: tf.Graph) -> list[tf.compat.v1.NodeDef]:
    """The nodes of a graph, and of the functions that it calls."""
    definition = graph.as_graph_def()
    inner = [node for function in definition.library.function for node in function.node_def]
    return [*definition.node, *inner]


def ops_in(graph: tf.Graph) -> set[str]:
    """The kinds of op in a graph, and in the functions that it calls."""
    return {node.op for node in nodes_in(graph)}


def _note_fork() -> None:
    global _forked_while_running
    was_started_by_us = hide_first_notices.cache_info().currsize > 0
    _forked_while_running = getattr(_context, "_initialized", was_started_by_us)


def physical_gpus() -> list[tf.config.PhysicalDevice]:
    # Asking for "GPU" by name prints a warning on Windows.
    return [device for device in tf.config.list_physical_devices() if device.device_type == "GPU"]


def uses_onednn() -> bool | None:
    """TensorFlow decides by the processor, unless TF_ENABLE_ONEDNN_OPTS is 0 or 1."""
    ask = getattr(private_module("util._pywrap_util_port"), "IsMklEnabled", None)
    return bool(ask()) if ask else None


def _grow_gpu_memory_on_demand() -> None:
    """Left alone, TensorFlow reserves all of a GPU, and the next notebook finds it full."""
    gpus = physical_gpus()
    chosen_by_user = "TF_FORCE_GPU_ALLOW_GROWTH" in os.environ or any(
        tf.config.experimental.get_memory_growth(gpu) is not None
        or tf.config.get_logical_device_configuration(gpu)
        for gpu in gpus
    )
    if not chosen_by_user:
        with suppress(RuntimeError):  # TensorFlow is running already, and it is too late.
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)


def _first_look_for_devices(*arguments: object, **options: object) -> None:
    """Takes the place of TensorFlow's own method, once. Looking starts CUDA, which logs too.

    Importing must not look, because CUDA_VISIBLE_DEVICES is ignored afterwards.
    """
    vars(_context).pop("_initialize_physical_devices", None)
    with _log_filtered(lambda line: True):
        _context._initialize_physical_devices(*arguments, **options)
    _grow_gpu_memory_on_demand()


if hasattr(_context, "_initialize_physical_devices"):
    _context._initialize_physical_devices = _first_look_for_devices
else:  # Only a second choice, since it also overrules a later `set_memory_growth(gpu, False)`.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
