"""Image input pipelines in the styles of tutorials and competition notebooks.

A model wrote these without seeing the diagnosis, and labelled them itself: as sound (`SOUND`), or
as holding exactly one silent mistake (`MISTAKEN`). Of its thirty, these are the ones that the
diagnosis once got wrong, or that reach code which no other test does.

Call `make_data(folder)` once. Each pipeline takes that folder and returns a dict with "train"
and, where the imagined script has them, "validation" and "model". A pipeline may set a global
seed, which the caller should reset.
"""

import csv
import io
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
        records = []
        for index in range(count):
            kinds = rng.integers(NUM_CLASSES, size=rng.integers(1, 4))
            image, mask, boxes, kinds = _scene(rng, 96, 96, kinds, scale=(0.2, 0.42))
            name = f"{index:04d}.png"
            _save(image, folder / "scenes" / split / "images" / name)
            _save(mask, folder / "scenes" / split / "masks" / name)
            x1, y1, x2, y2 = (np.array(boxes) / 96).T.tolist()
            records.append(
                _example(image=[_jpeg(image)], xmin=x1, ymin=y1, xmax=x2, ymax=y2, label=kinds)
            )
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
    tpu_starter,
    detector_from_records,
    mixup_two_streams,
    one_class_against_the_rest,
    denoising_autoencoder,
]

MISTAKEN = {
    deeplab_multiclass: (
        "The class masks are resized bilinearly and cast to integers, so object borders get the "
        "ids of other classes."
    ),
    baseline_from_table: (
        "The images are divided by 255 after convert_image_dtype has already scaled them, so no "
        "pixel exceeds 0.004."
    ),
    box_regression: "The image is flipped at random but its bounding box is not.",
    mobilenet_fine_tuning: "Training images are scaled to [-1, 1] but validation images to [0, 1].",
    loader_with_csv_labels: (
        "The labels are given in the table's order while the loader lists the files in "
        "alphanumeric order, so labels do not belong to their images."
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
