"""The manual's recipe for resuming, in a new process and in the middle of an epoch."""

import re

import numpy as np
import pytest
from helpers import ROOT, run_python

pytestmark = pytest.mark.slow

WAYS = {
    "batch_first": {},
    "tf_data": {"reader": "tf_data"},
    "indexed": {"reader": "indexed"},
    "cache": {"cache": True, "resize": (16, 16), "resize_mode": "random_crop"},
}
# 500 photos make 15.6 steps an epoch, so the second save, at step 20, is within the second epoch.
RUN = f"""
import sys
import numpy as np

kind, replace, saves = sys.argv[1], os.replace, []

def replace_then_stop(new, saved):
    replace(new, saved)
    saves.append(saved)
    if kind == "stopped" and saves.count(saved) == 2:
        raise KeyboardInterrupt

os.replace = replace_then_stop
for way, options in {WAYS}.items():
    saved = f"{{way}}-{{kind == 'whole'}}.keras"
    try:
        model = train(tfrkit.samples.path("photos"), saved, **options)
        np.savez(f"{{way}}-{{kind}}.npz", *model.get_weights())
    except KeyboardInterrupt:
        model = keras.saving.load_model(saved)
    print(int(model.optimizer.iterations), saves.count(saved))
"""


def test_a_resumed_run_ends_with_the_weights_of_one_that_was_not_stopped(tmp_path):
    page = (ROOT / "docs" / "training.md").read_text("utf-8")
    recipe = re.search(r"## Stopping and resuming.*?```py\n(.*?)```", page, re.DOTALL)[1]
    for kind, steps_and_saves in (("whole", "47 4"), ("stopped", "20 2"), ("resumed", "47 2")):
        done = run_python(recipe + RUN, kind, cwd=tmp_path)
        assert done.stdout.splitlines() == [steps_and_saves] * len(WAYS), done.stderr

    for way in WAYS:
        whole, resumed = (np.load(tmp_path / f"{way}-{kind}.npz") for kind in ("whole", "resumed"))
        assert len(whole) == 2
        for name in whole:
            np.testing.assert_array_equal(resumed[name], whole[name], f"{way}: {name}")
