"""What the stages of an answer's dataset prove, where a sample of its output would need luck."""

from typing import Any, NamedTuple

from tfrkit._graphs.effects import Effect
from tfrkit._graphs.stage import BATCHING, CUTTING, READING, Stage
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit._util.tensorflow import tf

_UNLIMITED = 2**62


def stages_of(dataset: tf.data.Dataset, *ops: str) -> list[Stage]:
    """Return the stages, or those of the given kinds, sources first."""
    return [stage for stage in read_pipeline(dataset).walk() if not ops or stage.op in ops]


def comes_after(dataset: tf.data.Dataset, later: str, earlier: str) -> bool:
    """Whether a stage of one kind is fed, at any distance, by a stage of another."""
    return any(x.op == earlier for stage in stages_of(dataset, later) for x in stage.walk())


def gets_batches(stage: Stage) -> bool:
    """Unlike `Stage.gives_batches`, this stops at a `zip`, whose one side may be seeds."""
    earlier = (x.op for x in stage.before() if x.op in (*BATCHING, "unbatch"))
    return next(earlier, "") in BATCHING


def never_reshuffles(dataset: tf.data.Dataset) -> bool:
    """Whether a shuffle has `reshuffle_each_iteration=False`."""
    return any(not x.arguments["reshuffle_each_iteration"] for x in stages_of(dataset, "shuffle"))


def is_unordered(dataset: tf.data.Dataset) -> bool:
    return any(Effect.UNORDERED in stage.effects for stage in stages_of(dataset))


class Buffer(NamedTuple):
    size: int
    gets: int
    """How many records reach it, at most."""

    @property
    def holds(self) -> int:
        return min(self.size, self.gets)


def shuffle_buffer(dataset: tf.data.Dataset, count: int = _UNLIMITED) -> Buffer:
    """Return the buffer that holds the most single records, of those that all `count` must pass."""
    return _buffer(read_pipeline(dataset), count)


def _buffer(stage: Stage, count: int) -> Buffer:
    none = Buffer(0, 0)
    if stage.op in READING and not any(x.op in READING for x in stage.inputs[0].walk()):
        return none  # Any shuffle before this one gets the names of files.
    buffers = [_buffer(x, count) for x in stage.inputs if x.cardinality != 0] or [none]
    if stage.op == "concatenate":
        return min(buffers, key=lambda buffer: buffer.holds)
    is_after_a_cut = any(x.op in CUTTING and not _keeps_all(x, count) for x in stage.before())
    if stage.op == "shuffle" and not gets_batches(stage) and not is_after_a_cut:
        size, gets = stage.arguments["buffer_size"], stage.cardinality
        buffers.append(Buffer(size if size >= 0 else _UNLIMITED, gets if gets >= 0 else _UNLIMITED))
    return max(buffers, key=lambda buffer: buffer.holds)


def _keeps_all(cut: Stage, count: int) -> bool:
    if cut.cardinality == cut.inputs[0].cardinality >= 0:
        return True
    if cut.op == "take":
        return not 0 <= cut.arguments["count"] < count
    return cut.arguments.get("count") == 0 or cut.arguments.get("num_shards") == 1


def without_shuffles(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Return the dataset without its `shuffle` stages, and with its threads kept in order."""
    pipeline = read_pipeline(dataset).without_caches()
    shuffles = [stage for stage in pipeline.walk() if stage.op == "shuffle"]
    return pipeline.without(shuffles).edited(Stage.in_order).build()


def in_one_thread(dataset: Any) -> Any:
    """Return the dataset without parallel maps, in which threads decide who gets which draw."""

    def sequential(stage: Stage) -> Stage:
        if stage.op != "map":
            return stage.in_order()
        return stage.with_arguments(num_parallel_calls=None, deterministic=None)

    if not isinstance(dataset, tf.data.Dataset):
        return dataset
    return read_pipeline(dataset).edited(sequential).build()


def is_endless(dataset: tf.data.Dataset) -> bool:
    """Whether it can be endless: its length is not known, and a `repeat` has no count."""
    if dataset.cardinality() >= 0:
        return False
    return any(
        stage.cardinality == tf.data.INFINITE_CARDINALITY
        or stage.runs_python
        or "RepeatDataset" in stage.ops
        for stage in stages_of(dataset)
    )


def draws_are_cached(dataset: tf.data.Dataset) -> bool:
    """Whether a `cache` comes after a random op."""
    return any(x.is_random for cache in stages_of(dataset, "cache") for x in cache.walk())
