"""`check`: an answer goes to its judge, and whatever happens becomes an outcome."""

import inspect
import re
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfrkit._tensorflow import hide_first_notices
from tfrkit.errors import Error
from tfrkit.exercises import history, solutions
from tfrkit.exercises.catalogue import named
from tfrkit.exercises.history import CORRECT, NOT_ATTEMPTED, WRONG
from tfrkit.exercises.judges import judge_of
from tfrkit.exercises.outcome import Outcome
from tfrkit.exercises.trials import NotAttempted, Trial, Wrong
from tfrkit.exercises.watchdog import run_with_limits
from tfrkit.views.canvas import as_png
from tfrkit.views.galleries import compare

_WRAPPING = re.compile(
    r"\{\{.*?\}\} ?|\[\[.*?\]\]|\[Op:.*|Detected at node.*?\n\n"
    r"|Error in user-defined .*?with iterator: \S+:|; NodeDef: .*"
    r"|outer_factory\.<locals>\.inner_factory\.<locals>\.(?:tf__)?",
    re.DOTALL,
)
_PATIENCE = {"capstone": 4}  # It reads a slow pipeline five times, and then trains a model.
_UNPARSABLE_TYPE = re.compile(  # As it is raised eagerly, and as it is raised during tracing.
    r"attr '(?:Tdense|sparse_types|ragged_value_types)' of (\w+) is not in the list"
    r"|parameter '(?:dense_defaults|sparse_types|ragged_value_types)' has DataType (\w+) not in"
)


def check(name: str, answer: Callable[..., Any], *, save: bool = True) -> Outcome:
    """Try your function on several inputs, and say whether it is right, or what is wrong.

    Nothing that the function does is raised. `save=False` leaves your progress as it is.
    """
    name = named(name).name
    hide_first_notices()
    try:
        _require_function(name, answer)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            trial = Trial(answer, Path(folder))
            report = run_with_limits(
                lambda: judge_of(name)(trial), trial.cut_off, _PATIENCE.get(name, 1)
            )
        message = f'You can compare yours with `exercises.solution("{name}")`.'
        outcome = Outcome(name, CORRECT, f"{report} {message}" if report else message)
    except NotAttempted:
        words = (
            "Write your answer in the function, with a `return`. Then run its cell and this one."
        )
        return Outcome(name, NOT_ATTEMPTED, words)
    except Wrong as wrong:
        outcome = Outcome(name, WRONG, str(wrong), wrong.mistake, _picture(wrong))
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        outcome = _outcome_of_error(name, error, answer)
    if trouble := save and history.note(name, outcome.status, outcome.mistake):
        return replace(outcome, message=f"{outcome.message}\n{trouble}")
    return outcome


def _require_function(name: str, answer: Any) -> None:
    arguments = list(inspect.signature(getattr(solutions, name)).parameters)
    if answer is None or answer is ...:
        raise NotAttempted
    if not callable(answer):
        raise Wrong("not a function", f"Pass the function itself, `{name}`, without calling it.")
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(answer).bind(*arguments)
    except TypeError:
        message = f"The check calls it as `{name}({', '.join(arguments)})`."
        raise Wrong("wrong arguments", message) from None


def _picture(wrong: Wrong) -> bytes:
    with suppress(Error, ValueError, TypeError, IndexError):  # What came back may be no image.
        rows = {name: list(map(np.atleast_3d, row)) for name, row in wrong.pictures.items()}
        target = np.concatenate([image.ravel() for image in list(rows.values())[-1]])
        ends = (-1 if target.min() < 0 else 0, 255 if target.dtype == np.uint8 else 1)
        return as_png(compare(rows, value_range=ends, count=4, title="Yours and the target"))
    return b""


def _outcome_of_error(name: str, error: BaseException, answer: Any) -> Outcome:
    if match := _UNPARSABLE_TYPE.search(str(error)):
        asked = match[1] or match[2]
        asked = {"double": "float64", "half": "float16"}.get(asked, asked)
        message = f"A record holds only string, int64 and float32. Your spec asks for {asked}."
        return Outcome(name, WRONG, message, "wrong type")
    return Outcome(name, WRONG, _describe_error(error, answer), "an exception")


def _describe_error(error: BaseException, answer: Any) -> str:
    """The exception without TensorFlow's wrapping, and the learner's line that it came from."""
    text = str(getattr(error, "message", error))
    file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    lines = [x.line for x in traceback.extract_tb(error.__traceback__) if x.filename == file]
    if "in user code:" in text:  # AutoGraph quotes the lines, and ends with the real message.
        lines += re.findall(rf'File "{re.escape(str(file))}", line .*\n\s*(.*)', text)
        text = re.split(r"\n    \w+(?:Error|Exception): ", text)[-1]
    text = _WRAPPING.sub("", text)
    place = f"\nAt your line: `{lines[-1]}`" if lines else ""
    if "symbolic" in text.lower():
        place += "\nWhile `map` traces, a tensor has no value. Only TensorFlow ops can use it."
    return f"{type(error).__name__}: {' '.join(text.split())[:500]}{place}"
