"""The lessons, the manual and the kit's steps, as a machine with a GPU would run them."""

import re
import shutil
from functools import partial

import keras
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pytest
from helpers import PAGES, noise, picture_file
from rehearsal import COMPILED, GPU, SCRIPT, registered, rehearse

import tfrkit
from tfrkit import augment, bench, samples, tf
from tfrkit._util import shipped
from tfrkit.layouts import Boxes, Layout, Mask, Raw, Scalar, Values
from tfrkit.tools.workshop.lessons import exercise_mark

pytestmark = [
    pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build has no GPU kernels"),
    pytest.mark.filterwarnings("ignore:Your input ran out of data"),
]
SHORTER = {
    r"\bseconds=0\.\d+": "seconds=0.01",
    r"\brepeats=\d+": "repeats=1",
    r"\bmegabytes=\d+": "megabytes=1",
    r"\[920, 1786, .*\]": "[40_000]",
    r"\.take\((240|800)\)": ".take(2)",
    r"step % \d+ == 0": "True",
}
# These run on the CPU whatever the machine has, and take most of a lesson's time.
ON_THE_CPU = re.compile(r"^ +%|widgets\.|\bsweep\(|^def watch\(", re.MULTILINE)


def run(sources, name):
    variables = {"__name__": SCRIPT}
    with rehearse() as rehearsal:
        for source in sources:
            for pattern, shorter in SHORTER.items():
                source = re.sub(pattern, shorter, source)
            if magic := re.match(r'%%writefile "\{(\w+)\}"\n', source):
                source = f"{magic[1]}.write_text({source[magic.end() :]!r})"
            exec(compile(source, name, "exec"), variables)
    plt.close("all")
    if any(re.search(r"keras\.(Model|Sequential)\(", source) for source in sources):
        assert rehearsal.trained and all(model.jit_compile for model in rehearsal.trained)
        assert {("MatMul", COMPILED), ("Conv2D", COMPILED)} & rehearsal.checked


@pytest.mark.parametrize("path", shipped.lessons()[1:], ids=lambda path: path.stem)
def test_a_lesson_would_run_on_a_gpu(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [x for x in nbformat.read(path, 4).cells if x.cell_type == "code"]
    sources = [x.source for x in cells if not exercise_mark(x) and not ON_THE_CPU.search(x.source)]
    run(sources, path.name)


def examples(page):
    return re.findall(r"```py(?:thon)?\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [x for x in PAGES if "keras" in "".join(examples(x))], ids=lambda page: page.name
)
def test_a_page_of_the_manual_would_run_on_a_gpu(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(10):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(picture_file(noise(70, 90, 3, seed=number), "jpeg"))
    # A competition's folder, with the same images.
    for split in ("train", "test"):
        shutil.copytree(tmp_path / "photos", tmp_path / "data" / split)
    (tmp_path / "data" / "train.csv").write_text("".join(f"{n},{n % 2}\n" for n in range(10)))
    for folder in ("train/images", "test"):  # And one of masks.
        shutil.copytree(tmp_path / "photos" / "a", tmp_path / "scans" / folder)
    (masks := tmp_path / "scans" / "train" / "masks").mkdir()
    for number in range(0, 10, 2):
        (masks / f"{number}.png").write_bytes(picture_file(noise(70, 90) % 2))
    run(examples(page), page.name)


STEPS = {
    "scaling alone": None,
    "flip_rotate": augment.flip_rotate,
    "crop": partial(augment.crop, size=(4, 4)),
    "color_jitter": augment.color_jitter,
    "normalize": partial(augment.normalize, mean=0.5, std=0.2),
    "mixup": augment.chain(partial(augment.one_hot, classes=2), augment.mixup),
}


def test_every_built_in_step_is_rehearsed():
    assert set(augment.__all__) - set(STEPS) == {"chain", "one_hot"}  # Those two are in "mixup".


@pytest.mark.parametrize("sides", [(8, 8), ("height", "width")], ids=["compiled", "any size"])
@pytest.mark.parametrize("transfer", ["float32", "uint8"])
@pytest.mark.parametrize("step", STEPS)
def test_what_load_places_on_a_device_has_gpu_kernels(tmp_path, step, transfer, sides):
    pictures = [Raw("image", (*sides, 3)), Mask("mask", (*sides, 1))]
    others = [Boxes("boxes", 2), Values("box_labels", 2, "int64", pad=-1), Scalar("label", "int64")]
    layout = Layout([*pictures, *others, Scalar("name", "string")])
    example = {"image": noise(8, 8, 3), "mask": noise(8, 8, 1), "label": 1, "name": "a"}
    example |= {"boxes": [(0, 0, 1, 1)], "box_labels": [1]}
    files = tfrkit.write(tmp_path / "a", layout, [example] * 4)
    if step == "mixup":  # It refuses masks and boxes.
        layout = Layout([x for x in layout.features if x.name in ("image", "label", "name")])
    options = {"device": "CPU:1", "transfer": transfer, "threads": 1, "augment": STEPS[step]}
    with rehearse() as rehearsal:
        list(tfrkit.load(files, layout, **options))
    assert ("Identity", GPU) in rehearsal.checked
    if STEPS[step] and sides == (8, 8):
        assert COMPILED in {device for _, device in rehearsal.checked}


def test_the_model_that_feeding_trains_has_gpu_kernels():
    with rehearse() as rehearsal:
        bench.feeding(samples.path("photos"), devices=["CPU:1"], seconds=0.01)
    assert ("Conv2DBackpropFilter", GPU) in rehearsal.checked


def test_the_rehearsal_stops_a_model_that_xla_cannot_compile():
    model = keras.Sequential([keras.layers.Resizing(8, 8, "bicubic"), keras.layers.Dense(3)])
    with pytest.raises(tf.errors.InvalidArgumentError, match="ResizeBicubic"), rehearse():
        model.compile("sgd", "mse")
        model.fit(np.zeros((2, 4, 4, 3)), np.zeros((2, 8, 8, 3)), verbose=0)


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
def test_the_rehearsal_names_an_op_without_a_gpu_kernel(wrap):
    enlarge = wrap(partial(tf.image.resize, size=(8, 8), method="bicubic"))
    assert {kernel.device_type for kernel in registered("ResizeBicubic")} == {"CPU"}
    with pytest.raises(AssertionError, match="ResizeBicubic"), rehearse(), tf.device("CPU:1"):
        enlarge(tf.zeros([1, 4, 4, 3]))
