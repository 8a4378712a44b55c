"""Arithmetic on single images (height, width, channels), with values from 0 to 1."""

import numpy as np
from PIL import Image

from tfrkit._util.errors import times


def in_range(values: np.ndarray, value_range: tuple[float, float]) -> np.ndarray:
    low, high = value_range
    return np.clip(np.nan_to_num((values.astype(np.float32) - low) / (high - low)), 0, 1)


def share_outside(pictures: list[np.ndarray], value_range: tuple[float, float]) -> float:
    """The share of values that `in_range` would change by more than rounding explains."""
    low, high = value_range
    slack = (high - low) / 1000
    inside = sum(np.count_nonzero((x >= low - slack) & (x <= high + slack)) for x in pictures)
    return float(1 - inside / sum(x.size for x in pictures))


def resized(picture: np.ndarray, size: tuple[int, ...], method: Image.Resampling) -> np.ndarray:
    channels = [
        Image.fromarray(np.ascontiguousarray(channel, np.float32)).resize(
            [size[1], size[0]], method
        )
        for channel in np.moveaxis(picture, -1, 0)
    ]
    return np.clip(np.stack(list(map(np.asarray, channels)), axis=-1), 0, 1)


def grey(picture: np.ndarray) -> np.ndarray:
    return picture[..., :3].mean(axis=-1, keepdims=True)


def drawable(picture: np.ndarray) -> np.ndarray:
    """Colour where the channels can be colours, or else their mean."""
    return picture if picture.shape[-1] in (3, 4) else picture.mean(axis=-1)


def middle(picture: np.ndarray, zoom: float, coarsest: tuple[int, ...]) -> np.ndarray:
    """The middle part, cut on the pixel grid of `coarsest` so that pairs stay aligned."""
    cuts = [
        int(grid * (1 - 1 / zoom) / 2) * side // grid
        for side, grid in zip(picture.shape[:2], coarsest, strict=False)
    ]
    return picture[cuts[0] : picture.shape[0] - cuts[0], cuts[1] : picture.shape[1] - cuts[1]]


def size_text(pictures: list[np.ndarray]) -> str:
    sizes = {picture.shape[:2] for picture in pictures}
    return times(*sizes) if len(sizes) == 1 else "mixed sizes"
