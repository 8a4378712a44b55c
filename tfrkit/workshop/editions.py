"""Keeping the current lessons apart from a learner's copies of an earlier edition.

Lessons build on each other, so two editions never share a folder.
"""

import json
import os
import re
from collections import Counter
from pathlib import Path

from tfrkit._util import shipped

EDITION = 4
SUBFOLDER = f"edition-{EDITION}"
_IMPRINT = re.compile(r"tfrkit lessons, edition (\d{1,3})")
"""From the third edition on, each lesson ends with this. Some editors drop metadata."""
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
    """Where the current lessons belong: in `folder`, or below it if it holds an earlier edition.

    Subfolders that are in use stay in use after the old lessons above them are deleted.
    """
    edition = _edition_in(folder)
    if edition is None:
        goes_below = any(map(_edition_in, _subfolders(folder)))
    else:
        goes_below = edition < EDITION
    return current_folder(folder / SUBFOLDER) if goes_below else folder


def holds_earlier_edition(folder: Path) -> bool:
    found = map(_edition_in, [folder, *_subfolders(folder)])
    return any(edition is not None and edition < EDITION for edition in found)


def edition_of(path: Path) -> int | None:
    """Return the edition of a notebook or a handout, or None if it is no readable lesson."""
    try:
        text = path.read_text("utf-8-sig") if path.is_file() else ""
        if path.suffix == ".ipynb":
            notebook = json.loads(text)
            edition = notebook["metadata"].get("tfrkit", {}).get("edition")
            if isinstance(edition, int):
                return edition
            text = "".join("".join(cell["source"]) for cell in notebook["cells"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    if imprint := _IMPRINT.search(text):
        return int(imprint[1])
    if "tfrkit" not in text:
        return None
    return 1 if path.stem in _FIRST_EDITION else 2


def _subfolders(folder: Path) -> list[Path]:
    return [folder / f"edition-{edition}" for edition in range(2, EDITION + 1)]


def _edition_in(folder: Path) -> int | None:
    """Return the edition of most lessons here. One copied in from another changes nothing."""
    current = {path.stem for path in shipped.lessons()}
    editions: Counter[int] = Counter()
    for stem in current.union(_FIRST_EDITION):
        paths = [folder / f"{stem}.ipynb", folder / "handouts" / f"{stem}.html"]
        path = next(filter(os.path.isfile, paths), None)
        # A name that only the first edition uses is proof enough.
        if path and (edition := edition_of(path) if stem in current else 1):
            editions[edition] += 1
    return max(sorted(editions), key=editions.__getitem__, default=None)
