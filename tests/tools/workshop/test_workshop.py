"""The packs, their handouts, and the doctor."""

import os
import re
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import pytest
from helpers import ROOT, snapshot

from tfrkit._util import shipped
from tfrkit.exercises.catalogue import catalogue
from tfrkit.tools import cli
from tfrkit.tools.workshop import handouts, tensorflow_check

pytestmark = pytest.mark.slow

EXERCISES = catalogue().values()


@pytest.fixture(scope="module")
def packs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs")
    assert cli.main(["pack", str(folder / "learner")]) == 0
    assert cli.main(["pack", str(folder / "solved"), "--solved"]) == 0
    return folder / "learner", folder / "solved"


def sources(folder, lesson):
    (path,) = folder.glob(f"{lesson:02}_*.ipynb")
    return [cell.source for cell in nbformat.read(path, 4).cells]


def test_each_exercise_is_in_its_lesson_and_only_the_solved_pack_has_its_solution(packs):
    for exercise in EXERCISES:
        learner, solved = (sources(folder, exercise.lesson) for folder in packs)
        assert exercise.stub in learner and exercise.solution in solved
        assert exercise.solution not in learner and exercise.stub not in solved
        assert [exercise.reasoning in "".join(cells) for cells in (learner, solved)] == [
            False,
            True,
        ]
    assert [(folder / "handouts" / "teaching.html").exists() for folder in packs] == [False, True]


def test_every_page_that_a_packed_lesson_names_is_in_the_pack(packs):
    text = "".join(path.read_text("utf-8") for path in packs[0].glob("*.ipynb"))
    pages = set(re.findall(r"`([\w/-]+\.(?:md|html))`", text))
    assert "handouts/errors.html" in pages
    assert [page for page in pages if not (packs[0] / page).is_file()] == []


def test_a_pack_is_completed_but_refused_where_its_lessons_were_worked_in(packs, tmp_path, capsys):
    folder = shutil.copytree(packs[0], tmp_path / "work")
    (folder / "handouts" / "index.html").unlink()
    assert cli.main(["pack", str(folder)]) == 0
    assert snapshot(folder) == snapshot(packs[0])

    (folder / "handouts" / "index.html").unlink()
    (folder / "04_order_matters.ipynb").write_text("mine")
    before = snapshot(folder)
    assert cli.main(["pack", str(folder)]) == 1
    assert re.search("04_order_matters.ipynb: .* Name a new folder", capsys.readouterr().err)
    assert snapshot(folder) == before
    assert cli.main(["pack", str(tmp_path / "new")]) == 0


def test_a_pack_that_is_interrupted_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tfrkit.tools.workshop.packs.handout", Mock(side_effect=KeyboardInterrupt))
    assert cli.main(["pack", str(tmp_path)]) == 130
    assert snapshot(tmp_path) == {}


def test_handouts_have_their_images_and_load_nothing(packs):
    for page in (page for folder in packs for page in (folder / "handouts").iterdir()):
        text = page.read_text(encoding="utf-8")
        assert not re.search(r"<script|<link|@import|url\(|src=\"(?!data:)", text), page
        assert ("data:image/png" in text) == page.name[0].isdigit()


def links(page):
    return re.findall(r'<a href="([^"]*)"', page.read_text("utf-8"))


def test_every_handout_is_in_the_index_links_back_and_says_where_links_work(packs):
    for folder in (pack / "handouts" for pack in packs):
        pages = {page.name for page in folder.iterdir()} - {"index.html"}
        assert set(links(folder / "index.html")) == pages
        assert pages > {"cheat-sheet.html", "glossary.html"}
        assert pages > {f"{path.stem}.html" for path in shipped.lessons()}
        assert all("index.html" in links(folder / name) for name in pages)
        assert all("from your file manager" in x.read_text("utf-8") for x in folder.iterdir())


def test_links_between_handouts_reach_their_page_and_section(packs):
    for page in (packs[1] / "handouts").iterdir():
        for link in (link for link in links(page) if not link.startswith("http")):
            name, _, section = link.partition("#")
            text = (page.parent / (name or page.name)).read_text("utf-8")
            assert not section or f'id="{section}"' in text, f"{page.name} links to {link}"


def test_the_credits_keep_their_links(packs):
    credits = (shipped.SAMPLES / "CREDITS.md").read_text("utf-8")
    addresses = set(re.findall(r"[(<](https?://[^)>]+)", credits))
    assert addresses and addresses <= set(links(packs[0] / "handouts" / "CREDITS.html"))


@pytest.mark.parametrize(
    "written, found",
    [
        ("02_next.ipynb", ["02_next.html"]),
        ("02_next.ipynb#What's-next?", ["02_next.html#whats-next"]),
        ("../docs/errors.md#whats-next", ["errors.html#whats-next"]),
        ("#whats-next", ["#whats-next"]),
        ('https://example.org/errors.md#A_b "Title"', ["https://example.org/errors.md#A_b"]),
        ("../docs/absent.md", []),
    ],
)
def test_a_link_in_a_handout_is_kept_unless_its_page_is_absent(written, found):
    page = handouts.from_markdown(f"# What's next?\n\n[the words]({written})")
    text = handouts.handout(page, ["02_next.html", "errors.html"], is_index=True)
    assert re.findall(r'href="([^"]*)"', text) == found
    assert "the words" in text and 'id="whats-next"' in text


def test_the_guide_has_every_lesson():
    guide = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
    assert all(f"| {path.name[:2]} " in guide for path in shipped.lessons())


def test_the_doctor_passes_this_machine_in_a_report_fit_to_paste(capsys, monkeypatch):
    monkeypatch.delenv("TFRKIT_PROGRESS")
    assert cli.main(["doctor"]) == 0
    said = capsys.readouterr().out
    for what in ("Python", "TensorFlow", "GPU", "JupyterLab", "Widgets", "Samples", "Disk"):
        assert re.search(rf"^(ok|note) +{what} ", said, re.MULTILINE)
    assert os.path.expanduser("~") + os.sep not in said and "~" in said


@pytest.mark.parametrize(
    "probe, words",
    [
        ("import tensorfloww", "force-reinstall tensorflow"),
        ("raise SystemExit(132)", "AVX"),
        ('print(\'["2.10.0", 10, "none", ""]\')', "tensorflow>=2.20"),
        ('raise OSError("dlopen(libmetal_plugin.dylib)")', "does not fit this TensorFlow"),
    ],
)
def test_the_doctor_gives_a_cure_for_each_failure(probe, words, tmp_path, monkeypatch, capsys):
    copy = shutil.copytree(shipped.SAMPLES, tmp_path / "samples")
    (copy / "domains" / "a.tfrecords").write_text("version https://git-lfs.github.com/spec/v1")
    monkeypatch.setattr(shipped, "SAMPLES", copy)
    monkeypatch.setattr(tensorflow_check, "_PIPELINE_PROBE", probe)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda *_: [])
    monkeypatch.setenv("TFRKIT_PROGRESS", str(copy / "CREDITS.md" / "progress"))
    assert cli.main(["doctor"]) == 1
    failures = dict(
        re.findall(r"^FAIL (\w+) +(.*\n {17}.+)", capsys.readouterr().out, re.MULTILINE)
    )
    cures = {"TensorFlow": words, "Samples": "git lfs pull", "Disk": "TMPDIR"}
    cures |= {"Widgets": "jupyterlab_widgets", "Progress": "TFRKIT_PROGRESS"}
    assert set(failures) == set(cures) and all(cures[x] in failures[x] for x in cures)
