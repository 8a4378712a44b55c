"""Diagnosing anyone's `tf.data` pipeline."""

from contextlib import nullcontext
from typing import Any

import pandas as pd

from tfrkit._tensorflow import HOST, start_runtime, tf
from tfrkit.bench.diagnosis import adapter
from tfrkit.bench.diagnosis.class_mix import small_shuffle_buffer
from tfrkit.bench.diagnosis.cure_trials import cures_that_pay, running_copy
from tfrkit.bench.diagnosis.cures import python_in_map, with_cures
from tfrkit.bench.diagnosis.mistakes import find_mistakes
from tfrkit.bench.diagnosis.pipeline import Stage
from tfrkit.bench.diagnosis.profile import Profile
from tfrkit.bench.diagnosis.reading import Budget, read
from tfrkit.bench.diagnosis.result import Diagnosis
from tfrkit.bench.diagnosis.rules import KINDS, Finding
from tfrkit.bench.diagnosis.training import (
    Training,
    check_model,
    compare_training,
    training_step,
)
from tfrkit.bench.diagnosis.variables import variables_restored
from tfrkit.bench.runs import check_duration
from tfrkit.errors import Error
from tfrkit.loader.batches import Batches


def diagnose(dataset: Any, seconds: float = 5, *, model: Any = None) -> Diagnosis:
    """Find a `tf.data` pipeline's bottleneck, its silent mistakes, and the fixes that help.

    It runs copies of the stages, so the dataset's caches stay as they are.

    Args:
        dataset: any `tf.data.Dataset`, or what `tfrkit.load` returns.
        seconds: about how long it may take. What does not fit is named in `notes`.
        model: a compiled Keras model, or a function that trains on one batch, to learn whether
            training waits for data. The variables that it uses are put back afterwards.
    """
    if isinstance(dataset, Batches):
        dataset = dataset.as_dataset()
    if not isinstance(dataset, tf.data.Dataset):
        cause = f"diagnose takes a tf.data.Dataset, not {type(dataset).__name__}."
        raise Error(cause, cure="For files, pass tfrkit.load(path), or use tfrkit.bench.stages.")
    if callable(seconds):
        raise Error("The second argument is seconds.", cure="Write diagnose(dataset, model=model).")
    check_duration(1, seconds)
    if model is not None:
        check_model(model)
    start_runtime()
    budget, root, options = Budget(seconds), adapter.read_pipeline(dataset), dataset.options()
    handles = {handle for stage in root.walk() for handle in stage.changed_handles}
    with variables_restored(handles) if handles else nullcontext():
        with tf.device(HOST):
            profile = Profile(root, budget)
            findings = [*find_mistakes(profile), *python_in_map(profile)]
            findings += small_shuffle_buffer(profile, seconds / 3)
            trials = []
            if profile.is_whole and all(stage.is_known for stage in root.walk()):
                trials = cures_that_pay(
                    profile, options, budget if model is None else Budget(seconds / 2)
                )
            else:
                profile.notes.append("No speed fix was tried: that takes a copy of every stage.")
            findings += [trial.finding for trial in trials]
            safe = [trial.cure for trial in trials if not trial.cure.conditions]
            tuned = with_cures(root, safe).with_options(options) if safe else dataset
        training = None if model is None else _training(model, profile, options, budget)
    rows = _rows(root)
    return Diagnosis(
        _stage_table(profile, rows),
        _finding_table(findings, rows),
        tuned,
        training,
        list(dict.fromkeys(profile.notes)),
    )


def _training(model: Any, profile: Profile, options: Any, budget: Budget) -> Training | None:
    root, training = profile.root, None
    if not profile.is_whole:
        profile.notes.append("The model was not trained: that takes a copy of every stage.")
        return None
    seconds = max(budget.left, budget.seconds / 4)
    dataset = running_copy(root, profile, options)
    if batches := read(dataset, Budget(seconds), most=1, keep=1).elements:
        constant = adapter.from_elements(batches, root.spec).repeat()
        with training_step(model, batches[0], root.spec) as step:
            training = compare_training(step, dataset, constant, Budget(seconds))
    if not training:
        profile.notes.append("There was no time to train the model. Increase seconds.")
    return training


def _rows(root: Stage) -> dict[int, int]:
    """Each stage's row. A list of file names shares the row of the reader that it was given to."""
    stages = list(root.walk())
    readers = [
        x for x in stages if x.op in ("flat_map", "interleave") and not x.name.startswith(x.op)
    ]
    names = {x.inputs[0].number for x in readers if x.inputs[0].op == "from_tensor_slices"}
    rows, row = {}, 0
    for stage in stages:
        rows[stage.number] = row
        if stage.number not in names:
            row += 1
    return rows


def _stage_table(profile: Profile, rows: dict[int, int]) -> pd.DataFrame:
    table: dict[int, dict[str, Any]] = {}
    for stage in profile.root.walk():
        row = rows[stage.number]
        merged = table.get(row, {"share": 0, "ms": 0})
        table[row] = {
            "op": stage.name.split("(")[0],
            "name": stage.name,
            "inputs": tuple(rows[x.number] for x in stage.inputs if rows[x.number] != row),
            "share": merged["share"] + profile.shares[stage.number],
            "ms": merged["ms"] + 1000 * profile.seconds[stage.number],
        }
    return pd.DataFrame(list(table.values()))


def _finding_table(findings: list[Finding], rows: dict[int, int]) -> pd.DataFrame:
    order = list(KINDS)
    findings = sorted(findings, key=lambda finding: order.index(finding.rule))
    table = pd.DataFrame(
        [x._asdict() | {"kind": KINDS[x.rule], "stage": rows[x.stage]} for x in findings],
        columns=["rule", "kind", "stage", "message", "fix", "speed_up"],
    )
    return table.astype({"stage": int, "speed_up": float})
