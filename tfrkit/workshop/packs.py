"""`tfrkit pack`: the notebooks for learners, or solved, with their handouts and a wheel."""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat

from tfrkit._util import shipped
from tfrkit._util.atomic_save import save_if_absent
from tfrkit.workshop.handouts import from_markdown, handout, title_of
from tfrkit.workshop.lessons import lesson
from tfrkit.workshop.wheels import wheel

_LEARNER_DOCS = ["cheat-sheet", "glossary", "errors", "scaling"]
_PAGE_NAME = re.compile(r"`(?:docs|data_samples)/([\w-]+)\.md`")
"""How a lesson names a page of the manual. In a pack, that page is a handout."""
_START = """# The tfrkit workshop

With tfrkit installed, run `tfrkit doctor` to check your laptop. Then run `tfrkit lab .` in the
folder of the notebooks.

On Colab, upload a notebook with *File, Upload notebook*. Then upload the `.whl` file from the same
folder into the *Files* pane, and run all cells. Each notebook needs its own upload of the wheel.

The pages below are the same lessons for reading, and need neither Python nor a network.

"""


def pack(folder: Path, solved: bool) -> tuple[list[str], list[str]]:
    """The names that were written, and those that were kept because they exist."""
    written, kept = list[str](), list[str]()
    for name, content in _files(solved):
        if save_if_absent(folder / name, content):
            written.append(name)
        else:
            kept.append(name)
    return written, kept


def _files(solved: bool) -> Iterator[tuple[str, bytes]]:
    yield wheel({path.name: _as_bytes(lesson(path)) for path in shipped.lessons()})
    lessons = {path.stem: lesson(path, solved) for path in shipped.lessons()}
    for stem, notebook in lessons.items():
        for cell in notebook.cells:
            cell.source = _PAGE_NAME.sub(r"`handouts/\1.html`", cell.source)
        yield f"{stem}.ipynb", _as_bytes(notebook)
    docs = [*_LEARNER_DOCS, "teaching"] if solved else _LEARNER_DOCS
    texts = [shipped.DOCS / f"{stem}.md" for stem in docs]
    texts.append(shipped.SAMPLES / "CREDITS.md")
    pages = lessons | {path.stem: from_markdown(path.read_text("utf-8")) for path in texts}
    titles = {stem: title_of(page) for stem, page in pages.items()}
    contents = "\n".join(f"- [{title}]({stem}.md)" for stem, title in titles.items())
    pages["index"] = from_markdown(_START + contents)
    names = [f"{stem}.html" for stem in pages]
    for stem, page in pages.items():
        yield f"handouts/{stem}.html", handout(page, names, is_index=stem == "index").encode()


def _as_bytes(notebook: nbformat.NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode()
