"""Limits on memory. Control groups are emulated with the files that Linux would show."""

import platform
import re
import sys

import psutil
import pytest
from helpers import run_python

import tfrkit
from tfrkit._util import memory


def group(version, folder, limit, usage=4_500_000):
    """The files of a group, 1.5 MB of whose usage is cached files."""
    if version == 2:
        return {
            f"./{folder}/memory.max": f"{limit or 'max'}\n",
            f"./{folder}/memory.current": f"{usage}\n",
            f"./{folder}/memory.stat": "anon 3000000\nactive_file 1000000\ninactive_file 500000\n",
        }
    stat = "active_file 7\ntotal_active_file 0\ntotal_inactive_file 1500000\n"
    return {
        f"memory/{folder}/memory.limit_in_bytes": f"{limit or 9223372036854771712}\n",
        f"memory/{folder}/memory.usage_in_bytes": f"{usage}\n",
        f"memory/{folder}/memory.stat": stat,
    }


@pytest.fixture(params=[1, 2], ids="version {}".format)
def join(request, tmp_path, monkeypatch):
    """Puts the process in the group `own`. `limits` has the bytes, or None, for each group."""

    def write(own, limits):
        for folder, limit in limits.items():
            for name, text in group(request.param, folder, limit).items():
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(text)
        lines = {1: f"5:cpu,cpuacct:/other\n4:memory:{own}\n0::/\n", 2: f"0::{own}\n"}
        (tmp_path / "own").write_text(lines[request.param])

    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    return write


@pytest.mark.parametrize(
    "own, limits",
    [
        ("/", {"": 5_000_000}),
        ("/docker/1f", {"": 5_000_000}),
        ("/docker/1f/job", {"": 9_000_000, "job": 5_000_000}),
        ("/user.slice/run:1.scope", {"user.slice": None, "user.slice/run:1.scope": 5_000_000}),
        ("/slurm/job/step/task", {"slurm/job": 5_000_000, "slurm/job/step/task": None}),
        ("/slurm/job/step", {"slurm": 5_000_000, "slurm/job/step": 9_000_000}),
    ],
    ids=["container", "the host's names", "inside a container", "systemd", "Slurm", "the least"],
)
def test_a_cache_past_the_limit_of_any_group_above_is_refused(join, own, limits):
    join(own, limits)
    path = tfrkit.samples.path("mnist")
    with pytest.raises(tfrkit.Error, match=r"takes 3 MB, and 2 MB is free\.\s+Leave out cache"):
        tfrkit.load(path, cache=True)
    assert next(iter(tfrkit.load(path)))


@pytest.mark.parametrize("limits", [{}, {"": None, "job": None, "other": 5, "job/child": 5}])
def test_without_a_limit_of_its_own_the_machines_memory_counts(join, limits):
    join("/job", limits)
    assert memory.free_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.5)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize("kind, usage", [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_cache_past_a_ulimit_is_refused_and_a_smaller_one_works(kind, usage):
    program = f"""
        import resource, psutil, tfrkit
        path = tfrkit.samples.path("photos")
        list(tfrkit.load(path, cache=True))
        most = psutil.Process().memory_info().{usage} + 10**9
        resource.setrlimit(resource.{kind}, (most, resource.getrlimit(resource.{kind})[1]))
        try:
            next(iter(tfrkit.load(path, resize=(1000, 1000), batch_size=1, cache=True)))
        except tfrkit.Error as error:
            print(error)
        print(next(iter(tfrkit.load(path, resize=(8, 8), cache=True)))["image"].shape[1:])
    """
    done = run_python(program)
    assert done.returncode == 0, done.stderr
    (free,) = re.findall(r"and ([\d,]+) MB is free", done.stdout)
    assert 500 < int(free.replace(",", "")) <= 1100, done.stdout
    assert "pass a smaller resize" in done.stdout and done.stdout.endswith("(8, 8, 3)\n")


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is a setting of glibc")
def test_freed_memory_is_used_again_after_a_dataset_that_runs_python():
    program = """
        import resource, tfrkit
        list(tfrkit.load(tfrkit.samples.path("photos"), cache=True).as_dataset())
        def faults():
            bytearray(b"1") * 30_000_000
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        counts = [faults() for _ in range(12)]
        print(counts[-1] - counts[1])
    """
    done = run_python(program)
    assert int(done.stdout) < 1000, done.stderr  # Each array has 7,325 pages.
