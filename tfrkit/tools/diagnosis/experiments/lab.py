"""The pipelines under study, with what is known of their stages and the time that is left."""

import math
import os
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tfrkit._graphs import adapter
from tfrkit._graphs.stage import BATCHING, PASSING_ON, Stage
from tfrkit._util.budget import Budget
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis.profile import MAY_NOT_RUN, Profile, count_from_input
from tfrkit.tools.diagnosis.reading import Reading, describe, read
from tfrkit.tools.diagnosis.rules import Fix
from tfrkit.tools.diagnosis.sampling import Sample, alone

Result = TypeVar("Result")
OUT_OF_TIME = "time ran out"
_LEAST_CONTENT, _LARGEST_BUFFER_BYTES = 16, 1e9
Element: TypeAlias = dict[str, np.ndarray]
"""An element's dense tensors, by their place in it."""


class NotReached(Exception):
    """An experiment could not be finished. The message is a clause that says why."""


class Unsuited(NotReached):
    """The obstacle is the data or the model, and not the stages, so it holds no chain back."""


@dataclass(frozen=True)
class Lab:
    """A fix is tried in a copy with edited pipelines. The profiles stay those of the user's own."""

    train: Stage
    validation: Stage | None
    model: Any
    profiles: list[Profile]
    budget: Budget
    is_training: bool = False
    """Whether something shows that `train` is trained on. It could be anyone's validation data."""
    memory: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def is_known_training(self) -> bool:
        return bool(self.validation) or self.model is not None

    @property
    def roots(self) -> list[Stage]:
        return [self.train, self.validation] if self.validation else [self.train]

    def name_of(self, root: Stage) -> str:
        return "the validation data" if root is self.validation else "the dataset"

    def stages(self, *ops: str) -> Iterator[tuple[Stage, Stage]]:
        """Yield each stage of these kinds with its pipeline, but a shared one only once."""
        seen = set()
        for root in self.roots:
            for stage in root.walk():
                if stage.op in ops and stage.key not in seen:
                    seen.add(stage.key)
                    yield stage, root

    def fixed(self, fix: Fix) -> "Lab":
        validation = fix(self.validation, True) if self.validation else None
        return replace(self, train=fix(self.train, False), validation=validation)

    def remembered(self, key: Hashable, work: Callable[..., Result], *arguments: Any) -> Result:
        """Do the work once for the pipeline and all its fixes. The key is what it depends on."""
        if key not in self.memory:
            self.memory[key] = work(*arguments)
        return self.memory[key]

    def read(
        self, dataset: tf.data.Dataset, most: int, least: int | None = None, share: float = 0.5
    ) -> Reading:
        """Return up to `most` elements. Fewer than `least` are enough only if the dataset ends."""
        reading = read(alone(dataset), self.budget.part(share), most=most, keep=most)
        if reading.error:
            raise NotReached(f"a copy of the pipeline failed with {describe(reading.error)}")
        if not reading.ended and reading.count < (most if least is None else least):
            raise NotReached(OUT_OF_TIME)
        return reading

    def elements(
        self, dataset: tf.data.Dataset, most: int, least: int | None = None
    ) -> list[Element]:
        return [entries(dataset.element_spec, x) for x in self.read(dataset, most, least).elements]

    def as_written(self, stage: Stage) -> tuple[Stage, Profile]:
        """Return the stage as the user wrote it. For one that a fix added, its input."""
        for profile in self.profiles:
            for written in profile.root.walk():
                if written.number == stage.number:
                    return written, profile
        return self.as_written(stage.inputs[0])

    def sample(self, stage: Stage) -> Sample:
        written, profile = self.as_written(stage)
        if written.number not in profile.samples:
            raise NotReached(f"{written.name} gave no elements")
        return profile.samples[written.number]

    def first_element(self, stage: Stage) -> Element:
        """Return the entries of the first element that the user's own stage gave."""
        return self._first(self.sample(stage).dataset)

    def inputs(self, stage: Stage) -> tf.data.Dataset:
        """Return elements that fit a map's function, even if a fix has moved it before a batch."""
        check_may_run(stage)
        function: Any = stage.function
        source = self.as_written(stage)[0].inputs[0]
        dataset = self.sample(source).dataset
        if source.spec == function.input_spec:
            return dataset
        return self.remembered(("examples", source.number), dataset.unbatch)

    def first_input(self, stage: Stage) -> Element:
        return self._first(self.inputs(stage))

    def _first(self, dataset: tf.data.Dataset) -> Element:
        def first() -> Element:
            return entries(dataset.element_spec, alone(dataset.take(1)).get_single_element())

        return self.remembered(("first", id(dataset)), first)

    def count(self, stage: Stage) -> int | None:
        """Return how many elements it gives in one epoch, if that can be found."""
        if stage.op == "repeat":
            return self.count(stage.inputs[0])
        if stage.op == "zip":
            return self.count(self.main_input(stage))
        if len(stage.inputs) == 1 and count_from_input(stage, 0) is not None:
            count = self.count(stage.inputs[0])
            return None if count is None else count_from_input(stage, count)
        written, profile = self.as_written(stage)
        return profile.count(written)

    def bytes_each(self, stage: Stage) -> float:
        if stage.op in (*PASSING_ON, "shuffle"):
            return self.bytes_each(stage.inputs[0])
        if stage.op in BATCHING:
            return self.bytes_each(stage.inputs[0]) * stage.arguments["batch_size"]
        return self.sample(stage).bytes_each

    def buffer_bytes(self, shuffle: Stage) -> float:
        """Return what a shuffle holds when it is full."""
        size = shuffle.arguments["buffer_size"]
        count = None if self.repeat_before(shuffle) else self.count(shuffle)
        return min(size if size > 0 else math.inf, count or math.inf) * self.bytes_each(shuffle)

    def check_whole_copy(self, stage: Stage) -> None:
        """For a copy that runs this stage, and those before it, on the real examples."""
        for x in stage.walk():
            check_may_run(x)
            if x.op == "shuffle" and self.buffer_bytes(x) > _LARGEST_BUFFER_BYTES:
                raise NotReached(f"a copy of {x.name} would take over 1 GB")

    def varies(self, stage: Stage) -> bool | None:
        """Return whether it gives other results for the same input, or None if that is unknown."""
        if stage.number < 0:
            return False
        written, profile = self.as_written(stage)
        if stage.function is written.function:
            return profile.varies(written)
        return bool(stage.random_ops or stage.changes_variables or stage.runs_python)

    def main_input(self, stage: Stage) -> Stage:
        """Return the input that holds the examples. A `zip` may have others, of labels or seeds."""
        if len(stage.inputs) == 1:
            return stage.inputs[0]
        sides = [source for source in stage.inputs if not is_endless_filler(source)]
        return max(sides or stage.inputs, key=self.bytes_each)

    def line(self, stage: Stage) -> list[Stage]:
        """Return the stage and those that the examples pass before it, nearest first."""
        stages = [stage]
        while stage.is_known and (len(stage.inputs) == 1 or stage.op == "zip"):
            stage = self.main_input(stage)
            stages.append(stage)
        return stages

    def nearest(self, stage: Stage, *ops: str) -> Stage | None:
        """Return the last stage of these kinds that the examples pass, up to this one."""
        return next((x for x in self.line(stage) if x.op in ops), None)

    def repeat_before(self, stage: Stage) -> Stage | None:
        """Return the last repeat whose copies all reach this stage."""
        since = takewhile(lambda x: x.op not in ("take", "take_while"), self.line(stage))
        return next(
            (x for x in since if x.op == "repeat" and x.arguments["count"] not in (0, 1)), None
        )

    def one_epoch(self, stage: Stage, in_mixtures: bool = False) -> Stage:
        """Return the stage without the repeats of its examples, or a promise of their number.

        Without the repeats inside it, a mixture has the same examples, but in other shares.
        """
        return stage.without(self._repeats(stage, in_mixtures))

    def _repeats(self, stage: Stage, in_mixtures: bool) -> list[Stage]:
        line = self.line(stage)
        found = [x for x in line if x.op in ("assert_cardinality", "repeat")]
        if in_mixtures and line[-1].op == "sample_from_datasets":
            found += [x for side in line[-1].inputs for x in self._repeats(side, in_mixtures)]
        return found

    def is_batched(self, stage: Stage) -> bool:
        """Of a `zip`, the side with the examples decides: the other may hold batches of seeds."""
        if batching := self.nearest(stage, *BATCHING, "rebatch", "unbatch"):
            return bool(batching.gives_batches)
        return any(values.ndim == 4 for values in self.first_element(stage).values())

    def has_content(self, stage: Stage) -> bool:
        """Whether its elements hold images, records or files, and not only numbers or labels."""
        return any(map(is_content, self.first_element(stage).values()))


def check_may_run(stage: Stage) -> None:
    if not stage.may_run:
        raise NotReached(f"running {stage.name} {MAY_NOT_RUN}")


def own_zips(root: Stage) -> list[Stage]:
    return [stage for stage in root.walk() if stage.op == "zip" and not stage.loader]


def once_for_each_stage(make: Callable[[Stage], Result]) -> Callable[[Stage], Result]:
    """Stages that are one object in the user's code, such as a shuffle, stay one in a copy."""
    made: dict[Any, Result] = {}

    def copy(stage: Stage) -> Result:
        if stage.key not in made:
            made[stage.key] = make(stage)
        return made[stage.key]

    return copy


def is_endless_filler(stage: Stage) -> bool:
    """Whether it gives seeds, a counter or a constant, for as long as it is asked."""
    sources = [x for x in stage.walk() if not x.inputs]
    if any(x.op == "random" for x in sources):
        return True
    is_endless = stage.cardinality == tf.data.INFINITE_CARDINALITY
    return is_endless and all(x.op in ("from_tensors", "counter") for x in sources)


def entries(spec: Any, element: Any) -> Element:
    named = zip(adapter.entry_names(spec), adapter.as_tensors(spec, element), strict=True)
    return {
        name: np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
        for name, tensor in named
        if tensor.dtype not in (tf.variant, tf.resource)
    }


def is_path(values: np.ndarray) -> bool:
    is_text = values.dtype == object and values.size > 0 and b"\0" not in values.flat[0]
    return is_text and os.path.isfile(values.flat[0])


def path_lists(source: Stage) -> Iterator[list[str]]:
    """Yield each list of files that was given to `from_tensor_slices`."""
    if source.op == "from_tensor_slices":
        for tensor in adapter.sliced_tensors(source):
            if tensor.dtype == tf.string and tensor.shape.rank == 1 and is_path(tensor[:1].numpy()):
                yield [os.fsdecode(path) for path in tensor.numpy()]


def is_content(values: np.ndarray) -> bool:
    if values.dtype == object:
        return is_path(values) or (values.size > 0 and len(values.flat[0]) > 4 * _LEAST_CONTENT)
    if values.ndim == 1 or (values.ndim == 2 and np.all(values.sum(axis=1) == 1)):
        may_be_pixels = values.dtype.kind == "f" or values.size > _LEAST_CONTENT**2
        return may_be_pixels and len(np.unique(values)) >= _LEAST_CONTENT
    return values.size >= _LEAST_CONTENT
