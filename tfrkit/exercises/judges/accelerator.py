"""Lesson 07."""

import time
from collections.abc import Iterator, Mapping

import numpy as np

from tfrkit._tensorflow import tf
from tfrkit.exercises.answers import (
    array,
    follows_the_file,
    joined,
    kind_of,
    require_batch_size,
    require_each,
    same,
    span,
    take,
)
from tfrkit.exercises.judges.shuffles import require_clean
from tfrkit.exercises.trials import Trial, Wrong, counting, photo, record

_LOOKS = 300


def keep_ahead(trial: Trial) -> None:
    options = tf.data.Options()
    # Each of these would read ahead by itself.
    for help in ("inject_prefetch", "map_fusion", "map_parallelization", "map_and_batch_fusion"):
        setattr(options.experimental_optimization, help, False)
    for count, size in ((400, 64), (500, 100)):
        read, reads = counting(lambda n: n)
        prepare, prepared = counting(lambda n: n + 1000)
        dataset = trial.call(trial.numbers(count).map(read).with_options(options), prepare, size)
        batches = take(dataset, count)
        if (values := joined(batches, 1)).size and values.max() < 1000:
            raise Wrong("a step is missing", "The records did not go through `prepare`.")
        require_each(values - 1000, count)
        require_batch_size(batches, size)
        calls = int(prepared) * size // count  # For a batch, whether mapped before it or after.
        reads.assign(0), prepared.assign(0)
        stream = iter(dataset)
        next(stream)
        # The model "works" until the next batch is ready. What counts is how far the pipeline gets.
        for _ in range(_LOOKS):
            if int(prepared) >= 2 * max(calls, 1):
                break
            time.sleep(0.01)
        else:
            message = (
                f"With one batch of {size} taken, {int(reads)} records had been read, and the "
                "next batch was not prepared."
            )
            if int(reads) <= size:
                message += " The pipeline stands still until it is asked."
                raise Wrong("no prefetch", message)
            message += " Something reads ahead, but it stands before `prepare` or `batch`."
            raise Wrong("prefetch misplaced", message)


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
        bugs = list(_picture_bugs(image, mask, stored[0] / 127.5 - 1, stored[1]))
        bugs += _order_bugs(order, count)
        if bugs:
            more = f" Beside this one, the check can see {len(bugs) - 1} more." if bugs[1:] else ""
            raise Wrong(bugs[0].mistake, f"{bugs[0]}{more}", bugs[0].pictures)


def _mirrored(found: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Which images are more like their mirror image, however they are scaled."""
    found = found - found.mean(axis=(1, 2, 3), keepdims=True)
    plain, mirror = ((found * x).sum(axis=(1, 2, 3)) for x in (stored, stored[:, :, ::-1]))
    return mirror > plain


def _picture_bugs(
    image: np.ndarray, mask: np.ndarray, photos: np.ndarray, masks: np.ndarray
) -> Iterator[Wrong]:
    pictures = {"yours": image, "target": photos}
    shaped = image.shape == photos.shape and mask.shape == masks.shape
    if not shaped:
        yield Wrong(
            "sides swapped",
            f"An image and its mask should be 24 high and 32 wide. Yours are {kind_of(image[0])} "
            f"and {kind_of(mask[0])}.",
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
        yield Wrong(
            "two coins",
            f"In {len(apart)} of {len(image):,} pairs, only one of the image and its mask was "
            "flipped.",
            rows,
        )
    elif not 0.35 < flips.mean() < 0.65:
        yield Wrong(
            "frozen draw",
            f"{flips.mean():.0%} of the pairs are mirrored. It should be about half, drawn with "
            "`tf.random`.",
        )
    for found, stored in ((image, photos), (mask, masks)):
        unflipped = np.where(flips[:, None, None, None], found[:, :, ::-1], found)
        if not same(unflipped, stored) and not apart.size and np.ptp(image) > 1.9:
            message = "Apart from the flip and the image's range, the pictures should be as stored."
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
            f"Of {count} sorted records, the first 32 to arrive have none beyond number "
            f"{order[:32].max()}.",
        )
