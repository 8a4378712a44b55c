"""Two endless streams of images, side by side."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from tfrkit._load.loader.batches import Batches
from tfrkit._load.loader.datasets import Names, NumpyBatches, for_model
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.layouts import Layout


class Unpaired:
    """Batches `{"a": ..., "b": ...}`. Each side repeats by itself, so their lengths may differ."""

    def __init__(self, a: Batches, b: Batches) -> None:
        self._a, self._b = a, b
        self.skipped = [*a.skipped, *b.skipped]
        """With `skip_damaged`, each stretch of damage that is passed over."""
        image = a.layout.pictures[0]
        self.layout = Layout([replace(image, name=name, key=name) for name in "ab"], "domains")

    def __repr__(self) -> str:
        return f"<two domains, each {self._a!r}>"

    def __iter__(self) -> Generator[Batch, None, None]:
        return _zipped(self._a, self._b)

    def as_numpy(self) -> NumpyBatches:
        """Return the batches as dicts of NumPy arrays, as for `load`."""
        start = partial(_zipped, self._a.as_numpy(), self._b.as_numpy())
        return NumpyBatches(start, self._a.__len__, self.layout)

    def as_dataset(self, inputs: Names = None, targets: Names = None) -> tf.data.Dataset:
        """Return the batches as a `tf.data.Dataset`, as for `load`."""
        sides = [side._host_dataset(has_epochs=False) for side in (self._a, self._b)]
        both = tf.data.Dataset.zip(*sides)
        return for_model(both.map(_side_by_side), inputs, targets, self._a._plan.device)


def _zipped(a: Any, b: Any) -> Generator[Batch, None, None]:
    with closing(iter(a)) as first, closing(iter(b)) as second:
        yield from map(_side_by_side, first, second)


def _side_by_side(a: Batch, b: Batch) -> Batch:
    return {"a": a["image"], "b": b["image"]}
