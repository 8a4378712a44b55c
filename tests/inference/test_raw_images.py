"""Raw pixels, read without a layout, are exact or refused with the true reading on offer."""

import functools
import os

import numpy as np
import pytest
from helpers import joined, noise, photo, read_records, reference, write_records
from PIL import Image

import tfrkit
from tfrkit import samples

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*delivered as they are")
CASES = int(os.environ.get("TFRKIT_TEST_CASES", 150))
TYPES = {  # How a byte is stored in each, and the stored number that is delivered as 1.
    "uint8": (lambda x: x, 255),
    "uint16": (lambda x: x.astype("uint16") * 16 + noise(*x.shape) % 16, 65535),
    "int16": (lambda x: x.astype("int16") * 8 - 1000, 1),
    "float32": (lambda x: x / np.float32(255), 1),
    "float64": (lambda x: x / 255, 1),
}
NAMED_LENGTHS = [784, 3072, 8192, 12288]


@functools.cache
def photos():
    return [Image.fromarray(photo(96, 96, number)) for number in range(12)]


def cut(random, height, width, channels):
    """A part of a real photo. A second channel beside grey, or a fourth, is made of its colours."""
    whole = photos()[random.integers(len(photos()))]
    scale = min(random.uniform(0.7, 1) * whole.width / max(height, width), 1.5)
    left, top = (random.uniform(0, max(whole.width - scale * x, 0)) for x in (width, height))
    box = left, top, left + scale * width, top + scale * height
    pixels = np.asarray(whole.resize((width, height), box=box))
    return np.dstack([pixels, 255 - pixels[..., 1] // 2])[..., :channels]


def draw_shape(random, dtype):
    """Half of the shapes have the length of a named layout."""
    channels = int(random.choice([1, 1, 3, 3, 3, 2, 4]))
    area, rest = divmod(int(random.choice(NAMED_LENGTHS)), channels * np.dtype(dtype).itemsize)
    heights = [x for x in range(12, area // 12 + 1) if not area % x and 1 / 4 <= x * x / area <= 4]
    if heights and not rest and random.random() < 0.6:
        height = int(random.choice(heights))
        return height, area // height, channels
    return *map(int, random.integers(20, 80, 2)), channels


def assert_exact_or_offered(path, expected):
    def is_exact(layout):
        found = joined(tfrkit.load(path, layout, reader="indexed").as_numpy())["image"]
        return found.shape == expected.shape and np.allclose(found, expected, atol=1e-5)

    report = tfrkit.inspect(path)
    if report.layout:
        assert is_exact(None), report.layout
        return
    with pytest.raises(tfrkit.Error, match="These guesses fit") as caught:
        tfrkit.load(path)
    assert all(candidate in str(caught.value) for candidate in report.candidates)
    assert any(map(is_exact, report.candidates)), report.candidates


@pytest.mark.parametrize("seed", range(CASES))
def test_raw_images_load_exactly_or_are_refused_with_the_true_reading(tmp_path, seed):
    random = np.random.default_rng(seed)
    dtype = str(random.choice([*TYPES, "uint8", "uint8", "uint8"]))
    store, white = TYPES[dtype]
    height, width, channels = draw_shape(random, dtype)
    images = [store(cut(random, height, width, channels)) for _ in range(random.integers(3, 12))]
    stated = [{}, {}, {"height": height, "width": width}, {"height": width, "width": height}]
    keys = stated[random.integers(4)]
    if keys and random.random() < 0.5:
        keys |= {"depth": channels, "dtype": dtype.encode()}
    axes = (2, 0, 1) if random.random() < 0.4 else (0, 1, 2)
    has_label = len(images[0].tobytes()) != 12288  # Triplets have none.
    records = [
        {"image": x.transpose(axes).tobytes(), **keys} | ({"label": n % 2.0} if has_label else {})
        for n, x in enumerate(images)
    ]
    print(height, width, channels, dtype, axes, keys)
    assert_exact_or_offered(write_records(tmp_path / "a", records), np.array(images) / white)


@pytest.mark.parametrize(
    "store, white, label",
    [
        (lambda n: photo(64, 64, n)[..., :1].astype("uint16") * 257, 65535, 1.0),
        (lambda n: photo(64, 64, n)[..., :1].astype("uint16") * 251, 65535, 0.0),
        (lambda n: photo(64, 64, n)[..., :1].astype("uint16"), 65535, 0.0),
        (lambda n: photo(48, 64, n)[..., :1], 255, 0.0),
        (lambda n: photo(32, 96, n)[..., :1], 255, 0.0),
        (lambda n: photo(64, 64, n), 255, None),
        (lambda n: photo(64, 32, n).astype("int16") * 8 - 1000, 1, None),
        (lambda n: np.dstack([photo(64, 64, n + 3 * x)[..., x] for x in range(3)]), 255, None),
    ],
    ids=range(8),
)
def test_bytes_that_only_have_the_length_of_a_named_layout_are_refused(
    tmp_path, store, white, label
):
    images = np.array([store(n) for n in range(6)])
    others = {} if label is None else {"label": label}
    path = write_records(tmp_path / "a", [{"image": x.tobytes()} | others for x in images])
    assert_exact_or_offered(path, images / white)
    named = tfrkit.inspect(path).candidates[-1]
    assert tfrkit.load(path, named).layout.name == named


@pytest.mark.parametrize("name", sorted(set(samples.NAMES) - {"super_resolution", "large_photos"}))
@pytest.mark.parametrize("start", [0, 5, 10])
def test_a_copy_of_a_sample_is_borne_out_by_its_pixels(tmp_path, name, start):
    path = write_records(tmp_path / "a", read_records(samples.path(name))[start : start + 12])
    assert tfrkit.inspect(path).layout == samples.layout(name)


@pytest.mark.parametrize("fill", [noise, np.zeros])
@pytest.mark.parametrize("name", ["mnist", "cifar10", "patch_pairs", "triplets"])
def test_pixels_that_favour_no_reading_keep_the_named_layout(tmp_path, name, fill):
    (image,) = getattr(tfrkit.layouts, name)().pictures
    record = {"image": fill(np.prod(image.shape), dtype="uint8").tobytes()}
    record |= {} if name == "triplets" else {"label": 3.0}
    assert tfrkit.load(write_records(tmp_path / "a", [record])).layout.name == name


def test_real_triplets_and_grey_photos_in_three_channels_load_without_a_word(tmp_path):
    assert tfrkit.load(reference("triplets")[0]).layout.name == "triplets"
    grey = [photo(32, 32, n)[..., :1].repeat(3, 2).tobytes() for n in range(6)]
    path = write_records(tmp_path / "a", [{"image": x, "label": 0.0} for x in grey])
    assert tfrkit.load(path).layout.name == "cifar10"


@pytest.mark.parametrize("sides, axes", [((40, 60), (2, 0, 1)), ((60, 40), (0, 1, 2))])
def test_composites_are_checked_too_and_both_images_are_mended(tmp_path, sides, axes):
    images = {"image/encoded_cp": photo(40, 60), "image/encoded_bg": photo(40, 60, 1)}
    record = {key: x.transpose(axes).tobytes() for key, x in images.items()}
    path = write_records(
        tmp_path / "a", [record | {"image/height": sides[0], "image/width": sides[1]}]
    )
    with pytest.raises(tfrkit.Error, match="fit better"):
        tfrkit.load(path)
    found = joined(tfrkit.load(path, tfrkit.inspect(path).candidates[0]))
    for key, pixels in images.items():
        np.testing.assert_allclose(found[key][0], pixels / 255, atol=1e-6)


@pytest.mark.parametrize("bands", [2, 4, 13])
def test_a_tensor_with_its_channels_first_is_turned_round(tmp_path, bands):
    pixels = noise(bands, 30, 40)
    record = {"image": tfrkit.tf.io.serialize_tensor(pixels).numpy()}
    found = joined(tfrkit.load(write_records(tmp_path / "a", [record])))["image"][0]
    np.testing.assert_allclose(found, pixels.transpose(1, 2, 0) / 255, atol=1e-6)
