"""`shard=(index, count)`: the same disjoint shares of the records, whatever the reader.

Where the files divide evenly, a share is every count-th file, and nothing is read twice.
Otherwise it is every count-th record of each file.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tfrkit.readers.plan import Plan
from tfrkit.records.shards import Shard


def partition_files(shards: Sequence[Shard], plan: Plan) -> tuple[list[Shard], Plan]:
    """The files to read, and a plan whose `shard` is left for the records within them."""
    if plan.shard and len(shards) % plan.shard[1] == 0:
        return list(shards[plan.shard[0] :: plan.shard[1]]), replace(plan, shard=None)
    return list(shards), plan


def partition_records(firsts: np.ndarray, plan: Plan) -> np.ndarray:
    """The numbers of the share's records, given those of each file's first and the total."""
    index, count = plan.shard or (0, 1)
    dtype = np.int32 if firsts[-1] < 2**31 else np.int64
    of_each_file = [np.arange(a + index, b, count, dtype=dtype) for a, b in pairwise(firsts)]
    return np.concatenate(of_each_file)
