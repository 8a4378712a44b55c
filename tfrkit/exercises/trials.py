"""What a judge works with: the answer, inputs for it, and safe ways to read what it gives."""

import io
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfrkit import samples
from tfrkit._tensorflow import HOST, tf
from tfrkit.errors import times
from tfrkit.exercises.verdicts import NotAttempted, Wrong
from tfrkit.records.example import Stored, parse, serialize
from tfrkit.records.framing import frame
from tfrkit.records.shards import open_shards


class Trial:
    def __init__(self, answer: Callable[..., Any], folder: Path) -> None:
        self.answer, self._folder, self._files = answer, folder, 0

    def call(self, *arguments: Any, may_be_none: bool = False) -> Any:
        try:
            result = self.answer(*arguments)
        except NotImplementedError:
            raise NotAttempted from None
        if (result is None or result is ...) and not may_be_none:
            raise NotAttempted
        return result

    def mapped(self, inputs: Sequence[Any], count: int, *settings: Any) -> list[Any]:
        """What the answer makes of `count` copies of the inputs, inside `Dataset.map`."""
        copies = tf.data.Dataset.from_tensors(tuple(inputs)).repeat(count)

        def step(*tensors: tf.Tensor) -> Any:
            result = self.answer(*tensors, *settings)
            return tuple(result) if isinstance(result, list) else _attempted(result)

        try:
            return take(copies.map(step), count)
        except NotImplementedError as error:
            if "symbolic" in str(error):  # NumPy was handed a tensor that has no value yet.
                raise
            raise NotAttempted from None

    def path(self) -> str:
        self._files += 1
        return str(self._folder / f"{self._files}.tfrecords")

    def file(self, payloads: Iterable[bytes], pack: Callable[[bytes], bytes] = bytes) -> str:
        Path(path := self.path()).write_bytes(pack(b"".join(map(frame, payloads))))
        return path

    def numbers(self, count: int, start: int = 0) -> tf.data.Dataset:
        """Stand-ins for records. From a file, so that `cut_off` can end a loop over them."""
        texts = tf.data.TFRecordDataset(self.file(b"%d" % n for n in range(start, start + count)))
        numbers = texts.map(as_written(lambda text: tf.strings.to_number(text, tf.int64)))
        return numbers.apply(tf.data.experimental.assert_cardinality(count))

    def cut_off(self) -> None:
        for file in self._folder.iterdir():
            with suppress(OSError):
                file.unlink()


as_written = tf.autograph.experimental.do_not_convert


@as_written
def _attempted(result: Any) -> Any:
    if result is None or result is ...:
        raise NotAttempted
    return result


def record(**features: Any) -> bytes:
    """A serialized Example. Arrays are stored as their bytes."""
    stored = {}
    for key, value in features.items():
        values = [value.tobytes()] if isinstance(value, np.ndarray) else value
        values = values if isinstance(values, list) else [values]
        stored[key] = Stored(
            {bytes: "string", int: "int64", float: "float32"}[type(values[0])], values
        )
    return serialize(stored)


@cache
def _jpegs() -> list[bytes]:
    payloads = islice(open_shards(samples.path("domain_a"))[0].payloads(), 8)
    return [parse(payload)["image/encoded_image"].values[0] for payload in payloads]


def photo(number: int, height: int, width: int) -> np.ndarray:
    """A real picture, so that a mistake can be seen."""
    with Image.open(io.BytesIO(_jpegs()[number % 8])) as picture:
        return np.array(picture.convert("RGB").resize((width, height)))


def take(dataset: Any, most: int) -> list[Any]:
    """Up to `most` elements in NumPy, and one more if there is one."""
    if not isinstance(dataset, tf.data.Dataset):
        raise Wrong(
            "not a data set", f"It must return a `tf.data.Dataset`, not {kind_of(dataset)}."
        )
    return list(dataset.take(most + 1).as_numpy_iterator())


def kind_of(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        dtype = getattr(value.dtype, "name", value.dtype)
        return f"{times(value.shape) or 'one'} {dtype}"
    return f"a {type(value).__name__}" + (
        f" of {len(value)}" if isinstance(value, tuple | list) else ""
    )


def array(value: Any) -> np.ndarray:
    with suppress(ValueError, TypeError):
        if (
            not isinstance(value, tf.data.Dataset)
            and (found := np.asarray(value)).dtype.kind in "biuf"
        ):
            return found
    raise Wrong("wrong kind of result", f"A tensor of numbers was expected, not {kind_of(value)}.")


def number(value: Any) -> float:
    if (found := array(value)).size != 1:
        raise Wrong("wrong kind of result", f"One number was expected, not {kind_of(value)}.")
    return found.item()


def parts(value: Any, names: Sequence[str]) -> list[Any]:
    if not isinstance(value, tuple | list) or len(value) != len(names):
        raise Wrong(
            "wrong kind of result", f"`({', '.join(names)})` was expected, not {kind_of(value)}."
        )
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
        raise Wrong(
            "wrong batching", f"Each element should be {wanted}, but one is {kind_of(found)}."
        )
    return np.concatenate([np.zeros(0, np.int64), *map(np.ravel, arrays)])


def require_each(found: np.ndarray, count: int, times_each: int = 1) -> None:
    """Every number below `count`, just so often."""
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
            "should "
            f"give {count * times_each:,}, with {count:,} different.",
        )


def require_batch_size(batches: Sequence[Any], size: int) -> None:
    if sizes := [len(batch) for batch in batches[:-1] or batches if len(batch) != size]:
        raise Wrong("wrong batching", f"With `batch_size={size}`, a batch has {sizes[0]} records.")


def follows_the_file(order: np.ndarray) -> bool:
    """Whether early records come early. A fair shuffle does so once in some millions of tries."""
    return abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) > 5.3 / len(order) ** 0.5


def counting(step: Callable[..., Any]) -> tuple[Callable[..., Any], tf.Variable]:
    """`step`, and a count of how often it has really run, inside `map` too."""
    with tf.device(HOST):
        calls = tf.Variable(0, dtype=tf.int64)

    @as_written
    def counted(value: Any) -> Any:
        with tf.control_dependencies([calls.assign_add(1, use_locking=True)]):
            return step(tf.identity(value))

    return counted, calls
