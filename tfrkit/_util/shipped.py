"""Where the samples, notebooks and docs are: beside the package, or inside it in a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]

IN_CHECKOUT = not (PACKAGE / "data_samples").is_dir()
ROOT = PACKAGE.parent if IN_CHECKOUT else PACKAGE
SAMPLES = ROOT / "data_samples"
NOTEBOOKS = ROOT / "notebooks"


def lessons() -> list[Path]:
    return sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
