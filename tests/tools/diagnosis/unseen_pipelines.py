"""Thirty image input pipelines in the styles of tutorials and competition notebooks.

A model wrote these without seeing the diagnosis, and labelled them itself. Fifteen are sound
(`SOUND`), and fifteen hold exactly one silent mistake each (`MISTAKEN`).

Call `make_data(folder)` once. Each pipeline takes that folder and returns a dict with "train"
and, where the imagined script has them, "validation" and "model". A pipeline may set a global
seed, which the caller should reset.
"""

import csv
import io
import json
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

AUTOTUNE = tf.data.AUTOTUNE
CLASSES = ["circle", "cross", "square", "triangle"]
NUM_CLASSES = len(CLASSES)


# Data


def _background(rng, height, width):
    """Sky above and ground below, with blotches and grain."""
    rows = np.linspace(0, 1, height)[:, None, None]
    sky = np.array([120, 160, 205]) + rng.normal(0, 20, 3)
    ground = np.array([85, 100, 50]) + rng.normal(0, 18, 3)
    blend = 1 / (1 + np.exp(-14 * (rows - rng.uniform(0.3, 0.7))))
    coarse = Image.fromarray(rng.normal(0, 17, (7, 7)).astype("float32"))
    blotches = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))[..., None]
    grain = rng.normal(0, 4, (height, width, 1))
    return sky * (1 - blend) + ground * blend + blotches + grain


def _stencil(kind, left, top, side, height, width):
    canvas = Image.new("L", (width, height))
    draw = ImageDraw.Draw(canvas)
    right, bottom = left + side - 1, top + side - 1
    if CLASSES[kind] == "circle":
        draw.ellipse([left, top, right, bottom], fill=1)
    elif CLASSES[kind] == "cross":
        arm = side // 3
        draw.rectangle([left + arm, top, right - arm, bottom], fill=1)
        draw.rectangle([left, top + arm, right, bottom - arm], fill=1)
    elif CLASSES[kind] == "square":
        draw.rectangle([left, top, right, bottom], fill=1)
    else:
        draw.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], fill=1)
    return np.asarray(canvas) > 0


def _scene(rng, height, width, kinds, scale=(0.35, 0.6)):
    """Return an image, its mask (0 or class + 1), pixel boxes (x1, y1, x2, y2) and classes."""
    palette = np.array([[225, 65, 50], [240, 205, 70], [235, 135, 45], [200, 80, 175]])
    image = _background(rng, height, width)
    mask = np.zeros((height, width), "uint8")
    boxes, drawn = [], []
    for kind in kinds:
        for _ in range(20):
            side = int(rng.uniform(*scale) * min(height, width))
            left, top = int(rng.integers(width - side)), int(rng.integers(height - side))
            if mask[top : top + side, left : left + side].any():
                continue
            inside = _stencil(kind, left, top, side, height, width)
            colour = palette[kind] + rng.normal(0, 22, 3)
            image[inside] = colour + rng.normal(0, 5, (inside.sum(), 1))
            mask[inside] = kind + 1
            boxes.append([left, top, left + side, top + side])
            drawn.append(int(kind))
            break
    return np.clip(image, 0, 255).astype("uint8"), mask, boxes, drawn


def _save(array, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, quality=92, compress_level=1)


def _jpeg(array):
    buffer = io.BytesIO()
    Image.fromarray(array).save(buffer, "JPEG", quality=92)
    return buffer.getvalue()


def _example(**fields):
    features = {}
    for name, values in fields.items():
        if isinstance(values[0], bytes):
            features[name] = tf.train.Feature(bytes_list=tf.train.BytesList(value=values))
        elif isinstance(values[0], float):
            features[name] = tf.train.Feature(float_list=tf.train.FloatList(value=values))
        else:
            features[name] = tf.train.Feature(int64_list=tf.train.Int64List(value=values))
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def _write_records(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)


def _write_csv(path, header, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def make_data(folder: Path) -> None:
    """Write all the data that the pipelines read."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(2718)

    # One shape an image, 32 x 32: as arrays, and as binary records of a label and three planes.
    arrays = {}
    for split, count in [("train", 256), ("test", 64)]:
        labels = rng.permutation(np.arange(count) % NUM_CLASSES)
        images = np.stack([_scene(rng, 32, 32, [label])[0] for label in labels])
        arrays[f"x_{split}"], arrays[f"y_{split}"] = images, labels
        planes = images.transpose(0, 3, 1, 2).reshape(count, -1)
        np.column_stack([labels.astype("uint8"), planes]).tofile(folder / f"{split}_batch.bin")
    np.savez(folder / "tiny.npz", **arrays)

    # One shape an image, in varied sizes: as class folders, a table and TFRecord shards.
    for split, count, shards in [("train", 240, 4), ("val", 64, 2)]:
        rows, records = [], []
        for index, label in enumerate(rng.permutation(np.arange(count) % NUM_CLASSES)):
            height, width = (int(n) for n in rng.integers(60, 81, 2))
            image, _, boxes, _ = _scene(rng, height, width, [label])
            name = f"photos/{split}/{CLASSES[label]}/{split}_{index:04d}.jpg"
            _save(image, folder / name)
            rows.append([name, int(label), *boxes[0]])
            records.append(_example(image=[_jpeg(image)], target=[int(label)]))
        _write_csv(folder / f"{split}.csv", ["path", "label", "x1", "y1", "x2", "y2"], rows)
        for shard in range(shards):
            path = folder / "tfrecords" / f"{split}{shard:02d}-{count // shards}.tfrec"
            _write_records(path, records[shard::shards])

    # Up to three shapes an image, 96 x 96, with masks and boxes.
    for split, count in [("train", 128), ("val", 32)]:
        notes, records = [], []
        for index in range(count):
            kinds = rng.integers(NUM_CLASSES, size=rng.integers(1, 4))
            image, mask, boxes, kinds = _scene(rng, 96, 96, kinds, scale=(0.2, 0.42))
            name = f"{index:04d}.png"
            _save(image, folder / "scenes" / split / "images" / name)
            _save(mask, folder / "scenes" / split / "masks" / name)
            notes.append({"file": name, "boxes": boxes, "classes": kinds})
            x1, y1, x2, y2 = (np.array(boxes) / 96).T.tolist()
            records.append(
                _example(image=[_jpeg(image)], xmin=x1, ymin=y1, xmax=x2, ymax=y2, label=kinds)
            )
        (folder / "scenes" / f"{split}.json").write_text(json.dumps(notes))
        _write_records(folder / "scenes" / f"{split}.record", records)


# Shared by the pipelines


def _files(folder, pattern):
    return sorted(str(path) for path in Path(folder).glob(pattern))


def _tiny(folder):
    with np.load(folder / "tiny.npz") as data:
        return (data["x_train"], data["y_train"]), (data["x_test"], data["y_test"])


def _table(folder, split):
    with open(folder / f"{split}.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    paths = [str(folder / row["path"]) for row in rows]
    labels = [int(row["label"]) for row in rows]
    boxes = [[float(row[key]) for key in ("x1", "y1", "x2", "y2")] for row in rows]
    return paths, labels, boxes


def _read_jpeg(path):
    return tf.io.decode_jpeg(tf.io.read_file(path), channels=3)


def _read_png(path, channels=3):
    return tf.io.decode_png(tf.io.read_file(path), channels=channels)


def _scene_files(folder, split):
    root = folder / "scenes" / split
    return _files(root, "images/*.png"), _files(root, "masks/*.png")


# Pipelines


def quickstart_convnet(folder):
    (x_train, y_train), (x_test, y_test) = _tiny(folder)
    x_train, x_test = x_train / 255.0, x_test / 255.0

    train_ds = tf.data.Dataset.from_tensor_slices((x_train, y_train)).shuffle(10000).batch(32)
    test_ds = tf.data.Dataset.from_tensor_slices((x_test, y_test)).batch(32)

    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(NUM_CLASSES),
        ]
    )
    model.compile(
        optimizer="adam",
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    return {"train": train_ds, "validation": test_ds, "model": model}


def photos_from_one_folder(folder):
    files = _files(folder, "photos/train/*/*.jpg")

    def process_path(path):
        label = tf.argmax(tf.strings.split(path, "/")[-2] == CLASSES)
        return tf.image.resize(_read_jpeg(path), [64, 64]) / 255.0, label

    dataset = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files), seed=42)
    dataset = dataset.map(process_path, num_parallel_calls=AUTOTUNE)
    train_size = int(0.8 * len(files))
    train_ds = dataset.take(train_size).batch(16).prefetch(AUTOTUNE)
    val_ds = dataset.skip(train_size).batch(16).prefetch(AUTOTUNE)
    return {"train": train_ds, "validation": val_ds}


def directory_with_layers(folder):
    train_ds, val_ds = keras.utils.image_dataset_from_directory(
        folder / "photos" / "train",
        validation_split=0.2,
        subset="both",
        seed=1337,
        image_size=(64, 64),
        batch_size=16,
        verbose=False,
    )
    augmentations = [keras.layers.RandomFlip("horizontal"), keras.layers.RandomRotation(0.03)]

    def augment(images, labels):
        for layer in augmentations:
            images = layer(images, training=True)
        return images, labels

    inputs = keras.Input((64, 64, 3))
    x = keras.layers.Rescaling(1 / 255)(inputs)
    x = keras.layers.Conv2D(16, 3, strides=2, activation="relu")(x)
    x = keras.layers.SeparableConv2D(32, 3, activation="relu")(x)
    x = keras.layers.GlobalAveragePooling2D()(x)
    model = keras.Model(inputs, keras.layers.Dense(NUM_CLASSES, activation="softmax")(x))
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["acc"])
    return {
        "train": train_ds.map(augment, num_parallel_calls=AUTOTUNE).prefetch(AUTOTUNE),
        "validation": val_ds.prefetch(AUTOTUNE),
        "model": model,
    }


def unet_foreground(folder):
    def load(image_path, mask_path):
        image = tf.image.resize(_read_png(image_path), (64, 64)) / 255.0
        mask = tf.image.resize(_read_png(mask_path, 1), (64, 64), method="nearest")
        return image, tf.cast(mask > 0, tf.float32)

    def augment(image, mask):
        image = tf.image.random_flip_left_right(image)
        mask = tf.image.random_flip_left_right(mask)
        image = tf.image.random_brightness(image, 0.1)
        return tf.clip_by_value(image, 0.0, 1.0), mask

    train = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "train")).map(load)
    valid = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "val")).map(load)
    return {
        "train": train.cache().shuffle(500).map(augment).batch(8).prefetch(2),
        "validation": valid.batch(8),
    }


def tpu_starter(folder):
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "target": tf.io.FixedLenFeature([], tf.int64),
    }

    def read_labeled_tfrecord(example):
        example = tf.io.parse_single_example(example, spec)
        image = tf.cast(tf.image.decode_jpeg(example["image"], channels=3), tf.float32) / 255.0
        return tf.image.resize(image, [64, 64]), tf.cast(example["target"], tf.int32)

    def load_dataset(filenames, ordered):
        options = tf.data.Options()
        options.deterministic = ordered
        dataset = tf.data.TFRecordDataset(filenames, num_parallel_reads=AUTOTUNE)
        return dataset.with_options(options).map(read_labeled_tfrecord, AUTOTUNE)

    def data_augment(image, label):
        image = tf.image.random_flip_left_right(image)
        return tf.image.random_saturation(image, 0.8, 1.2), label

    train = load_dataset(_files(folder, "tfrecords/train*.tfrec"), ordered=False)
    train = train.map(data_augment, AUTOTUNE).repeat().shuffle(512).batch(32, drop_remainder=True)
    valid = load_dataset(_files(folder, "tfrecords/val*.tfrec"), ordered=True).batch(32).cache()
    return {"train": train.prefetch(AUTOTUNE), "validation": valid.prefetch(AUTOTUNE)}


def deeplab_multiclass(folder):
    size = 64

    def load_data(image_path, mask_path):
        image = tf.image.resize(_read_png(image_path), [size, size]) / 127.5 - 1
        mask = tf.image.resize(_read_png(mask_path, 1), [size, size])
        return image, tf.cast(mask, tf.int32)

    def data_generator(split):
        dataset = tf.data.Dataset.from_tensor_slices(_scene_files(folder, split))
        if split == "train":
            dataset = dataset.shuffle(256)
        return dataset.map(load_data, num_parallel_calls=AUTOTUNE).batch(4)

    return {"train": data_generator("train"), "validation": data_generator("val")}


def segmentation_with_void(folder):
    void = 255

    def load(image_path, mask_path):
        image = tf.image.convert_image_dtype(_read_png(image_path), tf.float32)
        return image, tf.cast(_read_png(mask_path, 1), tf.int32)

    def scale_crop_flip(image, mask):
        side = tf.random.uniform([], 72, 129, tf.int32)
        image = tf.image.resize(image, [side, side])
        mask = tf.image.resize(mask, [side, side], method="nearest")
        pad = tf.maximum(88 - side, 0)
        paddings = [[0, pad], [0, pad], [0, 0]]
        image = tf.pad(image, paddings)
        mask = tf.pad(mask, paddings, constant_values=void)
        both = tf.concat([image, tf.cast(mask, tf.float32)], axis=-1)
        both = tf.image.random_flip_left_right(tf.image.random_crop(both, [88, 88, 4]))
        return both[..., :3], tf.cast(both[..., 3:], tf.int32)

    train = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "train"))
    train = train.shuffle(128).map(load).map(scale_crop_flip).batch(8)
    valid = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "val")).map(load).batch(8)

    model = keras.Sequential(
        [
            keras.Input((None, None, 3)),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(16, 3, padding="same", dilation_rate=4, activation="relu"),
            keras.layers.Conv2D(NUM_CLASSES + 1, 1),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=void)
    model.compile(optimizer="adam", loss=loss)
    return {"train": train, "validation": valid, "model": model}


def baseline_from_table(folder):
    def build_decoder(target_size=(64, 64)):
        def decode(path, label):
            image = tf.image.convert_image_dtype(_read_jpeg(path), tf.float32)
            image = tf.image.resize(image, target_size)
            return image / 255.0, tf.one_hot(label, NUM_CLASSES)

        return decode

    def build_dataset(split, augment, shuffle):
        paths, labels, _ = _table(folder, split)
        dset = tf.data.Dataset.from_tensor_slices((paths, labels))
        dset = dset.map(build_decoder(), num_parallel_calls=AUTOTUNE).cache()
        dset = dset.map(lambda x, y: (tf.image.random_flip_left_right(x), y)) if augment else dset
        dset = dset.shuffle(shuffle) if shuffle else dset
        return dset.batch(16).prefetch(AUTOTUNE)

    return {
        "train": build_dataset("train", augment=True, shuffle=1024),
        "validation": build_dataset("val", augment=False, shuffle=0),
    }


def detector_from_records(folder):
    spec = {name: tf.io.VarLenFeature(tf.float32) for name in ("ymin", "xmin", "ymax", "xmax")}
    spec["label"] = tf.io.VarLenFeature(tf.int64)
    spec["image"] = tf.io.FixedLenFeature([], tf.string)

    def parse(record):
        fields = tf.io.parse_single_example(record, spec)
        image = tf.cast(tf.io.decode_jpeg(fields["image"], channels=3), tf.float32) / 255
        corners = [tf.sparse.to_dense(fields[key]) for key in ("ymin", "xmin", "ymax", "xmax")]
        labels = tf.cast(tf.sparse.to_dense(fields["label"]), tf.int32)
        return tf.ensure_shape(image, [96, 96, 3]), tf.stack(corners, axis=-1), labels

    def random_flip(image, boxes, labels):
        if tf.random.uniform(()) > 0.5:
            image = tf.image.flip_left_right(image)
            boxes = tf.stack([boxes[:, 0], 1 - boxes[:, 3], boxes[:, 2], 1 - boxes[:, 1]], -1)
        return image, boxes, labels

    def batch(dataset):
        dataset = dataset.padded_batch(8, padding_values=(0.0, 0.0, -1))
        return dataset.map(lambda x, boxes, labels: (x, {"boxes": boxes, "classes": labels}))

    train = tf.data.TFRecordDataset(str(folder / "scenes" / "train.record"))
    valid = tf.data.TFRecordDataset(str(folder / "scenes" / "val.record"))
    return {
        "train": batch(train.shuffle(256).map(parse).map(random_flip)),
        "validation": batch(valid.map(parse)),
    }


def pad_crop_recipe(folder):
    (x_train, y_train), (x_test, y_test) = _tiny(folder)

    def normalize_img(image, label):
        return tf.cast(image, tf.float32) / 255.0, label

    def augment(image, label):
        image = tf.pad(image, [[3, 3], [3, 3], [0, 0]], mode="REFLECT")
        image = tf.image.random_crop(image, [32, 32, 3])
        return tf.image.random_flip_left_right(image), label

    ds_train = (
        tf.data.Dataset.from_tensor_slices((x_train, y_train))
        .map(normalize_img, num_parallel_calls=AUTOTUNE)
        .map(augment, num_parallel_calls=AUTOTUNE)
        .cache()
        .shuffle(len(x_train))
        .batch(32)
        .prefetch(AUTOTUNE)
    )
    ds_test = tf.data.Dataset.from_tensor_slices((x_test, y_test)).map(normalize_img).batch(32)
    return {"train": ds_train, "validation": ds_test.cache()}


def dcgan_reals(folder):
    (x_train, _), (x_test, _) = _tiny(folder)
    pixels = np.concatenate([x_train, x_test])

    def dequantize(images):
        gray = tf.cast(tf.image.rgb_to_grayscale(images), tf.float32)
        return (gray + tf.random.uniform(tf.shape(gray))) / 128.0 - 1.0

    dataset = tf.data.Dataset.from_tensor_slices(pixels).shuffle(len(pixels))
    return {"train": dataset.batch(48, drop_remainder=True).map(dequantize)}


def box_regression(folder):
    def load(path, label, box):
        image = _read_jpeg(path)
        shape = tf.cast(tf.shape(image), tf.float32)
        box = box / tf.stack([shape[1], shape[0], shape[1], shape[0]])
        return tf.image.resize(image, (64, 64)) / 255.0, {"label": label, "bbox": box}

    def augment(image, targets):
        image = tf.image.random_flip_left_right(image)
        image = tf.image.random_contrast(image, 0.85, 1.15)
        return tf.clip_by_value(image, 0.0, 1.0), targets

    train = tf.data.Dataset.from_tensor_slices(_table(folder, "train")).shuffle(1000)
    valid = tf.data.Dataset.from_tensor_slices(_table(folder, "val"))
    return {
        "train": train.map(load, AUTOTUNE).map(augment, AUTOTUNE).batch(16).prefetch(1),
        "validation": valid.map(load, AUTOTUNE).batch(16),
    }


def cyclegan_two_domains(folder):
    def normalize(image):
        return image / 127.5 - 1

    def preprocess_train(path):
        image = tf.image.resize(_read_jpeg(path), [72, 72])
        image = tf.image.random_crop(image, [64, 64, 3])
        return normalize(tf.image.random_flip_left_right(image))

    def preprocess_test(path):
        return normalize(tf.image.resize(_read_jpeg(path), [64, 64]))

    def domain(split, name):
        pattern = str(folder / "photos" / split / name / "*.jpg")
        files = tf.data.Dataset.list_files(pattern, shuffle=split == "train")
        return files.map(preprocess_train if split == "train" else preprocess_test).batch(1)

    return {
        "train": tf.data.Dataset.zip((domain("train", "circle"), domain("train", "square"))),
        "validation": tf.data.Dataset.zip((domain("val", "circle"), domain("val", "square"))),
    }


def course_assignment(folder):
    def get_dataset(split, training):
        paths, labels = [], []
        for index, name in enumerate(CLASSES):
            found = _files(folder / "photos" / split / name, "*.jpg")
            paths += found
            labels += [index] * len(found)

        def parse(path, label):
            return tf.image.resize(_read_jpeg(path), [48, 48]) / 255.0, label

        batch_size = 16
        dataset = tf.data.Dataset.from_tensor_slices((paths, labels)).map(parse)
        if training:
            dataset = dataset.shuffle(buffer_size=batch_size)
        return dataset.batch(batch_size).prefetch(1)

    return {"train": get_dataset("train", True), "validation": get_dataset("val", False)}


def edsr_patches(folder):
    scale, patch = 2, 24

    def make_pair(path):
        high = tf.ensure_shape(tf.cast(_read_png(path), tf.float32), [96, 96, 3])
        return tf.image.resize(high, [96 // scale, 96 // scale], method="area"), high

    def random_patch(low, high):
        top, left = tf.unstack(tf.random.uniform([2], 0, 96 // scale - patch + 1, tf.int32))
        low = tf.image.crop_to_bounding_box(low, top, left, patch, patch)
        high = tf.image.crop_to_bounding_box(
            high, top * scale, left * scale, patch * scale, patch * scale
        )
        return low, high

    def random_turn(low, high):
        turns = tf.random.uniform([], 0, 4, tf.int32)
        return tf.image.rot90(low, turns), tf.image.rot90(high, turns)

    train = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "train")[0]).map(make_pair)
    train = train.cache().shuffle(128).repeat().map(random_patch).map(random_turn)
    valid = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "val")[0]).map(make_pair)
    return {"train": train.batch(16).prefetch(AUTOTUNE), "validation": valid.batch(1)}


def mobilenet_fine_tuning(folder):
    def load(split):
        return keras.utils.image_dataset_from_directory(
            folder / "photos" / split,
            label_mode="categorical",
            image_size=(96, 96),
            batch_size=16,
            shuffle=split == "train",
            verbose=False,
        )

    def prepare_train(images, labels):
        images = tf.image.random_flip_left_right(images)
        return keras.applications.mobilenet_v2.preprocess_input(images), labels

    def prepare_eval(images, labels):
        return images / 255.0, labels

    return {
        "train": load("train").map(prepare_train).prefetch(AUTOTUNE),
        "validation": load("val").map(prepare_eval).prefetch(AUTOTUNE),
    }


def simclr_views(folder):
    def view(image, seed):
        seeds = tf.random.split(seed, 5)
        side = tf.random.stateless_uniform([], seeds[0], 56, 97, tf.int32)
        image = tf.image.stateless_random_crop(image, [side, side, 3], seeds[1])
        image = tf.image.resize(image, [48, 48])
        image = tf.image.stateless_random_flip_left_right(image, seeds[2])
        image = tf.image.stateless_random_hue(image, 0.08, seeds[3])
        image = tf.image.stateless_random_brightness(image, 0.2, seeds[4])
        return tf.clip_by_value(image, 0.0, 1.0)

    def two_views(path, seeds):
        image = tf.image.convert_image_dtype(_read_png(path), tf.float32)
        return {"view_1": view(image, seeds[0]), "view_2": view(image, seeds[1])}

    paths = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "train")[0]).shuffle(128)
    seeds = tf.data.Dataset.random(seed=3, rerandomize_each_iteration=True).batch(2).batch(2)
    dataset = tf.data.Dataset.zip((paths, seeds)).map(two_views, num_parallel_calls=AUTOTUNE)
    return {"train": dataset.batch(32, drop_remainder=True).prefetch(AUTOTUNE)}


def aerial_tiles(folder):
    def load(image_path, mask_path):
        image = tf.cast(_read_png(image_path), tf.float32) / 255.0
        mask = tf.cast(_read_png(mask_path, 1), tf.int32)
        return tf.ensure_shape(image, [96, 96, 3]), tf.ensure_shape(mask, [96, 96, 1])

    def augment(image, mask):
        turns = np.random.randint(4)
        image, mask = tf.image.rot90(image, turns), tf.image.rot90(mask, turns)
        if np.random.rand() < 0.5:
            image, mask = tf.image.flip_left_right(image), tf.image.flip_left_right(mask)
        return image, mask

    train = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "train")).shuffle(128)
    valid = tf.data.Dataset.from_tensor_slices(_scene_files(folder, "val"))
    return {
        "train": train.map(load, AUTOTUNE).map(augment, AUTOTUNE).batch(8).prefetch(AUTOTUNE),
        "validation": valid.map(load, AUTOTUNE).batch(8),
    }


def mixup_two_streams(folder):
    keras.utils.set_random_seed(42)
    (x_train, y_train), (x_test, y_test) = _tiny(folder)
    mean, std = x_train.mean(axis=(0, 1, 2)), x_train.std(axis=(0, 1, 2))

    def slices(images, labels):
        images = ((images - mean) / std).astype("float32")
        return tf.data.Dataset.from_tensor_slices((images, tf.one_hot(labels, NUM_CLASSES)))

    def mix_up(first, second):
        (images_1, labels_1), (images_2, labels_2) = first, second
        a, b = (tf.random.gamma([tf.shape(images_1)[0], 1], 0.4) for _ in range(2))
        weight = a / (a + b)
        pixel_weight = weight[:, :, None, None]
        images = pixel_weight * images_1 + (1 - pixel_weight) * images_2
        return images, weight * labels_1 + (1 - weight) * labels_2

    one = slices(x_train, y_train).shuffle(256, seed=1).batch(32)
    two = slices(x_train, y_train).shuffle(256, seed=2).batch(32)
    return {
        "train": tf.data.Dataset.zip((one, two)).map(mix_up, num_parallel_calls=AUTOTUNE),
        "validation": slices(x_test, y_test).batch(32),
    }


def loader_with_csv_labels(folder):
    def load(split):
        _, labels, _ = _table(folder, split)
        dataset = keras.utils.image_dataset_from_directory(
            folder / "photos" / split,
            labels=labels,
            label_mode="int",
            image_size=(64, 64),
            batch_size=16,
            shuffle=split == "train",
            verbose=False,
        )
        rescale = keras.layers.Rescaling(1.0 / 255)
        return dataset.map(lambda x, y: (rescale(x), y)).prefetch(AUTOTUNE)

    return {"train": load("train"), "validation": load("val")}


def one_class_against_the_rest(folder):
    def split_by_target(split):
        paths, labels, _ = _table(folder, split)
        targets = np.array(labels) == CLASSES.index("cross")
        return np.array(paths), targets.astype("float32")[:, None]

    def load(path, target):
        image = tf.image.resize(_read_jpeg(path), (64, 64))
        return tf.image.per_image_standardization(image), target

    paths, targets = split_by_target("train")
    streams = []
    for value in (0, 1):
        chosen = targets[:, 0] == value
        stream = tf.data.Dataset.from_tensor_slices((paths[chosen], targets[chosen]))
        streams.append(stream.shuffle(int(chosen.sum())).repeat())
    train = tf.data.Dataset.sample_from_datasets(streams, weights=[0.5, 0.5])
    valid = tf.data.Dataset.from_tensor_slices(split_by_target("val"))
    return {"train": train.map(load).batch(32).prefetch(2), "validation": valid.map(load).batch(24)}


def efficientnet_notebook(folder):
    def decode_image(path, label):
        image = tf.cast(_read_jpeg(path), tf.float32) / 255.0
        return tf.image.resize(image, (64, 64)), label

    def data_augment(image, label):
        return tf.image.random_flip_left_right(image), label

    train = tf.data.Dataset.from_tensor_slices(_table(folder, "train")[:2]).shuffle(2048)
    train = train.map(decode_image, AUTOTUNE).map(data_augment, AUTOTUNE).batch(16)
    valid = tf.data.Dataset.from_tensor_slices(_table(folder, "val")[:2])
    valid = valid.map(decode_image, AUTOTUNE).batch(16).cache()

    backbone = keras.applications.EfficientNetB0(
        include_top=False, weights=None, input_shape=(64, 64, 3), pooling="avg"
    )
    model = keras.Sequential([backbone, keras.layers.Dense(NUM_CLASSES, activation="softmax")])
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    return {"train": train.prefetch(AUTOTUNE), "validation": valid, "model": model}


def rotation_pretext(folder):
    def four_turns(path):
        image = tf.image.resize(_read_jpeg(path), [48, 48], antialias=True) / 255.0
        turned = tf.stack([tf.image.rot90(image, k) for k in range(4)])
        return tf.data.Dataset.from_tensor_slices((turned, tf.range(4)))

    train = tf.data.Dataset.list_files(str(folder / "photos/train/*/*.jpg"))
    valid = tf.data.Dataset.list_files(str(folder / "photos/val/*/*.jpg"), shuffle=False)
    # As in RotNet, a batch holds all four turns of each of its images.
    return {
        "train": train.flat_map(four_turns).batch(64).prefetch(AUTOTUNE),
        "validation": valid.flat_map(four_turns).batch(64),
    }


def cutmix_in_batch(folder):
    size = 32
    (x_train, y_train), (x_test, y_test) = _tiny(folder)

    def preprocess(image, label):
        return tf.image.convert_image_dtype(image, tf.float32), tf.one_hot(label, NUM_CLASSES)

    def cutmix(images, labels):
        side = tf.cast(size * tf.sqrt(1 - tf.random.uniform([])), tf.int32)
        y, x = tf.unstack(tf.random.uniform([2], 0, size, tf.int32))
        grid = tf.range(size)
        rows, columns = tf.abs(grid - y) <= side // 2, tf.abs(grid - x) <= side // 2
        patch = tf.cast(rows[:, None] & columns[None, :], tf.float32)[..., None]
        images = images * (1 - patch) + tf.roll(images, 1, axis=0) * patch
        lam = tf.reduce_mean(patch)
        return images, lam * labels + (1 - lam) * tf.roll(labels, 1, axis=0)

    train = tf.data.Dataset.from_tensor_slices((x_train, y_train)).shuffle(1024).map(preprocess)
    test = tf.data.Dataset.from_tensor_slices((x_test, y_test)).map(preprocess)
    return {"train": train.batch(16).map(cutmix).prefetch(AUTOTUNE), "validation": test.batch(16)}


def centre_heatmaps(folder):
    rng = np.random.default_rng()
    stride, cells = 4, 24
    ys, xs = np.mgrid[:cells, :cells]

    def make(split):
        notes = json.loads((folder / "scenes" / f"{split}.json").read_text())
        training = split == "train"

        def generate():
            for index in rng.permutation(len(notes)) if training else range(len(notes)):
                note = notes[index]
                with Image.open(folder / "scenes" / split / "images" / note["file"]) as file:
                    image = np.asarray(file.convert("RGB"), dtype="float32") / 255
                heatmap = np.zeros((cells, cells, NUM_CLASSES), "float32")
                for (x1, y1, x2, y2), kind in zip(note["boxes"], note["classes"], strict=True):
                    x, y = (x1 + x2) // (2 * stride), (y1 + y2) // (2 * stride)
                    sigma = (x2 - x1) / (6 * stride)
                    bump = np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / (2 * sigma**2))
                    heatmap[..., kind] = np.maximum(heatmap[..., kind], bump)
                if training and rng.random() < 0.5:
                    image, heatmap = image[:, ::-1], heatmap[:, ::-1]
                yield image, heatmap

        signature = (tf.TensorSpec((96, 96, 3)), tf.TensorSpec((cells, cells, NUM_CLASSES)))
        return tf.data.Dataset.from_generator(generate, output_signature=signature).batch(8)

    return {"train": make("train").prefetch(2), "validation": make("val")}


def binary_batches(folder):
    height, width, depth = 32, 32, 3

    def parse_record(raw):
        record = tf.io.decode_raw(raw, tf.uint8)
        image = tf.reshape(record[1:], [height, width, depth])
        return tf.cast(image, tf.float32) / 255.0, tf.cast(record[0], tf.int32)

    def input_fn(name, is_training):
        dataset = tf.data.FixedLengthRecordDataset(str(folder / name), 1 + height * width * depth)
        if is_training:
            dataset = dataset.shuffle(1000)
        return dataset.map(parse_record, num_parallel_calls=AUTOTUNE).batch(32).prefetch(1)

    return {
        "train": input_fn("train_batch.bin", is_training=True),
        "validation": input_fn("test_batch.bin", is_training=False),
    }


def resnet_tagging(folder):
    notes = json.loads((folder / "scenes" / "train.json").read_text())
    paths = [str(folder / "scenes/train/images" / note["file"]) for note in notes]
    tags = np.array([np.isin(range(NUM_CLASSES), note["classes"]) for note in notes], "float32")

    def load(path, tag):
        image = tf.image.resize(_read_png(path), (64, 64))
        return keras.applications.resnet50.preprocess_input(image), tag

    everything = tf.data.Dataset.from_tensor_slices((paths, tags))
    everything = everything.shuffle(len(paths), seed=7, reshuffle_each_iteration=False)
    held_out = len(paths) // 5
    train = everything.skip(held_out).map(load, AUTOTUNE).cache().shuffle(len(paths))
    train = train.map(lambda x, y: (tf.image.random_flip_left_right(x), y))
    valid = everything.take(held_out).map(load, AUTOTUNE).cache()
    return {"train": train.batch(16).prefetch(AUTOTUNE), "validation": valid.batch(16)}


def simsiam_pairs(folder):
    (x_train, _), _ = _tiny(folder)

    def custom_augment(image, seed):
        seeds = tf.random.split(seed, 3)
        image = tf.image.stateless_random_crop(image, [26, 26, 3], seeds[0])
        image = tf.image.resize(image, [32, 32]) / 255.0
        image = tf.image.stateless_random_flip_left_right(image, seeds[1])
        image = tf.image.stateless_random_contrast(image, 0.6, 1.4, seeds[2])
        return tf.clip_by_value(image, 0.0, 1.0)

    def make_views(image):
        seed = tf.random.uniform([2], maxval=2**31 - 1, dtype=tf.int32)
        return custom_augment(image, seed), custom_augment(image, seed)

    ssl_ds = tf.data.Dataset.from_tensor_slices(x_train).shuffle(1024)
    return {"train": ssl_ds.map(make_views, AUTOTUNE).batch(32).prefetch(AUTOTUNE)}


def denoising_autoencoder(folder):
    (x_train, _), (x_test, _) = _tiny(folder)
    x_train, x_test = x_train.astype("float32") / 255, x_test.astype("float32") / 255
    sigma = 0.15

    def add_noise(clean):
        noisy = clean + tf.random.normal(tf.shape(clean), stddev=sigma)
        return tf.clip_by_value(noisy, 0.0, 1.0), clean

    def add_noise_by_index(index, clean):
        seed = tf.stack([index, tf.constant(0, tf.int64)])
        noisy = clean + tf.random.stateless_normal(tf.shape(clean), seed, stddev=sigma)
        return tf.clip_by_value(noisy, 0.0, 1.0), clean

    train = tf.data.Dataset.from_tensor_slices(x_train).shuffle(256).batch(32).map(add_noise)
    test = tf.data.Dataset.from_tensor_slices(x_test).enumerate().map(add_noise_by_index)

    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Conv2D(16, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2DTranspose(16, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Conv2D(3, 3, padding="same", activation="sigmoid"),
        ]
    )
    model.compile(optimizer="adam", loss="mse")
    return {"train": train, "validation": test.batch(32), "model": model}


def pillow_generator(folder):
    rng = np.random.default_rng()

    def augment(image):
        if rng.random() < 0.5:
            image = np.fliplr(image)
        if rng.random() < 0.5:
            image = image + int(rng.integers(10, 50))
        return np.clip(image, 0, 255)

    def make(split, training):
        paths, labels, _ = _table(folder, split)

        def generate():
            for index in rng.permutation(len(paths)) if training else range(len(paths)):
                with Image.open(paths[index]) as file:
                    image = np.array(file.convert("RGB").resize((64, 64)))
                if training:
                    image = augment(image)
                yield image.astype("float32") / 255, labels[index]

        signature = (tf.TensorSpec((64, 64, 3), tf.float32), tf.TensorSpec((), tf.int32))
        return tf.data.Dataset.from_generator(generate, output_signature=signature).batch(16)

    return {"train": make("train", True).prefetch(2), "validation": make("val", False)}


SOUND = [
    quickstart_convnet,
    directory_with_layers,
    tpu_starter,
    segmentation_with_void,
    detector_from_records,
    dcgan_reals,
    cyclegan_two_domains,
    edsr_patches,
    simclr_views,
    mixup_two_streams,
    one_class_against_the_rest,
    rotation_pretext,
    centre_heatmaps,
    resnet_tagging,
    denoising_autoencoder,
]

MISTAKEN = {
    photos_from_one_folder: (
        "The split by take and skip follows a shuffle that reshuffles every epoch, so validation "
        "images are trained on."
    ),
    unet_foreground: (
        "The image and its mask are flipped by separate random draws, so half the masks do not "
        "match their images."
    ),
    deeplab_multiclass: (
        "The class masks are resized bilinearly and cast to integers, so object borders get the "
        "ids of other classes."
    ),
    baseline_from_table: (
        "The images are divided by 255 after convert_image_dtype has already scaled them, so no "
        "pixel exceeds 0.004."
    ),
    pad_crop_recipe: (
        "The cache follows the random augmentation, so every epoch repeats the crops and flips "
        "of the first."
    ),
    box_regression: "The image is flipped at random but its bounding box is not.",
    course_assignment: (
        "The files are sorted by class and the shuffle buffer holds only one batch, so each "
        "training batch is mostly one or two classes."
    ),
    mobilenet_fine_tuning: "Training images are scaled to [-1, 1] but validation images to [0, 1].",
    aerial_tiles: (
        "The augmentation draws from NumPy inside map, which runs once at tracing, so every "
        "image in every epoch gets the same turn and flip."
    ),
    loader_with_csv_labels: (
        "The labels are given in the table's order while the loader lists the files in "
        "alphanumeric order, so labels do not belong to their images."
    ),
    efficientnet_notebook: (
        "The images are scaled to [0, 1] for an EfficientNet that rescales its input itself and "
        "expects [0, 255]."
    ),
    cutmix_in_batch: (
        "The CutMix label weights are swapped: the base image's label gets the pasted patch's "
        "share of the area."
    ),
    binary_batches: (
        "The records hold three colour planes but are reshaped straight to height, width, "
        "channels, which scrambles the images."
    ),
    simsiam_pairs: "Both views are augmented with the same stateless seed, so they are identical.",
    pillow_generator: (
        "Brightness is added to uint8 pixels before clipping, so bright pixels wrap around to dark."
    ),
}
