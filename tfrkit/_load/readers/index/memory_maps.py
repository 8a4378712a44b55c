"""Many files mapped at once, and read with one gather.

Python's `mmap` keeps a file open for as long as its map lasts, and a process may have as few as
256. The system's own call does not, so on Linux and macOS that is used.
"""

import ctypes
import mmap
import os
import sys
import weakref
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np

from tfrkit._records.framing import unreadable
from tfrkit._records.shards import Shard

_MOST_MAPS = 2**14
"""This is a quarter of what Linux allows a process."""
_MOST_STRETCHES = 1024
"""This is the most that Linux takes in one call."""

if sys.platform != "win32":
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.restype = ctypes.c_ssize_t
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    _libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class _Map:
    def __init__(self, shard: Shard) -> None:
        try:
            with open(shard.path, "rb") as file:
                self.address = self._map(file.fileno(), shard.size)
        except OSError as error:
            raise unreadable(shard.path, error) from None

    def _map(self, file: int, size: int) -> int:
        if sys.platform == "win32":
            self._content = np.frombuffer(mmap.mmap(file, 0, access=mmap.ACCESS_READ), np.uint8)
            return self._content.ctypes.data
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, _libc.munmap, address, size).atexit = False
        return address


class MemoryMaps:
    """Maps each file when it is first read. The maps last as long as this does."""

    def __init__(self, shards: Sequence[Shard]) -> None:
        self._shards = shards
        self._maps: list[_Map] = []
        self._addresses = np.zeros(len(shards), np.int64)

    def addresses(self, files: np.ndarray) -> np.ndarray:
        """Return where each of these files begins in memory. It holds until the next call."""
        addresses = self._addresses[files]
        if not addresses.all():
            if len(self._maps) > _MOST_MAPS:
                self._maps, self._addresses = [], np.zeros_like(self._addresses)
            for file in np.unique(files[self._addresses[files] == 0]):
                self._maps.append(_Map(self._shards[file]))
                self._addresses[file] = self._maps[-1].address
            addresses = self._addresses[files]
        return addresses


def will_need(starts: np.ndarray, stops: np.ndarray) -> None:
    """Tell the system to start reading these stretches of mapped memory. It is only a hint."""
    if sys.platform == "win32":
        return
    starts = starts - starts % mmap.PAGESIZE
    stretches = np.stack([starts, stops - starts], axis=1).astype(np.uintp)
    for first in range(0, len(stretches), _MOST_STRETCHES):
        some = stretches[first : first + _MOST_STRETCHES]
        if not _advised_in_one_call(some):
            for start, length in some.tolist():
                _libc.madvise(start, length, mmap.MADV_WILLNEED)


def _advised_in_one_call(stretches: np.ndarray) -> bool:
    """Try Linux's `process_madvise`, which takes half the time. Older kernels refuse it."""
    if sys.platform != "linux":
        return False
    try:
        process = os.pidfd_open(os.getpid())
    except (AttributeError, OSError):
        return False
    try:
        vector, count = ctypes.c_void_p(stretches.ctypes.data), ctypes.c_size_t(len(stretches))
        advise = getattr(_libc, "process_madvise", None)
        return advise is not None and advise(process, vector, count, mmap.MADV_WILLNEED, 0) > 0
    finally:
        os.close(process)


def copy_rows(addresses: np.ndarray, result: np.ndarray) -> np.ndarray:
    """Fill each row of `result` from its address. The memory between them is never touched."""
    first, length = int(addresses.min()), result.shape[1]
    shape = (int(addresses.max()) - first + 1, length)
    view = {
        "version": 3,
        "data": (first, True),
        "typestr": "|u1",
        "shape": shape,
        "strides": (1, 1),
    }
    rows = np.asarray(SimpleNamespace(__array_interface__=view))
    if length >= 2**13:
        for row, start in zip(result, (addresses - first).tolist(), strict=True):
            row[:] = rows[start]
        return result
    # Short rows go many at a time. That makes a temporary copy, kept small enough for the cache.
    step = max(2**18 // length, 1)
    for start in range(0, len(addresses), step):
        result[start : start + step] = rows[addresses[start : start + step] - first]
    return result


def copy_strings(addresses: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.array(list(map(ctypes.string_at, addresses.tolist(), lengths.tolist())), object)
