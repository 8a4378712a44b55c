"""What pipelines of `faulty_pipelines` really deliver, and which sentences about them are true.

It reads their plain output with NumPy. Green, a ramp, shows what was done to an image.
"""

import functools
import itertools
import re

import numpy as np
from faulty_pipelines import BATCH, arrays
from photos import COUNT, LABELS, MASKS

EPOCHS, PARTS = 4, ("trained", "held_out")


class Pass:
    """One pass over a dataset. Each array has an entry for each example."""

    def __init__(self, dataset, most=3 * COUNT):
        if dataset.element_spec[0].shape.rank == 3:
            dataset = dataset.batch(BATCH)
        batches = list(itertools.islice(dataset.as_numpy_iterator(), most // BATCH))
        self.batch_sizes = [len(images) for images, _ in batches]
        self.numbers, self.has_ended = np.zeros(0, int), len(batches) < most // BATCH
        if not batches:
            return
        images, targets = (np.concatenate(part) for part in zip(*batches, strict=True))
        self.images, self.targets = images, targets
        self.bytes_each = images[0].nbytes + targets[0].nbytes
        self.is_bgr = not np.ptp(images[..., 0], axis=(1, 2)).any()
        red, green, blue = np.moveaxis(images[..., ::-1] if self.is_bgr else images, -1, 0)
        gain = green.min(axis=(1, 2)) / 20
        self.scalings = round(-np.log(gain[0]) / np.log(255))
        self.numbers = np.round(blue[:, 0, 0] / gain).astype(int)
        self.flip = 1.0 * (green[:, 0, 0] > green[:, 0, -1])
        self.dim = 1 - gain * 255**self.scalings
        if targets.ndim == 1:
            self.mismatched = targets != LABELS[self.numbers]
        else:
            outlines = red > 130 * gain[:, None, None]
            self.mismatched = (outlines != (targets[..., 0] > 0)).any(axis=(1, 2))


def distinct(passes):
    return {int(number) for one in passes for number in one.numbers}


def in_turns(datasets, count, most=3 * COUNT):
    """Return the passes over each, made in turns as in `fit`."""
    turns = [[Pass(x, most) for x in datasets if x is not None] for _ in range(count)]
    return [*map(list, zip(*turns, strict=True)), []][:2]


class Truth:
    """The measures of a pipeline's own code, or of a chain that corrects it."""

    def __init__(self, pipeline, code, names):
        self.pipeline, self.code, self.names = pipeline, code, names
        train = names["train"] if "train" in names else names["dataset"]
        self.train, self.valid = in_turns([train, names.get("validation")], EPOCHS, 4 * COUNT)
        self.trained, self.held_out = distinct(self.train), distinct(self.valid)
        self.size = min(len(self.trained), pipeline.sizes[0])
        if "no skip" in pipeline.planted:
            self.size = len(self.trained)
        # Endless data is passed over only once.
        self.run = self.train[:1] if pipeline.copies == np.inf else self.train
        self.epochs = [
            one.numbers[start : start + self.size]
            for one in self.run
            for start in range(0, len(one.numbers) - self.size // 2, self.size)
        ]
        self.mistakes = {name for name, is_shown in self._symptoms() if is_shown}

    def _symptoms(self):
        pipeline, first = self.pipeline, self.train[0]
        yield "unmixed", self._is_unmixed()
        yield "blended", any(len(set(epoch)) < len(epoch) for epoch in self.epochs)
        yield "frozen", any(map(self._is_frozen, pipeline.augmentations))
        if "dim" in pipeline.augmentations:
            yield "one draw", np.ptp(first.dim[: first.batch_sizes[0]]) < 1e-5
        yield "scaled twice", first.scalings > 1
        yield "mismatched", any(x.mismatched.any() for x in self.train)
        yield "cached copies", re.search(r"repeat\(\d*\)(\s*\.\w+\(.*\))*\s*\.cache", self.code)
        always_held_out = self.held_out if len(self.held_out) <= pipeline.sizes[1] else set()
        least = pipeline.sizes[0] - len(pipeline.rejected - always_held_out)
        if pipeline.copies < np.inf:
            yield "lost", any(len(x.numbers) < least * pipeline.copies for x in self.train)
        elif pipeline.rejected:
            yield "lost", len(set(first.numbers[:least])) < least
        yield "empty", self.valid and not self.held_out
        yield "changing split", len(self.trained) > pipeline.sizes[0]
        if self.held_out:
            yield from self._of_validation(self.valid[0])

    def _of_validation(self, first):
        yield "overlap", self.trained & self.held_out
        yield "changing split", len(self.held_out) > self.pipeline.sizes[1]
        yield "reordered", any(not np.array_equal(first.numbers, x.numbers) for x in self.valid)
        yield "augmented", first.flip.any() or first.dim.max() > 1e-4
        yield "dropped", len(first.numbers) < self.pipeline.sizes[1]
        trained = self.train[0]
        yield "other scale", (first.scalings, first.is_bgr) != (trained.scalings, trained.is_bgr)
        if "MASKS" not in self.pipeline.code:
            yield "other classes", classes(self.trained) != classes(self.held_out)

    def _is_unmixed(self):
        """Whether the examples keep their places, or their neighbours, in the next epoch."""
        one, other = self.epochs[:2]
        _, places, later_places = np.intersect1d(one, other, return_indices=True)
        neighbours = [pair for epoch in self.epochs for pair in itertools.pairwise(epoch)]
        keeps_places = len(places) > len(one) / 4 and np.corrcoef(places, later_places)[0, 1] > 0.9
        # Lost examples shift the epochs of repeated data, but later neighbours still began close.
        first = {number: place for place, number in enumerate(one)}
        gaps = [
            abs(first[a] - first[b]) for a, b in neighbours[len(one) :] if {a, b} <= first.keys()
        ]
        stay_close = np.median(gaps or [COUNT]) < 0.07 * self.size
        return keeps_places or stay_close or len(set(neighbours)) < 0.6 * len(neighbours)

    def _is_frozen(self, augmentation):
        """A fair flip is the same in 4 epochs for an eighth of the examples."""
        numbers = np.concatenate([x.numbers for x in self.run])
        looks = np.concatenate([getattr(x, augmentation) for x in self.run])
        return np.mean([np.ptp(looks[numbers == x]) < 1e-5 for x in set(numbers)]) > 0.9

    def parts(self):
        """Return the examples of each part of the split, in a few passes over a new copy."""
        if not hasattr(self, "_parts"):
            both = self.new_passes(PARTS)
            self._parts = [[set(x.numbers) for x in passes] for passes in both if passes]
        return self._parts

    def new_passes(self, parts):
        lines = [x for x in self.pipeline.lines if re.match("tf|data|trained|held_out", x)]
        names = self.pipeline.run("\n".join(lines))
        return in_turns([names.get(part) for part in parts], EPOCHS)

    def of(self, name):
        return self.valid if "validation" in name else self.train


def classes(numbers):
    return set(LABELS[list(numbers)])


SYMPTOMS = {
    "augmented_validation": {"augmented"},
    "cache_after_random": {"frozen", "unmixed"},
    "cache_after_repeat": {"cached copies"},
    "dropped_validation": {"dropped"},
    "empty_dataset": {"empty"},
    "fixed_order": {"unmixed"},
    "frozen_augmentation": {"frozen"},
    "lost_examples": {"lost"},
    "misaligned_target": {"mismatched"},
    "no_shuffle": {"unmixed"},
    "one_draw_per_batch": {"one draw"},
    "repeat_before_shuffle": {"blended"},
    "scaled_twice": {"scaled twice"},
    "shuffle_after_batch": {"unmixed"},
    "shuffled_validation": {"reordered"},
    "small_shuffle_buffer": {"unmixed"},
    "split_after_reshuffle": {"changing split", "overlap"},
    "validation_classes": {"other classes"},
    "validation_overlap": {"overlap"},
    "validation_scaling": {"other scale"},
}
"""What the measures must show, for a finding of each rule to be true."""

CLAIMS = {}
"""A test for each sentence, which gets its blanks: `#` is a number, and `@` is any text."""


def claim(sentence):
    def register(test):
        pattern = re.escape(sentence).replace(r"\#", r"(-?\d[\d,.e+-]*)").replace("@", "(.*?)")
        CLAIMS[pattern] = test
        return test

    return register


def is_true(sentence, truth):
    """Return None if no claim has this form."""
    for pattern, test in CLAIMS.items():
        if found := re.fullmatch(pattern, sentence):
            return bool(test(truth, *map(_value, found.groups())))
    return None


def _value(text):
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return text


def has_range(passes, low, high, slack=0.25):
    """A sample may lack the darkest image, and `dim` takes up to a tenth, perhaps twice."""
    if not distinct(passes):
        return False
    images = passes[0].images
    return np.allclose([low, high], [images.min(), images.max()], 0, slack * images.max())


def has_size(truth, size, unit, counts):
    sizes = np.array(counts) * truth.train[0].bytes_each / {"kB": 1e3, "MB": 1e6}[unit]
    return np.isclose(size, sizes, rtol=0.1, atol=0.05).any()


def sizes_of_parts(truth):
    return [len(passes[0]) for passes in truth.parts()]


def results_of(truth, stage, results, calls, name="train"):
    """Call the function itself. A flip gives one result in 16 calls once in 30,000 times."""
    function = truth.names[stage.removeprefix("map(").removesuffix(")")]
    line = next(x for x in truth.pipeline.lines if x.startswith(f"{name} ="))
    is_batched = "keras" in truth.code or ".batch" in line.partition(stage)[0]
    element = arrays(np.arange(BATCH) if is_batched else 0, MASKS)
    seen = {function(*element)[0].numpy().tobytes() for _ in range(4 * int(calls))}
    return results == 2 if len(seen) == 2 else calls - 4 <= results <= calls


@claim("The first # images of @ ran from # to #.")
def first_range(truth, count, name, low, high):
    passes = truth.of(name)
    starts = [x.images[: int(count)] for x in passes]
    if len(starts[0]) == count and all(np.array_equal(starts[0], x) for x in starts):
        return np.allclose([low, high], [starts[0].min(), starts[0].max()], rtol=0.006)
    return len(starts[0]) == count and has_range(passes, low, high)


@claim("A copy of the maps of @ made # images, from # to #.")
def range_of_a_copy(truth, name, count, low, high):
    return 0 < count <= COUNT and has_range(truth.of(name), low, high)


@claim("In a sample, the training pixels ran from # to #, but the validation pixels from # to #.")
def both_ranges(truth, *ends):
    return has_range(truth.train, *ends[:2]) and has_range(truth.valid, *ends[2:])


@claim("The pixels of # images ran from only # to #.")
def faint_range(truth, count, low, high):
    return 0 < count <= COUNT and has_range(truth.train, low, high)


@claim("They were stored as # to #, and have been scaled twice.")
def stored_range(truth, low, high):
    return 0 <= low <= 20 and high == 230


@claim("For one colour, the last less the first is # in training, but # here.")
def channel_orders(truth, trained, held_out):
    """The colour is a light blue of the diagnosis's own, so only the signs can be checked."""
    return (trained < 0, held_out < 0) == (truth.train[0].is_bgr, truth.valid[0].is_bgr)


@claim("The maps of both datasets gave two test colours about the same values.")
def same_scale(truth):
    return "other scale" not in truth.mistakes


@claim("The start of the validation data was the same in # passes.")
def same_start(truth, count):
    starts = [x.images[:BATCH] for x in truth.valid[: int(count)]]
    return all(np.array_equal(starts[0], x) for x in starts)


@claim("On the examples' numbers, # passes did not have one order.")
def new_orders(truth, count):
    orders = [x.numbers for x in truth.run] if truth.run[1:] else truth.epochs
    return not all(np.array_equal(orders[0], x) for x in orders[: int(count)])


@claim("On the examples' numbers, # passes had one and the same order.")
def one_order(truth, count):
    return not new_orders(truth, count)


@claim("@ kept the same examples' numbers in # passes.")
def fixed_cut(truth, stage, count):
    lines = [x for x in truth.pipeline.lines if re.match("trained|held_out", x)]
    cut = [x for x, line in zip(truth.parts(), lines, strict=True) if stage.rstrip(")") in line]
    return any(all(x == passes[0] for x in passes[: int(count)]) for passes in cut)


@claim(
    "@ has a new order on each pass@, so @ keeps other examples: on their numbers, about #% "
    "changed."
)
def changing_cut(truth, cause, until, stage, percent):
    """The standard deviation of the difference is at most 5 points."""
    parts = truth.parts()
    if until:  # Only a part that is read by itself leaves the cache empty.
        parts = [[set(x.numbers) for x in truth.new_passes([name])[0]] for name in PARTS]
    shares = [np.mean([len(x - p[0]) / len(x) for x in p[1:]]) for p in parts if p[0]]
    is_cause = cause.startswith(("shuffle(", "list_files", "image_dataset_from_directory"))
    is_cached = re.search(r"data = .*cache", truth.code)
    is_share = any(share and abs(100 * share - percent) < 30 for share in shares)
    return is_cause and is_share and bool(until) == bool(is_cached)


@claim("On a copy, # of # validation examples were also trained on.")
def overlap(truth, count, total):
    """Under a reshuffle, the standard deviation is at most 6% of the total."""
    trained, held_out = truth.parts()
    counts = [len(one & other) for one, other in zip(trained, held_out, strict=True)]
    slack = 0 if trained[1:] == trained[:-1] and held_out[1:] == held_out[:-1] else 0.35 * total
    return total == len(held_out[0]) and min(abs(count - x) for x in counts) <= slack


@claim(
    "On a copy, none of # validation examples was identical to one of # training examples, at @."
)
def no_overlap(truth, held_out, trained, place):
    return "overlap" not in truth.mistakes and [trained, held_out] == sizes_of_parts(truth)


@claim("On a copy, both datasets had the same # classes.")
def same_classes(truth, count):
    return "other classes" not in truth.mistakes and len(classes(truth.trained)) == count


@claim("Training has # classes, and validation #.")
def class_counts(truth, *counts):
    return counts == (len(classes(truth.trained)), len(classes(truth.held_out)))


@claim("# of # validation examples have untrained classes.")
def untrained(truth, count, total):
    labels = LABELS[list(truth.parts()[1][0])]
    return (count, total) == (np.sum(~np.isin(labels, list(classes(truth.trained)))), len(labels))


@claim("#% of the training examples are of classes that validation lacks.")
def unscored(truth, percent):
    is_unscored = ~np.isin(LABELS[list(truth.trained)], list(classes(truth.held_out)))
    return abs(100 * is_unscored.mean() - percent) < 1


def runs_of(truth, size=BATCH):
    labels = LABELS[truth.epochs[0]]
    return labels[: len(labels) // size * size].reshape(-1, size)


@claim("On a copy, # runs of # labels held # classes each, where a full shuffle would give #.")
def class_mix(truth, count, size, held, expected):
    """The standard deviation of the difference in `held` is at most 0.2."""
    runs, labels = runs_of(truth, int(size)), LABELS[list(truth.trained)]
    shuffled = np.random.default_rng(0).choice(labels, (2000, int(size)))
    real, best = (np.mean([len(set(run)) for run in x]) for x in (runs, shuffled))
    is_count = count in (len(runs), sizes_of_parts(truth)[0] // size)  # The copy decodes nothing.
    return is_count and abs(held - real) < 1 and abs(expected - best) < 0.4


@claim("One class filled #% of a run.")
def commonest_class(truth, percent):
    real = np.mean([np.bincount(run).max() for run in runs_of(truth)]) / BATCH
    return abs(100 * real - percent) < 20


@claim("The data is sorted by class, and a buffer of # only mixes neighbours.")
def small_buffer(truth, size):
    return f"shuffle({size:.0f})" in truth.code and "arrays(MIXED)" not in truth.code


@claim(
    "A buffer of # only mixes neighbours among # examples, so every epoch has nearly the same "
    "order."
)
def tiny_buffer(truth, size, count):
    is_count = count in (sizes_of_parts(truth)[0], sizes_of_parts(truth)[0] * truth.pipeline.copies)
    return f"shuffle({size:.0f})" in truth.code and is_count and "unmixed" in truth.mistakes


@claim("@ gives # elements of the # that it gets.")
def empty(truth, stage, count, given):
    return count == len(truth.held_out) and given == COUNT / (BATCH if "keras" in truth.code else 1)


@claim("drop_remainder leaves the last # of # examples unscored.")
def dropped(truth, count, total):
    return total == sizes_of_parts(truth)[1] and total - count == len(truth.valid[0].numbers)


@claim("drop_remainder leaves up to # validation examples unscored.")
def dropped_at_most(truth, count):
    return count == truth.valid[0].batch_sizes[0] - 1


@claim("Does # divide their number?")
def batch_size(truth, size):
    return size == truth.valid[0].batch_sizes[0]


claim("@ gave # results for one element, in # calls.")(results_of)
claim("@ augments the validation data: one element gave # results in # calls.")(
    functools.partial(results_of, name="validation")
)


@claim("On a copy, @ did not repeat its draws in # epochs.")
def not_frozen(truth, stage, count):
    return not truth._is_frozen("dim" if "dim" in stage else "flip")


@claim("On a copy, # of # elements were the same in # epochs.")
def same_elements(truth, same, total, count):
    return same == total <= COUNT and "frozen" in truth.mistakes


@claim("# new traces gave # different graphs.")
def traces(truth, count, graphs):
    """Each call of the function draws another factor."""
    return count == graphs and "dim_with_numpy" in truth.code


@claim(
    "Two copies of an image came out the same #% of the time in one batch, but #% in different "
    "batches."
)
def one_draw(truth, within, across):
    """Two of the 16 factors may agree by chance, to within rounding."""
    return within == 100 and across < 10 and "one draw" in truth.mistakes


@claim("@ gave copies of one image in a batch different results.")
def own_draws(truth, stage):
    first = truth.train[0]
    looks = (first.dim if "dim" in stage else first.flip)[: 8 * BATCH]
    return np.ptp(looks.reshape(-1, BATCH), axis=1).max() > 1e-5


@claim("Given one pattern as both, @ and @ matched in # pairs@.")
def pairs_match(truth, image, mask, count, name):
    passes = truth.of(name)
    return 0 < count <= COUNT and distinct(passes) and not passes[0].mismatched.any()


@claim("Given one pattern as both, # of # pairs no longer matched.")
def pairs_apart(truth, count, total):
    """Five standard deviations of a fair coin, and a little for the real share."""
    return abs(count / total - truth.train[0].mismatched.mean()) < 2.5 / total**0.5 + 0.05


@claim("Given a mask of two classes, @ had no values between them@.")
def whole_classes(truth, mask, name):
    passes = truth.of(name)
    return distinct(passes) and set(np.unique(passes[0].targets)) <= {0, 2}


@claim("In the list of # files, each folder has one label.")
def folders_match(truth, count):
    return count in (COUNT, *sizes_of_parts(truth)) and "mismatched" not in truth.mistakes


@claim("@ comes after @, so it holds # copies of the data.")
def cached_copies(truth, cache, repeat, count):
    return count == truth.pipeline.copies


@claim("@ grows until memory runs out, by # @ for every # elements.")
def growth(truth, start, size, unit, count):
    is_of_batches = re.search(r"(batch|keras).*cache", truth.code, re.DOTALL)
    return has_size(truth, size, unit, [count * (BATCH if is_of_batches else 1)])


@claim("Judging by a sample, a cache takes # @, which fits in memory.")
@claim("A cache of it takes about # @.")
def cache_size(truth, size, unit):
    counts = [COUNT, *sizes_of_parts(truth), *(len(x.numbers) for x in truth.valid)]
    return has_size(truth, size, unit, counts)


@claim("The fix was # times as fast@.")
def gain(truth, times, when):
    """`only_gain` makes it so."""
    return times == 2 and not re.search(r"\d", when)
