"""`import_tf1`. An old project's modules get a package of their own, and their own `import`."""

import builtins
import hashlib
import os
import sys
from contextlib import suppress
from functools import reduce
from importlib import import_module, invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from tfrkit._tf1.building import GRAPH, as_in_tf1
from tfrkit._tf1.cures import explained
from tfrkit._tf1.stand_ins import stand_ins
from tfrkit._util.errors import Error
from tfrkit._util.tensorflow import start_runtime, tf


def import_tf1(path: str | os.PathLike[str]) -> Any:
    """Run a TensorFlow 1 file, as an import does, and return its module for `read.graph`.

    In it, and in the files of its project that it imports, `tensorflow` is TensorFlow 1. Each call
    runs them afresh, with flags at their defaults. To set one: `module.FLAGS.batch_size = 8`.
    """
    file = Path(path).expanduser().absolute()
    if not file.is_file() or file.suffix.lower() != ".py":
        cure = "Pass the path of a .py file."
        raise Error("there is no such Python file.", cure=cure, path=file)
    start_runtime()
    project = _Project(Path(os.path.normpath(file)))
    with explained(file), as_in_tf1(project.graph), patch.object(sys, "argv", [str(file)]):
        return import_module(project.main)


class _Project:
    """Finds and runs the modules. Their names get a prefix, so that `utils` clashes with none."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.root = next(x for x in file.parents if not (x / "__init__.py").exists())
        self.prefix = "tf1_" + hashlib.sha256(bytes(file)).hexdigest()[:8]
        self.packages = file.parent.relative_to(self.root).parts
        self.main = ".".join([self.prefix, *self.packages, file.stem.replace(".", "_")])
        # In a build that imports the file, its tensors belong to that build's graph.
        self.graph = tf.Graph() if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        self.sources: list[bytes] = []
        self.stand_ins = stand_ins(self.sources)
        self.libraries = {*sys.stdlib_module_names, "tensorflow", "absl"}

        for name in [name for name in sys.modules if name.startswith(self.prefix)]:
            del sys.modules[name]
        self.package = module_from_spec(ModuleSpec(self.prefix, None, is_package=True))
        self.package.__path__ = [str(self.root)]
        sys.modules[self.prefix] = self.package
        others = [x for x in sys.meta_path if not (isinstance(x, _Project) and x.file == file)]
        sys.meta_path[:] = [self, *others]
        invalidate_caches()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(self.prefix):
            return None
        if name == self.main:
            return spec_from_loader(name, _Loader(name, str(self.file), self))
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def owns(self, name: str) -> bool:
        """Whether a top-level module is the project's. One that pip installed is not."""
        if name in self.libraries:
            return False
        if f"{self.prefix}.{name}" in sys.modules:
            return True
        inner = self.file.parents[: len(self.packages)]  # A script or Python 2 looks there too.
        folders = [self.root, *inner, *sys.path, self.root.parent]
        self.package.__path__ = [os.path.abspath(str(folder)) for folder in folders]
        if not (spec := PathFinder.find_spec(name, self.package.__path__)):
            return False
        place, *_ = spec.submodule_search_locations or [str(spec.origin)]
        if any(Path(place).parent.glob("*.dist-info")):
            self.libraries.add(name)
        return name not in self.libraries

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top, *parts = name.split(".")
        if level == 0 and self.owns(top):
            module = __import__(f"{self.prefix}.{name}", fromlist=fromlist)
            return module if fromlist else sys.modules[f"{self.prefix}.{top}"]
        if level == 0 and top in self.stand_ins:
            with suppress(ImportError):  # This loads a submodule that nothing has needed yet.
                __import__(name, fromlist=fromlist)
            try:
                module = reduce(getattr, parts, self.stand_ins[top])
            except AttributeError:  # TensorFlow 1 has no such public name.
                module = __import__(name, fromlist=fromlist)
            return module if fromlist else self.stand_ins[top]
        return __import__(name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, project: _Project) -> None:
        super().__init__(name, path)
        self.project = project

    def exec_module(self, module: ModuleType) -> None:
        """Run the source itself, since cached bytecode can miss an edit of the last second."""
        project = self.project
        own_builtins = vars(builtins) | {"__import__": project.import_}
        vars(module).update({"__builtins__": own_builtins, GRAPH: project.graph})
        source = self.get_data(self.path)
        project.sources.append(source)
        exec(self.source_to_code(source, self.path), vars(module))
