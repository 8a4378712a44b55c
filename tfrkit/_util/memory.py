"""How much memory this process can still take, and keeping what it has freed."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the files of the limit and the usage, and the
# prefix of the totals in memory.stat.
_VERSIONS = (
    ("memory.max", "memory.current", ""),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_"),
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are from glibc's malloc.h.


def free_memory() -> int:
    """Return the bytes that are available on the machine, and within a container's limit."""
    free = psutil.virtual_memory().available
    for limit_file, usage_file, prefix in _VERSIONS:
        with suppress(OSError, ValueError, KeyError):  # There is no such limit, or it is "max".
            limit = int((CGROUP / limit_file).read_text())
            usage = int((CGROUP / usage_file).read_text())
            lines = (CGROUP / limit_file).with_name("memory.stat").read_text().splitlines()
            totals = dict(line.split() for line in lines)
            # The usage includes cached files, which the kernel drops when memory is needed.
            cached = int(totals[f"{prefix}active_file"]) + int(totals[f"{prefix}inactive_file"])
            free = min(free, max(limit - usage + cached, 0))
    return free


def keep_freed_memory() -> None:
    """Stop glibc from handing freed memory back, only to page it in again for the next image.

    Left alone, glibc raises its limits as far as these values, once it has seen large blocks freed.
    But TensorFlow 2.22 fixes the limit at 128 kB, for the whole process, when `from_generator` is
    first run. Photos then take up to five times as long.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**26)
