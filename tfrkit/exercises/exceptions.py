"""An answer's exception, without TensorFlow's wrapping and with the learner's own line."""

import re
import traceback
from typing import Any

from tfrkit._util.errors import error_text
from tfrkit.exercises.verdicts import Wrong


def verdict_on(error: BaseException, answer: Any) -> Wrong:
    if isinstance(error, Wrong):
        return error
    text = str(getattr(error, "message", error))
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
