"""However a command ends, what the user had is still there, and no draft is left."""

import errno
import io
import os
import shutil
import signal
import sys

import pytest
from helpers import (
    ROOT,
    TINY,
    examples,
    labels,
    noise,
    numbered,
    picture_file,
    run_python,
    snapshot,
    write_records,
)
from PIL import Image

import tfrkit
from tfrkit import bench, views
from tfrkit.bench import throughput
from tfrkit.tools import cli
from tfrkit.tools.cli import bench_report

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def records(tmp_path):
    return str(write_records(tmp_path / "records", numbered(20)))


@pytest.fixture
def out(tmp_path):
    """A folder with the results of an earlier run."""
    (folder := tmp_path / "out").mkdir()
    names = "results.csv throughput.md throughput.png shown.png pass_rates.png speed_ups.png"
    for name in names.split():
        (folder / name).write_text(f"the earlier {name}")
    return folder


@pytest.fixture
def bench_words(records, out, monkeypatch):
    monkeypatch.setattr(bench_report, "QUICK", {"repeats": 2, "seconds": 0.01})
    words = ["bench", records, "--layout", "2x3x1", "--quick", "--device", "CPU"]
    return [*words, "--out", str(out)]


def fill_the_disk(monkeypatch, after):
    """Every file after the first `after` finds the disk full."""
    fsync, calls = os.fsync, []

    def fsync_or_fail(descriptor):
        calls.append(descriptor)
        if len(calls) > after:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fsync_or_fail)


@pytest.mark.parametrize("command, room", [("show", 0), ("merge", 1), ("bench", 2)])
def test_a_full_disk_leaves_every_earlier_file(
    command, room, records, out, bench_words, monkeypatch, capsys
):
    words = {
        "show": ["show", records, "--layout", "2x3x1", "-o", str(out / "shown.png")],
        "merge": ["merge", str(ROOT / "tests" / "stored" / "export_v1"), "--out", str(out)],
        "bench": bench_words,
    }
    before = snapshot(out)
    fill_the_disk(monkeypatch, after=room)
    assert cli.main(words[command]) == 1
    assert "No space left" in capsys.readouterr().err and snapshot(out) == before


def test_a_full_disk_leaves_no_cut_notebook_for_the_next_start_to_keep(tmp_path, monkeypatch):
    fill_the_disk(monkeypatch, after=1)
    assert cli.main(["lab", str(tmp_path)]) == 1
    assert list(snapshot(tmp_path)) == ["00_start.ipynb"]


@pytest.mark.slow
@posix_only
def test_a_write_that_the_system_cuts_short_leaves_the_earlier_figure(out):
    program = """
        import resource, sys, numpy, tfrkit
        figure = tfrkit.views.compare({"noise": numpy.random.rand(6, 64, 64, 3)})
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        figure.savefig(sys.argv[1])
    """
    before = snapshot(out)
    done = run_python(program, out / "shown.png")
    assert "shown.png: cannot be written" in done.stderr and snapshot(out) == before


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_redirected_to_a_full_disk_is_one_line_and_status_1(records):
    program = """
        import os, sys, tfrkit.tools.cli
        os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
        sys.exit(tfrkit.tools.cli.main(["inspect", sys.argv[1]]))
    """
    done = run_python(program, records)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "No space left" in line


def test_savefig_takes_what_matplotlibs_takes(tmp_path):
    figure = views.compare({"noise": noise(1, 4, 4, 3) / 255})
    figure.savefig(tmp_path / "plain", dpi=50)
    figure.savefig(str(tmp_path / "a.PDF"))
    figure.savefig(tmp_path / "b.png", format="svg")
    figure.savefig(file := io.BytesIO(), dpi=50)
    files = snapshot(tmp_path)
    assert files["plain.png"] == file.getvalue() and Image.open(file).format == "PNG"
    assert files["a.PDF"].startswith(b"%PDF") and b"<svg" in files["b.png"]


@pytest.mark.parametrize("fault, status", [(KeyboardInterrupt, 130), (tfrkit.Error("Broken"), 1)])
def test_an_unfinished_benchmark_is_saved_beside_the_earlier_one(
    fault, status, bench_words, out, monkeypatch
):
    def stop(*arguments, **options):
        raise fault

    monkeypatch.setattr(bench, "feeding", stop)
    before = snapshot(out)
    for number in (1, 2):
        assert cli.main([*bench_words, "--feed"]) == status
        assert len(bench.load_results(out / f"results-partial-{number}.csv")) == 8
    assert snapshot(out).items() >= before.items() and len(snapshot(out)) == len(before) + 6


def test_ctrl_c_in_the_middle_of_a_benchmark_replaces_nothing(bench_words, out, monkeypatch):
    time_run, runs = throughput.time_run, []

    def five_runs(*arguments):
        if len(runs) == 5:
            raise KeyboardInterrupt
        runs.append(time_run(*arguments))
        return runs[-1]

    monkeypatch.setattr(throughput, "time_run", five_runs)
    before = snapshot(out)
    assert cli.main(bench_words) == 130
    assert snapshot(out).items() >= before.items()
    assert len(bench.load_results(out / "results-partial-1.csv")) == 5

    shutil.rmtree(out)
    runs.clear()
    assert cli.main(bench_words) == 130  # With nothing to protect, the names are the usual ones.
    assert set(snapshot(out)) == {"results.csv", "throughput.md", "throughput.png"}


def test_a_finished_benchmark_replaces_the_earlier_one(bench_words, out):
    names = set(snapshot(out))
    assert cli.main(bench_words) == 0
    assert set(snapshot(out)) == names and len(bench.load_results(out / "results.csv")) == 8


@pytest.mark.parametrize(
    "command, shards, taken",
    [
        ("repair", 1, "new"),
        ("convert", 1, "new"),
        ("convert", 1, "new-00000-of-00002"),
        ("convert", 2, "new"),
        ("convert", 2, "new-00001-of-00002"),
    ],
)
def test_a_file_that_appears_meanwhile_is_never_replaced(
    command, shards, taken, records, tmp_path, monkeypatch
):
    (photos := tmp_path / "photos").mkdir()
    (out := tmp_path / "out").mkdir()
    for name in "ab":
        (photos / f"{name}.png").write_bytes(picture_file(noise(4, 4, 3)))
    monkeypatch.setattr(os, "fsync", lambda _: (out / taken).write_text("theirs"))
    with pytest.raises(tfrkit.Error, match=f"{taken}: this file exists"):
        if command == "repair":
            tfrkit.repair(records, out / "new")
        else:
            tfrkit.convert(photos, out / "new", kind="domain", shards=shards)
    assert snapshot(out) == {taken: b"theirs"}


@pytest.mark.parametrize("failing_rename", range(5))
def test_a_rename_that_fails_brings_all_the_old_shards_back(failing_rename, tmp_path, monkeypatch):
    tfrkit.write(tmp_path / "x", TINY, examples(2), shards=2)
    before, replace, calls = snapshot(tmp_path), os.replace, []

    def replace_or_fail(source, target):
        calls.append(source)
        if len(calls) == failing_rename + 1:
            error = PermissionError(errno.EACCES, "Access is denied")
            error.winerror = 5
            raise error
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(tfrkit.Error, match=r"Windows cannot replace.*memory-mapped"):
        tfrkit.write(tmp_path / "x", TINY, examples(6), shards=3)
    assert snapshot(tmp_path) == before


WRITE_UNTIL_TERMINATED = """
    import os, signal, sys, numpy, tfrkit
    {prepare}

    def examples():
        for number in range(100):
            if number == 50:
                assert any(name.endswith(".part") for name in os.listdir())
                os.kill(os.getpid(), signal.SIGTERM)
            yield {{"image": numpy.zeros((2, 3, 1), "uint8"), "label": number}}

    tfrkit.write("x", tfrkit.layouts.labelled(2, 3, 1), examples(), shards=int(sys.argv[1]))
"""


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("shards", [1, 3])
def test_sigterm_removes_the_draft_and_still_ends_the_program(shards, tmp_path):
    tfrkit.write(tmp_path / "x", TINY, examples(2))
    before = snapshot(tmp_path)
    done = run_python(WRITE_UNTIL_TERMINATED.format(prepare=""), shards, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, "")
    assert snapshot(tmp_path) == before and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL


@pytest.mark.slow
@posix_only
def test_a_programs_own_sigterm_handler_is_left_alone(tmp_path):
    prepare = "signal.signal(signal.SIGTERM, lambda *_: print('mine'))"
    done = run_python(WRITE_UNTIL_TERMINATED.format(prepare=prepare), 1, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "mine\n")
    assert labels(tfrkit.load(tmp_path / "x", TINY)) == list(range(100))


@pytest.mark.slow
@posix_only
def test_sigterm_ends_a_command_with_status_143_and_no_draft(records, out):
    program = """
        import os, signal, sys, tfrkit.tools.cli
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
        sys.exit(tfrkit.tools.cli.main(["repair", sys.argv[1], "-o", "new"]))
    """
    before = snapshot(out)
    done = run_python(program, records, cwd=out)
    assert (done.returncode, done.stderr) == (143, "tfrkit: terminated\n")
    assert snapshot(out) == before
