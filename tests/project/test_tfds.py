"""Against datasets that the real TensorFlow Datasets builds. `make test-frameworks` installs it."""

import numpy as np
import pytest
from helpers import noise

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
