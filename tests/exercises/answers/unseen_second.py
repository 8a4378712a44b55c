"""A second set of answers that a model wrote from the lessons alone."""

import random

import numpy as np

from tfrkit import decode, read, tf

from .registry import right, wrong

AUTOTUNE = tf.data.AUTOTUNE
BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)


def to_unit_range(image, label):
    return tf.cast(image, tf.float32) / 255, label


def jpeg_pixels(record):
    return tf.io.decode_jpeg(tf.io.parse_single_example(record, {"jpeg": BYTES})["jpeg"], 3)


def digit_from(parsed):
    pixels = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [28, 28, 1])
    return to_unit_range(pixels, parsed["label"])


def image_mask_and_number(record):
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "mask": BYTES, "number": INTEGER})
    image = tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [24, 32, 3])
    mask = tf.reshape(tf.io.decode_raw(parsed["mask"], tf.uint8), [24, 32, 1])
    return tf.cast(image, tf.float32) / 127.5 - 1, mask, parsed["number"]


# Lesson 01


@right("first_batches")
def shuffle_positions_and_gather(images, labels, batch_size):
    pixels, classes = tf.constant(images), tf.constant(labels)
    positions = tf.data.Dataset.range(len(labels)).shuffle(len(labels))
    return positions.batch(batch_size, drop_remainder=True).map(
        lambda rows: to_unit_range(tf.gather(pixels, rows), tf.gather(classes, rows))
    )


@right("first_batches")
def zip_arrays_and_take_full_batches(images, labels, batch_size):
    x = tf.data.Dataset.from_tensor_slices((images / 255).astype("float32"))
    y = tf.data.Dataset.from_tensor_slices(labels)
    both = tf.data.Dataset.zip(x, y)
    return both.shuffle(both.cardinality()).batch(batch_size).take(len(images) // batch_size)


@wrong("first_batches", "wrong pixels")
def scale_each_image_by_its_brightest_pixel(images, labels, batch_size):
    """Each image is divided by its own largest value instead of by 255."""

    def scale(image, label):
        image = tf.cast(image, tf.float32)
        return tf.math.divide_no_nan(image, tf.reduce_max(image)), label

    ds = tf.data.Dataset.from_tensor_slices((images, labels))
    return ds.shuffle(len(images)).map(scale).batch(batch_size, drop_remainder=True)


@wrong("first_batches", "not fully shuffled")
def trim_the_remainder_before_shuffling(images, labels, batch_size):
    """The remainder is cut off before the shuffle, so the last examples can never appear."""
    n = len(images) - len(images) % batch_size
    data = tf.data.Dataset.from_tensor_slices((images[:n], labels[:n]))
    return data.shuffle(n).map(to_unit_range).batch(batch_size)


@wrong("first_batches", "buffer too small")
def buffer_from_the_height_of_an_image(images, labels, batch_size):
    """The shuffle buffer is the images' height, shape[1], instead of their number."""
    how_many = images.shape[1]
    dataset = tf.data.Dataset.from_tensor_slices((images, labels))
    dataset = dataset.shuffle(how_many)
    dataset = dataset.map(to_unit_range)
    return dataset.batch(batch_size, drop_remainder=True)


@right("endless_epochs")
def steps_from_counting_the_batches(examples, count, batch_size):
    one_epoch = examples.shuffle(count).batch(batch_size)
    return one_epoch.repeat(-1), sum(1 for _ in one_epoch)


@right("endless_epochs")
def an_epoch_for_each_tick_of_a_counter(examples, count, batch_size):
    batches = tf.data.Dataset.counter().flat_map(lambda _: examples.batch(batch_size))
    return batches, len(range(0, count, batch_size))


@wrong("endless_epochs", "one step too few")
def steps_rounded_to_the_nearest(examples, count, batch_size):
    """The steps are rounded to the nearest integer, which loses a last batch under half full."""
    return examples.shuffle(count).batch(batch_size).repeat(), round(count / batch_size)


@wrong("endless_epochs", "repeat before shuffle")
def shuffle_the_endless_batches(examples, count, batch_size):
    """The shuffle comes after repeat, so batches of different epochs are mixed."""
    steps = count // batch_size + 1
    return examples.batch(batch_size).repeat().shuffle(steps), steps


@wrong("endless_epochs", "wrong number of steps")
def remainder_added_to_the_steps(examples, count, batch_size):
    """Every example left over is counted as a step, instead of one step for all of them."""
    full, left_over = divmod(count, batch_size)
    return examples.batch(batch_size).repeat(), full + left_over


@right("fresh_noise")
def image_as_the_mean_of_the_noise(image):
    return tf.random.normal(tf.shape(image), mean=image, stddev=0.1)


@right("fresh_noise")
def numpy_noise_through_numpy_function(image):
    def add(array):
        return (array + np.random.default_rng().normal(0, 0.1, array.shape)).astype(np.float32)

    return tf.ensure_shape(tf.numpy_function(add, [image], tf.float32), image.shape)


@wrong("fresh_noise", "default deviation")
def deviation_in_the_place_of_the_mean(image):
    """0.1 is passed as the mean, so the standard deviation stays at 1."""
    return image + tf.random.normal(tf.shape(image), 0.1)


@wrong("fresh_noise", "wrong amount")
def noise_from_a_truncated_normal(image):
    """A truncated normal has no tails, and its standard deviation is only 0.088."""
    noise = tf.random.truncated_normal(tf.shape(image), mean=0.0, stddev=0.1)
    return image + noise


@wrong("fresh_noise", "no variation")
def stateless_noise_seeded_by_numpy(image):
    """The stateless seed is drawn by NumPy during tracing, so all images get the same noise."""
    seed = np.random.randint(0, 10_000, size=2)
    return image + tf.random.stateless_normal(tf.shape(image), seed, stddev=0.1)


# Lesson 02


@wrong("count_records", "wrong count")
def count_from_the_size_of_the_first_record(path):
    """The file's size is divided by the first record's, as if all records were equally long."""
    for first in tf.data.TFRecordDataset(path).take(1):
        return tf.io.gfile.stat(path).length // (len(first.numpy()) + 16)
    return 0


@wrong("write_examples", "cast too early")
def round_before_multiplying(path, pictures, labels):
    """The pixels are rounded before they are multiplied, so each becomes 0 or 255."""
    with tf.io.TFRecordWriter(path) as out:
        for i in range(len(pictures)):
            example = tf.train.Example()
            data = (255 * pictures[i].round()).astype(np.uint8).tobytes()
            example.features.feature["image"].bytes_list.value.append(data)
            example.features.feature["label"].int64_list.value.append(labels[i])
            out.write(example.SerializeToString())


@wrong("parse_record", "wrong kind of result")
def centre_as_a_sparse_feature(record):
    """The centre is parsed with VarLenFeature, and returned as a sparse tensor."""
    features = {
        "image/encoded": BYTES,
        "image/class/label": INTEGER,
        "image/centre": tf.io.VarLenFeature(tf.float32),
    }
    return tf.io.parse_single_example(record, features)


@wrong("find_damage", "off by one")
def index_of_the_last_good_record(path):
    """It returns the index of the last record that was read, one before the damaged one."""
    index = -1
    try:
        for position, _ in enumerate(tf.data.TFRecordDataset(path, "GZIP")):
            index = position
    except tf.errors.DataLossError:
        return index
    return -1


# Lesson 03


@wrong("decode_picture", "wrong pixels")
def reshape_as_planes_and_transpose(record):
    """The bytes are read as three planes of one colour each, although they are stored by pixel."""
    p = tf.io.parse_single_example(record, {"image": BYTES, "height": INTEGER, "width": INTEGER})
    planes = tf.reshape(tf.io.decode_raw(p["image"], tf.uint8), [3, p["height"], p["width"]])
    return tf.transpose(planes, [1, 2, 0])


@wrong("normalise", "wrong values")
def double_before_the_cast(pixels):
    """The pixels are doubled while they are still uint8, so values above 127 wrap around."""
    return tf.cast(pixels * 2, tf.float32) / 255 - 1


@wrong("split_triplet", "wrong shape")
def last_slice_runs_from_the_wrong_side(triplet):
    """The third slice is :-1 instead of -1:, so it holds the first two channels."""
    return triplet[:, :, :1], triplet[:, :, 1:2], triplet[:, :, :-1]


@wrong("parse_pair", "wrong pixels")
def small_image_made_from_the_label(record, height, width, scale):
    """The small image is made by resizing the label instead of being read from the record."""
    raw = tf.io.parse_single_example(record, {"label": BYTES})["label"]
    label = tf.cast(tf.reshape(tf.io.decode_raw(raw, tf.uint8), [height, width, 3]), tf.float32)
    label = label / 255
    return tf.image.resize(label, [height // scale, width // scale]), label


@right("pair_domains")
def only_one_domain_is_shuffled(a, b):
    return tf.data.Dataset.zip(a.repeat(), b.repeat().shuffle(300))


@right("pair_domains")
def every_combination_of_the_domains(a, b):
    combinations = a.flat_map(lambda x: b.map(lambda y: (x, y)))
    return combinations.shuffle(10_000).repeat()


@wrong("pair_domains", "shuffled after zip")
def shuffle_the_finished_pairs(a, b):
    """The shuffle comes after zip, so domains of equal length keep their partners."""
    return tf.data.Dataset.zip(a.repeat(), b.repeat()).shuffle(100)


@wrong("pair_domains", "shuffled alike")
def one_random_seed_for_both_domains(a, b):
    """Both sides get the same seed, so domains of equal length are shuffled alike."""
    seed = random.randint(1, 1000)
    left = a.shuffle(100, seed=seed).repeat()
    other = b.shuffle(100, seed=seed).repeat()
    return tf.data.Dataset.zip((left, other))


@wrong("pair_domains", "cut to the shorter")
def assume_that_a_is_the_longer_domain(a, b):
    """The zip restarts whenever a ends, so the end of a longer b is never used."""
    return tf.data.Dataset.zip(a.shuffle(100), b.repeat()).repeat()


# Lesson 04


@right("mix_digits")
def one_big_batch_permuted(records, count, batch_size):
    everything = records.enumerate().batch(count)

    def permute(positions, elements):
        order = tf.random.shuffle(positions)
        return tf.nest.map_structure(lambda values: tf.gather(values, order), elements)

    return everything.map(permute).unbatch().batch(batch_size)


@wrong("mix_digits", "buffer too small")
def buffer_of_one_batch_then_shuffled_batches(records, count, batch_size):
    """Records are mixed only with their neighbours before whole batches are shuffled."""
    return records.shuffle(batch_size).batch(batch_size).shuffle(count)


@wrong("mix_digits", "buffer too small")
def buffer_capped_to_save_memory(records, count, batch_size):
    """The buffer is capped at 1,024, so a larger dataset is not fully shuffled."""
    buffer_size = min(count, 1024)
    return records.shuffle(buffer_size).batch(batch_size)


@right("clean_epochs")
def concatenate_separately_shuffled_epochs(records, count, epochs):
    result = records.take(0)
    for _ in range(epochs):
        result = result.concatenate(records.shuffle(count))
    return result


@right("clean_epochs")
def take_the_epochs_from_an_endless_stream(records, count, epochs):
    return records.shuffle(2 * count, seed=11).repeat().take(count * epochs)


@wrong("clean_epochs", "too many records")
def concatenate_the_result_with_itself(records, count, epochs):
    """The loop joins the result to itself, so the epochs double instead of growing by one."""
    result = records.shuffle(count)
    for _ in range(epochs - 1):
        result = result.concatenate(result)
    return result


@wrong("clean_epochs", "same order in each epoch")
def same_seed_for_each_joined_epoch(records, count, epochs):
    """Each epoch is a new shuffle with the same seed, so all epochs have the same order."""
    result = records.shuffle(count, seed=42)
    for _ in range(1, epochs):
        result = result.concatenate(records.shuffle(count, seed=42))
    return result


@right("split_validation")
def filter_by_a_table_of_chosen_positions(records, count, held_out):
    is_held_out = tf.constant(np.random.default_rng().permutation(count) < held_out)

    def side(wanted):
        kept = records.enumerate().filter(lambda i, _: tf.equal(is_held_out[i], wanted))
        return kept.map(lambda _, record: record)

    return side(False).shuffle(count), side(True)


@right("split_validation")
def freeze_the_shuffle_in_a_filled_cache(records, count, held_out):
    frozen = records.shuffle(count).cache()
    for _ in frozen:
        pass
    return frozen.take(count - held_out), frozen.skip(count - held_out)


@wrong("split_validation", "records in both parts")
def cache_each_side_of_a_reshuffling_split(records, count, held_out):
    """Each side caches its own reading of a shuffle that reshuffles, so the sides overlap."""
    mixed = records.shuffle(count, seed=0)
    return mixed.skip(held_out).cache(), mixed.take(held_out).cache()


@wrong("split_validation", "wrong sizes")
def choose_positions_with_replacement(records, count, held_out):
    """The positions are drawn with replacement, so validation can have too few records."""
    chosen = tf.constant(np.random.default_rng(0).choice(count, held_out), tf.int64)
    numbered = records.enumerate()
    validation = numbered.filter(lambda i, _: tf.reduce_any(i == chosen))
    train = numbered.filter(lambda i, _: tf.reduce_all(i != chosen))
    return train.map(lambda _, x: x), validation.map(lambda _, x: x)


@wrong("split_validation", "parts overlap")
def take_both_sides_from_the_start(records, count, held_out):
    """Training uses take instead of skip, so it starts with the validation records."""
    mixed = records.shuffle(count, seed=1, reshuffle_each_iteration=False)
    n_train = count - held_out
    return mixed.take(n_train), mixed.take(held_out)


@right("evaluate")
def weighted_average_of_batch_accuracies(examples, model, batch_size):
    accuracies, sizes = [], []
    for inputs, labels in examples.batch(batch_size):
        accuracies.append(np.mean(np.asarray(model(inputs)) == labels.numpy()))
        sizes.append(len(labels))
    return float(np.average(accuracies, weights=sizes))


@wrong("evaluate", "miscounts")
def total_grows_by_the_batch_size(examples, model, batch_size):
    """The short last batch is counted as a full one in the total."""
    correct = total = 0
    for x, y in examples.batch(batch_size):
        correct += int(np.sum(np.asarray(model(x)) == y.numpy()))
        total += batch_size
    return correct / total


@right("place_cache")
def augment_between_cache_and_shuffle(records, count, decode, augment):
    decoded = records.map(decode, AUTOTUNE, deterministic=False).cache()
    return decoded.map(augment, AUTOTUNE).shuffle(count + 1).prefetch(AUTOTUNE)


@wrong("place_cache", "decoded again")
def result_of_cache_is_not_kept(records, count, decode, augment):
    """The dataset that cache returns is thrown away, so every epoch decodes again."""
    ds = records.map(decode)
    ds.cache()
    ds = ds.shuffle(count)
    return ds.map(augment)


@wrong("place_cache", "frozen augmentation")
def second_cache_after_augmenting(records, count, decode, augment):
    """A second cache after the augmentation freezes it."""
    return records.map(decode).cache().map(augment).cache().shuffle(count)


@wrong("place_cache", "frozen order")
def fixed_order_copied_from_the_split(records, count, decode, augment):
    """The shuffle has reshuffle_each_iteration=False, so every epoch has the same order."""
    cached = records.map(decode).cache()
    return cached.shuffle(count, seed=0, reshuffle_each_iteration=False).map(augment)


# Lesson 05


@right("flip_pair")
def stateless_flips_that_share_a_drawn_seed(image, label):
    seed = tf.random.uniform([2], 0, 2**31 - 1, tf.int32)
    flip = tf.image.stateless_random_flip_left_right
    return flip(image, seed), flip(label, seed)


@right("flip_pair")
def slice_with_a_random_direction(image, label):
    step = 1 - 2 * tf.random.uniform([], 0, 2, tf.int32)
    return image[:, ::step], label[:, ::step]


@wrong("flip_pair", "flipped apart")
def label_flip_outside_the_if(image, label):
    """The label's flip is not indented under the if, so the label is always flipped."""
    if tf.random.uniform([]) < 0.5:
        image = tf.image.flip_left_right(image)
    label = tf.image.flip_left_right(label)
    return image, label


@wrong("flip_pair", "uneven odds")
def coin_from_a_normal_distribution(image, label):
    """The coin is a normal number compared with 0.5, so only 31% of pairs are flipped."""
    if tf.random.normal([]) > 0.5:
        image, label = tf.image.flip_left_right(image), tf.image.flip_left_right(label)
    return image, label


@wrong("flip_pair", "not a mirror image")
def reverse_the_last_axis(image, label):
    """The last axis is reversed, which swaps the colours instead of the columns."""
    coin = tf.random.uniform([]) < 0.5
    return tf.where(coin, image[..., ::-1], image), tf.where(coin, label[..., ::-1], label)


@right("crop_pair")
def fold_the_label_into_channels_and_crop_once(image, label, size, scale):
    height, width, channels = tf.unstack(tf.shape(image))
    blocks = tf.reshape(label, [height, scale, width, scale, -1])
    folded = tf.reshape(tf.transpose(blocks, [0, 2, 1, 3, 4]), [height, width, -1])
    both = tf.concat([tf.cast(image, tf.float64), tf.cast(folded, tf.float64)], axis=-1)
    crop = tf.image.random_crop(both, [size, size, tf.shape(both)[-1]])
    blocks = tf.reshape(crop[..., channels:], [size, size, scale, scale, -1])
    large = tf.reshape(tf.transpose(blocks, [0, 2, 1, 3, 4]), [size * scale, size * scale, -1])
    return tf.cast(crop[..., :channels], image.dtype), tf.cast(large, label.dtype)


@right("crop_pair")
def one_draw_numbers_every_position(image, label, size, scale):
    rows, columns = tf.shape(image)[0] - size + 1, tf.shape(image)[1] - size + 1
    place = tf.random.uniform([], 0, rows * columns, tf.int32)
    top, left = place // columns, place % columns
    cut = tf.image.crop_to_bounding_box
    return (
        cut(image, top, left, size, size),
        cut(label, top * scale, left * scale, size * scale, size * scale),
    )


@wrong("crop_pair", "part never seen")
def one_fraction_for_top_and_left(image, label, size, scale):
    """One random fraction sets both top and left, so crops lie only along the diagonal."""
    room = tf.cast(tf.shape(image)[:2] - size + 1, tf.float32)
    corner = tf.cast(tf.random.uniform([]) * room, tf.int32)
    y, x = corner[0], corner[1]
    return (
        image[y : y + size, x : x + size],
        label[y * scale : (y + size) * scale, x * scale : (x + size) * scale],
    )


@wrong("crop_pair", "misaligned")
def position_chosen_in_the_label(image, label, size, scale):
    """The position is drawn in the label and divided, so the crops differ by part of a pixel."""
    big = size * scale
    top = tf.random.uniform([], 0, tf.shape(label)[0] - big + 1, tf.int32)
    left = tf.random.uniform([], 0, tf.shape(label)[1] - big + 1, tf.int32)
    y, x = top // scale, left // scale
    return image[y : y + size, x : x + size], label[top : top + big, left : left + big]


@wrong("crop_pair", "part never seen")
def both_offsets_limited_by_the_shorter_side(image, label, size, scale):
    """Both offsets are limited by the shorter side, so the end of the longer is never reached."""
    side = tf.reduce_min(tf.shape(image)[:2])
    offsets = tf.random.uniform([2], 0, side - size + 1, tf.int32)
    start = tf.concat([offsets, [0]], 0)
    small = tf.slice(image, start, [size, size, -1])
    return small, tf.slice(label, start * scale, [size * scale, size * scale, -1])


@right("brighten")
def random_brightness_on_each_image_in_turn(images):
    changed = tf.map_fn(lambda image: tf.image.random_brightness(image, 0.3), images)
    return tf.minimum(tf.maximum(changed, 0.0), 1.0)


@wrong("brighten", "wrong values")
def an_amount_for_each_channel(images):
    """Each channel gets its own amount, which tints the image."""
    shape = tf.shape(images)
    amounts = tf.random.uniform([shape[0], 1, 1, shape[3]], -0.3, 0.3)
    return tf.clip_by_value(images + amounts, 0, 1)


@wrong("brighten", "wrong amount")
def centred_amount_with_half_the_range(images):
    """The centred draw is multiplied by 0.3 instead of 0.6, so amounts reach only 0.15."""
    r = tf.random.uniform([tf.shape(images)[0]]) - 0.5
    return tf.clip_by_value(images + 0.3 * r[:, None, None, None], 0.0, 1.0)


@wrong("brighten", "frozen draw")
def python_amount_inside_map_fn(images):
    """The amount comes from Python's random during tracing, so every image gets the same one."""

    def one(image):
        return image + random.uniform(-0.3, 0.3)

    return tf.clip_by_value(tf.map_fn(one, images), 0, 1)


# Lesson 06


@wrong("mend_queue", "list of batches")
def append_whole_batches_of_labels(session, batch):
    """Each batch is appended whole, so the result is a list of batches, not of labels."""
    v1 = tf.compat.v1
    with session.graph.as_default():
        session.run(v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
    labels = []
    try:
        while True:
            labels.append(list(session.run(batch)))
    except tf.errors.OutOfRangeError:
        return labels
    finally:
        coordinator.request_stop()
        coordinator.join(threads)


@right("port_reader")
def port_with_the_raw_bilinear_op(path, batch_size):
    def prepare(record):
        resized = tf.raw_ops.ResizeBilinear(images=jpeg_pixels(record)[None], size=[48, 64])
        return resized[0] / 127.5 - 1

    return tf.data.TFRecordDataset([path]).map(prepare).cache().repeat().batch(batch_size)


@wrong("port_reader", "batch before repeat")
def port_that_repeats_whole_batches(path, batch_size):
    """Batching comes before repeat, so the records left over in each epoch are dropped."""

    def prepare(record):
        image = tf.compat.v1.image.resize_images(jpeg_pixels(record), [48, 64])
        return tf.cast(image, tf.float32) / 127.5 - 1

    images = tf.data.TFRecordDataset(path).map(prepare)
    return images.batch(batch_size, drop_remainder=True).repeat()


@wrong("port_reader", "wrong pixels")
def port_with_aligned_corners(path, batch_size):
    """The resize is given align_corners=True, which the old code did not use."""

    def prepare(record):
        image = tf.compat.v1.image.resize(jpeg_pixels(record), [48, 64], align_corners=True)
        return tf.cast(image, tf.float32) / 127.5 - 1

    return tf.data.TFRecordDataset(path).repeat().map(prepare).batch(batch_size, True)


# Lesson 07


@wrong("honest_timer", "times the warm-up")
def warm_up_on_another_pipeline(make_batches, clock):
    """The warm-up uses a pipeline of its own, so the timed one still pays for its first batch."""
    next(iter(make_batches()))
    batches = make_batches()
    t0 = clock()
    n = 0
    for batch in batches:
        n += len(batch)
    return n / (clock() - t0)


@right("interleave_shards")
def choose_from_the_files_in_rotation(paths):
    files = [tf.data.TFRecordDataset(path) for path in paths]
    longest = max(sum(1 for _ in file) for file in files)
    turns = tf.data.Dataset.range(len(files)).repeat(longest)
    return tf.data.Dataset.choose_from_datasets(files, turns, stop_on_empty_dataset=False)


@wrong("interleave_shards", "records lost")
def zip_the_files_and_flatten(paths):
    """The files are zipped, so reading stops at the end of the shortest."""
    files = tuple(tf.data.TFRecordDataset(p) for p in paths)
    return tf.data.Dataset.zip(files).map(lambda *row: tf.stack(row)).unbatch()


@wrong("interleave_shards", "duplicated")
def interleave_opens_all_paths_each_time(paths):
    """The lambda opens paths instead of path, so every record comes once for each file."""
    names = tf.data.Dataset.from_tensor_slices(paths)
    return names.interleave(lambda path: tf.data.TFRecordDataset(paths), cycle_length=len(paths))


@right("parse_in_batches")
def largest_sizes_make_a_mixed_reshape_fail(records, parse, batch_size):
    def to_images(batch):
        parsed = parse(batch)
        sizes = tf.stack([parsed["height"], parsed["width"]], axis=1)
        height, width = tf.unstack(tf.cast(tf.reduce_max(sizes, axis=0), tf.int32))
        pixels = tf.io.decode_raw(tf.strings.reduce_join(parsed["image"]), tf.uint8)
        return tf.reshape(pixels, [tf.size(batch), height, width, 3])

    return records.batch(batch_size).map(to_images)


@wrong("parse_in_batches", "mixed sizes accepted")
def compare_only_the_first_and_last_sizes(records, parse, batch_size):
    """Only the first and last sizes are compared, so a turned image between them is scrambled."""

    def to_images(batch):
        p = parse(batch)
        h, w = p["height"], p["width"]
        tf.debugging.assert_equal(h[0], h[-1], "The heights differ")
        tf.debugging.assert_equal(w[0], w[-1], "The widths differ")
        return tf.reshape(tf.io.decode_raw(p["image"], tf.uint8), [-1, h[0], w[0], 3])

    return records.batch(batch_size).map(to_images)


@wrong("parse_in_batches", "wrong number of calls")
def parse_again_for_the_pixels(records, parse, batch_size):
    """It calls parse twice for each batch, once for the sizes and once for the pixels."""

    def size_of(batch):
        parsed = parse(batch)
        for key in ("height", "width"):
            tf.debugging.assert_equal(parsed[key], parsed[key][0])
        return parsed["height"][0], parsed["width"][0]

    def to_images(batch):
        height, width = size_of(batch)
        pixels = tf.io.decode_raw(parse(batch)["image"], tf.uint8)
        return tf.reshape(pixels, [-1, height, width, 3])

    return records.batch(batch_size).map(to_images)


# Lesson 08


@right("build_reader")
def decoder_that_returns_the_tuple(files, layout, batch_size, epochs):
    def as_tuple(records):
        batch = decode.decode_batch(layout, records)
        return batch["image"], batch["label"]

    return read.batch_first(files, as_tuple, batch_size=batch_size, shuffle=1000, epochs=epochs)


@wrong("build_reader", "not fully shuffled")
def shuffle_the_batches_of_the_reader(files, layout, batch_size, epochs):
    """The shuffle comes after the reader's batching, so each batch keeps its sorted records."""
    batches = read.batch_first(
        files, lambda x: decode.decode_batch(layout, x), batch_size=batch_size, shuffle=0, epochs=1
    )
    return batches.shuffle(1000).repeat(epochs).map(lambda b: (b["image"], b["label"]))


@wrong("build_reader", "wrong pixels")
def scale_what_the_decoder_has_scaled(files, layout, batch_size, epochs):
    """The images are divided by 255, although decode_batch has already scaled them."""
    batches = read.batch_first(
        files,
        lambda x: decode.decode_batch(layout, x),
        batch_size=batch_size,
        shuffle=1000,
        epochs=epochs,
    )
    return batches.map(lambda b: (b["image"] / 255.0, b["label"]))


@right("keep_ahead")
def prefetch_two_batches_worth_of_examples(records, prepare, batch_size):
    return records.map(prepare).prefetch(2 * batch_size).batch(batch_size)


@wrong("keep_ahead", "wrong records")
def prefetch_the_records_instead_of_the_prepared(records, prepare, batch_size):
    """The batches are made from records instead of prepared, so prepare is never applied."""
    prepared = records.map(prepare, num_parallel_calls=AUTOTUNE)  # noqa: F841
    batches = records.batch(batch_size)
    return batches.prefetch(1)


@wrong("keep_ahead", "wrong batching")
def double_the_batch_to_hold_the_next_one(records, prepare, batch_size):
    """It doubles the batch to hold the next one too, so batches are twice as large as asked."""
    this_and_next = records.map(prepare).batch(2 * batch_size)
    return this_and_next.prefetch(AUTOTUNE)


# Lesson 09


@right("capstone")
def parse_the_whole_file_once_up_front(path, count, parse, batch_size):
    parsed = parse(next(iter(tf.data.TFRecordDataset(path).batch(count))))
    pixels = tf.io.decode_raw(parsed["image"], tf.uint8).numpy().reshape(count, 28, 28, 1)
    digits = tf.data.Dataset.from_tensor_slices((pixels, parsed["label"]))
    return digits.shuffle(count).batch(batch_size).map(to_unit_range)


@right("capstone")
def cached_digits_with_slightly_paler_ink(path, count, parse, batch_size):
    def fade(image, label):
        return image * tf.random.uniform([], 0.9, 1.0), label

    digits = tf.data.TFRecordDataset(path).map(lambda record: digit_from(parse(record))).cache()
    return digits.shuffle(count).map(fade).batch(batch_size, drop_remainder=True).prefetch(1)


@wrong("capstone", "frozen batches")
def cache_the_batches_and_shuffle_them(path, count, parse, batch_size):
    """The cache holds finished batches, so later epochs only reorder the same batches."""
    records = tf.data.TFRecordDataset(path).shuffle(count)
    batches = records.map(lambda record: digit_from(parse(record))).batch(batch_size)
    return batches.cache().shuffle(count).prefetch(AUTOTUNE)


@wrong("capstone", "same changes in each epoch")
def random_shift_before_the_cache(path, count, parse, batch_size):
    """The random shift comes before the cache, so it is the same in every epoch."""

    def load(record):
        image, label = digit_from(parse(record))
        padded = tf.pad(image, [[1, 1], [1, 1], [0, 0]])
        return tf.image.random_crop(padded, [28, 28, 1]), label

    return tf.data.TFRecordDataset(path).map(load).cache().shuffle(count).batch(batch_size)


@wrong("capstone", "too many calls of parse")
def cache_only_the_serialized_records(path, count, parse, batch_size):
    """The cache comes before the parsing, so each record is parsed again in every epoch."""
    records = tf.data.TFRecordDataset(path).cache().shuffle(count)
    digits = records.map(lambda record: digit_from(parse(record)), num_parallel_calls=AUTOTUNE)
    return digits.batch(batch_size).prefetch(AUTOTUNE)


@right("keras_inputs")
def zip_three_views_of_the_batches(batches):
    def channel(index):
        return batches.map(lambda batch: tf.gather(batch["image"], [index], axis=-1))

    labels = batches.map(lambda batch: batch["label"])
    return tf.data.Dataset.zip(((channel(0), channel(1)), labels))


@wrong("keras_inputs", "inputs stacked")
def list_from_split_as_the_inputs(batches):
    """The inputs are the list that tf.split returns, which tf.data stacks into one tensor."""
    return batches.map(lambda b: (tf.split(b["image"], 2, axis=-1), b["label"]))


@right("mean_psnr")
def psnr_by_its_formula_in_numpy(batches, model):
    errors = []
    for inputs, targets in batches:
        difference = np.asarray(model(inputs), np.float64) - targets.numpy()
        errors.extend((difference**2).mean(axis=(1, 2, 3)))
    return float(np.mean(-10 * np.log10(errors)))


@wrong("mean_psnr", "last batch only")
def scores_collected_outside_the_loop(batches, model):
    """The line that collects the scores is outside the loop, so only the last batch counts."""
    scores = []
    for inputs, targets in batches:
        values = tf.image.psnr(targets, model(inputs), max_val=1.0)
    scores.extend(values.numpy())
    return float(np.mean(scores))


@right("five_bugs")
def flip_after_batching_with_a_coin_each(path, count, epochs):
    def flip_some(images, masks, numbers):
        coins = tf.random.uniform([tf.size(numbers), 1, 1, 1]) < 0.5
        return {
            "image": tf.where(coins, images[:, :, ::-1], images),
            "mask": tf.where(coins, masks[:, :, ::-1], masks),
            "number": numbers,
        }

    examples = tf.data.TFRecordDataset(path).map(image_mask_and_number).cache()
    return examples.shuffle(count).batch(32).repeat(epochs).map(flip_some)


@wrong("five_bugs", "flips not independent")
def one_coin_for_a_whole_batch(path, count, epochs):
    """The coin is tossed after batching, so a batch's images are all flipped or all left."""

    def flip(image, mask, number):
        if tf.random.uniform([]) < 0.5:
            image = tf.image.flip_left_right(image)
            mask = tf.image.flip_left_right(mask)
        return {"image": image, "mask": mask, "number": number}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(image_mask_and_number).batch(32).map(flip).prefetch(AUTOTUNE)


@wrong("five_bugs", "same flips in each epoch")
def flip_the_even_numbered_records(path, count, epochs):
    """The records with even numbers are always the flipped ones, instead of a random half."""

    def load(record):
        image, mask, number = image_mask_and_number(record)
        if number % 2 == 0:
            image, mask = tf.image.flip_left_right(image), tf.image.flip_left_right(mask)
        return {"image": image, "mask": mask, "number": number}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(load, AUTOTUNE).batch(32).prefetch(AUTOTUNE)


@wrong("five_bugs", "wrong pixels")
def mask_scaled_along_with_the_image(path, count, epochs):
    """The mask is scaled like the image, so it no longer holds class numbers."""

    def load(record):
        image, mask, number = image_mask_and_number(record)
        mask = tf.cast(mask, tf.float32) / 127.5 - 1
        both = tf.image.random_flip_left_right(tf.concat([image, mask], axis=-1))
        return {"image": both[..., :3], "mask": both[..., 3:], "number": number}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(load, AUTOTUNE).batch(32).prefetch(AUTOTUNE)
