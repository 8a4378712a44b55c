"""Asking the system for the next records early, while they are not in its page cache.

Left alone, a memory map waits for one missing page at a time, and reads far around each.
"""

import sys
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from tfrkit._load.readers.index.memory_maps import MemoryMaps, will_need
from tfrkit._load.readers.index.offsets import Index

if sys.platform != "win32":
    import resource

Group = list[np.ndarray]
"""Runs of record numbers that are gathered together."""
_GROUPS_AHEAD = 4


def read_ahead(
    groups: Iterator[Group], index: Index, maps: MemoryMaps
) -> Generator[Group, None, None]:
    """Yield each group once its bytes have been asked for, along with those of the next few."""
    waiting: deque[tuple[Group, Future[None] | None]] = deque()

    def oldest() -> Group:
        group, request = waiting.popleft()
        if request:
            request.result()
        return group

    disk_reads = _disk_reads()
    with ThreadPoolExecutor(1) as pool:
        for group in groups:
            # Asking costs more than copying a small record, so ask only at first, and while the
            # disk is in use.
            earlier_reads, disk_reads = disk_reads, _disk_reads()
            request = None
            if disk_reads != earlier_reads or len(waiting) < _GROUPS_AHEAD:
                request = pool.submit(will_need, *_stretches(np.concatenate(group), index, maps))
            waiting.append((group, request))
            if len(waiting) > _GROUPS_AHEAD:
                yield oldest()
        while waiting:
            yield oldest()


def _stretches(numbers: np.ndarray, index: Index, maps: MemoryMaps) -> list[np.ndarray]:
    """Return the addresses at which the bytes that are needed of each record start and stop."""
    numbers = np.sort(numbers)
    places = [column[numbers] for column in index.columns.values() if column.ndim > 1]
    if not places:  # The index itself holds every number.
        return [numbers[:0], numbers[:0]]
    file_starts = maps.addresses(index.files_of(numbers))
    starts = np.min([place[:, 0] for place in places], axis=0)
    stops = np.max([place[:, 0] + place[:, 1] for place in places], axis=0)
    return [file_starts + starts, file_starts + stops]


def _disk_reads() -> int:
    """Return a count that grows whenever this process reads from storage."""
    if sys.platform == "win32":
        return 0
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_inblock + usage.ru_majflt
