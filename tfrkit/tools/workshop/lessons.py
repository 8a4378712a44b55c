"""A lesson with its exercises unanswered, or solved. No TensorFlow.

A notebook marks where each exercise goes, with four tagged cells. Their text comes from the
catalogue, so the learner's notebooks and the solved ones cannot drift apart.
"""

from pathlib import Path

import nbformat

from tfrkit.exercises.catalogue import Exercise, named

_PARTS = ("task", "answer", "check", "help")


def lesson(source: Path | bytes, solved: bool = False) -> nbformat.NotebookNode:
    content = source if isinstance(source, bytes) else source.read_bytes()
    notebook = nbformat.reads(content.decode(), as_version=4)
    for cell in notebook.cells:
        if mark := exercise_mark(cell):
            text = _source(named(mark[1]), mark[0], solved)
            if text != cell.source and cell.cell_type == "code":
                cell.outputs, cell.execution_count = [], None
            cell.source = text
    if solved:
        notebook.cells = [x for x in notebook.cells if (exercise_mark(x) or ("", ""))[0] != "help"]
    return notebook


def exercise_mark(cell: nbformat.NotebookNode) -> tuple[str, str] | None:
    """From a tag such as "answer:count_records": the cell's part, and the exercise."""
    marks = (tag.partition(":") for tag in cell.metadata.get("tags", ()))
    return next(((part, name) for part, _, name in marks if part in _PARTS), None)


def _source(exercise: Exercise, part: str, solved: bool) -> str:
    name = exercise.name
    if part == "task":
        why = f"\n\n**Why this works.** {exercise.reasoning}" if solved else ""
        core = " (core)" if exercise.core else ""
        return f"### Exercise: {exercise.title}{core}\n\n{exercise.task}{why}"
    if part == "answer":
        return exercise.solution if solved else exercise.stub
    if part == "help":
        return (
            f"# exercises.sample({name})  # Try it on sample inputs.\n"
            f'# exercises.hint("{name}")\n'
            f'# exercises.solution("{name}")'
        )
    # Running the solved notebooks must not count as the learner's progress.
    return f'exercises.check("{name}", {name}{", save=False" if solved else ""})'
