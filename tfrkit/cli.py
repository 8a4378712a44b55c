"""The `tfrkit` command: arguments in, one library call, text out."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import tfrkit
from tfrkit import lab
from tfrkit.errors import Error, printable

if TYPE_CHECKING:
    from tfrkit.features import Layout
    from tfrkit.records.shards import Shard

_QUICK = {"repeats": 3, "seconds": 0.2}
_MOST_SHOWN = 128


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 0 on success, 1 for a fault of a file or layout, 2 for bad usage."""
    parser = _parser()
    words = list(sys.argv[1:] if arguments is None else arguments)
    # JupyterLab's options may take values, so all from the first option on is passed to it.
    cut = len(words)
    if words[:1] == ["lab"] and not {"-h", "--help"} & set(words):
        cut = next((index for index, word in enumerate(words) if word.startswith("-")), cut)
    options = parser.parse_args(words[:cut])
    try:
        if options.command == "lab":
            folder = lab.prepare(options.dir)
            print(f"Opening JupyterLab on {printable(str(folder))}")
            return lab.launch(folder, [word for word in words[cut:] if word != "--"])
        if options.layout and not options.source:
            parser.error("--layout describes a SOURCE; the samples have their own")
        (_show if options.command == "show" else _bench)(options)
    except Error as error:
        print(f"tfrkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tfrkit: interrupted", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tfrkit", description=str(tfrkit.__doc__).split("\n")[0])
    parser.add_argument("--version", action="version", version=f"tfrkit {tfrkit.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    opener = commands.add_parser(
        "lab",
        help="open the notebooks in JupyterLab",
        epilog="Options after DIR go to JupyterLab, as in: tfrkit lab --no-browser --port 8899",
    )
    opener.add_argument(
        "dir",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="copy the notebooks here, keeping any that exist (default: a checkout's own "
        "notebooks, or else ./tfrkit-notebooks)",
    )

    bench = commands.add_parser("bench", help="race the readers")
    bench.add_argument(
        "source",
        nargs="*",
        metavar="SOURCE",
        help="files, a glob or a folder (default: the samples)",
    )
    bench.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="for results.csv and throughput.png"
    )
    bench.add_argument("--quick", action="store_true", help="fewer and shorter runs")
    bench.add_argument(
        "--explain", action="store_true", help="add the machine's limit, stage times and sweeps"
    )
    bench.add_argument(
        "--feed", action="store_true", help="also train a small model, and time its waits"
    )
    bench.add_argument(
        "--device", action="append", help="such as GPU; may be repeated (default: all present)"
    )
    bench.add_argument(
        "--megabytes", type=float, metavar="N", help="first grow the data to this size, in a copy"
    )

    show = commands.add_parser("show", help="draw the first examples")
    show.add_argument("source", nargs="+", metavar="SOURCE", help="files, a glob or a folder")
    show.add_argument(
        "-o", "--out", required=True, type=_picture_file, metavar="FILE.png", help="or .pdf, .svg"
    )
    show.add_argument(
        "--count", type=_count, default=6, help="examples to draw, or of each class (default: 6)"
    )

    for command in (bench, show):
        command.add_argument(
            "--layout",
            help='such as mnist or "super_resolution(96, 96, scale=4)" (default: the named layout '
            "that fits the first record)",
        )
    return parser


def _picture_file(text: str) -> Path:
    if Path(text).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .png, .pdf or .svg")
    return Path(text).expanduser()


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MOST_SHOWN):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {_MOST_SHOWN}")
    return int(text)


def _open(options: argparse.Namespace) -> tuple[list["Shard"], "Layout"]:
    # Imported here, and TensorFlow later, so that --help and a mistyped path answer at once.
    from tfrkit import named
    from tfrkit.records.shards import open_shards

    layout = named.from_text(options.layout) if options.layout else None
    shards = open_shards(options.source)
    layout = layout or named.from_file(shards[0])
    print(f"Layout: {layout.name}")
    return shards, layout


def _show(options: argparse.Namespace) -> None:
    shards, layout = _open(options)
    out: Path = options.out
    if out.exists() and any(out.samefile(shard.path) for shard in shards):
        raise Error(f"{out}: the picture would replace the records that it shows. Change --out.")
    _make_folder(out.parent)

    from tfrkit.preview import first_examples

    figure = first_examples(shards, layout, options.count)
    try:
        figure.savefig(out)
    except OSError as error:
        raise _unwritable(out, error) from None
    print(f"Wrote {printable(str(out))}")


def _bench(options: argparse.Namespace) -> None:
    shards, layout = _open(options) if options.source else ([], None)
    out = options.out.expanduser()
    _make_folder(out)

    from tfrkit.report import write_report

    try:
        write_report(
            out,
            [shard.path for shard in shards],
            layout,
            effort=_QUICK if options.quick else {},
            megabytes=options.megabytes,
            devices=options.device,
            explain=options.explain,
            feed=options.feed,
        )
    except OSError as error:
        raise _unwritable(out, error) from None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise _unwritable(folder, error) from None


def _unwritable(path: Path, error: OSError) -> Error:
    return Error(f"{path}: results cannot be written here ({error.strerror}). Change --out.")
