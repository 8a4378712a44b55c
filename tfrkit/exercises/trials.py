"""What a judge works with: the answer, inputs for it, and verdicts."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfrkit import samples
from tfrkit._tensorflow import HOST, tf
from tfrkit.records.example import Stored, parse, serialize
from tfrkit.records.framing import frame
from tfrkit.records.shards import open_shards


class Trial:
    def __init__(self, answer: Callable[..., Any], folder: Path) -> None:
        self.answer, self._folder, self._files = answer, folder, 0
        self._has_returned = False

    def call(self, *arguments: Any, may_be_none: bool = False) -> Any:
        try:
            result = self.answer(*arguments)
        except NotImplementedError:
            raise NotAttempted from None
        if (result is None or result is ...) and not may_be_none:
            if not self._has_returned:
                raise NotAttempted
            message = "For some inputs it returns nothing. Does every path end in a `return`?"
            raise Wrong("missing return", message)
        self._has_returned = True
        return result

    def mapped(self, inputs: Sequence[Any], count: int, *settings: Any) -> list[Any]:
        """What the answer makes of `count` copies of the inputs, inside `Dataset.map`."""
        return self.map_over(tf.data.Dataset.from_tensors(tuple(inputs)).repeat(count), *settings)

    def map_over(self, dataset: tf.data.Dataset, *settings: Any) -> list[Any]:
        def step(*tensors: tf.Tensor) -> Any:
            result = self.answer(*tensors, *settings)
            return tuple(result) if isinstance(result, list) else _attempted(result)

        try:
            return list(dataset.map(step).as_numpy_iterator())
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
        numbers = texts.map(no_autograph(lambda text: tf.strings.to_number(text, tf.int64)))
        return numbers.apply(tf.data.experimental.assert_cardinality(count))

    def cut_off(self) -> None:
        for file in self._folder.iterdir():
            with suppress(OSError):
                file.unlink()


no_autograph = tf.autograph.experimental.do_not_convert


@no_autograph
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
        dtype = {bytes: "string", int: "int64", float: "float32"}[type(values[0])]
        stored[key] = Stored(dtype, values)
    return serialize(stored)


@cache
def _jpegs() -> list[bytes]:
    payloads = islice(open_shards(samples.path("domain_a"))[0].payloads(), 8)
    return [parse(payload)["image/encoded_image"].values[0] for payload in payloads]


def photo(number: int, height: int, width: int) -> np.ndarray:
    """A real image, so that a mistake can be seen."""
    with Image.open(io.BytesIO(_jpegs()[number % 8])) as picture:
        return np.array(picture.convert("RGB").resize((width, height)))


@cache
def digits(split: str) -> tuple[np.ndarray, np.ndarray]:
    """The sample digits, sorted by class: `uint8` images of 28×28×1, and their labels."""
    records = list(map(parse, open_shards(samples.path("mnist", split))[0].payloads()))
    pixels = np.frombuffer(b"".join(x["image"].values[0] for x in records), np.uint8)
    labels = np.array([x["label"].values[0] for x in records], np.int64)
    order = np.argsort(labels, kind="stable")
    return pixels.reshape(-1, 28, 28, 1)[order], labels[order]


def parser(*int_keys: str) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
    """Parses "image" bytes and these int64s, from one record or from a vector of them."""
    spec = {key: tf.io.FixedLenFeature([], tf.int64) for key in int_keys}
    spec["image"] = tf.io.FixedLenFeature([], tf.string)
    return no_autograph(lambda records: tf.io.parse_example(records, spec))


def counting(step: Callable[..., Any]) -> tuple[Callable[..., Any], tf.Variable]:
    """`step`, and a count of how often it has really run, inside `map` too."""
    with tf.device(HOST):
        calls = tf.Variable(0, dtype=tf.int64)

    @no_autograph
    def counted(value: Any) -> Any:
        with tf.control_dependencies([calls.assign_add(1, use_locking=True)]):
            return step(tf.identity(value))

    return counted, calls


class Verdict(Exception):
    """How a judge stops."""

    ag_pass_through = True  # Raised inside `Dataset.map`, AutoGraph would change its type.


class NotAttempted(Verdict):
    pass


class Wrong(Verdict):
    """`mistake` is a few fixed words, which progress stores.

    `pictures` are rows to draw. The last is the target, whose values set black and white.
    """

    def __init__(self, mistake: str, message: str, pictures: Mapping[str, Any] | None = None):
        super().__init__(message)
        self.mistake, self.pictures = mistake, pictures or {}
