import pytest

from tfrkit.tools import diagnosis
from tfrkit.tools.diagnosis import cure, cure_trials, cures, profile, sampling


@pytest.fixture
def diagnose(monkeypatch):
    """With time to spare, so that a slow machine finds the same, but with no cure timed."""
    monkeypatch.setattr(sampling, "_MOST_WINDOWS", 3)
    monkeypatch.setattr(diagnosis, "cures_that_pay", lambda *_: [])
    return lambda dataset, seconds=60, **options: diagnosis.diagnose(dataset, seconds, **options)


@pytest.fixture
def only_gain(monkeypatch):
    """An idle machine on which only the cures for these rules gain: they double the speed."""

    def arrange(*rules):
        faster, prepare = [], cure_trials._prepare

        def prepare_and_note(candidate, **others):
            trial = prepare(candidate, **others)
            if trial and candidate.finding.rule in rules:
                faster.append(trial.dataset)
            return trial

        def cost(dataset, pause, **_):
            next(iter(sampling.alone(dataset)))
            seconds = 0.5 if any(dataset is x for x in faster) else 1
            return cure_trials.Cost(seconds, seconds)

        monkeypatch.setattr(cure_trials, "_prepare", prepare_and_note)
        monkeypatch.setattr(cure_trials, "_cost", cost)
        for module in (cure_trials, profile):
            monkeypatch.setattr(module, "watch_others", lambda: dict)
        monkeypatch.setattr(cure_trials, "_ROUNDS", 2)
        monkeypatch.setattr(cures, "_TOO_QUICK_TO_WAIT_FOR", 0)
        monkeypatch.setattr(cure, "_WORTH_TRYING", 0)
        monkeypatch.setattr(sampling, "_MOST_WINDOWS", 3)

    return arrange
