"""A check's random numbers, which neither depend on the notebook's nor disturb them."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from tfrkit._graphs.global_seed import no_global_seed, ops_seeded

SEED = 1


@contextmanager
def isolated() -> Iterator[None]:
    """Seed Python and NumPy, and leave TensorFlow unseeded. Afterwards, restore all three.

    A global seed would change what right code does: a `shuffle` inside `flat_map`, for one, would
    give the same order every time.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(SEED)
    np.random.seed(SEED)
    try:
        with no_global_seed():
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def repeatable() -> AbstractContextManager[Any]:
    """Build a dataset that makes the same draws in every check, for a statistic near its limit.

    It also makes the same draws in every epoch, so never compare its epochs.
    """
    return ops_seeded(SEED)
