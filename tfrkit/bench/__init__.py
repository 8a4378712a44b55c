"""Measuring. Returns DataFrames and draws nothing; `tfrkit.views` plots them."""

from typing import TYPE_CHECKING

from tfrkit._results.advice import advice
from tfrkit._results.csv_files import load_results, save_results
from tfrkit._results.summary import summarise, summarise_feeding, summarise_stages
from tfrkit._util.lazy import import_on_use
from tfrkit.bench.model_feed import feeding
from tfrkit.bench.stage_times import stages
from tfrkit.bench.throughput import benchmark, benchmark_samples

if TYPE_CHECKING:
    from tfrkit.bench.cores import capacity
    from tfrkit.bench.equivalence import compare
    from tfrkit.bench.sweeps import sweep
    from tfrkit.tools.diagnosis import diagnose

__all__ = [
    "advice",
    "benchmark",
    "benchmark_samples",
    "capacity",
    "compare",
    "diagnose",
    "feeding",
    "load_results",
    "save_results",
    "stages",
    "summarise",
    "summarise_feeding",
    "summarise_stages",
    "sweep",
]

# These import OpenCV, the views or TensorFlow's internals, which must not slow or stop a benchmark.
import_on_use(
    globals(), capacity="cores", compare="equivalence", diagnose=".tools.diagnosis", sweep="sweeps"
)
