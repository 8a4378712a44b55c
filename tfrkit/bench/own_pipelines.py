"""Entrants of the user's own: datasets, and functions that return an iterable of batches."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from typing import Any, TypeAlias

from tfrkit._graphs.internals import MissingInternals
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit._load import devices
from tfrkit._load.loader.batches import Batches
from tfrkit._results.summary import LIMIT
from tfrkit._util.errors import Error, listing, times
from tfrkit._util.iterables import Restartable, Stream
from tfrkit._util.tensorflow import tf
from tfrkit._util.threads import parallel_map
from tfrkit.bench.entrants import Entrant, require_delivered

Pipeline: TypeAlias = tf.data.Dataset | Batches | Restartable | Callable[[], Iterable[Any]]


def is_dataset(value: object) -> bool:
    return isinstance(value, tf.data.Dataset | Batches | Restartable)


def own_entrants(
    pipelines: Mapping[str, Pipeline], settings: dict[str, Any], taken: Sequence[str] = ()
) -> list[Entrant]:
    """A pipeline that has the name of a reader in the same race is marked as the user's."""
    if not isinstance(pipelines, Mapping) or not all(
        callable(x) or is_dataset(x) for x in pipelines.values()
    ):
        raise Error(
            "pipelines must be a dict of datasets, or a dict of functions that each return an "
            'iterable of batches, as in {"mine": dataset}.'
        )
    names = [f"{name} (yours)" if name in (*taken, LIMIT) else name for name in pipelines]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise Error(f"pipelines needs names of its own, as text, not {listing(map(str, names))}.")
    return [_entrant(name, x, settings) for name, x in zip(names, pipelines.values(), strict=True)]


def _entrant(name: str, pipeline: Pipeline, settings: dict[str, Any]) -> Entrant:
    batches: Any = None

    def start() -> Generator[Any, None, None]:
        nonlocal batches
        while True:  # One that ends is started again, on the clock, as for each epoch of training.
            batches = pipeline() if callable(pipeline) else pipeline
            if not isinstance(batches, Iterable) or isinstance(batches, Mapping):
                raise Error(f'The pipeline "{name}" must return an iterable of batches.')
            with ExitStack() as stack:
                stream = iter(batches)
                stack.callback(getattr(stream, "close", lambda: None))
                if not (first := list(islice(stream, 1))):
                    raise Error(
                        f'The pipeline "{name}" gave no batch.',
                        cure="Check that it is not empty. A function must start afresh on each "
                        "call, not return an iterator that is used up.",
                    )
                yield first.pop()  # Holding on to a batch would slow the pipeline.
                yield from stream

    with closing(start()) as stream:
        element = next(stream)
    device = devices.short_name(getattr(tf.nest.flatten(element)[0], "backing_device", "CPU"))
    size = _length if is_batched(name, element, batches) else lambda _: 1
    burst = batches._burst() if isinstance(batches, Batches) else 1
    is_tf_data = isinstance(batches, tf.data.Dataset | Batches)
    settings = settings | {"batch_size": size(element), "is_dataset": is_tf_data}
    return Entrant(name, device, settings, Restartable(start), size, burst)


def delivered_to(entrant: Entrant, place: str) -> Entrant:
    """Return the entrant with each batch copied to a device, one batch ahead, as `load` does."""
    if place == entrant.device:
        return entrant
    if entrant.device != "CPU":
        raise Error(
            f'The pipeline "{entrant.reader}" already delivers to {entrant.device}.',
            cure="Leave out devices, and it is timed as it is.",
        )

    def copy(batch: Any) -> Any:
        with tf.device(devices.full_name(place)):
            return tf.nest.map_structure(
                lambda value: devices.copied(value, place), batch, expand_composites=True
            )

    def start() -> Stream:
        with closing(iter(entrant.batches)) as batches:  # type: ignore[type-var]
            yield from parallel_map(copy, zip(batches), workers=1)

    with closing(start()) as stream:
        parts = tf.nest.flatten(next(stream), expand_composites=True)
    require_delivered(entrant.reader, place, filter(tf.is_tensor, parts))
    return replace(entrant, device=place, batches=Restartable(start))


def _length(batch: Any) -> int:
    return next(shape for shape in _shapes(batch) if shape)[0]


def _shapes(element: Any) -> list[tuple[int, ...]]:
    return [tuple(part.shape) for part in tf.nest.flatten(element) if hasattr(part, "shape")]


def is_batched(name: str, element: Any, source: object) -> bool:
    """Whether the first axis counts examples. In a single image, it counts rows."""
    shapes = _shapes(element)
    if not shapes:
        raise Error(
            f'The pipeline "{name}" gave {type(element).__name__}, whose examples cannot be '
            "counted.",
            cure="A batch is an array or tensor, or a dict or tuple of them.",
        )
    if isinstance(source, Batches):
        return True
    if isinstance(source, tf.data.Dataset) and (said := _said_by_stages(name, source)) is not None:
        return said and any(shapes)
    if max(map(len, shapes)) >= 4:
        return True
    if not all(shapes) or len({shape[0] for shape in shapes}) > 1:
        return False
    if all(len(shape) == 3 and shape[2] <= 4 for shape in shapes):
        raise Error(
            f'The pipeline "{name}" gave {times(shapes[0])}. Is that one image, or a batch?',
            cure="For single images, add .batch(1). For a batch, add a channel axis.",
        )
    return True


def _said_by_stages(name: str, dataset: tf.data.Dataset) -> bool | None:
    """None where the source, or an unknown op, may have made batches itself."""
    specs = tf.nest.flatten(dataset.element_spec)
    ranks = [getattr(spec, "shape", tf.TensorShape([])).rank for spec in specs]
    has_low_ranks = all(rank is not None and rank < 4 for rank in ranks)
    try:
        stage = read_pipeline(dataset)
    except MissingInternals:
        # A scalar, a fourth axis or an open first axis says enough.
        if not (has_low_ranks and all(ranks) and all(spec.shape[0] for spec in specs)):
            return None
        raise Error(
            f'This TensorFlow does not tell whether the pipeline "{name}" gives batches.',
            cure="For single examples, add .batch(1). For batches, pass lambda: iter(dataset).",
        ) from None
    if stage.gives_batches is not None:
        return stage.gives_batches
    while stage.is_known and stage.inputs:
        stage = stage.inputs[0]
    return False if stage.op in ("from_tensor_slices", "range") and has_low_ranks else None
