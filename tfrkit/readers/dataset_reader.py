"""What the two `tf.data` readers share: running their pipeline, here or in a service."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from tfrkit._tensorflow import HOST, tf
from tfrkit.layouts import Layout
from tfrkit.readers.plan import Pass, Plan
from tfrkit.readers.protocol import Reader
from tfrkit.readers.service import read_from_service, require_listening
from tfrkit.readers.stages import read_records, with_crop_seeds, with_options
from tfrkit.records.shards import Shard, count_records


class DatasetReader(Reader):
    augments = True
    runs_in_service = True

    pipeline: Callable[[tf.data.Dataset, Layout, Plan], tf.data.Dataset]
    """From serialized records to batches."""
    parses_batches: ClassVar[bool]

    def __init__(self, shards: Sequence[Shard], layout: Layout, plan: Plan) -> None:
        super().__init__(shards, layout, plan)
        self._dataset = self.build(read_records(shards, plan), plan)
        if plan.service:
            require_listening(plan.service)
            self._count = count_records(shards, None, plan.shard)

    def build(self, records: tf.data.Dataset, plan: Plan) -> tf.data.Dataset:
        records = with_crop_seeds(records, self.layout, plan)
        return with_options(self.pipeline(records, self.layout, plan), self.layout, plan)

    def read(self, plan: Plan) -> Pass:
        if plan.service:
            yield from read_from_service(self.build, self.shards, plan, self._count)
            return
        # A dataset reshuffles with each epoch that it begins, and how many the last pass began
        # depends on its timing. So a seeded pass of several epochs needs a new dataset.
        if plan.seed != self.plan.seed and plan.epochs != 1:
            self._dataset = self.build(read_records(self.shards, plan), plan)
        with tf.device(HOST):
            iterator = iter(self._dataset)
        yield from iterator

    def dataset(self) -> tf.data.Dataset:
        return self._dataset
