"""Which records to read for `shard=(index, count)` and for a range of `split`, whatever the reader.

Where the files divide evenly, a partition is every count-th file, and nothing is read twice.
Otherwise it is every count-th record of each file; or, with a range, every count-th record of that.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tfrkit._util.progress import progress_bar
from tfrkit.errors import Error
from tfrkit.readers.plan import Plan
from tfrkit.records.shards import Shard
from tfrkit.records.splits import selection_for


def partition_files(shards: Sequence[Shard], plan: Plan) -> tuple[list[Shard], Plan]:
    """The files to read, and a plan whose `shard` is left for the records within them."""
    if plan.shard and not plan.percentages and len(shards) % plan.shard[1] == 0:
        return list(shards[plan.shard[0] :: plan.shard[1]]), replace(plan, shard=None)
    return list(shards), plan


def select_records(shards: Sequence[Shard], plan: Plan) -> tuple[list[Shard], Plan]:
    """For a range: the files that it touches, each with its selection, and a plan without one.

    Records are chosen by the numbers that they had before any damage, so a loss moves no other
    record. For that, a partition of damaged files gets selections too.
    """
    index, count = plan.shard or (0, 1)
    if not plan.percentages and (count == 1 or not any(shard.origin for shard in shards)):
        return list(shards), plan
    if plan.percentages and len({os.path.realpath(shard.name) for shard in shards}) < len(shards):
        cause = "a file is in the source twice, so its records would fall in two splits."
        raise Error(cause, cure="Name each file once.", path=shards[0].name)
    with progress_bar(shards, show=None, label="Count", unit=" files", delay=2) as bar:
        firsts = np.cumsum([0, *(shard.count() + len(shard.lost) for shard in bar)])
    if plan.percentages:
        numbers = np.flatnonzero(selection_for(firsts[-1], plan.percentages))[index::count]
    else:
        numbers = record_numbers(shards, firsts, plan)
    selection = np.zeros(firsts[-1], bool)
    selection[numbers] = True
    chosen = []
    for shard, part in zip(shards, np.split(selection, firsts[1:-1]), strict=True):
        part = np.delete(part, shard.lost)
        if part.any():
            chosen.append(replace(shard, selection=part.tobytes()))
    if not chosen:
        wanted = f"shard={plan.shard}"
        if plan.percentages:
            wanted = "{:g}% to {:g}%".format(*plan.percentages)
        cause = f"{wanted} of {firsts[-1]:,} records is none."
        raise Error(cause, cure="Widen the range, or ask for fewer shares.", path=shards[0].name)
    spacing = math.ceil(firsts[-1] / len(numbers))
    return chosen, replace(plan, shard=None, percentages=None, selection_spacing=spacing)


def record_numbers(shards: Sequence[Shard], firsts: np.ndarray, plan: Plan) -> np.ndarray:
    """Of the records to read, given the number of each file's first and the total."""
    index, count = plan.shard or (0, 1)
    dtype = np.int32 if firsts[-1] < 2**31 else np.int64
    if shards[0].selection:
        return np.flatnonzero(selections_of(shards)).astype(dtype)
    of_each_file = [np.arange(a + index, b, count, dtype=dtype) for a, b in pairwise(firsts)]
    return np.concatenate(of_each_file)


def selections_of(shards: Sequence[Shard]) -> np.ndarray:
    return np.frombuffer(b"".join(shard.selection for shard in shards), bool)
