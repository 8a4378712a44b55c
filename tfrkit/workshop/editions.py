"""Telling the current lessons from a learner's copies of another edition."""

import json
from pathlib import Path

EDITION = 4


def is_current(path: Path) -> bool:
    """Some editors drop a notebook's metadata, so each lesson's last cell has its edition too."""
    try:
        text = path.read_text("utf-8-sig") if path.is_file() else ""
        edition = json.loads(text)["metadata"].get("tfrkit", {}).get("edition")
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False
    return edition == EDITION or f"tfrkit lessons, edition {EDITION}." in text
