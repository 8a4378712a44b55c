"""The architecture and the API are as their pages say."""

import re

import pytest
from helpers import ROOT, run_python

import tfrkit
from tfrkit.tools import cli


@pytest.mark.slow
def test_loading_and_benchmarking_import_no_tools():
    done = run_python("""
        import sys, tfrkit
        def folders():
            print(*{name.split(".")[1] for name in sys.modules if name.startswith("tfrkit.")})
        path, layout = tfrkit.samples.path("mnist"), tfrkit.layouts.mnist()
        for reader in ("queue", "tf_data", "batch_first", "indexed"):
            next(iter(tfrkit.load(path, layout, reader=reader)))
        folders()
        tfrkit.benchmark(path, readers=["indexed"], repeats=1, seconds=0.01)
        folders()
    """)
    assert done.returncode == 0, done.stderr
    by_load, by_benchmark = (set(line.split()) for line in done.stdout.splitlines())
    assert "_load" in by_load and "bench" in by_benchmark
    assert not by_load & {"_graphs", "_inference", "_results", "bench", "views"}
    assert not by_benchmark & {"exercises", "tools", "views", "widgets"}


def test_the_api_page_has_every_public_name_and_command(capsys):
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in tfrkit.__all__:
        (row,) = re.findall(rf"^\| [^|]*`{name}`.*", page, re.MULTILINE)
        if "| Module" in page[: page.index(row)]:
            assert set(re.findall(r"`(\w+)`", row)[1:]) == set(getattr(tfrkit, name).__all__)
    with pytest.raises(SystemExit):
        cli.main(["--help"])
    commands = re.search(r"\{(.*?)\}", capsys.readouterr().out)[1].split(",")
    assert set(commands) == set(re.findall(r"`tfrkit (\w+)`", page))
