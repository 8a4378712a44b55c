import pytest

from tfrkit.bench import diagnosis
from tfrkit.bench.diagnosis import sampling


@pytest.fixture
def diagnose(monkeypatch):
    """With time to spare, so that a slow machine finds the same, but with no cure timed."""
    monkeypatch.setattr(sampling, "_MOST_WINDOWS", 3)
    monkeypatch.setattr(diagnosis, "cures_that_pay", lambda *_: [])
    return lambda dataset, seconds=60, **options: diagnosis.diagnose(dataset, seconds, **options)
