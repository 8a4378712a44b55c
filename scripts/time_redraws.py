"""Time each widget's redraw, and look for leaks: `make redraws`, on an idle machine.

The exit status is 1 if a median is over the target, or if anything is left behind.
"""

import argparse
import gc
import itertools
import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np
import psutil
from matplotlib.figure import Figure

from tfrkit import samples, widgets
from tfrkit.widgets.panel import Panel

TARGET_MS = 300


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
    figures = sum(issubclass(type(thing), Figure) for thing in gc.get_objects())
    return np.array([figures, process.num_threads(), process.memory_info().rss // 10**6])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redraws", type=int, default=200)
    redraws = parser.parse_args().redraws
    missed = False
    print(f"{'':28} median ms  p95 ms   figures, threads and MB gained in {redraws} redraws")
    for name, panel, control, values in cases():
        moves = itertools.cycle(values)
        for value in itertools.islice(moves, 3):
            panel.controls[control].value = value
        before, times = held(), []
        for value in itertools.islice(moves, redraws):
            start = time.perf_counter()
            panel.controls[control].value = value  # Returns when the PNG is ready.
            times.append(1000 * (time.perf_counter() - start))
        gained = held() - before
        median, slow = np.percentile(times, [50, 95])
        ok = median < TARGET_MS and max(gained[:2]) <= 0
        missed |= not ok
        print(f"{name:28} {median:9.0f} {slow:7.0f}   {gained}  {'met' if ok else 'MISSED'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
