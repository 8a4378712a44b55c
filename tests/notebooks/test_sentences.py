"""Facts about TensorFlow that the lessons and the cheat sheet state, tried out."""

import re

import nbformat
import numpy as np
import tensorflow as tf
from helpers import ROOT

Dataset = tf.data.Dataset


def test_the_first_lessons_shuffle_of_batches_shows_one_in_every_run():
    cells = nbformat.read(ROOT / "notebooks" / "01_tf_data_basics.ipynb", 4).cells
    (source,) = [cell.source for cell in cells if "# Wrong." in cell.source]
    runs = []
    for _ in range(5):
        exec(source, {"numbers": Dataset.range(10), "show": runs.append})
    (order,) = {tuple(int(batch[0]) for batch in wrong) for wrong in runs[1::2]}
    assert sorted(order) == [0, 4, 8] != list(order)


def test_a_cache_is_kept_only_after_a_whole_pass():
    offset = tf.Variable(0, dtype=tf.int64)
    cached = Dataset.range(100).map(lambda number: number + offset).cache()
    list(cached.take(2))
    offset.assign(1)
    assert next(iter(list(cached))) == 1
    offset.assign(2)
    assert next(iter(cached)) == 1


def test_convert_image_dtype_divides_by_the_largest_value_of_the_type():
    for white in (np.uint8([255]), np.uint16([65535])):
        assert tf.image.convert_image_dtype(white, tf.float32) == 1


def test_shuffle_batch_drops_the_remainder():
    v1, count = tf.compat.v1, 0
    with tf.Graph().as_default(), v1.Session() as session:
        number = v1.train.range_input_producer(10, num_epochs=1).dequeue()
        batch = v1.train.shuffle_batch([number], 4, capacity=9, min_after_dequeue=2)
        session.run(v1.local_variables_initializer())
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
        try:
            while True:
                count += len(session.run(batch))
        except tf.errors.OutOfRangeError:
            coordinator.request_stop()
            coordinator.join(threads)
    assert count == 8


def test_shards_after_a_shuffle_are_separate_only_with_one_seed():
    def seen(seeds):
        parts = [Dataset.range(99).shuffle(99, seed).shard(3, i) for i, seed in enumerate(seeds)]
        return {int(number) for part in parts for number in part}

    assert len(seen([0, 0, 0])) == 99 > len(seen([0, 1, 2]))


def test_the_cheat_sheets_interleave_opens_several_files_on_any_machine():
    page = (ROOT / "docs" / "cheat-sheet.md").read_text("utf-8")
    options = re.search(r"\.interleave\(tf.data.TFRecordDataset, (.*)\)", page)[1]
    files = Dataset.range(8)
    records = files.interleave(
        lambda n: Dataset.from_tensors(n).repeat(2), **eval(f"dict({options})")
    )
    assert len(set(records.take(8).as_numpy_iterator())) == 8
