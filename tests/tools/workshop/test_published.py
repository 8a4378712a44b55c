"""Only the published lessons leave the machine, from a clone or an installation that was used."""

import json
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from helpers import ROOT, fresh_environment, snapshot

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
needs_clone = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a clone")
pytestmark = [needs_git, needs_clone]

SECRET = "/home/ada/patients"
LESSON = "notebooks/10_your_own_data.ipynb"
SAMPLE = "data_samples/domains/a.tfrecords"
ADDED = [
    *("notebooks/11_mine.ipynb", "notebooks/Untitled.ipynb", "notebooks/helper.py"),
    *("notebooks/.ipynb_checkpoints/00_start-checkpoint.ipynb", "notebooks/tfrkit-Ada-1a2b.json"),
    *("notebooks/results/results.csv", "data_samples/mine/train.tfrecords"),
    *("data_samples/notes.md", "docs/marks.md", "docs/class.png"),
]


def git(folder, *words):
    settings = ["-c", "user.name=Ada", "-c", "user.email=ada@example.org"]
    return subprocess.check_output(["git", *settings, *words], cwd=folder, text=True)


def python(folder, *words):
    """It runs in `folder`, and so imports the tfrkit that is there."""
    command, environment = [sys.executable, "-m", *words], fresh_environment()
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=200
    )


def unpacked(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(folder, out):
    done = python(folder, "tfrkit", "pack", out)
    assert done.returncode == 0, done.stderr
    (wheel,) = out.glob("*.whl")
    files = snapshot(out) | unpacked(wheel)
    del files[wheel.name]
    return files


def built(folder, out):
    done = python(folder, "hatchling", "build", "-t", "wheel", "-d", out)
    assert done.returncode == 0, done.stderr
    return unpacked(*out.glob("*.whl"))


def differences(one, other):
    return [name for name in one | other if one.get(name, "absent") != other.get(name, "absent")]


def work_in(folder):
    notebook = nbformat.read(folder / LESSON, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    code[2].source += f"\nFOLDER = {SECRET!r}"
    code[3].outputs = [nbformat.v4.new_output("stream", text=SECRET)]
    notebook.metadata.kernelspec.display_name = SECRET
    nbformat.write(notebook, folder / LESSON)
    (folder / SAMPLE).write_text(SECRET)
    for name in ADDED:
        (folder / name).parent.mkdir(exist_ok=True)
        nbformat.write(notebook, folder / name)


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    """The project as it is downloaded, without git."""
    folder = tmp_path_factory.mktemp("download")
    for name in ("tfrkit", "scripts"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    names = git(ROOT, "ls-files", "notebooks", "data_samples", "docs").splitlines()
    git(ROOT, "-c", "core.autocrlf=false", "checkout-index", f"--prefix={folder}/", *names)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "tfrkit"], check=True)
    return folder


@pytest.fixture(scope="module")
def clean_pack(download, tmp_path_factory):
    files = packed(download, tmp_path_factory.mktemp("pack"))
    assert files[f"tfrkit/{LESSON}"] == (download / LESSON).read_bytes()
    return files


def test_the_list_has_every_lesson_sample_and_page_that_git_has():
    listed = json.loads((ROOT / "notebooks" / ".published.json").read_bytes())
    names = git(ROOT, "ls-files", "notebooks/*.ipynb", "data_samples", "docs").splitlines()
    assert sorted(listed) == sorted(names), "Run: make published"
    hashed = [name for name in names if name.endswith((".ipynb", ".tfrecords"))]
    blobs = git(ROOT, "rev-parse", *(f":{name}" for name in hashed)).split()
    changed = [name for name, blob in zip(hashed, blobs, strict=True) if listed[name] != blob]
    assert changed == [], "If these changes are for every learner, run: make published"


@pytest.mark.slow
@pytest.mark.parametrize("commits_the_work", [False, True])
def test_work_in_a_clone_reaches_neither_a_pack_nor_a_wheel(
    commits_the_work, download, clean_pack, tmp_path
):
    clone = shutil.copytree(download, tmp_path / "clone")
    git(clone, "init")
    git(clone, "add", "notebooks", "data_samples", "docs")
    git(clone, "commit", "-m", "Publish")
    work_in(clone)
    (clone / "notebooks" / "00_start.ipynb").unlink()
    if commits_the_work:
        git(clone, "add", "notebooks", "data_samples", "docs")
        git(clone, "commit", "-m", "Work")
    assert differences(packed(clone, tmp_path / "class"), clean_pack) == []
    assert differences(built(clone, tmp_path / "a"), built(download, tmp_path / "b")) == []
    assert SECRET in (clone / LESSON).read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("is_installed", [False, True])
def test_without_git_a_changed_file_is_refused_until_it_is_put_back(
    is_installed, download, clean_pack, tmp_path
):
    top = folder = tmp_path / "copy"
    if is_installed:
        built(download, tmp_path / "dist")
        shutil.unpack_archive(*(tmp_path / "dist").glob("*.whl"), top, "zip")
        folder = top / "tfrkit"
    else:
        shutil.copytree(download, top)
    work_in(folder)
    for name in (SAMPLE, LESSON):
        done = python(top, "tfrkit", "pack", tmp_path / "class")
        assert done.returncode == 1 and not (tmp_path / "class").exists()
        assert str(folder / name) in done.stderr and "a fresh download" in done.stderr
        shutil.copy(download / name, folder / name)
    # As git checks it out on Windows.
    (folder / LESSON).write_bytes((download / LESSON).read_bytes().replace(b"\n", b"\r\n"))
    changed = differences(packed(top, tmp_path / "class"), clean_pack)
    assert [name for name in changed if ".dist-info/" not in name] == []
