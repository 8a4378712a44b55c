"""Where the time goes: a pipeline is timed again and again, one stage longer each time."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from tfrkit._load.devices import left_unscaled
from tfrkit._load.loader import batches_of
from tfrkit._load.loader.checks import check_headers, fit_layout, fit_plan
from tfrkit._load.loader.file_checks import check_compressed
from tfrkit._load.readers import READERS
from tfrkit._load.readers.dataset_reader import BatchFirstReader, DatasetReader
from tfrkit._load.readers.failures import explain
from tfrkit._load.readers.index.array_maker import ArrayMaker
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import Index
from tfrkit._load.readers.indexed import IndexedReader
from tfrkit._load.readers.outer_stages import finishing_step, read_records, with_options
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.sampler import Seeds, in_order
from tfrkit._load.source import open_source
from tfrkit._records.paths import Source
from tfrkit._records.shards import Shard
from tfrkit._results.summary import STAGES
from tfrkit._util.errors import Error, one_of
from tfrkit._util.tensorflow import HOST, tf
from tfrkit.augment import Augmentation
from tfrkit.bench.entrants import able_to_read
from tfrkit.bench.runs import Rows, check_duration, collect, distinct, workload_columns
from tfrkit.bench.timer import watch_others
from tfrkit.decode import feature_spec
from tfrkit.layouts import Layout

_MOST_BATCHES = 4096

Prefixes = dict[str, Iterator[Any]]
"""For each stage, the running pipeline that ends with it."""


def stages(
    source: Source,
    layout: Layout | str | None = None,
    *,
    readers: Sequence[str] | None = None,
    batch_size: int = 128,
    shuffle: int = 1000,
    augment: Augmentation | None = None,
    resize: tuple[int, int] | None = None,
    repeats: int = 5,
    seconds: float = 0.2,
    workload: str | None = None,
) -> pd.DataFrame:
    """Milliseconds a batch in read, parse, decode, augment and hand-over, for each repeat.

    Everything runs in one thread with no prefetch, so that the stages add up. The queue cannot,
    and is left out. A stage's time is a difference, so noise can take a small one below zero.
    """
    check_duration(repeats, seconds)
    shards, layout, _ = open_source(source, layout, resize, one_size=True)
    staged = [name for name in READERS if issubclass(READERS[name], DatasetReader | IndexedReader)]
    known = able_to_read(staged, shards)
    names = distinct("readers", known if readers is None else readers, known)
    if not names:
        raise Error("readers is empty.", cure=f"Name some of {known}.")
    settings = Plan(batch_size=batch_size, shuffle=shuffle, augment=augment, epochs=None, threads=1)
    plans = [replace(settings, reader=one_of("Each of readers", name, known)) for name in names]
    fitted = fit_layout(shards, layout)
    check_headers(shards)
    check_compressed(shards)

    def rows() -> Rows:
        for plan in plans:
            about = {
                **workload_columns(shards, workload, layout),
                "reader": plan.reader,
                "device": "CPU",
                "batch_size": plan.batch_size,
                "shuffle": plan.shuffle,
                "augmented": augment is not None,
            }
            try:
                with ExitStack() as stack:
                    if issubclass(READERS[plan.reader], DatasetReader):
                        prefixes = _of_tf_data(shards, fitted, plan)
                    else:
                        prefixes = _of_indexed(shards, fitted, plan, stack)
                    for row in _differences(prefixes, repeats, seconds):
                        yield about | row
            except tf.errors.OpError as error:
                raise explain(error, shards, fitted, plan, None) from None

    return collect(rows())


def _differences(prefixes: Prefixes, repeats: int, seconds: float) -> Rows:
    counts = {}
    for stage, stream in prefixes.items():
        next(stream)  # Traces, and fills the shuffle buffer.
        count = 1
        while (elapsed := _timed(stream, count)) < seconds / 4 and count < _MOST_BATCHES:
            count *= 4
        counts[stage] = max(round(count * seconds / max(elapsed, seconds / 4)), 1)
    for repeat in range(repeats):
        others, order = watch_others(), reversed(prefixes) if repeat % 2 else prefixes
        totals = {stage: _timed(prefixes[stage], counts[stage]) / counts[stage] for stage in order}
        steps = np.diff([totals[stage] for stage in prefixes], prepend=0)
        spent, busy = dict(zip(prefixes, 1000 * steps, strict=True)), others()
        for stage in STAGES:
            ms = spent.get(stage, 0)  # A stage that is absent takes no time.
            yield {"repeat": repeat, "stage": stage, "ms_per_batch": ms, **busy}


def _timed(stream: Iterator[Any], count: int) -> float:
    start = perf_counter()
    for _ in range(count):
        next(stream)
    return perf_counter() - start


def _of_tf_data(shards: Sequence[Shard], layout: Layout, plan: Plan) -> Prefixes:
    reader_type: Any = READERS[plan.reader]
    plan = fit_plan(shards, plan, reader_type)
    reader = reader_type(shards, layout, plan)
    records, size, spec = read_records(shards, plan, Seeds()), plan.batch_size, feature_spec(layout)
    if not isinstance(reader, BatchFirstReader):
        parsed = records.map(partial(tf.io.parse_single_example, features=spec))
        ragged = any(None in feature.lengths.values() for feature in layout.outputs)
        parsed = parsed.ragged_batch(size) if ragged else parsed.batch(size)
    else:
        parsed = records.batch(size).map(partial(tf.io.parse_example, features=spec))
    decoded = with_options(reader.dataset(Seeds()), layout, plan)
    # Every prefix ends in a hand-over, so that comes first: of a batch that is ready.
    ready = tf.data.Dataset.from_tensors(next(iter(decoded))).repeat()
    datasets = {
        "hand-over": with_options(ready, layout, plan),
        "read": with_options(records.batch(size), layout, plan),
        "parse": with_options(parsed, layout, plan),
        "decode": decoded,
    }
    if plan.augment:
        unscaled = reader_type(shards, left_unscaled(layout, plan), plan)
        augmented = unscaled.dataset(Seeds(), finishing_step(layout, plan))
        datasets["augment"] = with_options(augmented, layout, plan)
    with tf.device(HOST):
        return {stage: iter(dataset) for stage, dataset in datasets.items()}


def _of_indexed(shards: Sequence[Shard], layout: Layout, plan: Plan, stack: ExitStack) -> Prefixes:
    def whole(plan: Plan) -> Iterator[Any]:
        batches = batches_of(open_source(list(shards), layout), plan)
        return stack.enter_context(closing(iter(batches)))

    index = Index(shards, layout)
    gather, convert = Gatherer(index), ArrayMaker(index)
    runs = partial(in_order, index.chosen, plan, Seeds(), plan.batch_size)
    prefixes = {
        "read": map(gather, runs()),
        "decode": (convert(numbers, gather(numbers)) for numbers in runs()),
        "hand-over": whole(replace(plan, augment=None)),
    }
    return prefixes | ({"augment": whole(plan)} if plan.augment else {})
