"""Exercises that check themselves, a learner's progress, and a whole class's."""

from typing import TYPE_CHECKING

from tfrkit._util.lazy import import_on_use
from tfrkit.exercises.assistance import hint, progress, solution

if TYPE_CHECKING:
    from tfrkit.exercises.checker import check
    from tfrkit.exercises.class_results import merge
    from tfrkit.exercises.exports import export
    from tfrkit.exercises.sample_inputs import sample

__all__ = ["check", "export", "hint", "merge", "progress", "sample", "solution"]

import_on_use(
    globals(), check="checker", export="exports", merge="class_results", sample="sample_inputs"
)
