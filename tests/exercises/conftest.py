import gc

import pytest


@pytest.fixture(autouse=True)
def garbage_is_collected_between_checks():
    """Freeing an old iterator waits for its autotuner, which would use up a later check's time."""
    gc.disable()
    yield
    gc.collect(0)  # Nothing was collected meanwhile, so all of this test's garbage is young.
    gc.enable()
