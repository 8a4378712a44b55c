"""A copy of a pipeline that runs the user's maps on a few real examples, held in memory."""

import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.adapter import Dataset
from tfrkit._graphs.functions import Function, Node, Value, copied
from tfrkit._graphs.stage import BATCHING, CUTTING, Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments.hidden_order import doubtful_source
from tfrkit.tools.diagnosis.experiments.image_measures import as_images, images_in, thumbnail
from tfrkit.tools.diagnosis.experiments.lab import (
    Lab,
    NotReached,
    check_may_run,
    is_endless_filler,
    once_for_each_stage,
    own_zips,
)
from tfrkit.tools.diagnosis.experiments.numbering import FOLLOWED, is_reshuffled_within

Paint: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""Given an image, it returns another of the same shape to use in its place."""

EXAMPLES = 32
_MOST_BYTES, _SMALL_BATCH = 2**27, 8
_LEFT_OUT = (*CUTTING, "assert_cardinality", "filter", "prefetch", "repeat")
_COPIED = set(FOLLOWED) - {"scan"}


def sources_of(stage: Stage) -> list[Stage]:
    """Return the stages whose samples a miniature starts from."""
    if stage.op not in _COPIED:
        return [stage]
    return [x for side in stage.inputs if not _is_filler(side, stage) for x in sources_of(side)]


def maps_of(stage: Stage) -> list[Stage]:
    """Return the maps that a miniature runs, in order."""
    if stage.op not in _COPIED:
        return []
    earlier = [x for side in stage.inputs if not _is_filler(side, stage) for x in maps_of(side)]
    return [*earlier, stage] if stage.op == "map" else earlier


def _is_filler(side: Stage, stage: Stage) -> bool:
    return (
        stage.op == "zip"
        and is_endless_filler(side)
        and not all(map(is_endless_filler, stage.inputs))
    )


def miniature(
    lab: Lab,
    root: Stage,
    after_source: Callable[[Stage, Dataset], Dataset] | None = None,
    passes: int = 1,
    least_batches: int = 1,
) -> Dataset:
    """Return the pipeline on its first examples, without its cuts, filters and repeats.

    With `passes`, the user's own `repeat` makes that many, or else one at the end.
    """
    length = _distinct_examples(lab, root)
    # A map after a batch may count on its size, so such a batch is filled with copies.
    batches = [x for x in root.walk() if x.op in BATCHING and _feeds_a_map(x, root)]
    size = max((batch.arguments["batch_size"] for batch in batches), default=1)
    total = max(math.ceil(length / size), least_batches) * size

    @once_for_each_stage
    def copy(stage: Stage) -> Dataset:
        if stage.op not in _COPIED:
            examples = lab.sample(stage).dataset.take(min(length, lab.count(stage) or length))
            examples = examples.repeat().take(total)
            if is_reshuffled_within(lab, stage) or doubtful_source(lab, stage):
                examples = examples.shuffle(total)
            return after_source(stage, examples) if after_source else examples
        inputs = [x.build() if _is_filler(x, stage) else copy(x) for x in stage.inputs]
        if stage.op == "repeat":
            return inputs[0].repeat(passes)
        if stage.op in _LEFT_OUT:
            return inputs[0]
        if stage.op == "cache":
            return inputs[0].cache()
        if stage.op in BATCHING and not _feeds_a_map(stage, root):
            stage = stage.with_arguments(batch_size=_SMALL_BATCH, drop_remainder=False)
        check_may_run(stage)
        return stage.on(*inputs)

    return copy(root) if lab.nearest(root, "repeat") else copy(root).repeat(passes)


def _feeds_a_map(batch: Stage, root: Stage) -> bool:
    return any(stage.op in ("map", "zip") for stage in root.after(batch))


def _distinct_examples(lab: Lab, root: Stage) -> int:
    """The same for each side of a `zip`, so that their examples stay together."""
    samples = [lab.sample(source) for source in sources_of(root)]
    largest = max(
        lab.sample(x).bytes_each for x in root.walk() if not lab.is_batched(x) or not x.inputs
    )
    fitting = max(int(_MOST_BYTES / (largest or 1)), 4)
    return min(EXAMPLES, fitting, *(sample.count for sample in samples))


@dataclass(frozen=True)
class Watch:
    """The images of a miniature's run."""

    outputs: dict[str, list[np.ndarray]]
    """By their place in the element."""
    originals: list[list[np.ndarray]]
    """For each place where images enter the pipeline or are decoded, small copies of those."""

    @property
    def images(self) -> list[np.ndarray]:
        """The model's input: the first entry that holds images."""
        return next(iter(self.outputs.values()), [])

    @property
    def stored(self) -> list[np.ndarray]:
        return next(iter(self.originals), [])


def watch(lab: Lab, root: Stage, paint: Paint | None = None, passes: int = 1) -> Watch:
    """Run a miniature. With `paint`, each image is replaced as soon as it is one."""
    stages = [x for x in root.walk() if x.op in ("map", "zip", *BATCHING)]
    key = [(x.number, x.function, x.arguments.get("num_parallel_calls")) for x in stages]
    order = root.key if own_zips(root) else None
    sources = [source.number for source in sources_of(root)]
    everything = "watch", paint, passes, order, *sources, *key
    return lab.remembered(everything, _watch, lab, root, paint, passes)


def first_map_where(lab: Lab, root: Stage, test: Callable[[list[np.ndarray]], object]) -> Stage:
    """Return the first map whose images pass the test, or else the last map, or the source."""
    maps = maps_of(root)
    for stage in maps[:-1]:
        with suppress(NotReached):  # It may raise errors that a later stage ignores.
            if stage in lab.line(root) and (images := watch(lab, stage).images) and test(images):
                return stage
    return maps[-1] if maps else lab.line(root)[-1]


def _watch(lab: Lab, root: Stage, paint: Paint | None, passes: int) -> Watch:
    originals: dict[Any, list[np.ndarray]] = defaultdict(list)

    def tapped(tensor: tf.Tensor, place: Any, is_batched: bool) -> tf.Tensor:
        def look(values: np.ndarray) -> np.ndarray:
            values = values.copy()
            images = as_images(values, is_batched)
            for image in [] if images is None else images:
                if len(originals[place]) < EXAMPLES:
                    originals[place].append(thumbnail(image))
                if paint:
                    image[...] = paint(image)
            return values

        originals[place] = []
        return tf.ensure_shape(tf.numpy_function(look, [tensor], tensor.dtype), tensor.shape)

    def after_source(source: Stage, examples: Dataset) -> Dataset:
        spec, is_batched = examples.element_spec, lab.is_batched(source)
        found = images_in(lab.first_element(source), is_batched)

        def tap(element: Any) -> Any:
            tensors = adapter.as_tensors(spec, element)
            for index, name in enumerate(adapter.entry_names(spec)):
                if name in found:
                    tensors[index] = tapped(tensors[index], (source.number, name), is_batched)
            return adapter.as_element(spec, tensors)

        return examples.map(adapter.for_map(tap, spec)) if found else examples

    def with_taps(stage: Stage) -> Stage:
        function, origins = stage.function, _origins(lab, stage)
        if not function or not origins:
            return stage
        is_batched = lab.is_batched(stage)
        if not paint:  # Parallel calls would note the originals in another order.
            stage = stage.with_arguments(num_parallel_calls=None, deterministic=None)

        def tap(node: Node, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
            outputs = copied(node, inputs)
            for index, tensor in enumerate(outputs):
                if Value(node, index) in origins:
                    outputs[index] = tapped(tensor, (stage.number, node, index), is_batched)
            return outputs

        return with_function(stage, edits.edited_function(function, tap))

    maps = {stage.number for stage in maps_of(root)}
    tapped_root = root.edited(lambda x: with_taps(x) if x.number in maps else x)
    dataset = miniature(lab, tapped_root, after_source, passes)
    outputs: dict[str, list[np.ndarray]] = defaultdict(list)
    for element in lab.elements(dataset, passes * EXAMPLES, least=1):
        for name, images in images_in(element, lab.is_batched(root)).items():
            outputs[name] += list(images[:EXAMPLES])
    return Watch(dict(outputs), [images for images in originals.values() if images])


def _origins(lab: Lab, stage: Stage) -> set[Value]:
    """Return the values in a map that are images, and were made of something that was none."""
    function = stage.function
    if function is None or stage.number < 0:
        return set()
    element, is_batched = lab.first_input(stage), lab.is_batched(stage.inputs[0])
    images = images_in(element, is_batched)
    if images and not any(values.dtype == object for values in element.values()):
        return set()

    def find() -> set[Value]:
        graph, names = function.graph, adapter.entry_names(function.input_spec)
        arguments = zip(names, graph.arguments, strict=True)
        of_images = graph.after(value.node for name, value in arguments if name in images)
        origins = set()
        for value, shape in _shapes(lab, function, lab.inputs(stage)).items():
            if any(earlier.node in of_images for earlier in value.node.inputs):
                continue
            if as_images(np.broadcast_to(0, shape), is_batched) is not None:
                origins.add(value)
                of_images |= graph.after([value.node])
        return origins

    return lab.remembered(("origins", function), find)


def _shapes(lab: Lab, function: Function, inputs: Dataset) -> dict[Value, np.ndarray]:
    """Return the real shape of each value that could be an image, for the first element."""
    graph = function.graph
    nodes = graph.after(value.node for value in graph.arguments) & graph.needed_for(graph.outputs)
    values = []
    for node in graph.nodes:
        for index, tensor in enumerate(node.op.outputs if node.op and node in nodes else ()):
            is_numeric = tensor.dtype.is_integer or tensor.dtype.is_floating
            if is_numeric and tensor.shape.rank in (None, 2, 3, 4):
                values.append(Value(node, index))
    if not values:
        return {}

    def shapes(element: Any) -> tuple[tf.Tensor, ...]:
        return tuple(map(tf.shape, edits.computed(function, element, values)))

    examples = inputs.map(adapter.for_map(shapes, function.input_spec))
    found = lab.read(examples.ignore_errors(), 1).elements
    return dict(zip(values, map(np.asarray, found[0]), strict=True)) if found else {}
