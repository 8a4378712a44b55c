"""The built wheel, installed as a learner would have it."""

import json
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, fresh_environment, jupyterlab
from PIL import Image

from tfrkit import tf
from tfrkit.tools import cli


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


def test_a_packs_wheel_installs_the_files_of_a_built_one(installed, tmp_path):
    def files(folder):
        paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}

    assert cli.main(["pack", str(tmp_path / "class")]) == 0
    (wheel,) = (tmp_path / "class").glob("tfrkit-*-any.whl")  # The lessons look for this name.
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", tmp_path / "site", wheel], check=True, timeout=120)
    packed, built = (
        files(tmp_path / "site" / "tfrkit"),
        files(Path(installed["PYTHONPATH"], "tfrkit")),
    )
    assert set(packed) == set(built)
    assert [name for name in built if packed[name] != built[name]] == []
    assert list((tmp_path / "site").glob("*/tfrkit*")), "the command is missing"
    with zipfile.ZipFile(wheel) as archive:
        assert not [name for name in archive.namelist() if "direct_url" in name]


def test_the_wheel_serves_its_notebooks(installed, tmp_path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with (
        jupyterlab(tmp_path, environment=installed) as address,
        opener.open(f"{address}/api/contents?token=t", None, 60) as reply,
    ):
        served = sorted(entry["name"] for entry in json.load(reply)["content"])
    assert served == sorted(path.name for path in (ROOT / "notebooks").glob("*.ipynb"))
    assert (tmp_path / "tfrkit-notebooks" / "00_start.ipynb").is_file()
