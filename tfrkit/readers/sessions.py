"""What a TensorFlow 1 session needs to live inside an eager program."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from tfrkit._tensorflow import tf
from tfrkit.records.shards import Shard, require_unchanged


@contextmanager
def no_deprecation_notices() -> Iterator[None]:
    """Hide the notices that queues are deprecated, and nothing else."""

    def keep(record: logging.LogRecord) -> bool:
        return "is deprecated" not in record.getMessage()

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)


def wait_for(future: Future[Any], shards: Sequence[Shard]) -> Any:
    """The future's result. An endless queue would wait for ever on a file that was emptied."""
    while True:
        try:
            return future.result(timeout=0.5)
        except TimeoutError:
            require_unchanged(shards)
