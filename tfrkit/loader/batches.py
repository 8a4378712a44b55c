"""What `load` returns."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tfrkit._tensorflow import Batch, start_runtime, tf
from tfrkit._util.threads import CORES
from tfrkit.augment.steps import is_per_example
from tfrkit.decode import batch_spec
from tfrkit.devices import device_step, left_unscaled, require_device
from tfrkit.errors import Error
from tfrkit.layouts.layout import Layout
from tfrkit.loader import passes
from tfrkit.loader.augmenter import Augmenter, with_length
from tfrkit.loader.cache import (
    CachedReader,
    layout_from_cache,
    layout_to_cache,
    require_room_to_cache,
)
from tfrkit.loader.checks import fit_layout, fit_plan, require_room
from tfrkit.loader.datasets import Names, NumpyBatches, for_model, from_python
from tfrkit.loader.file_checks import known_whole
from tfrkit.loader.random_access import Records
from tfrkit.readers.partition import partition_files, select_records
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.readers.stages import finishing_step
from tfrkit.records.shards import Shard, count_records, open_shards
from tfrkit.source import OpenSource


class Uncountable(Error, TypeError):
    """`list(batches)` asks for a length, and after a TypeError goes on without one."""


class Batches:
    """An iterable of batches that leaves no thread behind.

    Each iteration is a new pass, shuffled and augmented afresh, as with a `tf.data.Dataset`.
    A seed fixes the whole sequence of passes.

    Attributes:
        layout: describes the batches as they are delivered, for `tfrkit.views`.
        skipped: with `skip_damaged`, each stretch of damage that is passed over.
    """

    def __init__(self, source: OpenSource, plan: Plan, reader: type[Reader]) -> None:
        self._runs_ops = reader.always_runs_ops or bool(plan.augment or plan.device or plan.cache)
        if self._runs_ops:
            start_runtime()
        if plan.device is not None:
            plan = replace(plan, device=require_device(plan.device))
        self.skipped = source.skipped
        self.layout = Layout(source.layout.features, source.layout.name)
        self._layout, self._reader_type, self._passes = source.layout, reader, 0
        shards, self._plan = partition_files(source.shards, plan)
        self._open(shards)

    def __repr__(self) -> str:
        plan = self._plan
        return (
            f"<batches of {plan.batch_size}: layout {self.layout.name!r}, reader {plan.reader!r}, "
            f"shuffle={plan.shuffle}, epochs={plan.epochs}>"
        )

    def _open(self, all_shards: list[Shard]) -> None:
        """Check the files, and make the reader and the steps that follow it."""
        shards, plan = select_records(all_shards, self._plan)
        layout = fit_layout(shards, self._layout)
        plan = fit_plan(shards, plan, self._reader_type)
        require_room(shards, layout, plan)
        make_reader: Any = self._reader_type
        if plan.cache:
            self._uncached = self._to_cache(all_shards, shards, layout, plan)
            layout, make_reader = layout_from_cache(layout), partial(CachedReader, self._uncached)
        unscaled = left_unscaled(layout, plan)
        self._spec = batch_spec(unscaled, plan.known_batch_size)
        self._finish = device_step(layout, plan, self._spec) if plan.device else None
        is_simple = not layout.of_any_size and layout.resize_mode != "random_crop"
        can_join = is_simple and (not plan.augment or is_per_example(plan.augment))
        if plan.augment and not plan.device:
            plan = replace(plan, augment=finishing_step(layout, plan))
        reader: Reader = make_reader(shards, unscaled, self._seeded(plan).on_the_host)
        self._at_once = (
            _batches_at_once(self._spec, plan) if can_join and reader.joins_batches else 1
        )
        self._augmenter = None
        if plan.augment and not plan.device and not reader.augments:
            self._augmenter = Augmenter(plan.augment, self._spec, plan.batch_size, self._at_once)
        self._shards, self._reader, self._fitted_plan = all_shards, reader, plan

    def _to_cache(
        self, all_shards: list[Shard], shards: list[Shard], layout: Layout, plan: Plan
    ) -> "Batches":
        """One pass in file order, with nothing random."""
        layout = layout_to_cache(layout)
        require_room_to_cache(shards, layout, plan)
        once = Plan(
            reader=plan.reader,
            batch_size=1 if layout.of_any_size else plan.batch_size,
            threads=plan.threads if self._reader_type.keeps_order else 1,
            shard=self._plan.shard,
            percentages=self._plan.percentages,
        )
        return Batches(OpenSource(all_shards, layout, []), once, self._reader_type)

    def _seeded(self, plan: Plan) -> Plan:
        return replace(plan, seed=plan.seed_for(f"pass {self._passes}"))

    def _reopen_if_changed(self) -> None:
        shards = self._shards
        for shard in shards:
            if shard.origin and shard.origin.file.changed():
                cause = "the file has changed since it was checked."
                raise Error(cause, cure="Load it again.", path=shard.name)
        if any(shard.changed(strictly=True) for shard in shards):
            self._open(open_shards(shards))

    def __iter__(self) -> Pass:
        return self._start(passes.with_tensors)

    def _start(self, convert: Callable[[Pass], Pass], keep_joined: bool = False) -> Pass:
        if self._runs_ops:
            start_runtime()
        return passes.closed_at_exit(self._pass(convert, keep_joined))

    def _pass(self, convert: Callable[[Pass], Pass], keep_joined: bool) -> Pass:
        self._reopen_if_changed()
        reader, plan = self._reader, self._seeded(self._fitted_plan)
        self._passes += 1
        at_once = self._at_once if self._augmenter or keep_joined else 1
        batches = passes.joined(reader, plan.on_the_host, at_once)
        if self._augmenter:
            batches = self._augmenter(passes.with_tensors(batches), plan, keep_joined)
        if self._finish:
            batches = passes.on_device(passes.with_tensors(batches), self._finish, plan)
        batches = passes.with_file_checks(convert(batches), reader.shards, plan)
        yield from passes.with_explained_errors(batches, reader.shards, reader.layout, plan)

    def _burst(self) -> int:
        """How many batches tend to be finished together. The benchmark times whole bursts."""
        return self._at_once * CORES if self._augmenter else self._reader.burst()

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The number of batches in a pass. A reader without an index counts the records, once."""
        if self._plan.epochs is None:
            raise TypeError("With epochs=None the batches never end, and so have no length.")
        try:
            self._reopen_if_changed()
            plan, table = self._fitted_plan, self._reader.table()
            records = len(table) if table else count_records(self._reader.shards, None, plan.shard)
        except Error as error:
            raise Uncountable().updated(**vars(error)) from None
        whole, rest = divmod(records * self._plan.epochs, plan.batch_size)
        return whole + 1 if rest and not plan.drop_remainder else whole

    @property
    def records(self) -> Records:
        """Single examples by number, where the reader has random access."""
        if not self._reader.random_access:
            who = "A cache" if self._plan.cache else f'"{self._plan.reader}"'
            raise AttributeError(f'{who} has no single records. "indexed" has, without a cache.')
        return Records(self._table, self._layout)

    def _table(self) -> Any:
        self._reopen_if_changed()
        return self._reader.table()

    def as_numpy(self) -> NumpyBatches:
        """The batches as dicts of NumPy arrays, for PyTorch and JAX. It can be iterated again."""
        return NumpyBatches(partial(self._start, passes.with_arrays), self.__len__, self.layout)

    def as_dataset(self, inputs: Names = None, targets: Names = None) -> tf.data.Dataset:
        """The batches as a `tf.data.Dataset`, for `keras.Model.fit`.

        `inputs` and `targets` each name an entry of the batch, or list several. With neither,
        the elements are whole batches. Faults arrive as TensorFlow's errors.
        """
        return for_model(self._host_dataset(), inputs, targets, self._plan.device)

    def _host_dataset(self) -> tf.data.Dataset:
        start_runtime()
        plan = self._plan
        if plan.transfer != "float32":
            cause = 'A dataset cannot convert on the device, so transfer="uint8" has no effect.'
            raise Error(cause, cure="Iterate the batches themselves, or leave transfer out.")
        if plan.device:  # Nor can it augment there.
            source = OpenSource(self._shards, self._layout, self.skipped)
            return Batches(source, replace(plan, device=None), self._reader_type)._host_dataset()
        self._reopen_if_changed()
        dataset = self._reader.dataset()
        spec = self._augmenter.spec if self._augmenter else self._spec
        if dataset is None and self._at_once > 1:  # A call into Python costs more than a batch.
            start = partial(self._start, passes.with_tensors, keep_joined=True)
            runs = from_python(start, with_length(spec, None))
            dataset = runs.rebatch(self._fitted_plan.batch_size, plan.drop_remainder)
        elif dataset is None:
            dataset = from_python(self.__iter__, spec)
        # A service and unchecked compressed files need the checks in Python. Repaired copies last
        # as long as this object, which only a generator keeps alive.
        elif plan.service or self.skipped or not all(map(known_whole, self._reader.shards)):
            dataset = from_python(self.__iter__, dataset.element_spec)
        try:  # With a known number, Keras shows its steps, and starts again at the end.
            count = tf.data.INFINITE_CARDINALITY if plan.epochs is None else len(self)
        except Uncountable:  # The fault will be met in its place.
            return dataset
        return dataset.apply(tf.data.experimental.assert_cardinality(count))


def _batches_at_once(spec: Batch, plan: Plan) -> int:
    """As many as make 24 MB of floats. From 32 MB, each result would need fresh memory."""
    values = plan.batch_size * sum(math.prod(entry.shape[1:]) for entry in spec.values())
    return 1 if plan.threads == 1 else min(max(6 * 2**20 // values, 1), 32)
