"""A learner's progress: a small file for each thing that happened, never changed afterwards.

So any number of notebooks can add to it at once, with no lock, and none can spoil another's entry.
"""

import json
import os
import time
import uuid
from pathlib import Path
from typing import Any

from tfrkit._util.atomic_save import save_bytes
from tfrkit._util.errors import Error
from tfrkit.exercises.catalogue import catalogue

FORMAT_VERSION = 1
NOT_ATTEMPTED, WRONG, CORRECT = "not attempted", "wrong", "correct"


def folder() -> Path:
    return Path(os.environ.get("TFRKIT_PROGRESS") or "~/.tfrkit/progress").expanduser()


def note(exercise: str, event: str, mistake: str = "") -> str:
    """`event` is `CORRECT`, `WRONG`, "hint" or "solution". Returns why it was not saved, if so."""
    entry = {"exercise": exercise, "event": event, "mistake": mistake}
    text = json.dumps({"format_version": FORMAT_VERSION, **entry})
    try:
        name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
        save_bytes(folder() / name, [text.encode()])
    except Error as error:
        return f"Your progress was not saved. {error} TFRKIT_PROGRESS can name another folder."
    return ""


def standing() -> list[dict[str, Any]]:
    """A row for each exercise. One that was ever right stays so."""
    entries = [_read(path) for path in sorted(folder().glob("[0-9]*.json"))]
    rows = []
    for name, exercise in catalogue().items():
        own = [entry for entry in entries if entry["exercise"] == name]
        events = [entry["event"] for entry in own]
        rows.append(
            {
                "name": name,
                "lesson": exercise.lesson,
                "title": exercise.title,
                "status": next((x for x in (CORRECT, WRONG) if x in events), NOT_ATTEMPTED),
                "attempts": events.count(CORRECT) + events.count(WRONG),
                "hints": min(events.count("hint"), len(exercise.hints)),
                "saw_solution": "solution" in events,
                "mistakes": list(dict.fromkeys(x["mistake"] for x in own if x["event"] == WRONG)),
            }
        )
    return rows


def _read(path: Path) -> dict[str, Any]:
    try:
        if not path.is_file():  # Reading a pipe would wait for ever.
            raise ValueError
        entry = json.loads(path.read_bytes())
        if entry["format_version"] <= FORMAT_VERSION:
            return {key: str(entry[key]) for key in ("exercise", "event", "mistake")}
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        cure = "Delete it. If an exercise then lacks its pass, check it again."
        raise Error("this entry of your progress cannot be read.", cure=cure, path=path) from None
    raise Error(
        "this entry of your progress has a newer format.", cure="Upgrade tfrkit.", path=path
    )


def laptop() -> str:
    """A random name for this folder, which tells one learner's exports from another's."""
    if not any(folder().glob("laptop-*")):
        save_bytes(folder() / f"laptop-{uuid.uuid4().hex[:12]}", [])
    return min(folder().glob("laptop-*")).name.removeprefix("laptop-")
