"""Time `tfrkit inspect` and its refusals as whole commands, on Linux."""

import gzip
import os
import resource
import statistics
import struct
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness import Figure, numbers_from

from tfrkit import layouts, samples, write
from tfrkit._records.example import Stored, parse, serialize
from tfrkit._records.framing import checksum, frame
from tfrkit._records.shards import open_shards

REPEATS, CAP = 5, 2**28
INSPECT = [sys.executable, "-m", "tfrkit", "inspect"]
LOOP = [
    sys.executable,
    "-c",
    "import sys, tensorflow as tf; print(sum(1 for _ in tf.data.TFRecordDataset(sys.argv[1])))",
]
# A child's peak starts at its parent's size, so the command reports its own.
PEAK = (
    "import re, sys, tfrkit.tools.cli; tfrkit.tools.cli.main(['inspect', sys.argv[1]]);"
    "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
)


def run(command: list[str], path: Path, words: str, cap: int | None = None) -> float:
    start = time.perf_counter()
    done = subprocess.run(
        [*command, path],
        capture_output=True,
        text=True,
        env={k: v for k, v in os.environ.items() if not k.startswith("TF_")},
        preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))) if cap else None,
    )
    if words not in done.stdout:
        raise SystemExit(f"Expected {words!r} in:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def megabytes(path: Path) -> float:
    return numbers_from(PEAK, path)[0] / 1024


def bombs() -> dict[str, tuple[bytes, str]]:
    length = struct.pack("<Q", 2**30)
    header = b"IHDR" + struct.pack(">II5B", 30_000, 30_000, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))
    zeros = gzip.compress(bytes(2**24))
    return {
        "a record of 1 GiB": (
            gzip.compress(length + struct.pack("<I", checksum(length))) + 64 * zeros,
            "RECORD_BYTES",
        ),
        "a PNG of 30,000×30,000": (frame(serialize({"image": Stored("string", [png])})), "PIXELS"),
        "GZIP of 17 GB of zeros": (1000 * zeros, "EXPANSION"),
        "GZIP of 65 million records": (1000 * gzip.compress(frame(b"") * 2**16), "EXPANSION"),
    }


def figures(folder: Path) -> Iterator[Figure]:
    digits, small, large, png = samples.path("mnist"), folder / "1", folder / "10", folder / "png"
    small.write_bytes(15 * digits.read_bytes())
    large.write_bytes(10 * small.read_bytes())
    records = map(parse, open_shards(small)[0].payloads())
    pixels = (np.frombuffer(record["image"].values[0], np.uint8) for record in records)
    layout = layouts.Layout([layouts.Encoded("image", (28, 28, 1), format="png")])
    write(png, layout, ({"image": x.reshape(28, 28)} for x in pixels))
    cases = {
        "inspect": (INSPECT, small, "60,000 records"),
        "loop": (LOOP, small, "60000"),
        "ten times": (INSPECT, large, "600,000 records"),
        "as PNG": (INSPECT, png, "60,000 records"),
    }
    rounds = [{name: run(*case) for name, case in cases.items()} for _ in range(REPEATS)]
    for name in cases:
        print(f"{name}: {statistics.median(x[name] for x in rounds):.2f} s")

    def ratio(a: str, b: str) -> float:
        return statistics.median(times[a] / times[b] for times in rounds)

    print(f"memory: {(memory := megabytes(small)):.0f} MB")
    yield from [
        Figure("inspect over the loop, 60,000 digits", ratio("inspect", "loop"), most=0.25),
        Figure("the same digits as PNGs, each decoded", ratio("as PNG", "loop")),
        Figure("time at ten times the size", ratio("ten times", "inspect"), most=11),
        Figure("memory at ten times the size", megabytes(large) / memory, most=1.1),
    ]
    # With splits, each image's hash is kept.
    for source in (small, large):
        (splits := folder / f"splits-{source.name}").mkdir()
        os.link(source, splits / "train")
        os.link(source, splits / "test")
    more = megabytes(folder / "splits-10") - megabytes(folder / "splits-1")
    yield Figure("bytes for each record, with two splits", 2**20 * more / 1_080_000, most=50)
    for name, (content, limit) in bombs().items():
        small.write_bytes(content)
        times = [run(INSPECT, small, f"TFRKIT_MAX_{limit}", CAP) for _ in range(REPEATS)]
        yield Figure(f"seconds to refuse {name}", statistics.median(times), most=1)
