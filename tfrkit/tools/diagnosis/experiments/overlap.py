"""Examples that are in both the training and the validation data, found by their fingerprints."""

from typing import Any, TypeAlias

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import BATCHING, CUTTING, READING, Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab, is_content, is_path
from tfrkit.tools.diagnosis.experiments.numbering import counts_steps, is_followed, reordered
from tfrkit.tools.diagnosis.experiments.outcomes import Mistake, NotReached, Outcomes, Sound
from tfrkit.tools.diagnosis.experiments.split_leaks import for_numbered_split, for_split

Dataset: TypeAlias = tf.data.Dataset
_MOST_EXAMPLES, _BLOCK, _CHANCE_SHARE = 200_000, 64, 0.02
_REORDERING = (*BATCHING, *CUTTING, "cache", "shuffle")


def shared_examples(lab: Lab, validation: Stage) -> Outcomes:
    yield from _shared_cache_file(lab)
    fingerprints = _Fingerprints(lab)
    held_out, is_all_held_out = fingerprints.of_one_pass(validation)
    trained, is_all_trained = fingerprints.of_one_pass(lab.train)
    if not len(held_out) or not len(trained):
        return
    # Many equal examples, such as blank tiles, are no sign of a wrong split.
    unique, copies = np.unique(held_out, return_counts=True)
    shared = np.intersect1d(unique[copies <= 2], trained)
    count = int(np.isin(held_out, shared).sum())
    if count:
        yield _overlap(lab, validation, count, len(held_out))
    elif len(fingerprints.forms) > 1:
        raise NotReached("the two datasets store their examples in different forms")
    elif not is_all_held_out or not is_all_trained:
        compared = f"{len(held_out):,} validation and {len(trained):,} training examples"
        raise NotReached(f"{OUT_OF_TIME} after {compared}, of which none was in both")
    else:
        yield Sound(f"None of {len(held_out):,} validation examples is in the training data.")


def _overlap(lab: Lab, validation: Stage, count: int, total: int) -> Mistake:
    message = f"{count:,} of {total:,} validation examples were also in one epoch of training data."
    is_rare = count <= max(_CHANCE_SHARE * total, 1)
    if is_rare:
        message += " Does the data hold copies of some images?"
    else:
        message += " The validation score is then too good."
    cut = next((x for x in lab.line(validation) if x.op in ("take", "skip") and not x.loader), None)
    by_hand = "make both datasets from one split, with the same seed, so that no example is in both"
    fixes = for_split(lab, cut) if cut else for_numbered_split(lab, validation)
    return Mistake("validation_overlap", validation, message, fixes, by_hand, is_question=is_rare)


def _shared_cache_file(lab: Lab) -> Outcomes:
    files: dict[bytes, Stage] = {}
    for cache, _ in lab.stages("cache"):
        filename = cache.arguments.get("filename")
        if filename and not files.setdefault(filename, cache).is_same(cache):
            message = "2 caches use the same file. Both will give what was written to it first."
            yield Mistake("validation_overlap", cache, message, by_hand="give each its own file")


class _Fingerprints:
    """Copies of the pipelines that pass on a fingerprint of each example, as it is stored."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._made: dict[Any, Dataset] = {}
        self.forms: set[Any] = set()
        """What the fingerprints were made of. Those of two forms cannot be compared."""

    def of_one_pass(self, root: Stage) -> tuple[np.ndarray, bool]:
        """Return the fingerprints, and whether these are all."""
        dataset = self._copy(root, is_cut=False)
        while dataset.element_spec.shape.rank:
            dataset = dataset.unbatch()
        reading = self._lab.read(dataset.batch(_BLOCK), _MOST_EXAMPLES // _BLOCK, least=1)
        return np.concatenate([np.zeros(0, np.int64), *reading.elements]), reading.ended

    def _copy(self, stage: Stage, is_cut: bool) -> Dataset:
        """Only a cut makes the order matter, so without one that follows, the order is left out."""
        lab = self._lab
        if stage.op in (*READING, "filter", "unbatch") or not is_followed(lab, stage):
            return self._remembered(stage, self._source)
        source = lab.main_input(stage)
        if stage.op == "map" and not lab.has_content(source) and lab.has_content(stage):
            return self._remembered(stage, self._source)  # It looks the examples up.
        cuts = stage.op in CUTTING and not counts_steps(lab, stage)
        if not cuts and not (is_cut and stage.op in _REORDERING and stage.op not in CUTTING):
            return self._copy(source, is_cut)
        return self._remembered(stage, lambda x: reordered(lab, x, self._copy(source, True)))

    def _remembered(self, stage: Stage, make: Any) -> Dataset:
        if stage.key not in self._made:
            self._made[stage.key] = make(stage)
        return self._made[stage.key]

    def _real(self, stage: Stage) -> Dataset:
        """Return a copy for one epoch, in which the stages that both datasets share are shared."""
        if not stage.may_run:
            raise NotReached(f"running {stage.name} could fill a cache of yours")
        key = "real", stage.key
        if key not in self._made:
            if stage.op == "prefetch":
                self._made[key] = self._real(stage.inputs[0])
            elif stage.op == "cache":
                self._made[key] = self._real(stage.inputs[0].edited(_with_one_order))
            else:
                self._made[key] = stage.on(*map(self._real, stage.inputs if stage.is_known else ()))
        return self._made[key]

    def _source(self, stage: Stage) -> Dataset:
        element, is_batched = self._lab.first_element(stage), self._lab.is_batched(stage)
        if not element:
            raise NotReached(f"{stage.name} gives no plain tensors")
        name = max(element, key=lambda x: (is_content(element[x]), element[x].size))
        is_file = is_path(element[name]) and not is_batched
        dataset = self._real(self._lab.one_epoch(stage, in_mixtures=True))
        spec = dataset.element_spec
        index = adapter.entry_names(spec).index(name)
        self.forms.add((is_file, element[name].dtype))

        def fingerprint(example: Any) -> tf.Tensor:
            values = adapter.as_tensors(spec, example)[index]
            values = tf.io.read_file(values) if is_file else values
            rows = tf.reshape(values, [tf.shape(values)[0] if is_batched else 1, -1])
            numbers = tf.bitcast(tf.fingerprint(rows), tf.int64)
            return numbers if is_batched else numbers[0]

        return dataset.map(adapter.for_map(fingerprint, spec))


def _with_one_order(stage: Stage) -> Stage:
    """As behind a full cache."""
    return stage.with_arguments(reshuffle_each_iteration=False) if stage.op == "shuffle" else stage
