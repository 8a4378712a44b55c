"""The architecture and the API are as their pages say."""

import ast
import re

import pytest
from helpers import ROOT

import tfrkit
from tfrkit import cli


def test_imports_point_up_the_table():
    page = (ROOT / "docs" / "contributing.md").read_text("utf-8").partition("| In `tfrkit/`")[2]
    rows = [re.findall(r"`(\w+)`", row) for row in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)]
    level = {name: index for index, row in enumerate(rows) for name in row}
    for path in (ROOT / "tfrkit").rglob("*.py"):
        own = path.relative_to(ROOT / "tfrkit").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if own[:2] != "__" else ():
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("tfrkit"):
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(level[name] <= level[own] for name in used), (path, used)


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
