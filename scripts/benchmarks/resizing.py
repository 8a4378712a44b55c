"""`load(resize=)` on photos: its speed beside TensorFlow by hand, and its pixels beside Pillow."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import by_hand
import numpy as np
from harness import (
    PHOTOS,
    Figure,
    mosaic_file,
    opened,
    photo_file,
    print_rates,
    speed_ratio,
    take_turns,
)
from PIL import Image

import tfrkit
from tfrkit import tf
from tfrkit._load.readers.sampler import Seeds
from tfrkit.decode.resize_modes import Cut, choose_cuts

SIZE, ROUNDS, SECONDS, COMPARED = (224, 224), 7, 1.0, 128
MODES = ("stretch", "center_crop", "pad", "random_crop", "random_window")


def figures(folder: Path) -> Iterator[Figure]:
    for name, path, batch_size, least in [
        ("photos", photo_file(folder), 64, 0.9),
        ("12 megapixels", mosaic_file(folder), 4, 1.8),
    ]:
        settings: dict[str, Any] = {"batch_size": batch_size, "shuffle": 256, "epochs": None}
        entrants = {
            "by hand": by_hand.tf_data(path, by_hand.whole_jpeg, batch_size, 256),
            "load": tfrkit.load(path, PHOTOS, resize=SIZE, **settings),
            "cache": tfrkit.load(path, PHOTOS, resize=SIZE, cache=True, **settings),
        }
        print_rates(name, rates := take_turns(entrants, ROUNDS, SECONDS, batch_size))
        yield speed_ratio(name, rates, "load", "by hand", least)
        yield speed_ratio(name, rates, "cache", "by hand", 3)
        yield from beside_pillow(name, path)


def beside_pillow(name: str, path: str) -> Iterator[Figure]:
    """The median PSNR of each mode, with a cache and without. Both must cut the same window."""
    records = tf.data.TFRecordDataset(path).take(COMPARED)
    spec = {"image": by_hand.BYTES}
    photos = [opened(by_hand.parse(record, spec)["image"].numpy()) for record in records]
    for mode in MODES:
        size = (32, 32) if mode == "random_window" else SIZE  # It must fit in every photo.
        layout = PHOTOS.resized(size).with_resize_mode(mode)
        expected = []
        for photo, seed in zip(photos, Seeds(0).stream("crop"), strict=False):
            cuts, _ = choose_cuts(layout, {"image": tf.constant(photo.size[::-1])}, {}, seed)
            whole = photo.resize(size, Image.Resampling.BILINEAR)
            expected.append(whole if mode == "stretch" else by_pillow(photo, cuts["image"], size))
        for cache in (False, True):
            options: dict[str, Any] = {
                "resize": size,
                "resize_mode": mode,
                "seed": 0,
                "cache": cache,
            }
            batches = tfrkit.load(path, PHOTOS, batch_size=len(photos), **options)
            errors = 255 * next(iter(batches))["image"].numpy() - np.array(expected)
            squares = np.median(np.square(errors).mean(axis=(1, 2, 3)))
            psnr = 10 * np.log10(255**2 / max(squares, 1e-5))
            yield Figure(f"{name}: PSNR of {mode}{', cached' if cache else ''}", psnr, 30)


def by_pillow(photo: Image.Image, cut: Cut, size: tuple[int, int]) -> Image.Image:
    top, left, height, width = np.ravel(cut.window).tolist()
    down, across, rows, columns = np.ravel(cut.place or (0, 0, *size)).tolist()
    window = photo.crop((left, top, left + width, top + height))
    result = Image.new("RGB", size)
    result.paste(window.resize((columns, rows), Image.Resampling.BILINEAR), (across, down))
    return result
