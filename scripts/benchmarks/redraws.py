"""The time that each widget takes to redraw, and what it leaves behind."""

import gc
import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib.figure
import numpy as np
import psutil
from harness import Figure

from tfrkit import samples, widgets
from tfrkit.widgets.panel import Panel

REDRAWS = 200


def cases() -> Iterator[tuple[str, Panel, str, Sequence[int]]]:
    for name in samples.NAMES:
        yield f"browser, {name}", widgets.record_browser(sample=name), "position", range(18)
    explorer = widgets.augmentation_explorer()
    explorer.controls["crop"].index = 1
    yield "augmentation explorer", explorer, "seed", range(100)
    shuffler = widgets.shuffle_explorer()
    yield "shuffle explorer", shuffler, "buffer", shuffler.controls["buffer"].options


def held() -> np.ndarray:
    """Figures, threads (TensorFlow's too) and megabytes."""
    gc.collect()
    process = psutil.Process()
    figures = sum(issubclass(type(thing), matplotlib.figure.Figure) for thing in gc.get_objects())
    return np.array([figures, process.num_threads(), process.memory_info().rss // 10**6])


def figures(folder: Path) -> Iterator[Figure]:
    for name, panel, control, values in cases():
        moves = itertools.cycle(values)
        for value in itertools.islice(moves, 3):
            panel.controls[control].value = value
        before, times = held(), []
        for value in itertools.islice(moves, REDRAWS):
            start = time.perf_counter()
            panel.controls[control].value = value  # Returns when the PNG is ready.
            times.append(1000 * (time.perf_counter() - start))
        plots, threads, megabytes = held() - before
        yield Figure(f"{name}: median ms", float(np.median(times)), most=300)
        yield Figure(f"{name}: 95th percentile, ms", float(np.percentile(times, 95)))
        yield Figure(f"{name}: figures or threads left behind", max(plots, threads), most=0)
        yield Figure(f"{name}: MB gained", megabytes)
