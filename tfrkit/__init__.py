"""Learn and benchmark TensorFlow input pipelines for images in TFRecord files.

The core is `read`, `decode` and `augment`. A layout says what a record holds, and `load` puts them
all together, with checks.
"""

from typing import TYPE_CHECKING

from tfrkit._util.errors import Error
from tfrkit._util.lazy import import_on_use

if TYPE_CHECKING:
    from tfrkit import (
        augment,
        bench,
        decode,
        exercises,
        layouts,
        read,
        recipes,
        samples,
        views,
        widgets,
    )
    from tfrkit._load.loader import load
    from tfrkit._records.repair import repair
    from tfrkit._tf1.importer import import_tf1
    from tfrkit._util.tensorflow import tf
    from tfrkit.bench import benchmark
    from tfrkit.layouts.writer import write
    from tfrkit.tools.conversion.converter import convert
    from tfrkit.tools.inspection.report import inspect

__version__ = "0.2.0"
__all__ = [
    "Error",
    "augment",
    "bench",
    "benchmark",
    "convert",
    "decode",
    "exercises",
    "import_tf1",
    "inspect",
    "layouts",
    "load",
    "read",
    "recipes",
    "repair",
    "samples",
    "tf",
    "views",
    "widgets",
    "write",
]

import_on_use(
    globals(),
    benchmark="bench",
    convert="tools.conversion.converter",
    import_tf1="_tf1.importer",
    inspect="tools.inspection.report",
    load="_load.loader",
    repair="_records.repair",
    tf="_util.tensorflow",
    write="layouts.writer",
)
