"""How much memory this process can still take, and keeping what it has freed."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUP, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For versions 2 and 1 of Linux's control groups, by the controller's name: the files of the limit
# and the usage, and the prefix of the totals in memory.stat.
_VERSIONS = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
# Each limit's number in glibc's malloc.h, and the most that glibc raises it to by itself.
_THRESHOLDS = {"mmap_threshold": (-3, 2**25), "trim_threshold": (-1, 2**26)}


def free_memory() -> int:
    """Return the bytes that are available on the machine, and within every limit of the process."""
    free = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, usage in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:  # ulimit -v and -d.
                free.append(limit - usage)
    for controller, (limit_file, usage_file, prefix) in _VERSIONS.items():
        for group in _groups(controller):
            with suppress(OSError, ValueError, KeyError):  # There is no limit, or it is "max".
                limit, usage = (int((group / x).read_text()) for x in (limit_file, usage_file))
                totals = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                # The usage includes cached files, which the kernel drops when memory is needed.
                cached = int(totals[f"{prefix}active_file"]) + int(totals[f"{prefix}inactive_file"])
                free.append(limit - usage + cached)
    return max(min(free), 0)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, whose limits all count."""
    yield (group := CGROUP / controller)
    with suppress(OSError):
        for line in OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for name in Path(path).parts[1:] if controller in controllers.split(",") else ():
                if (group / name).is_dir():  # A container does not see the groups above its own.
                    yield (group := group / name)


def keep_freed_memory() -> None:
    """Stop glibc from handing freed memory back, only to page it in again for the next image.

    Left alone, glibc raises its limits as far as these values, once it has seen large blocks freed.
    But TensorFlow 2.22 fixes the limit at 128 kB, for the whole process, when `from_generator` is
    first run. Photos then take up to five times as long. A limit that the user has set stands.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    for name, (number, most) in _THRESHOLDS.items():
        tunable = re.search(rf"glibc\.malloc\.{name}=([^:]*)", os.environ.get("GLIBC_TUNABLES", ""))
        value = tunable[1] if tunable else os.environ.get(f"MALLOC_{name.upper()}_", str(most))
        with suppress(ValueError):  # glibc has read it in its own way.
            ctypes.CDLL(None).mallopt(number, min(int(value, 0), 2**31 - 1))
