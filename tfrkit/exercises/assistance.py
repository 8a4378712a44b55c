"""Hints, solutions, and the table of progress. No TensorFlow."""

from collections import Counter
from typing import TYPE_CHECKING

from tfrkit.exercises import history
from tfrkit.exercises.catalogue import named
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
    last = f'That is all. `exercises.solution("{exercise.name}")` shows an answer.'
    parts.append(last if given == exercise.hints else "Run this again for the next.")
    return Markdown("\n\n".join([*parts, history.note(exercise.name, "hint")]).strip())


def solution(name: str) -> Markdown:
    """An answer, and the reasons for it."""
    exercise = named(name)
    parts = [f"```python\n{exercise.solution}\n```", exercise.reasoning]
    return Markdown("\n\n".join([*parts, history.note(exercise.name, "solution")]).strip())


def progress() -> "pd.DataFrame":
    """A row for each exercise, with all that you have done in any notebook."""
    import pandas as pd

    table = pd.DataFrame(history.standing()).set_index("name")
    return table.assign(mistakes=table["mistakes"].map(", ".join))
