"""`check`: an answer goes to its judge, and whatever happens becomes an outcome."""

import gc
import inspect
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfrkit._graphs.internals import MissingInternals
from tfrkit._util.tensorflow import hide_first_notices
from tfrkit.exercises import history, seeds
from tfrkit.exercises.catalogue import named
from tfrkit.exercises.comparisons import same
from tfrkit.exercises.course import code_of
from tfrkit.exercises.descriptions import describe
from tfrkit.exercises.exceptions import errors_as_verdicts
from tfrkit.exercises.history import CORRECT, NOT_ATTEMPTED, WRONG
from tfrkit.exercises.mistakes import Changes, KnownMistake, changed_solution
from tfrkit.exercises.outcome import Outcome
from tfrkit.exercises.reports import Feedback, drawn
from tfrkit.exercises.trials import RETURNS_NOTHING, Trial
from tfrkit.exercises.verdicts import NotAttempted, Wrong
from tfrkit.exercises.watchdog import NEVER_ENDS, run_with_limits

_PATIENCE = {"capstone": 4}  # It reads a slow pipeline several times, and then trains a model.
_known_verdicts: dict[tuple[str, str], Wrong | None] = {}


def check(name: str, answer: Callable[..., Any], *, save: bool = True) -> Outcome:
    """Try your function on several inputs. If it fails, show the input and both results.

    Nothing that the function does is raised. `save=False` leaves your progress as it is.
    """
    name = named(name).name
    hide_first_notices()
    try:
        wrong, remark = _judged(name, answer)
    except NotAttempted as verdict:
        return Outcome(name, NOT_ATTEMPTED, str(verdict))
    if wrong is None:
        status, mistake, rows, picture = CORRECT, "", {}, b""
        sentences = [f'{remark()} You can compare yours with `exercises.solution("{name}")`.']
    else:
        causes = _causes(name, wrong)
        status, picture = WRONG, drawn(wrong.pictures, "What the check saw")
        mistake = causes[0].name if len(causes) == 1 else wrong.observation
        rows = {"Input": wrong.given, "Expected": wrong.expected, "Yours": wrong.found}
        sentences = [f"This is what happens when {x.cause}." for x in causes[:1]]
        sentences += [f"It is also what happens when {x.cause}." for x in causes[1:]]
        sentences.append(remark())
    # An iterator that raised an error is left in a reference cycle. The older it gets, the longer
    # freeing it waits for its autotuner: up to a minute, in whichever cell is then running.
    gc.collect()
    if save:
        sentences.append(history.note(name, status, mistake))
    report = Feedback(rows, picture, [x.strip() for x in sentences if x])
    return Outcome(name, status, report.text(), mistake, picture, report)


def _judged(name: str, answer: Any) -> tuple[Wrong | None, Callable[[], str]]:
    """Return what the judge saw, or None for a right answer, and the trial's remark."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, seeds.isolated():
        trial = Trial(answer, Path(folder))
        try:
            with errors_as_verdicts(answer):
                _require_function(name, answer)
                judge = code_of(name).judge
                run_with_limits(lambda: judge(trial), trial.cut_off, _PATIENCE.get(name, 1))
        except Wrong as wrong:
            complete = replace(
                wrong,
                given=wrong.given or trial.given,
                expected=wrong.expected or trial.expected,
                measured=wrong.found if wrong.measured is None else wrong.measured,
            )
            return complete, trial.remark
    return None, trial.remark


def _require_function(name: str, answer: Any) -> None:
    if answer is None or answer is ...:
        raise NotAttempted(RETURNS_NOTHING)
    arguments = list(inspect.signature(getattr(code_of(name), name)).parameters)
    given = f"The check calls `{name}({', '.join(arguments)})`."
    if not callable(answer):
        expected = f"The function itself, `{name}`, without brackets after it."
        raise Wrong("not a function", describe(answer), given=given, expected=expected)
    with suppress(ValueError):  # Some built-in functions have no signature.
        signature = inspect.signature(answer)
        try:
            signature.bind(*arguments)
        except TypeError:
            found = f"A function that takes `({', '.join(signature.parameters)})`."
            expected = "A function that takes those arguments."
            raise Wrong("wrong arguments", found, given=given, expected=expected) from None


def _causes(name: str, wrong: Wrong) -> list[KnownMistake]:
    """Return the known mistakes that give the same result on the same input."""
    if wrong.observation in (NEVER_ENDS, "not a function", "wrong arguments"):
        return []
    return [
        mistake
        for mistake in code_of(name).MISTAKES
        if any(_is_alike(wrong, _known_verdict(name, way)) for way in mistake.ways)
    ]


def _known_verdict(name: str, changes: Changes) -> Wrong | None:
    key = name, repr(changes)
    if key not in _known_verdicts:
        with suppress(MissingInternals):  # The answer's own verdict came without them.
            _known_verdicts[key], _ = _judged(name, changed_solution(name, changes))
    return _known_verdicts.get(key)


def _is_alike(wrong: Wrong, known: Wrong | None) -> bool:
    if known is None or (known.given, known.observation) != (wrong.given, wrong.observation):
        return False
    return same(wrong.measured, known.measured)
