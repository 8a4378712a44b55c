"""An answer's exception as a verdict: with the learner's line, and without TensorFlow's notes."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfrkit._graphs.internals import MissingInternals
from tfrkit._util.errors import error_text
from tfrkit.exercises.verdicts import NotAttempted, Verdict, Wrong

_STOPS_AT_RAISE = (
    "Your function stops at `raise NotImplementedError`. Delete that line, so that your own code "
    "runs. Then run its cell and this one."
)


@contextmanager
def errors_as_verdicts(answer: Any) -> Iterator[None]:
    """Turn each exception that can be the answer's fault into a verdict."""
    try:
        yield
    except (Verdict, MissingInternals, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise _verdict_on(error, answer) from None


def _verdict_on(error: BaseException, answer: Any) -> Verdict:
    text = str(getattr(error, "message", error))
    # A stub's error is bare, unlike TensorFlow's. AutoGraph puts the lines of code before it.
    is_bare = not text.rpartition("NotImplementedError:")[2].strip()
    if isinstance(error, NotImplementedError) and is_bare:
        return NotAttempted(_STOPS_AT_RAISE)
    file = getattr(getattr(answer, "__code__", None), "co_filename", None)
    lines = [x.line for x in traceback.extract_tb(error.__traceback__) if x.filename == file]
    if "in user code:" in text:  # AutoGraph quotes the lines.
        lines += re.findall(rf'File "{re.escape(str(file))}", line .*\n\s*(.*)', text)
    found = raised = error_text(error)
    if lines:
        found += f"\nAt your line: `{lines[-1]}`"
    if "symbolic" in raised.lower():
        found += "\nA symbolic tensor is one that `map` is tracing. Only TensorFlow ops can use it."
    return Wrong("an exception", found, measured=raised)
