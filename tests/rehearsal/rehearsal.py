"""Running code on a CPU as a machine with a GPU would run it, as far as that can be shown.

Keras compiles with XLA, as it does when it sees a GPU, and trains for one step. Each op that
would run on the GPU is looked up in TensorFlow's registry of kernels, which lists the GPU's even
where there is none. The second logical CPU plays the GPU for code that names a device.
"""

import functools
from contextlib import ExitStack, contextmanager
from unittest import mock

import keras
import numpy as np
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.framework import kernels, op_callbacks, op_def_registry

from tfrkit import tf

GPU, COMPILED = "GPU", "XLA_GPU_JIT"
SCRIPT = "rehearsed"
"""The `__name__` of the code under test."""


@functools.cache
def registered(op):
    return kernels.get_registered_kernels_for_op(op).kernel


def has_kernel(op, types, device):
    """`types` has the type that each of the op's attributes names."""
    for kernel in registered(op):
        if kernel.device_type in (device, "DEFAULT") and all(
            types[x.name] in x.allowed_values.list.type
            for x in kernel.constraint
            if x.name in types
        ):
            return True
    return False


class Rehearsal:
    def __init__(self):
        self.checked, self.missing = set(), set()
        self.models, self.trained = [], []
        self._seen = {}

    def check_op(self, op, types, device):
        names = [tf.as_dtype(x).name for x in types.values()]
        # Text, datasets and iterators stay on the host by design.
        if "string" in names or any(word in op for word in ("Dataset", "Iterator", "Optional")):
            return
        self.checked.add((op, device))
        if not has_kernel(op, types, device):
            self.missing.add(f"{op}({', '.join(names)}) on {device}")

    def check_function(self, function, outer_device):
        self._seen[id(function), outer_device] = function
        graph = function.graph.as_graph_def()
        library = {x.signature.name: x for x in graph.library.function}

        def check_nodes(nodes, attributes, placed, device):
            if "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b:
                device = COMPILED
            for node in nodes:
                where = node.device or placed
                if where.endswith("CPU:0") or "Dataset" in node.op or node.op == "Placeholder":
                    continue
                for name in [x.func.name for x in node.attr.values() if x.HasField("func")]:
                    check_nodes(library[name].node_def, library[name].attr, where, device)
                if op_def_registry.get(node.op):
                    types = {name: x.type for name, x in node.attr.items() if x.HasField("type")}
                    self.check_op(node.op, types, device)

        check_nodes(graph.node, function.function_def.attr, outer_device, GPU)

    def check_eager_op(self, op, inputs, attributes, outputs, op_name=None, graph=None):
        """Without a device, TensorFlow runs an eager op wherever it has a kernel."""
        definition = op_def_registry.get(op) if isinstance(op, str) and graph is None else None
        if definition and context.context().device_name.endswith("CPU:1"):
            values = dict(zip(attributes[::2], attributes[1::2], strict=True))
            names = [x.name for x in definition.attr if x.type == "type" and x.name in values]
            self.check_op(op, {x: tf.as_dtype(values[x]).as_datatype_enum for x in names}, GPU)

    def train_the_other_models(self):
        """Take a compiled step with each model that was not given to `fit`."""
        # A Sequential model holds a second model, with the same layers.
        inner = [getattr(model, "_functional", None) for model in self.models]
        for model in list(self.models):
            if model.built and not any(model is x for x in self.trained + inner):
                twin = keras.models.clone_model(model)  # The model may be on another device.
                inputs = np.zeros([size or 8 for size in twin.input_shape], "float32")
                twin.compile("sgd", "mse")
                twin.fit(inputs, np.array(twin(inputs)), verbose=0)


@contextmanager
def rehearse():
    """On leaving, it fails if an op had no kernel. XLA's own failures are raised at once."""
    tf.function(tf.square, jit_compile=True)(tf.ones(1))  # Only then does XLA register its kernels.
    rehearsal = Rehearsal()
    compile_, fit, function = keras.Model.compile, keras.Model.fit, tf.function
    call, new = ConcreteFunction._call_flat, keras.Model.__init__

    def compile_with_xla(model, *arguments, jit_compile="auto", **options):
        compile_(model, *arguments, jit_compile=jit_compile in ("auto", True), **options)

    def fit_one_step(model, *arguments, **options):
        rehearsal.trained.append(model)
        return fit(model, *arguments, **options | {"epochs": 1, "steps_per_epoch": 1})

    def note_model(model, *arguments, **options):
        new(model, *arguments, **options)
        rehearsal.models.append(model)

    def call_and_check(concrete, *arguments, **options):
        device = context.context().device_name
        if tf.executing_eagerly() and (id(concrete), device) not in rehearsal._seen:
            rehearsal.check_function(concrete, device)
        return call(concrete, *arguments, **options)

    def function_with_xla(step=None, **options):
        """A training step of the script's own is checked as it is, and then run compiled."""
        if options or getattr(step, "__module__", "") != SCRIPT:
            return function(step, **options)
        plain, compiled = function(step), function(step, jit_compile=True)

        def both(*arguments):
            plain(*arguments)
            return compiled(*arguments)

        return both

    with ExitStack() as stack:
        # Keras would load a saved model without its optimizer, if Model had a compile of its own.
        trainer = next(x for x in keras.Model.__mro__ if "compile" in vars(x))
        stack.enter_context(mock.patch.object(trainer, "compile", compile_with_xla))
        stack.enter_context(mock.patch.object(keras.Model, "fit", fit_one_step))
        stack.enter_context(mock.patch.object(keras.Model, "__init__", note_model))
        stack.enter_context(mock.patch.object(ConcreteFunction, "_call_flat", call_and_check))
        stack.enter_context(mock.patch.object(tf, "function", function_with_xla))
        stack.callback(tf.random.set_seed, None)
        op_callbacks.add_op_callback(rehearsal.check_eager_op)
        stack.callback(op_callbacks.remove_op_callback, rehearsal.check_eager_op)
        yield rehearsal
        rehearsal.train_the_other_models()
    assert not rehearsal.missing, f"No kernel for: {sorted(rehearsal.missing)}"
