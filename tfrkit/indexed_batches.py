"""The batches of the indexed reader, which also know their length and each record."""

from contextlib import closing
from dataclasses import replace
from typing import Any

from tfrkit._tensorflow import tf
from tfrkit.batches import Batches
from tfrkit.checks import fit_plan
from tfrkit.decode import batch_spec
from tfrkit.indexed_records import Records, Selection
from tfrkit.indexing import Index
from tfrkit.open_passes import Pass
from tfrkit.readers.handing import ahead
from tfrkit.readers.indexed import indexed
from tfrkit.readers.plan import CORES, Plan
from tfrkit.readers.shares import share_of_numbers
from tfrkit.readers.stages import seeds, traced


class IndexedBatches(Batches):
    """`len(batches)` counts the batches of a pass, and `batches.records[i]` is example i."""

    def _fit(self) -> Plan:
        self._index = Index(self._shards, self._fitted_layout)
        self._numbers = share_of_numbers(self._index.firsts, self._plan)
        # There is no buffer to fit: any value but 0 shuffles everything.
        fitted = fit_plan(self._shards, replace(self._plan, shuffle=0))
        return replace(fitted, shuffle=self._plan.shuffle)

    def _set_up(self) -> None:
        self._selection = Selection(self._index, self._numbers, self._layout)
        self._convert = self._selection.convert
        plan = self._fitted_plan.on_the_host
        self._augment = plan.augment and traced(plan.augment, self._fitted_layout, plan)

    def _read(self, plan: Plan) -> Pass:
        augment, workers = self._augment, 0 if plan.threads == 1 else plan.threads or min(CORES, 8)
        with closing(indexed(self._index, self._convert, plan)) as batches:
            if augment:
                yield from ahead(augment, zip(batches, seeds(plan), strict=False), workers)
            else:
                yield from batches

    def _burst(self) -> int:
        return self._convert.batches_at_once(self._plan) * max(self._convert.workers(self._plan), 1)

    def _spec(self) -> Any:
        plan = self._fitted_plan
        if self._augment:
            outputs = self._augment.structured_outputs  # type: ignore[attr-defined]
            return tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), outputs)
        return batch_spec(self._fitted_layout, plan.known_batch_size)

    def _host_dataset(self) -> tf.data.Dataset:
        dataset = super()._host_dataset()
        if self._plan.epochs is None or self._plan.device:
            return dataset
        return dataset.apply(tf.data.experimental.assert_cardinality(len(self)))  # For Keras's bar.

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        self._refresh()
        plan = self._fitted_plan
        if plan.epochs is None:
            raise TypeError("With epochs=None the batches never end. len(batches.records) does.")
        whole, rest = divmod(len(self._numbers) * plan.epochs, plan.batch_size)
        return whole + bool(rest and not plan.drop_remainder)

    @property
    def records(self) -> Records:
        return Records(self._current_selection)

    def _current_selection(self) -> Selection:
        self._refresh()
        return self._selection
