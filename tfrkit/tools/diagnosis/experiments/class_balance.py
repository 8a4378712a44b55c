"""The classes in a batch, beside those in the data and those in the validation data."""

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.effects import Effect
from tfrkit._graphs.stage import BATCHING, CUTTING, Stage
from tfrkit._util.errors import listing
from tfrkit.tools.diagnosis import edits
from tfrkit.tools.diagnosis.experiments import order_fixes
from tfrkit.tools.diagnosis.experiments.epoch_labels import (
    EpochLabels,
    label_index,
    labels_in_data,
    labels_of,
)
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.miniature import maps_of
from tfrkit.tools.diagnosis.experiments.numbering import is_reshuffled_within, may_reorder
from tfrkit.tools.diagnosis.experiments.split_leaks import for_held_out, is_cut_by_chance
from tfrkit.tools.diagnosis.rules import Finding, Outcomes, Sound, on_both

_USUAL_BATCH, _LEAST_RUN, _MOST_CLASSES = 32, 8, 50
_LARGEST_FILLED = 200_000


def class_mix(lab: Lab) -> Outcomes:
    line, examples = lab.line(lab.train), order_fixes.example_stages(lab, lab.train)
    shuffles = [stage for stage in examples if stage.op == "shuffle"]
    if any(_holds_everything(lab, shuffle) for shuffle in shuffles):
        return
    in_order = labels_of(lab, lab.train)
    in_data = in_order and labels_in_data(lab, lab.train)
    if not in_order or not in_data or in_order.classes is None or in_data.classes is None:
        return
    names, numbers = np.unique(
        np.concatenate([in_order.classes, in_data.classes]), return_inverse=True
    )
    order, data = np.split(numbers, [len(in_order.classes)])
    size = max(_labels_in_a_batch(lab), _LEAST_RUN)
    shares = np.bincount(data, minlength=len(names)) / len(data)
    expected = np.sum(1 - (1 - shares) ** size)
    if len(order) < 2 * size or expected < 1.5 or len(names) > len(data) / 2:
        return
    found = order[: len(order) // size * size].reshape(-1, size)
    held = np.mean([len(np.unique(batch)) for batch in found])
    mixed = np.random.default_rng(0).choice(data, found.shape)
    skew = _distance(found, shares) - _distance(mixed, shares)
    seen = (
        f"On a copy, {len(found):,} runs of {size:,} labels held {held:.1f} classes each, where a "
        f"full shuffle would give {expected:.1f}."
    )
    if held - 1 >= (expected - 1) / 2 and (skew < 0.25 or len(found) < 4):
        yield Sound(seen)
        return
    commonest = np.mean([np.bincount(batch).max() for batch in found]) / size
    seen += f" One class filled {commonest:.0%} of a run."
    if not shuffles and line[-1].op == "sample_from_datasets":
        message = f"{seen} Does one of the sampled datasets run out before the others?"
        advice = "Repeat each of the sampled datasets, and give fit steps_per_epoch."
        yield Finding("no_shuffle", line[-1], message, advice, is_question=True)
        return
    seen += " The data is sorted by class,"
    if shuffles and not shuffles[0].loader:
        buffer = shuffles[0].arguments["buffer_size"]
        message = f"{seen} and a buffer of {buffer:,} only mixes neighbours."
        yield _small_buffer(lab, shuffles[0], message)
    elif not any(stage.reshuffles and lab.is_batched(stage) for stage in line):
        message = f"{seen} and nothing shuffles the examples."
        if not lab.is_training:
            message += " Is this training data? For validation, the order does not matter."
        advice, fixes = order_fixes.SHUFFLE, order_fixes.for_shuffling(lab)
        yield Finding("no_shuffle", lab.train, message, advice, fixes, not lab.is_training)


def tiny_buffer(lab: Lab) -> Outcomes:
    """Whatever the labels, a buffer of a batch or two leaves every epoch nearly the same."""
    examples = order_fixes.example_stages(lab, lab.train)
    shuffle = next((stage for stage in lab.line(lab.train) if stage.reshuffles), None)
    if shuffle is None or shuffle not in examples or shuffle.loader:
        return
    source, batch = shuffle.inputs[0], lab.nearest(lab.train, *BATCHING)
    if is_reshuffled_within(lab, source) or may_reorder(lab, source):
        return
    size, count = shuffle.arguments["buffer_size"], lab.count(source) or 0
    tiny = max(2 * batch.arguments["batch_size"] if batch else 0, _USUAL_BATCH)
    if 0 < size <= min(tiny, count / 10):
        message = (
            f"A buffer of {size:,} only mixes neighbours among {count:,} examples, so every epoch "
            "has nearly the same order."
        )
        message += "" if lab.is_known_training else " Is that enough for you?"
        yield _small_buffer(lab, shuffle, message, not lab.is_known_training)


def _small_buffer(lab: Lab, shuffle: Stage, message: str, is_question: bool = False) -> Finding:
    advice = "Use a buffer that holds all the examples, or as many as fit in memory."
    larger = order_fixes.new_shuffle(lab, shuffle.inputs[0]).arguments["buffer_size"]
    fixes = [on_both(edits.with_arguments, shuffle, buffer_size=larger)]
    fixes += order_fixes.for_shuffling(lab, in_place_of=shuffle)
    return Finding("small_shuffle_buffer", shuffle, message, advice, fixes, is_question)


def _labels_in_a_batch(lab: Lab) -> int:
    """A map after the batch may add rows, such as each image's four rotations."""
    index = label_index(lab, lab.train)
    batch = lab.nearest(lab.train, *BATCHING)
    if batch is None or index is None or not lab.is_batched(lab.train):
        return _USUAL_BATCH
    labels = lab.first_element(lab.train)[adapter.entry_names(lab.train.spec)[index]]
    return max(batch.arguments["batch_size"], len(np.atleast_1d(labels)))


def _holds_everything(lab: Lab, shuffle: Stage) -> bool:
    size, count = shuffle.arguments["buffer_size"], lab.count(shuffle.inputs[0])
    return size < 0 or size >= min(count or _LARGEST_FILLED, _LARGEST_FILLED)


def _distance(batches: np.ndarray, shares: np.ndarray) -> float:
    """Return the mean share of a batch that would have to change for it to match the data."""
    counts = np.array([np.bincount(batch, minlength=len(shares)) for batch in batches])
    return float(np.abs(counts / batches.shape[1] - shares).sum(axis=1).mean() / 2)


def _unshuffled(lab: Lab, root: Stage) -> Stage:
    """The same examples, without the wait for a large buffer."""
    line = lab.line(root)
    cuts = [index for index, stage in enumerate(line) if stage.op in CUTTING]
    return root.without([x for x in line[: min(cuts, default=len(line))] if x.op == "shuffle"])


def empty_labels(lab: Lab) -> Outcomes:
    for root in lab.roots:
        labels = labels_in_data(lab, _unshuffled(lab, root))
        if labels is None or len(labels.rows) < _LEAST_RUN:
            continue
        rows, maps = labels.rows, [stage for stage in maps_of(root) if not stage.loader]
        one_hots = [stage for stage in maps if "OneHot" in stage.ops]
        if one_hots and rows.shape[1] > 1:
            sums = rows.astype(float).sum(axis=1)
            if (zeros := int(np.sum(sums == 0))) and sums.max() < 1.001:
                message = (
                    f"{zeros:,} of {len(rows):,} labels are rows of zeros, which teach nothing. "
                    f"one_hot gives those for any label that is not from 0 to {rows.shape[1] - 1}."
                )
                advice = "Number the classes from 0, and give one_hot their number as its depth."
                yield Finding("empty_labels", one_hots[-1], message, advice)
                return
        if root is lab.train and np.all(rows == rows[0]):
            yield _constant(lab, labels, (maps or [root])[0])
            return


def _constant(lab: Lab, labels: EpochLabels, stage: Stage) -> Finding:
    """One class is intended for a GAN, after a filter, and where the label is a placeholder."""
    rows = labels.rows
    message = f"All {len(rows):,} labels that were read are {listing(rows[0].tolist(), 6)}."
    is_chosen = any(x.op in ("filter", "take", "skip") for x in lab.train.walk())
    is_sure = labels.are_all and lab.is_training and not is_chosen and _label_is_computed(lab)
    message += " The model cannot learn from them." if is_sure else " Is that intended?"
    advice = "Read each example's own label."
    return Finding("empty_labels", stage, message, advice, is_question=not is_sure)


def _label_is_computed(lab: Lab) -> bool:
    """Whether the user's maps make the label of their input, and not of a constant."""
    wanted = {label_index(lab, lab.train)}
    is_computed = False
    for stage in lab.line(lab.train):
        if stage.op == "zip" or stage.loader:
            break
        if stage.op == "map" and stage.function:
            graph = stage.function.graph
            nodes = graph.needed_for(x for i, x in enumerate(graph.outputs) if i in wanted)
            wanted = {i for i, value in enumerate(graph.arguments) if value.node in nodes}
            is_computed |= any(node.op and node.type != "Identity" for node in nodes)
    return is_computed and bool(wanted)


def classes_of_both(lab: Lab, validation: Stage) -> Outcomes:
    names = [_class_names(root) for root in lab.roots]
    if all(names) and names[0] != names[1] and names[0][: len(names[1])] != names[1]:
        message = (
            f"The labels number the classes {listing(names[0], 6)} in training, but "
            f"{listing(names[1], 6)} in validation."
        )
        advice = "Give both the same class folders, and pass the same class_names."
        yield Finding("validation_classes", validation, message, advice)
        return
    both = [labels_of(lab, _unshuffled(lab, root)) for root in lab.roots]
    found = [x.classes for x in both if x and x.are_all and x.classes is not None]
    if len(found) < 2:
        return
    trained, held_out = found
    if len(np.union1d(trained, held_out)) > min(_MOST_CLASSES, len(trained) / 5):
        return
    unseen = int(np.sum(~np.isin(held_out, trained)))
    # The chance that a fair sample of this size misses all those classes.
    unscored = np.mean(~np.isin(trained, held_out))
    if unseen >= max(0.1 * len(held_out), 3):
        message = f"{unseen:,} of {len(held_out):,} validation examples have untrained classes."
    elif unscored >= 0.3 and (1 - unscored) ** len(held_out) < 1e-5:
        message = f"{unscored:.0%} of the training examples are of classes that validation lacks."
    else:
        # A copy of a shuffle without a seed would make another split than the user's.
        has_own_order = any(Effect.UNCOPYABLE in x.effects for x in validation.walk())
        if set(trained) == set(held_out) and not has_own_order and not is_cut_by_chance(lab):
            yield Sound(f"On a copy, both datasets had the same {len(set(trained))} classes.")
        return
    message += (
        f" Training has {len(set(trained))} classes, and validation {len(set(held_out))}."
        " That happens when sorted data is split, or when the classes are numbered differently."
    )
    fixes = for_held_out(lab, validation)
    advice = "Shuffle the list of examples once before you split it, and number the classes once."
    yield Finding("validation_classes", validation, message, advice, fixes)


def _class_names(root: Stage) -> list[str]:
    """Keras's loader notes them on its dataset."""
    found = [getattr(stage.unwrapped, "class_names", None) for stage in root.walk()]
    return list(next(filter(None, found), []))
