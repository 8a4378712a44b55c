"""A tree of stages written as Python code."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from tfrkit._graphs import adapter
from tfrkit._graphs.global_seed import is_derived_seed
from tfrkit._graphs.source_code import expression_for
from tfrkit._graphs.stage import Stage
from tfrkit._util.markup import literal
from tfrkit._util.tensorflow import tf
from tfrkit.tools.diagnosis import loaders

FILLED_CACHE = "filled cache"
"""The name of a cache that the program reads to its end before anything else uses it."""
_FIRST_ARGUMENTS = ("batch_size", "buffer_size", "count", "num_shards", "index", "size", "filename")
_DEFAULTS = {
    "block_length": 1,
    "count": -1,
    "cycle_length": tf.data.AUTOTUNE,
    "deterministic": True,
    "drop_remainder": False,
    "filename": b"",
    "log_warning": False,
    "reshuffle_each_iteration": True,
    "use_unbounded_threadpool": False,
}
_LONGEST_LINE = 80
_TAKES_NOTHING = ("enumerate", "unbatch")
_TAKES_A_FUNCTION = ("map", "filter", "flat_map", "interleave", "take_while")

Names = Mapping[Any, str]
"""The variables that hold shared stages, by the stages' keys."""


def program(roots: Mapping[str, Stage]) -> str:
    """Return an assignment for each dataset. A stage that is used twice is made only once."""
    names: dict[Any, str] = {}
    statements = []
    counts: Counter[str] = Counter()
    variables = []
    for kind, stage in _parts(list(roots.values())):
        counts[kind] += 1
        variables.append((f"{kind}_{counts[kind]}", stage))
    for name, stage in [*variables, *roots.items()]:
        lines = _calls(stage, names)
        if len(lines) == 1 or len("".join(lines)) <= _LONGEST_LINE:
            statements.append(f"{name} = {''.join(lines)}")
        else:
            statements.append("\n    ".join([f"{name} = (", *lines]) + "\n)")
        if stage.name == FILLED_CACHE:
            statements.append(f"for _ in {name}:  # A full cache keeps one order.\n    pass")
        names[stage.key] = name
    return "\n".join(statements)


def _parts(roots: list[Stage]) -> Iterator[tuple[str, Stage]]:
    """Yield the stages that feed more than one other, and the sides of joins, sources first."""
    stages = {stage.key: stage for root in roots for stage in root.walk()}
    own = [stage for stage in stages.values() if not stage.loader]
    uses = Counter(root.key for root in roots)
    uses.update(source.key for stage in own for source in stage.inputs)
    sides = {source.key for stage in own if len(stage.inputs) > 1 for source in stage.inputs}
    for key, stage in stages.items():
        if uses[key] > 1 or stage.name == FILLED_CACHE:
            yield "shared", stage
        elif key in sides:
            yield "side", stage


def _calls(stage: Stage, names: Names) -> list[str]:
    """Return the expression that starts the chain, and then each method call."""
    if stage.key in names:
        return [names[stage.key]]
    if stage.loader:
        return [_loader_call(stage)]
    if stage.reads_files:
        return _reader_calls(stage, names)
    if not stage.inputs:
        is_method = hasattr(tf.data.Dataset, stage.op)
        return [f"tf.data.Dataset.{stage.op}(...)" if is_method else f"<your {stage.name}>"]
    if len(stage.inputs) == 1:
        return [*_calls(stage.inputs[0], names), _method_call(stage)]
    branches = ["".join(_calls(source, names)) for source in stage.inputs]
    if stage.op == "concatenate":
        return [*_calls(stage.inputs[0], names), f".concatenate({branches[1]})"]
    if stage.op != "zip":
        return [f"tf.data.Dataset.{stage.op}([{', '.join(branches)}], ...)"]
    return [f"tf.data.Dataset.zip({_nested(adapter.zipped_like(stage, branches))})"]


def _nested(parts: Any) -> str:
    if isinstance(parts, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {_nested(x)}" for key, x in parts.items()) + "}"
    return f"({', '.join(map(_nested, parts))})" if isinstance(parts, tuple) else parts


def _loader_call(stage: Stage) -> str:
    loader: Any = stage.loader
    arguments = dict(loader.arguments)
    if loader.name == loaders.LIST_FILES:  # These are known, so they are kept.
        arguments = {**_list_files_arguments(stage), **arguments}
    written = ["...", *(f"{name}={literal(value)}" for name, value in arguments.items())]
    item = "" if loader.item is None else f"[{loader.item}]"
    return f"{loader.name}({', '.join(written)}){item}"


def _list_files_arguments(stage: Stage) -> dict[str, object]:
    if stage.op != "shuffle":
        return {"shuffle": False}
    seed = stage.arguments.get("seed")
    return {} if seed is None or is_derived_seed(seed) else {"seed": seed}


def _reader_calls(reader: Stage, names: Names) -> list[str]:
    files = reader.inputs[0]
    arguments = "..."
    if "num_parallel_calls" in reader.arguments:
        arguments += f", num_parallel_reads={_value(reader.arguments['cycle_length'])}"
    if files.op == "from_tensor_slices":
        return [f"tf.data.{reader.name}({arguments})"]
    call = f".apply(lambda files: tf.data.{reader.name}(files, {arguments}))"
    return [*_calls(files, names), call]


def _method_call(stage: Stage) -> str:
    if not hasattr(tf.data.Dataset, stage.op):
        return f".apply(<your {stage.name}>)"
    if stage.make or (stage.function and stage.op not in _TAKES_A_FUNCTION):
        return f".{stage.op}({'' if stage.op in _TAKES_NOTHING else '...'})"
    first, keywords = [], []
    if stage.python:
        first.append(expression_for(stage.python))
    for name, value in stage.arguments.items():
        is_plain = isinstance(value, int | bytes)
        if not is_plain or _DEFAULTS.get(name) == value:
            continue
        if name in _FIRST_ARGUMENTS:
            first.append(_value(value))
        elif name != "seed" or not is_derived_seed(value):
            keywords.append(f"{name}={_value(value)}")
    if stage.op == "padded_batch":
        first.append("...")
    return f".{stage.op}({', '.join(first + keywords)})"


def _value(value: int | bytes) -> str:
    if isinstance(value, bytes):
        return literal(value.decode(errors="replace"))
    special = {-1: "tf.data.AUTOTUNE", -2: "tf.data.UNKNOWN_CARDINALITY"}
    return special.get(value, str(value))
