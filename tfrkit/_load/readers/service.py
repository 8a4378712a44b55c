"""The `tf.data` readers, run by the workers of a tf.data service."""

import math
import os
import random
import socket
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from tfrkit._load.readers.dataset_reader import DatasetReader
from tfrkit._load.readers.hand_over import rebatched
from tfrkit._load.readers.outer_stages import file_reader, from_rows, with_options
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.sampler import Seeds
from tfrkit._records.shards import count_records
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.augment import Augmentation

v1 = tf.compat.v1
service = tf.data.experimental.service

_TIMEOUT_VARIABLE = "TFRKIT_SERVICE_TIMEOUT"
_FEWEST_PARTS = 4


def read_from_service(reader: DatasetReader, augment: Augmentation | None, seeds: Seeds) -> Pass:
    """Run a job for each epoch, and count its records. A lost worker's are dropped in silence."""
    plan, shards = reader.plan, reader.shards
    records = count_records(shards)

    def epochs() -> Pass:
        for epoch in plan.epoch_numbers():
            dataset = _for_workers(reader, augment, replace(seeds, epoch=epoch))
            arrived = 0
            with closing(_job(dataset, plan)) as job:
                for count, batch in job:
                    arrived += count
                    yield batch
            if arrived != records:
                raise Error(
                    f"the service at {plan.service} delivered {arrived:,} of {records:,} records "
                    f"in epoch {epoch}.",
                    cure="A worker was lost, or sees other files under these paths. Mend that, "
                    "and iterate again.",
                    path=shards[0].name,
                )

    with closing(epochs()) as batches:  # Each worker ends on a short batch of its own.
        yield from rebatched(batches, plan)


def _for_workers(
    reader: DatasetReader, augment: Augmentation | None, seeds: Seeds
) -> tf.data.Dataset:
    """Build one epoch, in parts for the dispatcher to deal out. Few files are cut into more."""
    shards = reader.shards
    plan = replace(reader.plan, epochs=1, drop_remainder=False)
    cuts = math.ceil(_FEWEST_PARTS / len(shards))
    parts = [
        (os.fsencode(x.path), x.compression or "", x.selection, x.start + cut * x.step)
        for x in shards
        for cut in range(cuts)
    ]
    if plan.shuffle:  # Not Dataset.shuffle, whose buffer would let one worker take every part.
        random.Random(seeds.of("files")).shuffle(parts)

    def finish(batch: Batch) -> tuple[tf.Tensor, Batch]:
        size = tf.shape(next(iter(batch.values())))[0]
        if augment:  # A batch has no fixed position here, so no seed can be tied to one.
            batch = augment(batch, tf.random.uniform([2], 0, 2**62, tf.int64))
        return size, batch

    records = from_rows(parts).flat_map(file_reader(shards, cuts))
    if reader.layout.crops_at_random:  # With a seed, all workers would crop alike.
        records = tf.data.Dataset.zip(records, Seeds().stream("crop"))
    batches = reader.batches(records, plan, seeds).map(finish, plan.parallel_calls)
    return with_options(batches, reader.layout, plan)


def _job(dataset: tf.data.Dataset, plan: Plan) -> Generator[Any, None, None]:
    """Run one job, in a session that can time out. Eager code waits an hour for a server."""
    address, seconds = str(plan.service), _timeout()
    require_listening(address)
    register = partial(service.register_dataset, address, dataset)
    key = _with_timeout(seconds, address, register).numpy()
    with tf.Graph().as_default() as graph:
        policy = service.ShardingPolicy.DYNAMIC
        remote = service.from_dataset_id(policy, address, key, dataset.element_spec)
        iterator = v1.data.make_initializable_iterator(remote)
        start, element = iterator.initializer, iterator.get_next()
    session = v1.Session(graph=graph, config=v1.ConfigProto(device_count={"GPU": 0}))
    run = partial(session.run, options=v1.RunOptions(timeout_in_ms=math.ceil(1000 * seconds)))
    try:
        _with_timeout(seconds, address, partial(run, start))
        while True:
            yield _with_timeout(seconds, address, partial(run, element))
    except tf.errors.OutOfRangeError:
        pass
    finally:
        # Closing contacts the dispatcher, and can wait for it.
        threading.Thread(target=session.close, daemon=True).start()


def _with_timeout(seconds: float, address: str, call: Callable[[], Any]) -> Any:
    """Run `call()` in a thread that can be left behind, so that Ctrl-C and the limit work."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return future.result(seconds + 1)
    except (TimeoutError, tf.errors.DeadlineExceededError):
        raise Error(
            f"The tf.data service at {address} sent nothing for {seconds:g} seconds.",
            cure="A worker or the dispatcher has stopped, or no worker has joined. Start them and "
            f"iterate again, or set {_TIMEOUT_VARIABLE} to more seconds if a batch can take that "
            "long.",
        ) from None


def _timeout() -> float:
    text = os.environ.get(_TIMEOUT_VARIABLE, "30")
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 10**6:
        raise Error(f"{_TIMEOUT_VARIABLE} must be a number of seconds, not {text!r}.")
    return float(text)


def require_listening(address: str) -> None:
    host, _, port = address.removeprefix("grpc://").rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), min(_timeout(), 5)).close()
    except (OSError, UnicodeError) as error:
        cure = "Start its dispatcher, and pass the dispatcher's address."
        raise Error(f"No tf.data service answers at {address} ({error}).", cure=cure) from None
