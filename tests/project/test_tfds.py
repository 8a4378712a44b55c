"""Against datasets that the real TensorFlow Datasets builds. `make test-frameworks` installs it."""

import numpy as np
import pytest
from helpers import joined, noise

import tfrkit
from tfrkit import bench

tfds = pytest.importorskip("tensorflow_datasets", reason="`make test-frameworks` runs this")
tfds.core.utils.gcs_utils._is_gcs_disabled = True  # It would look for the dataset online.
CLASSES = ["cat", "dog", "fox"]
SIZES = {"train": 300, "validation": 30, "test": 60}


def examples(split):
    for number in range(SIZES[split]):
        seed = 1000 * list(SIZES).index(split) + number
        yield number, {"image": noise(8, 8, 3, seed=seed), "label": number * 3 // SIZES[split]}


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    features = {
        "image": tfds.features.Image(shape=(8, 8, 3), dtype=np.uint8),
        "label": tfds.features.ClassLabel(names=CLASSES),
    }
    built = tfds.dataset_builders.store_as_tfds_dataset(
        name="animals",
        version="1.0.0",
        data_dir=tmp_path_factory.mktemp("tfds"),
        features=tfds.features.FeaturesDict(features),
        split_datasets={split: list(examples(split)) for split in SIZES},
        download_config=tfds.download.DownloadConfig(num_shards=3, try_download_gcs=False),
    )
    return tfds.builder_from_directory(built.data_dir)


@pytest.mark.parametrize("shuffle_files", [False, True])
def test_its_pipelines_get_no_correctness_finding(builder, shuffle_files):
    dataset = builder.as_dataset("train[:80%]", shuffle_files=shuffle_files)
    diagnosis = bench.diagnose(dataset.shuffle(100).batch(16), 10)
    assert set(diagnosis.findings["kind"]) <= {"speed"}, diagnosis
    assert diagnosis.stages["share"].notna().all(), diagnosis


def test_its_stages_are_one_row_and_a_split_of_them_gets_a_fix_that_works(builder):
    examples = builder.as_dataset("train", shuffle_files=True).shuffle(300)
    train, validation = examples.skip(60).batch(16), examples.take(60).batch(16)
    diagnosis = bench.diagnose(train, 10, validation=validation)
    assert diagnosis.stages["name"].tolist()[:2] == ["tfds.load", "shuffle(300)"]
    (finding,) = diagnosis.findings.query("kind != 'speed'").to_dict("records")
    assert finding["rule"] == "split_after_reshuffle", diagnosis

    def images_in(dataset):
        return {x["image"].tobytes() for x in dataset.unbatch().as_numpy_iterator()}

    fixed = {"load": lambda **arguments: builder.as_dataset("train", **arguments)}
    exec(diagnosis.corrected.replace("tfds.load(..., ", "load("), fixed)
    assert images_in(train) & images_in(validation)
    for _ in range(3):
        kept, held_out = images_in(fixed["train"]), images_in(fixed["validation"])
        assert (len(kept), len(held_out), len(kept | held_out)) == (240, 60, 300), diagnosis


def test_splits_and_class_names_come_from_its_files(builder):
    report = tfrkit.inspect(builder.data_dir)
    assert report.sound and not report.problems, report
    assert {name: split["records"] for name, split in report.splits.items()} == SIZES
    assert report.splits["test"]["counts"] == {"0": 20, "1": 20, "2": 20}
    assert list(report.labels["names"].values()) == list(report.layout.label.classes) == CLASSES
    with pytest.raises(tfrkit.Error, match='several splits, "test", "train", "validation"'):
        tfrkit.load(builder.data_dir)
    assert len(joined(tfrkit.load(builder.data_dir, split="validation"))["label"]) == 30


def test_each_kind_of_feature_is_read_as_tfds_reads_it(tmp_path):
    kinds, random = tfds.features, np.random.default_rng(0)
    features = {
        "image": kinds.Image(shape=(None, None, 3)),
        "depth": kinds.Image(shape=(8, 12, 1), dtype=np.float32),
        "parts": kinds.LabeledImage(labels=CLASSES),
        "bands": kinds.Tensor(shape=(8, 12, 5), dtype=np.float32),
        "scan": kinds.Tensor(shape=(8, 12, 1), dtype=np.float32, encoding="bytes"),
        "pose": kinds.Tensor(shape=(3,), dtype=np.float32, encoding="bytes"),
        "objects": kinds.Sequence(
            {"bbox": kinds.BBoxFeature(), "label": kinds.ClassLabel(names=CLASSES)}
        ),
    }

    def example(number):
        floats = {
            k: random.normal(size=x.shape).astype("f4")
            for k, x in features.items()
            if k not in ("image", "objects", "parts")
        }
        objects = [{"bbox": kinds.BBox(0.1, 0.2, 0.5, 0.9), "label": 2}] * 2
        pictures = {"image": noise(8, 12, 3, seed=number), "parts": noise(8, 12, 1) % 3}
        return number, {"objects": objects, **pictures, **floats}

    built = tfds.dataset_builders.store_as_tfds_dataset(
        name="scenes",
        version="1.0.0",
        data_dir=tmp_path,
        features=kinds.FeaturesDict(features),
        split_datasets={"train": list(map(example, range(4)))},
    )
    theirs, ours = (
        next(iter(built.as_dataset("train").batch(4))),
        joined(tfrkit.load(built.data_dir)),
    )
    for name in ("depth", "bands", "scan", "pose"):
        np.testing.assert_array_equal(ours[name], theirs[name])
    np.testing.assert_array_equal(ours["mask"], theirs["parts"])
    np.testing.assert_array_equal(ours["boxes"][:, :2], theirs["objects"]["bbox"])
    report = tfrkit.inspect(built.data_dir)
    classes = report.annotations["box_classes"]["objects/label"]
    assert classes["counts"] == {"2": 8} and classes["names"]["2"] == "fox" and not report.problems
