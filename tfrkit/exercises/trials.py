"""What a judge works with: the answer, files for it to read, and the case that it is on."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfrkit._records.framing import frame
from tfrkit._util.tensorflow import tf
from tfrkit.exercises import seeds
from tfrkit.exercises.fixtures import no_autograph
from tfrkit.exercises.verdicts import NotAttempted

RETURNS_NOTHING = (
    "Your function returns nothing. End it with a `return`. Then run its cell and this one."
)


class Trial:
    def __init__(self, answer: Callable[..., Any], folder: Path) -> None:
        self.answer = answer
        self.given = ""
        self.expected = ""
        # A sentence to add to any verdict. It is a function, since it may be slow to work out.
        self.remark: Callable[[], str] = lambda: ""
        self._folder = folder
        self._files = 0
        self._has_returned = False
        self._is_cut_off = False

    def case(self, given: str, expected: str) -> None:
        """Describe the next input and its right result. A failure shows both, however it comes."""
        if self._is_cut_off:
            raise RuntimeError("The check was stopped, and reports the case that it was on.")
        self.given = given
        self.expected = expected

    def call(self, *arguments: Any, may_be_none: bool = False) -> Any:
        result = self.answer(*arguments)
        if not (may_be_none or self._has_returned):
            _require_a_result(result)
        self._has_returned = True
        return result

    def mapped(self, dataset: tf.data.Dataset, *settings: Any) -> tf.data.Dataset:
        """Map the answer over a dataset of tuples. `settings` are its last arguments."""

        def step(*tensors: tf.Tensor) -> Any:
            result = self.answer(*tensors, *settings)
            _require_a_result(result)
            return tuple(result) if isinstance(result, list) else result

        with seeds.repeatable():
            return dataset.map(step)

    def mapped_copies(self, inputs: Sequence[Any], count: int, *settings: Any) -> tf.data.Dataset:
        return self.mapped(tf.data.Dataset.from_tensors(tuple(inputs)).repeat(count), *settings)

    def path(self) -> str:
        self._files += 1
        return str(self._folder / f"{self._files}.tfrecords")

    def file(self, payloads: Iterable[bytes]) -> str:
        path = self.path()
        Path(path).write_bytes(b"".join(map(frame, payloads)))
        return path

    def empty_records(self, count: int) -> str:
        """Return a file for a pipeline that will be built, but never read."""
        path = self.path()
        Path(path).write_bytes(frame(b"") * count)
        return path

    def numbers(self, count: int, start: int = 0) -> tf.data.Dataset:
        """Return stand-ins for records. They come from a file, so `cut_off` can end any loop."""
        texts = tf.data.TFRecordDataset(self.file(b"%d" % n for n in range(start, start + count)))
        numbers = texts.map(no_autograph(lambda text: tf.strings.to_number(text, tf.int64)))
        return numbers.apply(tf.data.experimental.assert_cardinality(count))

    def batches(self, arrays: Any, size: int) -> tf.data.Dataset:
        """Return batches of the arrays' rows, which `cut_off` can end too."""

        @no_autograph
        def rows(indices: tf.Tensor) -> Any:
            return tf.nest.map_structure(lambda array: tf.gather(array, indices), arrays)

        return self.numbers(len(tf.nest.flatten(arrays)[0])).batch(size).map(rows)

    def cut_off(self) -> None:
        """Take the answer's files away, and let the judge begin no other case."""
        self._is_cut_off = True
        for file in self._folder.iterdir():
            with suppress(OSError):
                file.unlink()


@no_autograph
def _require_a_result(result: Any) -> None:
    if result is None or result is ...:
        raise NotAttempted(RETURNS_NOTHING)
