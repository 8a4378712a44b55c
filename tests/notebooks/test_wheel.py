"""The built wheel, installed as a learner would have it."""

import json
import subprocess
import sys
import urllib.request
import zipfile

import pandas as pd
import pytest
from helpers import ROOT, fresh_environment, jupyterlab
from PIL import Image

from tfrkit import tf


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a process that finds tfrkit in an unpacked wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=ROOT, check=True, timeout=120)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    environment = fresh_environment() | {"PYTHONPATH": str(folder / "site")}
    where = [sys.executable, "-c", "import tfrkit; print(tfrkit.samples.path('mnist'))"]
    assert str(folder) in subprocess.check_output(where, cwd=folder, env=environment, text=True)
    return environment


def test_the_wheel_benchmarks_its_own_samples(installed, tmp_path):
    command = [sys.executable, "-m", "tfrkit", "bench", "--quick", "--out", "out"]
    done = subprocess.run(
        command, cwd=tmp_path, env=installed, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0 and "tensorflow" not in done.stderr.lower(), done.stderr
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    devices = 1 + len(tf.config.get_visible_devices("GPU"))
    assert table.groupby(["workload", "reader", "device"]).size().tolist() == [3] * 20 * devices
    assert (table["examples_per_s"] > 0).all()
    with Image.open(tmp_path / "out" / "throughput.png") as plot:
        assert plot.format == "PNG"


def test_the_wheel_serves_its_notebooks(installed, tmp_path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        jupyterlab(tmp_path, environment=installed) as address,
        opener.open(f"{address}/api/contents?token=t", None, 60) as reply,
    ):
        served = sorted(entry["name"] for entry in json.load(reply)["content"])
    assert served == sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))
    assert (tmp_path / "tfrkit-notebooks" / "00_start.ipynb").is_file()
