"""A folder of learners' exports as two tables and their plots. No TensorFlow."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from tfrkit._results.summary import LIMIT, entrant, summarise
from tfrkit._util.errors import Error, counted, listing, printable
from tfrkit._util.markup import lines_and_images
from tfrkit.exercises.catalogue import Exercise, catalogue
from tfrkit.exercises.exports import Export, read_export
from tfrkit.exercises.history import CORRECT, WRONG
from tfrkit.views import classroom
from tfrkit.views.canvas import as_png

BASELINE = "tf_data"
_OWN_PLOTS = ("pass_rates.png", "speed_ups.png")
"""What `tfrkit merge` writes, often into the folder that it reads."""


@dataclass(frozen=True, repr=False)
class Class:
    """It shows its plots in a notebook. `notes` name each file that was not used, or not whole."""

    learners: list[str]
    speed_ups: pd.DataFrame
    pass_rates: pd.DataFrame
    notes: list[str]

    def figures(self) -> dict[str, Figure]:
        figures = {"pass_rates": classroom.pass_rates(self.pass_rates, len(self.learners))}
        if not self.speed_ups.empty:
            figures["speed_ups"] = classroom.speed_ups(self.speed_ups, BASELINE)
        return figures

    def __repr__(self) -> str:
        first = f"{counted(len(self.learners), 'learner')}: {listing(self.learners, 60)}."
        return "\n".join(map(printable, [first, *self.notes]))

    def _repr_html_(self) -> str:
        return lines_and_images(repr(self), map(as_png, self.figures().values()))


def merge(folder: str | os.PathLike[str]) -> Class:
    """Read every export in `folder` and below it. Of one learner's exports, the latest counts.

    Laptops differ, so each reader is compared only with `tf_data` on the same laptop.
    An exercise's pass rate counts only the learners whose version of tfrkit had that exercise.
    """
    if not (top := Path(folder).expanduser()).is_dir():
        cause = "no such folder."
        raise Error(cause, cure="Name the one that holds the learners' files.", path=top)
    notes: list[str] = []
    latest = _latest(_read_exports(top, notes), top, notes)
    if not latest:
        cause = "holds no export of tfrkit."
        raise Error(cause, *notes, cure="Learners make one with `tfrkit export`.", path=top)
    used = sorted(latest, key=lambda export: export.path)
    names = [export.name or export.laptop for export in used]
    repeated = {name for name in names if names.count(name) > 1}
    names = [f"{n} ({used[i].laptop[:4]})" if n in repeated else n for i, n in enumerate(names)]
    rows = []
    for name, export in zip(names, used, strict=True):
        try:
            rows += [{"learner": name} | row for row in _speed_ups(export.results)]
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            notes.append(
                f"{export.path.relative_to(top)}: its progress counts, but it has no usable "
                f"benchmark that includes {BASELINE}."
            )
    return Class(names, pd.DataFrame(rows), pd.DataFrame(_pass_rates(used)), notes)


def _read_exports(top: Path, notes: list[str]) -> list[Export]:
    exports = []
    for path in sorted(top.rglob("*")):
        file = path.relative_to(top)
        is_hidden = any(part.startswith(".") for part in file.parts)
        if not (path.is_dir() or is_hidden or path.name in _OWN_PLOTS):
            try:
                exports.append(read_export(path))
            except Error as error:
                notes.append(f"Left out {file}: {error}.")
    return exports


def _latest(exports: list[Export], top: Path, notes: list[str]) -> list[Export]:
    latest: dict[tuple[str, str], Export] = {}
    # An export without a name takes the one that its laptop last sent.
    names = {x.laptop: x.name for x in sorted(exports, key=lambda x: x.exported) if x.name}
    exports = [replace(x, name=x.name or names.get(x.laptop, "")) for x in exports]
    for export in sorted(exports, key=lambda x: (x.exported, -len(x.path.name)), reverse=True):
        key = export.laptop, export.name.casefold()
        if (kept := latest.setdefault(key, export)) is not export:
            notes.append(
                f"Left out {export.path.relative_to(top)}: a duplicate of "
                f"{kept.path.relative_to(top)}, which counts."
            )
    by_laptop = Counter(laptop for laptop, _ in latest)
    for laptop in (laptop for laptop, count in by_laptop.items() if count > 1):
        files = listing(
            sorted(x.path.relative_to(top) for x in latest.values() if x.laptop == laptop)
        )
        notes.append(
            f"{files} are from one laptop, and each counts. Delete any whose name was a mistake."
        )
    return list(latest.values())


def _speed_ups(results: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        {
            "workload": row["workload"],
            "reader": entrant(row["reader"], row["device"]),
            "speed_up": row["speed_up"],
        }
        for row in summarise(results, BASELINE).to_dict("records")
        if entrant(row["reader"], row["device"]) not in (BASELINE, LIMIT)
        if not str(row["device"]).startswith("CPU:")  # A logical device is only for practice.
    ]


def _pass_rates(exports: Sequence[Export]) -> Iterator[dict[str, Any]]:
    for name, exercise in catalogue().items():
        # An export from an earlier tfrkit lacks the exercises that were added since.
        statuses = Counter(x.statuses[name] for x in exports if name in x.statuses)
        learners = statuses.total()
        mistakes = _count_mistakes(exercise, [x.mistakes.get(name, []) for x in exports])
        mistake, made_by = min(mistakes.items(), key=lambda x: (-x[1], x[0]), default=("", 0))
        yield {
            "name": name,
            "lesson": exercise.lesson,
            "title": exercise.title,
            "correct": statuses[CORRECT],
            "wrong": statuses[WRONG],
            "pass_rate": statuses[CORRECT] / learners if learners else math.nan,
            "commonest_mistake": mistake,
            "made_by": made_by,
            "learners": learners,
        }


def _count_mistakes(exercise: Exercise, learners: Sequence[list[str]]) -> Counter[str]:
    """Count the learners who made each mistake, under whichever release's name they stored it."""
    today = {old: new[0] for old, new in exercise.renamed.items() if len(new) == 1}
    made = [{today.get(name, name) for name in names} for names in learners]
    # Where one name has become several, nobody knows which of them an old entry means.
    stored = set().union(*made)
    broader = {name: old for old, new in exercise.renamed.items() if old in stored for name in new}
    return Counter(name for names in made for name in {broader.get(x, x) for x in names})
