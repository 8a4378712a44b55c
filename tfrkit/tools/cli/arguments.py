"""The commands and their flags."""

import argparse
import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import tfrkit

_MOST_SHOWN = 128
_SOURCE = "files, a glob or a folder"


def parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    # JupyterLab's options may take values, so all from the first option on is passed to it.
    cut = len(words)
    if words[:1] == ["lab"] and not {"-h", "--help"} & set(words):
        cut = next((index for index, word in enumerate(words) if word.startswith("-")), cut)
    options = parser.parse_args(words[:cut])
    options.rest = [word for word in words[cut:] if word != "--"]
    if options.command == "bench" and not options.source:
        for name in ("layout", "resize", "resize_mode", "batch_size", "skip_damaged"):
            if getattr(options, name):
                parser.error(f"--{name.replace('_', '-')} is for a SOURCE, not for the samples")
    if options.command == "inspect" and options.resize and not options.code:
        parser.error("--resize is for --code")
    return options


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tfrkit", description=str(tfrkit.__doc__).split("\n")[0])
    parser.add_argument("--version", action="version", version=f"tfrkit {tfrkit.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    epilog = "Options after DIR go to JupyterLab, as in: tfrkit lab --no-browser --port 8899"
    lab = commands.add_parser("lab", help="open the notebooks in JupyterLab", epilog=epilog)
    default = "default: a checkout's own notebooks, or else ./tfrkit-notebooks"
    about = f"copy the notebooks here, keeping any that exist ({default})"
    lab.add_argument("dir", nargs="?", type=Path, metavar="DIR", help=about)

    commands.add_parser("doctor", help="check this machine's set-up")

    exercises = commands.add_parser("exercises", help="list the exercises, with your progress")
    exercises.add_argument("--json", action="store_true", help="print a list of objects")

    export = commands.add_parser("export", help="save your progress and a short benchmark")
    export.add_argument("name", nargs="?", default="", metavar="NAME", help="your name (optional)")

    pack = commands.add_parser("pack", help="write the notebooks, handouts and a wheel for a class")
    pack.add_argument("dir", type=Path, metavar="DIR", help="a new folder")
    pack.add_argument("--solved", action="store_true", help="add solutions and a teaching guide")

    merge = commands.add_parser("merge", help="plot a folder of learners' exports")
    merge.add_argument("folder", metavar="FOLDER")
    merge.add_argument("--out", required=True, type=Path, metavar="DIR", help="for the plots")

    _add_file_commands(commands)
    return parser


def _add_file_commands(commands: Any) -> None:
    epilog = "Exit status: 0 if valid, 1 if damaged or not a TFRecord, 2 for bad usage."
    inspect = commands.add_parser("inspect", help="describe and check files", epilog=epilog)
    inspect.add_argument("source", nargs="+", metavar="SOURCE", help=_SOURCE)
    add = inspect.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print the report as JSON")
    add("--code", action="store_true", help="print a plain TensorFlow pipeline for the files")

    show = commands.add_parser(
        "show",
        help="draw some examples, and any with a problem",
        description="Draws some examples, and up to eight records with a problem. A class grid or "
        "a histogram uses 128 records. The exit status is 1 if the images' shape is a guess.",
    )
    add = show.add_argument
    add("source", nargs="+", metavar="SOURCE", help=_SOURCE)
    add("-o", "--out", required=True, type=_image_file, metavar="FILE.png", help="or .pdf, .svg")
    add("--count", type=_count, default=6, help="examples in all, or per class (default: 6)")

    bench = commands.add_parser("bench", help="benchmark the readers")
    add = bench.add_argument
    add("source", nargs="*", metavar="SOURCE", help=f"{_SOURCE} (default: the samples)")
    about = "for the report throughput.md, its plots and tables (default: %(default)s)"
    add("--out", default="tfrkit-output/bench", type=Path, metavar="DIR", help=about)
    add("--quick", action="store_true", help="fewer and shorter runs")
    add("--explain", action="store_true", help="add stage times, sweeps and a memory-copy test")
    add("--feed", action="store_true", help="also time how long a model waits for input")
    about = (
        "also find the cores that an accelerator of N examples a second needs, such as 1786, what "
        "to change, and how busy an emulated one stays; may be repeated"
    )
    add("--accelerator", action="append", type=_speed, metavar="N", help=about)
    modes = ("stretch", "center_crop", "pad", "random_crop")
    add("--resize-mode", choices=modes, help="how images reach the size of --resize")
    add(
        "--batch-size",
        type=_batch_size,
        metavar="N",
        help="default: 128, or fewer for large photos",
    )
    add("--device", action="append", help="such as GPU; may be repeated (default: all present)")
    add("--megabytes", type=float, metavar="N", help="use a copy of the data repeated to N MB")

    repair = commands.add_parser("repair", help="copy the intact records of a damaged file")
    repair.add_argument("source", nargs="+", metavar="SOURCE", help=_SOURCE)

    convert = commands.add_parser("convert", help="write images as records")
    about = "a CSV file with the columns image, label (or mask, or target) and split; or a folder"
    convert.add_argument("folder", metavar="TABLE_OR_FOLDER", help=about)
    about = "what a folder holds, where its shape does not say"
    convert.add_argument("--kind", choices=("classes", "pairs", "domain"), help=about)
    about = "for a folder: a table with each image's file name and label"
    convert.add_argument("--labels", metavar="FILE.csv", help=about)
    about = "the table's two columns, by title or by number from 1, such as id,breed"
    convert.add_argument("--columns", type=_names, metavar="NAMES,LABELS", help=about)
    about = "the classes in the order of their labels, such as cat,dog (default: sorted)"
    convert.add_argument("--classes", type=_names, metavar="A,B,...", help=about)
    about = "shrink images in proportion, to N pixels on their shorter side"
    convert.add_argument("--short-side", type=int, metavar="N", help=about)
    about = "leave out the images that cannot be written, and list them"
    convert.add_argument("--skip-unusable", action="store_true", help=about)
    convert.add_argument("--shards", type=int, default=1, metavar="N", help="files to write")
    convert.add_argument("--compression", type=str.upper, choices=("GZIP", "ZLIB"))

    for command in (repair, convert):
        command.add_argument("-o", "--out", required=True, metavar="FILE", help="a new file")
    for command in (inspect, show, bench):
        command.add_argument(
            "--layout",
            help="a guess that tfrkit offered, such as 28x28x1; or mnist, "
            '"super_resolution(96, 96, 4)" or "Layout([...])" (default: inferred)',
        )
    for command in (inspect, show, bench, convert):
        command.add_argument("--resize", type=_size, metavar="HxW", help="such as 224x224")
    for command in (show, bench):
        command.add_argument(
            "--skip-damaged", action="store_true", help="skip damaged records, and count them"
        )


def _image_file(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .pdf or .svg")
    return Path(text).expanduser()


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_SHOWN):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {_MOST_SHOWN}")
    return int(text)


def _batch_size(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _speed(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(
        f"{text!r} is not a number of examples per second, without separators, such as 1786"
    )


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{0,4})(?:[xX×]([1-9]\d{0,4}))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a height and width, such as 224x224")
    return int(match[1]), int(match[2] or match[1])
