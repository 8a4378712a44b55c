"""The manual's examples run. So do those of the released manual, which programs have copied."""

import re
import shlex
import shutil
from importlib.util import find_spec

import pytest
from helpers import PAGES, ROOT, photo
from PIL import Image

from tfrkit import samples, tf
from tfrkit.tools import cli

pytestmark = pytest.mark.slow
RELEASED = ROOT / "tests" / "stored" / "manual_6a4ac56"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def programs():
    """Each page's examples as one program. One that is as it was released runs only once."""
    found = {}
    for page in [*PAGES, *sorted(RELEASED.iterdir())]:
        if code := "\n".join(blocks(page, "python")):
            found.setdefault(code, page.relative_to(ROOT).as_posix())
    return [pytest.param(page, code, id=page) for code, page in found.items()]


@pytest.mark.parametrize("page, code", programs())
def test_the_examples_run(page, code, tmp_path, monkeypatch):
    if page.endswith("frameworks.md") and not (find_spec("torch") and find_spec("jax")):
        pytest.skip("needs PyTorch and JAX: `make test-frameworks` installs them, and runs this")
    monkeypatch.chdir(tmp_path)
    exec(compile(code, page, "exec"), {})


@pytest.fixture
def own_files(tmp_path, monkeypatch):
    """The files that the released manual tells its reader to have."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(samples.path("photos"), "train.tfrecords")
    for number in range(20):
        for folder in (f"photos/{'ab'[number % 2]}", "data/train" if number < 16 else "data/test"):
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(photo(70, 80, number)).save(f"{folder}/{number}.jpg")
    rows = "".join(f"{number}.jpg,{'ab'[number % 2]}\n" for number in range(16))
    for table in ("train.csv", "data/train.csv"):
        (tmp_path / table).write_text(f"id,label\n{rows}")
    return tmp_path


def test_the_released_training_recipes_run(own_files):
    names = {}
    for code in blocks(RELEASED / "training.md", "py"):
        exec(code, names)
    assert len((own_files / "predictions.csv").read_text().splitlines()) == 1 + 4
    assert names["train"]("train.tfrecords", "model.keras").optimizer.iterations == 47


def test_the_released_commands_run(own_files):
    (commands,) = blocks(RELEASED / "own-files.md", "sh")
    for line in commands.splitlines():
        _, *arguments = shlex.split(line.partition(">")[0], comments=True)
        assert cli.main(arguments) == 0, line
    for path, count in {"repaired": 500, "photos": 20}.items():
        assert len(list(tf.data.TFRecordDataset(f"{path}.tfrecords"))) == count


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!http)([^)]+)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_links_to_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
