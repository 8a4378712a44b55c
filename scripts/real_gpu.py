"""Measure on a real GPU what the emulated accelerator assumes. No reader runs here.

    KERAS_BACKEND=jax python scripts/real_gpu.py

It needs only NumPy, and Keras on TensorFlow, JAX or PyTorch. Its figures are the GPU's side alone,
never a reader's throughput on a GPU. Each step is a `train_on_batch` that is waited for, so its
time includes Keras's overhead, which matters for the small model.
"""

import argparse
import csv
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, sleep
from typing import Any

import keras  # type: ignore[import-untyped]
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "data_samples" / "real_gpu.csv"
COLUMNS = ["model", "measurement", "measured", "emulated", "unit", "card", "backend", "versions"]
HEADER = "| Model | Measurement (the GPU's side alone) | Measured | Emulated | Unit |"
BACKEND = keras.backend.backend()
# Keras can neither name a card nor wait for one. The library that it has imported can.
library: Any = sys.modules[BACKEND]


def gpu_name() -> str | None:
    """Return the model of the first GPU, or None if the backend sees none."""
    if BACKEND == "jax":
        device = library.devices()[0]
        return device.device_kind if device.platform == "gpu" else None
    if BACKEND == "torch":
        return library.cuda.get_device_name(0) if library.cuda.is_available() else None
    if library.config.list_logical_devices("GPU"):
        device = library.config.get_visible_devices("GPU")[0]
        return library.config.experimental.get_device_details(device).get("device_name", "GPU")
    return None


def wait_for(tensor: Any) -> None:
    """A GPU's work is only queued. A clock must not stop before it is done."""
    if BACKEND == "jax":
        tensor.block_until_ready()
    elif BACKEND == "tensorflow":
        library.test.experimental.sync_devices()
    elif tensor.is_cuda:
        library.cuda.synchronize()


def copied(array: np.ndarray) -> Any:
    """Return the array on the device, once it has arrived."""
    if BACKEND == "jax":
        tensor = library.device_put(array)
    elif BACKEND == "tensorflow":  # Converting alone would leave it on the host.
        tensor = library.identity(array)
    else:  # Given an array, Keras would first copy it on the host.
        tensor = keras.ops.convert_to_tensor(library.from_numpy(array))
    wait_for(tensor)
    return tensor


def small_model(shape: tuple[int, ...]) -> Any:
    """The model that `tfrkit.bench.feeding` trains."""
    keras.config.set_dtype_policy("float32")
    model = keras.Sequential([keras.Input(shape)])
    for filters in (16, 32):
        model.add(keras.layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu"))
    model.add(keras.layers.GlobalMaxPooling2D())
    model.add(keras.layers.Dense(10))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss)
    return model


def resnet_50(shape: tuple[int, ...]) -> Any:
    keras.config.set_dtype_policy("mixed_float16")
    model = keras.applications.ResNet50(weights=None, input_shape=shape, classifier_activation=None)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(0.01, momentum=0.9), loss)
    return model


MODELS = {
    "Small model": (small_model, (32, 32, 3)),
    "ResNet-50 in mixed precision": (resnet_50, (224, 224, 3)),
}


def stored_rates(path: Path, shape: tuple[int, ...]) -> dict[str, float]:
    """Return each reader's median examples per second, for images of this shape."""
    size = "×".join(map(str, shape))
    runs: dict[str, list[float]] = {}
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row.get("image_size") == size:
                runs.setdefault(row["reader"], []).append(float(row["examples_per_s"]))
    if not runs:
        sys.exit(f"{path} has no run with the image_size {size}. Add a benchmark of such images.")
    return {reader: median(rates) for reader, rates in runs.items()}


def seconds_each(action: Callable[[], object], seconds: float) -> float:
    """Return the mean time of a call."""
    for _ in range(2):  # These compile and allocate.
        action()
    start, calls = perf_counter(), 0
    while not calls or perf_counter() - start < seconds:
        action()
        calls += 1
    return (perf_counter() - start) / calls


def busy_share(
    step: Callable[[Any], None], copy: Callable[[], Any], interval: float, seconds: float
) -> float:
    """Return the share of the time spent in steps, when a batch reaches the host every `interval`.

    A batch is copied when the model asks for it, as with `feeding(prefetch=["host"])`. The copy
    counts as waiting. The emulation leaves it out.
    """
    start, steps, busy = perf_counter(), 0, 0.0
    while not steps or perf_counter() - start < seconds:
        batch = copy()
        before = perf_counter()
        step(batch)
        busy += perf_counter() - before
        steps += 1
        if (left := start + steps * interval - perf_counter()) > 0:
            sleep(left)
    return busy / (perf_counter() - start)


def measurements(
    model: Any, rates: dict[str, float], batch_size: int, seconds: float
) -> Iterator[tuple[str, str, str, str]]:
    """Yield the measurement, the measured value, the emulated value and the unit."""
    random = np.random.default_rng(0)
    pixels = random.integers(256, size=(batch_size, *model.input_shape[1:]), dtype="uint8")
    images = pixels.astype("float32") / 255
    labels = copied(random.integers(model.output_shape[-1], size=batch_size))
    weights = model.trainable_variables[0]

    def step(batch: Any) -> None:
        model.train_on_batch(batch, labels)
        wait_for(weights.value)

    speed = batch_size / seconds_each(partial(step, copied(images)), seconds)
    yield f"Training on a batch of {batch_size} on the device", f"{speed:.1f}", "", "examples/s"
    for array in (images, pixels):
        milliseconds = 1000 * seconds_each(partial(copied, array), seconds)
        yield f"Copying a batch of {batch_size} as {array.dtype}", f"{milliseconds:.3f}", "", "ms"
    for reader, rate in rates.items():
        share = busy_share(step, partial(copied, images), batch_size / rate, seconds)
        name = f"Busy share at the stored rate of {reader} ({rate:.0f} examples/s)"
        yield name, f"{100 * share:.1f}", f"{100 * min(1, rate / speed):.1f}", "%"


def markdown(rows: list[dict[str, str]]) -> str:
    """Return the rows of the CSV file as a table, under a caption."""
    caption = (
        "The GPU's side alone, not a reader's throughput on a GPU: no reader ran.\n"
        "Card: {card}. Keras backend: {backend}. Versions: {versions}.\n"
    )
    line = "| {model} | {measurement} | {measured} | {emulated} | {unit} |"
    lines = [line.format(**row) for row in rows]
    return "\n".join([caption.format(**rows[0]), HEADER, "|---|---|--:|--:|---|", *lines])


def checked_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--rates", type=Path, default=ROOT / "docs" / "reader_rates.csv", help="a saved benchmark")
    add("--out", type=Path, help="the CSV file to write (default: data_samples/real_gpu.csv)")
    add("--batch-size", type=int, default=256, help="for both models (default: 256)")
    add("--seconds", type=float, default=5, help="for each measurement (default: 5)")
    add("--trial-on-cpu", action="store_true", help="try the script without a GPU; needs --out")
    options = parser.parse_args(arguments)
    if BACKEND not in ("tensorflow", "jax", "torch"):
        parser.error(f"Set KERAS_BACKEND to tensorflow, jax or torch, not {BACKEND}.")
    if options.trial_on_cpu and options.out is None:
        parser.error("A trial on the CPU must not replace a GPU's figures. Pass --out FILE.")
    if not options.trial_on_cpu and gpu_name() is None:
        parser.error(
            f"Keras on {BACKEND} finds no GPU. Set KERAS_BACKEND to a backend that has one, "
            "or try the script with --trial-on-cpu --out FILE."
        )
    if options.batch_size < 1:
        parser.error("--batch-size must be 1 or more.")
    if not options.rates.is_file():
        parser.error(f"{options.rates} is not a file. Pass --rates, with a saved benchmark.")
    return options


def main(arguments: list[str] | None = None) -> None:
    options = checked_options(arguments)
    rates = {name: stored_rates(options.rates, shape) for name, (_, shape) in MODELS.items()}
    out = options.out or STORED
    out.parent.mkdir(parents=True, exist_ok=True)
    card = "CPU (a trial)" if options.trial_on_cpu else gpu_name()
    versions = ", ".join(f"{x.__name__} {x.__version__}" for x in (keras, library, np))
    versions += f", Python {platform.python_version()}"

    rows: list[dict[str, Any]] = []
    with keras.device("cpu") if options.trial_on_cpu else nullcontext():
        for name, (build, shape) in MODELS.items():
            print(f"Measuring on {card}: {name}", file=sys.stderr)
            for row in measurements(build(shape), rates[name], options.batch_size, options.seconds):
                rows.append(dict(zip(COLUMNS, [name, *row, card, BACKEND, versions], strict=True)))
    print(markdown(rows))
    with out.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
