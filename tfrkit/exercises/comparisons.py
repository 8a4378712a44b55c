"""Reading what an answer returns, and comparing it with the expected result."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrkit._graphs.internals import MissingInternals
from tfrkit._util.arrays import equal_values
from tfrkit._util.tensorflow import tf
from tfrkit.exercises.descriptions import MOST_VALUES, as_arrays, describe, images_in
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import NotAttempted, Wrong

WRONG_KIND = "wrong kind of result"


def take(dataset: Any, most: int) -> list[Any]:
    """Return up to `most` elements, as arrays."""
    if not isinstance(dataset, tf.data.Dataset):
        raise Wrong(WRONG_KIND, f"{describe(dataset)}, which is not a `tf.data.Dataset`")
    return [as_arrays(element) for element in dataset.take(most).as_numpy_iterator()]


def array(value: Any) -> np.ndarray:
    value = as_arrays(value)
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise Wrong(WRONG_KIND, f"{describe(value)}, in place of a tensor of numbers")
    return value


def parts(value: Any, *names: str) -> tuple[Any, ...]:
    if not isinstance(value, tuple | list) or len(value) != len(names):
        raise Wrong(WRONG_KIND, f"{describe(value)}, in place of `({', '.join(names)})`")
    return tuple(value)


def pairs(elements: Sequence[Any], *names: str) -> list[tuple[np.ndarray, ...]]:
    """Return elements that must each be a tuple of these tensors."""
    return [tuple(map(array, parts(element, *names))) for element in elements]


def matched(element: Any, pattern: bytes) -> re.Match[bytes]:
    """Return the match of an element that must be one string of this form."""
    is_text = isinstance(element, np.ndarray) and element.dtype == object and not element.ndim
    if is_text and (match := re.fullmatch(pattern, element.item())):
        return match
    raise Wrong("wrong elements", f"An element is {describe(element)}")


def number(value: Any) -> Any:
    """Return a tensor of one value as that value, whatever its shape."""
    value = as_arrays(value)
    return value.reshape(()) if isinstance(value, np.ndarray) and value.size == 1 else value


def same(one: Any, other: Any, tolerance: float = 1e-4) -> bool:
    """Whether two values have the same structure, shapes and values. Their types may differ."""
    return _difference(as_arrays(one), as_arrays(other), tolerance, check_types=False) is None


@dataclass(frozen=True)
class Case:
    given: str
    arguments: Sequence[Any]
    expected: Any
    reason: str = ""
    """How the expected result comes about, if that is not plain."""


def require_results(
    trial: Trial,
    cases: Sequence[Case],
    observation: str,
    *,
    read: Callable[[Any], Any] = as_arrays,
    check_types: bool = False,
    tolerance: float = 1e-4,
    telling_ops: Sequence[str] = (),
) -> None:
    """Run every case, and show the first that fails. `observation` is for wrong values.

    A known wrong answer must give the same in all the cases, so that none matches by chance. If
    one has the same result in all of them, `telling_ops` must tell it from a constant.
    """

    def begin(case: Case) -> None:
        trial.case(case.given, f"{describe(case.expected)} {case.reason}".strip())

    results = []
    for case in cases:
        begin(case)
        try:
            results.append(as_arrays(read(trial.call(*case.arguments))))
        except (NotAttempted, NotImplementedError, MissingInternals):
            raise
        except Exception as error:
            results.append(error)
    measured = ["raised" if isinstance(x, Exception) else x for x in results]
    if telling_ops and not isinstance(results[0], Exception) and same(results[1:], results[:-1]):
        measured.append(_use_of(telling_ops, trial, cases))
    for case, result in zip(cases, results, strict=True):
        begin(case)
        if isinstance(result, Exception):
            raise result
        require_equal(
            result,
            case.expected,
            observation,
            measured,
            check_types=check_types,
            tolerance=tolerance,
        )


def _use_of(ops: Sequence[str], trial: Trial, cases: Sequence[Case]) -> str:
    """Say whether the answer runs one of these ops, named as TensorFlow's Python wrappers are."""
    successes = []

    def note(frame: Any, event: str, result: Any) -> None:
        if event == "return" and frame.f_code.co_name in ops:
            successes.append(result is not None)

    sys.setprofile(note)
    try:
        for case in cases:
            trial.call(*case.arguments)
    finally:
        sys.setprofile(None)
    if not successes:
        return "never run"
    return "gave a result" if any(successes) else "always failed"


def require_equal(
    found: Any,
    target: Any,
    observation: str,
    measured: Any = None,
    *,
    expected: str = "",
    check_types: bool = False,
    tolerance: float = 1e-4,
) -> None:
    """`observation` is for wrong values. It, `measured` and `expected` are as for `Wrong`."""
    if difference := _difference(as_arrays(found), as_arrays(target), tolerance, check_types):
        kind, detail = difference
        pictures = {"expected": images_in(target), "yours": images_in(found)}
        shown = describe(found) + detail
        raise Wrong(kind or observation, shown, measured, expected=expected, pictures=pictures)


def _difference(
    found: Any, expected: Any, tolerance: float, check_types: bool
) -> tuple[str, str] | None:
    """Return the first difference: its kind, which is "" for values, and a line about it."""
    if type(found) is not type(expected):
        return WRONG_KIND, ""
    if isinstance(expected, dict):
        if set(found) != set(expected):
            return "wrong key", ""
        found, expected = tuple(found[key] for key in expected), tuple(expected.values())
    if isinstance(expected, tuple):
        if len(found) != len(expected):
            return "wrong length", f"\nIts length is {len(found)}, and should be {len(expected)}."
        each = zip(found, expected, strict=True)
        differences = (_difference(x, y, tolerance, check_types) for x, y in each)
        return next(filter(None, differences), None)
    if not isinstance(expected, np.ndarray):
        return None if found == expected else ("", "")
    if found.shape != expected.shape:
        return "wrong shape", ""
    if check_types and found.dtype != expected.dtype:
        return "wrong dtype", ""
    return _difference_in_values(found, expected, tolerance)


def _difference_in_values(
    found: np.ndarray, expected: np.ndarray, tolerance: float
) -> tuple[str, str] | None:
    equal = equal_values(found, expected, tolerance)
    if np.all(equal):
        return None
    if found.size <= MOST_VALUES:
        return "", ""
    place = tuple(np.argwhere(~equal)[0].tolist())
    return "", (
        f"\n{np.sum(~equal):,} of {found.size:,} values differ. The first is at {list(place)}: "
        f"{describe(found[place])}, in place of {describe(expected[place])}."
    )
