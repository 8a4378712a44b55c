"""What the benchmarks share. A speed is always compared with another from the same run."""

import io
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

import tfrkit
from tfrkit import layouts, samples
from tfrkit._load.loader.batches import Batches
from tfrkit._load.readers.plan import Plan
from tfrkit.bench.timer import time_run
from tfrkit.layouts.features import Scalar
from tfrkit.layouts.images import Encoded
from tfrkit.layouts.layout import Layout

BATCH_SIZE, SHUFFLE, MEGABYTES = 128, 1000, 50


PHOTOS = Layout([Encoded("image"), Scalar("label", "int64")])


class Figure(NamedTuple):
    what: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        target = f"at least {self.least} " if self.least > -math.inf else ""
        if self.most < math.inf:
            target += f"at most {self.most} "
        verdict = "met" if self.is_met else "MISSED"
        return f"{self.what:70} {self.value:8.2f}  {target:13} {verdict if target else ''}"


def grown(name: str, folder: Path, megabytes: int = MEGABYTES) -> str:
    return str(samples.grow(name, folder / f"{name}-{megabytes}.tfrecords", megabytes))


def take_turns(
    entrants: Mapping[str, Any],
    repeats: int,
    seconds: float,
    batch_size: int = BATCH_SIZE,
) -> pd.DataFrame:
    """Examples a second: a column for each entrant, and a row for each round of turns."""
    rates: dict[str, list[float]] = {name: [] for name in entrants}
    for repeat in range(repeats):
        for name in reversed(list(entrants)) if repeat % 2 else entrants:
            batches = entrants[name]
            if callable(batches):  # It times itself.
                rates[name].append(batches(seconds))
                continue
            burst = batches._burst() if isinstance(batches, Batches) else Plan().parallel_calls
            run = time_run(batches, seconds, lambda _: batch_size, burst or 1)
            rates[name].append(run.examples_per_s)
    return pd.DataFrame(rates)


def jpegs(count: int = 1000) -> list[bytes]:
    """JPEGs of ImageNet's size, from the folder that TFRKIT_PHOTOS names.

    Without it, each is four of the sample photos, side by side in 500×375.
    """
    if folder := os.environ.get("TFRKIT_PHOTOS"):
        files = sorted(x for x in Path(folder).rglob("*") if x.suffix.lower() in (".jpg", ".jpeg"))
        return [file.read_bytes() for file in files[:count]]
    source = tfrkit.load(samples.path("domain_a"), layouts.domain(250, 250), batch_size=42)
    tiles = np.rint(127.5 * (next(iter(source))["image"].numpy() + 1)).astype(np.uint8)
    fours = np.random.default_rng(0).integers(len(tiles), size=(count, 2, 2))
    images = (np.vstack([np.hstack(list(tiles[row])) for row in four])[:375] for four in fours)
    return [saved(Image.fromarray(image)) for image in images]


def opened(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data)).convert("RGB")


def saved(picture: Image.Image, format: str = "jpeg") -> bytes:
    picture.save(data := io.BytesIO(), format, quality=90)
    return data.getvalue()


def with_short_side(data: bytes, side: int) -> bytes:
    return saved(ImageOps.cover(opened(data), (side, side)))


def mosaics(count: int) -> Iterator[bytes]:
    """JPEGs of 12 megapixels, each of 64 photos. They have more detail than a camera's."""
    tiles = [np.asarray(ImageOps.fit(opened(data), (500, 375))) for data in jpegs(256)]
    for grid in np.random.default_rng(0).integers(len(tiles), size=(count, 8, 8)):
        rows = [np.hstack([tiles[number] for number in row]) for row in grid]
        yield saved(Image.fromarray(np.vstack(rows)))


def written(path: Path, images: Iterable[Any], layout: Layout = PHOTOS, **options: Any) -> str:
    if not path.exists():
        examples = ({"image": image, "label": n % 10} for n, image in enumerate(images))
        tfrkit.write(path, layout, examples, progress=False, **options)
    return str(path)


def photo_file(folder: Path) -> str:
    return written(folder / "jpegs.tfrecords", jpegs())


def mosaic_file(folder: Path) -> str:
    return written(folder / "mosaics.tfrecords", mosaics(16))


@contextmanager
def peer(*arguments: str) -> Iterator[Callable[[float], float]]:
    """Another library's pipeline, idle in its own process until it is timed for some seconds."""
    python = Path(sys.prefix, "ffcv" if arguments[0] == "ffcv" else "peers", "bin", "python")
    command = [str(python), str(Path(__file__).with_name("peer_process.py")), *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as process:
        assert process.stdout
        answers = process.stdout

        def examples_per_s(seconds: float) -> float:
            print(seconds, file=process.stdin)
            return float(answers.readline())

        answers.readline()
        yield examples_per_s


def loader(name: str, path: str) -> Callable[..., Batches]:
    return partial(tfrkit.load, path, samples.layout(name), batch_size=BATCH_SIZE, shuffle=SHUFFLE)


def speed_ratio(
    name: str, rates: pd.DataFrame, one: str, other: str, least: float = -math.inf
) -> Figure:
    """Divided within each round, so that a slow minute of the machine cancels out."""
    return Figure(f"{name}: {one} / {other}", (rates[one] / rates[other]).median(), least)


def print_rates(name: str, rates: pd.DataFrame) -> None:
    print(f"{name}:", ", ".join(f"{who} {rates[who].median():,.0f}" for who in rates), flush=True)


def numbers_from(program: str, *arguments: object) -> np.ndarray:
    """What a Python program prints, in a process of its own."""
    output = subprocess.check_output([sys.executable, "-c", program, *map(str, arguments)])
    return np.array(output.splitlines()[-1].split(), float)
