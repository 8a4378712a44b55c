"""Examples that never arrive: an empty pipeline, and errors that take a batch with them."""

from tfrkit._graphs.stage import BATCHING, CUTTING, Stage
from tfrkit.tools.diagnosis import edits, python_state
from tfrkit.tools.diagnosis.experiments.lab import Lab
from tfrkit.tools.diagnosis.experiments.numbering import counts_steps, followed_line
from tfrkit.tools.diagnosis.rules import Finding, Fix, Outcomes, on_both


def empty_dataset(lab: Lab) -> Outcomes:
    for root in lab.roots:
        stage = _first_empty(lab, root)
        if stage is None:
            continue
        given = lab.count(stage.inputs[0]) if stage.inputs else None
        message = f"{stage.label} gives 0 elements"
        message += f" of the {given:,} that it gets." if given else "."
        fixes: list[Fix] = []
        advice = "Check its arguments against the data."
        if stage.op in BATCHING:
            message += " drop_remainder drops the only batch, which is not full."
            advice = "Use a smaller batch, or keep the remainder."
            fixes.append(on_both(edits.with_arguments, stage, drop_remainder=False))
        elif stage.op == "ignore_errors":
            advice = "Remove ignore_errors, to see the error that every element raises."
        elif stage.op in ("take", "skip") and lab.nearest(stage, *BATCHING):
            advice = "Count in batches, not examples: the data is already batched."
        elif stage.op == "from_generator" and python_state.uses_an_iterator(stage.python):
            message += " Its iterator is used up, as it would be after the first epoch."
            advice = "Pass a function that makes a new iterator each time it is called."
        yield Finding("empty_dataset", stage, message, advice, fixes)


def _first_empty(lab: Lab, stage: Stage) -> Stage | None:
    """Return the stage that leaves this one without elements, if one does."""
    causes = [_first_empty(lab, source) for source in stage.inputs]
    if stage.op in ("concatenate", "sample_from_datasets"):
        return causes[0] if all(causes) else None
    if cause := next(filter(None, causes), None):
        return cause
    written, profile = lab.as_written(stage)
    if written.number not in profile.samples and written.op not in BATCHING:
        if written not in profile.empty:
            return None
        later = [x for x in profile.root.after(written) if x.op == "ignore_errors"]
        return later[0] if later and written.op == "map" else stage
    if any(x.op == "repeat" for x in stage.walk()) or counts_steps(lab, stage):
        return None
    if stage.op == "from_generator" and python_state.uses_an_iterator(stage.python):
        return None if lab.read(stage.build(), 1).count else stage  # The profile has made a pass.
    drops_some = stage.op in CUTTING or stage.arguments.get("drop_remainder")
    return stage if drops_some and lab.count(stage) == 0 else None


def errors_after_batching(lab: Lab) -> Outcomes:
    for stage, _ in lab.stages("ignore_errors"):
        line = followed_line(lab, stage)
        batch = next((x for x in line if x.op in (*BATCHING, "unbatch")), None)
        if batch is None or batch.op == "unbatch" or any(x.op == "ignore_errors" for x in line[1:]):
            continue
        if batch.arguments["batch_size"] == 1:
            continue
        message = (
            f"ignore_errors comes after {batch.label}, so one bad example can take the rest of "
            "its batch with it."
        )
        advice = "Decode single examples, and call ignore_errors before batch."
        later_ops = {op for later in stage.after(batch) for op in later.ops}
        is_decoded_later = any(op.startswith(("Decode", "Parse")) for op in later_ops)
        fixes = [] if is_decoded_later else [on_both(edits.moved_before, stage, batch)]
        yield Finding("lost_examples", stage, message, advice, fixes)
