"""A container's memory limit, emulated with the files that Linux would show."""

import platform

import psutil
import pytest
from helpers import run_python

import tfrkit
from tfrkit._util import memory

LIMITED = {
    "version 2": {
        "memory.max": "5000000\n",
        "memory.current": "4500000\n",
        "memory.stat": "anon 3000000\nactive_file 1000000\ninactive_file 500000\n",
    },
    "version 1": {
        "memory/memory.limit_in_bytes": "5000000\n",
        "memory/memory.usage_in_bytes": "4500000\n",
        "memory/memory.stat": "active_file 7\ntotal_active_file 0\ntotal_inactive_file 1500000\n",
    },
}


@pytest.fixture
def show(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(memory, "CGROUP", tmp_path)
    return write


@pytest.mark.parametrize("version", LIMITED)
def test_a_cache_past_the_limit_is_refused(show, version):
    show(LIMITED[version])
    with pytest.raises(tfrkit.Error, match="takes 3 MB, and 2 MB is free"):
        tfrkit.load(tfrkit.samples.path("mnist"), cache=True)


@pytest.mark.parametrize("files", [{}, LIMITED["version 2"] | {"memory.max": "max\n"}])
def test_without_a_limit_the_machines_memory_counts(show, files):
    show(files)
    assert memory.free_memory() == pytest.approx(psutil.virtual_memory().available, rel=0.5)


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
