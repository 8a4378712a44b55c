"""Feed the kit's own parsers damaged input: `make fuzz ARGS="--minutes 10"`.

Each case must end in a result or a `tfrkit.Error`, within two seconds. A seed repeats a case.
"""

import argparse
import gzip
import io
import json
import random
import tempfile
import time
import traceback
import warnings
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import tfrkit
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import Index
from tfrkit._load.source import open_source
from tfrkit._records.anatomy import spans
from tfrkit._records.example import Stored, parse, serialize
from tfrkit._records.framing import frame
from tfrkit._records.tensor_proto import serialize_tensor
from tfrkit.layouts import text_form

KEYS = ["image", "image/encoded", "mask", "label", "height", "width", "depth", "shape", "size"]
KEYS += ["dtype", "objects/bbox", "boxes", "x", "", "shape[0]", "image/height", "image/width", "{}"]
KEYS += [f"image/object/bbox/{corner}" for corner in ("ymin", "xmin", "ymax", "xmax", "label")]
TEXTS = ["8x8x3", "image=HxWx1:float32,mask=4x16", "uint16:channels_first", "labelled(8, 8, 3)"]
TEXTS += [
    'Layout([Raw("image", ("height", "shape[1]", 3)), Values("x", 2, pad=0), Boxes("boxes")])'
]


def _pictures() -> list[bytes]:
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    found = [pixels.tobytes(), pixels[..., 0].tobytes(), pixels.astype(np.float32).tobytes()]
    found += map(serialize_tensor, (pixels, pixels[..., 0] > 9, pixels.T.astype(np.float16)))
    for format, mode in [
        ("jpeg", "RGB"),
        ("jpeg", "CMYK"),
        ("png", "P"),
        ("png", "RGBA"),
        ("png", "L"),
        ("gif", "P"),
        ("bmp", "RGB"),
        ("webp", "RGB"),
    ]:
        Image.fromarray(pixels).convert(mode).save(file := io.BytesIO(), format, exif=exif)
        found.append(file.getvalue())
    return found


PICTURES = _pictures()


def mutated(dice: random.Random, data: bytes) -> bytes:
    for _ in range(dice.choice((1, 1, 2, 5))):
        at = dice.randint(0, min(len(data), dice.choice((40, len(data)))))
        new = dice.choice((b"", b"\0", b"\xff" * 4, b"\x7f", dice.randbytes(1), data[at // 2 : at]))
        data = data[:at] + new + data[at + dice.choice((0, len(new), len(new), 9, len(data))) :]
    return data


def value(dice: random.Random) -> Stored:
    count = dice.choice((1, 1, 1, 1, 0, 2, 3, 4, 64, 192))
    kind = dice.choice(("string", "string", "int64", "int64", "float32"))
    choices: list[Any] = {
        "string": [*PICTURES, b"", b"float32", b"\xff\x1b<b>"],
        "int64": [8, 8, 8, 8, 3, 1, 0, -1, 2**63 - 1, -(2**63)],
        "float32": [0.5, 0.5, 0.5, 1, 8, 1e38, float("nan"), -float("inf")],
    }[kind]  # type: ignore[assignment]
    return Stored(kind, [dice.choice(choices)] * min(count, 2 if kind == "string" else count))


def payloads(dice: random.Random) -> list[bytes]:
    usual = {key: value(dice) for key in dice.sample(KEYS, dice.randint(1, 6))}
    if dice.random() < 0.6:
        usual["image"] = Stored("string", [dice.choice(PICTURES)])
    if dice.random() < 0.4:
        usual |= dict.fromkeys(("height", "width"), Stored("int64", [8]))
    found = []
    for _ in range(dice.choice((1, 2, 5, 5, 70))):
        record, harm = dict(usual), dice.random()
        key = dice.choice(list(record))
        if harm < 0.1:
            record[dice.choice(KEYS)] = value(dice)
        elif harm < 0.15:
            del record[key]
        elif harm < 0.4 and record[key].dtype == "string":
            record[key] = Stored("string", [mutated(dice, x) for x in record[key].values])
        found.append(mutated(dice, serialize(record)) if harm > 0.9 else serialize(record))
    return found


def case(seed: int, folder: Path) -> None:
    dice, path, copy = random.Random(seed), folder / "file", folder / "copy"
    records = payloads(dice)
    packers: tuple[Callable[[bytes], bytes], ...] = (
        bytes,
        bytes,
        bytes,
        gzip.compress,
        zlib.compress,
    )
    content = dice.choice(packers)(b"".join(map(frame, records)))
    path.write_bytes(content if dice.random() < 0.75 else mutated(dice, content))
    copy.unlink(missing_ok=True)
    spans(frame(records[0]))
    report = tfrkit.inspect(path, progress=False)
    json.dumps(report.as_dict(), allow_nan=False), str(report), report._repr_html_()
    with suppress(tfrkit.Error):
        assert tfrkit.repair(path, copy, progress=False).kept == report.records
    for candidate in report.candidates[:2]:
        assert tfrkit.inspect(path, candidate, progress=False).layout
    with suppress(tfrkit.Error):
        text = dice.choice(TEXTS)
        text = text if dice.random() < 0.5 else mutated(dice, text.encode()).decode("latin-1")
        str(tfrkit.inspect(path, text, progress=False))
    if report.layout:
        compile(report.code(), "generated", "exec")
        text = text_form.to_text(report.layout)
        assert text_form.to_text(text_form.from_text(text)) == text
    with suppress(tfrkit.Error):  # The index's own parser must agree with protobuf's.
        shards, layout, _ = open_source(path)
        gather = Gatherer(index := Index(shards, layout))
        for number, payload in enumerate(shards[0].payloads()):
            found, expected = gather.record(number), parse(payload)
            for key in index.layout.stored.keys() & expected.keys():
                assert repr(list(found[key].values)) == repr(list(expected[key].values))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0, help="the first case's")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("error", RuntimeWarning)
    findings: Counter[str] = Counter()
    seed, end = options.seed, time.monotonic() + 60 * options.minutes
    with tempfile.TemporaryDirectory() as folder:
        while (start := time.monotonic()) < end:
            try:
                case(seed, Path(folder))
                assert time.monotonic() - start < 2, "slow"
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [x for x in frames if "site-packages" not in x.filename][-1]
                kind = f"{type(error).__name__} in {Path(ours.filename).name}:{ours.lineno}"
                if not findings[kind]:
                    print(f"seed {seed}: {kind}: {error!s:.200}", flush=True)
                findings[kind] += 1
            seed += 1
    print(f"{seed - options.seed:,} cases, {findings.total():,} failed")
    return 1 if findings else 0


if __name__ == "__main__":
    raise SystemExit(main())
