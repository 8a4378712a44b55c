"""`tfrkit lab` on a folder that already holds lessons."""

import json

import nbformat
import pytest

from tfrkit._util import shipped
from tfrkit.tools import cli
from tfrkit.tools.workshop import jupyter_lab

NOT_LESSONS = [
    *(b"", b"\xff\xfe{", b'{"cells": [', b"[" * 100_000, b"[]", b"null"),
    b'{"metadata": {"tfrkit": 2}, "cells": 3}',
    b'{"metadata": {}, "cells": [{"source": ["import numpy"]}]}',
]


def contents(folder, pattern="*.ipynb"):
    return {x.relative_to(folder): x.read_bytes() for x in folder.glob(pattern) if x.is_file()}


@pytest.fixture
def run_lab(tmp_path, monkeypatch, capsys):
    """Runs `tfrkit lab` on a folder. Gives what it printed, and the notebook that it opens."""
    commands = []
    monkeypatch.setattr(jupyter_lab.os, "execv", lambda *_: None)
    monkeypatch.setattr(jupyter_lab.subprocess, "call", commands.append)

    def run(folder=tmp_path):
        assert cli.main(["lab", str(folder)]) == 0
        assert f"--ServerApp.root_dir={folder}" in commands[-1]
        (address,) = (word for word in commands[-1] if "default_url" in word)
        return capsys.readouterr().out, address.partition("/lab/tree/")[2]

    return run


@pytest.mark.parametrize("metadata", [{}, {"tfrkit": {"edition": 3}}])
def test_a_lesson_of_another_edition_is_kept_and_named(metadata, tmp_path, run_lab):
    cells = [nbformat.v4.new_markdown_cell("My notes. tfrkit lessons, edition 3.")]
    old = tmp_path / "04_order_matters.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), old)
    before = contents(tmp_path)
    said, _ = run_lab()
    assert f'another edition, or damaged: "{old.name}". ' in said and "a new folder" in said
    assert contents(tmp_path) == contents(shipped.NOTEBOOKS) | before
    assert "kept" not in run_lab(tmp_path / "new")[0]
    assert contents(tmp_path / "new") == contents(shipped.NOTEBOOKS)


@pytest.mark.parametrize("content", NOT_LESSONS, ids=range(len(NOT_LESSONS)))
def test_a_damaged_or_foreign_notebook_is_kept_and_does_not_stop_lab(content, tmp_path, run_lab):
    for name in ("00_start.ipynb", "01_mine.ipynb"):
        (tmp_path / name).write_bytes(content)
    said, opened = run_lab()
    assert 'or damaged: "00_start.ipynb". ' in said
    assert opened == "00_start.ipynb" and (tmp_path / opened).read_bytes() == content
    assert len(contents(tmp_path)) == len(shipped.lessons()) + 1


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_current_lessons_that_were_edited_get_no_notice(keeps_metadata, tmp_path, run_lab):
    first = run_lab()
    for path in tmp_path.iterdir():
        notebook = json.loads(path.read_bytes())
        notebook["cells"].append(nbformat.v4.new_code_cell("mine = 1"))
        if not keeps_metadata:
            del notebook["metadata"]["tfrkit"]
        path.write_text(json.dumps(notebook))
    before = contents(tmp_path, "**/*")
    assert run_lab() == first == (f"Opening JupyterLab on {tmp_path}\n", "00_start.ipynb")
    assert contents(tmp_path, "**/*") == before
