"""The numbers of the examples, sent down each side of a `zip`: do the halves stay together?"""

import os
import re
from itertools import combinations
from pathlib import Path

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import BATCHING, Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import edits, loaders
from tfrkit.tools.diagnosis.experiments import order_fixes
from tfrkit.tools.diagnosis.experiments.hidden_order import doubtful_source
from tfrkit.tools.diagnosis.experiments.lab import Lab, is_endless_filler, path_lists
from tfrkit.tools.diagnosis.experiments.miniature import watch
from tfrkit.tools.diagnosis.experiments.numbering import (
    Numbering,
    followed_line,
    is_exact,
    may_reorder,
)
from tfrkit.tools.diagnosis.experiments.pair_alignment import belong_together
from tfrkit.tools.diagnosis.rules import Finding, Fix, Outcomes, Sound, on_both

_EPOCHS = 2
_NAME_OF_TARGETS = re.compile(r"mask|label|annot|seg|target|truth|trimap|\bgt", re.IGNORECASE)
_TOGETHER = "Each input is then trained against another example's target."


def sides_apart(lab: Lab) -> Outcomes:
    for stage, _ in lab.stages("zip"):
        sides = [side for side in stage.inputs if not _makes_no_examples(lab, side)]
        if stage.loader or len(sides) < 2:
            continue
        outcomes = [x for other in sides[1:] for x in _compare(lab, stage, sides[0], other)]
        mistakes = [outcome for outcome in outcomes if isinstance(outcome, Finding)]
        yield from (mistakes or outcomes)[:1]


def _makes_no_examples(lab: Lab, side: Stage) -> bool:
    """Seeds, a constant, or noise for a GAN."""
    is_drawn = any(stage.random_ops for stage in side.walk()) and lab.line(side)[-1].op == "range"
    return is_endless_filler(side) or (is_drawn and not lab.has_content(side))


def _compare(lab: Lab, stage: Stage, one: Stage, other: Stage) -> Outcomes:
    wrong, total = _misaligned(Numbering(lab), one, other)
    counts = [lab.count(order_fixes.example_stages(lab, side)[0]) for side in (one, other)]
    guarded = [x for side in (one, other) for x in lab.line(side) if x.op == "ignore_errors"]
    is_uneven = None not in counts and counts[0] != counts[1]
    doubtful = doubtful_source(lab, one) or doubtful_source(lab, other)
    are_exact = is_exact(lab, one) and is_exact(lab, other)
    if not wrong and not guarded and not is_uneven and not doubtful:
        if are_exact and not may_reorder(lab, one) and not may_reorder(lab, other):
            yield Sound(f"The sides of zip stayed together for {total:,} examples' numbers.")
        return
    are_halves = _are_halves(lab, one, other)
    if are_halves is False:
        return
    question = "" if are_halves else " Are the sides unrelated, as unpaired domains are? If not:"
    if wrong:
        message = "The sides of zip do not keep the same order."
        if are_exact:
            message += (
                f" Tried on the examples' numbers, {wrong:,} of {total:,} pairs were of two "
                "different examples."
            )
        message += f"{question} {_TOGETHER}"
        fixes = _for_shuffles(lab, stage)
        advice = "Zip the sides first, and then shuffle and filter them together."
        yield Finding("misaligned_zip", stage, message, advice, fixes, not are_halves)
    elif (guarded and not guarded[0].is_same(guarded[-1])) or len(guarded) == 1:
        message = (
            "ignore_errors drops an element from one side of zip alone, so after an error the "
            f"sides are 1 apart.{question} {_TOGETHER}"
        )
        advice = "Zip the file names, decode both in one map, and call ignore_errors after that."
        yield Finding("misaligned_zip", stage, message, advice, (), not are_halves)
    elif is_uneven:
        message = (
            f"The sides of zip have {counts[0]:,} and {counts[1]:,} elements. Are they halves of "
            "the same examples? Then every pair after the first missing element is wrong."
        )
        advice = "Pair the files by name, in one list."
        yield Finding("misaligned_zip", stage, message, advice, is_question=True)
    elif doubtful:
        message = f"Does {doubtful.name} reshuffle? If so, the sides of zip drift apart."
        advice = "Make both halves of an example in one place, or shuffle only after the zip."
        yield Finding("misaligned_zip", stage, message, advice, is_question=True)


def _misaligned(numbering: Numbering, one: Stage, other: Stage) -> tuple[int, int]:
    """Return how many pairs differ and how many there are, in the worst of a few epochs."""
    worst = 0, 0
    for _ in range(_EPOCHS):
        ones, others = numbering.epoch(one), numbering.epoch(other)
        total = min(len(ones), len(others))
        worst = max(worst, (int(np.sum(ones[:total] != others[:total])), total))
    return worst


def _are_halves(lab: Lab, one: Stage, other: Stage) -> bool | None:
    """Whether each side holds a part of the same examples. None if that is unknown."""
    sources = [followed_line(lab, side)[-1] for side in (one, other)]
    have_one_source = sources[0].is_same(sources[1])
    contents = [lab.has_content(side) for side in (one, other)]
    parts = [len(adapter.entry_names(side.spec)) for side in (one, other)]
    if one.key == other.key or (one.spec == other.spec and min(parts) > 1):
        return False  # Whole examples on both sides, as for mixup.
    if len({lab.count(source) for source in sources} - {None}) > 1:
        return None if contents[0] != contents[1] or _names_targets(sources) else False
    if not all(contents):
        return True if any(contents) or one.spec != other.spec else None
    images = [_images(lab, side) for side in (one, other)]
    if images[0] and images[1]:
        if belong_together(images[0], images[1]):
            is_one_image = all(map(np.array_equal, *images)) and one.spec == other.spec
            return None if is_one_image else True
        if max(parts) > 1:
            return False  # Labelled and unlabelled data.
    if have_one_source:
        return True if one.spec != other.spec else None
    return True if _names_targets(sources) else None


def _names_targets(sources: list[Stage]) -> bool:
    """Whether the path of one side's first file, and not the other's, speaks of masks or labels."""
    words = [_NAME_OF_TARGETS.findall(path) for x in sources for path in _paths(x)[:1]]
    return len(words) == 2 and words[0] != words[1]


def _images(lab: Lab, side: Stage) -> list[np.ndarray]:
    """Return the side's first images as they are stored, in the order of its source."""
    in_order = side.without([stage for stage in side.walk() if stage.op == "shuffle"])
    if stored := watch(lab, in_order).stored:
        return stored
    source = followed_line(lab, side)[-1]
    try:
        files = [tf.io.read_file(path) for path in _paths(source)[:8]]
        return [tf.io.decode_image(file, expand_animations=False).numpy() for file in files]
    except tf.errors.OpError:
        return []


def _paths(source: Stage) -> list[str]:
    return next(iter(path_lists(source)), [])


def _for_shuffles(lab: Lab, stage: Stage) -> list[Fix]:
    shuffles = [x for side in stage.inputs for x in lab.line(side) if x.op == "shuffle"]

    def shuffled_after(root: Stage, is_validation: bool) -> Stage:
        found = next((x for x in root.walk() if x.is_same(stage)), None)
        if found is None:
            return root
        is_shuffled = any(later.op == "shuffle" for later in root.after(found))
        if not is_shuffled and not is_validation:
            root = edits.insert_after(root, found, order_fixes.new_shuffle(lab, stage))
        for shuffle in shuffles:
            root = loaders.without_shuffle(root, shuffle)
        return root

    def with_one_seed(root: Stage) -> Stage:
        for shuffle in shuffles:
            size = max(x.arguments["buffer_size"] for x in shuffles)
            root = edits.with_arguments(root, shuffle, seed=0, buffer_size=size)
            root = loaders.with_arguments(root, shuffle, seed=0)
        return root

    if not shuffles:
        return []
    is_batched = any(lab.nearest(side, *BATCHING) for side in stage.inputs)
    return [on_both(with_one_seed)] if is_batched else [shuffled_after, on_both(with_one_seed)]


def names_apart(lab: Lab) -> Outcomes:
    """Two lists of files that have the same names or numbers, but in different orders."""
    for stage, _ in lab.stages("zip", "from_tensor_slices"):
        sources = [lab.line(side)[-1] for side in stage.inputs] or [stage]
        lists = [x for source in sources if not source.loader for x in path_lists(source)]
        if stage.op != "zip" or len(lists) == len(sources):
            for one, other in combinations(lists, 2):
                yield from _compare_names(lab, stage, one, other)


def _compare_names(lab: Lab, stage: Stage, one: list[str], other: list[str]) -> Outcomes:
    keys, other_keys = _keys(one), _keys(other)
    if set(one) & set(other) or len(set(keys)) < len(keys) or sorted(keys) != sorted(other_keys):
        return
    wrong = [index for index, key in enumerate(keys) if key != other_keys[index]]
    if not wrong:
        yield Sound(f"The two lists of {len(one):,} files have matching names.")
        return
    are_halves = stage.op != "zip" or _are_halves(lab, stage.inputs[0], stage.inputs[1])
    names = [os.path.basename(paths[wrong[0]]) for paths in (one, other)]
    message = (
        f"Two lists of files have matching names, but in different orders: {len(wrong):,} of "
        f"{len(one):,} pairs differ, such as {names[0]} with {names[1]}. "
    )
    message += _TOGETHER if are_halves else "Are they meant to be pairs?"
    advice = "Make the second list from the names in the first."
    yield Finding("misaligned_zip", stage, message, advice, (), not are_halves)


def _keys(paths: list[str]) -> list[tuple[str, ...]]:
    """Return the words and numbers of each name, but not those that all have, such as `mask`."""
    parts = [re.findall(r"\d+|[^\W\d_]+", Path(path).stem) for path in paths]
    parts = [[part.lstrip("0") for part in name] for name in parts]
    common = set(parts[0]).intersection(*parts)
    return [tuple(part for part in name if part not in common) for name in parts]
