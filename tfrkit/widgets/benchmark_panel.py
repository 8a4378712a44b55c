"""Set up a benchmark, and run it."""

from typing import Any

import ipywidgets
import pandas as pd
from matplotlib.figure import Figure

from tfrkit import bench, samples, views
from tfrkit.bench.entrants import all_names
from tfrkit.errors import Error
from tfrkit.layouts import Layout
from tfrkit.records.paths import Source
from tfrkit.source import OpenSource, open_source
from tfrkit.widgets.panel import SLIDER, Panel


def race(source: Source | None = None, layout: Layout | str | None = None) -> "Race":
    """Choose readers and settings, then press Run. It starts with a short benchmark of two readers.

    Without a source it offers the kit's samples. `results` holds the last benchmark's table.
    """
    if source is None and layout is not None:
        raise Error("layout describes a source; the samples have their own.")
    return Race(None if source is None else open_source(source, layout, one_size=True))


class Race(Panel):
    def __init__(self, own: OpenSource | None) -> None:
        self._own = own
        self.results = pd.DataFrame()
        steps = {
            "batch_size": ("Batch size", [1, 8, 32, 128, 512], 128),
            "threads": ("Threads", [("tuned", 0), *((str(n), n) for n in (1, 2, 4, 8))], 0),
            "repeats": ("Repeats", [3, 5, 9], 3),
            "seconds": ("Seconds", [0.1, 0.3, 1], 0.1),
        }
        controls: dict[str, Any] = {}
        if own is None:
            controls["sample"] = ipywidgets.Dropdown(
                options=samples.NAMES, value="mnist", description="Data set"
            )
        for name, (label, options, value) in steps.items():
            controls[name] = ipywidgets.SelectionSlider(
                options=options, value=value, description=label, **SLIDER
            )
        controls["readers"] = ipywidgets.SelectMultiple(
            options=all_names(), value=["tf_data", "batch_first"], description="Readers", rows=6
        )
        super().__init__(controls, self._run, button="Run")

    def _run(self, threads: int, sample: str = "", **settings: Any) -> Figure:
        settings |= {"threads": threads or None, "progress": False}
        if self._own:
            self.results = bench.benchmark(self._own.shards, self._own.layout, **settings)
        else:
            self.results = bench.benchmark_samples([sample], **settings)
        return views.throughput(self.results)
