"""Measuring. Returns DataFrames and draws nothing; `tfrkit.views` plots them."""

from tfrkit.bench.race import benchmark, benchmark_samples
from tfrkit.bench.splitting import stages
from tfrkit.bench.sweeping import sweep
from tfrkit.bench.training import feeding
from tfrkit.results.files import load_results, save_results
from tfrkit.results.summary import summarise, summarise_feeding, summarise_stages
from tfrkit.results.words import advice

__all__ = [
    "advice",
    "benchmark",
    "benchmark_samples",
    "feeding",
    "load_results",
    "save_results",
    "stages",
    "summarise",
    "summarise_feeding",
    "summarise_stages",
    "sweep",
]
