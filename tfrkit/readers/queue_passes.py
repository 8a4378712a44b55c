"""A pass of the queue reader as `load` offers it: any mix of files, augmented, always closed."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from tfrkit.features import Layout
from tfrkit.open_passes import Pass
from tfrkit.readers.handing import rebatched
from tfrkit.readers.plan import Plan
from tfrkit.readers.queue_blocks import build_block_graph
from tfrkit.readers.queue_runners import Builder, build_graph, queue
from tfrkit.readers.stages import seeds, traced
from tfrkit.records.shards import Shard


def queue_pass(shards: Sequence[Shard], layout: Layout, plan: Plan) -> Pass:
    alike = len({shard.compression for shard in shards}) == 1
    build = build_block_graph if plan.queue_blocks else build_graph
    batches = (queue if alike else _run_by_run)(shards, layout, plan, build)
    with closing(batches):
        if plan.augment:
            # Outside the private graph, which could not use the caller's tensors or layers.
            yield from map(traced(plan.augment, layout, plan), batches, seeds(plan))
        else:
            yield from batches


def _run_by_run(shards: Sequence[Shard], layout: Layout, plan: Plan, build: Builder) -> Pass:
    """A TFRecordReader knows one compression, so each run of like files gets a queue in turn."""

    def runs() -> Pass:
        for epoch in range(plan.epochs) if plan.epochs else itertools.count():
            seed = plan.seed_for(f"epoch {epoch}")
            once = replace(plan, epochs=1, drop_remainder=False, seed=seed)
            for _, run in itertools.groupby(shards, lambda shard: shard.compression):
                yield from queue(list(run), layout, once, build)

    with closing(runs()) as batches:
        yield from rebatched(batches, plan)
