"""A tree of stages written as Python code, whole or where it differs from another."""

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

LEGEND = "... stands for your own arguments, and <angle brackets> for code that you must write."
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
_LONGEST_LINE = 72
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
        lines = calls(stage, names)
        if len(lines) == 1 or len("".join(lines)) <= _LONGEST_LINE:
            statements.append(f"{name} = {''.join(lines)}")
        else:
            statements.append("\n    ".join([f"{name} = (", *lines]) + "\n)")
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
        if uses[key] > 1 or key in sides:
            yield "shared" if uses[key] > 1 else "side", stage


def difference(before: Stage, after: Stage) -> str:
    """Return the calls that a fix changes. Added calls are shown between their neighbours."""
    old, new = calls(before), calls(after)
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    removed, written = old[start : len(old) - end], new[start : len(new) - end]
    if not written:
        return f"Remove {''.join(removed)}" if removed else ""
    if not removed and end:
        written = new[max(start - 1, 1) : len(new) - end + 1]
    return "".join(written)


def _common_length(one: list[str], other: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def calls(stage: Stage, names: Names | None = None) -> list[str]:
    """Return the expression that starts the chain, and then each method call."""
    if names and stage.key in names:
        return [names[stage.key]]
    if stage.loader:
        return [_loader_call(stage)]
    if stage.reads_files:
        return _reader_calls(stage, names)
    if not stage.inputs:
        is_method = hasattr(tf.data.Dataset, stage.op)
        return [f"tf.data.Dataset.{stage.op}(...)" if is_method else f"<your {stage.name}>"]
    if len(stage.inputs) == 1:
        return [*calls(stage.inputs[0], names), _method_call(stage)]
    branches = ["".join(calls(source, names)) for source in stage.inputs]
    if stage.op == "concatenate":
        return [*calls(stage.inputs[0], names), f".concatenate({branches[1]})"]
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


def _reader_calls(reader: Stage, names: Names | None) -> list[str]:
    files = reader.inputs[0]
    arguments = "..."
    if "num_parallel_calls" in reader.arguments:
        arguments += f", num_parallel_reads={_value(reader.arguments['cycle_length'])}"
    if files.op == "from_tensor_slices":
        return [f"tf.data.{reader.name}({arguments})"]
    call = f".apply(lambda files: tf.data.{reader.name}(files, {arguments}))"
    return [*calls(files, names), call]


def _method_call(stage: Stage) -> str:
    if not hasattr(tf.data.Dataset, stage.op):
        return f".apply(<your {stage.name}>)"
    if stage.op == "cache" and stage.placeholder:
        return f".cache()<{stage.placeholder}>"
    if stage.make or (stage.function and stage.op not in _TAKES_A_FUNCTION):
        return f".{stage.op}({'' if stage.op in _TAKES_NOTHING else '...'})"
    first, keywords = [], []
    if stage.placeholder:
        first.append(f"<{stage.placeholder}>")
    elif stage.python:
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
