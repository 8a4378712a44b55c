"""`tfrkit pack`: the notebooks for learners, or solved, with their handouts and a wheel."""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat

from tfrkit._util.atomic_save import save_together
from tfrkit._util.errors import Error
from tfrkit.tools.workshop.handouts import from_markdown, handout, title_of
from tfrkit.tools.workshop.lessons import lesson
from tfrkit.tools.workshop.published import published_files
from tfrkit.tools.workshop.wheels import wheel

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


def pack(folder: Path, solved: bool) -> int:
    """Write all the files that are missing, or none. Return their number."""
    missing = {}
    for name, content in _files(solved):
        if not (path := folder / name).exists():
            missing[path] = content
        elif path.read_bytes() != content:
            cause = "differs from the pack's own file, and may hold work that is not for the class."
            raise Error(cause, cure="Name a new folder.", path=path)
    save_together(missing, replace=False)
    return len(missing)


def _files(solved: bool) -> Iterator[tuple[str, bytes]]:
    files = published_files()
    yield wheel(files)
    lessons = {Path(x).stem: lesson(files[x], solved) for x in files if x.endswith(".ipynb")}
    for stem, notebook in lessons.items():
        for cell in notebook.cells:
            cell.source = _PAGE_NAME.sub(r"`handouts/\1.html`", cell.source)
        yield f"{stem}.ipynb", f"{nbformat.writes(notebook)}\n".encode()
    docs = [*_LEARNER_DOCS, "teaching"] if solved else _LEARNER_DOCS
    texts = [*(f"docs/{stem}.md" for stem in docs), "data_samples/CREDITS.md"]
    pages = lessons | {Path(name).stem: from_markdown(files[name].decode()) for name in texts}
    titles = {stem: title_of(page) for stem, page in pages.items()}
    contents = "\n".join(f"- [{title}]({stem}.md)" for stem, title in titles.items())
    pages["index"] = from_markdown(_START + contents)
    names = [f"{stem}.html" for stem in pages]
    for stem, page in pages.items():
        yield f"handouts/{stem}.html", handout(page, names, is_index=stem == "index").encode()
