"""Hints, solutions, and the table of progress. No TensorFlow."""

from collections import Counter
from typing import TYPE_CHECKING

from tfrkit._util.errors import Error
from tfrkit.exercises import history
from tfrkit.exercises.catalogue import catalogue, named
from tfrkit.exercises.outcome import Markdown

if TYPE_CHECKING:
    import pandas as pd

_asked: Counter[str] = Counter()


def hint(name: str) -> Markdown:
    """One more hint each time that you ask."""
    exercise = named(name)
    _asked[exercise.name] += 1
    given = exercise.hints[: _asked[exercise.name]]
    parts = [f"**Hint {i} of {len(exercise.hints)}.** {text}" for i, text in enumerate(given, 1)]
    last = f'That was the last hint. `exercises.solution("{exercise.name}")` shows an answer.'
    parts.append(last if given == exercise.hints else "Run this again for the next hint.")
    return Markdown("\n\n".join([*parts, history.note(exercise.name, "hint")]).strip()).shown()


def solution(name: str) -> Markdown:
    """An answer, and the reasons for it."""
    exercise = named(name)
    parts = [f"```python\n{exercise.solution}\n```", exercise.reasoning]
    parts.append(history.note(exercise.name, "solution"))
    return Markdown("\n\n".join(parts).strip()).shown()


def progress(lesson: int | None = None) -> "pd.DataFrame":
    """A row for each exercise, or for each in one `lesson`, with your results from any notebook."""
    import pandas as pd

    lessons = sorted({exercise.lesson for exercise in catalogue().values()})
    if lesson is not None and (isinstance(lesson, bool) or lesson not in lessons):
        raise Error(
            f"lesson must be a number from {lessons[0]} to {lessons[-1]}, not {lesson!r}.",
            cure="Only those lessons have exercises. Leave it out to see all of them.",
        )
    rows = [row for row in history.standing() if lesson in (None, row["lesson"])]
    table = pd.DataFrame(rows).set_index("name")
    return table.assign(mistakes=table["mistakes"].map(", ".join))
