"""No parsing at all: the index knows where the bytes are."""

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing

import numpy as np

from tfrkit._tensorflow import Batch
from tfrkit.indexing import Gatherer, Index
from tfrkit.readers.converting import Converter
from tfrkit.readers.handing import ahead, hand_over
from tfrkit.readers.plan import Plan
from tfrkit.readers.shares import share_of_numbers


def indexed(index: Index, convert: Converter, plan: Plan) -> Generator[Batch, None, None]:
    """Choose record numbers, gather their bytes from a memory map, and convert them."""
    gather, size = Gatherer(index), plan.batch_size
    # Each call has a fixed cost here too, so small batches are fetched several at a time.
    runs = runs_of_numbers(index, plan, size * convert.batches_at_once(plan))
    # Gathers stay in the caller's thread, so none is under way while the caller changes the file.
    gathered = ((numbers, gather(numbers)) for numbers in runs)
    with closing(ahead(convert, gathered, convert.workers(plan))) as converted:
        for numbers, arrays in converted:
            for start in range(0, len(numbers), size):
                gather.check(numbers[start])
                yield {name: hand_over(x[start : start + size]) for name, x in arrays.items()}


def runs_of_numbers(index: Index, plan: Plan, length: int) -> Iterator[np.ndarray]:
    """Shuffling the numbers shuffles the whole data set, with no buffer of records."""
    random = np.random.default_rng(plan.seed_for("records"))
    numbers = share_of_numbers(index.firsts, plan)
    left = numbers[:0]
    for _ in range(plan.epochs) if plan.epochs else itertools.count():
        left = np.concatenate([left, random.permutation(numbers) if plan.shuffle else numbers])
        while len(left) >= length:
            yield left[:length]
            left = left[length:]
    if whole := len(left) - len(left) % plan.batch_size * plan.drop_remainder:
        yield left[:whole]
