"""The three classic readers, as plain functions. Each turns TFRecord files into batches.

    one, many = partial(decode.decode_example, layout), partial(decode.decode_batch, layout)
    read.queue(files, one, batch_size=128, shuffle=1000)
    read.tf_data(files, one, batch_size=128, shuffle=1000)
    read.batch_first(files, many, batch_size=128, shuffle=1000)

They check nothing, and their errors are TensorFlow's. `tfrkit.load` runs these same functions, and
adds checks, splits, a cache and errors that name the record.

All three take these arguments:

    files: a path, or a list of paths.
    decode: a function of TensorFlow ops, from serialized records to tensors.
    batch_size: the number of examples in a batch.
    shuffle: the size of the shuffle buffer, in records. 0 keeps the order of the files.
    epochs: how often each record is delivered. None repeats for ever.
    seed: the seed of the shuffle.
    threads: how many calls of `decode` run at once. None chooses by the number of cores.
    drop_remainder: whether to leave out a last batch that is short.
"""

import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from tfrkit._tf1.building import building_for, built, graph_for
from tfrkit._tf1.cures import explained
from tfrkit._util.errors import Error
from tfrkit._util.iterables import Restartable
from tfrkit._util.tensorflow import start_runtime, tf
from tfrkit._util.threads import PARALLEL_CALLS, QUEUE_THREADS

__all__ = ["batch_first", "graph", "queue", "tf_data"]

Files = str | bytes | os.PathLike[str] | Sequence[str | bytes | os.PathLike[str]]
v1 = tf.compat.v1


def tf_data(
    files: Files | tf.data.Dataset,
    decode: Callable[..., Any],
    *,
    batch_size: int = 32,
    shuffle: int = 0,
    epochs: int | None = 1,
    seed: int | None = None,
    threads: int | None = None,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Decode each record, then batch the examples. `decode` takes one serialized record.

    In place of files, pass any dataset of serialized records, such as
    `tf.data.TFRecordDataset(paths, "GZIP")`. With `threads=1`, nothing runs in the background.
    """
    records = files if isinstance(files, tf.data.Dataset) else tf.data.TFRecordDataset(files)
    # Shuffle bytes, which are smaller than floats, and before repeating, so epochs do not blend.
    if shuffle:
        records = records.shuffle(shuffle, seed=seed)
    if epochs != 1:
        records = records.repeat(epochs)

    parallel_calls = None if threads == 1 else (threads or PARALLEL_CALLS)
    examples = records.map(decode, num_parallel_calls=parallel_calls)
    batches = examples.batch(batch_size, drop_remainder=drop_remainder)
    if threads != 1:
        batches = batches.prefetch(2)

    options = tf.data.Options()
    options.autotune.enabled = False  # The autotuner times every record, which slows small ones.
    has_one_shape = all(x.shape.is_fully_defined() for x in tf.nest.flatten(examples.element_spec))
    if threads == 1 or not has_one_shape:
        # Fused with map, batch reads ahead, and only counts values: 32×24 would pass for 24×32.
        options.experimental_optimization.map_and_batch_fusion = False
    return batches.with_options(options)


def batch_first(
    files: Files | tf.data.Dataset,
    decode: Callable[..., Any],
    *,
    batch_size: int = 32,
    shuffle: int = 0,
    epochs: int | None = 1,
    seed: int | None = None,
    threads: int | None = None,
    drop_remainder: bool = False,
) -> tf.data.Dataset:
    """Batch the records, then decode each batch. `decode` takes a vector of serialized records.

    This is `tf_data` with two lines swapped. It too takes a dataset of records in place of files.
    """
    records = files if isinstance(files, tf.data.Dataset) else tf.data.TFRecordDataset(files)
    if shuffle:
        records = records.shuffle(shuffle, seed=seed)
    if epochs != 1:
        records = records.repeat(epochs)

    parallel_calls = None if threads == 1 else (threads or PARALLEL_CALLS)
    batches = records.batch(batch_size, drop_remainder=drop_remainder)
    # Each call of map has a fixed overhead, which a whole batch now shares.
    batches = batches.map(decode, num_parallel_calls=parallel_calls)
    if threads != 1:
        batches = batches.prefetch(2)

    options = tf.data.Options()
    options.autotune.enabled = False
    return batches.with_options(options)


def queue(
    files: Files | Callable[[], tf.Tensor],
    decode: Callable[[tf.Tensor], Any],
    *,
    batch_size: int = 32,
    shuffle: int = 0,
    epochs: int | None = 1,
    seed: int | None = None,
    threads: int | None = None,
    drop_remainder: bool = False,
    capacity: int | None = None,
) -> Iterable[Any]:
    """Fill a queue of `capacity` examples in threads, as TensorFlow 1 did, and take batches of it.

    `decode` takes one serialized record, and the batches hold NumPy arrays. Epochs blend, and the
    order is fixed only with `threads=1, shuffle=0`.
    """

    def read_record() -> tf.Tensor:
        paths = [os.fsencode(path) for path in tf.nest.flatten(files)]
        # An endless queue would search empty files for ever.
        has_records = any(tf.io.gfile.stat(path).length for path in paths)
        names = v1.train.string_input_producer(
            paths, num_epochs=epochs if has_records else 1, shuffle=shuffle > 0, seed=seed
        )
        _, record = v1.TFRecordReader().read(names)
        return record

    def build() -> Any:
        # In place of files, `load` can pass a function like read_record, to choose the records.
        example = decode(files() if callable(files) else read_record())
        make_batch = v1.train.batch
        if shuffle:
            make_batch = partial(v1.train.shuffle_batch, min_after_dequeue=shuffle, seed=seed)
        batch = make_batch(
            _with_fixed_shapes(example),  # A queue needs them: any other tensor travels as bytes.
            batch_size=batch_size,
            capacity=capacity or shuffle + 3 * batch_size,
            num_threads=threads or QUEUE_THREADS,
            allow_smaller_final_batch=not drop_remainder,
        )
        return _with_own_shapes(batch, example)  # It turns those bytes back into tensors.

    return graph(build, timeout=None)


def graph(build: Callable[[], Any], *, timeout: float | None = 30) -> Iterable[Any]:
    """Run a TensorFlow 1 pipeline. `build` returns its tensors, its dataset or its iterator.

    Each iteration calls `build()` in a private graph, with TensorFlow 1's variables and shapes, so
    the rest of the program stays eager. What is no tensor, such as a count, comes as it is. The
    threads stop when the loop ends. A batch that takes over `timeout` seconds is an error.
    """

    def run() -> Generator[Any, None, None]:
        start_runtime()  # It refuses a forked process, in which TensorFlow would hang.
        on_cpu = v1.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
        session = v1.Session(graph=graph_for(build), config=on_cpu)
        coordinator = session.coordinator = tf.train.Coordinator()
        caller = ThreadPoolExecutor(1)  # Session.run ignores Ctrl-C, so another thread calls it.
        try:
            with building_for(session):  # Never yield in this block.
                next_batch = built(build, session)
                v1.train.start_queue_runners(session, coordinator)
            while True:
                batch, start = caller.submit(next_batch), time.monotonic()
                while not wait([batch], timeout=0.2).done:
                    coordinator.raise_requested_exception()  # The error of a thread that failed.
                    if timeout is not None and time.monotonic() - start > timeout:
                        raise Error(
                            f"The graph gave no batch for {timeout:g} seconds.",
                            cure="Look for a queue that no runner fills, or for empty files that "
                            "repeat for ever. If it is only slow, pass a larger timeout.",
                        )
                yield batch.result()
        except tf.errors.OutOfRangeError:
            pass  # The end of the data, or any fault at all: only the coordinator knows which.
        finally:
            coordinator.request_stop()
            with suppress(Exception):  # A thread's error is raised below, once all is closed.
                coordinator.join(stop_grace_period_secs=10, ignore_live_threads=True)
            session.close()  # This cancels whatever is still waiting.
            caller.shutdown()
        coordinator.raise_requested_exception()

    def run_with_cures() -> Generator[Any, None, None]:
        with explained():
            yield from run()

    return Restartable(run_with_cures, made_from=build)  # Each loop over it starts afresh.


def _has_any_shape(value: Any) -> bool:
    return isinstance(value, tf.Tensor) and not value.shape.is_fully_defined()


def _with_fixed_shapes(example: Any) -> list[Any]:
    """Return an example's tensors as a list, with those of an unknown shape serialized."""
    values = tf.nest.flatten(example)
    return [tf.io.serialize_tensor(value) if _has_any_shape(value) else value for value in values]


def _with_own_shapes(batch: Any, example: Any) -> Any:
    """Undo `_with_fixed_shapes` for a batch. This fails if its examples differ in shape."""
    restored = []
    for values, one in zip(tf.nest.flatten(batch), tf.nest.flatten(example), strict=True):
        if _has_any_shape(one):
            parse = partial(tf.io.parse_tensor, out_type=one.dtype)
            values = tf.map_fn(parse, values, fn_output_signature=one.dtype)
        restored.append(values)
    return tf.nest.pack_sequence_as(example, restored)
