"""The rules, and what one reports."""

import math
from typing import NamedTuple

KINDS = {
    "repeat_before_shuffle": "correctness",
    "shuffle_after_batch": "correctness",
    "cache_after_random": "correctness",
    "split_after_reshuffle": "correctness",
    "small_shuffle_buffer": "correctness",
    "cache_after_repeat": "memory",
    "large_shuffle_buffer": "memory",
    "python_in_map": "speed",
    "serial_map": "speed",
    "map_before_batch": "speed",
    "serial_shards": "speed",
    "no_prefetch": "speed",
    "no_cache": "speed",
}


class Finding(NamedTuple):
    rule: str
    stage: int
    message: str
    fix: str
    """The corrected line."""
    speed_up: float = math.nan


def size_text(size: float) -> str:
    if size >= 1e9:
        return f"{size / 1e9:,.1f} GB"
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} kB"
