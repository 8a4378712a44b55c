"""The settings that every reader follows."""

import inspect
import itertools
import re
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

from tfrkit._records.splits import Ranges
from tfrkit._util.errors import Error, one_of, value_ends, whole_number
from tfrkit._util.threads import PARALLEL_CALLS, QUEUE_THREADS
from tfrkit.augment import Augmentation

Pass = Generator[dict[str, Any], None, None]
"""One pass over the files, as batches of NumPy arrays or tensors. Closing it stops its threads."""
_LEAST = {"batch_size": 1, "shuffle": 0, "epochs": 1, "threads": 1, "seed": 0}
_MOST = {"epochs": 10**18, "threads": 256}
INTERNAL = ("queue_reserve", "device_prefetch", "percentages")
"""These fields of a plan are not keywords of `load`."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The keywords of `load`. Making a plan checks them."""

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
    value_range: tuple[float, float] | str | None = None
    percentages: Ranges | None = None
    """The ranges of `split`, if it has any."""
    device_prefetch: bool = True
    queue_reserve: int = 0
    """A queue has room for three batches, and for this many examples or `shuffle`, if more."""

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
            value = getattr(self, name)
            if value is not None and value > most:
                raise Error(f"{name} must be {most:,} at most, or None, not {value:,}.")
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
        if isinstance(self.value_range, str) and self.value_range != "uint8":
            raise Error(f'value_range must be (low, high) or "uint8", not {self.value_range!r}.')
        if not isinstance(self.value_range, str | None):
            object.__setattr__(self, "value_range", value_ends(self.value_range))
        if self.shard is not None:
            object.__setattr__(self, "shard", _index_and_count(self.shard))
        if self.service is not None:
            _check_address(self.service)

    @property
    def known_batch_size(self) -> int | None:
        """The batch size that a graph may assume. It is None if the last batch can be short."""
        return self.batch_size if self.drop_remainder else None

    @property
    def parallel_calls(self) -> int | None:
        """The `num_parallel_calls` of a map, where None means one after another."""
        if self.threads == 1:
            return None
        return self.threads or PARALLEL_CALLS

    @property
    def queue_threads(self) -> int:
        return self.threads or QUEUE_THREADS

    @property
    def queue_capacity(self) -> int:
        return max(self.shuffle, self.queue_reserve) + 3 * self.batch_size

    @property
    def read_ahead(self) -> int:
        """How many records a reader can be ahead of the batches that it has delivered."""
        batches = 6 + 2 * (self.parallel_calls or 1)  # In two maps, each with a prefetch after it.
        return batches * self.batch_size + self.queue_capacity + 1024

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
    pattern = r"(grpc://)?[\w.:[\]-]+:(\d{1,5})"
    match = re.fullmatch(pattern, address) if isinstance(address, str) else None
    if not match or not 0 < int(match[2]) < 2**16:
        raise Error(f'service must be a dispatcher\'s "host:port", not {address!r}.')
