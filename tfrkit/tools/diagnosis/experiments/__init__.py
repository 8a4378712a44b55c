"""Small experiments on copies of a pipeline, which show mistakes however they were written."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from tfrkit._graphs.stage import Stage
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.experiments import (
    batch_draws,
    box_flips,
    class_balance,
    contrastive_views,
    epoch_order,
    folder_labels,
    losses,
    memory_use,
    mixing,
    overlap,
    pair_alignment,
    pixel_faults,
    pixel_ranges,
    randomness,
    shared_scale,
    split_leaks,
    tracing,
    validation,
    zips,
)
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab, NotReached, Unsuited
from tfrkit.tools.diagnosis.profile import has_full_file
from tfrkit.tools.diagnosis.reading import describe
from tfrkit.tools.diagnosis.rules import OF_PIXEL_RANGES, Finding, Outcomes, Sound, on_both

COPYING_ERRORS = (ValueError, TypeError, LookupError, NotImplementedError, tf.errors.OpError)
"""What TensorFlow raises where a changed copy of the user's pipeline cannot be built."""

# By what each looks for. A cause comes before its effects, so that its fix is tried on them too.
_OF_ONE_DATASET: dict[str, Callable[..., Outcomes]] = {
    "an empty dataset": losses.empty_dataset,
    "sides of a zip that drift apart": zips.sides_apart,
    "a split that changes": split_leaks.changing_split,
    "large caches": memory_use.caches,
    "large shuffle buffers": memory_use.shuffle_buffers,
    "augmentation frozen by a cache": randomness.cached_draws,
    "an order that never changes": epoch_order.repeated_order,
    "blended epochs": epoch_order.blended_epochs,
    "errors that lose a batch": losses.errors_after_batching,
    "lists of files that do not match": zips.names_apart,
    "labels in another order than their files": folder_labels.labels_apart,
    "wrongly scaled pixels": pixel_ranges.pixel_range,
    "scrambled pixels": pixel_faults.scrambled_pixels,
    "pixels that wrap around": pixel_faults.wrapped_pixels,
    "random numbers that repeat": randomness.repeated_draws,
    "random numbers frozen by tracing": tracing.traced_constants,
    "random layers that are turned off": tracing.idle_layers,
    "one draw for a whole batch": batch_draws.one_draw_for_a_batch,
    "moved or blended targets": pair_alignment.targets_moved,
    "boxes that do not follow their image": box_flips.boxes_left_behind,
    "views that never differ": contrastive_views.identical_views,
    "the weights of mixed labels": mixing.label_weights,
    "badly mixed classes": class_balance.class_mix,
    "a tiny shuffle buffer": class_balance.tiny_buffer,
    "empty labels": class_balance.empty_labels,
}
_OF_VALIDATION: dict[str, Callable[..., Outcomes]] = {
    "reshuffled validation data": validation.reshuffled,
    "dropped validation data": validation.dropped,
    "augmented validation data": validation.augmented,
    "differently scaled validation data": shared_scale.ranges_of_both,
    "classes missing from one dataset": class_balance.classes_of_both,
    "examples in both datasets": overlap.shared_examples,
}


@dataclass
class ExperimentResults:
    mistakes: list[Finding] = field(default_factory=list)
    """With the questions."""
    sound: list[str] = field(default_factory=list)
    not_reached: dict[str, str] = field(default_factory=dict)
    """Why, by experiment."""
    unsuited: set[str] = field(default_factory=set)
    """Those of them that the data or the model stopped."""

    @property
    def rules(self) -> Counter[str]:
        return Counter(mistake.rule for mistake in self.mistakes)

    def add(self, outcomes: Iterable[Finding | Sound]) -> None:
        for outcome in outcomes:
            if not isinstance(outcome, Finding):
                self.sound.append(str(outcome))
            elif not any(_repeats(outcome, earlier) for earlier in self.mistakes):
                self.mistakes = [x for x in self.mistakes if not _repeats(x, outcome)] + [outcome]


def run(lab: Lab) -> ExperimentResults:
    results = _run(lab)
    if not any(has_full_file(cache) for cache, _ in lab.stages("cache")):
        return results
    # The file may have been written by other code, so only it can show what is delivered.
    from_files = lab.fixed(on_both(Stage.edited, _as_stored))
    stored = _run(from_files)
    if not pixel_ranges.have_same_ranges(lab, from_files):
        results.mistakes = [x for x in results.mistakes if x.rule not in OF_PIXEL_RANGES]
        stored.not_reached["the pixels before it"] = "a cache's file is stale, and must be deleted"
    for mistake in results.mistakes:
        if all(mistake.message != other.message for other in stored.mistakes):
            mistake.message += " This was found without the cache's file."
            mistake.advice += " Then delete the cache's files."
    results.add([x for x in stored.mistakes if x.rule not in results.rules])
    not_reached = results.not_reached | stored.not_reached
    unsuited = results.unsuited | stored.unsuited
    return ExperimentResults(results.mistakes, stored.sound, not_reached, unsuited)


def _run(lab: Lab) -> ExperimentResults:
    whole, lab = lab, lab.fixed(on_both(_without_endless_caches, lab))
    experiments = {name: partial(x, lab) for name, x in _OF_ONE_DATASET.items()}
    experiments["large caches"] = partial(memory_use.caches, whole)
    if lab.validation:
        experiments |= {name: partial(x, lab, lab.validation) for name, x in _OF_VALIDATION.items()}
    if hasattr(lab.model, "train_step"):
        experiments["scaling inside the model"] = partial(pixel_ranges.range_in_the_model, lab)
    results = ExperimentResults()
    for name, experiment in experiments.items():
        try:
            if not lab.budget.left:
                raise NotReached(OUT_OF_TIME)
            results.add(experiment())
        except NotReached as reason:
            results.not_reached[name] = str(reason)
            if isinstance(reason, Unsuited):
                results.unsuited.add(name)
        except COPYING_ERRORS as error:
            results.not_reached[name] = f"a copy could not be made ({describe(error)})"
    return results


def _as_stored(stage: Stage) -> Stage:
    if not has_full_file(stage):
        return stage
    return replace(stage, op="file", inputs=(), is_known=False, make=lambda: stage.original)


def _without_endless_caches(root: Stage, lab: Lab) -> Stage:
    """A cache after an endless repeat is never full, so it freezes nothing."""
    for cache in [stage for stage in root.walk() if stage.op == "cache"]:
        with suppress(NotReached):
            if (repeat := lab.repeat_before(cache)) and repeat.arguments["count"] < 0:
                root = root.without([cache])
    return root


def _repeats(mistake: Finding, other: Finding) -> bool:
    """Whether it says nothing that the other does not say as surely."""
    if not mistake.is_question and other.is_question:
        return False
    if mistake.rule == "fixed_order" and other.rule == "no_shuffle":
        return True
    # One function may serve both datasets.
    function = mistake.stage.op == "map" and mistake.stage.python
    is_one_place = mistake.stage.is_same(other.stage) or function is other.stage.python
    return mistake.rule == other.rule and is_one_place
