"""Run the project's own benchmarks, on an idle machine: `make targets ARGS="indexed redraws"`.

Each is a module whose `figures(folder)` yields what it measured. The exit status is 1 if a target
is missed.
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

NAMES = (
    "augmentation",
    "photos",
    "resizing",
    "cases",
    "accelerators",
    "capacity",
    "fit",
    "lessons",
    "speed_lessons",
    "emulation",
    "diagnosis",
    "streaming",
    "indexed",
    "cold_files",
    "inspection",
    "conversion",
    "redraws",
    "onednn",
    "peers",
)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=NAMES)
    missed = False
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as folder:
            for figure in import_module(name).figures(Path(folder)):
                print(figure, flush=True)
                missed = missed or not figure.is_met
    return 1 if missed else 0


sys.exit(main())
