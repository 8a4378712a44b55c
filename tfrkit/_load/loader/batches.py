"""What `load` returns. It iterates, counts and converts the pipeline that it is given."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tfrkit._load.loader import passes
from tfrkit._load.loader.datasets import Names, NumpyBatches, for_model, from_python
from tfrkit._load.loader.distribution import for_distribution
from tfrkit._load.loader.file_checks import known_whole
from tfrkit._load.loader.random_access import Records
from tfrkit._load.readers.feeds import DatasetFeed, PythonFeed
from tfrkit._load.readers.hand_over import with_tensors
from tfrkit._load.readers.joining import with_length
from tfrkit._load.readers.plan import Pass, Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Sampler
from tfrkit._load.source import OpenSource
from tfrkit._records.shards import count_records, open_shards
from tfrkit._util.errors import Error
from tfrkit._util.iterables import closed_at_exit
from tfrkit._util.tensorflow import start_runtime, tf
from tfrkit.layouts.layout import Layout


class Pipeline(NamedTuple):
    """The stages that `build_pipeline` has made, for the files as they were then."""

    reader: Reader
    feed: DatasetFeed | PythonFeed
    run: Callable[..., Pass]
    """Starts a pass, given a stage that converts its batches, and whether they may be joined."""


class Uncountable(Error, TypeError):
    """`list(batches)` asks for a length, and after a TypeError goes on without one."""


class Batches:
    """An iterable of batches that leaves no thread behind.

    Each iteration is a new pass, shuffled and augmented afresh, as with a `tf.data.Dataset`.
    A seed fixes the whole sequence of passes, however far each is read.

    Attributes:
        layout: describes the batches as they are delivered, for `tfrkit.views`.
        skipped: with `skip_damaged`, each stretch of damage that is passed over.
    """

    def __init__(
        self, source: OpenSource, plan: Plan, build: Callable[[OpenSource, Plan, Sampler], Pipeline]
    ) -> None:
        self.layout = Layout(source.layout.features, source.layout.name)
        self.skipped = source.skipped
        self._source = source
        self._plan = plan
        self._build = build
        # By device, because `as_dataset` needs a pipeline that has none.
        self._samplers: dict[object, Sampler] = defaultdict(partial(Sampler, plan.seed))
        pipeline = build(source, plan, self._samplers[plan.device])
        self._pipelines = {plan.device: pipeline}
        self._has_records = pipeline.reader.random_access

    def __repr__(self) -> str:
        plan = self._plan
        return (
            f"<batches of {plan.batch_size}: layout {self.layout.name!r}, reader {plan.reader!r}, "
            f"shuffle={plan.shuffle}, epochs={plan.epochs}>"
        )

    def _pipeline(self, plan: Plan) -> Pipeline:
        """Return the pipeline for the plan's device. It is built again if a file has changed."""
        shards = self._source.shards
        for shard in shards:
            if shard.origin and shard.origin.file.changed():
                cause = "the file has changed since it was checked."
                raise Error(cause, cure="Load it again.", path=shard.name)
        if any(shard.changed(strictly=True) for shard in shards):
            self._source = self._source._replace(shards=open_shards(shards))
            self._pipelines.clear()
        if plan.device not in self._pipelines:
            sampler = self._samplers[plan.device]
            self._pipelines[plan.device] = self._build(self._source, plan, sampler)
        return self._pipelines[plan.device]

    def __iter__(self) -> Pass:
        return self._start(self._plan, with_tensors)

    def _start(self, plan: Plan, convert: Callable[[Pass], Pass], joined: bool = False) -> Pass:
        def run() -> Pass:  # A pass is counted when its first batch is asked for.
            yield from self._pipeline(plan).run(convert, joined)

        return closed_at_exit(run())

    def _burst(self) -> int:
        """Return how many batches tend to be finished together. A benchmark times whole bursts."""
        return self._pipeline(self._plan).feed.burst()

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """Return the number of batches in a pass. Without an index, the records are counted."""
        return self._count(self._plan)

    def _count(self, plan: Plan) -> int:
        if plan.epochs is None:
            raise TypeError("With epochs=None the batches never end, and so have no length.")
        try:
            reader = self._pipeline(plan).reader
            table = reader.table()
            records = len(table) if table else count_records(reader.shards)
        except Error as error:
            raise Uncountable().updated(**vars(error)) from None
        whole, rest = divmod(records * plan.epochs, plan.batch_size)
        return whole + 1 if rest and not plan.drop_remainder else whole

    @property
    def records(self) -> Records:
        """Single examples by number, where the reader has random access."""
        if not self._has_records:
            who = "A cache" if self._plan.cache else f'"{self._plan.reader}"'
            raise AttributeError(f'{who} has no single records. "indexed" has, without a cache.')
        return Records(self._table, self._source.layout)

    def _table(self) -> Any:
        return self._pipeline(self._plan).reader.table()

    def as_numpy(self) -> NumpyBatches:
        """Return the batches as dicts of NumPy arrays, for PyTorch and JAX."""
        start = partial(self._start, self._plan, passes.with_arrays)
        return NumpyBatches(start, self.__len__, self.layout)

    def as_dataset(self, inputs: Names = None, targets: Names = None) -> tf.data.Dataset:
        """Return the batches as a `tf.data.Dataset`, for `keras.Model.fit`.

        `inputs` and `targets` each name an entry of the batch, or list several. With neither,
        the elements are whole batches. Faults arrive as TensorFlow's errors. The dataset knows its
        length, unless it is copied to a `device` other than "CPU".
        """
        return for_model(self._host_dataset(), inputs, targets, self._plan.device)

    def _host_dataset(self, has_epochs: bool = True) -> tf.data.Dataset:
        """Return the dataset before its copy to a device. It can only augment on the host."""
        start_runtime()
        if self._plan.transfer != "float32":
            cause = 'A dataset cannot convert on the device, so transfer="uint8" has no effect.'
            raise Error(cause, cure="Iterate the batches themselves, or leave transfer out.")
        plan = replace(self._plan, device=None)
        reader, feed, _ = self._pipeline(plan)
        start = partial(self._start, plan, with_tensors)
        # A service and unchecked compressed files need the checks in Python. Repaired copies last
        # as long as this object, which only a generator keeps alive.
        needs_python = plan.service or self.skipped or not all(map(known_whole, reader.shards))

        if feed.dataset is not None and not needs_python:
            dataset = feed.dataset
        elif feed.at_once > 1:  # A call into Python costs more than a small batch does.
            joined = from_python(partial(start, joined=True), with_length(feed.spec, None))
            dataset = joined.rebatch(reader.plan.batch_size, plan.drop_remainder)
        else:
            dataset = from_python(start, feed.spec)

        dataset = for_distribution(dataset, reader, plan, dataset is feed.dataset, has_epochs)
        try:  # With a known number, Keras shows its steps, and starts again at the end.
            count = tf.data.INFINITE_CARDINALITY if plan.epochs is None else self._count(plan)
        except Uncountable:  # The fault will be met in its place.
            return dataset
        return dataset.apply(tf.data.experimental.assert_cardinality(count))
