"""Who runs in a benchmark: the kit's readers, and two yardsticks."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

from tfrkit._load import devices
from tfrkit._load.loader import build_pipeline
from tfrkit._load.loader.batches import Batches
from tfrkit._load.loader.checks import fit_layout
from tfrkit._load.readers import READERS
from tfrkit._load.readers.index.array_maker import ArrayMaker
from tfrkit._load.readers.index.gatherer import Gatherer
from tfrkit._load.readers.index.offsets import Index
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.sampler import Seeds, choose_records, in_order
from tfrkit._load.source import OpenSource, open_source
from tfrkit._records.shards import Shard
from tfrkit._results.summary import LIMIT
from tfrkit._util.errors import Error, one_of
from tfrkit._util.iterables import Restartable, Stream
from tfrkit._util.tensorflow import tf
from tfrkit._util.threads import CORES, parallel_map
from tfrkit.bench.agreement import prove_agreement
from tfrkit.bench.block_queue import BlockQueueReader
from tfrkit.bench.stopping import end_if_stopped
from tfrkit.bench.timer import Step
from tfrkit.layouts import Layout

_HOST = (tf.string, tf.int32)  # TensorFlow keeps these in the host's memory for every device.


@dataclass(frozen=True)
class Entrant:
    reader: str
    device: str
    settings: dict[str, Any]
    """The other columns that describe its runs, such as "workload" and "batch_size"."""
    batches: Iterable[Any]
    """Endless, and started afresh by each `iter`."""
    size: Callable[[Any], int]
    burst: int = 1
    """How many batches tend to be finished together. A run is made of whole bursts."""
    setup_s: float = 0
    examples_compared: int = 0
    step: Step | None = None
    """The training step that it feeds. Without one, its batches are only counted."""

    def with_settings(self, **settings: Any) -> "Entrant":
        return replace(self, settings=self.settings | settings)


def all_readers() -> dict[str, type[Reader]]:
    """Those of `load`, with the queue's best case beside the queue."""
    return {"queue": READERS["queue"], "queue_up_to": BlockQueueReader, **READERS}


def all_names() -> list[str]:
    return [*all_readers(), LIMIT]


def able_to_read(names: Iterable[str], shards: Sequence[Shard]) -> list[str]:
    if not any(shard.compression for shard in shards):
        return list(names)
    unable = [name for name, reader in all_readers().items() if not reader.reads_compressed]
    return [name for name in names if name not in (*unable, LIMIT)]


def reader_entrants(
    source: OpenSource, plan: Plan, names: list[str], places: list[str], settings: dict[str, Any]
) -> list[Entrant]:
    """Each reader on each device, once all have proved that they deliver the same examples."""
    shards, layout, _ = source

    def load(plan: Plan, layout: Layout = layout) -> Batches:
        build = partial(build_pipeline, all_readers()[plan.reader])
        return Batches(open_source(shards, layout), plan, build)

    names = [one_of("Each of readers", name, all_names()) for name in names]
    # On the CPU there is nothing to copy, and the reader augments as usual.
    plans = [
        replace(plan, reader=name, device=plan.device if place == "CPU" else place)
        for name, place in itertools.product(names, places)
        if name != LIMIT
    ]
    entrants = []
    for its_plan in plans:
        end_if_stopped()
        name, place, start = its_plan.reader, its_plan.device or "CPU", perf_counter()
        batches = load(its_plan)
        size = _counter(name, place, plan.batch_size)
        setup_s = perf_counter() - start
        entrants.append(Entrant(name, place, settings, batches, size, batches._burst(), setup_s))
    # Each reader draws other random crops, so they are compared on the middle of each image.
    fixed = layout.with_resize_mode("center_crop") if layout.crops_at_random else layout
    chosen = choose_records(shards, plan)
    compared = prove_agreement(chosen, plans, partial(load, layout=fixed)) if plans else 0
    entrants = [replace(entrant, examples_compared=compared) for entrant in entrants]
    return entrants + (_limit(source, plan, settings) if LIMIT in names else [])


def _counter(name: str, place: str, batch_size: int) -> Callable[[Any], int]:
    """Counts a batch's examples, and checks that it is where it was sent."""
    seen: set[str] = set()

    def size(batch: Mapping[str, tf.Tensor]) -> int:
        for tensor in batch.values():
            if (device := tensor.backing_device) not in seen and tensor.dtype not in _HOST:
                require_delivered(name, place, [tensor])
                seen.add(device)
        return batch_size

    return size


def require_delivered(name: str, place: str, tensors: Iterable[tf.Tensor]) -> None:
    for tensor in tensors:
        if tensor.dtype not in _HOST and devices.short_name(tensor.backing_device) != place:
            raise Error(
                f'"{name}" was sent to {place}, but a batch came on {tensor.backing_device}, so '
                "its time would mislead.",
                cure="Leave that device out.",
            )


def _limit(source: OpenSource, plan: Plan, settings: dict[str, Any]) -> list[Entrant]:
    """Gathering and converting on every core, with nothing handed over. For raw images only."""
    shards, layout, _ = source
    is_plain = all(p.format == "raw" for p in layout.pictures) and not layout.crops_at_random
    if not is_plain or not able_to_read([LIMIT], shards):
        return []
    index = Index(shards, fit_layout(shards, layout))
    convert = ArrayMaker(index)
    length = plan.batch_size * convert.batches_at_once(replace(plan, threads=None))

    def start() -> Stream:
        gather, jobs = Gatherer(index), zip(in_order(index.chosen, plan, Seeds(), length))
        return parallel_map(lambda numbers: len(convert(numbers, gather(numbers))[0]), jobs, CORES)

    return [Entrant(LIMIT, "CPU", settings, Restartable(start), int, CORES)]
