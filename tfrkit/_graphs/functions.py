"""The graph of a stage's function, which can be copied in parts and with changes.

A copy never runs the user's Python again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tfrkit._graphs.effects import draws_anew
from tfrkit._graphs.internals import function_def_to_graph
from tfrkit._util.tensorflow import tf

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


@dataclass(frozen=True, eq=False)
class Node:
    """An op, or with no `op` an argument of the function or a tensor that it captured."""

    op: tf.Operation | None
    inputs: tuple["Value", ...] = ()

    @property
    def type(self) -> str:
        return self.op.type if self.op else ""

    @property
    def types_inside(self) -> set[str]:
        """Its own type, and for a branch or a loop those of all the ops that it runs."""
        if self.op is None:
            return set()
        types, nodes = set(), [self.op.node_def]
        while nodes:
            node = nodes.pop()
            types.add(node.op)
            for value in node.attr.values():
                for called in (value.func, *value.list.func):
                    if function := called.name and self.op.graph._get_function(called.name):
                        nodes += function.cached_definition.node_def
        return types

    @property
    def has_state(self) -> bool:
        """Whether it may give other results for the same inputs."""
        return self.op is not None and self.op._is_stateful and self.type != "ReadFile"


class Value(NamedTuple):
    """One of a node's outputs."""

    node: Node
    output: int = 0


Edit = Callable[[Node, list[tf.Tensor]], Sequence[tf.Tensor] | None]
"""Given a node and its inputs, it returns the outputs to use in its place, or None to keep it."""


@dataclass(frozen=True, eq=False)
class Function:
    """A function that `tf.data` has traced. Its graph takes and gives flat lists of tensors."""

    python: Callable[..., Any]
    traced: Any
    input_spec: Any
    output_spec: Any

    @cached_property
    def graph(self) -> "Graph":
        return Graph(self.traced)


class Graph:
    """A traced function's nodes in order, with those of any `tf.function` that it calls.

    A branch or a loop is one node.
    """

    def __init__(self, traced: Any) -> None:
        self._traced = traced
        self.nodes: list[Node] = []
        self._inputs = [Value(Node(None)) for _ in traced.graph.inputs]
        self.arguments = self._inputs[: len(self._inputs) - len(traced.captured_inputs)]
        self.outputs = self._add(traced.graph, self._inputs)

    def _add(self, graph: Any, inputs: Sequence[Value]) -> list[Value]:
        values = {tensor.name: value for tensor, value in zip(graph.inputs, inputs, strict=True)}
        for op in graph.get_operations():
            if op.type in ("Placeholder", "NoOp"):
                continue
            op_inputs = tuple(values[tensor.name] for tensor in op.inputs)
            if op.type in _CALLS:
                called = self._traced.graph._get_function(op.get_attr("f").name)
                inner = function_def_to_graph.function_def_to_graph(called.cached_definition)
                outputs = self._add(inner, op_inputs)
            else:
                self.nodes.append(Node(op, op_inputs))
                outputs = [Value(self.nodes[-1], index) for index in range(len(op.outputs))]
            values.update(zip([tensor.name for tensor in op.outputs], outputs, strict=True))
        return [values[tensor.name] for tensor in graph.outputs]

    def fresh_draws(self) -> set[Node]:
        """Return the nodes that give other random numbers on every call.

        Keras's layers use stateless ops, with a seed that they read from a variable and change.
        """
        changers = [x for x in self.nodes if any(op.startswith("Assign") for op in x.types_inside)]
        changed = {value for node in changers for value in node.inputs}
        return {
            node
            for node in self.nodes
            if any(map(draws_anew, node.types_inside))
            or ("ReadVariableOp" in node.types_inside and changed & set(node.inputs))
        }

    def after(self, nodes: Iterable[Node]) -> set[Node]:
        """Return these nodes, and all that depend on them."""
        found = set(nodes)
        for node in self.nodes:
            if any(value.node in found for value in node.inputs):
                found.add(node)
        return found

    def needed_for(self, wanted: Iterable[Value], given: Iterable[Value] = ()) -> set[Node]:
        """Return the nodes that these values come from, as far back as the given ones."""
        known = set(given)
        found = {value.node for value in wanted if value not in known}
        for node in reversed(self.nodes):
            if node in found:
                found.update(value.node for value in node.inputs if value not in known)
        return found

    def run(
        self, given: Mapping[Value, tf.Tensor], wanted: Sequence[Value], edit: Edit | None = None
    ) -> list[tf.Tensor]:
        """Copy the ops between these values into the function that is being traced."""
        for function in self._traced.graph._functions.values():
            tf.compat.v1.get_default_graph()._add_function_recursive(function)
        captured = self._inputs[len(self.arguments) :]
        tensors = dict(zip(captured, self._traced.captured_inputs, strict=True)) | dict(given)
        needed = self.needed_for(wanted, given)
        # Nothing reads the result of an assignment, by which a random layer moves its seed on.
        variables = {value for value in captured if value.node in needed}
        updates = [x for x in self.nodes if x.type.startswith("Assign") and variables & {*x.inputs}]
        needed |= self.needed_for([Value(node) for node in updates], given)
        for node in self.nodes:
            if node in needed:
                inputs = [tensors[value] for value in node.inputs]
                outputs = edit(node, inputs) if edit else None
                for index, tensor in enumerate(
                    copied(node, inputs) if outputs is None else outputs
                ):
                    tensors.setdefault(Value(node, index), tensor)
        return [tensors[value] for value in wanted]


def copied(node: Node, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Add a node's op to the function that is being traced, and return its outputs."""
    old: Any = node.op
    attributes = {name: value for name, value in old.node_def.attr.items() if name != "_class"}
    dtypes = [tensor.dtype for tensor in old.outputs]
    graph = tf.compat.v1.get_default_graph()
    new = graph._create_op_internal(old.type, list(inputs), dtypes, attrs=attributes)
    for tensor, before in zip(new.outputs, old.outputs, strict=True):
        tensor.set_shape(before.shape)
    return list(new.outputs)


def tensor_of(value: Value) -> tf.Tensor:
    """Return the traced tensor, for its type and shape."""
    op: Any = value.node.op
    return op.outputs[value.output]
