"""The architecture and the API are as their pages say."""

import re

import pytest
from helpers import ROOT, run_python

import tfrkit
from tfrkit.tools import cli


@pytest.mark.slow
def test_load_with_a_layout_imports_no_tools():
    done = run_python("""
        import sys, tfrkit
        path, layout = tfrkit.samples.path("mnist"), tfrkit.layouts.mnist()
        for reader in ("queue", "tf_data", "batch_first", "indexed"):
            next(iter(tfrkit.load(path, layout, reader=reader)))
        print(*{name.split(".")[1] for name in sys.modules if name.startswith("tfrkit.")})
    """)
    imported = set(done.stdout.split())
    assert "loader" in imported, done.stderr
    assert not imported & {"inspection", "inference", "conversion", "bench", "views", "results"}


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
