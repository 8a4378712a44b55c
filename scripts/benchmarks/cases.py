"""Each reader, route, storage and resize mode of `load`, beside the same job written by hand.

TFRKIT_CASES is a regular expression that picks cases by their names.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import by_hand
import fit
import numpy as np
from harness import (
    PHOTOS,
    Figure,
    jpegs,
    mosaic_file,
    opened,
    photo_file,
    saved,
    take_turns,
    with_short_side,
    written,
)
from PIL import ImageOps

import tfrkit
from tfrkit import tf
from tfrkit.layouts import Encoded, Layout, Raw, Scalar

ROUNDS, SECONDS, SHUFFLE = 5, 0.5, 256
LABEL = Scalar("label", "int64")


class Case(NamedTuple):
    storage: str
    mode: str | None
    side: int
    """That of the result."""
    reader: str = "batch_first"
    """Or "cache", or "fill" for the first epoch with a cache."""
    route: str = "iterated"
    dtype: str = "float32"
    batch_size: int = 64


CASES = [
    Case("raw 32", None, 32, "cache", batch_size=127),
    Case("raw 32", "stretch", 48),
    Case("raw 32", "stretch", 24, "tf_data", "as_numpy"),
    Case("raw 32", "center_crop", 24, route="as_dataset"),
    Case("raw 32", "pad", 40, "indexed"),
    Case("raw 32", "random_crop", 32),
    Case("raw 32", "random_crop", 32, "tf_data"),
    Case("raw 32", "random_crop", 32, "indexed", "as_dataset"),
    Case("raw 32", "random_crop", 32, "cache"),
    Case("raw 32", "random_crop", 32, "cache", "fit"),
    Case("raw 32", "random_window", 28, dtype="uint8"),
    Case("raw 32", "random_window", 28, "cache", "as_numpy", batch_size=251),
    Case("raw 32", "stretch", 24, "queue"),
    Case("converted 64", None, 64, "fill"),
    Case("converted 64", None, 64, "cache", "as_dataset"),
    Case("converted 64", "stretch", 48),
    Case("converted 64", "center_crop", 48, "indexed", "as_numpy"),
    Case("converted 64", "random_crop", 48, "cache", dtype="uint8"),
    Case("raw 320", "stretch", 224, "indexed"),
    Case("raw 320", "stretch", 96),
    Case("raw 320", "random_window", 224, "tf_data", "as_numpy"),
    Case("gzip 32", "center_crop", 24),
    Case("gzip 32", "random_crop", 32, "cache", "as_dataset"),
    Case("PNG 32", None, 32, "indexed"),
    Case("PNG 32", "random_crop", 32),
    Case("PNG 32", "random_crop", 32, "fill"),
    Case("PNG 320", "pad", 256, "tf_data", "as_dataset"),
    Case("PNG 320", "random_window", 128, "cache", batch_size=17),
    Case("JPEG 64", "stretch", 56),
    Case("JPEG 64", "center_crop", 56, "tf_data"),
    Case("JPEG 64", "random_crop", 56, "indexed"),
    Case("JPEG 256", "random_crop", 224, dtype="uint8"),
    Case("JPEG 256", "random_crop", 224, "indexed", dtype="uint8"),
    Case("JPEG 256", "random_window", 192, route="as_numpy"),
    Case("JPEG 256", "random_crop", 224, "cache", batch_size=61),
    Case("photos", "stretch", 224, "tf_data"),
    Case("photos", "stretch", 224, "queue"),
    Case("photos", "center_crop", 224, "indexed", "as_dataset"),
    Case("photos", "pad", 160, route="as_numpy"),
    Case("photos", "random_crop", 224, route="fit"),
    Case("photos", "random_crop", 224, "cache", "fit", "uint8"),
    Case("photos", "stretch", 224, "cache", "as_numpy"),
    Case("photos", "center_crop", 224, "fill"),
    Case("12 megapixels", "center_crop", 224, "indexed", batch_size=4),
    Case("12 megapixels", "random_crop", 384, "tf_data", batch_size=4),
    Case("12 megapixels", "random_window", 512, "cache", "as_dataset", batch_size=7),
]


def stored(storage: str, folder: Path) -> tuple[str, Layout, int | None]:
    """Write the file if it is not there. Return it, its layout, and the side of raw images."""
    kind, _, number = storage.partition(" ")
    path = folder / f"{storage}.tfrecords"
    if kind == "photos":
        return photo_file(folder), PHOTOS, None
    if storage == "12 megapixels":
        return mosaic_file(folder), PHOTOS, None
    side = int(number)

    def images(change: Callable[[bytes], Any]) -> Iterator[Any]:
        yield from list(map(change, jpegs(500))) * (40 if side <= 64 else 1)

    def square(data: bytes) -> Any:
        return ImageOps.fit(opened(data), (side, side))

    if kind == "JPEG":
        return written(path, images(partial(with_short_side, side=side))), PHOTOS, None
    if kind == "PNG":
        layout = Layout([Encoded("image", (side, side, 3), format="png"), LABEL])
        return written(path, images(lambda data: saved(square(data), "png"))), layout, None
    shape = ("height", "width", 3) if kind == "converted" else (side, side, 3)
    layout = Layout([Raw("image", shape), LABEL])
    pixels = images(lambda data: np.asarray(square(data)))
    return (
        written(path, pixels, layout, compression="GZIP" if kind == "gzip" else None),
        layout,
        side,
    )


def first_epoch(build: Callable[[], Any], seconds: float) -> float:
    """Examples a second, from before the pipeline is built until its cache is full."""
    start = time.perf_counter()
    return sum(len(batch["label"]) for batch in build()) / (time.perf_counter() - start)


def entrants(case: Case, folder: Path) -> dict[str, Any]:
    path, layout, raw_side = stored(case.storage, folder)
    is_cached, size = case.reader in ("cache", "fill"), (case.side, case.side)
    options: dict[str, Any] = {"batch_size": case.batch_size, "shuffle": SHUFFLE}
    options["epochs"] = 1 if case.reader == "fill" else None
    theirs = partial(
        by_hand.resized,
        tf.data.TFRecordDataset(path, "GZIP" if "gzip" in case.storage else None),
        raw_side or ("png" if "PNG" in case.storage else "jpeg"),
        case.mode,
        size,
        dtype=case.dtype,
        cache=is_cached,
        batch_first=case.reader not in ("tf_data", "queue"),
        **options,
    )
    if case.mode:
        options |= {"resize": size, "resize_mode": case.mode}
    options |= {"cache": True} if is_cached else {"reader": case.reader}
    value_range = "uint8" if case.dtype == "uint8" else None
    ours = partial(tfrkit.load, path, layout, value_range=value_range, **options)

    if case.reader == "fill":
        return {"tfrkit": partial(first_epoch, ours), "by hand": partial(first_epoch, theirs)}
    batches, dataset = ours(), theirs()
    if case.route == "fit":
        network = fit.model((*size, 3), [16, 32], 4)
        pairs = (
            batches.as_dataset("image", "label"),
            dataset.map(lambda x: (x["image"], x["label"])),
        )
        return {
            who: partial(fit.steps_per_second, network, x)
            for who, x in zip(("tfrkit", "by hand"), pairs, strict=True)
        }
    if case.route == "as_numpy":
        return {"tfrkit": batches.as_numpy(), "by hand": by_hand.AsNumpy(dataset)}
    return {
        "tfrkit": batches.as_dataset() if case.route == "as_dataset" else batches,
        "by hand": dataset,
    }


def measured(name: str, case: Case, folder: Path) -> Figure:
    rates = take_turns(entrants(case, folder), ROUNDS, SECONDS, case.batch_size)
    ratios = rates["tfrkit"] / rates["by hand"]
    spread = f"({rates['by hand'].median():,.0f}; {ratios.min():.2f} to {ratios.max():.2f})"
    return Figure(f"{name} {spread}", ratios.median(), 0 if case.reader == "queue" else 0.9)


def figures(folder: Path) -> Iterator[Figure]:
    # Each case gets a new process, so that it meets none of the last one's memory or threads.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for case in CASES:
            name = ", ".join(str(part) for part in case if part)
            if re.search(os.environ.get("TFRKIT_CASES", ""), name):
                yield pool.submit(measured, name, case, folder).result()
