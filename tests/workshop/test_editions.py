"""`tfrkit lab` on a folder that already holds lessons."""

import json
import shutil

import nbformat
import pytest

from tfrkit import cli
from tfrkit._util import shipped
from tfrkit.workshop import editions, lab

RELEASED = [
    *("00_start", "01_inside_a_record", "02_patches_and_pairs", "03_order_matters"),
    *("04_paired_augmentation", "05_from_queues_to_tf_data", "06_the_race"),
    *("07_feeding_an_accelerator", "08_your_own_data"),
]
NOT_LESSONS = [
    *(b"", b"\xff\xfe{", b'{"cells": [', b"[" * 100_000, b"[]", b"null"),
    b'{"metadata": {"tfrkit": 2}, "cells": 3}',
    b'{"metadata": {}, "cells": [{"source": ["import numpy"]}]}',
]


def write_released(folder, stems=RELEASED):
    folder.mkdir(exist_ok=True)
    cells = [nbformat.v4.new_code_cell("import tfrkit  # and my notes")]
    for stem in stems:
        nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / f"{stem}.ipynb")


def contents(folder, pattern="*.ipynb"):
    return {x.relative_to(folder): x.read_bytes() for x in folder.glob(pattern) if x.is_file()}


@pytest.fixture
def run_lab(tmp_path, monkeypatch, capsys):
    """Runs `tfrkit lab` on tmp_path. Gives what it printed, and the notebook that it opens."""
    commands = []
    monkeypatch.setattr(lab.os, "execv", lambda *_: None)
    monkeypatch.setattr(lab.subprocess, "call", commands.append)

    def run():
        assert cli.main(["lab", str(tmp_path)]) == 0
        assert f"--ServerApp.root_dir={tmp_path}" in commands[-1]
        (address,) = (word for word in commands[-1] if "default_url" in word)
        return capsys.readouterr().out, address.partition("/lab/tree/")[2]

    return run


def test_every_shipped_lesson_names_its_edition():
    found = {path.name: editions.edition_of(path) for path in shipped.lessons()}
    assert set(found.values()) == {editions.EDITION}, found


@pytest.mark.parametrize("stems", [RELEASED, ["00_start"], ["06_the_race"]])
def test_lab_puts_newer_lessons_below_released_ones_and_says_so(stems, tmp_path, run_lab):
    write_released(tmp_path, stems)
    before, below = contents(tmp_path), tmp_path / "edition-4"
    said, opened = run_lab()
    assert f"Newer lessons exist: they are in {below}" in said
    assert opened == "edition-4/00_start.ipynb"
    assert contents(tmp_path) == before and contents(below) == contents(shipped.NOTEBOOKS)

    with open(below / "00_start.ipynb", "a") as file:
        file.write("\n")
    before = contents(tmp_path, "**/*")
    assert run_lab() == (said, opened) and contents(tmp_path, "**/*") == before


@pytest.mark.parametrize("content", NOT_LESSONS, ids=range(len(NOT_LESSONS)))
def test_a_damaged_or_foreign_notebook_is_kept_and_does_not_stop_lab(content, tmp_path, run_lab):
    for name in ("00_start.ipynb", "01_mine.ipynb"):
        (tmp_path / name).write_bytes(content)
    said, opened = run_lab()
    assert "00_start.ipynb is damaged or is not a lesson" in said and "Newer" not in said
    assert opened == "00_start.ipynb" and (tmp_path / opened).read_bytes() == content
    assert len(contents(tmp_path)) == len(shipped.lessons()) + 1


def test_damaged_copies_of_released_lessons_are_known_by_their_names(tmp_path, run_lab):
    for stem in RELEASED:
        (tmp_path / f"{stem}.ipynb").write_text("{")
    assert run_lab()[1] == "edition-4/00_start.ipynb" and len(contents(tmp_path)) == len(RELEASED)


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


def test_one_lesson_from_the_other_edition_does_not_move_the_rest(tmp_path, run_lab):
    write_released(tmp_path)
    shutil.copy(shipped.lessons()[-1], tmp_path)
    assert run_lab()[1] == "edition-4/00_start.ipynb"
    write_released(tmp_path / "edition-4", ["06_the_race"])
    assert run_lab()[1] == "edition-4/00_start.ipynb"


def write_second_edition(folder, keeps_metadata=True):
    write_released(folder, [path.stem for path in shipped.lessons()])
    for path in folder.glob("*.ipynb") if keeps_metadata else ():
        notebook = nbformat.read(path, 4)
        notebook.metadata.tfrkit = {"edition": 2}
        nbformat.write(notebook, path)


@pytest.mark.parametrize("keeps_metadata", [True, False])
@pytest.mark.parametrize("where", ["here", "below the first edition", "below nothing"])
def test_copies_with_todays_names_are_kept_and_told_of_newer_lessons(
    where, keeps_metadata, tmp_path, run_lab
):
    if where == "below the first edition":
        write_released(tmp_path)
    write_second_edition(tmp_path if where == "here" else tmp_path / "edition-2", keeps_metadata)
    before = contents(tmp_path, "**/*")
    said, opened = run_lab()
    assert "Newer lessons exist" in said and opened == "edition-4/00_start.ipynb"
    assert contents(tmp_path, "**/*").items() >= before.items()
    assert contents(tmp_path / "edition-4") == contents(shipped.NOTEBOOKS)


def test_deleting_the_released_lessons_does_not_hide_the_work_below(tmp_path, run_lab):
    write_released(tmp_path)
    run_lab()
    for path in tmp_path.glob("*.ipynb"):
        path.unlink()
    said, opened = run_lab()
    assert opened == "edition-4/00_start.ipynb" and "Newer" not in said and not contents(tmp_path)


def test_released_lessons_open_even_if_the_newer_ones_cannot_be_written(tmp_path, run_lab):
    write_released(tmp_path)
    (tmp_path / "edition-4").write_text("mine")
    said, opened = run_lab()
    assert "Newer lessons exist, but were not copied" in said and "tfrkit lab DIR" in said
    assert opened == "00_start.ipynb" and (tmp_path / "edition-4").read_text() == "mine"
