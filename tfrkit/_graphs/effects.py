"""What a stage depends on besides its input, as far as its graph shows."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import Any


class Effect(Enum):
    PYTHON = auto()
    """It calls Python, which may do anything."""
    STATE = auto()
    """It uses a variable, a table, or something else that its graph does not describe."""
    SEEDED = auto()
    """It draws from a seeded sequence, which another op with that seed may be following."""
    UNSEEDED = auto()
    """It draws random numbers that nothing else can know."""
    UNORDERED = auto()
    """Its threads may change the order of its elements."""
    UNCOPYABLE = auto()
    """It is a shuffle whose order a copy would not have."""
    RESEEDED = auto()
    """`tfrkit.load` makes it anew for each pass, with other seeds than this copy has."""


HIDDEN = {Effect.PYTHON, Effect.STATE}
"""The graph does not show what a stage with one of these will give."""
RANDOM = {Effect.SEEDED, Effect.UNSEEDED}

PYTHON_OPS = {"EagerPyFunc", "PyFunc", "PyFuncStateless"}
_DRAWS = (
    "Multinomial",
    "ParameterizedTruncatedNormal",
    "Random",
    "SampleDistortedBoundingBox",
    "TruncatedNormal",
)
_SHUFFLING_OPS = ("GlobalShuffle", "RandomDataset", "SamplingDataset", "Shuffle")
# TensorFlow calls these stateful, but they only check, call a function, or read their input.
_HARMLESS_OPS = {
    "Assert",
    "CacheDatasetV2",
    "Case",
    "DummyMemoryCache",
    "DummySeedGenerator",
    "FixedLengthRecordDataset",
    "FixedLengthRecordDatasetV2",
    "If",
    "RangeDataset",
    "ReadFile",
    "StatefulPartitionedCall",
    "TFRecordDataset",
    "TFRecordDatasetV2",
    "TensorDataset",
    "TensorSliceDataset",
    "TextLineDataset",
    "While",
}


def is_draw(op: str) -> bool:
    """Whether an op of this type gives random numbers, with or without a state."""
    only_makes_a_key = op.startswith("StatelessRandomGet")
    return op.removeprefix("Stateless").startswith(_DRAWS) and not only_makes_a_key


def draws_anew(op: str) -> bool:
    """Whether it gives other numbers on every call. "Rng" ops advance a `tf.random.Generator`."""
    return op.startswith((*_DRAWS, "Rng"))


def effects_of_ops(nodes: Iterable[Any], stateful_ops: set[str]) -> set[Effect]:
    """Return the effects of a graph's nodes. A stateful op that is not named here is `STATE`."""
    effects = set()
    for node in nodes:
        if node.op in PYTHON_OPS:
            effects.add(Effect.PYTHON)
        elif "seed2" in node.attr:
            has_seed = node.attr["seed"].i != 0 or node.attr["seed2"].i != 0
            effects.add(Effect.SEEDED if has_seed else Effect.UNSEEDED)
        elif node.op.startswith(_SHUFFLING_OPS):
            effects.add(Effect.SEEDED)  # Its seed is a tensor, so it may have one.
        elif node.op in stateful_ops and node.op not in _HARMLESS_OPS:
            effects.add(Effect.STATE)
        elif "deterministic" in node.attr and node.attr["deterministic"].s == b"false":
            effects.add(Effect.UNORDERED)
    return effects
