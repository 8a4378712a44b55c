"""What `load` returns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfrkit._tensorflow import start_runtime, tf
from tfrkit.decode import batch_spec
from tfrkit.devices import device_step, for_transfer, require_device
from tfrkit.errors import Error
from tfrkit.loader import passes
from tfrkit.loader.checks import fit_layout, fit_plan, require_room
from tfrkit.loader.datasets import Names, for_model
from tfrkit.loader.file_checks import known_whole
from tfrkit.loader.random_access import Records
from tfrkit.readers.partition import partition_files
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.readers.stages import scoped
from tfrkit.records.shards import Shard, open_shards
from tfrkit.source import OpenSource


class Batches:
    """An iterable of batches that leaves no thread behind.

    Each iteration is a new pass, shuffled and augmented afresh, as with a `tf.data.Dataset`.
    A seed fixes the whole sequence of passes.

    Attributes:
        layout: describes the batches as they are delivered, for `tfrkit.views`.
        skipped: with `skip_damaged`, each stretch of damage that is passed over.
    """

    def __init__(self, source: OpenSource, plan: Plan, reader: type[Reader]) -> None:
        self._runs_ops = reader.always_runs_ops or bool(plan.augment or plan.device)
        if self._runs_ops:
            start_runtime()
        if plan.device is not None:
            plan = replace(plan, device=require_device(plan.device))
        self.skipped = source.skipped
        self.layout = self._layout = source.layout
        self._passes = 0
        shards, self._plan = partition_files(source.shards, plan)
        self._open(reader, shards)

    def __repr__(self) -> str:
        plan = self._plan
        return (
            f"<batches of {plan.batch_size}: layout {self.layout.name!r}, reader {plan.reader!r}, "
            f"shuffle={plan.shuffle}, epochs={plan.epochs}>"
        )

    def _open(self, reader_type: type[Reader], shards: Sequence[Shard]) -> None:
        """Check the files, and make the reader and the steps that follow it."""
        layout = for_transfer(fit_layout(shards, self._layout), self._plan)
        plan = fit_plan(shards, self._plan, reader_type)
        require_room(shards, layout, plan)
        reader = reader_type(shards, layout, self._seeded(plan).on_the_host)
        spec = batch_spec(layout, plan.known_batch_size)
        self._finish = device_step(self._layout, plan, spec) if plan.device else None
        self._augment: Any = None
        if plan.augment and not plan.device and not reader.augments:
            step = tf.function(scoped(plan.augment))
            self._augment = step.get_concrete_function(spec, tf.TensorSpec([2], tf.int64))
        self._reader, self._fitted_plan = reader, plan

    def _seeded(self, plan: Plan) -> Plan:
        return replace(plan, seed=plan.seed_for(f"pass {self._passes}"))

    def _reopen_if_changed(self) -> None:
        shards = list(self._reader.shards)
        for shard in shards:
            if shard.origin and shard.origin.file.changed():
                cause = "the file has changed since it was checked."
                raise Error(cause, cure="Load it again.", path=shard.name)
        if any(shard.changed(strictly=True) for shard in shards):
            self._open(type(self._reader), open_shards(shards))

    def __iter__(self) -> Pass:
        if self._runs_ops:
            start_runtime()
        return passes.closed_at_exit(self._pass())

    def _pass(self) -> Pass:
        self._reopen_if_changed()
        reader, plan = self._reader, self._seeded(self._fitted_plan)
        self._passes += 1
        batches = passes.with_tensors(reader.read(plan.on_the_host))
        if self._augment:
            batches = passes.with_augmentation(batches, self._augment, plan)
        if self._finish:
            batches = passes.on_device(batches, self._finish, plan)
        batches = passes.with_file_checks(batches, reader.shards, plan)
        yield from passes.with_explained_errors(batches, reader.shards, reader.layout, plan)

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        """The number of batches in a pass, where the reader has random access."""
        if not self._reader.random_access:
            raise TypeError(f'"{self._plan.reader}" does not count the records. "indexed" does.')
        records, plan = len(self._table()), self._fitted_plan
        if plan.epochs is None:
            raise TypeError("With epochs=None the batches never end. len(batches.records) does.")
        whole, rest = divmod(records * plan.epochs, plan.batch_size)
        return whole + 1 if rest and not plan.drop_remainder else whole

    @property
    def records(self) -> Records:
        """Single examples by number, where the reader has random access."""
        if not self._reader.random_access:
            raise AttributeError(f'"{self._plan.reader}" has no single records. "indexed" has.')
        return Records(self._table, self._layout)

    def _table(self) -> Any:
        self._reopen_if_changed()
        return self._reader.table()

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
            cause = 'A data set cannot convert on the device, so transfer="uint8" has no effect.'
            raise Error(cause, cure="Iterate the batches themselves, or leave transfer out.")
        if plan.device:  # Nor can it augment there.
            source = OpenSource(list(self._reader.shards), self._layout, self.skipped)
            return Batches(source, replace(plan, device=None), type(self._reader))._host_dataset()
        self._reopen_if_changed()
        own = self._reader.dataset()
        # A service and unchecked compressed files need the checks in Python. Repaired copies last
        # as long as this object, which only a generator keeps alive.
        is_checked = all(map(known_whole, self._reader.shards))
        if own is not None and is_checked and not plan.service and not self.skipped:
            return own
        spec = self._element_spec() if own is None else own.element_spec
        dataset = tf.data.Dataset.from_generator(self.__iter__, output_signature=spec)
        if self._reader.random_access and plan.epochs:  # So that Keras can show its progress.
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(self)))
        # The autotuner would add a thread that calls Python, even while Python is exiting.
        options = tf.data.Options()
        options.autotune.enabled = False
        return dataset.with_options(options)

    def _element_spec(self) -> Any:
        if self._augment:
            return tf.nest.map_structure(tf.type_spec_from_value, self._augment.structured_outputs)
        return batch_spec(self._reader.layout, self._fitted_plan.known_batch_size)
