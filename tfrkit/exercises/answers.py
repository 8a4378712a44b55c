"""Reading what an answer returns. Anything of the wrong kind raises `Wrong`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.errors import times
from tfrkit.exercises.trials import Wrong


def require_dataset(value: Any) -> tf.data.Dataset:
    if not isinstance(value, tf.data.Dataset):
        raise Wrong("not a data set", f"A `tf.data.Dataset` was expected, not {kind_of(value)}.")
    return value


def take(dataset: Any, most: int) -> list[Any]:
    """Up to `most` elements in NumPy, and one more if there is one."""
    return list(require_dataset(dataset).take(most + 1).as_numpy_iterator())


def kind_of(value: Any) -> str:
    if isinstance(value, tf.data.Dataset):
        return "a dataset"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        dtype = getattr(value.dtype, "name", value.dtype)
        return f"{times(value.shape) or 'one'} {dtype}"
    length = f" of {len(value)}" if isinstance(value, tuple | list) else ""
    return f"a {type(value).__name__}{length}"


def array(value: Any) -> np.ndarray:
    with suppress(ValueError, TypeError):
        if not isinstance(value, tf.data.Dataset) and np.asarray(value).dtype.kind in "biuf":
            return np.asarray(value)
    raise Wrong("wrong kind of result", f"A tensor of numbers was expected, not {kind_of(value)}.")


def number(value: Any) -> float:
    if (found := array(value)).size != 1:
        raise Wrong("wrong kind of result", f"One number was expected, not {kind_of(value)}.")
    return found.item()


def parts(value: Any, names: Sequence[str]) -> list[Any]:
    if not isinstance(value, tuple | list) or len(value) != len(names):
        message = f"`({', '.join(names)})` was expected, not {kind_of(value)}."
        raise Wrong("wrong kind of result", message)
    return list(value)


def same(found: np.ndarray, expected: Any, tolerance: float = 1e-4) -> bool:
    return found.shape == np.shape(expected) and bool(np.allclose(found, expected, 0, tolerance))


def span(values: np.ndarray) -> str:
    return f"from {values.min():.4g} to {values.max():.4g}" if values.size else "over nothing"


def joined(elements: Sequence[Any], rank: int) -> np.ndarray:
    """Numbers that came one by one (rank 0) or in batches (rank 1), as one array."""
    arrays = list(map(array, elements))
    for found in (found for found in arrays if found.ndim != rank):
        wanted = "a batch of records" if rank else "one record"
        message = f"Each element should be {wanted}. Your dataset gave {kind_of(found)}."
        raise Wrong("wrong batching", message)
    return np.concatenate([np.zeros(0, np.int64), *map(np.ravel, arrays)])


def require_each(found: np.ndarray, count: int, times_each: int = 1) -> None:
    """Every number below `count`, exactly `times_each` times."""
    if len(found) > count * times_each:
        raise Wrong(
            "too many records",
            f"It gives more than the {count * times_each:,} records that it should. Is there a "
            "`repeat()` without a count?",
        )
    if not np.array_equal(np.sort(found), np.arange(count).repeat(times_each)):
        raise Wrong(
            "records lost",
            f"It gives {len(found):,} records, {len(set(found.tolist())):,} of them different. It "
            f"should give {count * times_each:,}, with {count:,} different.",
        )


def require_batch_size(batches: Sequence[Any], size: int) -> None:
    if sizes := [len(batch) for batch in batches[:-1] or batches if len(batch) != size]:
        raise Wrong("wrong batching", f"With `batch_size={size}`, a batch has {sizes[0]} records.")


def follows_the_file(order: np.ndarray) -> bool:
    """Whether early records come early. A fair shuffle does so once in some millions of tries."""
    return abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) > 5.3 / len(order) ** 0.5


def first_of(bugs: Sequence[Wrong], lead: str = "") -> Wrong:
    """The first bug, with `lead` before its message and a count of the others after it."""
    more = f"\nThe check found {len(bugs) - 1} more to fix after this." if bugs[1:] else ""
    return Wrong(bugs[0].mistake, f"{lead}{bugs[0]}{more}", bugs[0].pictures)
