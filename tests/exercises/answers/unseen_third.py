"""A third set of answers that a model wrote from the lessons alone."""

import math
import random
from functools import partial

import numpy as np

from tfrkit import decode, read, tf

from .registry import right, wrong

v1 = tf.compat.v1
AUTOTUNE = tf.data.AUTOTUNE
BYTES = tf.io.FixedLenFeature([], tf.string)
INTEGER = tf.io.FixedLenFeature([], tf.int64)


def raw_image(data, shape):
    return tf.reshape(tf.io.decode_raw(data, tf.uint8), shape)


def to_unit(pixels):
    return tf.cast(pixels, tf.float32) / 255


def scale_example(image, label):
    return to_unit(image), label


def serialize(image_bytes, label):
    feature = {
        "image": tf.train.Feature(bytes_list=tf.train.BytesList(value=[image_bytes])),
        "label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
    }
    return tf.train.Example(features=tf.train.Features(feature=feature)).SerializeToString()


def decode_photo(record, resize):
    jpeg = tf.io.parse_single_example(record, {"jpeg": BYTES})["jpeg"]
    image = resize(tf.io.decode_jpeg(jpeg, channels=3), [48, 64])
    return tf.cast(image, tf.float32) / 127.5 - 1


def image_and_label(batch):
    return batch["image"], batch["label"]


def decode_digit(parse, record):
    parsed = parse(record)
    return to_unit(raw_image(parsed["image"], [28, 28, 1])), parsed["label"]


def decode_masked(record, mask_shape=(24, 32, 1)):
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "mask": BYTES, "number": INTEGER})
    image = tf.cast(raw_image(parsed["image"], [24, 32, 3]), tf.float32) / 127.5 - 1
    mask = raw_image(parsed["mask"], mask_shape)
    return {"image": image, "mask": mask, "number": parsed["number"]}


def flip_masked(example):
    image, mask = example["image"], example["mask"]
    if tf.random.uniform([]) < 0.5:
        image, mask = tf.image.flip_left_right(image), tf.image.flip_left_right(mask)
    return {"image": image, "mask": mask, "number": example["number"]}


# Lesson 01


@right("first_batches")
def shuffle_indices_then_gather(images, labels, batch_size):
    pixels = tf.image.convert_image_dtype(images, tf.float32)
    classes = tf.constant(labels)
    indices = tf.data.Dataset.range(len(images)).shuffle(len(images))
    batches = indices.batch(batch_size, drop_remainder=True)
    return batches.map(lambda chosen: (tf.gather(pixels, chosen), tf.gather(classes, chosen)))


@wrong("first_batches", "buffer too small")
def buffer_copied_from_the_lesson(images, labels, batch_size):
    """The buffer is fixed at the lesson's 4,000, so a larger dataset is not fully shuffled."""
    examples = tf.data.Dataset.from_tensor_slices((images, labels))
    return examples.shuffle(4000).map(scale_example).batch(batch_size, drop_remainder=True)


@wrong("first_batches", "wrong labels")
def images_and_labels_shuffled_apart(images, labels, batch_size):
    """Images and labels are shuffled separately, so the images lose their labels."""
    pictures = tf.data.Dataset.from_tensor_slices(images).shuffle(len(images))
    classes = tf.data.Dataset.from_tensor_slices(labels).shuffle(len(labels))
    examples = tf.data.Dataset.zip((pictures, classes)).map(scale_example)
    return examples.batch(batch_size, drop_remainder=True)


@right("endless_epochs")
def one_pass_for_each_tick(examples, count, batch_size):
    epoch = examples.shuffle(count).batch(batch_size)
    batches = tf.data.Dataset.counter().flat_map(lambda _: epoch)
    return batches, len(range(0, count, batch_size))


@wrong("endless_epochs", "repeat before batch")
def batches_run_across_epochs(examples, count, batch_size):
    """It repeats before batching, so an epoch's last batch is filled from the next epoch."""
    return examples.repeat().batch(batch_size), math.ceil(count / batch_size)


@wrong("endless_epochs", "one step too few")
def steps_rounded_to_nearest(examples, count, batch_size):
    """The steps are rounded to the nearest, so a last batch under half full is not counted."""
    return examples.batch(batch_size).repeat(), round(count / batch_size)


@right("fresh_noise")
def stateless_noise_with_a_drawn_seed(image):
    seed = tf.random.uniform([2], 0, 2**31 - 1, tf.int32)
    return image + 0.1 * tf.random.stateless_normal(tf.shape(image), seed)


@wrong("fresh_noise", "default deviation")
def deviation_passed_as_the_mean(image):
    """It passes 0.1 in the place of the mean, so the noise has mean 0.1 and deviation 1."""
    return image + tf.random.normal(tf.shape(image), 0.1)


@wrong("fresh_noise", "fixed seed")
def noise_from_a_constant_seed(image):
    """The stateless op has a constant seed, so every image still gets the same noise."""
    return image + tf.random.stateless_normal(tf.shape(image), seed=[0, 1], stddev=0.1)


# Lesson 02


@wrong("count_records", "off by one")
def last_index_as_the_count(path):
    """It returns the index of the last record, which is one less than the count."""
    count = 0
    for index, _ in enumerate(tf.data.TFRecordDataset(path)):
        count = index
    return count


@right("write_examples")
def fill_in_an_empty_example(path, pictures, labels):
    pixels = tf.saturate_cast(tf.round(pictures * 255), tf.uint8).numpy()
    writer = tf.io.TFRecordWriter(path)
    for index, label in enumerate(labels):
        example = tf.train.Example()
        example.features.feature["label"].int64_list.value.append(int(label))
        example.features.feature["image"].bytes_list.value.append(pixels[index].tobytes())
        writer.write(example.SerializeToString())
    writer.close()


@wrong("write_examples", "cast too early")
def cast_before_multiplying(path, pictures, labels):
    """It casts to uint8 before multiplying by 255, so every value below 1 becomes 0."""
    with tf.io.TFRecordWriter(path) as writer:
        for picture, label in zip(pictures, labels, strict=True):
            writer.write(serialize((picture.astype(np.uint8) * 255).tobytes(), label))


@wrong("write_examples", "wrong number of records")
def writer_opened_for_each_picture(path, pictures, labels):
    """The writer is opened inside the loop, so each record overwrites the one before."""
    for picture, label in zip(pictures, labels, strict=True):
        with tf.io.TFRecordWriter(path) as writer:
            writer.write(serialize((picture * 255).round().astype(np.uint8).tobytes(), label))


@right("parse_record")
def centre_as_a_ragged_feature(record):
    spec = {
        "image/centre": tf.io.RaggedFeature(tf.float32),
        "image/class/label": INTEGER,
        "image/encoded": BYTES,
    }
    return tf.io.parse_single_example(record, spec)


@wrong("parse_record", "wrong shape")
def centre_as_a_single_value(record):
    """The centre is declared as one value, although it is a list of two."""
    spec = {
        "image/encoded": BYTES,
        "image/class/label": INTEGER,
        "image/centre": tf.io.FixedLenFeature([], tf.float32),
    }
    return tf.io.parse_single_example(record, spec)


@wrong("parse_record", "wrong key")
def centre_spelled_center(record):
    """The centre's key is spelled "center", so its ragged feature is silently empty."""
    spec = {
        "image/encoded": BYTES,
        "image/class/label": INTEGER,
        "image/center": tf.io.RaggedFeature(tf.float32),
    }
    return tf.io.parse_single_example(record, spec)


@wrong("find_damage", "wrong record")
def zero_taken_for_no_damage(path):
    """It tests the index for truth, so damage in record 0 is reported as no damage."""
    good, damaged = 0, None
    try:
        for _ in tf.data.TFRecordDataset(path, compression_type="GZIP"):
            good += 1
    except tf.errors.DataLossError:
        damaged = good
    return damaged if damaged else -1


@wrong("find_damage", "off by one")
def index_of_the_last_good_record(path):
    """It returns the index of the last record that was read, one before the damaged one."""
    last = -1
    try:
        for index, _ in enumerate(tf.data.TFRecordDataset(path, compression_type="GZIP")):
            last = index
    except tf.errors.DataLossError:
        return last
    return -1


# Lesson 03


@wrong("decode_picture", "wrong pixels")
def width_first_then_transposed(record):
    """It reads the bytes as columns and transposes, so the shape fits but the pixels do not."""
    spec = {"image": BYTES, "height": INTEGER, "width": INTEGER}
    parsed = tf.io.parse_single_example(record, spec)
    image = raw_image(parsed["image"], [parsed["width"], parsed["height"], 3])
    return tf.transpose(image, [1, 0, 2])


@wrong("decode_picture", "wrong dtype")
def picture_scaled_out_of_habit(record):
    """It scales the image to floats from 0 to 1, instead of returning uint8."""
    spec = {"image": BYTES, "height": INTEGER, "width": INTEGER}
    parsed = tf.io.parse_single_example(record, spec)
    return to_unit(raw_image(parsed["image"], [parsed["height"], parsed["width"], 3]))


@wrong("normalise", "wrong values")
def centred_on_128(pixels):
    """It uses 128 in place of 127.5, so 255 becomes 0.992 and not 1."""
    return (tf.cast(pixels, tf.float32) - 128) / 128


@wrong("normalise", "wrong values")
def scaled_by_its_own_maximum(pixels):
    """It divides by the tensor's own maximum, so the brightest pixel is 1 whatever its value."""
    values = tf.cast(pixels, tf.float32)
    return 2 * values / tf.reduce_max(values) - 1


@wrong("split_triplet", "channel axis lost")
def unstacked_without_a_channel_axis(triplet):
    """It uses unstack, which removes the channel axis from each patch."""
    return tuple(tf.unstack(triplet, 3, axis=-1))


@wrong("parse_pair", "an exception")
def small_image_assumed_square(record, height, width, scale):
    """It uses the height for both sides of the small image, which fails unless that is square."""
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "label": BYTES})
    side = height // scale
    image = raw_image(parsed["image"], [side, side, 3])
    return to_unit(image), to_unit(raw_image(parsed["label"], [height, width, 3]))


@wrong("parse_pair", "not scaled")
def label_left_unscaled(record, height, width, scale):
    """The label is cast to floats but not divided, so it runs from 0 to 255."""
    parsed = tf.io.parse_single_example(record, {"image": BYTES, "label": BYTES})
    image = raw_image(parsed["image"], [height // scale, width // scale, 3])
    label = raw_image(parsed["label"], [height, width, 3])
    return to_unit(image), tf.cast(label, tf.float32)


@right("pair_domains")
def only_one_domain_shuffled(a, b):
    return tf.data.Dataset.zip((a.repeat(), b.shuffle(100).repeat()))


@wrong("pair_domains", "shuffled after zip")
def pairs_shuffled_after_zip(a, b):
    """It shuffles after zip, so domains of equal length keep the same partners for ever."""
    return tf.data.Dataset.zip((a.repeat(), b.repeat())).shuffle(100)


@wrong("pair_domains", "wrong elements")
def repeat_the_zip_of_unshuffled_a(a, b):
    """It repeats after zip, so the end of `a` is never used when `a` is the longer domain."""
    return tf.data.Dataset.zip((a, b.shuffle(100))).repeat()


# Lesson 04


@wrong("mix_digits", "shuffled after batching")
def whole_batches_shuffled(records, count, batch_size):
    """It shuffles after batching, so neighbouring records always share a batch."""
    return records.batch(batch_size).shuffle(count)


@wrong("mix_digits", "buffer too small")
def buffer_of_half_the_records(records, count, batch_size):
    """The buffer holds only half of the records, so the last ones never reach an early batch."""
    return records.shuffle(count // 2).batch(batch_size)


@right("clean_epochs")
def shuffled_epochs_concatenated(records, count, epochs):
    dataset = records.shuffle(count)
    for _ in range(epochs - 1):
        dataset = dataset.concatenate(records.shuffle(count))
    return dataset


@wrong("clean_epochs", "repeat before shuffle")
def shuffled_again_after_repeat(records, count, epochs):
    """A second shuffle after repeat mixes the end of each epoch with the start of the next."""
    return records.shuffle(count).repeat(epochs).shuffle(10)


@wrong("clean_epochs", "frozen order")
def reshuffling_turned_off(records, count, epochs):
    """It passes reshuffle_each_iteration=False, so every epoch has the same order."""
    return records.shuffle(count, seed=0, reshuffle_each_iteration=False).repeat(epochs)


@right("split_validation")
def filter_by_a_random_mask(records, count, held_out):
    is_held = tf.constant(np.random.default_rng().permutation(count) < held_out)
    numbered = records.enumerate()
    train = numbered.filter(lambda index, _: tf.logical_not(is_held[index]))
    validation = numbered.filter(lambda index, _: is_held[index])
    return train.map(lambda _, record: record), validation.map(lambda _, record: record)


@wrong("split_validation", "records in both parts")
def each_side_cached_after_a_reshuffle(records, count, held_out):
    """It relies on cache to fix the split, but each side caches its own order, so they overlap."""
    shuffled = records.shuffle(count, seed=0)
    return shuffled.skip(held_out).cache(), shuffled.take(held_out).cache()


@wrong("split_validation", "not shuffled")
def split_first_and_shuffle_after(records, count, held_out):
    """It shuffles only after splitting, so validation is the first records, not a random set."""
    return records.skip(held_out).shuffle(count), records.take(held_out).shuffle(count)


@right("evaluate")
def accuracy_with_a_keras_metric(examples, model, batch_size):
    accuracy = tf.keras.metrics.Accuracy()
    for inputs, labels in examples.batch(batch_size):
        accuracy.update_state(labels, model(inputs))
    return float(accuracy.result())


@wrong("evaluate", "miscounts")
def short_batch_counted_as_full(examples, model, batch_size):
    """It adds batch_size to the total for every batch, even for the short last one."""
    correct = total = 0
    for inputs, labels in examples.batch(batch_size):
        correct += int(np.sum(np.asarray(model(inputs)) == labels.numpy()))
        total += batch_size
    return correct / total


@wrong("evaluate", "first batch only")
def return_inside_the_loop(examples, model, batch_size):
    """The return is indented into the loop, so only the first batch is scored."""
    correct = total = 0
    for inputs, labels in examples.batch(batch_size):
        correct += int(np.sum(np.asarray(model(inputs)) == labels.numpy()))
        total += len(labels)
        return correct / total


@wrong("place_cache", "decoded again")
def cache_result_thrown_away(records, count, decode, augment):
    """The result of cache() is not kept, so the records are decoded again in every epoch."""
    decoded = records.map(decode)
    decoded.cache()
    return decoded.shuffle(count).map(augment)


@wrong("place_cache", "frozen order")
def only_shuffle_is_before_the_cache(records, count, decode, augment):
    """The shuffle comes before the cache, so every epoch replays the first one's order."""
    return records.shuffle(count).map(decode).cache().map(augment)


# Lesson 05


@right("flip_pair")
def stateless_flips_with_one_seed(image, label):
    seed = tf.random.uniform([2], 0, 2**31 - 1, tf.int32)
    flip = tf.image.stateless_random_flip_left_right
    return flip(image, seed), flip(label, seed)


@wrong("flip_pair", "frozen draw")
def coin_from_python_random(image, label):
    """Python's random draws once during tracing, so all pairs are flipped or none is."""
    if random.random() < 0.5:
        return tf.image.flip_left_right(image), tf.image.flip_left_right(label)
    return image, label


@wrong("flip_pair", "uneven odds")
def coin_from_a_normal_distribution(image, label):
    """It compares a normal draw with 0.5, so 69% of the pairs are flipped, not half."""
    if tf.random.normal([]) < 0.5:
        image, label = tf.image.flip_left_right(image), tf.image.flip_left_right(label)
    return image, label


@right("crop_pair")
def one_draw_over_all_positions(image, label, size, scale):
    rows, columns = tf.shape(image)[0] - size + 1, tf.shape(image)[1] - size + 1
    position = tf.random.uniform([], 0, rows * columns, tf.int32)
    top, left = position // columns, position % columns
    return (
        tf.image.crop_to_bounding_box(image, top, left, size, size),
        tf.image.crop_to_bounding_box(label, top * scale, left * scale, size * scale, size * scale),
    )


@wrong("crop_pair", "misaligned")
def position_drawn_in_the_label(image, label, size, scale):
    """It draws the position in the label and rounds it down for the image, misaligning them."""
    large = size * scale
    top = tf.random.uniform([], 0, tf.shape(label)[0] - large + 1, tf.int32)
    left = tf.random.uniform([], 0, tf.shape(label)[1] - large + 1, tf.int32)
    row, column = top // scale, left // scale
    return (
        image[row : row + size, column : column + size],
        label[top : top + large, left : left + large],
    )


@wrong("crop_pair", "part never seen")
def one_fraction_for_top_and_left(image, label, size, scale):
    """One random number sets both top and left, so the crops all lie along the diagonal."""
    fraction = tf.random.uniform([])
    room = tf.cast(tf.shape(image)[:2] - size + 1, tf.float32)
    top, left = tf.unstack(tf.cast(fraction * room, tf.int32), 2)
    return (
        image[top : top + size, left : left + size],
        label[top * scale : (top + size) * scale, left * scale : (left + size) * scale],
    )


@right("brighten")
def random_brightness_image_by_image(images):
    brightened = tf.map_fn(lambda image: tf.image.random_brightness(image, 0.3), images)
    return tf.minimum(tf.maximum(brightened, 0.0), 1.0)


@wrong("brighten", "wrong values")
def an_amount_for_each_channel(images):
    """Each channel gets its own amount, which tints the image instead of brightening it."""
    shape = tf.shape(images)
    amounts = tf.random.uniform([shape[0], 1, 1, shape[3]], -0.3, 0.3)
    return tf.clip_by_value(images + amounts, 0, 1)


@wrong("brighten", "wrong values")
def amount_used_as_a_factor(images):
    """It multiplies each image by 1 plus its amount, instead of adding the amount."""
    amounts = tf.random.uniform([tf.shape(images)[0], 1, 1, 1], -0.3, 0.3)
    return tf.clip_by_value(images * (1 + amounts), 0, 1)


# Lesson 06


@right("mend_queue")
def start_each_runner_by_hand(session, batch):
    coordinator = tf.train.Coordinator()
    with session.graph.as_default():
        session.run(v1.variables_initializer(v1.global_variables() + v1.local_variables()))
        for runner in v1.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
            runner.create_threads(session, coordinator, daemon=True, start=True)
    labels = []
    try:
        while True:
            labels.extend(session.run(batch).tolist())
    except tf.errors.OutOfRangeError:
        pass
    finally:
        coordinator.request_stop()
        coordinator.join()
    return labels


@wrong("mend_queue", "wrong labels")
def batch_run_twice_in_each_turn(session, batch):
    """A test for an empty batch runs the tensor again, so every second batch is lost."""
    coordinator = tf.train.Coordinator()
    with session.graph.as_default():
        session.run(v1.local_variables_initializer())
        threads = v1.train.start_queue_runners(session, coordinator)
    labels = []
    try:
        while len(session.run(batch)) > 0:
            labels += list(session.run(batch))
    except tf.errors.OutOfRangeError:
        pass
    coordinator.request_stop()
    coordinator.join(threads)
    return labels


@wrong("mend_queue", "epoch counter not initialised")
def local_initializer_never_run(session, batch):
    """The local initializer is made but never run, so the queue ends before its first batch."""
    with session.graph.as_default():
        v1.local_variables_initializer()
        v1.train.start_queue_runners(session, tf.train.Coordinator())
    labels = []
    try:
        while True:
            labels += list(session.run(batch))
    except tf.errors.OutOfRangeError:
        return labels


@wrong("port_reader", "batch before repeat")
def remainder_dropped_in_every_epoch(path, batch_size):
    """It repeats after batching, so it drops records that the queue carries into the next epoch."""
    images = tf.data.TFRecordDataset(path).map(partial(decode_photo, resize=v1.image.resize))
    return images.batch(batch_size, drop_remainder=True).repeat()


@wrong("port_reader", "wrong pixels")
def old_resize_with_aligned_corners(path, batch_size):
    """It adds align_corners=True to the old resize, which changes the pixels."""
    resize = partial(v1.image.resize, align_corners=True)
    images = tf.data.TFRecordDataset(path).repeat().map(partial(decode_photo, resize=resize))
    return images.batch(batch_size, drop_remainder=True)


# Lesson 07


@right("honest_timer")
def note_the_time_of_every_arrival(make_batches, clock):
    arrivals = [(clock(), len(batch)) for batch in make_batches()]
    times, sizes = zip(*arrivals, strict=True)
    return sum(sizes[1:]) / (times[-1] - times[0])


@wrong("honest_timer", "counts the first batch")
def warm_up_batch_counted(make_batches, clock):
    """The first batch's examples are counted, although the clock starts after they arrive."""
    batches = iter(make_batches())
    examples = len(next(batches))
    start = clock()
    for batch in batches:
        examples += len(batch)
    return examples / (clock() - start)


@wrong("honest_timer", "miscounts")
def batches_times_the_first_length(make_batches, clock):
    """It assumes that every batch is as long as the first one."""
    batches = iter(make_batches())
    batch_size = len(next(batches))
    start = clock()
    count = sum(1 for _ in batches)
    return count * batch_size / (clock() - start)


@right("interleave_shards")
def choose_the_files_in_turn(paths):
    shards = [tf.data.TFRecordDataset(path) for path in paths]
    turns = tf.data.Dataset.range(len(paths)).repeat()
    return tf.data.Dataset.choose_from_datasets(shards, turns, stop_on_empty_dataset=False)


@wrong("interleave_shards", "too few files open")
def cycle_length_copied_from_lesson_four(paths):
    """The cycle length is fixed at 10, so an eleventh file waits until another has ended."""
    files = tf.data.Dataset.from_tensor_slices(paths)
    return files.interleave(tf.data.TFRecordDataset, cycle_length=10)


@wrong("interleave_shards", "records lost")
def shards_zipped_together(paths):
    """It zips the files, so it stops with the shortest and loses the rest of the others."""
    shards = tuple(tf.data.TFRecordDataset(path) for path in paths)
    return tf.data.Dataset.zip(shards).map(lambda *records: tf.stack(records)).unbatch()


@right("parse_in_batches")
def smallest_size_must_be_the_largest(records, parse, batch_size):
    def to_images(batch):
        parsed = parse(batch)
        sizes = tf.stack([parsed["height"], parsed["width"]], axis=1)
        smallest, largest = tf.reduce_min(sizes, axis=0), tf.reduce_max(sizes, axis=0)
        same = tf.debugging.Assert(tf.reduce_all(smallest == largest), ["Sizes differ:", sizes])
        with tf.control_dependencies([same]):
            return raw_image(parsed["image"], [-1, largest[0], largest[1], 3])

    return records.batch(batch_size).map(to_images, AUTOTUNE).prefetch(AUTOTUNE)


@wrong("parse_in_batches", "mixed sizes accepted")
def only_the_areas_compared(records, parse, batch_size):
    """It compares height times width, so a 48×64 and a 64×48 image pass as the same size."""

    def to_images(batch):
        parsed = parse(batch)
        heights, widths = parsed["height"], parsed["width"]
        tf.debugging.assert_equal(heights * widths, heights[0] * widths[0], "Sizes differ")
        return raw_image(parsed["image"], [-1, heights[0], widths[0], 3])

    return records.batch(batch_size).map(to_images)


@wrong("parse_in_batches", "mixed sizes accepted")
def only_first_and_last_compared(records, parse, batch_size):
    """It compares only the first and last sizes, so a turned image between them raises nothing."""

    def to_images(batch):
        parsed = parse(batch)
        heights, widths = parsed["height"], parsed["width"]
        tf.debugging.assert_equal(heights[-1], heights[0], "Heights differ")
        tf.debugging.assert_equal(widths[-1], widths[0], "Widths differ")
        return raw_image(parsed["image"], [-1, heights[0], widths[0], 3])

    return records.batch(batch_size).map(to_images)


# Lesson 08


@right("build_reader")
def tuples_made_in_the_decoder(files, layout, batch_size, epochs):
    def decode_pairs(records):
        return image_and_label(decode.decode_batch(layout, records))

    return read.batch_first(files, decode_pairs, batch_size=batch_size, shuffle=1000, epochs=epochs)


@wrong("build_reader", "parsed one by one")
def reader_that_parses_each_record(files, layout, batch_size, epochs):
    """It uses read.tf_data, which parses one record in each call."""
    one = partial(decode.decode_example, layout)
    batches = read.tf_data(files, one, batch_size=batch_size, shuffle=1000, epochs=epochs)
    return batches.map(image_and_label)


@wrong("build_reader", "not fully shuffled")
def shuffle_added_after_the_reader(files, layout, batch_size, epochs):
    """It shuffles the reader's finished batches, and not the records."""
    many = partial(decode.decode_batch, layout)
    batches = read.batch_first(files, many, batch_size=batch_size, shuffle=0, epochs=1)
    return batches.shuffle(1000).repeat(epochs).map(image_and_label)


@wrong("keep_ahead", "dropped remainder")
def prefetched_without_the_short_batch(records, prepare, batch_size):
    """It passes drop_remainder=True, so the short last batch is lost."""
    return records.map(prepare).batch(batch_size, drop_remainder=True).prefetch(1)


# Lesson 09


@right("capstone")
def parse_whole_batches_without_a_cache(path, count, parse, batch_size):
    def decode_digits(records):
        parsed = parse(records)
        return to_unit(raw_image(parsed["image"], [-1, 28, 28, 1])), parsed["label"]

    records = tf.data.TFRecordDataset(path).shuffle(count)
    batches = records.batch(batch_size, drop_remainder=True)
    return batches.map(decode_digits, AUTOTUNE).prefetch(AUTOTUNE)


@wrong("capstone", "same changes in each epoch")
def random_shift_frozen_by_the_cache(path, count, parse, batch_size):
    """The shift that replaces the flip is before the cache, so it is the same in every epoch."""

    def shift(image, label):
        padded = tf.pad(image, [[1, 1], [1, 1], [0, 0]])
        return tf.image.random_crop(padded, [28, 28, 1]), label

    digits = tf.data.TFRecordDataset(path).map(partial(decode_digit, parse))
    return digits.map(shift).cache().shuffle(count).batch(batch_size)


@wrong("capstone", "frozen batches")
def cached_batches_only_reordered(path, count, parse, batch_size):
    """It caches after batching, so each epoch has the same batches, merely in a new order."""
    digits = tf.data.TFRecordDataset(path).shuffle(count).map(partial(decode_digit, parse))
    return digits.batch(batch_size).cache().shuffle(count)


@wrong("capstone", "digits flipped or rotated")
def mirroring_made_rare(path, count, parse, batch_size):
    """It still mirrors one digit in ten, which is not how a person would write it."""

    def sometimes_flip(image, label):
        return tf.where(tf.random.uniform([]) < 0.1, tf.image.flip_left_right(image), image), label

    digits = tf.data.TFRecordDataset(path).map(partial(decode_digit, parse)).cache()
    return digits.shuffle(count).map(sometimes_flip).batch(batch_size)


@wrong("keras_inputs", "inputs stacked")
def two_inputs_in_a_list(batches):
    """The two inputs are in a list, which tf.data stacks into one tensor."""
    return batches.map(lambda batch: (tf.split(batch["image"], 2, axis=-1), batch["label"]))


@right("mean_psnr")
def psnr_from_its_formula(batches, model):
    errors = []
    for inputs, targets in batches:
        difference = np.asarray(model(inputs), np.float64) - targets.numpy()
        errors.extend(np.mean(difference**2, axis=(1, 2, 3)))
    return float(np.mean(-10 * np.log10(errors)))


@wrong("mean_psnr", "PSNR of the mean error")
def psnr_of_the_mean_error(batches, model):
    """It averages the images' squared errors and takes one PSNR, not the mean of their PSNRs."""
    errors = [tf.reduce_mean((model(x) - y) ** 2, axis=[1, 2, 3]) for x, y in batches]
    return float(-10 * np.log10(np.mean(np.concatenate(errors))))


@wrong("mean_psnr", "wrong max_val")
def peak_value_of_255(batches, model):
    """It passes max_val=255 for images from 0 to 1, which adds 48 dB."""
    scores = [tf.image.psnr(targets, model(inputs), max_val=255) for inputs, targets in batches]
    return float(np.mean(np.concatenate(scores)))


@right("five_bugs")
def image_and_mask_flipped_as_one(path, count, epochs):
    def flip_as_one(example):
        both = tf.concat([example["image"], tf.cast(example["mask"], tf.float32)], axis=-1)
        both = tf.image.random_flip_left_right(both)
        return {**example, "image": both[..., :3], "mask": tf.cast(both[..., 3:], tf.uint8)}

    examples = tf.data.TFRecordDataset(path).map(decode_masked).cache()
    return examples.shuffle(count).repeat(epochs).batch(32).map(flip_as_one).prefetch(AUTOTUNE)


@wrong("five_bugs", "sides swapped")
def mask_still_width_first(path, count, epochs):
    """The image's shape is corrected, but the mask is still reshaped with the width first."""
    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    examples = records.map(lambda record: decode_masked(record, mask_shape=(32, 24, 1)))
    return examples.map(flip_masked).batch(32).prefetch(AUTOTUNE)


@wrong("five_bugs", "repeat before shuffle")
def larger_buffer_still_after_repeat(path, count, epochs):
    """The shuffle is still after repeat, so an epoch does not hold every record once."""
    records = tf.data.TFRecordDataset(path).repeat(epochs).shuffle(count)
    return records.map(decode_masked).map(flip_masked).batch(32).prefetch(AUTOTUNE)


@wrong("five_bugs", "same flips in each epoch")
def flip_seeded_by_the_record_number(path, count, epochs):
    """The flip's seed is the record's number, so the same images are flipped in every epoch."""

    def flip(example):
        seed = tf.stack([example["number"], 0])
        image = tf.image.stateless_random_flip_left_right(example["image"], seed)
        mask = tf.image.stateless_random_flip_left_right(example["mask"], seed)
        return {"image": image, "mask": mask, "number": example["number"]}

    records = tf.data.TFRecordDataset(path).shuffle(count).repeat(epochs)
    return records.map(decode_masked).map(flip).batch(32).prefetch(AUTOTUNE)
