"""Making it fast."""

from tfrkit import tf

from .registry import right, wrong, wrong_change

slices = tf.data.Dataset.from_tensor_slices


@right("honest_timer")
def skips_the_first_batch(make_batches, clock):
    batches = iter(make_batches())
    next(batches)
    start = clock()
    examples = sum(len(batch) for batch in batches)
    return examples / (clock() - start)


@right("honest_timer")
def notes_every_arrival(make_batches, clock):
    arrivals = [(clock(), batch.shape[0]) for batch in make_batches()]
    return sum(size for _, size in arrivals[1:]) / (arrivals[-1][0] - arrivals[0][0])


@wrong("honest_timer", "times the warm-up")
def no_warm_up(make_batches, clock):
    """Times the first batch too."""
    batches = make_batches()
    start = clock()
    examples = sum(len(batch) for batch in batches)
    return examples / (clock() - start)


@wrong("honest_timer", "counts batches")
def counts_batches(make_batches, clock):
    """Counts batches rather than examples."""
    batches = iter(make_batches())
    next(batches)
    start = clock()
    count = sum(1 for _ in batches)
    return count / (clock() - start)


@wrong("honest_timer", "counts the first batch")
def counts_the_first_batch(make_batches, clock):
    """Counts the examples of the first batch, which came before the clock started."""
    batches = iter(make_batches())
    examples = len(next(batches))
    start = clock()
    examples += sum(len(batch) for batch in batches)
    return examples / (clock() - start)


@wrong("honest_timer", "times the set-up")
def warms_up_another_pipeline(make_batches, clock):
    """Warms up one pipeline, and then builds and times a second."""
    next(iter(make_batches()))
    start = clock()
    examples = sum(len(batch) for batch in make_batches())
    return examples / (clock() - start)


@wrong("honest_timer", "miscounts")
def assumes_one_batch_size(make_batches, clock):
    """Assumes that every batch is as long as the first."""
    batches = iter(make_batches())
    size = len(next(batches))
    start = clock()
    count = sum(1 for _ in batches)
    return count * size / (clock() - start)


@right("interleave_shards")
def a_cycle_of_all_files(paths):
    return slices(paths).interleave(tf.data.TFRecordDataset, cycle_length=len(paths))


@right("interleave_shards")
def shuffled_files_in_parallel(paths):
    files = slices(paths).shuffle(len(paths))
    return files.interleave(
        tf.data.TFRecordDataset, cycle_length=len(paths), num_parallel_calls=tf.data.AUTOTUNE
    )


@wrong("interleave_shards", "one file after another")
def one_file_after_another(paths):
    """Reads the files one after the other."""
    return tf.data.TFRecordDataset(paths)


@wrong("interleave_shards", "records lost")
def zips_the_files(paths):
    """Uses zip, which stops with the shortest file."""
    rounds = tf.data.Dataset.zip(*[tf.data.TFRecordDataset(path) for path in paths])
    return rounds.map(lambda *records: tf.stack(records)).unbatch()


@wrong("interleave_shards", "duplicated")
def opens_all_files_for_each(paths):
    """Passes paths rather than path to the reader, so each record comes many times."""
    return slices(paths).interleave(lambda path: tf.data.TFRecordDataset(paths), len(paths))


def batch_decoder(parse, order=("height", "width")):
    def decode(records):
        parsed = parse(records)
        for key in ("height", "width"):
            tf.debugging.assert_equal(parsed[key], parsed[key][0], "The sizes in a batch differ")
        rows, columns = (parsed[key][0] for key in order)
        return tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [-1, rows, columns, 3])

    return decode


@right("parse_in_batches")
def asserts_both_sides(records, parse, batch_size):
    return records.batch(batch_size).map(batch_decoder(parse), tf.data.AUTOTUNE)


@right("parse_in_batches")
def checks_and_then_decodes_each_image(records, parse, batch_size):
    # The next answer with its mistake fixed, which was done after seeing the check.
    def checked(batch):
        parsed = parse(batch)
        tf.debugging.assert_equal(parsed["height"], parsed["height"][0])
        return parsed

    return decodes_each_image_after_parsing(records, checked, batch_size)


@wrong("parse_in_batches", "mixed sizes accepted")
def decodes_each_image_after_parsing(records, parse, batch_size):
    """Relies on batch to refuse mixed sizes, but after a map it compares only their products."""

    def decode(parsed):
        pixels = tf.io.decode_raw(parsed["image"], tf.uint8)
        return tf.reshape(pixels, [parsed["height"], parsed["width"], 3])

    return records.batch(batch_size).map(parse).unbatch().map(decode).batch(batch_size)


@wrong("parse_in_batches", "parsed one by one")
def parses_each_record(records, parse, batch_size):
    """Maps before batch, so parse is called for each record."""

    def decode(record):
        parsed = parse(record)
        pixels = tf.io.decode_raw(parsed["image"], tf.uint8)
        return tf.reshape(pixels, [parsed["height"], parsed["width"], 3])

    return records.map(decode).batch(batch_size)


@wrong("parse_in_batches", "sides swapped")
def width_first(records, parse, batch_size):
    """Puts the width before the height."""
    return records.batch(batch_size).map(batch_decoder(parse, order=("width", "height")))


@wrong("parse_in_batches", "dropped remainder")
def drops_the_last_batch(records, parse, batch_size):
    """Drops the short last batch."""
    return records.batch(batch_size, drop_remainder=True).map(batch_decoder(parse))


@wrong("parse_in_batches", "full batch assumed")
def reshapes_to_a_full_batch(records, parse, batch_size):
    """Reshapes to batch_size images, which the short last batch does not have."""
    images = records.batch(batch_size).map(batch_decoder(parse))
    return images.map(lambda x: tf.reshape(x, [batch_size, tf.shape(x)[1], tf.shape(x)[2], 3]))


@right("parse_in_batches")
def requires_one_unique_height(records, parse, batch_size):
    def decode(parsed):
        (height,) = tf.unstack(tf.ensure_shape(tf.unique(parsed["height"]).y, [1]))
        values = tf.io.decode_raw(parsed["image"], tf.uint8)
        return tf.reshape(values, [tf.size(parsed["height"], tf.int64), height, -1, 3])

    return records.batch(batch_size).map(parse, tf.data.AUTOTUNE).map(decode).prefetch(2)


@wrong("honest_timer", "wrong throughput")
def skips_three_batches(make_batches, clock):
    """Times only the batches after the third."""
    marks = [(clock(), batch.shape[0]) for batch in make_batches()][2:]
    return sum(size for _, size in marks[1:]) / (marks[-1][0] - marks[0][0])


@right("interleave_shards")
def parallel_reads(paths):
    return tf.data.TFRecordDataset(paths, num_parallel_reads=len(paths))


wrong_change("parse_in_batches", "wrong dtype", {"map(decode)": "map(decode).map(lambda x: x / 1)"})
wrong_change(
    "honest_timer",
    "times the set-up",
    {"start = clock()": "", "    batches = iter": "    start = clock()\n    batches = iter"},
)
wrong_change("honest_timer", "wrong throughput", {"len(batch)": "32"})
wrong_change(
    "honest_timer",
    "wrong throughput",
    {"examples / (clock() - start)": "(clock() - start) / examples"},
)
wrong_change("interleave_shards", "too few files open", {"len(paths)": "4"})
