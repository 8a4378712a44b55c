"""Set up a benchmark, run it, and stop it."""

import threading
import weakref
from typing import Any

import ipywidgets
import pandas as pd
from IPython.display import Pretty
from matplotlib.figure import Figure

from tfrkit import samples, views
from tfrkit._load.readers import READERS
from tfrkit._load.source import OpenSource, open_source
from tfrkit._records.paths import Source
from tfrkit._util.environment import in_notebook
from tfrkit._util.errors import Error
from tfrkit.bench.emulation import USUAL_SPEEDS
from tfrkit.bench.model_feed import feeds_with_emulation, gpus_to_train_on
from tfrkit.bench.options import Options
from tfrkit.bench.runs import Rows, collect
from tfrkit.bench.stopping import stop_signal
from tfrkit.bench.throughput import entrants_for, take_turns
from tfrkit.layouts import Layout
from tfrkit.widgets.panel import Panel, checkbox, sized, slider

_races: "weakref.WeakSet[Race]" = weakref.WeakSet()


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
        self._thread: threading.Thread | None = None
        self._stop_the_others()
        self.results = pd.DataFrame()
        self.button = ipywidgets.Button(description="Run", button_style="primary")
        self.stop_button = ipywidgets.Button(description="Stop", disabled=True)
        self.progress = ipywidgets.FloatProgress(max=1, layout={"visibility": "hidden"})
        for widget in (self.button, self.stop_button, self.progress):
            widget.layout.width = "90px"
        self.button.on_click(self._start)
        self.stop_button.on_click(lambda _: self._stop())
        buttons = ipywidgets.HBox([self.button, self.stop_button, self.progress])
        controls = _controls(offers_samples=own is None)
        *settings, readers, accelerator = controls.values()
        left = ipywidgets.VBox([readers, accelerator])
        beside = ipywidgets.Box(
            [*settings, buttons], layout={"flex_flow": "row wrap", "width": "580px"}
        )
        super().__init__(controls, self._run, arranged=[left, beside], live=False, tallest=470)
        self._set_running(False)
        _races.add(self)

    def _stop_the_others(self) -> None:
        """Two benchmarks would spoil each other, and a cell that is run again loses its Stop."""
        for other in list(_races):
            if other is not self and other._thread is not None:
                other._stop()
                other._thread.join()

    def _start(self, button: object) -> None:
        if self.button.disabled:  # The second click of two was already on its way.
            return
        self._stop_the_others()
        self._stopped.clear()
        self._set_running(True)
        if in_notebook():
            self._show(Pretty("Running. The plot appears here when the benchmark ends."))
            self._thread = threading.Thread(target=self._run_and_show, daemon=True)
            self._thread.start()
        else:
            self._run_and_show()

    def _stop(self) -> None:
        if not self.stop_button.disabled:
            self.button.description, self.stop_button.disabled = "Stopping…", True
            if in_notebook():
                self._show(Pretty("Stopping. The runs that have finished are kept."))
            self._stopped.set()

    def _run_and_show(self) -> None:
        earlier = stop_signal.set(self._stopped)
        try:
            self._redraw()
        except KeyboardInterrupt:
            self._show(Pretty("Stopped before the first run had finished."))
        except Exception as error:
            self._show(Pretty(f"The benchmark failed. {error!r}"))
            raise
        finally:
            stop_signal.reset(earlier)
            self._set_running(False)

    def _set_running(self, running: bool) -> None:
        self.progress.value = 0
        self.progress.layout.visibility = "visible" if running else "hidden"
        self.button.description = "Running…" if running else "Run"
        self.button.disabled, self.stop_button.disabled = running, not running

    def _run(
        self,
        threads: int,
        repeats: int,
        seconds: float,
        accelerator: bool,
        sample: str = "",
        **settings: Any,
    ) -> Figure:
        source, layout = (
            self._own[:2] if self._own else (samples.path(sample), samples.layout(sample))
        )
        options = Options(threads=threads or None, workload=sample or None, **settings)
        if accelerator:
            options = options._replace(devices=gpus_to_train_on())
            entrants = feeds_with_emulation(source, layout, options, USUAL_SPEEDS)
        else:
            entrants = entrants_for(source, layout, options)
        rows, runs = take_turns(entrants, repeats, seconds, False), repeats * len(entrants)
        self.results = collect(self._with_progress(rows, runs), warns=False)
        return views.utilisation(self.results) if accelerator else views.throughput(self.results)

    def _with_progress(self, rows: Rows, runs: int) -> Rows:
        finished = set()
        for row in rows:
            yield row
            finished.add((row["reader"], row["device"], row["repeat"]))
            self.progress.value = len(finished) / runs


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
        options=list(READERS),
        value=["tf_data", "batch_first"],
        description="Readers",
        rows=len(READERS),
        **sized(200),
    )
    controls["accelerator"] = checkbox("Emulated accelerator", False, 200)
    return controls
