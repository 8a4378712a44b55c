"""Answers that a model wrote from the lessons alone, to test the finished checks."""

import numpy as np

from tfrkit import decode, read, tf

from .registry import right, wrong

BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)
PICTURE = {"image": BYTES, "height": INTEGER, "width": INTEGER}
MASKED = {"image": BYTES, "mask": BYTES, "number": INTEGER}


def unpack(data, shape):
    return tf.reshape(tf.io.decode_raw(data, tf.uint8), shape)


def serialize(data, label):
    example = tf.train.Example()
    example.features.feature["image"].bytes_list.value.append(data)
    example.features.feature["label"].int64_list.value.append(int(label))
    return example.SerializeToString()


# Lesson 01


@right("first_batches")
def shuffle_positions_and_gather(images, labels, batch_size):
    pixels, classes = tf.constant(images.astype("float32") / 255), tf.constant(labels)
    positions = tf.data.Dataset.range(len(labels)).shuffle(len(labels))
    groups = positions.batch(batch_size, drop_remainder=True)
    return groups.map(lambda i: (tf.gather(pixels, i), tf.gather(classes, i)))


@wrong("first_batches", "not fully shuffled")
def trim_before_shuffling(images, labels, batch_size):
    """Cuts the remainder off the sorted arrays, so the last examples can never come at all."""
    n = len(images) // batch_size * batch_size
    x = images[:n].astype(np.float32) / 255
    y = labels[:n]
    return tf.data.Dataset.from_tensor_slices((x, y)).shuffle(n).batch(batch_size)


@wrong("first_batches", "wrong dtype")
def divide_in_numpy(images, labels, batch_size):
    """Divides the uint8 array in NumPy, which gives float64 images."""
    data = tf.data.Dataset.from_tensor_slices((images / 255.0, labels))
    data = data.shuffle(len(labels))
    return data.batch(batch_size, drop_remainder=True)


@wrong("first_batches", "wrong labels")
def shuffle_images_and_labels_apart(images, labels, batch_size):
    """Shuffles the images and the labels separately, so they no longer belong together."""
    xs = tf.data.Dataset.from_tensor_slices(images).shuffle(len(images))
    ys = tf.data.Dataset.from_tensor_slices(labels).shuffle(len(labels))
    xs = xs.map(lambda x: tf.cast(x, tf.float32) / 255)
    return tf.data.Dataset.zip(xs, ys).batch(batch_size, drop_remainder=True)


@wrong("endless_epochs", "one step too few")
def round_the_steps(examples, count, batch_size):
    """Rounds the steps to the nearest integer, which loses a last batch under half full."""
    steps = round(count / batch_size)
    return examples.batch(batch_size).repeat(), steps


@wrong("endless_epochs", "wrong number of steps")
def add_the_remainder_as_steps(examples, count, batch_size):
    """Adds a step for each leftover example, not one step for all of them."""
    full, left_over = divmod(count, batch_size)
    batches = examples.shuffle(count).batch(batch_size).repeat()
    return batches, full + left_over


@wrong("endless_epochs", "repeat before shuffle")
def shuffle_the_endless_batches(examples, count, batch_size):
    """Shuffles the batches after repeat, which mixes the batches of different epochs."""
    steps = count // batch_size + 1
    return examples.batch(batch_size).repeat().shuffle(steps), steps


@right("fresh_noise")
def numpy_noise_through_numpy_function(image):
    def add(values):
        return (values + np.random.normal(0, 0.1, values.shape)).astype(np.float32)

    return tf.ensure_shape(tf.numpy_function(add, [image], tf.float32), image.shape)


@wrong("fresh_noise", "default deviation")
def stddev_in_the_place_of_the_mean(image):
    """Passes 0.1 as the second argument, which is the mean, so the deviation stays at 1."""
    return image + tf.random.normal(tf.shape(image), 0.1)


# Lesson 02


@right("count_records")
def walk_the_frames(path):
    count = 0
    with open(path, "rb") as file:
        while header := file.read(12):
            file.seek(int.from_bytes(header[:8], "little") + 4, 1)
            count += 1
    return count


@wrong("count_records", "wrong count")
def divide_the_file_size(path):
    """Divides the size of the file by that of the first record, as if all were equally long."""
    with open(path, "rb") as f:
        content = f.read()
    first_length = int.from_bytes(content[:8], "little")
    return len(content) // (first_length + 16)


@wrong("write_examples", "cast too early")
def round_before_multiplying(path, pictures, labels):
    """Rounds before it multiplies by 255, so every pixel becomes 0 or 255."""
    with tf.io.TFRecordWriter(path) as writer:
        for picture, label in zip(pictures, labels, strict=True):
            pixels = (255 * picture.round()).astype(np.uint8)
            writer.write(serialize(pixels.tobytes(), label))


@wrong("write_examples", "wrong number of records")
def open_the_writer_for_each_picture(path, pictures, labels):
    """Opens the writer inside the loop, so each record overwrites the one before."""
    for i in range(len(pictures)):
        pixels = np.round(pictures[i] * 255).astype(np.uint8)
        with tf.io.TFRecordWriter(path) as writer:
            writer.write(serialize(pixels.tobytes(), labels[i]))


@right("parse_record")
def parse_a_batch_of_one(record):
    spec = {
        "image/centre": tf.io.FixedLenFeature((2,), tf.float32),
        "image/class/label": INTEGER,
        "image/encoded": BYTES,
    }
    parsed = tf.io.parse_example(tf.expand_dims(record, 0), spec)
    return {key: values[0] for key, values in parsed.items()}


@wrong("parse_record", "wrong shape")
def centre_as_two_by_one(record):
    """Gives the centre the shape [2, 1], so it is a column and not a list of two."""
    features = {}
    features["image/encoded"] = tf.io.FixedLenFeature([], tf.string)
    features["image/class/label"] = tf.io.FixedLenFeature([], tf.int64)
    features["image/centre"] = tf.io.FixedLenFeature([2, 1], tf.float32)
    return tf.io.parse_single_example(record, features)


@wrong("parse_record", "wrong key")
def default_hides_the_american_spelling(record):
    """Asks for the key "image/center", and its default value hides that no such key exists."""
    parsed = tf.io.parse_single_example(
        record,
        {
            "image/encoded": tf.io.FixedLenFeature([], tf.string, ""),
            "image/class/label": tf.io.FixedLenFeature([], tf.int64, -1),
            "image/center": tf.io.FixedLenFeature([2], tf.float32, [0.0, 0.0]),
        },
    )
    return parsed


@wrong("parse_record", "wrong type")
def label_as_int32(record):
    """Asks for the label as int32, a type that the parser does not have."""
    spec = {
        "image/encoded": tf.io.FixedLenFeature(shape=[], dtype=tf.string),
        "image/class/label": tf.io.FixedLenFeature(shape=[], dtype=tf.int32),
        "image/centre": tf.io.FixedLenFeature(shape=[2], dtype=tf.float32),
    }
    return tf.io.parse_single_example(record, spec)


@wrong("find_damage", "wrong record")
def one_after_the_last_good_index(path):
    """Starts the last good index at 0, not -1, so damage in the first record is reported as 1."""
    last_good = 0
    try:
        for i, _ in enumerate(tf.data.TFRecordDataset(path, compression_type="GZIP")):
            last_good = i
    except tf.errors.DataLossError:
        return last_good + 1
    return -1


@wrong("find_damage", "returns at the first record")
def give_up_after_one_record(path):
    """Has its return of -1 indented into the loop, so it reads only the first record."""
    index = 0
    try:
        for _ in tf.data.TFRecordDataset(path, "GZIP"):
            index += 1
            return -1
    except tf.errors.DataLossError:
        return index


# Lesson 03


@right("decode_picture")
def infer_the_height(record):
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "width": INTEGER})
    return unpack(parsed["image"], [-1, tf.cast(parsed["width"], tf.int32), 3])


@wrong("decode_picture", "wrong pixels")
def width_first_then_transpose(record):
    """Takes the pixels as stored column by column, which gives the right shape but scrambles it."""
    p = tf.io.parse_single_example(record, PICTURE)
    picture = unpack(p["image"], [p["width"], p["height"], 3])
    return tf.transpose(picture, [1, 0, 2])


@wrong("decode_picture", "wrong dtype")
def decode_as_signed_bytes(record):
    """Decodes the bytes as int8, so the bright pixels are negative."""
    example = tf.io.parse_single_example(record, PICTURE)
    flat = tf.io.decode_raw(example["image"], tf.int8)
    return tf.reshape(flat, (example["height"], example["width"], 3))


@wrong("decode_picture", "not raw bytes")
def decode_raw_bytes_as_a_jpeg(record):
    """Decodes the raw pixels as if they were a JPEG file."""
    parsed = tf.io.parse_single_example(record, PICTURE)
    img = tf.io.decode_jpeg(parsed["image"], channels=3)
    return tf.reshape(img, [parsed["height"], parsed["width"], 3])


@right("normalise")
def look_up_in_a_table(pixels):
    return tf.gather(tf.linspace(-1.0, 1.0, 256), tf.cast(pixels, tf.int32))


@wrong("normalise", "wrong values")
def double_before_the_cast(pixels):
    """Doubles the pixels while they are still uint8, so values from 128 up wrap around."""
    return tf.cast(pixels * 2, tf.float32) / 255 - 1


@wrong("normalise", "wrong values")
def divide_by_the_brightest_pixel(pixels):
    """Divides by the largest value present, which is right only if some pixel is 255."""
    x = tf.cast(pixels, tf.float32)
    x = x / tf.reduce_max(x)
    return 2 * x - 1


@wrong("normalise", "wrong values")
def half_of_255_rounded_down(pixels):
    """Uses 127 as half of 255, so 255 becomes a little more than 1."""
    half = 255 // 2
    return (tf.cast(pixels, tf.float32) - half) / half


@right("split_triplet")
def unstack_with_an_extra_axis(triplet):
    return tuple(tf.unstack(triplet[..., tf.newaxis], num=3, axis=2))


@wrong("split_triplet", "wrong shape")
def transpose_to_get_the_channels_first(triplet):
    """Transposes all the axes to bring the channels first, which also swaps height and width."""
    a, b, c = tf.unstack(tf.transpose(triplet))
    return a[..., None], b[..., None], c[..., None]


@wrong("parse_pair", "wrong scale")
def small_size_always_a_quarter(record, height, width, scale):
    """Divides the size by the lesson's 4, and ignores the argument scale."""
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "label": BYTES})
    small = unpack(parsed["image"], [height // 4, width // 4, 3])
    large = unpack(parsed["label"], [height, width, 3])
    return tf.cast(small, tf.float32) / 255, tf.cast(large, tf.float32) / 255


@right("pair_domains")
def flat_map_a_new_shuffle_forever(a, b):
    def endless(domain):
        return tf.data.Dataset.from_tensors(0).repeat().flat_map(lambda _: domain.shuffle(128))

    return tf.data.Dataset.zip((endless(a), endless(b)))


@wrong("pair_domains", "shuffled after zip")
def shuffle_after_the_zip(a, b):
    """Shuffles after zipping the repeated domains, so equal lengths keep the same partners."""
    pairs = tf.data.Dataset.zip(a.repeat(), b.repeat())
    return pairs.shuffle(100)


# Lesson 04


@wrong("mix_digits", "buffer too small")
def count_as_the_seed(records, count, batch_size):
    """Passes batch_size as the buffer and count as the seed, so the buffer is one batch long."""
    return records.shuffle(batch_size, count).batch(batch_size)


@wrong("mix_digits", "not shuffled")
def discard_the_shuffled_dataset(records, count, batch_size):
    """Calls shuffle without keeping its result, so the records stay sorted."""
    records.shuffle(count)
    batches = records.batch(batch_size)
    return batches


@wrong("mix_digits", "buffer too small")
def half_a_buffer_to_save_memory(records, count, batch_size):
    """Uses a buffer of half the records, so the last ones can never be in the first batches."""
    buffer = max(count // 2, 1)
    return records.shuffle(buffer).batch(batch_size)


@right("clean_epochs")
def concatenate_an_epoch_for_each_seed(records, count, epochs):
    result = records.take(0)
    for epoch in range(epochs):
        result = result.concatenate(records.shuffle(count, seed=epoch + 1))
    return result


@wrong("clean_epochs", "too many records")
def concatenate_with_itself(records, count, epochs):
    """Concatenates the result with itself, which doubles the epochs each time round the loop."""
    data = records.shuffle(count)
    for _ in range(epochs - 1):
        data = data.concatenate(data)
    return data


@right("split_validation")
def filter_by_a_random_mask(records, count, held_out):
    is_held_out = tf.constant(np.random.permutation(count) < held_out)
    numbered = records.enumerate()
    train = numbered.filter(lambda i, _: tf.logical_not(is_held_out[i]))
    validation = numbered.filter(lambda i, _: is_held_out[i])
    return train.map(lambda _, record: record), validation.map(lambda _, record: record)


@wrong("split_validation", "records in both parts")
def cache_each_side_of_the_split(records, count, held_out):
    """Freezes each side with a cache of its own, but they are filled from different shuffles."""
    shuffled = records.shuffle(count, seed=42)
    validation = shuffled.take(held_out).cache()
    train = shuffled.skip(held_out).cache()
    return train, validation


@wrong("split_validation", "wrong sizes")
def choose_with_replacement(records, count, held_out):
    """Draws the held-out positions with replacement, so validation can have too few records."""
    chosen = tf.constant(np.random.choice(count, held_out), tf.int64)
    numbered = records.enumerate()
    validation = numbered.filter(lambda i, x: tf.reduce_any(chosen == i))
    train = numbered.filter(lambda i, x: tf.reduce_all(chosen != i))
    return train.map(lambda i, x: x), validation.map(lambda i, x: x)


@wrong("evaluate", "miscounts")
def count_every_batch_as_full(examples, model, batch_size):
    """Adds batch_size to the total for every batch, even the short last one."""
    correct = total = 0
    for inputs, labels in examples.batch(batch_size):
        correct += int(np.sum(np.asarray(model(inputs)) == labels.numpy()))
        total += batch_size
    return correct / total


@right("place_cache")
def augment_between_cache_and_shuffle(records, count, decode, augment):
    stored = records.map(decode, tf.data.AUTOTUNE).cache()
    return stored.map(augment, tf.data.AUTOTUNE).shuffle(count).prefetch(4)


@wrong("place_cache", "decoded again")
def discard_the_cached_dataset(records, count, decode, augment):
    """Calls cache without keeping its result, so every epoch decodes again."""
    decoded = records.map(decode)
    decoded.cache()
    return decoded.shuffle(count).map(augment)


@wrong("place_cache", "frozen augmentation")
def second_cache_at_the_end(records, count, decode, augment):
    """Adds a second cache after the augmentation, which freezes it."""
    ds = records.map(decode).cache()
    ds = ds.map(augment).cache()
    return ds.shuffle(count)


@wrong("place_cache", "frozen order")
def shuffle_copied_from_the_split(records, count, decode, augment):
    """Passes reshuffle_each_iteration=False, so every epoch has the same order."""
    cached = records.map(decode).cache()
    return cached.shuffle(count, seed=0, reshuffle_each_iteration=False).map(augment)


# Lesson 05


@right("flip_pair")
def one_seed_for_two_stateless_flips(image, label):
    seed = tf.random.uniform([2], 0, 2**31 - 1, tf.int32)
    return tuple(tf.image.stateless_random_flip_left_right(x, seed) for x in (image, label))


@wrong("flip_pair", "flipped apart")
def label_flip_outside_the_if(image, label):
    """Has the flip of the label outside the if, so the label is always flipped."""
    if tf.random.uniform([]) < 0.5:
        image = tf.image.flip_left_right(image)
    label = tf.image.flip_left_right(label)
    return image, label


@wrong("flip_pair", "uneven odds")
def normal_coin(image, label):
    """Compares a normal number with 0.5, so it flips about 69% of the pairs."""
    flip = tf.random.normal([]) < 0.5
    image = tf.where(flip, tf.image.flip_left_right(image), image)
    label = tf.where(flip, tf.image.flip_left_right(label), label)
    return image, label


@wrong("flip_pair", "not a mirror image")
def reverse_the_last_axis(image, label):
    """Reverses the last axis, which holds the channels and not the columns."""
    coin = tf.random.uniform([], 0, 2, tf.int32)
    return tf.cond(coin == 1, lambda: (image[..., ::-1], label[..., ::-1]), lambda: (image, label))


@right("crop_pair")
def draw_one_of_all_the_positions(image, label, size, scale):
    rows, columns = tf.shape(image)[0] - size + 1, tf.shape(image)[1] - size + 1
    position = tf.random.uniform([], 0, rows * columns, tf.int32)
    top, left = position // columns, position % columns
    return (
        tf.image.crop_to_bounding_box(image, top, left, size, size),
        tf.image.crop_to_bounding_box(label, top * scale, left * scale, size * scale, size * scale),
    )


@wrong("crop_pair", "misaligned")
def position_drawn_in_the_label(image, label, size, scale):
    """Draws the position in the label and divides it, so the crops can be a part pixel apart."""
    big = size * scale
    y = tf.random.uniform([], 0, tf.shape(label)[0] - big + 1, tf.int32)
    x = tf.random.uniform([], 0, tf.shape(label)[1] - big + 1, tf.int32)
    top, left = y // scale, x // scale
    return image[top : top + size, left : left + size], label[y : y + big, x : x + big]


@wrong("crop_pair", "part never seen")
def one_fraction_for_top_and_left(image, label, size, scale):
    """Uses one random number for both top and left, so the crops lie only on the diagonal."""
    r = tf.random.uniform([])
    room = tf.cast(tf.shape(image)[:2] - size + 1, tf.float32)
    top, left = tf.cast(r * room[0], tf.int32), tf.cast(r * room[1], tf.int32)
    small = image[top : top + size, left : left + size]
    large = label[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
    return small, large


@right("brighten")
def random_brightness_in_map_fn(images):
    changed = tf.map_fn(lambda image: tf.image.random_brightness(image, 0.3), images)
    return tf.minimum(tf.maximum(changed, 0.0), 1.0)


@wrong("brighten", "not clipped")
def clip_before_adding(images):
    """Clips the images before it adds the amounts, so the result can leave the range."""
    amounts = tf.random.uniform([tf.shape(images)[0], 1, 1, 1], -0.3, 0.3)
    return tf.clip_by_value(images, 0, 1) + amounts


# Lesson 06


@wrong("mend_queue", "list of batches")
def append_whole_batches(session, batch):
    """Appends each batch as one item, so it returns a list of arrays and not of labels."""
    with session.graph.as_default():
        session.run(tf.compat.v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = tf.compat.v1.train.start_queue_runners(session, coordinator)
    labels = []
    try:
        while True:
            labels.append(session.run(batch))
    except tf.errors.OutOfRangeError:
        return labels
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


@wrong("port_reader", "batch before repeat")
def repeat_the_full_batches(path, batch_size):
    """Drops the remainder of each epoch before repeat, where the queue carries it into the next."""

    def load(record):
        jpeg = tf.io.parse_single_example(record, {"jpeg": BYTES})["jpeg"]
        image = tf.compat.v1.image.resize(tf.io.decode_jpeg(jpeg, channels=3), [48, 64])
        return tf.cast(image, tf.float32) / 127.5 - 1

    return tf.data.TFRecordDataset(path).map(load).batch(batch_size, drop_remainder=True).repeat()


@wrong("port_reader", "the new resize")
def new_resize_for_the_old(path, batch_size):
    """Uses TensorFlow 2's resize, which samples at other places than the old one."""
    records = tf.data.TFRecordDataset([path]).repeat()
    jpegs = records.map(lambda r: tf.io.parse_single_example(r, {"jpeg": BYTES})["jpeg"])
    images = jpegs.map(lambda j: tf.image.resize(tf.io.decode_jpeg(j, channels=3), [48, 64]))
    return images.map(lambda x: x / 127.5 - 1).batch(batch_size, drop_remainder=True)


# Lesson 07


@right("honest_timer")
def note_the_time_of_every_batch(make_batches, clock):
    log = [(clock(), len(batch)) for batch in make_batches()]
    return sum(size for _, size in log[1:]) / (log[-1][0] - log[0][0])


@wrong("honest_timer", "times the warm-up")
def warm_up_another_pipeline(make_batches, clock):
    """Warms up one pipeline and then times a second, whose slow first batch is counted."""
    next(iter(make_batches()))
    batches = make_batches()
    start = clock()
    n = 0
    for batch in batches:
        n += len(batch)
    return n / (clock() - start)


@wrong("honest_timer", "wrong throughput")
def mean_of_the_rates(make_batches, clock):
    """Averages the speeds of the batches, instead of dividing all the examples by all the time."""
    batches = iter(make_batches())
    next(batches)
    rates, before = [], clock()
    for batch in batches:
        now = clock()
        rates.append(len(batch) / (now - before))
        before = now
    return sum(rates) / len(rates)


@right("interleave_shards")
def choose_from_each_file_in_turn(paths):
    shards = [tf.data.TFRecordDataset(path) for path in paths]
    longest = max(sum(1 for _ in shard) for shard in shards)
    turns = tf.data.Dataset.range(len(paths)).repeat(longest)
    return tf.data.Dataset.choose_from_datasets(shards, turns, stop_on_empty_dataset=False)


@wrong("interleave_shards", "duplicated")
def open_all_the_paths_for_each_path(paths):
    """Opens paths in place of path in the lambda, so each record comes once for every file."""
    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.interleave(lambda path: tf.data.TFRecordDataset(paths), cycle_length=len(paths))


@right("parse_in_batches")
def assert_one_unique_size(records, parse, batch_size):
    def to_images(batch):
        parsed = parse(batch)
        heights, widths = tf.unique(parsed["height"]).y, tf.unique(parsed["width"]).y
        same = tf.Assert(tf.size(heights) + tf.size(widths) == 2, ["Sizes differ", heights, widths])
        with tf.control_dependencies([same]):
            return unpack(parsed["image"], [-1, heights[0], widths[0], 3])

    return records.batch(batch_size).map(to_images)


@wrong("parse_in_batches", "mixed sizes accepted")
def compare_the_areas(records, parse, batch_size):
    """Compares height times width, so a portrait and a landscape image pass as the same size."""

    def to_images(batch):
        p = parse(batch)
        sizes = p["height"] * p["width"]
        tf.debugging.assert_equal(sizes, sizes[0], "The sizes in a batch differ")
        return unpack(p["image"], [-1, p["height"][0], p["width"][0], 3])

    return records.batch(batch_size).map(to_images)


@wrong("parse_in_batches", "mixed sizes accepted")
def compare_the_first_and_the_last(records, parse, batch_size):
    """Compares only the first record with the last, and misses another size between them."""

    def decode_many(batch):
        parsed = parse(batch)
        h, w = parsed["height"], parsed["width"]
        tf.debugging.assert_equal(h[-1], h[0])
        tf.debugging.assert_equal(w[-1], w[0])
        return unpack(parsed["image"], [-1, h[0], w[0], 3])

    return records.batch(batch_size).map(decode_many)


@wrong("parse_in_batches", "full batch assumed")
def reshape_to_the_full_batch_size(records, parse, batch_size):
    """Reshapes to batch_size images, which fails on the short last batch."""

    def convert(serialized):
        features = parse(serialized)
        height, width = features["height"][0], features["width"][0]
        tf.debugging.assert_equal(features["height"], height)
        tf.debugging.assert_equal(features["width"], width)
        return unpack(features["image"], [batch_size, height, width, 3])

    return records.batch(batch_size).map(convert)


# Lesson 08


@right("build_reader")
def give_batch_first_a_dataset(files, layout, batch_size, epochs):
    def to_tuple(records):
        batch = decode.decode_batch(layout, records)
        return batch["image"], batch["label"]

    records = tf.data.TFRecordDataset(files).shuffle(1000).repeat(epochs)
    return read.batch_first(records, to_tuple, batch_size=batch_size)


@wrong("build_reader", "buffer too small")
def shuffle_is_true(files, layout, batch_size, epochs):
    """Passes shuffle=True as in Keras, where the argument is the size of the buffer."""
    batches = read.batch_first(
        files,
        lambda records: decode.decode_batch(layout, records),
        batch_size=batch_size,
        shuffle=True,
        epochs=epochs,
    )
    return batches.map(lambda batch: (batch["image"], batch["label"]))


@wrong("build_reader", "wrong pixels")
def scale_the_decoded_images_again(files, layout, batch_size, epochs):
    """Divides by 255 although decode_batch has already scaled the images."""

    def parse(records):
        batch = decode.decode_batch(layout, records)
        return tf.cast(batch["image"], tf.float32) / 255, batch["label"]

    return read.batch_first(files, parse, batch_size=batch_size, shuffle=1000, epochs=epochs)


@wrong("build_reader", "poorly mixed")
def one_reader_for_each_file(files, layout, batch_size, epochs):
    """Reads each file with a reader of its own, so the records of different files never mix."""

    def parse(records):
        batch = decode.decode_batch(layout, records)
        return batch["image"], batch["label"]

    dataset = None
    for file in files:
        part = read.batch_first(file, parse, batch_size=batch_size, shuffle=1000)
        dataset = part if dataset is None else dataset.concatenate(part)
    return dataset.repeat(epochs)


@wrong("keep_ahead", "wrong batching")
def prefetch_in_place_of_batch(records, prepare, batch_size):
    """Takes prefetch(batch_size) to make the batches too, so it returns single records."""
    prepared = records.map(prepare, num_parallel_calls=tf.data.AUTOTUNE)
    return prepared.prefetch(batch_size)


# Lesson 09


@right("capstone")
def parse_the_whole_file_at_once(path, count, parse, batch_size):
    parsed = parse(next(iter(tf.data.TFRecordDataset(path).batch(count))))
    images = tf.cast(unpack(parsed["image"], [count, 28, 28, 1]), tf.float32) / 255
    examples = tf.data.Dataset.from_tensor_slices((images, parsed["label"]))
    return examples.shuffle(count).batch(batch_size, drop_remainder=True)


@wrong("capstone", "frozen batches")
def cache_batches_and_shuffle_them(path, count, parse, batch_size):
    """Caches after batching, so each epoch only reorders the batches of the first."""

    def decode_many(records):
        parsed = parse(records)
        images = unpack(parsed["image"], [-1, 28, 28, 1])
        return tf.image.convert_image_dtype(images, tf.float32), parsed["label"]

    batches = tf.data.TFRecordDataset(path).shuffle(count).batch(batch_size).map(decode_many)
    return batches.cache().shuffle(count).prefetch(tf.data.AUTOTUNE)


@wrong("capstone", "not scaled")
def cast_and_then_convert(path, count, parse, batch_size):
    """Casts to floats before convert_image_dtype, which then leaves them at 0 to 255."""

    def decode_one(record):
        parsed = parse(record)
        image = tf.cast(unpack(parsed["image"], [28, 28, 1]), tf.float32)
        return tf.image.convert_image_dtype(image, tf.float32), parsed["label"]

    return tf.data.TFRecordDataset(path).map(decode_one).cache().shuffle(count).batch(batch_size)


@wrong("capstone", "too many calls of parse")
def parse_twice_before_the_cache(path, count, parse, batch_size):
    """Calls parse once for the image and again for the label, which makes 2 × count calls."""

    def decode_one(record):
        image = unpack(parse(record)["image"], [28, 28, 1])
        return tf.cast(image, tf.float32) / 255, parse(record)["label"]

    digits = tf.data.TFRecordDataset(path).map(decode_one).cache()
    return digits.shuffle(count).batch(batch_size)


@wrong("capstone", "digits flipped or rotated")
def mirror_only_a_few_digits(path, count, parse, batch_size):
    """Makes the flip rarer instead of removing it, so one digit in ten is still mirrored."""

    def decode_one(record):
        parsed = parse(record)
        image = unpack(parsed["image"], [28, 28, 1])
        return tf.image.convert_image_dtype(image, tf.float32), parsed["label"]

    def gentle_flip(image, label):
        flip = tf.random.uniform([]) < 0.1
        return tf.where(flip, tf.image.flip_left_right(image), image), label

    digits = tf.data.TFRecordDataset(path).map(decode_one).cache().shuffle(count)
    return digits.map(gentle_flip).batch(batch_size)


@wrong("keras_inputs", "wrong shape")
def slice_as_for_a_single_pair(batches):
    """Slices the third axis as for one pair, but in a batch that axis is the width."""

    def convert(batch):
        pairs = batch["image"]
        return (pairs[:, :, 0:1], pairs[:, :, 1:2]), batch["label"]

    return batches.map(convert)


@wrong("mean_psnr", "PSNR of the mean error")
def psnr_of_the_mean_error(batches, model):
    """Takes the PSNR of the mean error of all images, not the mean of their PSNRs."""
    errors = []
    for inputs, targets in batches:
        errors.extend(np.mean(np.square(model(inputs) - targets), axis=(1, 2, 3)))
    return float(10 * np.log10(1 / np.mean(errors)))


@right("five_bugs")
def flip_image_and_mask_as_four_channels(path, count, epochs):
    def decode_one(record):
        parsed = tf.io.parse_single_example(record, MASKED)
        layers = [unpack(parsed["image"], [24, 32, 3]), unpack(parsed["mask"], [24, 32, 1])]
        both = tf.image.random_flip_left_right(tf.concat(layers, axis=-1))
        image = 2 * tf.image.convert_image_dtype(both[..., :3], tf.float32) - 1
        return {"image": image, "mask": both[..., 3:], "number": parsed["number"]}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(decode_one, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)


@wrong("five_bugs", "no variation")
def one_numpy_coin_for_image_and_mask(path, count, epochs):
    """Draws the shared flip with NumPy, once during tracing, so all or none are flipped."""

    def decode_one(record):
        parsed = tf.io.parse_single_example(record, MASKED)
        image = tf.cast(unpack(parsed["image"], [24, 32, 3]), tf.float32) / 127.5 - 1
        mask = unpack(parsed["mask"], [24, 32, 1])
        if np.random.rand() < 0.5:
            image, mask = tf.image.flip_left_right(image), tf.image.flip_left_right(mask)
        return {"image": image, "mask": mask, "number": parsed["number"]}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(decode_one, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)
