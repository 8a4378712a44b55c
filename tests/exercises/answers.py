"""Other answers to each exercise: right ones that are written differently, and wrong ones.

Most are the solution with a few words replaced, which is how a learner's mistake looks.
"""

OTHERS = {
    "count_records": """
def count_records(path):
    return tf.data.TFRecordDataset([path]).batch(64).reduce(0, lambda n, x: n + tf.size(x))""",
    "write_examples": """
def write_examples(path, pictures, labels):
    writer = tf.io.TFRecordWriter(path)
    for index, pixels in enumerate(tf.image.convert_image_dtype(pictures, tf.uint8).numpy()):
        example = tf.train.Example()
        example.features.feature["label"].int64_list.value.append(labels[index])
        example.features.feature["image"].bytes_list.value.append(pixels.tobytes())
        writer.write(example.SerializeToString())
    writer.close()""",
    "parse_record": """
def parse_record(record):
    types = {"image/encoded": tf.string, "image/class/label": tf.int64, "image/centre": tf.float32}
    spec = {key: tf.io.RaggedFeature(dtype) for key, dtype in types.items()}
    return tf.io.parse_example(record, spec)""",
    "find_damage": """
def find_damage(path):
    records = iter(tf.data.TFRecordDataset(path, "GZIP"))
    for number in range(10**6):
        try:
            next(records)
        except StopIteration:
            return -1
        except tf.errors.OpError:
            return number""",
    "decode_picture": """
def decode_picture(record):
    stored = tf.train.Example.FromString(record.numpy()).features.feature
    pixels = np.frombuffer(stored["image"].bytes_list.value[0], np.uint8)
    return pixels.reshape(stored["height"].int64_list.value[0], -1, 3)""",
    "normalise": """
def normalise(pixels):
    return 2 * tf.image.convert_image_dtype(pixels, tf.float32) - 1""",
    "split_triplet": """
def split_triplet(triplet):
    return [triplet[..., n : n + 1] for n in range(3)]""",
    "parse_pair": """
def parse_pair(record, height, width, scale):
    def read(key, rows):
        data = tf.io.parse_example(record, {key: tf.io.FixedLenFeature([], tf.string)})[key]
        return tf.reshape(tf.io.decode_raw(data, tf.uint8), [rows, -1, 3]) / 255
    return [read("image", height // scale), read("label", height)]""",
    "pair_domains": """
def pair_domains(a, b):
    return tf.data.Dataset.zip(tuple(side.repeat().shuffle(50) for side in (a, b)))""",
    "mix_digits": """
def mix_digits(records, count, batch_size):
    return records.shuffle(records.cardinality(), seed=3).batch(batch_size).prefetch(1)""",
    "clean_epochs": """
def clean_epochs(records, count, epochs):
    return tf.data.Dataset.range(epochs).flat_map(lambda n: records.shuffle(count, seed=n + 1))""",
    "split_validation": """
def split_validation(records, count, held_out):
    chosen = tf.constant(np.random.permutation(count) < held_out)
    marked = records.enumerate()
    train = marked.filter(lambda i, _: ~chosen[i]).map(lambda _, x: x).shuffle(count)
    return train, marked.filter(lambda i, _: chosen[i]).map(lambda _, x: x)""",
    "evaluate": """
def evaluate(examples, model, batch_size):
    hits = examples.batch(batch_size).map(lambda x, y: tf.equal(model(x), y)).unbatch()
    return np.mean(list(hits.as_numpy_iterator()))""",
    "place_cache": """
def place_cache(records, count, decode, augment):
    decoded = records.map(decode, tf.data.AUTOTUNE).cache()
    return decoded.map(augment).shuffle(count).prefetch(4)""",
    "flip_pair": """
def flip_pair(image, label):
    if tf.random.normal([]) > 0:
        return tf.image.flip_left_right(image), tf.image.flip_left_right(label)
    return image, label""",
    "crop_pair": """
def crop_pair(image, label, size, scale):
    room = tf.cast(tf.shape(image)[:2] - size + 1, tf.float32)
    y, x = tf.unstack(tf.cast(tf.random.uniform([2]) * room, tf.int32))
    cut = tf.image.crop_to_bounding_box
    return [cut(p, y * n, x * n, size * n, size * n) for p, n in ((image, 1), (label, scale))]""",
    "brighten": """
def brighten(images):
    changed = tf.map_fn(lambda image: tf.image.random_brightness(image, 0.3), images)
    return tf.minimum(tf.nn.relu(changed), 1)""",
    "mend_queue": """
def mend_queue(session, batch):
    tf.compat.v1.local_variables_initializer().run()
    tf.compat.v1.train.start_queue_runners()
    batches = []
    while True:
        try:
            batches.append(batch.eval())
        except tf.errors.OutOfRangeError:
            return np.concatenate(batches)""",
    "port_reader": """
def port_reader(path, batch_size):
    def decode(record):
        jpeg = tf.io.parse_example(record, {"jpeg": tf.io.FixedLenFeature([], tf.string)})["jpeg"]
        picture = tf.cast(tf.io.decode_image(jpeg, 3, expand_animations=False), tf.float32)
        return tf.compat.v1.image.resize_bilinear([picture], [48, 64])[0]
    pictures = tf.data.TFRecordDataset(path).map(decode).repeat()
    return pictures.batch(batch_size).map(lambda x: (x - 127.5) / 127.5)""",
    "parse_in_batches": """
def parse_in_batches(records, parse, batch_size):
    def decode(parsed):
        (height,) = tf.unstack(tf.ensure_shape(tf.unique(parsed["height"]).y, [1]))
        values = tf.io.decode_raw(parsed["image"], tf.uint8)
        return tf.reshape(values, [tf.size(parsed["height"], tf.int64), height, -1, 3])
    return records.batch(batch_size).map(parse, tf.data.AUTOTUNE).map(decode).prefetch(2)""",
    "interleave_shards": """
def interleave_shards(paths):
    return tf.data.TFRecordDataset(paths, num_parallel_reads=len(paths))""",
    "honest_timer": """
def honest_timer(make_batches, clock):
    marks = [(clock(), batch.shape[0]) for batch in make_batches()][2:]
    return sum(size for _, size in marks[1:]) / (marks[-1][0] - marks[0][0])""",
    "build_reader": """
def build_reader(files, layout, batch_size, epochs):
    records = tf.data.Dataset.from_tensor_slices(files).interleave(tf.data.TFRecordDataset, 3)
    batches = read.batch_first(records, lambda x: decode.decode_batch(layout, x), shuffle=1000,
                               batch_size=batch_size)
    return batches.map(lambda batch: (batch["image"], batch["label"])).repeat(epochs)""",
    "keep_ahead": """
def keep_ahead(records, prepare, batch_size):
    return records.batch(batch_size).map(prepare).prefetch(tf.data.AUTOTUNE)""",
    "five_bugs": """
def five_bugs(path, count, epochs):
    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
    def decode(records):
        x = tf.io.parse_example(records, {"image": text, "mask": text, "number": number})
        both = [tf.io.decode_raw(x[key], tf.uint8) for key in ("image", "mask")]
        both = [tf.reshape(values, [tf.size(records), 24, 32, -1]) for values in both]
        both = tf.image.random_flip_left_right(tf.concat(both, -1))
        return x | {"image": both[..., :3] / 255 * 2 - 1, "mask": both[..., 3:]}
    return tf.data.TFRecordDataset(path).shuffle(10_000).repeat(epochs).batch(50).map(decode)""",
    "first_batches": """
def first_batches(images, labels, batch_size):
    sides = [tf.data.Dataset.from_tensor_slices(x) for x in (images, labels)]
    batches = tf.data.Dataset.zip(*sides).shuffle(10_000, seed=1).batch(batch_size, True)
    return batches.map(lambda x, y: (tf.image.convert_image_dtype(x, tf.float32), y))""",
    "endless_epochs": """
def endless_epochs(examples, count, batch_size):
    batches = examples.batch(batch_size)
    return [batches.repeat().prefetch(2), batches.cardinality()]""",
    "fresh_noise": """
def fresh_noise(image):
    return tf.clip_by_value(image + 0.1 * tf.random.normal(image.shape, seed=3), 0, 1)""",
    "keras_inputs": """
def keras_inputs(batches):
    return batches.map(lambda x: ((x["image"][..., :1], x["image"][..., 1, None]), x["label"]))""",
    "mean_psnr": """
def mean_psnr(batches, model):
    mean = tf.keras.metrics.Mean()
    for inputs, targets in batches:
        predictions = tf.clip_by_value(model(inputs, training=False), 0, 1)
        mean.update_state(tf.image.psnr(targets * 255, predictions * 255, 255))
    return mean.result()""",
    "capstone": """
def capstone(path, count, parse, batch_size):
    def decode(parsed):
        return tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), [28, 28, 1]), parsed["label"]
    def shift(images, labels):
        steps = tf.random.uniform([2], -2, 3, tf.int32)
        return tf.roll(tf.image.convert_image_dtype(images, tf.float32), steps, [1, 2]), labels
    examples = tf.data.TFRecordDataset(path).map(parse).map(decode).cache()
    return examples.shuffle(count).batch(batch_size, drop_remainder=True).map(shift)""",
}

COUNT = "sum(1 for _ in tf.data.TFRecordDataset(path))"
WRITER = "with tf.io.TFRecordWriter(path) as writer:"
SCALED = "tf.cast(pixels, tf.float32) / 127.5 - 1"
ZIPPED = "a.shuffle(100, seed=1).repeat(), b.shuffle(100, seed=2).repeat())"
CACHED = ".map(decode).cache().shuffle(count).map(augment)"
COIN = "tf.random.uniform([]) < 0.5"
CORNER = "tf.random.uniform([], 0, tf.shape(image)[{}] - size + 1, tf.int32)"
AHEAD = ".map(prepare).batch(batch_size).prefetch(2)"
ALL_OPEN = "files.interleave(tf.data.TFRecordDataset, cycle_length=len(paths))"
TIMED = "next(batches)\n    start = clock()"
EPOCHS = ".shuffle(count).batch(batch_size).repeat()"
STEPS = "int(np.ceil(count / batch_size))"
NOISE = "tf.random.normal(tf.shape(image), mean=0.0, stddev=0.1)"
MEAN = "np.mean(np.concatenate(scores))"
DIGITS = "tf.cast(images, tf.float32) / 255"
PARSED = ".map(decode, tf.data.AUTOTUNE)"

# Right answers, as changes to the solution: the exercise, then each text with what replaces it.
RIGHT = [
    ("first_batches", "tf.cast(image, tf.float32) / 255", "image / 255"),
    (
        "first_batches",
        "(images, labels))",
        "(images[order], labels[order]))",
        "    examples = ",
        "    order = np.random.permutation(len(images))\n    examples = ",
        ".shuffle(len(images))",
        "",
    ),
    ("endless_epochs", STEPS, "count // batch_size + 1"),
    (
        "endless_epochs",
        STEPS,
        "np.int64(np.ceil(count / batch_size))",
        "examples.",
        "examples.cache().",
    ),
    (
        "fresh_noise",
        NOISE,
        "tf.numpy_function(lambda: np.float32(np.random.randn(*image.shape) / 10), [], 'float32')",
    ),
    (
        "fresh_noise",
        "normal(tf.shape(image),",
        "stateless_normal(image.shape, tf.random.uniform([2], 0, 2**30, 'int32'),",
    ),
    (
        "keras_inputs",
        'tf.split(batch["image"], 2, axis=-1)',
        'tf.unstack(batch["image"][..., None], axis=3)',
    ),
    ("mean_psnr", "in batches]", "in batches.unbatch().batch(1)]"),
    ("mean_psnr", "in batches]", "in batches.as_numpy_iterator()]"),
    (
        "capstone",
        ".cache()",
        "",
        DIGITS,
        f"tf.clip_by_value({DIGITS} + tf.random.normal(tf.shape(images), 0, 0.1), 0, 1)",
    ),
    (
        "capstone",
        ".shuffle(count)",
        "",
        PARSED,
        f"{PARSED}.unbatch().cache().shuffle(count).batch(batch_size)",
    ),
]

# The exercise, the mistake, and then each text of the solution with what replaces it.
WRONG = [
    (
        "count_records",
        "cardinality is unknown",
        COUNT,
        "tf.data.TFRecordDataset(path).cardinality()",
    ),
    ("count_records", "counts batches", "Dataset(path))", "Dataset(path).batch(32))"),
    ("write_examples", "float pixels", "np.round(image * 255).astype(np.uint8)", "image"),
    ("write_examples", "writer not closed", WRITER, "if writer := tf.io.TFRecordWriter(path):"),
    ("write_examples", "wrong path", "TFRecordWriter(path)", "TFRecordWriter(path + '.other')"),
    (
        "write_examples",
        "wrong number of writes",
        "            writer.write",
        "        writer.write",
    ),
    ("parse_record", "wrong type", "tf.float32", "tf.float64"),
    ("find_damage", "missing return", "return -1", "pass"),
    ("split_triplet", "channel axis lost", "tf.split(triplet, 3,", "tf.unstack(triplet, 3,"),
    ("clean_epochs", "buffer too small", "shuffle(count)", "shuffle(2)"),
    ("place_cache", "buffer too small", "shuffle(count)", "shuffle(2)"),
    ("split_validation", "parts overlap", "skip(held_out)", "take(count - held_out)"),
    ("flip_pair", "fixed seed", "uniform([])", "stateless_uniform([], (1, 2))"),
    ("flip_pair", "draw has no effect", "< 0.5", "< 5"),
    (
        "crop_pair",
        "wrong offset",
        "top * scale : (top + size) * scale",
        "top * 2 : top * 2 + size * scale",
    ),
    ("write_examples", "not scaled", " * 255", ""),
    ("write_examples", "wrong type", "int64_list", "float_list"),
    ("parse_record", "wrong type", "tf.int64", "tf.float32"),
    ("parse_record", "wrong key", "image/class/label", "image/label"),
    ("parse_record", "wrong shape", "[2]", "[]"),
    ("find_damage", "error swallowed", '"GZIP")', '"GZIP").ignore_errors()'),
    ("find_damage", "error swallowed", "return count", "pass"),
    ("find_damage", "wrong compression", ', compression_type="GZIP"', ""),
    ("find_damage", "error not caught", "tf.errors.DataLossError", "KeyError"),
    ("find_damage", "off by one", "count = 0", "count = 1"),
    ("decode_picture", "sides swapped", '"height"], parsed["width"', '"width"], parsed["height"'),
    ("normalise", "scaled twice", "tf.cast", "tf.image.convert_image_dtype"),
    ("normalise", "wrong range", "127.5 - 1", "255"),
    (
        "normalise",
        "stretched",
        SCALED,
        "(2 * (pixels - np.min(pixels)).numpy().astype('f') / np.ptp(pixels) - 1)",
    ),
    (
        "split_triplet",
        "reshaped, not split",
        "tf.split(triplet, 3, axis=-1)",
        "tf.reshape(triplet, [3, *triplet.shape[:2], 1])",
    ),
    ("split_triplet", "wrong order", "return anchor, match", "return match, anchor"),
    ("parse_pair", "image and label swapped", 'parsed["image"]', 'parsed["label"]'),
    (
        "parse_pair",
        "image and label swapped",
        "return tf.cast(image",
        "label, image = image, label\n    return tf.cast(image",
    ),
    ("parse_pair", "wrong scale", "// scale", "// 4"),
    ("parse_pair", "wrong range", " / 255", ""),
    ("pair_domains", "fixed partners", "seed=2", "seed=1"),
    ("pair_domains", "cut to the shorter", ".repeat()", ""),
    ("pair_domains", "not shuffled", ZIPPED, "a.repeat(), b.repeat())"),
    ("mix_digits", "buffer too small", "shuffle(count)", "shuffle(1000)"),
    (
        "mix_digits",
        "shuffled after batching",
        "shuffle(count).batch(batch_size)",
        "batch(batch_size).shuffle(count)",
    ),
    (
        "clean_epochs",
        "repeat before shuffle",
        "shuffle(count).repeat(epochs)",
        "repeat(epochs).shuffle(count)",
    ),
    ("clean_epochs", "too many records", "repeat(epochs)", "repeat()"),
    ("clean_epochs", "frozen order", "shuffle(count)", "shuffle(count, 0, False)"),
    ("split_validation", "validation leaks", ", reshuffle_each_iteration=False", ""),
    ("split_validation", "not random", "shuffle(count,", "shuffle(2,"),
    ("evaluate", "dropped remainder", "batch(batch_size)", "batch(batch_size, True)"),
    ("evaluate", "endless", "examples.batch", "examples.repeat().batch"),
    (
        "evaluate",
        "mean of means",
        "labels))\n",
        "labels)) / len(labels)\n",
        "+= len(labels)",
        "+= 1",
    ),
    ("place_cache", "frozen order", CACHED, ".map(decode).shuffle(count).cache().map(augment)"),
    (
        "place_cache",
        "frozen augmentation",
        CACHED,
        ".map(decode).map(augment).cache().shuffle(count)",
    ),
    ("place_cache", "decoded again", ".map(decode).cache()", ".cache().map(decode)"),
    ("flip_pair", "two coins", "tf.where(flip, label", f"tf.where({COIN}, label"),
    ("flip_pair", "frozen draw", COIN, "np.random.rand() < 0.5"),
    ("flip_pair", "never random", COIN, "True"),
    ("flip_pair", "flipped apart", "tf.where(flip, label", "tf.where(~flip, label"),
    ("five_bugs", "flipped apart", "tf.where(flip, mask", "tf.where(False, mask"),
    ("five_bugs", "uneven odds", "< 0.5", "< 0.2"),
    ("pair_domains", "fixed partners", ZIPPED, "a.repeat(), b.shuffle(99, 1, False).repeat())"),
    ("mend_queue", "wrong labels", "return labels", "return []"),
    ("parse_in_batches", "wrong dtype", "map(decode)", "map(decode).map(lambda x: x / 1)"),
    ("flip_pair", "not a mirror image", "[:, ::-1]", "[::-1]"),
    (
        "crop_pair",
        "offset not scaled",
        "top * scale : (top + size) * scale, left * scale : (left + size) * scale",
        "top : top + size * scale, left : left + size * scale",
    ),
    ("crop_pair", "frozen draw", CORNER.format(0), "2", CORNER.format(1), "np.random.randint(4)"),
    ("crop_pair", "part never seen", " + 1,", ","),
    ("brighten", "one draw for the batch", "tf.shape(images)[0]", "1"),
    ("brighten", "not clipped", "tf.clip_by_value(images + changes, 0, 1)", "images + changes"),
    ("brighten", "not one amount", "1, 1, 1]", "1, 1, 3]"),
    (
        "mend_queue",
        "runners not started",
        "tf.compat.v1.train.start_queue_runners(session, coordinator)",
        "[]",
    ),
    ("mend_queue", "epoch counter not initialised", "local_variables", "global_variables"),
    (
        "mend_queue",
        "epoch counter not initialised",
        "local_variables",
        "global_variables",
        "session, coordinator)",
        "session)",
    ),
    ("port_reader", "not resized", "tf.compat.v1.image.resize(image, [48, 64])", "image"),
    ("port_reader", "wrong range", "127.5 - 1", "255"),
    ("port_reader", "no repeat", ".repeat()", ""),
    ("port_reader", "the new resize", "compat.v1.", ""),
    (
        "parse_in_batches",
        "parsed one by one",
        "parse(batch)",
        "batch",
        "records.batch",
        "records.map(parse).batch",
    ),
    ("parse_in_batches", "mixed sizes accepted", "tf.debugging.assert_equal", "slice"),
    ("interleave_shards", "one file after another", ALL_OPEN, "tf.data.TFRecordDataset(paths)"),
    (
        "interleave_shards",
        "duplicated",
        "(tf.data.TFRecordDataset,",
        "(lambda _: tf.data.TFRecordDataset(paths),",
    ),
    ("interleave_shards", "too few files open", "len(paths)", "4"),
    (
        "honest_timer",
        "times the set-up",
        "start = clock()",
        "",
        "    batches = iter",
        "    start = clock()\n    batches = iter",
    ),
    ("honest_timer", "times the warm-up", TIMED, "start = clock()"),
    ("honest_timer", "counts batches", "len(batch)", "1"),
    ("honest_timer", "miscounts", "len(batch)", "32"),
    ("build_reader", "parsed one by one", "batch_first", "tf_data", "_batch(", "_example("),
    ("build_reader", "not shuffled", "shuffle=1000", "shuffle=100"),
    ("build_reader", "records lost", "(files, to_tuples", "(files[0], to_tuples"),
    ("build_reader", "records lost", "epochs=epochs", "epochs=epochs, drop_remainder=True"),
    ("build_reader", "too many records", "epochs=epochs", "epochs=None"),
    ("build_reader", "wrong batching", "batch_size=batch_size, ", ""),
    ("build_reader", "wrong pixels", 'batch["image"],', 'batch["image"] / 255,'),
    ("build_reader", "wrong shape", '["image"], batch["label"]', '["label"], batch["image"]'),
    ("keep_ahead", "no prefetch", ".prefetch(2)", ""),
    ("keep_ahead", "too little read ahead", AHEAD, ".prefetch(200).map(prepare).batch(batch_size)"),
    ("keep_ahead", "too little read ahead", AHEAD, ".map(prepare).prefetch(2).batch(batch_size)"),
    ("five_bugs", "sides swapped", "[24, 32,", "[32, 24,"),
    ("five_bugs", "scaled twice", "tf.cast", "tf.image.convert_image_dtype"),
    ("five_bugs", "two coins", "tf.where(flip, mask", f"tf.where({COIN}, mask"),
    ("five_bugs", "buffer too small", "shuffle(count)", "shuffle(32)"),
    (
        "five_bugs",
        "repeat before shuffle",
        "shuffle(count).repeat(epochs)",
        "repeat(epochs).shuffle(count)",
    ),
    ("count_records", "off by one", "Dataset(path))", "Dataset(path)) - 1"),
    ("parse_record", "wrong type", "FixedLenFeature([2], tf.float32)", "VarLenFeature(tf.float64)"),
    ("decode_picture", "wrong type", "tf.int64", "tf.int32"),
    ("five_bugs", "wrong type", "tf.int64", "tf.int32"),
    (
        "mix_digits",
        "poorly mixed",
        "shuffle(count).batch(batch_size)",
        "shuffle(100, seed=1).batch(batch_size).shuffle(count, seed=1)",
    ),
    ("decode_picture", "wrong dtype", "tf.reshape(values,", "tf.reshape(values / 255,"),
    ("decode_picture", "wrong shape", 'parsed["width"], 3]', "-1]"),
    ("parse_pair", "wrong shape", "[height, width, 3]", "[height, width]"),
    ("mix_digits", "not shuffled", ".shuffle(count)", ""),
    ("port_reader", "wrong pixels", "[48, 64])", "[48, 64], align_corners=True)"),
    ("parse_in_batches", "wrong batching", "batch(batch_size)", "batch(batch_size, True)"),
    (
        "honest_timer",
        "wrong throughput",
        "examples / (clock() - start)",
        "(clock() - start) / examples",
    ),
    ("five_bugs", "wrong shape", "[24, 32, 1]", "[24, 32]"),
    ("first_batches", "short last batch", ", drop_remainder=True", ""),
    ("first_batches", "buffer too small", "len(images)", "1000"),
    ("first_batches", "not shuffled", ".shuffle(len(images))", ""),
    (
        "first_batches",
        "shuffled after batching",
        ".shuffle(len(images))",
        "",
        "True)",
        "True).shuffle(999)",
    ),
    ("first_batches", "not scaled", " / 255", ""),
    ("first_batches", "scaled twice", "tf.cast", "tf.image.convert_image_dtype"),
    ("first_batches", "wrong range", "255", "127.5 - 1"),
    ("first_batches", "wrong dtype", "tf.float32", "tf.float64"),
    ("first_batches", "too many records", ".map(scale)", ".map(scale).repeat()"),
    ("first_batches", "wrong batching", ".batch(batch_size, drop_remainder=True)", ""),
    (
        "first_batches",
        "wrong labels",
        "(images, labels))",
        "(np.random.permutation(images), labels))",
    ),
    ("endless_epochs", "one step too few", STEPS, "count // batch_size"),
    ("endless_epochs", "one step too few", STEPS, "round(count / batch_size)"),
    ("endless_epochs", "steps not an integer", STEPS, "np.ceil(count / batch_size)"),
    ("endless_epochs", "wrong number of steps", STEPS, "count"),
    ("endless_epochs", "repeat before batch", EPOCHS, ".shuffle(count).repeat().batch(batch_size)"),
    ("endless_epochs", "dropped remainder", "batch(batch_size)", "batch(batch_size, True)"),
    (
        "endless_epochs",
        "not once in each epoch",
        EPOCHS,
        ".repeat().shuffle(count).batch(batch_size)",
    ),
    ("endless_epochs", "not endless", ".repeat()", ""),
    ("endless_epochs", "not endless", ".repeat()", ".repeat(100)"),
    ("fresh_noise", "frozen draw", NOISE, "np.random.default_rng().normal(0, 0.1, image.shape)"),
    (
        "fresh_noise",
        "fixed seed",
        "normal(tf.shape(image),",
        "stateless_normal(image.shape, (1, 2),",
    ),
    ("fresh_noise", "noise shared", "tf.shape(image)", "[]"),
    ("fresh_noise", "wrong amount", ", stddev=0.1", ""),
    ("fresh_noise", "wrong amount", "image + noise", "noise"),
    ("fresh_noise", "wrong distribution", NOISE, "tf.random.uniform(image.shape, -0.173, 0.173)"),
    (
        "fresh_noise",
        "partly frozen",
        NOISE,
        "tf.random.normal(image.shape, 0, 0.09) + np.resize([0.04, -0.04], image.shape)",
    ),
    ("keras_inputs", "flat tuple", "(left, right), batch", "left, right, batch"),
    ("keras_inputs", "inputs stacked", "(left, right), batch", "[left, right], batch"),
    ("keras_inputs", "channel axis lost", "tf.split", "tf.unstack"),
    ("keras_inputs", "wrong order", "(left, right), batch", "(right, left), batch"),
    ("keras_inputs", "wrong shape", "axis=-1", "axis=1"),
    ("keras_inputs", "wrong pixels", "(left, right), batch", "(left, left), batch"),
    ("keras_inputs", "wrong labels", 'batch["label"]', '1 - batch["label"]'),
    ("keras_inputs", "wrong batching", "map(arrange)", "map(arrange).repeat()"),
    ("mean_psnr", "mean of means", MEAN, "np.mean([np.mean(x) for x in scores])"),
    ("mean_psnr", "dropped remainder", MEAN, "np.mean(scores[:-1])"),
    ("mean_psnr", "first batch only", MEAN, "np.mean(scores[0])"),
    ("mean_psnr", "last batch only", MEAN, "np.mean(scores[-1])"),
    ("mean_psnr", "wrong max_val", "1.0", "255"),
    ("mean_psnr", "model not used", "model(inputs)", "inputs"),
    (
        "mean_psnr",
        "PSNR of the mean error",
        MEAN,
        "-10 * np.log10(np.mean(10 ** (np.concatenate(scores) / -10)))",
    ),
    ("mean_psnr", "wrong score", "np.mean", "np.sum"),
    ("capstone", "scaled twice", "tf.cast", "tf.image.convert_image_dtype"),
    ("capstone", "wrong range", " / 255", ""),
    ("capstone", "buffer too small", "shuffle(count)", "shuffle(1000)"),
    ("capstone", "shuffled after batching", ".shuffle(count)", "", PARSED, f"{PARSED}.shuffle(99)"),
    ("capstone", "frozen order", ".cache().shuffle(count)", ".shuffle(count).cache()"),
    ("capstone", "frozen batches", PARSED, f"{PARSED}.cache().shuffle(99)"),
    ("capstone", "digits flipped or rotated", DIGITS, f"tf.image.random_flip_left_right({DIGITS})"),
    (
        "capstone",
        "same changes in each epoch",
        DIGITS,
        f"tf.roll({DIGITS}, np.random.randint(1, 3), 1)",
    ),
    ("capstone", "accuracy too low", 'parsed["label"]', 'tf.random.shuffle(parsed["label"])'),
    (
        "capstone",
        "too many calls of parse",
        "parse(records)",
        "records",
        ".batch(",
        ".map(parse).batch(",
    ),
    ("capstone", "too many records", ".shuffle(count)", ".shuffle(count).repeat()"),
    ("capstone", "wrong shape", ".batch(batch_size)", ""),
]
