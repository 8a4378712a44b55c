"""`sample`: small arguments for an exercise, which show their values and an answer's result."""

import atexit
import inspect
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tfrkit._records.example import parse
from tfrkit._records.framing import read_frames
from tfrkit._util.errors import Error, counted, printable
from tfrkit._util.tensorflow import hide_first_notices, no_deprecation_notices, tf
from tfrkit.exercises.catalogue import named
from tfrkit.exercises.comparisons import take
from tfrkit.exercises.course import code_of
from tfrkit.exercises.descriptions import bracketed, describe, images_in
from tfrkit.exercises.exceptions import errors_as_verdicts
from tfrkit.exercises.outcome import Help
from tfrkit.exercises.reports import Feedback, drawn
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import NotAttempted, Wrong
from tfrkit.exercises.watchdog import run_with_limits

_MOST_ELEMENTS = 24


def sample(name: str | Callable[..., Any]) -> dict[str, Any]:
    """Small arguments for an exercise, as a dict that shows their values.

    Given your function in place of its name, it also shows what your function makes of them.
    To work with that result, call `f(**sample(name))`. Each call makes new arguments. Files are
    temporary, and are deleted when Python exits.
    """
    exercise = named(name).name
    hide_first_notices()
    return _Sample(exercise, name).shown() if callable(name) else _Sample(exercise, None)


def _arguments(exercise: str) -> dict[str, Any]:
    """Return the exercise's own sample, or else the first arguments that its judge tries."""
    code, arguments = code_of(exercise), {}

    def note_and_stop(*values: Any) -> None:
        arguments.update(inspect.signature(getattr(code, exercise)).bind(*values).arguments)
        raise NotAttempted

    folder = tempfile.mkdtemp(prefix="tfrkit-exercises-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    trial = Trial(note_and_stop, Path(folder))
    if hasattr(code, "sample"):
        return code.sample(trial)
    with suppress(NotAttempted):
        code.judge(trial)
    return arguments


class _Sample(Help, dict[str, Any]):
    _format = "html"

    def __init__(self, exercise: str, answer: Callable[..., Any] | None) -> None:
        super().__init__(_arguments(exercise))
        self._exercise = exercise
        self._answer = answer

    def __repr__(self) -> str:
        return "\n".join(map(printable, self._report.text().split("\n")))

    def _repr_html_(self) -> str:
        return self._report.html()

    @cached_property
    def _report(self) -> Feedback:
        rows = {name: _shown(value, []) for name, value in self.items()}
        if self._answer is None:
            return Feedback(rows, b"", [])
        images: list[Any] = []
        try:
            with errors_as_verdicts(self._answer):
                rows["Your result"] = run_with_limits(lambda: self._result(images), lambda: None)
        except NotAttempted as verdict:
            return Feedback(rows, b"", [str(verdict)])
        except Wrong as verdict:
            rows["Your result"] = verdict.found
        return Feedback(rows, drawn({"yours": images}, "The first images of your result"), [])

    def _result(self, images: list[Any]) -> str:
        arguments = _arguments(self._exercise)  # New ones, since the answer may use them up.
        answer: Any = self._answer
        with no_deprecation_notices():
            result = answer(*arguments.values())
        if result is None and "path" in arguments:
            return f"nothing (`None`). `path` is now {_file(arguments['path'])}"
        return _shown(result, images)


def _shown(value: Any, images: list[Any]) -> str:
    """Describe a value with the contents of its datasets and files. Add its images to `images`."""
    if isinstance(value, tf.data.Dataset):
        elements = take(value, _MOST_ELEMENTS + 1)
        images += images_in(elements[:4])
        return _elements(elements)
    if isinstance(value, tuple | list) and any(isinstance(x, tf.data.Dataset | str) for x in value):
        opening, closing = "()" if isinstance(value, tuple) else "[]"
        return bracketed(opening, [_shown(part, images) for part in value], closing)
    if isinstance(value, str) and value.endswith(".tfrecords"):
        return _file(value)
    if (
        isinstance(value, tf.Tensor)
        and value.dtype == tf.string
        and not tf.is_symbolic_tensor(value)
    ):
        with suppress(Error, TypeError):
            return f"a serialized Example: {_features(value.numpy())}"
    if inspect.isroutine(value) and value.__doc__:
        return f"a function that {value.__doc__}"
    images += images_in(value)
    return describe(value)


def _elements(elements: list[Any]) -> str:
    length = counted(len(elements), "element")
    if len(elements) > _MOST_ELEMENTS:
        length = f"more than {_MOST_ELEMENTS} elements"
    texts = list(map(describe, elements[:_MOST_ELEMENTS]))
    separator = ", "
    if any(len(text) > 30 for text in texts):
        separator, texts = "\n", texts[:3]
    if len(texts) < len(elements):
        texts.append("…")
    return f"a dataset of {length}:\n{separator.join(texts)}".strip()


def _file(path: str) -> str:
    if not os.path.exists(path):
        return "the name of a file that does not exist"
    try:
        payloads = [payload for _, payload in read_frames(path, None)]
    except Error:
        return f"a file of {counted(os.path.getsize(path), 'byte')}"
    text = f"a file of {counted(len(payloads), 'record')}"
    if not payloads:
        return text
    try:
        return f"{text}. The first: {_features(payloads[0])}"
    except Error:
        return f"{text}: {describe(payloads)}"


def _features(payload: bytes) -> str:
    return describe({key: list(stored.values) for key, stored in parse(payload).items()})
