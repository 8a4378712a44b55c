"""Small experiments on copies of a pipeline, which show mistakes however they were written."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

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
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab, NotReached
from tfrkit.tools.diagnosis.reading import describe
from tfrkit.tools.diagnosis.rules import Finding, Outcomes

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
AFTER_REORDERING = ("large caches", "large shuffle buffers", "an order that never changes")
"""Those that a faster order of the same stages could fail."""


@dataclass
class ExperimentResults:
    mistakes: dict[Finding, str] = field(default_factory=dict)
    """Each with the experiment that found it."""
    sound: list[str] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)
    not_reached: dict[str, str] = field(default_factory=dict)
    """Why, by experiment."""
    notes: list[str] = field(default_factory=list)
    """What was left undone in trying the fixes."""

    @property
    def rules(self) -> Counter[str]:
        return Counter(mistake.rule for mistake in self.mistakes)

    def add(self, name: str, outcomes: Outcomes) -> None:
        for outcome in outcomes:
            if not isinstance(outcome, Finding):
                self.sound.append(str(outcome))
            elif not any(_repeats(outcome, earlier) for earlier in self.mistakes):
                self.mistakes[outcome] = name
        self.finished.append(name)


def run(lab: Lab, only: Iterable[str] | None = None) -> ExperimentResults:
    experiments = {name: partial(x, lab) for name, x in _OF_ONE_DATASET.items()}
    if lab.validation:
        experiments |= {name: partial(x, lab, lab.validation) for name, x in _OF_VALIDATION.items()}
    if hasattr(lab.model, "train_step"):
        experiments["scaling inside the model"] = partial(pixel_ranges.range_in_the_model, lab)
    report = ExperimentResults()
    for name in experiments if only is None else only:
        try:
            if not lab.budget.left:
                raise NotReached(OUT_OF_TIME)
            report.add(name, experiments[name]())
        except NotReached as reason:
            report.not_reached[name] = str(reason)
        except COPYING_ERRORS as error:
            report.not_reached[name] = f"a copy could not be made ({describe(error)})"
    return report


def _repeats(mistake: Finding, earlier: Finding) -> bool:
    is_no_surer = mistake.is_question or not earlier.is_question
    return mistake.rule == earlier.rule and mistake.stage.is_same(earlier.stage) and is_no_surer
