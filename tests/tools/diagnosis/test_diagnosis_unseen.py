"""The pipelines that were written without sight of the diagnosis."""

import functools

import more_unseen_pipelines as second_set
import pytest
import unseen_pipelines as first_set

pytestmark = pytest.mark.slow

FINDINGS = {
    "baseline_from_table": "scaled_twice",
    "binary_batches": "scrambled_images",
    "box_regression": "misaligned_target",
    "cutmix_in_batch": "swapped_label_weights",
    "deeplab_multiclass": "blended_mask",
    "loader_with_csv_labels": "misaligned_labels",
    "mobilenet_fine_tuning": "validation_scaling",
    "simsiam_pairs": "identical_views",
    # The second set. Each has a tpu_starter.
    "cactus_kernel": "misaligned_zip shuffled_validation",
    "fruit_assignment": "validation_overlap shuffled_validation",
    "garden_tutorial": "scaled_twice",
    "mushroom_survey": "validation_classes",
    # Both authors call it sound, but it does shuffle across epochs, which is this rule's meaning.
    "tpu_starter": "repeat_before_shuffle",
}
QUESTIONS = {
    "pillow_generator": "wrapped_pixels",
    "sketch_to_photo": "shuffled_validation",
    "upscaler": "repeat_before_shuffle",
}
NOT_REACHED = {
    "canopy_regression": "the model has several inputs",
    "weighted_finetune": "store their examples in different forms",
}
CASES = [
    pytest.param(module, make, id=f"{module.__name__}.{make.__name__}")
    for module in (first_set, second_set)
    for make in [*module.MISTAKEN, *module.SOUND]
]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    @functools.cache
    def made(module):
        folder = tmp_path_factory.mktemp(module.__name__)
        module.make_data(folder)
        return folder

    return made


@pytest.mark.parametrize("module, make", CASES)
def test_only_its_own_mistake_is_found(diagnose, monkeypatch, folder_of, module, make):
    monkeypatch.setattr("tfrkit.tools.diagnosis._training", lambda *_: None)
    if make is first_set.pillow_generator:
        # So slow a source gives a sample of about ten images, and its mistake is in few of them.
        monkeypatch.setattr("tfrkit.tools.diagnosis.sampling._WINDOW_SECONDS", 0.5)
    parts = make(folder_of(module))
    diagnosis = diagnose(parts.pop("train"), 30, **parts)
    name, mistakes = make.__name__, diagnosis.findings.query("kind != 'speed'")
    assert set(mistakes["rule"]) == set(FINDINGS.get(name, "").split()), diagnosis
    if name in QUESTIONS:
        assert QUESTIONS[name] in set(diagnosis.questions["rule"]), diagnosis
    if name in NOT_REACHED:
        (note,) = diagnosis.notes
        assert NOT_REACHED[name] in note
    else:
        assert not diagnosis.notes, diagnosis
