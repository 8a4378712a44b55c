"""A reader together with the augmentation on the host. Either `tf.data` runs both, or Python."""

from contextlib import closing
from functools import partial
from itertools import repeat

from tfrkit._load.readers import joining
from tfrkit._load.readers.dataset_reader import DatasetReader
from tfrkit._load.readers.hand_over import with_tensors
from tfrkit._load.readers.outer_stages import with_options
from tfrkit._load.readers.plan import Pass
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Sampler, Seeds
from tfrkit._load.readers.scaling import values_in
from tfrkit._load.readers.service import read_from_service
from tfrkit._util.memory import keep_freed_memory
from tfrkit._util.tensorflow import HOST, Batch, tf
from tfrkit._util.threads import CORES, parallel_map
from tfrkit.augment.steps import Augmentation, is_per_example
from tfrkit.decode import batch_spec


class DatasetFeed:
    """One `tf.data.Dataset`, which needs no Python. A service's workers can run it too."""

    at_once = 1

    def __init__(
        self, reader: DatasetReader, augment: Augmentation | None, sampler: Sampler
    ) -> None:
        self._reader, self._augment = reader, augment
        passes = sampler.dataset(partial(reader.dataset, augment=augment))
        self.dataset = with_options(passes, reader.layout, reader.plan)
        self.spec = self.dataset.element_spec

    def burst(self) -> int:
        return self._reader.burst()

    def read(self, seeds: Seeds, joined: bool) -> Pass:
        if self._reader.plan.service:
            yield from read_from_service(self._reader, self._augment, seeds)
            return
        with tf.device(HOST):
            iterator = iter(self.dataset)  # It finds the same seeds by itself.
        yield from iterator


class PythonFeed:
    """Augments in threads, `at_once` joined batches in each call, with a seed for each batch."""

    dataset = None

    def __init__(self, reader: Reader, augment: Augmentation | None) -> None:
        self._reader, self._plan, self._augments = reader, reader.plan, augment is not None
        layout, plan = reader.layout, reader.plan
        self.spec = spec = batch_spec(layout, plan.known_batch_size)
        self.at_once = 1
        may_join = not plan.augment or is_per_example(plan.augment)
        if reader.joins_batches and not layout.of_any_size and may_join:
            values = values_in(layout.outputs)
            self.at_once = joining.batches_at_once(plan, values, joining.VALUES_TO_AUGMENT)
        if augment:
            self._trace(augment, spec)

    def burst(self) -> int:
        return self.at_once * CORES if self._augments else self._reader.burst()

    def _trace(self, augment: Augmentation, spec: Batch) -> None:
        keep_freed_memory()
        count, batch_size = self.at_once, self._plan.batch_size
        self._one = tf.function(augment).get_concrete_function(spec, tf.TensorSpec([2], tf.int64))
        self.spec = tf.nest.map_structure(tf.type_spec_from_value, self._one.structured_outputs)
        if count == 1:
            return

        @tf.function(autograph=False)
        def augment_and_cut(joined: Batch, seeds: tf.Tensor) -> list[Batch]:
            return list(joining.cut_apart(self._joined(joined, seeds), batch_size))

        inputs = joining.with_length(spec, count * batch_size), tf.TensorSpec([count, 2], tf.int64)
        self._joined = tf.function(augment).get_concrete_function(*inputs)
        self._joined_then_cut = augment_and_cut.get_concrete_function(*inputs)

    def read(self, seeds: Seeds, joined: bool) -> Pass:
        """Yield the batches of one pass. With `joined`, each element may be `at_once` of them."""
        count = self.at_once if joined or self._augments else 1
        batches = joining.read_joined(self._reader.read, self._plan, seeds, count)
        return self._augmented(with_tensors(batches), seeds, joined) if self._augments else batches

    def _augmented(self, joined: Pass, seeds: Seeds, keep_joined: bool) -> Pass:
        stream = seeds.stream("augment")
        if self.at_once > 1:
            stream = stream.batch(self.at_once)
        tasks = zip(joined, stream, repeat(keep_joined))
        workers = joining.workers_for(self._plan, "augment")
        with closing(joined), closing(parallel_map(self._augment, tasks, workers)) as results:
            for batches in results:
                while batches:  # The list must not keep a batch alive once it is delivered.
                    yield batches.pop(0)

    def _augment(self, joined: Batch, seeds: tf.Tensor, keep_joined: bool) -> list[Batch]:
        batch_size = self._plan.batch_size
        with tf.device(HOST):
            if self.at_once == 1:
                return [self._one(joined, seeds)]
            if joining.length_of(joined) < self.at_once * batch_size:  # The end of the pass.
                return list(map(self._one, joining.cut_apart(joined, batch_size), seeds))
            if keep_joined:
                return [self._joined(joined, seeds)]
            return self._joined_then_cut(joined, seeds)


def feed_of(
    reader: Reader, augment: Augmentation | None, sampler: Sampler
) -> DatasetFeed | PythonFeed:
    if isinstance(reader, DatasetReader):
        return DatasetFeed(reader, augment, sampler)
    return PythonFeed(reader, augment)
