"""Fixes that move a cache, or that give the examples a new order in each epoch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from tfrkit._graphs.stage import BATCHING, CUTTING, READING, Stage
from tfrkit._util.memory import free_memory
from tfrkit.tools.diagnosis import edits, loaders
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.numbering import followed_line
from tfrkit.tools.diagnosis.rules import Fix, on_both, on_training

SHUFFLE = "Shuffle the examples after any split or cache, and before batch and repeat."
_USUAL_BUFFER = 10_000


def new_shuffle(lab: Lab, examples: Stage) -> Stage:
    """Return a shuffle for a stage's output: of it all, if that takes little of the memory."""
    fitting = max(int(free_memory() / 8 / (lab.bytes_each(examples) or 1)), 2)
    return edits.new("shuffle", buffer_size=min(lab.count(examples) or _USUAL_BUFFER, fitting))


def example_stages(lab: Lab, root: Stage) -> list[Stage]:
    """Return the stages whose elements are single examples, nearest to the end first."""
    line = followed_line(lab, root)
    readers = [index for index, stage in enumerate(line) if stage.op in READING]
    line = line[: readers[0] + 1] if readers else line
    batches = [index for index, stage in enumerate(line) if stage.op in BATCHING]
    return line[batches[-1] + 1 :] if batches else line


def for_shuffling(lab: Lab, in_place_of: Stage | None = None) -> list[Fix]:
    """Return ways to shuffle the training examples anew in each epoch, the plainest first."""
    old = [in_place_of] if in_place_of else []
    train = lab.train.without(old)
    line, examples = lab.line(train), example_stages(lab, train)

    def shuffled(root: Stage, after: Stage, shuffle: Stage) -> Stage:
        root = root.without(old)
        if after.loader:
            after = loaders.last_stage(root, after)
            if batch := lab.nearest(after, *BATCHING):
                return edits.insert_before(root, batch, shuffle)
        return edits.insert_after(root, after, shuffle)

    def shuffled_by_keras(root: Stage, files: Stage, shuffle: Stage) -> Stage:
        root = edits.insert_after(root.without(old), files, replace(shuffle, loader=files.loader))
        return loaders.with_arguments(root, files, shuffle=True)

    fixes, source = [], examples[-1]
    last = next((stage for stage in examples if stage.op in ("shuffle", "cache", *CUTTING)), None)
    if last and last.op == "shuffle" and not last.loader and not last.reshuffles and not old:
        anew = {"reshuffle_each_iteration": True}
        fixes.append(on_training(Stage.changed, last.number, lambda x: x.with_arguments(**anew)))
    if loaders.is_in(loaders.KERAS, source) and not any(x.loader and x.reshuffles for x in line):
        fixes.append(on_training(shuffled_by_keras, source, new_shuffle(lab, source)))
    # Before the maps, the elements are small. But a cache or a cut must keep its input.
    movable = ("enumerate", "map", "prefetch", "repeat", "zip")
    passed = list(takewhile(lambda stage: stage.op in movable and not stage.loader, examples[:-1]))
    if zips := [index for index, stage in enumerate(passed) if stage.op in ("zip", "enumerate")]:
        passed = passed[: zips[0]]
    place = examples[len(passed)]
    shuffle = new_shuffle(lab, place)
    if in_place_of and in_place_of.arguments.get("seed") is not None:
        shuffle = shuffle.with_arguments(seed=in_place_of.arguments["seed"])
    fixes.append(on_training(shuffled, place, shuffle))
    # A shuffle before a split of batches would change the split.
    if (cut := lab.nearest(train, "take", "skip")) and (batch := lab.nearest(cut, "batch")):
        again = edits.new("batch", batch_size=batch.arguments["batch_size"])
        regrouped = edits.new("unbatch"), shuffle, again
        fixes.append(on_training(lambda x: edits.insert_after(x.without(old), cut, *regrouped)))
    return fixes


def for_cache(lab: Lab, cache: Stage, before: Sequence[Stage] = ()) -> list[Fix]:
    """Return a fix that puts the cache before these stages, and then one that removes it."""
    return [partial(_cache_moved, lab, cache, before), on_both(Stage.without, [cache])]


def _cache_moved(
    lab: Lab, cache: Stage, before: Sequence[Stage], root: Stage, is_validation: bool
) -> Stage:
    """Put a cache before these stages and before the batch, and the examples' shuffle after it."""
    if not any(stage.number == cache.number for stage in root.walk()):
        return root
    line = lab.line(cache)[1:]
    numbers = {stage.number for stage in before}
    later = [x for x in line if x.number in numbers or x.op in BATCHING]
    following = later[-1] if later else cache
    earlier = lab.line(lab.main_input(following))
    near = takewhile(lambda stage: stage.op in ("map", "prefetch", "shuffle"), earlier)
    passed = [stage for stage in near if stage.reshuffles and not stage.loader]
    downstream = [x for x in root.after(earlier[0]) if x.op == "shuffle"]
    of_batches = [x for x in downstream if lab.is_batched(x) and not x.loader]
    added = [replace(stage, spec=None) for stage in [cache, *reversed(passed)]]
    was_shuffled = of_batches or any(stage.reshuffles for stage in earlier)
    if not is_validation and was_shuffled and not passed and len(of_batches) == len(downstream):
        added.append(new_shuffle(lab, earlier[0]))
    if following.loader:
        root = edits.insert_before(root.without([cache]), following, *added)
        return root.without(of_batches)
    # The shuffles that move keep their numbers, so their old places are emptied first.
    place = next(stage for stage in earlier if stage not in passed)
    return edits.insert_after(root.without([cache, *passed, *of_batches]), place, *added)
