"""What oneDNN does to the figures of `tfrkit bench`.

The setting is read as TensorFlow starts, so each run is a process, and the two take turns.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness import Figure
from scipy.stats import gmean

from tfrkit._results.csv_files import load_results
from tfrkit._results.summary import ratio, summarise, summarise_feeding

ROUNDS = 6
COMMAND = ["-m", "tfrkit", "bench", "--quick", "--feed", "--megabytes", "50", "--device", "CPU"]


def measure(setting: str) -> dict[str, float]:
    """Examples a second: for each reader, over all samples, and for training."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, *COMMAND, "--out", folder],
            env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": setting},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        readers = summarise(load_results(Path(folder, "results.csv")))
        training = summarise_feeding(load_results(Path(folder, "feeding.csv")))
    rates = {str(name): gmean(rows["mean"]) for name, rows in readers.groupby("reader", sort=False)}
    return rates | {"training": gmean(training["examples_per_s"])}


def figures(folder: Path) -> Iterator[Figure]:
    runs: dict[str, dict[str, list[float]]] = defaultdict(lambda: {"0": [], "1": []})
    for number in range(ROUNDS):
        for setting in ("1", "0") if number % 2 else ("0", "1"):
            for name, rate in measure(setting).items():
                runs[name][setting].append(rate)
    for name, rates in runs.items():
        mean, low, high = ratio(rates["1"], rates["0"])
        yield Figure(f"{name}: oneDNN on / off (95%: {low:.2f} to {high:.2f})", mean)
