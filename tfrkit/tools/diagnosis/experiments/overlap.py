"""Examples that are in both the training and the validation data, found by their fingerprints."""

from typing import Any

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.adapter import Dataset
from tfrkit._graphs.stage import BATCHING, CUTTING, READING, Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.experiments.lab import (
    OUT_OF_TIME,
    Lab,
    NotReached,
    Unsuited,
    is_content,
    is_path,
    once_for_each_stage,
)
from tfrkit.tools.diagnosis.experiments.numbering import (
    Numbering,
    counts_steps,
    followed_line,
    is_followed,
    reordered,
)
from tfrkit.tools.diagnosis.experiments.split_leaks import (
    for_held_out,
    for_numbered_split,
    is_cut_by_chance,
)
from tfrkit.tools.diagnosis.rules import Finding, Outcomes, Sound

_MOST_EXAMPLES, _BLOCK, _CHANCE_SHARE = 200_000, 64, 0.02
_OTHER_FORMS = "the two datasets store their examples in different forms"
_REORDERING = (*BATCHING, "cache", "shuffle", "unbatch")


def shared_examples(lab: Lab, validation: Stage) -> Outcomes:
    shared_files = list(_shared_cache_file(lab))
    yield from shared_files
    starts = [_last_that_matters(lab, root) for root in lab.roots]
    key = "fingerprints", *(stage.key for stage in starts)
    trained, held_out, have_one_form, are_all = lab.remembered(key, _fingerprints, lab, starts)
    # Many equal examples, such as blank tiles, are no sign of a wrong split.
    unique, copies = np.unique(held_out, return_counts=True)
    shared = np.intersect1d(unique[copies <= 2], trained)
    count = int(np.isin(held_out, shared).sum())
    if count:
        yield _overlap(lab, validation, count, len(held_out))
    elif not are_all or not have_one_form:
        reason = _OTHER_FORMS if are_all else OUT_OF_TIME
        raise NotReached(reason) if _split_may_leak(lab, validation) else Unsuited(reason)
    elif not (np.isin(held_out, trained).any() or is_cut_by_chance(lab) or shared_files):
        sources = [next(x for x in lab.line(start) if _is_source(lab, x)) for start in starts]
        names = " and ".join(dict.fromkeys(source.label for source in sources))
        yield Sound(
            f"On a copy, none of {len(held_out):,} validation examples was identical to one of "
            f"{len(trained):,} training examples, at {names}."
        )


def _fingerprints(lab: Lab, starts: list[Stage]) -> tuple[np.ndarray, np.ndarray, bool, bool]:
    """Return those of both datasets, whether they can be compared, and whether they are all."""
    copies = _Fingerprints(lab)
    # In the order of a training run, since the first pass may fill a cache that both use.
    (trained, is_all_trained), (held_out, is_all_held_out) = map(copies.of_one_pass, starts)
    return trained, held_out, len(copies.forms) == 1, is_all_held_out and is_all_trained


def _split_may_leak(lab: Lab, validation: Stage) -> bool:
    """Where the examples cannot be compared, their numbers still show the split."""
    sources = [followed_line(lab, root)[-1] for root in lab.roots]
    if not lab.nearest(validation, *CUTTING) or lab.count(sources[0]) != lab.count(sources[1]):
        return False  # They are different data.
    numbering = Numbering(lab)
    trained, held_out = map(numbering.epoch, lab.roots)
    return is_cut_by_chance(lab) or bool(np.isin(held_out, trained).any())


def _is_source(lab: Lab, stage: Stage) -> bool:
    """Whether the fingerprints are taken here. A map may look the examples up."""
    if stage.op in (*READING, "filter") or not is_followed(lab, stage):
        return True
    return stage.op == "map" and not lab.has_content(stage.inputs[0]) and lab.has_content(stage)


def _last_that_matters(lab: Lab, root: Stage) -> Stage:
    """What follows the last cut does not change which examples there are."""
    return next(x for x in lab.line(root) if _is_source(lab, x) or _cuts(lab, x))


def _cuts(lab: Lab, stage: Stage) -> bool:
    return stage.op in CUTTING and not counts_steps(lab, stage)


def _overlap(lab: Lab, validation: Stage, count: int, total: int) -> Finding:
    message = f"On a copy, {count:,} of {total:,} validation examples were also trained on."
    is_rare = count <= max(_CHANCE_SHARE * total, 1)
    if is_rare:
        message += " Does the data hold copies of some images?"
    else:
        message += " The validation score is then too good."
    advice = "Make both datasets from one split of one fixed order, so that no example is in both."
    fixes = for_held_out(lab, validation) or for_numbered_split(lab, validation)
    return Finding("validation_overlap", validation, message, advice, fixes, is_rare)


def _shared_cache_file(lab: Lab) -> Outcomes:
    files: dict[bytes, Stage] = {}
    for cache, _ in lab.stages("cache"):
        filename = cache.arguments.get("filename")
        if filename and not files.setdefault(filename, cache).is_same(cache):
            message = "2 caches use the same file. Both will give what was written to it first."
            yield Finding("validation_overlap", cache, message, "Give each its own file.")


class _Fingerprints:
    """Copies of the pipelines that pass on a fingerprint of each example, as it is stored."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._real = once_for_each_stage(self._make_real)
        self._copy = once_for_each_stage(self._make_copy)
        self.forms: set[Any] = set()
        """What the fingerprints were made of. Those of two forms cannot be compared."""

    def of_one_pass(self, root: Stage) -> tuple[np.ndarray, bool]:
        """Return the fingerprints, and whether there was time for as many as are wanted."""
        dataset = self._copy(root)
        while dataset.element_spec.shape.rank:
            dataset = dataset.unbatch()
        most = _MOST_EXAMPLES // _BLOCK
        reading = self._lab.read(dataset.batch(_BLOCK), most, least=0)
        fingerprints = np.concatenate([np.zeros(0, np.int64), *reading.elements])
        return fingerprints, reading.ended or reading.count == most

    def _make_copy(self, stage: Stage) -> Dataset:
        lab = self._lab
        if _is_source(lab, stage):
            return self._source(stage)
        source = self._copy(lab.main_input(stage))
        if _cuts(lab, stage) or stage.op in _REORDERING:
            return reordered(lab, stage, source)
        return source

    def _make_real(self, stage: Stage) -> Dataset:
        """Return a copy for one epoch, in which the stages that both datasets share are shared."""
        if stage.op == "prefetch":
            return self._real(stage.inputs[0])
        if stage.op == "cache":
            return self._real(stage.inputs[0].edited(_with_one_order))
        return stage.on(*map(self._real, stage.inputs if stage.is_known else ()))

    def _source(self, stage: Stage) -> Dataset:
        element, is_batched = self._lab.first_element(stage), self._lab.is_batched(stage)
        if not element:
            raise Unsuited(f"{stage.name} gives no plain tensors")
        name = max(element, key=lambda x: (is_content(element[x]), element[x].size))
        is_file = is_path(element[name]) and not is_batched
        stage = self._lab.one_epoch(stage, in_mixtures=True)
        self._lab.check_whole_copy(stage)
        dataset = self._real(stage)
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
