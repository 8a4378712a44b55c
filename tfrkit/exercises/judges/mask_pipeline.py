"""Lesson 09: the pipeline with five bugs."""

from collections.abc import Iterator, Mapping

import numpy as np

from tfrkit.exercises.answers import (
    array,
    first_of,
    follows_the_file,
    joined,
    kind_of,
    require_each,
    same,
    span,
    take,
)
from tfrkit.exercises.judges.augmentation import flipped_apart
from tfrkit.exercises.judges.shuffles import require_clean
from tfrkit.exercises.trials import Trial, Wrong, photo, record


def five_bugs(trial: Trial) -> None:
    photos = [photo(n, 24, 32) for n in range(8)]
    masks = [(x[..., :1] > np.median(x[..., 0])).astype(np.uint8) for x in photos]
    for count, epochs in ((600, 2), (250, 3)):
        records = (record(image=photos[n % 8], mask=masks[n % 8], number=n) for n in range(count))
        path = trial.file(records)
        batches = take(trial.call(path, count, epochs), count * epochs // 8)
        if not batches or not all(
            isinstance(x, Mapping) and {"image", "mask", "number"} <= set(x) for x in batches
        ):
            message = 'Each batch should still be a dict of "image", "mask" and "number".'
            raise Wrong("wrong kind of result", message)
        require_each(order := joined([batch["number"] for batch in batches], 1), count, epochs)
        image = np.concatenate([array(batch["image"]) for batch in batches])
        mask = np.concatenate([array(batch["mask"]) for batch in batches])
        stored = [np.stack(x)[order % 8] for x in (photos, masks)]
        bugs = list(_image_bugs(image, mask, stored[0] / 127.5 - 1, stored[1]))
        bugs += _order_bugs(order, count)
        if bugs:
            raise first_of(bugs)


def _mirrored(found: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Which images are more like their mirror image, however they are scaled."""
    found = found - found.mean(axis=(1, 2, 3), keepdims=True)
    plain, mirror = ((found * x).sum(axis=(1, 2, 3)) for x in (stored, stored[:, :, ::-1]))
    return mirror > plain


def _image_bugs(
    image: np.ndarray, mask: np.ndarray, photos: np.ndarray, masks: np.ndarray
) -> Iterator[Wrong]:
    pictures = {"yours": image, "target": photos}
    shaped = image.shape == photos.shape and mask.shape == masks.shape
    if not shaped:
        yield Wrong(
            "sides swapped" if (32, 24) in (image.shape[1:3], mask.shape[1:3]) else "wrong shape",
            f"An image and its mask should be 24×32×3 and 24×32×1, with the height first. Yours "
            f"are {kind_of(image[0])} and {kind_of(mask[0])}.",
            pictures,
        )
    if not same(np.array([image.min(), image.max()]), [photos.min(), photos.max()]):
        message = f"The images should run {span(photos)}. Yours run {span(image)}."
        yield Wrong("scaled twice" if np.ptp(image) < 0.02 else "wrong range", message, pictures)
    if not shaped:
        return
    flips, mask_flips = _mirrored(image, photos), _mirrored(mask, masks)
    if (apart := np.flatnonzero(flips != mask_flips)).size:
        own = np.where(flips[:, None, None, None], masks[:, :, ::-1], masks)
        rows = {
            "your image": image[apart],
            "your mask": 2.0 * mask[apart] - 1,
            "target": 2.0 * own[apart] - 1,
        }
        yield flipped_apart(flips, mask_flips, "mask", rows)
    elif not 0.35 < flips.mean() < 0.65:
        yield Wrong(
            "never random" if len(set(flips)) == 1 else "uneven odds",
            f"{flips.mean():.0%} of the pairs are flipped. It should be about half, chosen with "
            "`tf.random`.",
        )
    for found, stored in ((image, photos), (mask, masks)):
        unflipped = np.where(flips[:, None, None, None], found[:, :, ::-1], found)
        if not same(unflipped, stored) and not apart.size and np.ptp(image) > 1.9:
            message = "Apart from the flip and the scaling, images and masks should be as stored."
            yield Wrong("wrong pixels", message, pictures)
            return


def _order_bugs(order: np.ndarray, count: int) -> Iterator[Wrong]:
    try:
        require_clean(order, count)
    except Wrong as wrong:
        yield wrong
    if follows_the_file(order[:count]):
        yield Wrong(
            "buffer too small",
            f"The {count} records still arrive roughly in file order: the first 32 have an average "
            f"index of {order[:32].mean():.0f}, where a full shuffle gives about {count // 2}.",
        )
