"""Augmentation that does not vary: between epochs, between elements, or within a batch."""

from collections import defaultdict
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis import adapter, edits
from tfrkit.bench.diagnosis.effects import Effect
from tfrkit.bench.diagnosis.experiments import order_fixes, stand_ins
from tfrkit.bench.diagnosis.experiments.images import digest
from tfrkit.bench.diagnosis.experiments.lab import Lab, entries
from tfrkit.bench.diagnosis.experiments.miniature import EXAMPLES, images_in, maps_of, miniature
from tfrkit.bench.diagnosis.experiments.outcomes import (
    Fix,
    Mistake,
    Outcomes,
    Rewrite,
    Sound,
    on_both,
)
from tfrkit.bench.diagnosis.graphs import Function, Value
from tfrkit.bench.diagnosis.pipeline import BATCHING, Stage
from tfrkit.bench.diagnosis.rules import Picture, Strip

Element = dict[str, np.ndarray]
_EPOCHS, _LEAST_REPEATS, _SHOWN = 3, 16, 5
_CALLS, _COPIES = 16, 8


def own_maps(root: Stage) -> list[Stage]:
    """Return the maps that the user wrote."""
    maps = [x for x in maps_of(root) if not x.loader and Effect.RESEEDED not in x.effects]
    return list({stage.key: stage for stage in maps if stage.number >= 0}.values())


def input_of(lab: Lab, stage: Stage) -> Stage:
    """Return the stage whose sample fits a map's function, wherever a fix has moved the map."""
    written = lab.as_written(stage)[0].inputs[0]
    function: Any = stage.function
    return written if written.spec == function.input_spec else stage.inputs[0]


def results_of_one_element(lab: Lab, stage: Stage, function: Function | None = None) -> int:
    """Return how many different results a map gives for one element, in many calls."""
    stage = adapter.with_function(stage, function) if function else stage

    def count() -> int:
        dataset = stage.on(lab.sample(input_of(lab, stage)).dataset.take(1).repeat(_CALLS))
        results = lab.read(dataset, _CALLS, least=_CALLS // 2).elements
        return len({digest(entries(stage.spec, result).values()) for result in results})

    return lab.remembered(("one element", stage.function), count)


class _Call(NamedTuple):
    element: bytes
    """The digest of the input's largest entry, which leaves out any seed."""
    draws: list[bytes]
    result: Element


def _calls(lab: Lab, stage: Stage, root: Stage) -> list[_Call]:
    """Run a miniature up to a map for some epochs, noting what each of its random ops gives."""
    function: Any = stage.function
    graph, spec = function.graph, function.input_spec
    draws = [Value(node) for node in stand_ins.draws_in(stage)]

    def noting(element: Any) -> Any:
        given = dict(zip(graph.arguments, adapter.as_tensors(spec, element), strict=True))
        tensors = graph.run(given, [*draws, *graph.outputs])
        result = adapter.as_element(function.output_spec, tensors[len(draws) :])
        return element, tuple(tensors[: len(draws)]), result

    noted = adapter.with_function(stage, adapter.trace(adapter.for_map(noting, spec), spec))
    # A repeat goes on with one iterator. Without one, each epoch starts a new one.
    if any(x.op == "repeat" for x in lab.line(root)):
        elements = lab.read(miniature(lab, noted, passes=_EPOCHS), _EPOCHS * EXAMPLES).elements
    else:
        dataset = miniature(lab, noted)
        elements = [x for _ in range(_EPOCHS) for x in lab.read(dataset, EXAMPLES).elements]
    calls = []
    for element, values, result in elements:
        largest = max(entries(spec, element).values(), key=lambda x: (x.dtype == object, x.size))
        numbers = [digest([np.asarray(value)]) for value in values]
        calls.append(_Call(digest([largest]), numbers, entries(function.output_spec, result)))
    return calls


def _frozen_draws(lab: Lab, stage: Stage, root: Stage) -> tuple[list[str], list[list[_Call]]]:
    """Return the ops that always drew the same for an element, and each element's calls."""
    is_repeated = any(x.op == "repeat" for x in lab.line(root))
    calls = lab.remembered(("draws", stage.key, is_repeated), lambda: _calls(lab, stage, root))
    by_element = defaultdict(list)
    for call in calls:
        by_element[call.element].append(call)
    repeats = len(calls) - len(by_element)
    is_enough = repeats >= _LEAST_REPEATS or (repeats > 1 and lab.is_batched(stage))
    frozen = []
    for index, node in enumerate(stand_ins.draws_in(stage)):
        is_constant = len(calls) > 2 and len({call.draws[index] for call in calls}) == 1
        per_element = [{call.draws[index] for call in group} for group in by_element.values()]
        is_frozen = is_constant or (is_enough and all(len(draws) == 1 for draws in per_element))
        # A draw of a few whole numbers can repeat by chance, and one of none always does.
        is_whole = node.type.endswith(("Int", "IntV2", "Shuffle", "Multinomial"))
        if is_frozen and (not is_whole or len(calls) > _LEAST_REPEATS):
            frozen.append(node.type)
    return frozen, list(by_element.values())


def _is_predictable(stage: Stage) -> bool:
    """Whether its graph leaves it possible that its draws repeat."""
    is_stateless = any(node.type.startswith("Stateless") for node in stand_ins.draws_in(stage))
    return is_stateless or (Effect.SEEDED in stage.effects and bool(stand_ins.draws_in(stage)))


def repeated_draws(lab: Lab) -> Outcomes:
    for stage in own_maps(lab.train):
        if _cache_after(lab.train, stage) and lab.varies(stage):
            continue  # The cache is the first thing to mend.
        if not _is_predictable(stage):
            if stage.random_ops and (results := results_of_one_element(lab, stage)) > 1:
                yield Sound(
                    f"{stage.name} gave {results} results for one element, in {_CALLS} calls."
                )
            continue
        frozen, groups = _frozen_draws(lab, stage, lab.train)
        if not frozen:
            yield Sound(f"{stage.name} draws other random numbers in each epoch.")
        else:
            yield _frozen(lab, stage, frozen, groups)


def _frozen(lab: Lab, stage: Stage, ops: list[str], groups: list[list[_Call]]) -> Mistake:
    repeated = [group for group in groups if len(group) > 1]
    same = [x for x in repeated if len({digest(call.result.values()) for call in x}) == 1]
    seen = f"{len(same)} of {len(repeated)} elements came out the same in {_EPOCHS} epochs."
    if not same:
        seen = f"Its {ops[0]} drew the same numbers in {_EPOCHS} epochs."
    fixes: list[Fix] = []
    if ops[0].startswith("Stateless"):
        cause = "A stateless op gives the same numbers for the same seed, and its seeds repeat."
    else:
        cause = (
            "With an op's seed or a global one, each pass starts the same sequence again, and the "
            "examples reach it in the same order."
        )
        later = [x for x in lab.train.after(stage) if x.reshuffles and not lab.is_batched(x)]
        fixes += order_fixes.for_shuffling(lab, *later[:1])
    change = "with stateless ops whose seed comes from a tf.random.Generator on each call"
    fixes.append(stand_ins.fix(stage, change, stand_ins.with_one_new_seed))
    message = f"{stage.name} augments each example in one way only. {seen} {cause}"
    # From numbers alone, the function may be making test data, which is meant to stay the same.
    is_augmentation = lab.has_content(input_of(lab, stage))
    if not is_augmentation:
        message += " Is it meant to vary?"
    epochs = [[group[epoch].result for group in same or repeated] for epoch in range(2)]
    picture = two_epochs(epochs, lab.is_batched(stage))
    return Mistake(
        "frozen_augmentation", stage, message, fixes, Rewrite(change), not is_augmentation, picture
    )


def two_epochs(epochs: list[list[Element]], is_batched: bool) -> Picture | None:
    """Draw the first images of each epoch."""
    strips = []
    for number, elements in enumerate(epochs, 1):
        found = [images_in(element, is_batched) for element in elements[:_SHOWN]]
        images = [image for element in found if element for image in next(iter(element.values()))]
        strips.append(Strip(f"epoch {number}", images[:_SHOWN]))
    return Picture("The same augmentation in each epoch", strips) if strips[0].images else None


def epochs_of(lab: Lab, stage: Stage) -> list[list[Element]]:
    """Return two passes of a miniature, each sorted, so that their orders do not matter."""
    dataset = miniature(lab, stage)
    epochs = []
    for _ in range(2):
        elements = [entries(dataset.element_spec, x) for x in lab.read(dataset, 999).elements]
        epochs.append(sorted(elements, key=lambda element: digest(element.values())))
    return epochs


def _cache_after(root: Stage, stage: Stage) -> Stage | None:
    return next((later for later in root.after(stage) if later.op == "cache"), None)


def cached_draws(lab: Lab) -> Outcomes:
    for cache in [stage for stage in lab.train.walk() if stage.op == "cache"]:
        earlier = [x for x in cache.inputs[0].walk() if _cache_after(cache, x) is cache]
        random = [stage for stage in earlier if _draws_anew(lab, stage, cache)]
        if not random:
            yield from _cached_generator(lab, cache, earlier)
            continue
        first, second = epochs_of(lab, cache)
        same = sum(
            digest(a.values()) == digest(b.values()) for a, b in zip(first, second, strict=True)
        )
        message = (
            f"{random[0].name} is random, and cache keeps its first results. On a sample, {same} "
            f"of {len(first)} elements were the same in 2 epochs."
        )
        # The seeds of a stateless op join the examples earlier.
        joins = [x for x in lab.line(random[0]) if x.op in ("zip", "enumerate") and not x.loader]
        before = [*random, *([] if lab.varies(random[0]) else joins)]
        picture = two_epochs([first, second], lab.is_batched(cache))
        fixes = order_fixes.for_cache(lab, cache, before)
        yield Mistake("cache_after_random", cache, message, fixes, picture=picture)


def _draws_anew(lab: Lab, stage: Stage, cache: Stage) -> bool:
    if stage.op not in ("map", "filter", "flat_map", "interleave") or stage.loader:
        return False
    if stage.op in ("flat_map", "interleave"):
        return any("Dataset" not in op for op in stage.random_ops)
    if lab.varies(stage) or (Effect.RESEEDED in stage.effects and stand_ins.draws_in(stage)):
        return True
    return _is_predictable(stage) and not _frozen_draws(lab, stage, cache)[0]


def _cached_generator(lab: Lab, cache: Stage, earlier: list[Stage]) -> Outcomes:
    for source in [x for x in earlier if x.op == "from_generator" and lab.varies(x)]:
        readings = [lab.read(source.build(), 2000, least=1) for _ in range(2)]
        one, other = (
            {digest(entries(source.spec, x).values()) for x in reading.elements}
            for reading in readings
        )
        is_sure = all(reading.ended for reading in readings) and not lab.is_batched(source)
        if other - one:
            message = (
                f"{source.name} gave {len(other - one):,} new elements of {len(other):,} on a "
                "second pass, but cache keeps the first."
            )
            message += "" if is_sure else " Does the generator augment them?"
            fixes = [on_both(Stage.without, [cache])]
            yield Mistake("cache_after_random", cache, message, fixes, is_question=not is_sure)


def one_draw_for_a_batch(lab: Lab) -> Outcomes:
    for stage in own_maps(lab.train):
        is_random = stand_ins.draws_in(stage) or lab.varies(stage)
        if not is_random or not lab.is_batched(stage.inputs[0]):
            continue
        batches = lab.remembered(("copies", stage.function), lambda x=stage: _copies(lab, x))
        if len(batches) < _CALLS // 2:
            continue
        digests = np.array([[digest([image]) for image in batch] for batch in batches], object)
        within = np.mean(digests[:, :-1] == digests[:, 1:])
        across = np.mean(
            digests[:, None] == digests[None], where=~np.eye(len(digests), dtype=bool)[..., None]
        )
        if across == 1:
            continue
        if within < 1 and within < 1.5 * across + 0.15:
            yield Sound(f"{stage.name} draws for each image of a batch.")
            continue
        message = (
            f"{stage.name} draws once for a whole batch. Two copies of an image came out the same "
            f"{within:.0%} of the time in one batch, but {across:.0%} in different batches."
        )
        if stage.changes_variables:
            message += " Keras's RandomCrop does that by design. Is it enough for you?"
        strips = [Strip(f"batch {n + 1}", list(batches[n][:_SHOWN])) for n in range(3)]
        picture = Picture("Copies of one image get one draw for each batch", strips)
        change = "written for one example, and called before batch"
        fixes = [on_both(_before_the_batch, lab, stage)]
        fixes.append(stand_ins.fix(stage, change, stand_ins.called_for_each_example))
        is_question = stage.changes_variables
        yield Mistake(
            "one_draw_per_batch", stage, message, fixes, Rewrite(change), is_question, picture
        )


def _copies(lab: Lab, stage: Stage) -> list[np.ndarray]:
    """Return the map's images for batches that hold copies of one example.

    There are none for mixup, which merges two batches, or for a size that changes by batch.
    """
    source = input_of(lab, stage)
    given = images_in(lab.first_element(source), True)
    size = min((len(images) for images in given.values()), default=0)
    function: Any = stage.function
    spec = function.input_spec

    def first_only(batch: Any) -> Any:
        tensors = adapter.as_tensors(spec, batch)
        for index, name in enumerate(adapter.entry_names(spec)):
            values = lab.first_element(source).get(name)
            if values is not None and values.shape[:1] == (size,) and (name in given or size > 2):
                first = tf.gather(tensors[index], tf.zeros([size], tf.int32))
                tensors[index] = tf.ensure_shape(first, tensors[index].shape)
        return adapter.as_element(spec, tensors)

    if size < 2:
        return []
    copies = lab.sample(source).dataset.take(1).map(adapter.for_map(first_only, spec)).cache()
    results = lab.read(stage.on(copies.repeat(_CALLS)), _CALLS, least=_CALLS // 2).elements
    found = [images_in(entries(stage.spec, result), True) for result in results]
    if len(found[0]) < len(given):
        return []
    batches = [next(iter(images.values()))[:_COPIES] for images in found]
    if len({batch.shape for batch in batches}) > 1:
        return []
    # Mixing copies of one image changes it only by rounding.
    first, tolerance = batches[0][0].astype(float), 1e-4 * np.ptp(batches[0].astype(float))
    is_unchanged = all(np.abs(batch - first).max() <= tolerance for batch in batches)
    return [] if is_unchanged else [batch.copy() for batch in batches]


def _before_the_batch(root: Stage, lab: Lab, stage: Stage) -> Stage:
    """Trace the user's function for one example, and call it just before the batch."""
    if not root.after(stage) and root.number != stage.number:
        return root
    between = list(takewhile(lambda x: x.op not in BATCHING, lab.line(stage)[1:]))
    batch = lab.line(stage)[len(between) + 1]
    if any(x.op != "prefetch" for x in between) or batch.op != "batch":
        raise ValueError("other stages lie between the batch and the map")
    function = adapter.trace(stage.python or tf.identity, batch.inputs[0].spec)
    moved = replace(adapter.with_function(stage, function), placeholder=stage.placeholder)
    batched = moved.on(lab.sample(batch.inputs[0]).dataset).batch(2).element_spec
    pairs = zip(tf.nest.flatten(batched), tf.nest.flatten(stage.spec), strict=True)
    if not all(new.shape[1:].is_compatible_with(old.shape[1:]) for new, old in pairs):
        raise ValueError("the function gives other shapes for one example")
    return edits.insert_before(root.without([stage]), batch, moved)
