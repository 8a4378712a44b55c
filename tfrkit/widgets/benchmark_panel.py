"""Set up a benchmark, run it, and stop it."""

import threading
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import Pretty
from matplotlib.figure import Figure

from tfrkit import samples, views
from tfrkit._util.environment import in_notebook
from tfrkit.bench.entrants import all_names
from tfrkit.bench.runs import Rows, collect
from tfrkit.bench.throughput import Options, prepare_entrants, take_turns
from tfrkit.errors import Error
from tfrkit.layouts import Layout
from tfrkit.records.paths import Source
from tfrkit.source import OpenSource, open_source
from tfrkit.widgets.panel import Panel, sized, slider


def race(source: Source | None = None, layout: Layout | str | None = None) -> "Race":
    """Choose readers and settings, then press Run. It starts with a short benchmark of two readers.

    Without a source it offers the kit's samples. `results` holds the last benchmark's table.
    """
    if source is None and layout is not None:
        raise Error("layout describes a source; the samples have their own.")
    return Race(None if source is None else open_source(source, layout, one_size=True))


class Race(Panel):
    """In a notebook it runs in a thread, so that the kernel can still hear Stop."""

    def __init__(self, own: OpenSource | None) -> None:
        self._own, self._stopped = own, threading.Event()
        self.results = pd.DataFrame()
        self.button = ipywidgets.Button(description="Run", button_style="primary")
        self.stop_button = ipywidgets.Button(description="Stop", disabled=True)
        self.progress = ipywidgets.FloatProgress(max=1, layout={"visibility": "hidden"})
        for widget in (self.button, self.stop_button, self.progress):
            widget.layout.width = "90px"
        self.button.on_click(self._start)
        self.stop_button.on_click(lambda _: self._stopped.set())
        buttons = ipywidgets.HBox([self.button, self.stop_button, self.progress])
        controls = _controls(offers_samples=own is None)
        *settings, readers = controls.values()
        beside = ipywidgets.Box(
            [*settings, buttons], layout={"flex_flow": "row wrap", "width": "580px"}
        )
        super().__init__(controls, self._run, arranged=[readers, beside], live=False, tallest=470)
        self._set_running(False)

    def _start(self, button: object) -> None:
        if self.button.disabled:  # The second click of two was already on its way.
            return
        self._stopped.clear()
        self._set_running(True)
        if in_notebook():
            self._show(Pretty("Running. The plot appears here when the benchmark ends."))
            threading.Thread(target=self._run_and_show, daemon=True).start()
        else:
            self._run_and_show()

    def _run_and_show(self) -> None:
        try:
            self._redraw()
        except KeyboardInterrupt:
            self._show(Pretty("Stopped before the first run had finished."))
        except Exception as error:
            self._show(Pretty(f"The benchmark failed. {error!r}"))
            raise
        finally:
            self._set_running(False)

    def _set_running(self, running: bool) -> None:
        self.progress.value = 0
        self.progress.layout.visibility = "visible" if running else "hidden"
        self.button.description = "Running…" if running else "Run"
        self.button.disabled, self.stop_button.disabled = running, not running

    def _run(
        self, threads: int, repeats: int, seconds: float, sample: str = "", **settings: Any
    ) -> Figure:
        source, layout = (
            self._own[:2] if self._own else (samples.path(sample), samples.layout(sample))
        )
        options = Options(threads=threads or None, workload=sample or None, **settings)
        lines = prepare_entrants(source, layout, options)

        def rows() -> Rows:
            self._end_if_stopped()
            for done, row in enumerate(take_turns(lines, repeats, seconds, False), start=1):
                yield row
                self.progress.value = done / (repeats * len(lines))
                if self.progress.value < 1:
                    self._end_if_stopped()

        self.results = collect(rows(), warns=False)
        return views.throughput(self.results)

    def _end_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise KeyboardInterrupt  # As for Ctrl-C, the finished runs are kept.


def _controls(offers_samples: bool) -> dict[str, Any]:
    steps = {
        "batch_size": ("Batch size", [1, 8, 32, 128, 512], 128),
        "threads": ("Threads", [("auto", 0), *((str(n), n) for n in (1, 2, 4, 8))], 0),
        "repeats": ("Repeats", [3, 5, 9], 3),
        "seconds": ("Seconds", [0.1, 0.3, 1], 0.1),
    }
    controls: dict[str, Any] = {}
    if offers_samples:
        controls["sample"] = ipywidgets.Dropdown(
            options=samples.NAMES, value="mnist", description="Dataset", **sized(280, 75)
        )
    for name, (label, options, value) in steps.items():
        controls[name] = ipywidgets.SelectionSlider(
            options=options, value=value, description=label, **slider(280, 75)
        )
    controls["readers"] = ipywidgets.SelectMultiple(
        options=all_names(),
        value=["tf_data", "batch_first"],
        description="Readers",
        rows=6,
        **sized(200),
    )
    return controls
