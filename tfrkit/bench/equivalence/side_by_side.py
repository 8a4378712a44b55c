"""Reading two pipelines side by side, within limits of time and memory."""

import queue
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from os import PathLike
from typing import Any

from tfrkit._util.budget import Budget
from tfrkit._util.errors import Error, counted, error_text
from tfrkit._util.memory import free_memory
from tfrkit._util.tensorflow import tf
from tfrkit.bench.digests import Example, entries_of, examples_of
from tfrkit.bench.own_pipelines import is_batched

MOST_BYTES = 2_000_000_000
_BYTES_TO_TRACK = 1000
"""About what the digests and counts of one example take."""
_QUIET_PASSES, _LEAST_QUIET = 12, 1000
"""Even if examples are drawn at random, the chance that one misses 12 passes is e⁻¹², or 6e-6."""
IF_ENDLESS = "If it repeats for ever, pass distinct=True, which compares the sets of examples."
_IF_RANDOM = "Turn off random augmentation, which makes new examples for ever."


class Side:
    """One of the two pipelines. A thread reads it, so that one that blocks can be left behind."""

    def __init__(self, name: str, pipeline: Any, distinct: bool) -> None:
        is_pipeline = callable(pipeline) or isinstance(pipeline, Iterable)
        if not is_pipeline or isinstance(pipeline, str | bytes | PathLike | Mapping):
            raise Error(
                f"{name} must be an iterable of batches, not a {type(pipeline).__name__}.",
                cure="Pass a dataset, tfrkit.load(files), or a list such as [batch].",
            )
        self.name, self.pipeline, self.distinct = name, pipeline, distinct
        self.count = 0
        self.has_ended = False
        self._next_look = 0
        self.last_new = 0
        """The count when the last new example came."""
        self.batch_sizes: set[int] = set()
        self.copies: Counter[bytes] = Counter()
        """How often each example has come, by its digest."""
        self.entry_digests: dict[bytes, dict[str, bytes]] = {}
        """For each example's digest, those of its entries."""
        self.surplus: Counter[bytes] = Counter()
        """How many copies of each example have no partner on the other side."""
        self.waiting: dict[bytes, Example] = {}
        """The examples that `surplus` counts, or with `distinct`, all."""
        self.first: Example | None = None
        self._batches: queue.Queue[list[Example] | BaseException | None] = queue.Queue(1)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._read, daemon=True)

    @property
    def is_endless(self) -> bool:
        """Whether TensorFlow knows that it is."""
        is_dataset = isinstance(self.pipeline, tf.data.Dataset)
        return is_dataset and bool(self.pipeline.cardinality() == tf.data.INFINITE_CARDINALITY)

    def only_repeats(self) -> bool:
        """Whether no example was new for many passes. The rarest example marks a pass's length."""
        quiet = self.count - self.last_new
        if quiet < _LEAST_QUIET or self.count < self._next_look:
            return False
        self._next_look = self.count + len(self.copies)  # Finding the rarest takes a while.
        return quiet >= _QUIET_PASSES * self.count / min(self.copies.values())

    def counted(self, digest: bytes) -> int:
        return min(self.copies[digest], 1) if self.distinct else self.copies[digest]

    def __enter__(self) -> "Side":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join(2)

    def take(self, budget: Budget) -> list[Example]:
        """Return the next batch's examples. Raise `queue.Empty` if the time is up."""
        if not budget.left:
            raise queue.Empty
        batch = self._batches.get(timeout=budget.left)
        if isinstance(batch, BaseException):
            said = batch.message if isinstance(batch, Error) else error_text(batch)
            cause = f"The pipeline {self.name} failed after {counted(self.count, 'example')}:"
            raise Error(f"{cause} {said}") from batch
        self.has_ended = batch is None
        self.batch_sizes.update([len(batch)] if batch else [])
        return batch or []

    def _read(self) -> None:
        try:
            with ExitStack() as stack:
                source = self.pipeline
                if not isinstance(source, Iterable):
                    source = source()
                stream = iter(source)
                if stream is not self.pipeline:  # The user's own iterator is theirs to close.
                    stack.callback(getattr(stream, "close", lambda: None))
                has_batches = None
                for element in stream:
                    if has_batches is None:
                        has_batches = is_batched(self.name, dict(entries_of(element)), source)
                    if not self._hand_over(examples_of(element, has_batches)):
                        return
            self._hand_over(None)
        except BaseException as error:
            self._hand_over(error)

    def _hand_over(self, item: list[Example] | BaseException | None) -> bool:
        while not self._stopped.is_set():
            try:
                self._batches.put(item, timeout=0.05)
                return True
            except queue.Full:
                continue
        return False


def read_both(a: Side, b: Side, seconds: float) -> None:
    """Read both to their ends, and keep the examples that have no identical twin.

    If one has ended and the other has given ten times as many, that one is not read further.
    With `distinct`, copies are not counted, and a side that only repeats itself has ended.
    """
    if a.is_endless and b.is_endless and not a.distinct:
        raise Error("Both pipelines repeat for ever.", cure="Pass distinct=True.")
    budget = Budget(seconds)
    most_bytes = min(MOST_BYTES, free_memory() // 2)
    held = 0
    with a, b:
        while not (a.has_ended and b.has_ended):
            # The side that is behind reads on, so that twins meet soon and can be dropped.
            side, other = sorted((a, b), key=lambda side: (side.has_ended, side.count))
            if not side.distinct and other.has_ended and side.count > 10 * other.count + 1000:
                break
            try:
                examples = side.take(budget)
            except queue.Empty:
                raise _out_of_time(side, other, seconds) from None
            for example in examples:
                held += _note(example, side, other)
            if not side.has_ended and side.only_repeats():
                if side.distinct:
                    side.has_ended = True
                elif other.is_endless:
                    cause = f"{other.name} repeats for ever, and {side.name} only repeats itself."
                    raise Error(cause, cure="Pass distinct=True.")
            if held > most_bytes:
                raise Error(
                    f"The examples that must be kept fill {most_bytes / 1e9:.2g} GB, after "
                    f"{a.count:,} of a and {b.count:,} of b.",
                    cure="Compare one file at a time, or fewer records. "
                    + (_IF_RANDOM if side.distinct else IF_ENDLESS),
                )
    for side, other in ((a, b), (b, a)):
        side.surplus = +Counter({x: side.counted(x) - other.counted(x) for x in side.waiting})


def _note(example: Example, side: Side, other: Side) -> int:
    """Count an example, and keep it until its twin comes. Return the change in bytes held."""
    digest, change = example.digest, 0
    side.first = side.first or example
    side.count += 1
    if digest not in side.copies:
        side.entry_digests[digest] = example.digests
        side.last_new = side.count
        change += _BYTES_TO_TRACK
    side.copies[digest] += 1
    if side.distinct:  # All are kept, since a copy that is rounded otherwise may follow.
        is_new = digest not in side.waiting and digest not in other.waiting
        side.waiting.setdefault(digest, other.waiting.get(digest, example))
        change += is_new * example.nbytes
    elif side.copies[digest] == other.copies[digest]:
        change -= other.waiting.pop(digest).nbytes
    elif side.copies[digest] == other.copies[digest] + 1:
        side.waiting[digest] = example
        change += example.nbytes
    return change


def _out_of_time(awaited: Side, other: Side, seconds: float) -> Error:
    so_far = "ended after" if other.has_ended else "was read as far as"
    cure = IF_ENDLESS
    if awaited.distinct:
        cure = f"It takes {_QUIET_PASSES + 1} passes or more, so fewer records help. {_IF_RANDOM}"
    return Error(
        f"No answer in {seconds:g} seconds: {awaited.name} has not ended after "
        f"{counted(awaited.count, 'example')}, {len(awaited.copies):,} of them distinct, and "
        f"{other.name} {so_far} {other.count:,}.",
        cure=f"If it is only slow, pass more seconds. {cure} If it is stuck, it may go on running "
        "in the background.",
    )
