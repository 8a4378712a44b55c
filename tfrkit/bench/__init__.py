"""Measuring. Returns DataFrames and draws nothing; `tfrkit.views` plots them."""

from tfrkit.bench.diagnosis import diagnose
from tfrkit.bench.equivalence import compare
from tfrkit.bench.model_feed import feeding
from tfrkit.bench.stage_times import stages
from tfrkit.bench.sweeps import sweep
from tfrkit.bench.throughput import benchmark, benchmark_samples
from tfrkit.results.advice import advice
from tfrkit.results.csv_files import load_results, save_results
from tfrkit.results.summary import summarise, summarise_feeding, summarise_stages

__all__ = [
    "advice",
    "benchmark",
    "benchmark_samples",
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
