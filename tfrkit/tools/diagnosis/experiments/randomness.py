"""Augmentation that does not vary: between epochs, between elements, or within a batch."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.effects import Effect
from tfrkit._graphs.functions import Value
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import with_function
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments import map_graphs, order_fixes
from tfrkit.tools.diagnosis.experiments.image_measures import digest, first_images, images_in
from tfrkit.tools.diagnosis.experiments.lab import Element, Lab, entries, is_content
from tfrkit.tools.diagnosis.experiments.miniature import EXAMPLES, maps_of, miniature
from tfrkit.tools.diagnosis.rules import (
    Finding,
    Fix,
    Illustration,
    Outcomes,
    Sound,
    on_both,
    on_training,
)
from tfrkit.tools.diagnosis.sampling import alone

_EPOCHS, _LEAST_REPEATS = 3, 16
CALLS = 16


def own_maps(root: Stage) -> list[Stage]:
    """Return the maps that the user wrote."""
    maps = [x for x in maps_of(root) if not x.loader and Effect.RESEEDED not in x.effects]
    return list({stage.key: stage for stage in maps if stage.number >= 0}.values())


def calls_with(lab: Lab, stage: Stage, changed: Element) -> list[Element]:
    """Return what a map gives in many calls for its first element, with these entries changed."""
    inputs = lab.inputs(stage).take(1)
    if changed:
        spec = inputs.element_spec
        first = adapter.as_tensors(spec, alone(inputs).get_single_element())
        named = zip(adapter.entry_names(spec), first, strict=True)
        tensors = [tf.constant(changed[name]) if name in changed else x for name, x in named]
        inputs = adapter.from_elements([adapter.as_element(spec, tensors)], spec)
    return lab.elements(stage.on(inputs.repeat(CALLS)), CALLS, least=CALLS // 2)


def calls_on_one_element(lab: Lab, stage: Stage) -> list[Element]:
    return lab.remembered(("one element", stage.function), calls_with, lab, stage, {})


def only_images_vary(results: list[Element], is_batched: bool) -> bool:
    images = images_in(results[0], is_batched)
    others = {digest(x for name, x in result.items() if name not in images) for result in results}
    return len(others) == 1


def results_of_one_element(lab: Lab, stage: Stage) -> int:
    """Return how many of those differ."""
    return len({digest(result.values()) for result in calls_on_one_element(lab, stage)})


def gets_content(lab: Lab, stage: Stage) -> bool:
    """From numbers alone, a random function may be making test data, and not augmenting it."""
    return any(map(is_content, lab.first_input(stage).values()))


class _Call(NamedTuple):
    element: bytes
    """The digest of the input's largest entry, which leaves out any seed."""
    draws: list[bytes]
    result: Element


def _calls(lab: Lab, stage: Stage, is_repeated: bool, least_batches: int = 1) -> list[_Call]:
    """Run a miniature up to a map for some epochs, noting what each of its random ops gives."""
    function: Any = stage.function
    spec = function.input_spec
    draws = [Value(node) for node in map_graphs.draws_in(stage)]

    def noting(element: Any) -> Any:
        tensors = edits.computed(function, element, [*draws, *function.graph.outputs])
        result = adapter.as_element(function.output_spec, tensors[len(draws) :])
        return element, tuple(tensors[: len(draws)]), result

    noted = with_function(stage, edits.traced(noting, spec))
    # Parallel calls would swap a few neighbours' draws, which is no real variation.
    noted = noted.with_arguments(num_parallel_calls=None, deterministic=None)
    # A repeat goes on with one iterator. Without one, each epoch starts a new one.
    if is_repeated:
        dataset = miniature(lab, noted, passes=_EPOCHS, least_batches=least_batches)
        elements = lab.read(dataset, _EPOCHS * EXAMPLES).elements
    else:
        dataset = miniature(lab, noted, least_batches=least_batches)
        elements = [x for _ in range(_EPOCHS) for x in lab.read(dataset, EXAMPLES).elements]
    calls = []
    for element, values, result in elements:
        largest = max(entries(spec, element).values(), key=lambda x: (x.dtype == object, x.size))
        numbers = [digest([np.asarray(value)]) for value in values]
        calls.append(_Call(digest([largest]), numbers, entries(function.output_spec, result)))
    return calls


def _frozen_draws(lab: Lab, stage: Stage, root: Stage) -> tuple[list[str], list[list[_Call]]]:
    """Return the ops that always drew the same for an element, and each element's calls."""
    is_repeated = bool(lab.nearest(root, "repeat"))
    key = stage.key, is_repeated
    calls = lab.remembered(("draws", *key), _calls, lab, stage, is_repeated)
    by_element = defaultdict(list)
    for call in calls:
        by_element[call.element].append(call)
    repeats = len(calls) - len(by_element)
    is_enough = repeats >= _LEAST_REPEATS or (repeats > 1 and lab.is_batched(stage))
    # A seeded sequence starts alike in each epoch, so it takes a second batch to show a constant.
    in_sequence = calls
    if len(calls) <= _EPOCHS:
        in_sequence = lab.remembered(("two", *key), _calls, lab, stage, is_repeated, 2)
    frozen = []
    for index, node in enumerate(map_graphs.draws_in(stage)):
        is_constant = len(calls) > 2 and len({call.draws[index] for call in in_sequence}) == 1
        per_element = [{call.draws[index] for call in group} for group in by_element.values()]
        is_frozen = is_constant or (is_enough and all(len(draws) == 1 for draws in per_element))
        # A draw of a few whole numbers can repeat by chance, and one of none always does.
        is_whole = node.type.endswith(("Int", "IntV2", "Shuffle", "Multinomial"))
        if is_frozen and (not is_whole or len(calls) > _LEAST_REPEATS):
            frozen.append(node.type)
    return frozen, list(by_element.values())


def _is_predictable(stage: Stage) -> bool:
    """Whether its graph leaves it possible that its draws repeat."""
    is_stateless = any(node.type.startswith("Stateless") for node in map_graphs.draws_in(stage))
    return is_stateless or (Effect.SEEDED in stage.effects and bool(map_graphs.draws_in(stage)))


def repeated_draws(lab: Lab) -> Outcomes:
    for stage in own_maps(lab.train):
        if _cache_after(lab.train, stage) and lab.varies(stage):
            continue  # The cache is the first thing to mend.
        if not _is_predictable(stage):
            if stage.random_ops and (results := results_of_one_element(lab, stage)) > 1:
                yield Sound(
                    f"{stage.name} gave {results} results for one element, in {CALLS} calls."
                )
            continue
        frozen, groups = _frozen_draws(lab, stage, lab.train)
        if not frozen:
            yield Sound(f"On a copy, {stage.name} did not repeat its draws in {_EPOCHS} epochs.")
        else:
            yield _frozen(lab, stage, frozen, groups)


def _frozen(lab: Lab, stage: Stage, ops: list[str], groups: list[list[_Call]]) -> Finding:
    repeated = [group for group in groups if len(group) > 1]
    same = [x for x in repeated if len({digest(call.result.values()) for call in x}) == 1]
    seen = f"On a copy, {len(same)} of {len(repeated)} elements were the same in {_EPOCHS} epochs."
    if not same:
        seen = f"Its {ops[0]} drew the same numbers in {_EPOCHS} epochs."
    fixes: list[Fix] = []
    if ops[0].startswith("Stateless"):
        cause = "A stateless op gives the same numbers for the same seed, and its seeds repeat."
        advice = "Take a new seed from a tf.random.Generator on each call."
    else:
        cause = (
            "With an op's seed or a global one, each pass starts the same sequence again, and the "
            "examples reach it in the same order."
        )
        advice = "Shuffle the examples before this map, or set no seed."
        later = [x for x in lab.train.after(stage) if x.reshuffles and not lab.is_batched(x)]
        fixes += order_fixes.for_shuffling(lab, *later[:1])
        fixes += [on_training(edits.moved_before, shuffle, stage) for shuffle in later[:1]]
    message = f"{stage.name} repeats its random draws. {seen} {cause}"
    is_augmentation = gets_content(lab, stage)
    if not is_augmentation:
        message += " Is it meant to vary?"
    epochs = [[group[epoch].result for group in same or repeated] for epoch in range(2)]
    picture = two_epochs(epochs, lab.is_batched(stage))
    return Finding(
        "frozen_augmentation", stage, message, advice, fixes, not is_augmentation, picture
    )


def two_epochs(epochs: list[list[Element]], is_batched: bool) -> Illustration | None:
    """Draw the first images of each epoch."""
    rows = {}
    for number, elements in enumerate(epochs, 1):
        rows[f"epoch {number}"] = [x for one in elements for x in first_images(one, is_batched)]
    return Illustration("The same augmentation in each epoch", rows) if rows["epoch 1"] else None


def epochs_of(lab: Lab, stage: Stage) -> list[list[Element]]:
    """Return two passes of a miniature, each sorted, so that their orders do not matter."""
    dataset = miniature(lab, stage)
    epochs = [lab.elements(dataset, 999) for _ in range(2)]
    return [sorted(epoch, key=lambda element: digest(element.values())) for epoch in epochs]


def _cache_after(root: Stage, stage: Stage) -> Stage | None:
    return next((later for later in root.after(stage) if later.op == "cache"), None)


def cached_draws(lab: Lab) -> Outcomes:
    for cache in [stage for stage in lab.train.walk() if stage.op == "cache"]:
        earlier = [x for x in cache.inputs[0].walk() if _cache_after(cache, x) is cache]
        random = [stage for stage in earlier if _draws_anew(lab, stage, cache)]
        if not random:
            yield from _cached_generator(lab, cache, earlier)
            continue
        names = " and ".join(stage.name for stage in random)
        message = f"cache keeps the first random results of {names}, and gives them on every pass."
        advice = "Put the cache before the first random step."
        # The seeds of a stateless op join the examples earlier.
        joins = [x for x in lab.line(random[0]) if x.op in ("zip", "enumerate") and not x.loader]
        before = [*random, *([] if lab.varies(random[0]) else joins)]
        picture = two_epochs(epochs_of(lab, cache), lab.is_batched(cache))
        fixes = order_fixes.for_cache(lab, cache, before)
        yield Finding("cache_after_random", cache, message, advice, fixes, picture=picture)


def _draws_anew(lab: Lab, stage: Stage, cache: Stage) -> bool:
    if stage.op not in ("map", "filter", "flat_map", "interleave") or stage.loader:
        return False
    if stage.op in ("flat_map", "interleave"):
        return any("Dataset" not in op for op in stage.random_ops)
    if lab.varies(stage) or (Effect.RESEEDED in stage.effects and map_graphs.draws_in(stage)):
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
            advice, fixes = "Remove the cache.", [on_both(Stage.without, [cache])]
            yield Finding("cache_after_random", cache, message, advice, fixes, not is_sure)
