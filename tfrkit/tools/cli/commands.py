"""A function for each command. Each imports what it needs, so that --help answers at once."""

import json
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import tfrkit
from tfrkit._util.atomic_save import save_together
from tfrkit._util.errors import Error, counted, printable, warn

if TYPE_CHECKING:
    from tfrkit._load.source import OpenSource


def lab(options: Namespace) -> int:
    from tfrkit._util.environment import widgets_command, widgets_fit_jupyterlab
    from tfrkit.tools.workshop.jupyter_lab import launch, prepare

    lessons = prepare(options.dir)
    if not widgets_fit_jupyterlab():
        warn(f"JupyterLab cannot draw the widgets of this ipywidgets. Run: {widgets_command()}")
    print(f"Opening JupyterLab on {printable(str(lessons))}")
    return launch(lessons, options.rest)


def doctor(options: Namespace) -> int:
    from tfrkit.tools.workshop.doctor import examine, line

    failures = 0
    for finding in examine():
        print(line(finding), flush=True)
        if finding.state == "FAIL":
            failures += 1
    print(f"\n{counted(failures, 'problem')} to fix." if failures else "\nReady. Run: tfrkit lab")
    return 1 if failures else 0


def exercises(options: Namespace) -> None:
    from tfrkit.exercises.catalogue import named
    from tfrkit.exercises.history import CORRECT, standing

    rows = standing()
    if options.json:
        print(json.dumps(rows, indent=1))
        return
    for row in rows:
        core = "core" if named(row["name"]).core else ""
        print(f"{row['lesson']:02}  {row['name']:18} {core:4}  {row['title']:37} {row['status']}")
    print(f"\n{sum(row['status'] == CORRECT for row in rows)} of {len(rows)} are correct.")


def export(options: Namespace) -> None:
    print(f"Send your instructor {printable(str(tfrkit.exercises.export(options.name)))}")


def pack(options: Namespace) -> None:
    from tfrkit.tools.workshop import packs

    written = packs.pack(folder := options.dir.expanduser(), options.solved)
    print(f"Wrote {counted(written, 'file')} to {printable(str(folder))}.")
    print("The lessons are the published ones, without any changes that were made here.")


def merge(options: Namespace) -> None:
    from tfrkit.views.canvas import rendered

    group, out = tfrkit.exercises.merge(options.folder), options.out.expanduser()
    print(group)
    _require_writable(out)
    plots = {out / f"{name}.png": rendered(figure) for name, figure in group.figures().items()}
    save_together(plots)
    for path in plots:
        print(f"Wrote {printable(str(path))}")


def inspect(options: Namespace) -> int:
    report = tfrkit.inspect(options.source, options.layout)
    if options.code:
        print(report.code(resize=options.resize), end="")
        if not report.sound:
            print("tfrkit: the files have errors; leave out --code to see them", file=sys.stderr)
    else:
        print(json.dumps(report.as_dict(), indent=1) if options.json else report)
    return 0 if report.sound else 1


def repair(options: Namespace) -> None:
    print(tfrkit.repair(options.source, options.out))


def convert(options: Namespace) -> None:
    names = ("kind", "resize", "shards", "compression", "classes", "labels", "columns")
    settings = {name: getattr(options, name) for name in (*names, "short_side", "skip_unusable")}
    print(tfrkit.convert(options.folder, options.out, **settings))


def show(options: Namespace) -> None:
    from tfrkit._inference import Ambiguous
    from tfrkit._records.paths import find_files
    from tfrkit.tools.cli import preview
    from tfrkit.views.canvas import stacked

    out: Path = options.out
    if out.exists() and any(map(out.samefile, find_files(options.source))):
        cause = "the image would replace the records that it shows."
        raise Error(cause, cure="Change --out.", path=out)
    try:
        shards, layout, _ = _open(options)
    except Ambiguous as error:
        if error.inference.candidates:
            preview.guesses(error, options.count).savefig(out)
            raise error.updated(cure=f"{error.cure} They are in {out}.") from None
        # No layout reads lists of images, but they can be drawn.
        figures = list(preview.further_figures(error.shards, options.layout, options.count))
        if not figures:
            raise
    else:
        figures = list(preview.further_figures(shards, options.layout, options.count))
        try:
            figures.insert(0, preview.examples(shards, layout, options.count))
        except Error as error:
            if figures:
                stacked(figures).savefig(out)
                error.updated(cure=f"{error.cure} What could be drawn is in {out}.")
            raise
    stacked(figures).savefig(out)
    print(f"Wrote {printable(str(out))}")


def bench(options: Namespace) -> None:
    source = _open(options, one_size=True) if options.source else None
    if source and options.resize_mode:
        source = source._replace(layout=source.layout.with_resize_mode(options.resize_mode))
    _require_writable(out := options.out.expanduser())
    from tfrkit.tools.cli.bench_report import write_report

    write_report(out, source, options)


def _open(options: Namespace, one_size: bool = False) -> "OpenSource":
    from tfrkit._load.source import open_source

    arguments = options.source, options.layout, options.resize
    source = open_source(*arguments, skip_damaged=options.skip_damaged, one_size=one_size)
    print(f"Layout: {source.layout.name}")
    return source


def _require_writable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = f"results cannot be written here ({error.strerror})."
        raise Error(cause, cure="Change --out.", path=folder) from None
