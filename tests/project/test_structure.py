"""The architecture and the API are as their pages say."""

import ast
import re
from collections import Counter

import pytest
from helpers import ROOT, run_python

import tfrkit
from tfrkit import cli


def test_the_top_level_is_small_and_no_two_files_share_a_name():
    assert len(list((ROOT / "tfrkit").glob("*.py"))) <= 12
    names = Counter(path.name for path in (ROOT / "tfrkit").rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]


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


@pytest.mark.parametrize("name", ["queue_runners", "tf_data", "batch_first", "indexed"])
def test_a_reader_is_short_and_explains_each_helper_that_it_calls(name):
    """It may call its own file, the public decoders, and what its comments explain."""
    source = (ROOT / "tfrkit" / "readers" / f"{name}.py").read_text("utf-8")
    tree = ast.parse(source)
    imported = {
        alias.name
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("tfrkit")
        if node.module != "tfrkit.decode"
        for alias in node.names
    }
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    calls = [node for x in functions for node in ast.walk(x) if isinstance(node, ast.Call)]
    helpers = {call.func.id for call in calls if isinstance(call.func, ast.Name)} & imported
    comments = " ".join(re.findall(r"# .*", source))
    assert [helper for helper in helpers if helper not in comments] == []
    assert max(x.end_lineno - x.lineno for x in functions) < 45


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
