"""The pipelines that were written without sight of the diagnosis."""

import pytest
import unseen_pipelines as unseen

from tfrkit import tf

pytestmark = pytest.mark.slow

FINDINGS = {
    "aerial_tiles": "frozen_augmentation",
    "baseline_from_table": "scaled_twice",
    "binary_batches": "scrambled_images",
    "box_regression": "misaligned_target",
    "course_assignment": "small_shuffle_buffer",
    "cutmix_in_batch": "swapped_label_weights",
    "deeplab_multiclass": "blended_mask",
    "efficientnet_notebook": "scaled_twice",
    "loader_with_csv_labels": "misaligned_labels",
    "mobilenet_fine_tuning": "validation_scaling",
    "pad_crop_recipe": "cache_after_random",
    "photos_from_one_folder": "split_after_reshuffle",
    "simsiam_pairs": "identical_views",
    "unet_foreground": "misaligned_target",
    # Its author calls it sound, but it does shuffle across epochs, which is this rule's meaning.
    "tpu_starter": "repeat_before_shuffle",
}
QUESTIONS = {"pillow_generator": "wrapped_pixels", "cyclegan_two_domains": "misaligned_zip"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("unseen")
    unseen.make_data(made)
    return made


@pytest.mark.parametrize("make", [*unseen.MISTAKEN, *unseen.SOUND], ids=lambda x: x.__name__)
def test_only_its_own_mistake_is_found(diagnose, monkeypatch, folder, make):
    monkeypatch.setattr("tfrkit.bench.diagnosis._training", lambda *_: None)
    try:
        parts = make(folder)
        diagnosis = diagnose(parts.pop("train"), 30, **parts)
    finally:
        tf.random.set_seed(None)
    name, mistakes = make.__name__, diagnosis.findings.query("kind != 'speed'")
    assert set(mistakes["rule"]) == {FINDINGS.get(name)} - {None}, diagnosis
    if name in QUESTIONS:
        assert QUESTIONS[name] in set(diagnosis.questions["rule"]), diagnosis
    assert not diagnosis.notes, diagnosis
