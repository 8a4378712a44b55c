"""Small experiments on copies of a pipeline, which show mistakes however they were written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tfrkit._tensorflow import tf
from tfrkit.bench.diagnosis.experiments import (
    classes,
    losses,
    memory,
    order,
    overlap,
    pairs,
    randomness,
    scaling,
    splits,
    tracing,
    validation,
    zips,
)
from tfrkit.bench.diagnosis.experiments.lab import OUT_OF_TIME, Lab
from tfrkit.bench.diagnosis.experiments.outcomes import Mistake, NotReached, Outcomes
from tfrkit.bench.diagnosis.reading import describe

COPYING_ERRORS = (ValueError, TypeError, LookupError, NotImplementedError, tf.errors.OpError)
"""What TensorFlow raises where a changed copy of the user's pipeline cannot be built."""

# By what each looks for. A cause comes before its effects, so that its fix is tried on them too.
EXPERIMENTS: dict[str, Callable[[Lab], Outcomes]] = {
    "an empty dataset": losses.empty_dataset,
    "sides of a zip that drift apart": zips.sides_apart,
    "lists of files that do not match": zips.names_apart,
    "a split that changes": splits.changing_split,
    "caches that are too large": memory.caches,
    "shuffle buffers that are too large": memory.shuffle_buffers,
    "augmentation frozen by a cache": randomness.cached_draws,
    "an order that never changes": order.repeated_order,
    "blended epochs": order.blended_epochs,
    "errors that lose a batch": losses.errors_after_batching,
    "reshuffled validation data": validation.reshuffled,
    "dropped validation data": validation.dropped,
    "wrongly scaled pixels": scaling.pixel_range,
    "random numbers that repeat": randomness.repeated_draws,
    "random numbers frozen by tracing": tracing.traced_constants,
    "one draw for a whole batch": randomness.one_draw_for_a_batch,
    "targets that are moved or blended": pairs.targets_moved,
    "augmented validation data": validation.augmented,
    "differently scaled validation data": scaling.ranges_of_both,
    "badly mixed classes": classes.class_mix,
    "empty labels": classes.empty_labels,
    "classes missing from one dataset": classes.classes_of_both,
    "examples in both datasets": overlap.shared_examples,
    "scaling inside the model": scaling.range_in_the_model,
}
OF_ORDER = [
    name
    for name, experiment in EXPERIMENTS.items()
    if experiment in (order.repeated_order, memory.caches, memory.shuffle_buffers)
]
"""Those that a faster order of the same stages could fail."""


@dataclass
class Report:
    mistakes: list[Mistake] = field(default_factory=list)
    found_by: dict[int, str] = field(default_factory=dict)
    """The experiment that found each mistake, by the mistake's place in the list."""
    sound: list[str] = field(default_factory=list)
    not_reached: dict[str, str] = field(default_factory=dict)
    """Why, by experiment."""


def run(lab: Lab, names: Iterable[str] = EXPERIMENTS) -> Report:
    report = Report()
    for name in names:
        try:
            if not lab.budget.left:
                raise NotReached(OUT_OF_TIME)
            for outcome in EXPERIMENTS[name](lab):
                if not isinstance(outcome, Mistake):
                    report.sound.append(outcome.text)
                elif not any(_are_one(outcome, other) for other in report.mistakes):
                    report.found_by[len(report.mistakes)] = name
                    report.mistakes.append(outcome)
        except NotReached as reason:
            report.not_reached[name] = str(reason)
        except COPYING_ERRORS as error:
            import os

            if os.environ.get("DBG"):
                raise
            report.not_reached[name] = f"a copy could not be made ({describe(error)})"
    return report


def _are_one(one: Mistake, other: Mistake) -> bool:
    is_no_surer = one.is_question or not other.is_question
    return one.rule == other.rule and one.stage.is_same(other.stage) and is_no_surer
