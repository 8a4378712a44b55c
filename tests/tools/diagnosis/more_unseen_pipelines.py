"""Thirty image input pipelines, written by a language model without sight of the diagnosis.

They imitate tutorials, competition notebooks, course assignments and research code. Fifteen
have one silent mistake each (`MISTAKEN`) and fifteen have none (`SOUND`). Call `make_data` on
an empty folder, then pass that folder to any pipeline. Each returns a dict with "train" and,
where its author would have them, "validation" and "model".
"""

import json
import os
import random

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import layers
from PIL import Image, ImageDraw, ImageFilter

AUTOTUNE = tf.data.AUTOTUNE
CLASSES = ["cross", "disc", "square", "triangle"]
COUNT = 400
TRAIN_COUNT = 320


# Data


def _draw_scene(rng, label):
    """Return a photo of one shape in a landscape, and a mask holding label + 1 on the shape."""
    width, height = (int(side) for side in rng.integers(64, 97, 2))
    sky = np.array([130, 165, 205]) + rng.normal(0, 22, 3)
    ground = np.array([105, 100, 55]) + rng.normal(0, 22, 3)
    rows = np.linspace(0, 1, height)[:, None, None]
    blend = 1 / (1 + np.exp(-9 * (rows - rng.uniform(0.3, 0.7))))
    pixels = (sky * (1 - blend) + ground * blend) * np.ones((1, width, 1))
    for cells, strength in [(4, 20), (12, 9)]:
        coarse = Image.fromarray(rng.normal(0, strength, (cells, cells)).astype("float32"))
        pixels += np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))[..., None]

    side = int(rng.integers(20, 35))
    left, top = int(rng.integers(3, width - side - 3)), int(rng.integers(3, height - side - 3))
    right, bottom, third = left + side, top + side, side // 3
    mask = Image.new("L", (width, height))
    draw = ImageDraw.Draw(mask)
    if label == 0:
        draw.rectangle([left + third, top, right - third, bottom], fill=1)
        draw.rectangle([left, top + third, right, bottom - third], fill=1)
    elif label == 1:
        draw.ellipse([left, top, right, bottom], fill=2)
    elif label == 2:
        draw.rectangle([left, top, right, bottom], fill=3)
    else:
        draw.polygon([(left, bottom), (right, bottom), (left + side // 2, top)], fill=4)

    tints = np.array([[215, 60, 50], [235, 200, 60], [60, 60, 170], [200, 90, 190]])
    paint = (tints[label] + rng.normal(0, 28, 3)) * (1.1 - 0.3 * rows)
    pixels = np.where(np.asarray(mask)[..., None] > 0, paint, pixels)
    pixels = pixels * rng.uniform(0.8, 1.1) + rng.normal(0, 4, pixels.shape)
    photo = Image.fromarray(pixels.clip(0, 255).astype("uint8"))
    return photo.filter(ImageFilter.GaussianBlur(0.6)), mask


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=92)


def _write_shards(folder, split, table, shards):
    (folder / "records").mkdir(exist_ok=True)
    for shard in range(shards):
        part = table.iloc[shard::shards]
        path = folder / "records" / f"{split}{shard:02d}-{len(part)}.tfrec"
        with tf.io.TFRecordWriter(str(path)) as writer:
            for row in part.itertuples():
                example = tf.train.Example()
                fields = example.features.feature
                for key, name in [
                    ("image", f"images/{row.id}.jpg"),
                    ("mask", f"masks/{row.id}.png"),
                ]:
                    fields[key].bytes_list.value.append((folder / name).read_bytes())
                fields["id"].bytes_list.value.append(row.id.encode())
                fields["class"].int64_list.value.append(row.label)
                fields["box"].float_list.value.extend([row.ymin, row.xmin, row.ymax, row.xmax])
                writer.write(example.SerializeToString())


def make_data(folder):
    """Write the same 400 scenes into an empty folder, in every layout that the pipelines read."""
    rng = np.random.default_rng(7)
    labels = rng.permutation(np.arange(COUNT) % len(CLASSES))
    rows, thumbnails, annotations = [], [], []
    for index, label in enumerate(labels.tolist()):
        photo, mask = _draw_scene(rng, label)
        name, kind = f"{index:04d}", CLASSES[label]
        split = "train" if index < TRAIN_COUNT else "val"
        _save(photo, folder / "images" / f"{name}.jpg")
        _save(mask, folder / "masks" / f"{name}.png")
        _save(photo, folder / "photos" / kind / f"{name}.jpg")
        _save(photo, folder / "split" / split / kind / f"{name}.jpg")
        if split == "val" and kind != "disc":
            _save(photo, folder / "field_trip" / kind / f"{name}.jpg")

        square = photo.resize((64, 64))
        pair = Image.new("RGB", (128, 64))
        pair.paste(square, (0, 0))
        pair.paste(square.convert("L").filter(ImageFilter.CONTOUR), (64, 0))
        _save(pair, folder / "pairs" / split / f"{name}.png")
        thumbnails.append(np.asarray(photo.resize((32, 32))))

        left, top, right, bottom = mask.getbbox()
        rows.append(
            {
                "id": name,
                "label": label,
                "kind": kind,
                "split": split,
                "ymin": top / photo.height,
                "xmin": left / photo.width,
                "ymax": bottom / photo.height,
                "xmax": right / photo.width,
                "coverage": float((np.asarray(mask) > 0).mean()),
                "aspect": photo.width / photo.height,
            }
        )
        objects = [{"bbox": [left, top, right - left, bottom - top], "category": label}]
        annotations.append({"file": f"{name}.jpg", "objects": objects})

    table = pd.DataFrame(rows)
    table.to_csv(folder / "labels.csv", index=False)
    (folder / "annotations.json").write_text(json.dumps(annotations))
    _write_shards(folder, "train", table[:TRAIN_COUNT], 4)
    _write_shards(folder, "val", table[TRAIN_COUNT:], 2)

    x = np.stack(thumbnails)
    np.savez(
        folder / "arrays.npz",
        x_train=x[:TRAIN_COUNT],
        y_train=labels[:TRAIN_COUNT],
        x_test=x[TRAIN_COUNT:],
        y_test=labels[TRAIN_COUNT:],
    )
    # The binary layout of CIFAR-10: a label byte, then the red, green and blue planes.
    planes = x.transpose(0, 3, 1, 2).reshape(COUNT, -1)
    binary = np.column_stack([labels.astype("uint8"), planes])
    binary[:TRAIN_COUNT].tofile(folder / "data_batch.bin")
    binary[TRAIN_COUNT:].tofile(folder / "test_batch.bin")


# Shared pieces


def _table(folder):
    table = pd.read_csv(folder / "labels.csv", dtype={"id": str})
    table["path"] = [str(folder / "images" / f"{name}.jpg") for name in table["id"]]
    table["mask_path"] = [str(folder / "masks" / f"{name}.png") for name in table["id"]]
    return table


def _arrays(folder):
    with np.load(folder / "arrays.npz") as data:
        return (data["x_train"], data["y_train"]), (data["x_test"], data["y_test"])


def _files(folder, pattern):
    return sorted(str(path) for path in folder.glob(pattern))


def _classifier(size, *first_layers, loss="sparse_categorical_crossentropy"):
    model = keras.Sequential(
        [
            keras.Input((size, size, 3)),
            *first_layers,
            layers.Conv2D(8, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(16, 3, activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(len(CLASSES), activation="softmax"),
        ]
    )
    model.compile(optimizer="adam", loss=loss, metrics=["accuracy"])
    return model


def _pixel_model(shape, channels, activation, loss):
    inputs = keras.Input(shape)
    x = layers.Conv2D(8, 3, strides=2, padding="same", activation="relu")(inputs)
    x = layers.Conv2DTranspose(8, 3, strides=2, padding="same", activation="relu")(x)
    model = keras.Model(inputs, layers.Conv2D(channels, 1, activation=activation)(x))
    model.compile(optimizer="adam", loss=loss)
    return model


# Pipelines


def garden_tutorial(folder):
    options = {"validation_split": 0.2, "seed": 123, "image_size": (64, 64), "batch_size": 32}
    data_dir = folder / "photos"
    train_ds = keras.utils.image_dataset_from_directory(data_dir, subset="training", **options)
    val_ds = keras.utils.image_dataset_from_directory(data_dir, subset="validation", **options)

    normalization_layer = layers.Rescaling(1.0 / 255)
    train_ds = train_ds.map(lambda x, y: (normalization_layer(x), y))
    val_ds = val_ds.map(lambda x, y: (normalization_layer(x), y))

    train_ds = train_ds.prefetch(AUTOTUNE)
    val_ds = val_ds.cache().prefetch(AUTOTUNE)
    model = _classifier(64, layers.RandomFlip("horizontal"), layers.Rescaling(1.0 / 255))
    return {"train": train_ds, "validation": val_ds, "model": model}


def tpu_starter(folder):
    def read_labeled_tfrecord(serialized):
        spec = {
            "image": tf.io.FixedLenFeature([], tf.string),
            "class": tf.io.FixedLenFeature([], tf.int64),
        }
        example = tf.io.parse_single_example(serialized, spec)
        image = tf.cast(tf.io.decode_jpeg(example["image"], channels=3), tf.float32) / 255.0
        return tf.image.resize(image, [64, 64]), tf.cast(example["class"], tf.int32)

    def load_dataset(filenames, ordered):
        options = tf.data.Options()
        options.deterministic = ordered
        dataset = tf.data.TFRecordDataset(filenames, num_parallel_reads=AUTOTUNE)
        return dataset.with_options(options).map(read_labeled_tfrecord, AUTOTUNE)

    def data_augment(image, label):
        image = tf.image.random_flip_left_right(image)
        return tf.image.random_saturation(image, 0.8, 1.2), label

    train = load_dataset(_files(folder, "records/train*.tfrec"), ordered=False)
    train = train.map(data_augment, AUTOTUNE).repeat().shuffle(512).batch(16).prefetch(AUTOTUNE)
    valid = load_dataset(_files(folder, "records/val*.tfrec"), ordered=True).batch(16).cache()
    return {"train": train, "validation": valid, "model": _classifier(64)}


def leaf_notebook(folder):
    df = _table(folder)

    def load(path, label):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize(image, (48, 48)) / 255.0, label

    full = tf.data.Dataset.from_tensor_slices((df["path"].tolist(), df["label"].to_numpy()))
    full = full.shuffle(len(df), seed=42).map(load, num_parallel_calls=AUTOTUNE)
    train_size = int(0.8 * len(df))
    return {
        "train": full.take(train_size).batch(32).prefetch(AUTOTUNE),
        "validation": full.skip(train_size).batch(32).prefetch(AUTOTUNE),
        "model": _classifier(48),
    }


def street_scenes(folder):
    def parse(serialized):
        spec = {key: tf.io.FixedLenFeature([], tf.string) for key in ("image", "mask")}
        example = tf.io.parse_single_example(serialized, spec)
        image = tf.image.resize(tf.io.decode_jpeg(example["image"], 3), (56, 56)) / 127.5 - 1
        mask = tf.image.resize(tf.io.decode_png(example["mask"], 1), (56, 56), method="nearest")
        return image, tf.cast(mask, tf.int32)

    def pad(image, mask):
        border = [[4, 4], [4, 4], [0, 0]]
        return tf.pad(image, border), tf.pad(mask, border, constant_values=255)

    def augment(pair, seed):
        image, mask = pad(*pair)
        crop_seed, flip_seed = tf.unstack(tf.random.split(seed, 2))
        image = tf.image.stateless_random_crop(image, (56, 56, 3), crop_seed)
        mask = tf.image.stateless_random_crop(mask, (56, 56, 1), crop_seed)
        image = tf.image.stateless_random_flip_left_right(image, flip_seed)
        mask = tf.image.stateless_random_flip_left_right(mask, flip_seed)
        return image, mask

    seeds = tf.data.Dataset.random(seed=0, rerandomize_each_iteration=True).batch(2)
    pairs = tf.data.TFRecordDataset(_files(folder, "records/train*")).map(parse).cache()
    train = tf.data.Dataset.zip(pairs.shuffle(400), seeds).map(augment, AUTOTUNE).batch(8)
    val = tf.data.TFRecordDataset(_files(folder, "records/val*")).map(parse).batch(8)
    loss = keras.losses.SparseCategoricalCrossentropy(ignore_class=255)
    model = _pixel_model((56, 56, 3), 5, "softmax", loss)
    return {"train": train, "validation": val, "model": model}


def lesion_unet(folder):
    images, masks = _files(folder, "images/*.jpg"), _files(folder, "masks/*.png")

    def read_pair(image_path, mask_path):
        image = tf.io.decode_jpeg(tf.io.read_file(image_path), channels=3)
        mask = tf.io.decode_png(tf.io.read_file(mask_path), channels=1)
        image = tf.image.resize(image, [64, 64]) / 255.0
        mask = tf.image.resize(mask, [64, 64], method="nearest")
        return image, tf.cast(mask > 0, tf.float32)

    def augment(image, mask):
        image = tf.image.random_flip_left_right(image)
        mask = tf.image.random_flip_left_right(mask)
        return tf.clip_by_value(tf.image.random_contrast(image, 0.9, 1.1), 0, 1), mask

    def tf_dataset(x, y, training):
        ds = tf.data.Dataset.from_tensor_slices((x, y)).map(read_pair)
        if training:
            ds = ds.shuffle(len(x)).map(augment)
        return ds.batch(8).prefetch(2)

    return {
        "train": tf_dataset(images[:320], masks[:320], True),
        "validation": tf_dataset(images[320:], masks[320:], False),
        "model": _pixel_model((64, 64, 3), 1, "sigmoid", "binary_crossentropy"),
    }


def bird_feeder(folder):
    names = np.array(sorted(path.name for path in (folder / "photos").iterdir()))
    files = tf.data.Dataset.list_files(str(folder / "photos/*/*.jpg"), shuffle=False)
    count = int(files.cardinality())
    files = files.shuffle(count, seed=5, reshuffle_each_iteration=False)

    def process_path(path):
        label = tf.argmax(tf.strings.split(path, os.sep)[-2] == names)
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize_with_pad(image, 64, 64), label

    train = files.skip(count // 5).map(process_path, AUTOTUNE).cache().shuffle(1000).batch(32)
    val = files.take(count // 5).map(process_path, AUTOTUNE).cache().batch(32)
    model = _classifier(64, layers.Rescaling(1 / 127.5, offset=-1))
    return {"train": train, "validation": val, "model": model}


def recycling_sorter(folder):
    def build(split):
        paths, labels = [], []
        for index, name in enumerate(CLASSES):
            found = _files(folder / "split" / split / name, "*.jpg")
            paths += found
            labels += [index] * len(found)
        return tf.data.Dataset.from_tensor_slices((paths, labels)).map(load, AUTOTUNE)

    def load(path, label):
        image = tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)
        return tf.image.resize(image, [56, 56]) / 255, tf.one_hot(label, len(CLASSES))

    batch_size = 16
    return {
        "train": build("train").shuffle(batch_size).batch(batch_size).prefetch(1),
        "validation": build("val").batch(batch_size),
        "model": _classifier(56, loss="categorical_crossentropy"),
    }


def two_view_pretraining(folder):
    def view(image):
        side = tf.random.uniform([], 40, 65, tf.int32)
        image = tf.image.resize(tf.image.random_crop(image, [side, side, 3]), [40, 40])
        image = tf.image.random_flip_left_right(image)
        if tf.random.uniform([]) < 0.8:
            image = tf.image.random_brightness(image, 0.2)
            image = tf.clip_by_value(tf.image.random_contrast(image, 0.6, 1.4), 0, 1)
            image = tf.image.random_hue(image, 0.1)
        if tf.random.uniform([]) < 0.2:
            image = tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(image))
        return tf.clip_by_value(image, 0, 1)

    def two_views(path):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        image = tf.image.convert_image_dtype(image, tf.float32)
        return {"query": view(image), "key": view(image)}

    files = tf.data.Dataset.list_files(str(folder / "images/*.jpg"))
    return {"train": files.map(two_views, AUTOTUNE).batch(64, drop_remainder=True)}


def small_resnet_lab(folder):
    (x_train, y_train), (x_test, y_test) = _arrays(folder)

    def scale(image, label):
        return tf.cast(image, tf.float32) / 255.0, label

    def augment(image, label):
        image = tf.pad(image, [[4, 4], [4, 4], [0, 0]], mode="REFLECT")
        image = tf.image.random_crop(image, [32, 32, 3])
        return tf.image.random_flip_left_right(image), label

    train = (
        tf.data.Dataset.from_tensor_slices((x_train, y_train))
        .map(scale, num_parallel_calls=AUTOTUNE)
        .map(augment, num_parallel_calls=AUTOTUNE)
        .cache()
        .shuffle(len(x_train))
        .batch(32)
        .prefetch(AUTOTUNE)
    )
    test = tf.data.Dataset.from_tensor_slices((x_test, y_test)).map(scale).batch(32).cache()
    return {"train": train, "validation": test, "model": _classifier(32)}


def regularisation_study(folder):
    (x_train, y_train), (x_test, y_test) = _arrays(folder)
    mean, std = x_train.mean((0, 1, 2)), x_train.std((0, 1, 2))

    def slices(x, y):
        x = ((x - mean) / std).astype("float32")
        return tf.data.Dataset.from_tensor_slices((x, np.eye(4, dtype="float32")[y]))

    def mix(first, second):
        a, b = tf.unstack(tf.random.gamma([2, tf.shape(first[0])[0]], 0.4))
        weight = tf.math.divide_no_nan(a, a + b)[:, None]
        pixel_weight = weight[:, None, None]
        images = pixel_weight * first[0] + (1 - pixel_weight) * second[0]
        return images, weight * first[1] + (1 - weight) * second[1]

    one = slices(x_train, y_train).shuffle(1024).batch(32)
    two = slices(x_train, y_train).shuffle(1024).batch(32)
    return {
        "train": tf.data.Dataset.zip(one, two).map(mix, AUTOTUNE),
        "validation": slices(x_test, y_test).batch(32),
        "model": _classifier(32, loss="categorical_crossentropy"),
    }


def retina_grading(folder):
    df = _table(folder)
    train_df, valid_df = df[df.split == "train"], df[df.split == "val"]

    def read(path):
        return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), channels=3), [64, 64])

    def train_preprocess(path, label):
        image = tf.image.random_flip_left_right(read(path))
        return keras.applications.mobilenet_v2.preprocess_input(image), label

    def valid_preprocess(path, label):
        return read(path) / 255.0, label

    train = tf.data.Dataset.from_tensor_slices((list(train_df.path), list(train_df.label)))
    valid = tf.data.Dataset.from_tensor_slices((list(valid_df.path), list(valid_df.label)))
    return {
        "train": train.shuffle(2048).map(train_preprocess, AUTOTUNE).batch(16),
        "validation": valid.map(valid_preprocess, AUTOTUNE).batch(16),
        "model": _classifier(64),
    }


def anchor_detector(folder):
    entries = json.loads((folder / "annotations.json").read_text())

    def source(part):
        return tf.data.Dataset.from_tensor_slices(
            (
                [str(folder / "images" / entry["file"]) for entry in part],
                tf.ragged.constant(
                    [[item["bbox"] for item in entry["objects"]] for entry in part],
                    dtype=tf.float32,
                    ragged_rank=1,
                ),
                tf.ragged.constant([[item["category"] for item in e["objects"]] for e in part]),
            )
        ).map(load, AUTOTUNE)

    def load(path, xywh, classes):
        image = tf.cast(tf.io.decode_jpeg(tf.io.read_file(path), 3), tf.float32) / 255
        boxes = tf.concat([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)
        return {"images": image, "boxes": boxes, "classes": classes}

    def flip(sample):
        image, boxes = sample["images"], sample["boxes"]
        if tf.random.uniform([]) < 0.5:
            width = tf.cast(tf.shape(image)[1], tf.float32)
            x1, y1, x2, y2 = tf.unstack(boxes, 4, axis=1)
            image = tf.image.flip_left_right(image)
            boxes = tf.stack([width - x2, y1, width - x1, y2], axis=1)
        return {**sample, "images": image, "boxes": boxes}

    shapes = {"images": [96, 96, 3], "boxes": [4, 4], "classes": [4]}
    fill = {"images": 0.0, "boxes": -1.0, "classes": -1}
    return {
        "train": source(entries[:320]).shuffle(320).map(flip).padded_batch(8, shapes, fill),
        "validation": source(entries[320:]).padded_batch(8, shapes, fill),
    }


def land_cover(folder):
    df = _table(folder)

    def read_image(path, mask=False):
        data = tf.io.read_file(path)
        image = tf.io.decode_png(data, channels=1) if mask else tf.io.decode_jpeg(data, channels=3)
        image = tf.image.resize(image, [48, 48])
        return image if mask else image / 127.5 - 1

    def data_generator(rows, shuffle):
        ds = tf.data.Dataset.from_tensor_slices((list(rows.path), list(rows.mask_path)))
        if shuffle:
            ds = ds.shuffle(len(rows))
        return ds.map(lambda x, y: (read_image(x), read_image(y, mask=True)), AUTOTUNE).batch(4)

    return {
        "train": data_generator(df[:320], True),
        "validation": data_generator(df[320:], False),
        "model": _pixel_model((48, 48, 3), 5, "softmax", "sparse_categorical_crossentropy"),
    }


def sketch_to_photo(folder):
    def load(path):
        both = tf.cast(tf.io.decode_png(tf.io.read_file(path), channels=3), tf.float32)
        half = tf.shape(both)[1] // 2
        return both[:, half:], both[:, :half]

    def jitter(sketch, photo):
        stacked = tf.image.resize(tf.concat([sketch, photo], -1), [72, 72], method="nearest")
        stacked = tf.image.random_flip_left_right(tf.image.random_crop(stacked, [64, 64, 6]))
        return stacked[..., :3], stacked[..., 3:]

    def normalize(sketch, photo):
        return sketch / 127.5 - 1, photo / 127.5 - 1

    train = tf.data.Dataset.list_files(str(folder / "pairs/train/*.png")).map(load).map(jitter)
    test = tf.data.Dataset.list_files(str(folder / "pairs/val/*.png")).map(load)
    return {"train": train.map(normalize).batch(1), "validation": test.map(normalize).batch(1)}


def plate_locator(folder):
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "class": tf.io.FixedLenFeature([], tf.int64),
        "box": tf.io.FixedLenFeature([4], tf.float32),
    }

    def parse(serialized):
        example = tf.io.parse_single_example(serialized, spec)
        image = tf.image.resize(tf.io.decode_jpeg(example["image"], 3), (64, 64)) / 255
        return image, {"label": example["class"], "bbox": example["box"]}

    def augment(image, targets):
        image = tf.image.random_brightness(tf.image.random_flip_left_right(image), 0.1)
        return tf.clip_by_value(image, 0, 1), targets

    train = tf.data.TFRecordDataset(_files(folder, "records/train*")).map(parse).shuffle(500)
    val = tf.data.TFRecordDataset(_files(folder, "records/val*")).map(parse)

    inputs = keras.Input((64, 64, 3))
    x = layers.Flatten()(layers.Conv2D(8, 5, strides=4, activation="relu")(inputs))
    outputs = {
        "label": layers.Dense(4, activation="softmax", name="label")(x),
        "bbox": layers.Dense(4, activation="sigmoid", name="bbox")(x),
    }
    model = keras.Model(inputs, outputs)
    model.compile("adam", loss={"label": "sparse_categorical_crossentropy", "bbox": "mse"})
    return {"train": train.map(augment).batch(16), "validation": val.batch(16), "model": model}


def upscaler(folder):
    paths = _files(folder, "images/*.jpg")

    def read(path):
        return tf.io.decode_jpeg(tf.io.read_file(path), channels=3)

    def random_patch(image):
        patch = tf.image.random_crop(image, [48, 48, 3])
        return tf.image.rot90(patch, tf.random.uniform([], 0, 4, tf.int32))

    def centre_patch(image):
        return tf.image.resize_with_crop_or_pad(image, 48, 48)

    def low_and_high(patch):
        high = tf.image.convert_image_dtype(patch, tf.float32)
        return tf.image.resize(high, [24, 24], method="area"), high

    train = tf.data.Dataset.from_tensor_slices(paths[:350]).map(read).cache()
    train = train.repeat(3).shuffle(1050).map(random_patch).batch(16).map(low_and_high)
    val = tf.data.Dataset.from_tensor_slices(paths[350:]).map(read).map(centre_patch)
    model = keras.Sequential(
        [keras.Input((None, None, 3)), layers.UpSampling2D(), layers.Conv2D(3, 3, padding="same")]
    )
    model.compile(optimizer="adam", loss="mae")
    return {"train": train, "validation": val.batch(16).map(low_and_high), "model": model}


def satellite_tiles(folder):
    def decode(serialized):
        example = tf.io.parse_single_example(
            serialized,
            {
                "image": tf.io.FixedLenFeature([], tf.string),
                "class": tf.io.FixedLenFeature([], tf.int64),
            },
        )
        image = tf.image.resize(tf.io.decode_jpeg(example["image"], channels=3), [56, 56])
        return image, example["class"]

    def transform(image, label):
        if random.random() > 0.5:
            image = tf.image.flip_left_right(image)
        image = tf.image.rot90(image, k=random.randint(0, 3))
        return image, label

    train = tf.data.TFRecordDataset(_files(folder, "records/train*")).map(decode, AUTOTUNE)
    train = train.shuffle(1024).map(transform, AUTOTUNE).batch(32).prefetch(AUTOTUNE)
    val = tf.data.TFRecordDataset(_files(folder, "records/val*")).map(decode).batch(32)
    return {"train": train, "validation": val, "model": _classifier(56, layers.Rescaling(1 / 255))}


def defect_screening(folder):
    df = _table(folder)
    df["target"] = (df.kind == "cross").astype("float32")
    train_df, val_df = df[df.split == "train"], df[df.split == "val"]

    def rows(part):
        return tf.data.Dataset.from_tensor_slices((list(part.path), part[["target"]].to_numpy()))

    def load(path, target):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=1)
        return tf.image.per_image_standardization(tf.image.resize(image, [48, 48])), target

    streams = [rows(part).shuffle(len(part)).repeat() for _, part in train_df.groupby("target")]
    train = tf.data.Dataset.sample_from_datasets(streams, weights=[0.5, 0.5]).map(load, AUTOTUNE)
    train = train.map(lambda x, y: (tf.image.random_flip_left_right(x), y)).batch(32)
    model = keras.Sequential(
        [
            keras.Input((48, 48, 1)),
            layers.Conv2D(8, 3, activation="relu"),
            layers.GlobalMaxPooling2D(),
            layers.Dense(1, activation="sigmoid"),
        ]
    )
    model.compile("adam", loss="binary_crossentropy", metrics=[keras.metrics.AUC()])
    return {"train": train, "validation": rows(val_df).map(load).batch(32), "model": model}


def dog_breeds(folder):
    df = _table(folder)

    def process_image(path, label):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        image = tf.image.resize(image, [64, 64])
        return tf.image.convert_image_dtype(image, tf.float32), label

    def augment(image, label):
        image = tf.image.random_flip_left_right(image)
        image = tf.image.random_brightness(image, max_delta=0.15)
        return tf.clip_by_value(image, 0.0, 1.0), label

    def create_batches(part, training=False):
        data = tf.data.Dataset.from_tensor_slices((list(part.path), list(part.label)))
        if training:
            return data.shuffle(len(part)).map(process_image).map(augment).batch(32)
        return data.map(process_image).batch(32)

    return {
        "train": create_batches(df[:320], training=True),
        "validation": create_batches(df[320:]),
        "model": _classifier(64),
    }


def vgg_transfer(folder):
    def load(split):
        return keras.utils.image_dataset_from_directory(
            folder / "split" / split,
            label_mode="categorical",
            image_size=(64, 64),
            batch_size=None,
            shuffle=False,
        )

    def preprocess(images, labels):
        return keras.applications.vgg16.preprocess_input(images), labels

    augmenter = keras.Sequential([layers.RandomFlip("horizontal"), layers.RandomRotation(0.03)])
    train = load("train").cache().shuffle(1000).batch(20)
    train = train.map(lambda x, y: (augmenter(x, training=True), y)).map(preprocess)
    return {
        "train": train.prefetch(AUTOTUNE),
        "validation": load("val").batch(20).map(preprocess),
        "model": _classifier(64, loss="categorical_crossentropy"),
    }


def fruit_assignment(folder):
    train_ds = keras.utils.image_dataset_from_directory(
        folder / "photos",
        validation_split=0.25,
        subset="training",
        seed=123,
        image_size=(48, 48),
    )
    val_ds = keras.utils.image_dataset_from_directory(
        folder / "photos",
        validation_split=0.25,
        subset="validation",
        seed=42,
        image_size=(48, 48),
    )
    model = _classifier(48, layers.Rescaling(1.0 / 255), layers.RandomZoom(0.1))
    return {"train": train_ds, "validation": val_ds, "model": model}


def style_domains(folder):
    def domain(kinds):
        patterns = [str(folder / "photos" / kind / "*.jpg") for kind in kinds]
        return tf.data.Dataset.list_files(patterns).map(load, AUTOTUNE).batch(4)

    def load(path):
        image = tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), [72, 72])
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [64, 64, 3]))
        return image / 127.5 - 1

    # CycleGAN: the two domains are unpaired, so each is shuffled and cropped on its own.
    domain_a, domain_b = domain(["disc", "square"]), domain(["cross", "triangle"])
    return {"train": tf.data.Dataset.zip(domain_a, domain_b).prefetch(AUTOTUNE)}


def whale_baseline(folder):
    def parse(serialized):
        spec = {
            "image": tf.io.FixedLenFeature([], tf.string),
            "class": tf.io.FixedLenFeature([], tf.int64),
        }
        example = tf.io.parse_single_example(serialized, spec)
        image = tf.image.resize(tf.io.decode_jpeg(example["image"], 3), [64, 64]) / 255
        return image, example["class"]

    def augment(image, label):
        image = tf.image.resize(tf.image.random_crop(image, [52, 52, 3]), [64, 64])
        image = tf.image.random_flip_left_right(image)
        image = tf.image.random_contrast(tf.image.random_brightness(image, 0.2), 0.7, 1.3)
        return tf.clip_by_value(image, 0, 1), label

    def get_dataset(pattern, shuffle=True, use_augment=True):
        ds = tf.data.TFRecordDataset(_files(folder, pattern)).map(parse, AUTOTUNE).cache()
        if shuffle:
            ds = ds.shuffle(1024)
        if use_augment:
            ds = ds.map(augment, AUTOTUNE)
        return ds.batch(16).prefetch(AUTOTUNE)

    return {
        "train": get_dataset("records/train*"),
        "validation": get_dataset("records/val*", shuffle=False),
        "model": _classifier(64),
    }


def canopy_regression(folder):
    df = _table(folder)
    rng = np.random.default_rng()

    def dataset(part, training):
        def generate():
            rows = part.sample(frac=1, random_state=rng) if training else part
            for row in rows.itertuples():
                with Image.open(row.path) as file:
                    image = np.asarray(file.resize((48, 48)))
                if training and rng.random() < 0.5:
                    image = image[:, ::-1]
                yield {"image": image, "aspect": [row.aspect]}, [100 * row.coverage]

        features = {"image": tf.TensorSpec((48, 48, 3), tf.uint8), "aspect": tf.TensorSpec((1,))}
        signature = (features, tf.TensorSpec((1,)))
        return tf.data.Dataset.from_generator(generate, output_signature=signature).batch(16)

    inputs = {
        "image": keras.Input((48, 48, 3), name="image"),
        "aspect": keras.Input((1,), name="aspect"),
    }
    x = layers.Conv2D(8, 3, activation="relu")(layers.Rescaling(1 / 255)(inputs["image"]))
    x = layers.Concatenate()([layers.GlobalAveragePooling2D()(x), inputs["aspect"]])
    model = keras.Model(inputs, layers.Dense(1)(x))
    model.compile(optimizer="adam", loss="mse")
    return {
        "train": dataset(df[df.split == "train"], True),
        "validation": dataset(df[df.split == "val"], False),
        "model": model,
    }


def cactus_kernel(folder):
    df = _table(folder)

    def load(path):
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize(image, [40, 40]) / 255.0

    def labelled(part):
        image_ds = tf.data.Dataset.list_files(list(part.path)).map(load, AUTOTUNE)
        label_ds = tf.data.Dataset.from_tensor_slices(part.label.to_numpy())
        return tf.data.Dataset.zip((image_ds, label_ds))

    return {
        "train": labelled(df[:320]).shuffle(320).batch(32).prefetch(AUTOTUNE),
        "validation": labelled(df[320:]).batch(32),
        "model": _classifier(40),
    }


def denoising_homework(folder):
    (x_train, _), (x_test, _) = _arrays(folder)

    def clean(x):
        ds = tf.data.Dataset.from_tensor_slices(x)
        return ds.map(lambda image: tf.image.rgb_to_grayscale(tf.cast(image, tf.float32) / 255))

    def corrupt(image, noise):
        return tf.clip_by_value(image + 0.15 * noise, 0, 1), image

    train = clean(x_train).shuffle(1000).batch(32)
    train = train.map(lambda x: corrupt(x, tf.random.normal(tf.shape(x))))
    val = clean(x_test).enumerate()
    val = val.map(lambda i, x: corrupt(x, tf.random.stateless_normal(tf.shape(x), [i, 1])))
    model = _pixel_model((32, 32, 1), 1, "sigmoid", "mse")
    return {"train": train, "validation": val.batch(32), "model": model}


def mushroom_survey(folder):
    def load(directory, shuffle):
        ds = keras.utils.image_dataset_from_directory(
            directory, image_size=(56, 56), batch_size=16, shuffle=shuffle
        )
        return ds.map(lambda x, y: (x / 255, y)).prefetch(AUTOTUNE)

    return {
        "train": load(folder / "split" / "train", True),
        "validation": load(folder / "field_trip", False),
        "model": _classifier(56, layers.RandomFlip("horizontal")),
    }


def rotation_pretext(folder):
    def decode(serialized):
        spec = {"image": tf.io.FixedLenFeature([], tf.string)}
        image = tf.io.decode_jpeg(tf.io.parse_single_example(serialized, spec)["image"], 3)
        image = tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), [40, 40])
        return (image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]

    def all_rotations(images):
        rotated = tf.concat([tf.image.rot90(images, k) for k in range(4)], axis=0)
        return rotated, tf.repeat(tf.range(4), tf.shape(images)[0])

    def input_fn(split, training):
        files = tf.data.Dataset.list_files(str(folder / f"records/{split}*"), shuffle=training)
        ds = files.interleave(tf.data.TFRecordDataset, cycle_length=4)
        if training:
            ds = ds.shuffle(128)
        return ds.map(decode, AUTOTUNE).batch(8).map(all_rotations).prefetch(AUTOTUNE)

    return {
        "train": input_fn("train", True),
        "validation": input_fn("val", False),
        "model": _classifier(40),
    }


def binary_batches(folder):
    def parse_record(record):
        values = tf.io.decode_raw(record, tf.uint8)
        image = tf.reshape(values[1:], [32, 32, 3])
        return tf.cast(image, tf.float32) / 255, tf.cast(values[0], tf.int32)

    def records(name):
        ds = tf.data.FixedLengthRecordDataset(str(folder / name), 1 + 3 * 32 * 32)
        return ds.map(parse_record, num_parallel_calls=4)

    return {
        "train": records("data_batch.bin").shuffle(10_000).repeat().batch(64),
        "validation": records("test_batch.bin").batch(64),
        "model": _classifier(32),
    }


def weighted_finetune(folder):
    (x_train, y_train), (x_test, y_test) = _arrays(folder)
    class_weights = tf.constant(len(y_train) / (4 * np.bincount(y_train)), tf.float32)

    def cutout(image):
        top, left = np.random.randint(0, 25, 2)
        image = image.copy()
        image[top : top + 8, left : left + 8] = 127
        return image

    def train_example(image, label):
        image = tf.ensure_shape(tf.numpy_function(cutout, [image], tf.uint8), [32, 32, 3])
        target = 0.9 * tf.one_hot(label, 4) + 0.1 / 4
        return tf.cast(image, tf.float32), target, tf.gather(class_weights, label)

    train = tf.data.Dataset.from_tensor_slices((x_train, y_train)).shuffle(len(x_train), seed=1)
    val = tf.data.Dataset.from_tensor_slices((x_test.astype("float32"), tf.one_hot(y_test, 4)))
    normalization = layers.Normalization()
    normalization.adapt(x_train.astype("float32"))
    return {
        "train": train.map(train_example).batch(48, drop_remainder=True),
        "validation": val.batch(48),
        "model": _classifier(32, normalization, loss="categorical_crossentropy"),
    }


MISTAKEN = {
    garden_tutorial: "The datasets divide by 255 and the model's Rescaling layer does so again.",
    leaf_notebook: (
        "The data is reshuffled each epoch before take and skip, so validation images are "
        "trained on."
    ),
    lesion_unet: "Image and mask are flipped independently, so half of the training pairs differ.",
    recycling_sorter: (
        "Files sorted by class pass through a shuffle buffer of 16, so each batch is mostly "
        "one class."
    ),
    small_resnet_lab: "The cache follows the augmentation, so every epoch repeats the same crops.",
    retina_grading: "Training images are scaled to [-1, 1] but validation images to [0, 1].",
    land_cover: "Masks of class ids are resized bilinearly, which invents classes along edges.",
    plate_locator: "Training images are flipped at random but their boxes are not.",
    satellite_tiles: (
        "Python's random numbers are drawn once, when map traces the function, so every image "
        "gets the same flip and rotation in every epoch."
    ),
    dog_breeds: (
        "convert_image_dtype does not scale the floats that resize returns, so the clip to "
        "[0, 1] turns training images almost wholly white."
    ),
    fruit_assignment: "The two subsets are split with different seeds, so they overlap.",
    whale_baseline: "The random training augmentation is also applied to the validation set.",
    cactus_kernel: "list_files shuffles the paths, so images are zipped with the wrong labels.",
    mushroom_survey: (
        "The validation folder lacks one class, so its inferred labels give two classes "
        "different numbers than in training."
    ),
    binary_batches: (
        "Channel-first bytes are reshaped to channel-last without a transpose, which scrambles "
        "every image."
    ),
}

SOUND = [
    tpu_starter,
    street_scenes,
    bird_feeder,
    two_view_pretraining,
    regularisation_study,
    anchor_detector,
    sketch_to_photo,
    upscaler,
    defect_screening,
    vgg_transfer,
    style_domains,
    canopy_regression,
    denoising_homework,
    rotation_pretext,
    weighted_finetune,
]
