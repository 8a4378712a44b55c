"""Random folders of known truth: each is converted exactly, or refused with a cure that works.

An image's first pixel holds its number, so a record is identified without its file name.
"""

import io
import random
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from helpers import noise, picture_file, read_records
from PIL import Image

import tfrkit

SPLITS = [
    [""],
    ["train", "test"],
    ["train", "val", "test"],
    ["Training", "Validation"],
    ["seg_train", "seg_test", "seg_pred"],
    ["train2017", "val2017"],
    ["train set", "predict"],
]
CLASSES = [
    ["cat", "dog"],
    ["red", "green", "blue"],
    ["bus", "train", "truck"],
    ["with_mask", "without_mask"],
    ["high", "low", "medium"],
    ["test_tube", "beaker", "flask"],
    ["=sum", "é [1]", "it's", "no. 2"],
    ["positive_test", "negative_test"],
]
ROLES = {
    "mask": [("images", "masks"), ("image", "label"), ("img", "gt"), ("frames", "outlines")],
    "target": [("noisy", "clean"), ("input", "target"), ("A", "B")],
}


class Example(NamedTuple):
    number: int
    image: Path
    split: str
    value: object
    """A class, the path of a partner, or None."""


class World(NamedTuple):
    root: Path
    column: str
    examples: list[Example]
    bad: set[int]
    """The examples that are damaged, or that lack their partner or their row."""
    options: dict
    places: dict[str, int]
    """Which part of every path, from its end, is the label and the split."""


def photo_of(number):
    pixels = noise(12, 12, 3, seed=number)
    pixels[0, 0] = number % 256, number // 256, 0
    return pixels


def partner_of(number, column):
    return noise(12, 12, seed=number) % 3 if column == "mask" else photo_of(number + 1000)


def put(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(picture_file(pixels))


def make_world(root, draw):
    shape = draw.choice(["classes", "classes", "table", "mask", "target"])
    column = shape if shape in ROLES else "label"
    splits, classes = draw.choice(SPLITS), draw.choice(CLASSES)
    roles = draw.choice(ROLES.get(column, [("", "")]))
    levels = draw.sample(["split", "kind"], 2) if draw.random() < 0.5 else ["split", "kind"]
    wrapper = draw.choice(["", "", "archive (1)/pets"])
    restarts, suffix = draw.random() < 0.5, draw.choice([".png", ".PNG"])
    has_no_labels = draw.random() < 0.4 and levels[0] == "split"

    examples = []
    for split in splits:
        is_labelled = not (has_no_labels and re.search("test|pred", split))
        for index in range(2 * len(classes)):
            number, label = len(examples), classes[index % len(classes)]
            counts_in_class = restarts and shape == "classes" and is_labelled
            stem = index // len(classes) if counts_in_class else f"{split[:5]}-{number}"

            def path(kind, split=split, stem=stem):
                folders = {"split": split, "kind": kind}
                return root.joinpath(wrapper, *(folders[x] for x in levels), f"{stem}{suffix}")

            image = path((label if shape == "classes" else roles[0]) if is_labelled else "")
            value = (label if column == "label" else path(roles[1])) if is_labelled else None
            put(image, photo_of(number))
            if isinstance(value, Path):
                put(value, partner_of(number, column))
            examples.append(Example(number, image, split, value))
    (root / wrapper / "README.txt").write_text("Notes")

    bad, victim = set(), draw.choice([x for x in examples if x.split == splits[0]])
    fault = draw.choice(["", "", "damaged", "missing"])
    if fault == "damaged":
        victim.image.write_bytes(victim.image.read_bytes()[:100])
        bad.add(victim.number)
    elif fault == "missing" and shape != "classes":
        bad.add(victim.number)
        if column != "label":
            victim.value.unlink()
    options = {}
    if shape == "table":
        rows = [x for x in examples if x.value and not (fault == "missing" and x is victim)]
        names = [x.image.stem if restarts else x.image.relative_to(root) for x in rows]
        table = pd.DataFrame({"file": names, "species": [x.value for x in rows]})
        table.to_csv(root / "key.csv", sep=draw.choice(",;\t"), index=draw.random() < 0.5)
        options = {"labels": root / "key.csv"}
    places = {}
    if shape == "classes" and all(x.value for x in examples):
        used = [level for level in levels if level == "kind" or splits != [""]]
        places = {level: place - len(used) - 1 for place, level in enumerate(used)}
    return World(root, column, examples, bad, options, places)


def written(result):
    """Read each record's number, split and value with TensorFlow and Pillow alone."""
    found = []
    for file in result.files:
        for record in read_records(file):
            features = tf.train.Example.FromString(record).features.feature
            values = {
                key: (x.bytes_list.value or x.float_list.value) for key, x in features.items()
            }
            image, *partner = (
                pixels_of(values[x.key][0]) for x in result.layout.pictures if x.key in values
            )
            number = int(image[0]) + 256 * int(image[1])
            assert image.tolist() == photo_of(number).ravel().tolist()
            value = partner[0].tolist() if partner else None
            if "label" in values and values["label"][0] != -1:
                value = result.folders[int(values["label"][0])]
            split = file.name.removesuffix(".tfrecords") if result.splits else ""
            found.append((number, split, value, Path(values["file_name"][0].decode()).name))
    return sorted(found)


def pixels_of(data):
    if data.startswith(b"\x89PNG"):
        return np.asarray(Image.open(io.BytesIO(data))).ravel()
    return np.frombuffer(data, np.uint8)


def truth(world):
    def value(x):
        is_a_path = isinstance(x.value, Path)
        return partner_of(x.number, world.column).ravel().tolist() if is_a_path else x.value

    kept = [x for x in world.examples if x.number not in world.bad]
    return [(x.number, x.split, value(x), x.image.name) for x in kept]


def convert_or_skip(world, source, path, **options):
    """Follow the cure for unusable images, which must come if there are any."""
    try:
        result = tfrkit.convert(source, path, **options)
    except tfrkit.Error as error:
        if "cannot be written" not in error.cause:
            raise
        assert "skip_unusable=True" in error.cure
        assert all(world.examples[n].image.name in str(error) for n in world.bad) and world.bad
        return tfrkit.convert(source, path, skip_unusable=True, **options)
    assert not world.bad
    return result


def follow_template(world, message):
    """Run the printed lines, with the numbers of the true parts in place of the dots."""
    lines = [line.strip() for line in message.splitlines() if line.startswith("    ")]
    code = "\n".join(lines).replace("...", str(world.places["kind"]), 1)
    if "split" in world.places:
        code = code.replace("...", str(world.places["split"]))
    code = code.replace(', "split": [x.parts[...] for x in files]', "")
    *making, call = code.splitlines()
    exec("\n".join(making), names := {})
    assert call == 'tfrkit.convert(table, "records")'
    return convert_or_skip(world, names["table"], "records")


@pytest.mark.parametrize("seeds", range(10))
def test_each_folder_is_exact_or_refused_and_exact_through_its_table(tmp_path, monkeypatch, seeds):
    outcomes = set()
    for seed in range(30 * seeds, 30 * seeds + 30):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        world = make_world(Path("my [data]"), random.Random(seed))
        try:
            result = convert_or_skip(world, world.root, "out", **world.options)
        except tfrkit.Error as error:
            outcomes.add("refused")
            assert not Path("out").exists() and "x.parts[-1] is" in str(error), seed
            has_splits = world.examples[0].split
            if world.places:
                assert written(follow_template(world, str(error))) == truth(world), seed
            if 'kind="classes"' in error.cure and world.places and not has_splits:
                result = convert_or_skip(world, world.root, "told", kind="classes")
                assert written(result) == truth(world), seed
            stated = re.search(r'files of "(\w+)", .*kind="pairs"', error.message)
            if stated and world.column != "label" and stated[1] in world.examples[0].image.parts:
                result = convert_or_skip(world, world.root, "told", kind="pairs")
                assert written(result) == truth(world), seed
        else:
            outcomes.add("exact")
            assert written(result) == truth(world), seed

        rows = [(x.image, x.value, x.split) for x in world.examples]
        table = pd.DataFrame(rows, columns=["image", world.column, "split"])
        if world.options:  # In the whole table, no row is missing.
            world = world._replace(
                bad={n for n in world.bad if len(world.examples[n].image.read_bytes()) == 100}
            )
        table.to_csv("table.csv", index=False)
        source = "table.csv" if seed % 2 else table
        assert written(convert_or_skip(world, source, "through")) == truth(world), seed
    assert outcomes == {"exact", "refused"}
