"""What the lessons' models score, and what each bug costs them, for five seeds.

It runs the lessons' own cells: the imports, and those tagged "training".
"""

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from harness import Figure

from tfrkit._util import shipped

SEEDS = range(5)


def run_lesson(name: str, seed: int) -> dict[str, Any]:
    """The variables that the lesson's training cells leave."""
    (path,) = shipped.NOTEBOOKS.glob(f"*_{name}.ipynb")
    cells = nbformat.read(path, as_version=4).cells
    imports = next(cell for cell in cells if "SEED = 0" in cell.source.splitlines())
    variables: dict[str, Any] = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(imports.source, variables)
        variables["SEED"] = seed
        for cell in cells:
            if "training" in cell.metadata.get("tags", ()):
                exec(cell.source, variables)
    return variables


def last(curves: dict[str, list[float]]) -> dict[str, float]:
    return {name: curve[-1] for name, curve in curves.items()}


def one_seed(seed: int) -> Iterator[Figure]:
    scores = run_lesson("training_five_pipelines", seed)["scores"]
    yield Figure("Digits, accuracy (%)", 100 * scores.pop("digits")[1], least=93)
    for task, (score, model, baseline) in scores.items():
        yield Figure(f"{task}, {score}, baseline", baseline)
        if "lower is better" in score:
            yield Figure(f"{task}, {score}", model, most=round(baseline, 3))
        else:
            yield Figure(f"{task}, {score}", model, least=round(float(baseline) + 0.01, 3))

    for name, accuracy in last(run_lesson("patches_and_pairs", seed)["scaling"]).items():
        yield Figure(f"Test digits scaled {name} (%)", 100 * accuracy)

    lesson = run_lesson("order_matters", seed)
    shuffles = last(lesson["shuffles"])
    others = last(lesson["splits"]) | lesson["on_new_digits"] | last(lesson["caches"])
    for name, accuracy in (shuffles | others).items():
        yield Figure(f"Digits, {name} (%)", 100 * accuracy)
    cost = shuffles["full shuffle"] - shuffles["buffer of 100"]
    yield Figure("Cost of the small buffer (percentage points)", 100 * cost, least=10)

    psnr = last(run_lesson("paired_augmentation", seed)["scores"])
    for name, value in psnr.items():
        yield Figure(f"Super-resolution, {name} (dB)", value)
    yield Figure("Cost of misalignment (dB)", psnr["aligned"] - psnr["misaligned"], least=1)


def figures(folder: Path) -> Iterator[Figure]:
    for seed in SEEDS:
        for figure in one_seed(seed):
            yield figure._replace(what=f"Seed {seed}: {figure.what}")
