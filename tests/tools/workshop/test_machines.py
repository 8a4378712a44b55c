"""Other processors, systems and drivers, as far as this machine can pretend to be them."""

import os
import platform
import shlex
import shutil
import subprocess
import sys

import nbformat
import pytest
from helpers import ROOT, fresh_environment, noise, picture_file, run_python, write_records

import tfrkit
from tfrkit._load import devices
from tfrkit._util import environment, shipped
from tfrkit.tools.workshop import doctor, tensorflow_check

pytestmark = pytest.mark.slow

NO_GPU = pytest.mark.skipif(not devices.why_no_gpu(), reason="there is a GPU")


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_the_kit_is_silent_with_onednn_on_or_off_and_records_which(onednn, tmp_path):
    program = """
        import platform, warnings, numpy, tfrkit
        from tfrkit import augment, layouts, tf

        warnings.filterwarnings("ignore", "The machine was busy")
        augment.flip_rotate({"image": tf.zeros([2, 4, 4, 3])}, tf.constant([0, 0]))
        for dtype in ("uint8", "int32", "float16"):
            layout = layouts.Layout([layouts.Raw("x", (4, 4, 3), dtype=dtype, channels_first=True)])
            tfrkit.write("x", layout, [{"x": numpy.zeros((4, 4, 3), dtype)}] * 4)
            for reader in ("queue", "tf_data", "batch_first", "indexed"):
                list(tfrkit.load("x", layout, reader=reader, augment=augment.flip_rotate))

        platform.system = lambda: "Windows"  # Where asking for GPUs by name prints a warning.
        # TensorFlow 2.21 prints it at the first look of any kind, which tfrkit hides.
        tf.get_logger().disabled = True
        tf.config.list_physical_devices()
        tf.get_logger().disabled = False
        table = tfrkit.benchmark("x", layout, readers=["indexed"], repeats=1, seconds=0.01)
        print(table["onednn"].iloc[0])
    """
    done = run_python(program, cwd=tmp_path, TF_ENABLE_ONEDNN_OPTS=onednn)
    assert done.stderr == ""
    if platform.machine() in ("x86_64", "AMD64") and sys.platform != "darwin":
        assert done.stdout.strip() == str(onednn == "1")


DRIVER = r"""
#include <cstdio>
#include <cstdlib>
extern "C" int cuInit(unsigned) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  printf("CUDA started with %s\n", visible ? visible : "every GPU");
  fflush(stdout);
  return 100;  // CUDA_ERROR_NO_DEVICE
}
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="it builds a mock of NVIDIA's driver")
@pytest.mark.skipif(not tfrkit.tf.test.is_built_with_cuda(), reason="this TensorFlow has no CUDA")
def test_gpus_can_be_chosen_after_the_import_and_the_first_look_is_quiet(tmp_path):
    build = ["g++", "-shared", "-fPIC", "-x", "c++", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    program = """
        import os
        from tfrkit import *

        os.environ["CUDA_VISIBLE_DEVICES"] = "3"
        tf.config.list_physical_devices()
        next(iter(load(samples.path("mnist"))))
    """
    done = run_python(program, LD_LIBRARY_PATH=str(tmp_path))
    assert (done.stdout, done.stderr) == ("CUDA started with 3\n", "")


def test_threads_that_start_tensorflow_at_once_leave_standard_error_working():
    program = """
        import os, tfrkit
        from concurrent.futures import ThreadPoolExecutor

        load, path = tfrkit.load, tfrkit.samples.path("mnist")
        list(ThreadPoolExecutor(8).map(lambda _: load(path, "mnist"), range(8)))
        os.write(2, b"still here")
    """
    assert run_python(program).stderr == "still here"


def test_the_onednn_setting_reaches_a_lessons_kernel(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "1")
    assert fresh_environment()["TF_ENABLE_ONEDNN_OPTS"] == "1"


def test_every_lesson_starts_with_the_same_cell_for_installing_the_wheel():
    (source,) = {nbformat.read(path, 4).cells[1].source for path in shipped.lessons()}
    assert "%pip install" in source


def test_generated_code_is_ascii_whatever_the_names(tmp_path):
    sizes = [(4, 6), (6, 4)]
    records = [{"größe/画像": picture_file(noise(*size, 3)), "é": 1} for size in sizes]
    path = write_records(tmp_path / "фото.tfrecords", records)
    code = tfrkit.inspect(path).code()
    assert code.isascii()
    exec(code, names := {})
    assert names["FILES"] == [str(path)] and set(names["FEATURES"]) == {"größe/画像", "é"}


@pytest.fixture
def nvidia_driver(tmp_path, monkeypatch):
    """A folder on the path whose `nvidia-smi` lists one GPU."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A mock (UUID: GPU-0)'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("target", ["lab", "bench"])
def test_make_installs_cuda_where_there_is_a_gpu_and_says_how_large_it_is(target, nvidia_driver):
    def commands(*settings):
        words = ["make", "--dry-run", "--always-make", target, *settings]
        clean = {"PATH": os.environ["PATH"]}
        return subprocess.check_output(words, cwd=ROOT, env=clean, text=True, timeout=60)

    planned = commands()
    steps = [environment.CUDA_SIZE, '".[gpu]"', "tfrkit doctor", f"tfrkit {target}"]
    assert sorted(steps, key=planned.index) == steps
    assert "[gpu]" not in commands("GPU=0")


@NO_GPU
@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a TensorFlow for CUDA")
def test_with_a_driver_but_no_cuda_the_advice_names_the_running_python(nvidia_driver):
    with pytest.raises(tfrkit.Error, match=r"3\.5 GB") as caught:
        tfrkit.load(tfrkit.samples.path("mnist"), device="GPU")
    command = str(caught.value).partition("run: ")[2]
    python, *words = shlex.split(command)
    assert os.path.expanduser(python) == sys.executable
    assert words[:3] == ["-m", "pip", "install"] and words[3].startswith("tensorflow[and-cuda]")
    assert f"Run: {command}" in doctor.line(list(tensorflow_check.check_tensorflow())[-1])
    assert os.sep not in devices.gpu_note()  # It goes into results files.


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_advice_for_a_python_in_the_home_folder_runs_without_naming_the_user(tmp_path, monkeypatch):
    (python := tmp_path / "my env" / "python").parent.mkdir()
    python.symlink_to(shutil.which("echo"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(python))
    command = environment.python_command("a[b]>=1")
    assert tmp_path.name not in command
    assert subprocess.check_output(command, shell=True, text=True) == "a[b]>=1\n"


@NO_GPU
@pytest.mark.parametrize(
    "system, machine, said",
    [("linux", "aarch64", "for aarch64"), ("darwin", "arm64", "macOS"), ("win32", "AMD64", "WSL2")],
)
def test_the_reason_for_no_gpu_is_true_of_the_platform(system, machine, said, monkeypatch):
    monkeypatch.setattr(devices.tf.test, "is_built_with_cuda", lambda: False)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(sys, "platform", system)
    assert said in devices.why_no_gpu() and "Linux" not in devices.why_no_gpu()


@pytest.mark.parametrize(
    "log, said",
    [
        ("F0000 failed to create context: CUDA_ERROR_OUT_OF_MEMORY: out of memory", "is full"),
        ("CUDNN_STATUS_ALLOC_FAILED\nUnimplementedError: DNN library is not found.", "is full"),
        ("FailedPreconditionError: DNN library initialization failed.", "tensorflow[and-cuda]"),
        ("libdevice not found\nUnknownError: JIT compilation failed.", "tensorflow[and-cuda]"),
        ("InternalError: CUDA driver version is insufficient for CUDA runtime", "too old"),
        ("InternalError: no kernel image is available for execution", "no kernels"),
    ],
)
def test_the_doctor_names_the_cause_of_a_failed_convolution(log, said, nvidia_driver, monkeypatch):
    monkeypatch.setattr(tensorflow_check, "_PIPELINE_PROBE", 'print(\'["2.22", 10, "", false]\')')
    monkeypatch.setattr(tensorflow_check, "_CONVOLUTION_PROBE", f"raise SystemExit({log!r})")
    tensorflow, gpu = tensorflow_check.check_tensorflow()
    assert (tensorflow.state, gpu.state) == ("ok", "FAIL")
    assert said in doctor.line(gpu) and log.splitlines()[-1] in gpu.cure


def test_the_doctors_program_for_a_gpu_runs_without_one_too():
    done = run_python(tensorflow_check._CONVOLUTION_PROBE)
    assert done.returncode == 0, done.stderr


def test_widgets_that_jupyterlab_cannot_draw_are_a_note_with_a_cure(monkeypatch):
    versions = {"ipywidgets": "7.7.1", "jupyterlab_widgets": "3.0.17"}
    monkeypatch.setattr(environment.metadata, "version", versions.get)
    (finding,) = doctor._widgets()
    assert finding.state == "note" and "ipywidgets>=8" in finding.cure


def test_a_child_process_starts_tensorflow_as_quietly_as_its_parent(tmp_path):
    path = write_records(tmp_path / "x", [{"image": bytes(6), "label": 1.0}])
    program = "import sys, tfrkit; list(tfrkit.load(sys.argv[1], 'labelled(2, 3, 1)'))"
    done = run_python(program, path, TF_CPP_MIN_LOG_LEVEL="2")  # As inherited.
    assert (done.returncode, done.stderr) == (0, "")
