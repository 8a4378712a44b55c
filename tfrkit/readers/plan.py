"""The settings that every reader follows."""

import inspect
import itertools
import re
import zlib
from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit._util.threads import CORES
from tfrkit.augment import Augmentation
from tfrkit.errors import Error, one_of, whole_number

Pass = Generator[dict[str, Any], None, None]
"""One pass over the files, as batches of NumPy arrays or tensors. Closing it stops its threads."""
_LEAST = {"batch_size": 1, "shuffle": 0, "epochs": 1, "threads": 1, "seed": 0}
_MOST = {"epochs": 10**18, "threads": 256}
INTERNAL = ("queue_reserve", "device_prefetch", "percentages", "selection_spacing")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`load`'s keywords, checked."""

    reader: str = "batch_first"
    batch_size: int = 32
    epochs: int | None = 1
    shuffle: int = 0
    seed: int | None = None
    threads: int | None = None
    drop_remainder: bool = False
    augment: Augmentation | None = None
    device: str | None = None
    transfer: str = "float32"
    shard: tuple[int, int] | None = None
    service: str | None = None
    cache: bool = False
    percentages: tuple[float, float] | None = None
    selection_spacing: int = 1
    """How many records there are for each that the shards' selections keep."""
    device_prefetch: bool = True
    queue_reserve: int = 0
    """Examples that a queue has room for beyond three batches, when that exceeds `shuffle`."""

    def __post_init__(self) -> None:
        if self.shuffle is True:
            raise Error(
                "shuffle is the size of a buffer, and True would be a buffer of one record, which "
                "shuffles nothing.",
                cure="Pass a number such as shuffle=10_000, or 0 for file order.",
            )
        if self.shuffle is False:
            object.__setattr__(self, "shuffle", 0)
        for name, least in _LEAST.items():
            value = getattr(self, name)
            if value is not None or name in ("batch_size", "shuffle"):
                object.__setattr__(self, name, whole_number(name, value, least))
        for name, most in _MOST.items():
            if (getattr(self, name) or 1) > most:
                cause = f"{name} must be {most:,} at most, or None, not {getattr(self, name):,}."
                raise Error(cause)
        for name in ("drop_remainder", "cache"):
            if not isinstance(getattr(self, name), bool):
                raise Error(f"{name} must be True or False, not {getattr(self, name)!r}.")
        if self.cache and self.service:
            raise Error("A service's workers keep no cache.", cure="Leave out cache or service.")
        if self.augment is not None:
            try:
                inspect.signature(self.augment).bind("batch", "seed")
            except TypeError as error:
                raise Error(
                    f"augment must be a function (batch, seed) -> batch: {error}.",
                    cure="Bind any other arguments first, as in functools.partial(augment.crop, "
                    "size=(48, 48)).",
                ) from None
        if one_of("transfer", self.transfer, ("float32", "uint8")) == "uint8" and not self.device:
            cause = "transfer says how batches reach a device."
            raise Error(cause, cure='Name one, as in device="GPU".')
        if self.shard is not None:
            object.__setattr__(self, "shard", _index_and_count(self.shard))
        if self.service is not None:
            _check_address(self.service)

    @property
    def on_the_host(self) -> "Plan":
        """The reader's part of the plan. Where there is a device, augmenting is left to it."""
        return replace(self, augment=None) if self.device else self

    @property
    def known_batch_size(self) -> int | None:
        """What a graph may assume: nothing, where the last batch can be short."""
        return self.batch_size if self.drop_remainder else None

    @property
    def parallel_calls(self) -> int | None:
        """`num_parallel_calls`, where None means one after another."""
        # A few more calls than cores, so that no core idles while a result is handed over.
        return None if self.threads == 1 else self.threads or min(CORES + 2, 32)

    @property
    def queue_threads(self) -> int:
        return self.threads or min(CORES, 8)

    @property
    def queue_capacity(self) -> int:
        return max(self.shuffle, self.queue_reserve) + 3 * self.batch_size

    @property
    def _spacing(self) -> int:
        return self.shard[1] if self.shard else self.selection_spacing

    @property
    def records_per_batch(self) -> int:
        """How many records are read for a batch, with those that are passed over."""
        return self.batch_size * self._spacing

    @property
    def read_ahead(self) -> int:
        """How many records a reader can be ahead of the batches that it has delivered."""
        examples = (4 + (self.parallel_calls or 1)) * self.batch_size + self.queue_capacity + 1024
        return examples * self._spacing

    def seed_for(self, purpose: str) -> int | None:
        """One seed, split by purpose, so that no two random choices move together."""
        if self.seed is None:
            return None
        sequence = np.random.SeedSequence([self.seed, zlib.crc32(purpose.encode())])
        return int(sequence.generate_state(1)[0] >> 1)

    def seeds(self, purpose: str = "augment") -> tf.data.Dataset:
        """Endless stateless seeds: one to augment each batch, or one to "crop" each example."""
        numbers = tf.data.Dataset.random(self.seed_for(purpose), rerandomize_each_iteration=True)
        return numbers.batch(2, drop_remainder=True)

    def epoch_numbers(self) -> Iterable[int]:
        return range(self.epochs) if self.epochs else itertools.count()


def _index_and_count(shard: object) -> tuple[int, int]:
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise Error(f"shard must be (index, count), such as (0, 4), not {shard!r}.")
    index = whole_number("shard's index", shard[0], 0)
    count = whole_number("shard's count", shard[1])
    if index >= count or count > 2**20:
        raise Error(f"shard must have an index below its count, up to {2**20:,}, not {shard!r}.")
    return index, count


def _check_address(address: object) -> None:
    match = isinstance(address, str) and re.fullmatch(r"(grpc://)?[\w.:[\]-]+:(\d{1,5})", address)
    if not match or not 0 < int(match[2]) < 2**16:
        raise Error(f'service must be a dispatcher\'s "host:port", not {address!r}.')
