"""Rows of measurements into a table that says where they were made."""

import math
import numbers
import os
import platform
import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

import tfrkit
from tfrkit._load.devices import gpu_note
from tfrkit._records.shards import Shard
from tfrkit._results.summary import busy_note
from tfrkit._util.environment import in_notebook
from tfrkit._util.errors import Error, times, warn, whole_number
from tfrkit._util.tensorflow import tf, uses_onednn
from tfrkit._util.threads import CORES
from tfrkit.layouts import Layout

Rows = Generator[dict[str, Any], None, None]


def collect(rows: Rows, warns: bool = True) -> pd.DataFrame:
    """Ctrl-C keeps the rows that are finished."""
    finished, interrupted = [], False
    try:
        with closing(rows):
            for row in rows:
                finished.append(row)
    except KeyboardInterrupt:
        if not finished:
            raise
        interrupted = True
    table = pd.DataFrame(finished).assign(interrupted=interrupted, **machine())
    if interrupted and warns:
        warn("Interrupted: the finished runs are kept.", RuntimeWarning)
    # In a notebook, the plot and the advice say so, and a warning would be a red box.
    if (note := busy_note(table)) and warns and not in_notebook():
        warn(note, RuntimeWarning)
    return table


def machine() -> dict[str, Any]:
    """Hardware and versions. Nothing here names a user or a host."""
    model = platform.processor() or platform.machine()
    with suppress(OSError):
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        model = found[1] if found else model
    return {
        "cpu": model,
        "cores": CORES,
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
        "gpu": gpu_note(),
        "os": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        "numpy": np.__version__,
        "tensorflow": tf.__version__,
        "onednn": uses_onednn(),
        "tfrkit": tfrkit.__version__,
    }


def workload_columns(
    shards: Sequence[Shard], workload: str | None, layout: Layout | None = None
) -> dict[str, Any]:
    """The file's name only: its folder may hold a user's."""
    name = os.path.basename(shards[0].path) if workload is None else str(workload)
    columns = {"workload": name, "file_mb": sum(shard.size for shard in shards) / 1e6}
    if layout is not None and layout.pictures:
        columns["image_size"] = times(layout.pictures[0].output_shape)
    return columns


def is_positive(value: object) -> bool:
    return isinstance(value, numbers.Real) and 0 < float(value) < math.inf


def check_duration(repeats: object, seconds: object) -> None:
    whole_number("repeats", repeats)
    if not is_positive(seconds):
        raise Error(f"seconds must be a number above 0, not {seconds!r}.")


def distinct(argument: str, values: object, example: object) -> list[Any]:
    if not isinstance(values, list | tuple | range):
        raise Error(f"{argument} must be a list such as {example}, not {values!r}.")
    if any(list(values).count(value) > 1 for value in values):
        cause = f"{argument} holds a value twice: {values!r}."
        raise Error(cause, cure="Increase repeats for more runs.")
    return list(values)
