"""How much memory this process can still take, and keeping what it has freed."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

CGROUP = Path("/sys/fs/cgroup")
# For versions 2 and 1 of Linux's control groups: the files of the limit and the usage, and the
# prefix of the totals in memory.stat.
_VERSIONS = (
    ("memory.max", "memory.current", ""),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "total_"),
)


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
    """Stop glibc from handing freed memory back, only to page it in again for the next batch.

    It keeps blocks up to the size of the largest that it has seen freed, if that is under 32 MB.
    """
    np.empty(2**25 - 2**16, np.uint8)
