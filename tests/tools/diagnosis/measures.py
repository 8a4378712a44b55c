"""Whether a pipeline of `twins` has a mistake, told from its plain output with NumPy alone."""

import itertools

import numpy as np
from photos import CLASSES, COUNT, LABELS

from tfrkit import tf


def epoch(dataset, batches=15):
    """The first batches, as pairs of images and targets."""
    elements = itertools.islice(dataset.as_numpy_iterator(), batches)
    return [(x["image"], [*x.values()][1]) if isinstance(x, dict) else x for x in elements]


def whole(dataset):
    batches = epoch(dataset, COUNT)
    return [np.concatenate(part) for part in zip(*batches, strict=True)]


def two_epochs(dataset):
    if dataset.cardinality() != tf.data.INFINITE_CARDINALITY:
        return epoch(dataset, COUNT), epoch(dataset, COUNT)
    batches = epoch(dataset, 40)
    return batches[:20], batches[20:]


def numbers(images):
    return np.round(images[:, 0, 0, 2]).astype(int).tolist()


def numbers_in(batches):
    return [number for images, _ in batches for number in numbers(images)]


def halves_match(train, **_):
    images, targets = whole(train)
    if targets.ndim == 1:
        return np.array_equal(LABELS[numbers(images)], targets)
    if targets.shape[-1] == 4:  # The box is on the side where green is darker.
        return np.array_equal(images[:, 0, 0, 1] < images[:, 0, -1, 1], targets[:, 0, 1] < 0.5)
    return np.array_equal(images[..., :1] > 130, targets > 0)


def labels_weigh_the_images(train, **_):
    """Blue is an example's number, so the mean of blue is near that of the label's classes."""
    images, labels = whole(train)
    middles = (np.arange(CLASSES) + 0.5) * COUNT / CLASSES
    return np.abs(images[..., 2].mean(axis=(1, 2)) - labels @ middles).max() < COUNT / CLASSES


def blue_is_flat(train, **_):
    images = whole(train)[0]
    blue = images[..., 2] if images.shape[-1] == 3 else images[:, 2]
    green = images[..., 1] if images.shape[-1] == 3 else images[:, 1]
    return not np.ptp(blue, axis=(1, 2)).any() and np.all(green[:, :, 1:] > green[:, :, :-1])


def views_differ(train, **_):
    return not np.array_equal(*whole(train))


def mask_keeps_its_classes(train, **_):
    return set(np.unique(whole(train)[1])) == {0, 2}


def epochs_differ(train, **_):
    one, other = ([{x.tobytes() for x in images} for images, _ in x] for x in two_epochs(train))
    return bool(set().union(*one) - set().union(*other))


def augmentation_varies(train, **_):
    """Between epochs, and between the examples of one."""
    images = np.concatenate([images for images, _ in epoch(train)])
    return epochs_differ(train) and len(np.unique(images[:, 0, 0, 1])) > 1


def batches_change(train, **_):
    one, other = ({frozenset(numbers(images)) for images, _ in x} for x in two_epochs(train))
    return len(one & other) < len(one) / 2


def nothing_is_frozen(train, **_):
    is_augmented = len(np.unique(whole(train)[0][:, 0, 0, 1])) > 1
    return batches_change(train) and (epochs_differ(train) or not is_augmented)


def draws_differ_in_a_batch(train, **_):
    """A corner's green shows flips and crops. Only a change of brightness makes it a fraction."""
    corners = [images[:, 0, 0, 1] for images, _ in epoch(train)]
    if np.any(np.concatenate(corners) % 1):
        corners = [(corner % 1).round(2) for corner in corners]
    return np.mean([len(np.unique(corner)) for corner in corners]) > 1.5


def has_contrast(train, model=None, **_):
    images = whole(train)[0]
    has_edges = np.mean(images[..., 0] != images[:, :1, :1, 0]) > 0.3
    return np.isfinite(images).all() and has_edges and np.ptp(images) > (100 if model else 0.5)


def labels_tell_the_classes(train, **_):
    labels = whole(train)[1]
    if labels.ndim == 2:
        return bool(np.all(labels.sum(axis=1) == 1))
    return len(np.unique(labels)) == CLASSES


def classes_are_mixed(train, **_):
    return np.mean([len(np.unique(labels)) > 1 for _, labels in epoch(train, 5)]) > 0.7


def first_epoch_is_whole(train, **_):
    return len(set(numbers_in(epoch(train, 20)))) == COUNT


def is_a_sound_split(train, valid, **_):
    trained = [numbers_in(epoch(train, COUNT)) for _ in range(3)]
    held_out = set(numbers_in(epoch(valid, COUNT)))
    return held_out and not held_out & set().union(*trained) and trained[0] != trained[1]


def ranges_agree(train, valid, **_):
    ranges = [np.percentile(whole(dataset)[0][..., 0], [20, 80]) for dataset in (train, valid)]
    return np.allclose(*ranges, atol=0.2 * np.ptp(ranges[0]))


def classes_agree(train, valid, **_):
    images, labels = whole(valid)
    are_right = np.array_equal(LABELS[numbers(images)], labels)
    return are_right and set(labels) == set(whole(train)[1])


def validation_repeats(valid, **_):
    return np.array_equal(whole(valid)[0], whole(valid)[0])


def validation_is_whole(valid, **_):
    return len(whole(valid)[0]) in (50, 100)


def has_examples(train, **_):
    return bool(epoch(train))


def loses_one_example(train, **_):
    return len(whole(train)[0]) == COUNT - 1


MEASURES = {
    "misaligned_zip": halves_match,
    "misaligned_target": halves_match,
    "misaligned_labels": halves_match,
    "swapped_label_weights": labels_weigh_the_images,
    "scrambled_images": blue_is_flat,
    "identical_views": views_differ,
    "blended_mask": mask_keeps_its_classes,
    "frozen_augmentation": augmentation_varies,
    "one_draw_per_batch": draws_differ_in_a_batch,
    "scaled_twice": has_contrast,
    "blank_images": has_contrast,
    "empty_labels": labels_tell_the_classes,
    "no_shuffle": classes_are_mixed,
    "small_shuffle_buffer": classes_are_mixed,
    "fixed_order": batches_change,
    "shuffle_after_batch": batches_change,
    "cache_after_random": nothing_is_frozen,
    "repeat_before_shuffle": first_epoch_is_whole,
    "split_after_reshuffle": is_a_sound_split,
    "validation_overlap": is_a_sound_split,
    "validation_scaling": ranges_agree,
    "validation_classes": classes_agree,
    "augmented_validation": validation_repeats,
    "shuffled_validation": validation_repeats,
    "dropped_validation": validation_is_whole,
    "empty_dataset": has_examples,
    "lost_examples": loses_one_example,
}
