"""The public names, signatures and flags, as plain data. Run it to print them as JSON."""

import argparse
import inspect
import json
import types

import tfrkit
from tfrkit.tools.cli import arguments


def parameters(function):
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    found = {}
    for name in tfrkit.__all__:
        value = getattr(tfrkit, name)
        if name != "tf" and isinstance(value, types.ModuleType):
            found |= {f"{name}.{inner}": getattr(value, inner) for inner in value.__all__}
        else:
            found[name] = value
    del found["Error"]  # Released without a signature of its own.
    return {name: parameters(x) if callable(x) else [] for name, x in found.items()}


def flags():
    actions = arguments._parser()._actions
    (commands,) = [x for x in actions if isinstance(x, argparse._SubParsersAction)]
    return {
        f"{name} {flag}": [repr(action.nargs), repr(action.default), action.required]
        for name, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


if __name__ == "__main__":
    rows = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in (public_names() | flags()).items()]
    print("{\n" + ",\n".join(rows) + "\n}")
