"""More image input pipelines, written by a language model without sight of the diagnosis.

They imitate tutorials, competition notebooks, course assignments and research code. Each has one
silent mistake (`MISTAKEN`) or none (`SOUND`). Of its thirty, these are the ones that the diagnosis
once got wrong, or that reach code which no other test does.

Call `make_data` on an empty folder, then pass that folder to any pipeline. Each returns a dict
with "train" and, where its author would have them, "validation" and "model".
"""

import json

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


# Shared pieces


def _table(folder):
    table = pd.read_csv(folder / "labels.csv", dtype={"id": str})
    table["path"] = [str(folder / "images" / f"{name}.jpg") for name in table["id"]]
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
    fruit_assignment: "The two subsets are split with different seeds, so they overlap.",
    cactus_kernel: "list_files shuffles the paths, so images are zipped with the wrong labels.",
    mushroom_survey: (
        "The validation folder lacks one class, so its inferred labels give two classes "
        "different numbers than in training."
    ),
}

SOUND = [
    tpu_starter,
    street_scenes,
    anchor_detector,
    sketch_to_photo,
    upscaler,
    canopy_regression,
    rotation_pretext,
    weighted_finetune,
]
