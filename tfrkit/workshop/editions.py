"""Keeping the current lessons apart from a learner's copies of the first edition.

The editions number their lessons differently, so they never share a folder.
"""

import json
import os
from pathlib import Path

from tfrkit._util import shipped

EDITION = 2
SUBFOLDER = f"edition-{EDITION}"
_FIRST_EDITION = (
    "00_start",
    "01_inside_a_record",
    "02_patches_and_pairs",
    "03_order_matters",
    "04_paired_augmentation",
    "05_from_queues_to_tf_data",
    "06_the_race",
    "07_feeding_an_accelerator",
    "08_your_own_data",
)


def current_folder(folder: Path) -> Path:
    """Where the current lessons belong: in `folder`, or below it if it holds the first edition.

    The majority decides, so one lesson copied in from the other edition changes nothing. A
    subfolder that is in use stays in use after the old lessons are deleted.
    """
    old, current = _count_lessons(folder)
    _, current_below = _count_lessons(folder / SUBFOLDER)
    if (old and old >= current) or (current_below and not current):
        return current_folder(folder / SUBFOLDER)
    return folder


def holds_first_edition(folder: Path) -> bool:
    return _count_lessons(folder)[0] > 0


def edition_of(path: Path) -> int | None:
    """None unless the file can be read, and is a lesson. The first edition carries no number."""
    try:
        notebook = json.loads(path.read_bytes()) if path.is_file() else {}
        edition = notebook["metadata"].get("tfrkit", {}).get("edition")
        if isinstance(edition, int):
            return edition
        return 1 if any("tfrkit" in "".join(x["source"]) for x in notebook["cells"]) else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _count_lessons(folder: Path) -> tuple[int, int]:
    """Of the first edition and of this one. A name that only one edition uses is proof enough."""
    first, this = set(_FIRST_EDITION), {path.stem for path in shipped.lessons()}
    shared = [edition_of(folder / f"{stem}.ipynb") for stem in first & this]
    old = sum(_holds(folder, stem) for stem in first - this) + shared.count(1)
    current = sum(_holds(folder, stem) for stem in this - first) + shared.count(EDITION)
    return old, current


def _holds(folder: Path, stem: str) -> bool:
    return any(os.path.isfile(folder / x) for x in (f"{stem}.ipynb", f"handouts/{stem}.html"))
