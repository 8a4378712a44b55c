"""Splits: a cut that keeps other examples in each epoch, and examples that are in both datasets."""

from dataclasses import replace
from itertools import takewhile

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.global_seed import is_derived_seed
from tfrkit._graphs.stage import BATCHING, CUTTING, Stage
from tfrkit.tools.diagnosis import edits, loaders
from tfrkit.tools.diagnosis.chain import FILLED_CACHE
from tfrkit.tools.diagnosis.experiments.hidden_order import doubtful_source
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.numbering import (
    Numbering,
    counts_steps,
    is_exact,
    may_reorder,
)
from tfrkit.tools.diagnosis.rules import Finding, Fix, Outcomes, Sound, on_both, on_validation

_EPOCHS = 4
_KEEPING_ELEMENTS = (*BATCHING, *CUTTING, "map", "prefetch", "shuffle")


def changing_split(lab: Lab) -> Outcomes:
    reported: list[Stage] = []
    for cut, root in lab.stages(*CUTTING):
        shuffles = _reshuffles_before(lab, cut)
        causes = shuffles or cut.inputs
        if counts_steps(lab, cut) or any(x.is_same(y) for x in causes for y in reported):
            continue
        numbering = Numbering(lab)
        first, *later = (numbering.epoch(cut) for _ in range(_EPOCHS))
        changed = np.mean([len(np.setdiff1d(epoch, first)) for epoch in later])
        consequence = _consequence(lab, cut, root, shuffles)
        if changed:
            is_cached = any(stage.op == "cache" for stage in cut.after(causes[0]))
            when = " until a whole pass has filled the cache" if is_cached else ""
            share = f": on their numbers, about {changed / len(first):.0%} changed"
            seen = (
                f"{causes[0].label} has a new order on each pass{when}, so {cut.name} keeps other "
                f"examples{share if is_exact(lab, cut) else ''}."
            )
        elif source := doubtful_source(lab, cut):
            seen = f"Does {source.name} reshuffle? If so, {cut.name} keeps other examples."
        else:
            # Behind a cache, other examples may come when the parts are read in another order.
            is_fixed = not lab.nearest(cut, "cache") and not may_reorder(lab, cut)
            if is_fixed and is_exact(lab, cut) and lab.nearest(cut, "shuffle") and not cut.loader:
                yield Sound(f"{cut.name} kept the same examples' numbers in {_EPOCHS} passes.")
            continue
        if consequence:
            reported += causes
            message, fixes = f"{seen} {consequence}", _for_split(lab, cut)
            advice = "Split one fixed order, and shuffle only the training part afterwards."
            is_question = not changed or "?" in consequence
            yield Finding("split_after_reshuffle", cut, message, advice, fixes, is_question)


def is_cut_by_chance(lab: Lab) -> bool:
    """Whether another pass, or a cache that is not yet full, could give a cut other examples."""
    cuts = [cut for cut, _ in lab.stages(*CUTTING) if not counts_steps(lab, cut)]
    return any(stage.reshuffles for cut in cuts for stage in cut.walk())


def _reshuffles_before(lab: Lab, cut: Stage) -> list[Stage]:
    return [stage for stage in lab.line(cut) if stage.reshuffles]


def _consequence(lab: Lab, cut: Stage, root: Stage, shuffles: list[Stage]) -> str:
    """Return what follows from a changing cut, or "" if it is plainly a limit on the steps."""
    if cut.op == "shard":
        if any(shuffle.arguments.get("seed") is None for shuffle in shuffles):
            return "Each worker has its own order, so shards overlap, and miss examples."
        return "Is this a split, or can one worker be a pass ahead? Then the shards overlap."
    if cut.op == "skip" or adapter.is_skipped_elsewhere(cut.inputs[0]):
        return "The parts of the split can then share examples, which flatters a held-out score."
    if root is lab.validation:
        return "Each epoch is then scored on other examples."
    if lab.validation or cut.inputs[0].op == "prefetch":
        return ""
    return "Is this a split? If so, it shares examples with the other part."


def for_held_out(lab: Lab, validation: Stage) -> list[Fix]:
    """Return ways to mend the `take` or `skip` that makes the validation data, if one does."""
    cut = _own_cut(lab, validation)
    return _for_split(lab, cut) if cut else []


def _own_cut(lab: Lab, root: Stage) -> Stage | None:
    cuts = [x for x in lab.line(root) if x.op in ("take", "skip") and not x.loader]
    return next((cut for cut in cuts if not counts_steps(lab, cut)), None)


def _for_split(lab: Lab, cut: Stage) -> list[Fix]:
    """Return ways to cut from one fixed order, and to shuffle the training part afterwards."""
    shuffle = lab.nearest(cut, "shuffle")
    if cut.op == "shard" and shuffle and not shuffle.loader:
        return [on_both(edits.moved_before, cut, shuffle)]
    if keras := [stage for stage in lab.line(cut) if loaders.is_in(loaders.KERAS, stage)]:
        if loaders.reads_a_subset(cut, keras[0]):
            return [on_both(_read_once, cut.inputs[0])]
        return [lambda root, is_validation: _keras_split(lab, root, cut, is_validation)]
    return [
        lambda root, is_validation: _fixed_split(lab, root, cut, is_validation),
        # A cut within the validation data is no split, and must leave the training data alone.
        on_validation(lambda root: _fixed_split(lab, root, cut, True)),
    ]


def for_numbered_split(lab: Lab, validation: Stage) -> list[Fix]:
    """The same for a split by `enumerate` and `filter`, as into folds."""
    numbering = lab.nearest(validation, "enumerate")
    shuffles = [x for x in _reshuffles_before(lab, numbering) if not x.loader] if numbering else []
    fold = lab.nearest(lab.train, "filter")
    if not shuffles or not fold:
        return []

    def fix(root: Stage, is_validation: bool) -> Stage:
        for shuffle in shuffles:
            root = _in_one_order(root, shuffle)
        if is_validation or any(x.reshuffles for x in root.after(fold)):
            return root
        again = edits.new("shuffle", buffer_size=shuffles[0].arguments["buffer_size"])
        return edits.insert_after(root, fold, again)

    return [fix]


def _read_once(root: Stage, parent: Stage) -> Stage:
    """A full cache holds one order. The training part is then taken apart and shuffled."""
    cache = replace(edits.new("cache"), unwrapped=parent, name=FILLED_CACHE)
    return root.edited(lambda x: edits.chained(x, [cache]) if x.is_same(parent) else x)


def _cuts_after(lab: Lab, root: Stage, place: Stage) -> list[tuple[Stage, Stage]]:
    """Return the cuts that could come straight after `place`, each as it is and as it would be."""
    cuts, size = [], 1
    for stage in takewhile(lambda x: x.op in _KEEPING_ELEMENTS, root.after(place)):
        if stage.op in BATCHING:
            size *= stage.arguments["batch_size"]
        elif stage.op in ("take", "skip"):
            moved = stage.with_arguments(count=stage.arguments["count"] * size)
            cuts.append((stage, replace(moved, spec=None)))
    return cuts


def _fixed_split(lab: Lab, root: Stage, cut: Stage, is_validation: bool) -> Stage:
    source = lab.line(cut)[-1]
    if not any(stage.is_same(source) for stage in root.walk()):
        # The other dataset lists the examples for itself. It needs the same order too.
        other = _own_cut(lab, root)
        if other is None or lab.count(lab.line(other)[-1]) != lab.count(source):
            return root
        cut = other
    line = lab.line(cut)
    shuffles = [stage for stage in line if stage.op == "shuffle"]
    own = [stage for stage in shuffles if not stage.loader]
    if own:
        anchor = own[0]
    else:  # The first stage from which the cut can be reached, outside any loader.
        passed = takewhile(lambda x: x.op in _KEEPING_ELEMENTS and not x.loader, line[:-1])
        anchor = line[len(list(passed))]
    place = next((stage for stage in root.walk() if stage.is_same(anchor)), None)
    if place is None:
        return root
    size = anchor.arguments["buffer_size"] if own else lab.count(anchor) or 10_000
    cuts = _cuts_after(lab, root, place)
    added = [moved for _, moved in cuts]
    if not own and not loaders.is_in(loaders.TFDS, anchor):
        fixed = edits.new("shuffle", buffer_size=size, seed=0, reshuffle_each_iteration=False)
        added.insert(0, replace(fixed, unwrapped=anchor))
    is_shuffled_later = any(x.reshuffles and not lab.is_batched(x) for x in root.after(place))
    if not is_validation and not is_shuffled_later:
        if cuts:
            added.append(edits.new("shuffle", buffer_size=size))
        elif last := [stage for stage in root.after(place) if stage.op in CUTTING]:
            root = edits.insert_after(root, last[-1], edits.new("shuffle", buffer_size=size))
    root = edits.insert_after(root.without([old for old, _ in cuts]), place, *added)
    for shuffle in shuffles:
        if shuffle.loader:
            root = loaders.without_shuffle(root, shuffle)
        else:
            root = _in_one_order(root, shuffle)
    return root


def _in_one_order(root: Stage, shuffle: Stage) -> Stage:
    seed = shuffle.arguments.get("seed")
    seed = 0 if seed is None or is_derived_seed(seed) else seed
    return edits.with_arguments(root, shuffle, seed=seed, reshuffle_each_iteration=False)


def _keras_split(lab: Lab, root: Stage, cut: Stage, is_validation: bool) -> Stage:
    """Keras's own split cuts its list of files, and shuffles only the training part."""
    inner = [stage for stage in lab.line(cut) if stage.loader]
    anchor = next(x for x in inner if x.op in ("zip", "from_tensor_slices"))
    files = next((stage for stage in root.walk() if stage.is_same(anchor)), None)
    count = lab.count(anchor)
    if files is None or not count or not (cuts := _cuts_after(lab, root, files)):
        return root
    kept = lab.count(edits.chained(files, [moved for _, moved in cuts])) or 0
    is_held_out = is_validation if lab.validation else kept < count / 2
    held_out = kept if is_held_out else count - kept
    own_cut = edits.new("skip" if is_held_out else "take", count=count - held_out)
    unwanted = [old for old, _ in cuts]
    if is_held_out:
        unwanted += [stage for stage in root.after(files) if stage.op == "shuffle"]
    fixed = edits.new("shuffle", buffer_size=count, seed=0, reshuffle_each_iteration=False)
    added = [replace(stage, loader=files.loader) for stage in (fixed, own_cut)]
    root = edits.insert_after(root.without(unwanted), files, *added)
    if not any(stage.reshuffles for stage in inner):
        root = loaders.with_arguments(root, files, shuffle=True)
    share, item = round(held_out / count, 3), int(is_held_out)
    return loaders.with_arguments(root, files, item, validation_split=share, subset="both", seed=0)
