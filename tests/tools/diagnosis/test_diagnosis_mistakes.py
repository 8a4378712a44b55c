"""Each mistake is found, its sound twin is not, and the printed fix cures it when it is run."""

import re
from collections import defaultdict

import pytest
import twins
from measures import MEASURES
from twins import TWINS

from tfrkit import tf
from tfrkit.tools.diagnosis.rules import KINDS

pytestmark = pytest.mark.slow

CASES = [pytest.param(rule, x, id=x.__name__) for rule, cases in TWINS.items() for x in cases]
WITH_PICTURES = {
    "augmented_validation",
    "blended_mask",
    "frozen_augmentation",
    "identical_views",
    "misaligned_target",
    "one_draw_per_batch",
    "scrambled_images",
    "swapped_label_weights",
    "validation_scaling",
}
ONLY_BY_HAND = {
    "a_box_under_an_even_sky",
    "a_function_made_for_each_dataset",
    "a_generator_flips_only_the_image",
    "a_zip_of_sorted_files_and_a_column",
    "bilinear_by_default",
    "boxes_left_behind",
    "brightened_for_another_range",
    "clipped_before_scaling",
    "counted_stateless_seed",
    "crop_after_batch",
    "depth_too_small",
    "divided_by_a_spread_of_zero",
    "errors_ignored_on_one_side",
    "filtered_away",
    "height_and_width_swapped",
    "layers_turned_off",
    "loaded_and_cropped_in_one_function",
    "masks_off_by_one",
    "mixup_of_two_streams",
    "no_skip",
    "numpy_draw",
    "one_list_not_sorted",
    "one_seed_for_two_views",
    "planes_reshaped_and_cropped",
    "python_coin_in_a_traced_function",
    "reshaped_to_channels_first",
    "skipped_in_batches",
    "two_maps_that_scale",
    "two_ops_with_one_seed",
    "wrong_part_of_the_path",
}
"""The mistake lies in the user's function or data, so no chain can correct it."""
ONLY_QUESTIONS = {"wrapped_pixels"}
SOURCES = {
    "tf.data.Dataset.from_tensor_slices": (tf.data.Dataset, "from_tensor_slices"),
    "tf.data.Dataset.list_files": (tf.data.Dataset, "list_files"),
    "tf.data.Dataset.counter": (tf.data.Dataset, "counter"),
    "tf.data.TFRecordDataset": (tf.data.TFRecordDataset, "__init__"),
    "keras.utils.image_dataset_from_directory": (tf.keras.utils, "image_dataset_from_directory"),
}


def built_with_sources_noted(make):
    """Return the wrong pipeline's variables, and the arguments of its calls to each source."""
    calls, depth = defaultdict(list), []

    def noting(name, real):
        def call(*arguments, **keywords):
            if not depth and tf.executing_eagerly():
                calls[name].append((arguments[real.__name__ == "__init__" :], keywords))
            depth.append(name)
            try:
                return real(*arguments, **keywords)
            finally:
                depth.pop()

        return call

    with pytest.MonkeyPatch.context() as patch:
        for name, (owner, attribute) in SOURCES.items():
            call = noting(name, getattr(owner, attribute))
            patch.setattr(
                owner, attribute, staticmethod(call) if owner is tf.data.Dataset else call
            )
        return make(True), calls


def run_as_printed(code, variables, calls):
    """`...` becomes the arguments that the user gave."""

    def again(name, **changed):
        arguments, keywords = calls[name].pop(0) if calls[name][1:] else calls[name][0]
        return eval(name, {"tf": tf, "keras": tf.keras})(*arguments, **(keywords | changed))

    code = re.sub(r"([\w.]+)\(\.\.\.(, )?", r'again("\1", ', code).replace(", ...)", ")")
    names = {**vars(twins), **variables, "again": again}
    exec(code, names)
    train = names["dataset"] if "valid" not in variables else names["train"]
    return {**variables, "train": train, "valid": names.get("validation")}


def mistakes(diagnose, variables):
    options = {"validation": variables.get("valid"), "model": variables.get("model")}
    diagnosis = diagnose(variables["train"], 20, **options)
    return diagnosis, diagnosis.findings[diagnosis.findings["kind"] != "speed"]


def test_each_kind_of_mistake_has_a_pipeline_and_each_wrong_result_a_measure():
    kinds = {rule: kind for rule, kind in KINDS.items() if rule not in ONLY_QUESTIONS}
    assert {rule for rule, kind in kinds.items() if kind != "speed"} == set(TWINS)
    assert {rule for rule, kind in kinds.items() if kind == "correctness"} == set(MEASURES)


@pytest.mark.parametrize("rule, make", CASES)
def test_a_mistake_is_found_and_the_printed_fix_cures_it(diagnose, monkeypatch, rule, make):
    monkeypatch.setattr("tfrkit.tools.diagnosis._training", lambda *_: None)
    if rule == "identical_views":
        # It takes 16 pairs, and on a busy machine a short window holds fewer.
        monkeypatch.setattr("tfrkit.tools.diagnosis.sampling._WINDOW_SECONDS", 0.5)
    variables, calls = built_with_sources_noted(make)
    diagnosis, found = mistakes(diagnose, variables)
    places = 2 if make is twins.a_function_made_for_each_dataset else 1
    assert found["rule"].tolist() == [rule] * places, diagnosis
    assert found["fix"].str.fullmatch(r"[A-Z][^<>\n]+\.").all(), diagnosis
    assert bool(diagnosis.corrected) == (make.__name__ not in ONLY_BY_HAND), diagnosis
    assert bool(diagnosis.corrected) != ("There is no corrected chain" in str(diagnosis))
    if rule in WITH_PICTURES and make is not twins.layers_turned_off:
        assert "<img" in diagnosis._repr_html_()

    # Where the fix is in words, the twin is what they describe.
    fixed = make(False)
    if diagnosis.corrected:
        fixed = run_as_printed(diagnosis.corrected, variables, calls)
    if rule in MEASURES:
        assert not MEASURES[rule](**variables) and MEASURES[rule](**fixed), diagnosis
    else:
        assert mistakes(diagnose, fixed)[1].empty, diagnosis


@pytest.mark.parametrize("side", [4, 6, 8, 12, 25])
def test_a_flip_for_each_is_found_on_images_of_a_few_pixels(diagnose, side):
    def flip(image, target):
        return tf.image.random_flip_left_right(image), tf.image.random_flip_left_right(target)

    ramp = tf.reshape(tf.range(side * side, dtype=tf.float32), [side, side, 1])
    train = tf.data.Dataset.from_tensors((ramp, ramp)).repeat(500).map(flip).batch(8)
    diagnosis, found = mistakes(diagnose, {"train": train})
    assert found["rule"].tolist() == ["misaligned_target"], diagnosis


@pytest.mark.parametrize("rule, make", CASES)
def test_the_sound_twin_gets_no_finding(diagnose, monkeypatch, rule, make):
    monkeypatch.setattr("tfrkit.tools.diagnosis._training", lambda *_: None)
    diagnosis, found = mistakes(diagnose, make(False))
    assert found.empty and not diagnosis.notes and diagnosis.sound, diagnosis
