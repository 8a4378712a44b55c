"""A pipeline as a tree of stages, which can be edited and built again."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tfrkit._graphs.effects import PYTHON_OPS, Effect, draws_anew, is_draw
from tfrkit._graphs.functions import Function
from tfrkit._util.tensorflow import tf

BATCHING = ("batch", "padded_batch")
CUTTING = ("take", "skip", "shard")
PASSING_ON = ("assert_cardinality", "cache", "prefetch", "repeat", "skip", "take")
"""These only pass elements on, which takes no time worth measuring."""
ONE_TO_ONE = (
    "assert_cardinality",
    "cache",
    "enumerate",
    "map",
    "prefetch",
    "scan",
    "shuffle",
    "to_ragged",
)
READING = ("flat_map", "interleave")
LARGEST_BUFFER = 1_000_000
"""Of a shuffle in a copy. TensorFlow reserves memory for every place, however few are filled."""


@dataclass(frozen=True)
class Loader:
    """One call of a library's function, which makes several stages."""

    name: str
    identity: int
    arguments: tuple[tuple[str, object], ...] = ()
    """Those that a fix has changed, as Python code or plain values."""
    item: int | None = None
    """Which dataset to take, if those arguments make it return several."""


@dataclass(frozen=True, eq=False)
class Stage:
    """One call in the user's pipeline, such as `.map(parse)`."""

    number: int
    """Sources come first. It identifies the stage in edited trees too."""
    op: str
    name: str
    inputs: tuple["Stage", ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    make: Callable[..., tf.data.Dataset] | None = None
    """Builds the stage from its inputs, where the `Dataset` method called `op` cannot."""
    ops: frozenset[str] = frozenset()
    """The TensorFlow ops in its functions."""
    effects: frozenset[Effect] = frozenset()
    changed_handles: frozenset[int] = frozenset()
    """The ids of the handles of the variables that its functions change."""
    original: Any = None
    """The user's own dataset, up to and including this stage."""
    unwrapped: Any = None
    """The same without its options. Two branches that share a stage have the same object here."""
    function: Function | None = None
    """The function of a map, a filter or the like."""
    python: Callable[..., Any] | None = None
    """That function or the generator, as the user wrote it."""
    loader: Loader | None = None
    spec: Any = None
    cardinality: int = -2
    is_known: bool = True
    """If not, `make` gives the user's own dataset, whatever the inputs."""
    may_run: bool = True
    """False if running it could fill a cache of the user's, or reserve a huge shuffle buffer."""

    @property
    def runs_python(self) -> bool:
        return bool(self.ops & PYTHON_OPS)

    @property
    def changes_variables(self) -> bool:
        """As Keras's random layers do, which keep their state in one."""
        return any(op.startswith(("Assign", "Rng")) for op in self.ops)

    @property
    def random_ops(self) -> list[str]:
        """Those that draw new numbers on every call."""
        return sorted(filter(draws_anew, self.ops))

    @property
    def is_random(self) -> bool:
        """Whether its function draws anew on every call, by a random op or a layer of Keras."""
        return bool(self.random_ops) or (self.changes_variables and any(map(is_draw, self.ops)))

    @property
    def gives_batches(self) -> bool | None:
        """None if no stage says so: the source, or an unknown op, may have made batches itself."""
        if not self.is_known:
            return None
        if self.op == "unbatch":
            return False
        if self.op in (*BATCHING, "rebatch") or any("BatchDataset" in op for op in self.ops):
            return True
        return self.inputs[0].gives_batches if self.inputs else None

    @property
    def reshuffles(self) -> bool:
        if self.op != "shuffle" or self.arguments["buffer_size"] == 1 or self.cardinality in (0, 1):
            return False
        return self.arguments.get("reshuffle_each_iteration", True)

    @property
    def reads_files(self) -> bool:
        """Whether it is `TFRecordDataset` or the like, whose input is the names of files."""
        return self.op in READING and not self.name.startswith(READING)

    @property
    def label(self) -> str:
        """What a message calls it. The user never wrote the stages inside a loader."""
        if self.loader:
            return self.loader.name.removeprefix("keras.utils.").removeprefix("tf.data.Dataset.")
        return self.name

    @cached_property
    def key(self) -> tuple[Any, ...]:
        """Equal for two stages that are one object in the user's code, and were edited alike."""
        identity = self.number if self.unwrapped is None else id(self.unwrapped)
        plain = [x for x in self.arguments.items() if isinstance(x[1], int | bytes)]
        inputs = [stage.key for stage in self.inputs]
        return identity, self.op, *plain, *inputs

    def is_same(self, other: "Stage") -> bool:
        """Whether both stand for one call in the user's code, in whatever branch or dataset."""
        if self.unwrapped is None:
            return self.number == other.number
        return self.unwrapped is other.unwrapped

    def on(self, *inputs: tf.data.Dataset) -> tf.data.Dataset:
        if self.make:
            return self.make(*inputs)
        if self.op == "shuffle" and self.arguments["buffer_size"] > LARGEST_BUFFER:
            return self.with_arguments(buffer_size=LARGEST_BUFFER).on(*inputs)
        return getattr(inputs[0], self.op)(**self.arguments)

    def with_arguments(self, **arguments: Any) -> "Stage":
        return replace(self, arguments={**self.arguments, **arguments})

    def in_order(self) -> "Stage":
        is_parallel = "num_parallel_calls" in self.arguments
        return self.with_arguments(deterministic=True) if is_parallel else self

    def walk(self) -> Iterator["Stage"]:
        """Everything that feeds this stage, and then itself."""
        for stage in self.inputs:
            yield from stage.walk()
        yield self

    def before(self) -> Iterator["Stage"]:
        """The stages before this one, nearest first, as far as a join or an unknown op."""
        stage = self
        while len(stage.inputs) == 1 and stage.is_known:
            stage = stage.inputs[0]
            yield stage

    def after(self, other: "Stage") -> list["Stage"]:
        """The stages after `other`, nearest first, up to and including this one."""
        for stage in self.inputs:
            if any(x.number == other.number for x in stage.walk()):
                return [*stage.after(other), self]
        return []

    def build(self, instead: Mapping[int, tf.data.Dataset] | None = None) -> tf.data.Dataset:
        """A new dataset. `instead` stands in for some stages, by number."""
        if instead and self.number in instead:
            return instead[self.number]
        inputs = [stage.build(instead) for stage in self.inputs] if self.is_known else []
        return self.on(*inputs)

    def edited(self, edit: Callable[["Stage"], "Stage"]) -> "Stage":
        """This tree with `edit` applied to every stage, sources first."""
        return edit(replace(self, inputs=tuple(stage.edited(edit) for stage in self.inputs)))

    def changed(self, number: int, edit: Callable[["Stage"], "Stage"]) -> "Stage":
        return self.edited(lambda stage: edit(stage) if stage.number == number else stage)

    def without(self, stages: list["Stage"]) -> "Stage":
        numbers = {stage.number for stage in stages}
        return self.edited(lambda stage: stage.inputs[0] if stage.number in numbers else stage)

    def without_caches(self) -> "Stage":
        return self.without([stage for stage in self.walk() if stage.op == "cache"])

    def quick_to_start(self) -> "Stage":
        """As fast as this pipeline, but with no long wait for its first element."""

        def edit(stage: Stage) -> Stage:
            if stage.op == "shuffle":
                size = stage.arguments["buffer_size"]
                return stage.with_arguments(buffer_size=size if 0 < size < 32 else 32)
            if stage.op == "skip":
                return stage.with_arguments(count=0)
            # The count is no longer what the user asserted.
            return stage.inputs[0] if stage.op == "assert_cardinality" else stage

        return self.edited(edit)
