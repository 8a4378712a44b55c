"""Draw docs/samples.png, the README's row of sample images for each of the five kinds of data."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tfrkit
from tfrkit import samples

OUT = Path(__file__).parents[1] / "docs" / "samples.png"
PIXELS = 640, 785
"""As high as docs/throughput.png, which stands beside it."""


def image(sample: str, index: int, name: str = "image") -> np.ndarray:
    batches = tfrkit.load(samples.path(sample), samples.layout(sample), reader="indexed")
    return np.asarray(batches.records[index][name])


def rows() -> dict[str, list[np.ndarray]]:
    """Each kind's images, with values from 0 to 1."""
    return {
        "Composites and their backgrounds": [
            (image("composite", index, name) + 1) / 2
            for index in (0, 3)
            for name in ("composite", "background")
        ],
        "Super-resolution pairs": [
            image("super_resolution", index, name)
            for index in (0, 1, 4)
            for name in ("image", "label")
        ],
        "Patch triplets: anchor, match, non-match": [
            patch for index in (0, 1) for patch in np.moveaxis(image("triplets", index), 2, 0)
        ],
        "Labelled digits and photos": [
            image(sample, index) for sample in ("mnist", "photos") for index in (1, 2, 3)
        ],
        "Two unpaired domains": [
            (image(sample, index) + 1) / 2
            for sample in ("domain_a", "domain_b")
            for index in range(3)
        ],
    }


def main() -> None:
    figure = Figure(figsize=(PIXELS[0] / 100, PIXELS[1] / 100), dpi=100, layout="constrained")
    kinds = rows()
    grid = figure.add_gridspec(len(kinds))
    for row, (title, images) in enumerate(kinds.items()):
        panel = figure.add_subfigure(grid[row])
        panel.suptitle(title, x=0.01, ha="left", fontsize=16, fontweight="bold")
        for axes, pixels in zip(panel.subplots(1, len(images)), images, strict=True):
            axes.imshow(pixels.clip(0, 1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            axes.set_axis_off()
    figure.savefig(OUT)


if __name__ == "__main__":
    main()
