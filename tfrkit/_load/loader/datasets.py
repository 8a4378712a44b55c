"""Batches in the forms that frameworks take: a `tf.data.Dataset`, or NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfrkit._load.devices import full_name, require_device
from tfrkit._load.readers.plan import Pass
from tfrkit._util.errors import Error, one_of
from tfrkit._util.memory import keep_freed_memory
from tfrkit._util.tensorflow import Batch, tf
from tfrkit.layouts.layout import Layout

Names = str | Sequence[str] | None


@dataclass(frozen=True, repr=False)
class NumpyBatches:
    """Batches of NumPy arrays. Each iteration is a new pass."""

    _start: Callable[[], Pass]
    _count: Callable[[], int]
    layout: Layout

    def __iter__(self) -> Pass:
        return self._start()

    def __len__(self) -> int:
        return self._count()

    def __bool__(self) -> bool:
        return True


def from_python(start: Callable[[], Pass], spec: Any) -> tf.data.Dataset:
    """Return a dataset of what `start()` yields."""

    def generator() -> Pass:
        keep_freed_memory()  # By now, from_generator has changed that setting.
        return start()

    # The autotuner would add a thread that calls Python, even while Python is exiting.
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.from_generator(generator, output_signature=spec).with_options(options)


def for_model(
    dataset: tf.data.Dataset, inputs: Names, targets: Names, device: str | None
) -> tf.data.Dataset:
    dataset = _select(dataset, inputs, targets)
    name = "CPU" if device is None else require_device(device)
    # prefetch_to_device takes all of a batch, and sends int32 to a GPU, back, and there again.
    specs = tf.nest.flatten(dataset.element_spec)
    has_masks = any(spec.dtype == tf.int32 and spec.shape.rank == 4 for spec in specs)
    if name == "CPU" or (name.startswith("GPU") and has_masks):
        return dataset
    return dataset.apply(tf.data.experimental.prefetch_to_device(full_name(name), 2))


def _select(dataset: tf.data.Dataset, inputs: Names, targets: Names) -> tf.data.Dataset:
    """Turn a dataset of dicts into one of `inputs` or of `(inputs, targets)`."""
    if inputs is None and targets is None:
        return dataset
    if inputs is None:
        raise Error('targets needs inputs too, as in as_dataset(inputs="image", targets="label").')
    known = list(dataset.element_spec)

    def pick(batch: Mapping[str, Any], argument: str, names: Names) -> Any:
        if isinstance(names, list | tuple):
            return tuple(pick(batch, argument, name) for name in names)
        return batch[one_of(argument, names, known)]

    @tf.autograph.experimental.do_not_convert
    def split(batch: Batch) -> Any:
        x = pick(batch, "inputs", inputs)
        if targets is None:  # Keras would take a bare tuple of inputs for (inputs, targets).
            return (x,) if isinstance(x, tuple) else x
        return x, pick(batch, "targets", targets)

    return dataset.map(split)
