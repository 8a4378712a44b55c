"""Making it fast."""

from tfrkit import tf

from .registry import right, wrong, wrong_change


@right("honest_timer")
def notes_every_arrival(make_batches, clock):
    arrivals = [(clock(), batch.shape[0]) for batch in make_batches()]
    return sum(size for _, size in arrivals[1:]) / (arrivals[-1][0] - arrivals[0][0])


@wrong("honest_timer", "times the set-up")
def warms_up_another_pipeline(make_batches, clock):
    """Warms up one pipeline, and then builds and times a second."""
    next(iter(make_batches()))
    start = clock()
    examples = sum(len(batch) for batch in make_batches())
    return examples / (clock() - start)


@wrong("interleave_shards", "records lost")
def zips_the_files(paths):
    """Uses zip, which stops with the shortest file."""
    rounds = tf.data.Dataset.zip(*[tf.data.TFRecordDataset(path) for path in paths])
    return rounds.map(lambda *records: tf.stack(records)).unbatch()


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


@wrong("honest_timer", "wrong throughput")
def skips_three_batches(make_batches, clock):
    """Times only the batches after the third."""
    marks = [(clock(), batch.shape[0]) for batch in make_batches()][2:]
    return sum(size for _, size in marks[1:]) / (marks[-1][0] - marks[0][0])


@right("interleave_shards")
def parallel_reads(paths):
    return tf.data.TFRecordDataset(paths, num_parallel_reads=len(paths))


wrong_change("parse_in_batches", "wrong dtype", {"map(decode)": "map(decode).map(lambda x: x / 1)"})
