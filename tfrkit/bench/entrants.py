"""Who runs in a race: the kit's readers, two yardsticks, and pipelines of the user's own."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from time import perf_counter
from typing import Any

from tfrkit import devices
from tfrkit._tensorflow import tf
from tfrkit.bench.agreement import prove_agreement
from tfrkit.checks import fit_layout
from tfrkit.errors import Error, one_of
from tfrkit.features import Layout
from tfrkit.indexing import Gatherer, Index
from tfrkit.loading import follow
from tfrkit.readers.converting import Converter
from tfrkit.readers.handing import ahead
from tfrkit.readers.indexed import runs_of_numbers
from tfrkit.readers.plan import CORES, READERS, Plan
from tfrkit.records.shards import Shard
from tfrkit.results.summary import LIMIT

QUEUE_BLOCKS = "queue_up_to"
ENTRANTS = (READERS[0], QUEUE_BLOCKS, *READERS[1:], LIMIT)
_HOST = (tf.string, tf.int32)  # TensorFlow keeps these in the host's memory for every device.
Pipeline = Callable[[], Iterable[Any]]


@dataclass(frozen=True)
class Entrant:
    reader: str
    device: str
    batches: Iterable[Any]
    """Endless, and started afresh by each `iter`."""
    size: Callable[[Any], int]
    burst: int = 1
    setup_s: float = 0
    examples_compared: int = 0


class _Again:
    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Any]:
        return self._start()


def able(names: Sequence[str], shards: Sequence[Shard]) -> list[str]:
    """Those that can read these files: two need an index, and so files that are not compressed."""
    compressed = any(shard.compression for shard in shards)
    return [name for name in names if not (compressed and name in ("indexed", LIMIT))]


def readers(
    shards: Sequence[Shard], layout: Layout, plan: Plan, names: Sequence[str], places: Sequence[str]
) -> list[Entrant]:
    """Each reader on each device, once all have proved that they deliver the same examples."""
    plans = {}
    for name in names:
        if one_of("Each of readers", name, ENTRANTS) != LIMIT:
            reader = "queue" if name == QUEUE_BLOCKS else name
            for place in places:
                # On the CPU there is nothing to copy, and the reader augments as usual.
                device = None if place == "CPU" else place
                plans[name, place] = replace(
                    plan, reader=reader, queue_blocks=name == QUEUE_BLOCKS, device=device
                )
    entrants = []
    for (name, place), its_plan in plans.items():
        start = perf_counter()
        batches = follow([shard.path for shard in shards], layout, its_plan)
        size = _counter(name, place, plan.batch_size)
        entrants.append(
            Entrant(name, place, batches, size, batches._burst(), perf_counter() - start)
        )
    compared = prove_agreement(shards, layout, list(plans.values())) if plans else 0
    entrants = [replace(entrant, examples_compared=compared) for entrant in entrants]
    return entrants + (_limit(shards, layout, plan) if LIMIT in names else [])


def _counter(name: str, place: str, batch_size: int) -> Callable[[Any], int]:
    """Counts a batch's examples, and checks that it is where it was sent."""
    seen: set[str] = set()

    def size(batch: Mapping[str, tf.Tensor]) -> int:
        for tensor in batch.values():
            if (device := tensor.backing_device) not in seen and tensor.dtype not in _HOST:
                if devices.short_name(device) != place:
                    raise Error(
                        f'"{name}" was sent to {place}, but a batch came on {device}, so its time '
                        "would mislead.",
                        cure="Leave that device out.",
                    )
                seen.add(device)
        return batch_size

    return size


def _limit(shards: Sequence[Shard], layout: Layout, plan: Plan) -> list[Entrant]:
    """Gathering and converting on every core, with nothing handed over. For raw pictures only."""
    if not able([LIMIT], shards) or any(p.format != "raw" for p in layout.pictures):
        return []
    index = Index(shards, fit_layout(shards, layout))
    convert = Converter(index)
    length = plan.batch_size * convert.batches_at_once(replace(plan, threads=None))

    def start() -> Iterator[Any]:
        gather, jobs = Gatherer(index), zip(runs_of_numbers(index, plan, length))
        return ahead(lambda numbers: len(convert(numbers, gather(numbers))[0]), jobs, CORES)

    return [Entrant(LIMIT, "CPU", _Again(start), int, CORES)]


def own(pipelines: Mapping[str, Pipeline] | None) -> list[Entrant]:
    if pipelines is None:
        return []
    if not isinstance(pipelines, Mapping) or not all(map(callable, pipelines.values())):
        raise Error(
            "pipelines must be a dict of functions that each return an iterable of batches, as in "
            '{"mine": lambda: dataset}.'
        )
    return [_own(name, make) for name, make in pipelines.items()]


def _own(name: str, make: Pipeline) -> Entrant:
    if not isinstance(name, str) or name in ENTRANTS:
        raise Error(f"pipelines needs names of its own, as text: {name!r} cannot be one.")

    def start() -> Generator[Any, None, None]:
        while True:  # One that ends is started again, on the clock, as for each epoch of training.
            batches = make()
            if not isinstance(batches, Iterable) or isinstance(batches, Mapping):
                raise Error(f'The pipeline "{name}" must return an iterable of batches.')
            with ExitStack() as stack:
                stream = iter(batches)
                stack.callback(getattr(stream, "close", lambda: None))
                if not (first := list(islice(stream, 1))):
                    raise Error(
                        f'The pipeline "{name}" gave no batch.',
                        cure="Its function must start afresh on each call, not return an iterator "
                        "that is used up.",
                    )
                yield first.pop()  # Holding on to a batch would slow the pipeline.
                yield from stream

    def size(batch: Any) -> int:
        try:
            return len(_first_array(batch))
        except (TypeError, IndexError):
            raise Error(
                f'The pipeline "{name}" gave {type(batch).__name__}, whose examples cannot be '
                "counted.",
                cure="A batch is an array or tensor, or a dict or tuple of them.",
            ) from None

    stream = start()
    try:
        size(batch := next(stream))
    finally:
        stream.close()
    device = getattr(_first_array(batch), "backing_device", "CPU")
    return Entrant(name, devices.short_name(device), _Again(start), size)


def _first_array(batch: Any) -> Any:
    return tf.nest.flatten(batch)[0]
