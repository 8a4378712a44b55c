"""Diagnosing anyone's `tf.data` pipeline."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from tfrkit._graphs import adapter, internals
from tfrkit._graphs.stage import Stage
from tfrkit._graphs.stage_reader import read_pipeline
from tfrkit._load.loader.batches import Batches
from tfrkit._util.budget import Budget
from tfrkit._util.errors import Error
from tfrkit._util.iterables import Restartable
from tfrkit._util.tensorflow import HOST, start_runtime, tf
from tfrkit.bench.runs import check_duration
from tfrkit.tools.diagnosis import experiments, loaders, python_state, result_tables
from tfrkit.tools.diagnosis.correction import Correction
from tfrkit.tools.diagnosis.cure_trials import CureTrial, cures_that_pay, running_copy
from tfrkit.tools.diagnosis.cures import find_cures, python_in_map, with_cures
from tfrkit.tools.diagnosis.delivered import observations
from tfrkit.tools.diagnosis.experiments import map_graphs
from tfrkit.tools.diagnosis.experiments.lab import OUT_OF_TIME, Lab
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.reading import read, wait_for_threads
from tfrkit.tools.diagnosis.result import Diagnosis
from tfrkit.tools.diagnosis.rules import on_training
from tfrkit.tools.diagnosis.training import Training, check_model, compare_training, training_step
from tfrkit.tools.diagnosis.variables import variables_restored


def diagnose(
    dataset: Any, seconds: float = 5, *, model: Any = None, validation: Any = None
) -> Diagnosis:
    """Find a `tf.data` pipeline's silent mistakes, its bottleneck, and the fixes that help.

    It runs small experiments on copies of the stages, so the dataset, its caches and its seeds
    stay as they are.

    Args:
        dataset: any `tf.data.Dataset`, or what `tfrkit.load` returns.
        seconds: about how long each part may take: timing the stages, looking for mistakes,
            and measuring the speed fixes. Trying the corrected chain may take twice that. What
            does not fit is in `notes`.
        model: a compiled Keras model, or a function that trains on one batch, to learn whether
            training waits for data. The variables that it uses are put back afterwards.
        validation: the validation data, to compare with `dataset`, which is then the training data.
    """
    dataset = _as_dataset("diagnose takes", dataset)
    if callable(seconds) or isinstance(seconds, tf.data.Dataset | Batches):
        argument = "model" if callable(seconds) else "validation"
        cure = f"Write diagnose(dataset, {argument}={argument})."
        raise Error("The second argument is seconds.", cure=cure)
    check_duration(1, seconds)
    if model is not None:
        check_model(model)
    internals.require_all()
    start_runtime()
    roots = [loaders.with_loaders(read_pipeline(dataset))]
    if validation is not None:
        validation = _as_dataset("validation must be", validation)
        roots.append(loaders.with_loaders(read_pipeline(validation, roots[0].number + 1)))
    with _state_restored(roots):
        return _diagnose(dataset, roots, seconds, model)


def _as_dataset(subject: str, value: Any) -> tf.data.Dataset:
    if isinstance(value, Batches):
        return value.as_dataset()
    if not isinstance(value, tf.data.Dataset):
        cause = f"{subject} a tf.data.Dataset, not {type(value).__name__}."
        cure = "For files, pass tfrkit.load(path). For arrays, use Dataset.from_tensor_slices."
        if isinstance(value, Restartable):
            cause = f"{subject} a tf.data.Dataset, not a TensorFlow 1 pipeline."
            cure = "Port it, as lesson 06 shows. tfrkit.benchmark can time it as it is."
        raise Error(cause, cure=cure)
    return value


@contextmanager
def _state_restored(roots: list[Stage]) -> Iterator[None]:
    """Put back the variables and random generators that the stages use."""
    stages = [stage for root in roots for stage in root.walk()]
    with ExitStack() as stack:
        stack.enter_context(python_state.generators_restored(x.python for x in stages))
        if handles := {handle for stage in stages for handle in stage.changed_handles}:
            stack.enter_context(variables_restored(handles))
        stack.callback(wait_for_threads, 0.5)  # They may still be reading ahead.
        yield


def _diagnose(
    dataset: tf.data.Dataset, roots: list[Stage], seconds: float, model: Any
) -> Diagnosis:
    root, options = roots[0], dataset.options()
    with tf.device(HOST):
        profiles = [
            Profile(root, Budget(seconds)),
            *(Profile(x, Budget(seconds / 2)) for x in roots[1:]),
        ]
        profile = profiles[0]
        lab = _lab(profiles, model, seconds)
        report = experiments.run(lab)
        sound, trials = [], []
        if "empty_dataset" not in report.rules:
            seen = observations(replace(lab, budget=Budget(seconds / 5)), set(report.rules))
            sound = [*seen, *report.sound]
            trials = _speed_trials(profile, report, options, seconds / (2 if model else 1))
        correction = Correction(replace(lab, budget=Budget(2 * seconds)), report)
        best = _not_outdone(trials, profile)
        for harmful in _add_to_chain(correction, best):
            profile.unpaid.append(f"{harmful}, but it would bring a mistake.")
            trials, best = ([x for x in kept if x is not harmful] for kept in (trials, best))
        safe = [trial.cure for trial in trials if not trial.cure.conditions]
        tuned = with_cures(root, safe).with_options(options) if safe else dataset
        found = [*correction.mistakes, *python_in_map(profile), *(x.finding() for x in best)]
    training = None if model is None else _training(model, profile, options, seconds / 2)
    notes = [
        *(note for x in profiles for note in x.notes),
        *_not_reached(report),
        *_used_iterators(roots),
    ]
    rows = result_tables.rows_of(roots)
    return Diagnosis(
        stages=result_tables.stage_table(profile, roots, rows),
        findings=result_tables.finding_table([x for x in found if not x.is_question], rows),
        tuned=tuned,
        training=training,
        notes=list(dict.fromkeys(notes)),
        questions=result_tables.finding_table([x for x in found if x.is_question], rows),
        sound=list(dict.fromkeys(sound)),
        unpaid=list(dict.fromkeys(profile.unpaid)),
        corrected=correction.program(),
        _obstacle=correction.obstacle(),
        _pictures={(x.rule, rows[x.stage.number]): x.picture for x in found if x.picture},
        _out_of_time=[stage.label for stage in profile.out_of_time],
    )


def _lab(profiles: list[Profile], model: Any, seconds: float) -> Lab:
    train, *validation = (profile.root for profile in profiles)
    for profile in profiles:
        profile.budget = Budget(seconds)  # For counting, which the experiments ask for.
    # A loader shuffles unasked, so only the user's own shuffle or augmentation is a sign.
    own = [stage for stage in train.walk() if not stage.loader]
    is_training = any(x.reshuffles or x.random_ops or map_graphs.draws_in(x) for x in own)
    is_training = is_training or bool(validation) or model is not None
    return Lab(train, next(iter(validation), None), model, profiles, Budget(seconds), is_training)


def _speed_trials(
    profile: Profile, report: experiments.ExperimentResults, options: Any, seconds: float
) -> list[CureTrial]:
    if not profile.is_whole or not all(stage.is_known for stage in profile.root.walk()):
        profile.notes.append("No speed fix was tried: that takes a copy of every stage.")
        return []
    profile.budget = Budget(seconds)
    return cures_that_pay(find_cures(profile, report.mistakes), profile, options, seconds)


def _not_outdone(trials: list[CureTrial], profile: Profile) -> list[CureTrial]:
    kept = []
    for trial in trials:
        if any(other.outdoes(trial) for other in trials):
            where = "" if trial.cure.conditions else " It is in .tuned."
            profile.unpaid.append(f"{trial}, but batching first gains far more.{where}")
        else:
            kept.append(trial)
    return kept


def _add_to_chain(correction: Correction, trials: list[CureTrial]) -> list[CureTrial]:
    """Return the trials whose cures would bring a mistake."""
    fixes = {on_training(x.cure.in_chain): x for x in trials if x.cure.in_chain}
    return [fixes[fix] for fix in correction.add_speed_fixes(list(fixes))]


def _not_reached(report: experiments.ExperimentResults) -> Iterator[str]:
    for reason in dict.fromkeys(report.not_reached.values()):
        names = [name for name, why in report.not_reached.items() if why == reason]
        cure = " Increase seconds." if reason == OUT_OF_TIME else ""
        yield f"Not checked, since {reason}: {', '.join(names)}.{cure}"


def _used_iterators(roots: list[Stage]) -> Iterator[str]:
    for stage in [stage for root in roots for stage in root.walk() if stage.runs_python]:
        if python_state.uses_an_iterator(stage.python):
            yield (
                f"{stage.name} reads a Python iterator, which can be used only once. The elements "
                "that were taken from it are gone, so make it again before you train."
            )


def _training(model: Any, profile: Profile, options: Any, seconds: float) -> Training | None:
    root, training = profile.root, None
    if not profile.is_whole:
        profile.notes.append("The model was not trained: that takes a copy of every stage.")
        return None
    dataset = running_copy(root, profile, options)
    if batches := read(dataset, Budget(seconds), most=1, keep=1).elements:
        constant = adapter.from_elements(batches, root.spec).repeat()
        with training_step(model, batches[0], root.spec) as step:
            training = compare_training(step, dataset, constant, Budget(seconds))
    if not training:
        profile.notes.append("There was no time to train the model. Increase seconds.")
    return training
