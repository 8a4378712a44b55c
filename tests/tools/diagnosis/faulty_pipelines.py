"""Random training and validation pipelines, as code, with none, one or several mistakes."""

import random
import re
from dataclasses import dataclass, field

import numpy as np
import photos
from photos import COUNT, IMAGES, LABELS, SIDE

from tfrkit import tf

BATCH, BAD = 10, set(range(7, COUNT, 25))
SLICES, RECORDS = "tf.data.Dataset.from_tensor_slices", "tf.data.TFRecordDataset"
FILES, KERAS = "tf.data.Dataset.list_files", "keras.utils.image_dataset_from_directory"
BY_HAND = {"NumPy draw", "scaled twice", "BGR", "stale cache", "skip past the end", "mask left"}
BY_HAND |= {"no skip", "shards of a loader"}
"""No reordering of stages cures these."""


def dim(image, target):
    return image * tf.random.uniform([], 0.9, 1), target


def dim_with_numpy(image, target):
    return image * np.random.uniform(0.9, 0.99), target


def flip_both(image, mask):
    is_flipped = tf.random.uniform([]) < 0.5
    return tuple(tf.where(is_flipped, tf.reverse(x, [-2]), x) for x in (image, mask))


def normalize(image, target):
    return image * (1 / 255), target


def to_bgr(image, target):
    return image[..., ::-1], target


def reject_some(image, target):
    number = 20 * image[..., 0, 0, 2] / tf.reduce_min(image[..., 1], axis=[-2, -1])
    with tf.control_dependencies([tf.debugging.assert_none_equal(tf.round(number) % 25, 7.0)]):
        return tf.identity(image), target


@dataclass
class Pipeline:
    """Its code makes `train` and `validation` of `trained` and `held_out`, the split's parts."""

    lines: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    """The arguments of each call to a source."""
    planted: set[str] = field(default_factory=set)
    sizes: tuple[int, int] = (150, 50)
    rejected: set[int] = field(default_factory=set)
    augmentations: set[str] = field(default_factory=set)
    copies: float = 1
    """How many epochs one pass over the training data holds."""

    @property
    def code(self):
        return "\n".join(self.lines)

    def source(self, name, arguments, options=""):
        self.sources.append(arguments)
        return f"{name}({arguments}{options})"

    def run(self, code):
        """Return the variables of its own code, or of a chain, whose `...` are filled in."""
        sources = list(self.sources)
        code = re.sub(
            r"\(\.\.\.", lambda _: f"({sources.pop(0) if sources[1:] else sources[0]}", code
        )
        names = {**vars(photos), **globals()}
        exec(code.replace(KERAS, "load_folder"), names)
        return names


def load_folder(path, **options):
    options = {"image_size": (SIDE, SIDE), "batch_size": BATCH, "verbose": False, **options}
    return tf.keras.utils.image_dataset_from_directory(path, **options)


def arrays(numbers, targets=LABELS):
    return IMAGES[numbers].astype("float32"), targets[numbers]


class Composer:
    """Each step takes its sound form, or by the seed's own chance a faulty one."""

    def __init__(self, seed, folder):
        self.random, self.folder, self.made = random.Random(seed), folder, Pipeline()
        self.pick = self.random.choice
        self.fault_rate = self.pick([0, 0.1, 0.1, 0.2, 0.3])
        self.kind = self.pick(["mixed", "sorted", "records", "files", "pairs"] * 2 + ["keras"])
        self.has_validation = self.sometimes(0.85)
        self.is_scaled = self.sometimes(0.7)

    def sometimes(self, chance=0.5):
        return self.random.random() < chance

    def mistake(self, *names):
        """Return one of these, now planted, or None."""
        if not self.sometimes(self.fault_rate):
            return None
        self.made.planted.add(name := self.pick(names))
        return name

    def pipeline(self):
        self.split()
        self.training()
        if self.has_validation:
            self.validation()
        return self.made

    def source(self, part="all"):
        """Return the source, and the map that decodes it."""
        made, kind = self.made, self.kind
        numbers = {"all": "MIXED", "train": "TRAINED", "valid": "HELD_OUT"}[part]
        folder = "classes" if part == "all" else part
        if kind == "keras":
            options = ", shuffle=False" if part == "valid" else ""
            return made.source(KERAS, f"pattern('{folder}'){options}"), ""
        if kind == "files":
            options = "" if self.lists_at_random and part != "valid" else ", shuffle=False"
            return made.source(FILES, f"pattern('{folder}/*/*')", options), ".map(read_labelled)"
        if kind == "records" and part == "all":
            return made.source(RECORDS, "paths('*.tfrecord')"), ".map(parse)"
        numbers = numbers if kind == "mixed" else f"np.sort({numbers})"
        return made.source(SLICES, f"arrays({numbers}{', MASKS' * (kind == 'pairs')})"), ""

    def split(self):
        made, how = self.made, self.pick(["separate", "take", "skip", "shard"])
        self.lists_at_random = self.sometimes()
        is_wrong = how != "separate" and self.has_validation and self.mistake("split")
        if not self.has_validation:
            made.sizes = COUNT, 0
            made.lines.append("trained = " + "".join(self.source()))
        elif how == "separate" or (self.kind == "keras" and not is_wrong):
            made.lines.append("trained = " + "".join(self.source("train")))
            made.lines.append("held_out = " + "".join(self.source("valid")))
        else:
            self.cut(how, is_wrong)

    def cut(self, how, is_wrong):
        made, unit = self.made, BATCH if self.kind == "keras" else 1
        order = f".shuffle({COUNT}, seed=3, reshuffle_each_iteration=False)"
        if is_wrong:
            order = self.pick([f".shuffle({COUNT})", f".shuffle({COUNT}, seed=3)", ""])
        if self.kind == "keras" or (self.kind == "mixed" and not is_wrong and self.sometimes()):
            order = ""
        self.lists_at_random &= bool(is_wrong)
        cuts = {
            "take": [f".take({150 // unit})", f".skip({150 // unit})"],
            "skip": [f".skip({50 // unit})", f".take({50 // unit})"],
            "shard": [".shard(2, 0)", ".shard(2, 1)"],
        }[how]
        if how == "shard":
            made.sizes = 100, 100
            if self.kind == "keras":
                made.planted.add("shards of a loader")
        elif how == "take" and self.mistake("skip past the end"):
            cuts[1] = ".skip(300)"
        elif how == "skip" and self.mistake("no skip"):
            cuts[0] = ""
        source, decode = self.source()
        if self.kind == "files" and self.sometimes():  # Each part lists the files for itself.
            starts = [source + order, self.source()[0] + order]
        else:
            if self.sometimes():
                source, decode = source + decode, ""
                order += ".cache()" * self.sometimes(0.3)
            made.lines.append(f"data = {source}{order}")
            starts = ["data", "data"]
        for name, start, cut in zip(["trained", "held_out"], starts, cuts, strict=True):
            made.lines.append(f"{name} = {start}{cut}{decode}")

    def training(self):
        """The steps get ranks, by which they are sorted. The batch has 6."""
        made, pick, is_batched = self.made, self.pick, self.kind == "keras"
        steps = [] if is_batched else [(6, f".batch({BATCH})")]
        if self.is_scaled:
            steps.append((pick([0, 0, 4.5, 7]), ".map(scale)"))
            if self.mistake("scaled twice"):
                steps.append((pick([0.5, 7]), ".map(normalize)"))
        if not is_batched:
            steps += self.shuffle()
        steps += self.augmentation(is_batched)
        if self.sometimes(0.35):
            made.copies = pick([2, np.inf])
            rank = 1.5 if self.mistake("early repeat") else pick([3.5, 8])
            steps.append((rank, ".repeat(2)" if made.copies == 2 else ".repeat()"))
        if self.mistake("late cache"):
            steps.append((pick([3.2, 5.5, 7.5, 8.5]), ".cache()"))
        elif self.is_scaled and self.has_validation and not is_batched and self.stale_cache():
            steps = [step for step in steps if step[1] != ".map(scale)"]
            steps.append((0, f".map(scale).cache('{self.folder}/cache')"))
        elif not is_batched and self.sometimes(0.3):
            steps.append((1, ".cache()"))
        if not is_batched and self.sometimes(0.2):
            made.rejected = BAD
            steps.append((5.7, ".map(reject_some)"))
            steps.append((6.5 if self.mistake("late ignore_errors") else 5.8, ".ignore_errors()"))
        if self.sometimes():
            steps.append((9, ".prefetch(2)"))
        made.lines.append("train = trained" + "".join(step for _, step in sorted(steps)))

    def stale_cache(self):
        if self.sometimes(0.5) and self.mistake("stale cache"):
            self.made.lines.append(f"list(trained.cache('{self.folder}/cache'))")
            return True
        return False

    def shuffle(self):
        size = self.pick([self.made.sizes[0], 1000])
        forms = {
            None: [(3, f".shuffle({size})")],
            "no shuffle": [],
            "tiny shuffle": [(3, ".shuffle(4)")],
            "fixed shuffle": [(3, f".shuffle({size}, reshuffle_each_iteration=False)")],
            "shuffle of batches": [(6.7, f".shuffle({size})")],
        }
        wrong = [name for name in forms if name]
        return forms[self.mistake(*wrong) or self.mistake(*wrong)]

    def augmentation(self, is_batched):
        made, steps = self.made, []
        if self.sometimes(0.6):
            made.augmentations.add("flip")
            is_pair = self.kind == "pairs"
            name = "flip_both" if is_pair and not self.mistake("mask left") else "flip"
            steps.append((self.pick([2, 4] if is_pair else [2, 4, 7]), f".map({name})"))
        if self.sometimes(0.5):
            fault = self.mistake("NumPy draw", "one draw for a batch", "one draw for a batch")
            if fault or not is_batched:
                made.augmentations.add("dim")
                name = "dim_with_numpy" if fault == "NumPy draw" else "dim"
                rank = 7 if fault == "one draw for a batch" else self.pick([2, 5])
                steps.append((rank, f".map({name})"))
        if steps and self.mistake("global seed"):
            made.lines.insert(0, "tf.random.set_seed(1)")
        return steps

    def validation(self):
        is_batched = self.kind == "keras"
        steps = [] if is_batched else [(6, f".batch({BATCH})")]
        if not is_batched and self.mistake("dropped remainder"):
            steps = [(6, ".batch(16, drop_remainder=True)")]
        if self.is_scaled and not self.mistake("unscaled validation"):
            steps.append((self.pick([0, 7]), ".map(scale)"))
        if self.sometimes() and self.mistake("BGR"):
            steps.append((self.pick([1, 7]), ".map(to_bgr)"))
        if self.mistake("augmented validation"):
            names = ["flip_both" if self.kind == "pairs" else "flip", "dim"]
            steps += [(2, f".map({x})") for x in self.random.sample(names, self.pick([1, 2]))]
        if self.sometimes() and self.mistake("shuffled validation"):
            steps.append((3, ".shuffle(50)"))
        if self.sometimes(0.3):
            steps.append((self.pick([1.5, 8]), ".cache()"))
        self.made.lines.append("validation = held_out" + "".join(x for _, x in sorted(steps)))
