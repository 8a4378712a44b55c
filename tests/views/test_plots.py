"""The views that are not of a batch: order, bytes, queues and speed."""

import itertools

import numpy as np
import pandas as pd
import pytest
from drawing import captions, rendered, words
from helpers import CASES, numbered, read_records, reference, serialized, write_records
from numpy.testing import assert_array_equal

import tfrkit
from tfrkit import views
from tfrkit._records.anatomy import spans
from tfrkit._records.framing import frame

pytestmark = pytest.mark.filterwarnings("error")


def test_shuffle_quality_draws_labels_positions_and_memory():
    order, labels = [0, 1, 2, 0, 3, 1, 2], ["$x^$", "$x^$", "<b>", "<b>"]
    figure = views.shuffle_quality(
        order, labels, batch_size=2, buffer=1000, record_bytes=800, decoded_bytes=3000
    )
    strip, positions, memory = figure.axes
    assert strip.images[0].get_array().tolist() == [[0, 1, 1, 1], [0, 0, 0, None]]
    assert "from $x^$ (dark) to <b> (yellow)" in captions(strip)[0]
    assert sorted(positions.lines[0].get_xydata().tolist()) == list(map(list, enumerate(order)))
    assert [bar.get_width() for bar in memory.patches] == [800_000, 3_000_000]
    assert captions(memory)[1:] == ["  800.0 kB as serialized records", "  3.0 MB decoded"]
    ideal = np.mean([len(set(pair)) for pair in itertools.combinations(labels, 2)])
    assert f"1.7 on average. A full shuffle gives about {ideal:.1f}" in words(figure)
    assert "first epoch: 1 of 4" in words(figure) and rendered(figure).size


def test_shuffle_quality_of_one_record():
    assert "1.0 on average. A full shuffle gives about 1.0" in words(
        views.shuffle_quality([0], [7])
    )


@pytest.mark.parametrize("name", CASES)
def test_spans_tile_a_record_and_point_at_its_values(name):
    import tensorflow as tf

    payload = read_records(reference(name)[0])[0]
    record = frame(payload)
    parts = spans(record)
    assert [part.start for part in parts] + [len(record)] == [0] + [part.stop for part in parts]
    keys, values = ([record[a:b] for a, b, k, _ in parts if k == kind] for kind in ("key", "value"))
    features = tf.train.Example.FromString(payload).features.feature
    assert sorted(key.decode() for key in keys) == sorted(features)
    for key, value in zip(keys, values, strict=True):
        feature = features[key.decode()]
        assert list(feature.bytes_list.value) in ([], [value])
        assert np.float32(feature.float_list.value).tobytes() in (b"", value)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_a_records_bytes_are_the_files(compression, tmp_path):
    records = [*numbered(2), {"$x^$": b"<b>", "n": [300, -1]}]
    plain = write_records(tmp_path / "plain", records[2:]).read_bytes()
    figure = views.record_bytes(write_records(tmp_path / "a", records, compression), 2)
    (ax,) = figure.axes
    boxed = [text.get_text() for text in ax.texts if text.get_bbox_patch()]
    drawn = bytes.fromhex("".join(boxed))
    assert len(drawn) == len(plain) and drawn[:12] == plain[:12] and b"$x^$" in drawn
    assert {'key "$x^$"', 'bytes: "<b>"', "int64: 300, -1"} <= set(captions(ax))
    assert f"a, record 2: {len(plain)} bytes" in words(figure) and rendered(figure).size


def test_odd_records_are_drawn_for_what_they_are(tmp_path):
    wide = serialized({f"key {i}": i for i in range(100)})
    path = write_records(tmp_path / "a", [b"just text", b"", wide])
    assert "not a tf.train.Example" in words(views.record_bytes(path))
    assert "length of the payload: 0" in words(views.record_bytes(path, 1))
    assert "parts before the last checksum are not drawn" in words(views.record_bytes(path, 2))
    with pytest.raises(tfrkit.Error, match=r"no record 3\. Pass an index from 0 to 2"):
        views.record_bytes(path, 3)


def test_a_queues_readings_are_drawn_under_its_capacity():
    runs = {"$x^$": [(0, 0), (0.5, 8)], "other": [(0, 2)]}
    figure = views.queue_fill(runs, 10, min_after_dequeue=4)
    for ax, (name, readings) in zip(figure.axes, runs.items(), strict=True):
        assert ax.get_title() == name
        assert_array_equal(ax.lines[0].get_xydata(), readings)
        assert [line.get_ydata()[0] for line in ax.lines[1:]] == [10, 4]
    assert rendered(figure).size


@pytest.mark.parametrize(
    "call, said",
    [
        (lambda: views.shuffle_quality([], []), "list of record numbers"),
        (lambda: views.shuffle_quality([0, 2], [1, 1]), "there are 2 labels"),
        (lambda: views.shuffle_quality([0], [1], buffer=5), "pass buffer with"),
        (lambda: views.queue_fill([(0, 1)], 5), "dict of readings"),
        (lambda: views.queue_fill({"a": [1, 2]}, 5), "dict of readings"),
    ],
)
def test_mistakes_are_named(call, said):
    with pytest.raises(tfrkit.Error, match=said):
        call()


def runs(reader, rates, device="CPU", **columns):
    about = {"workload": "$x^$", "reader": reader, "device": device, "batch_size": 8}
    return pd.DataFrame({**about, "examples_per_s": rates, **columns})


def test_bars_are_means_whiskers_intervals_and_the_limit_a_line():
    table = pd.concat(
        [runs("queue", [1, 2, 4]), runs("$y^$", [80, 80, 80]), runs("limit", [99, 99, 99])]
    ).assign(gpu="not measured: no driver")
    figure = views.throughput(table)
    (ax,) = figure.axes
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([2, 80])
    half = 2 ** (4.303 / 3**0.5)  # Student's t for two degrees of freedom, from a table.
    whiskers = [line[:, 0] for line in ax.collections[0].get_segments()]
    np.testing.assert_allclose(whiskers, [[2 / half, 2 * half], [80, 80]], rtol=1e-3)
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(99)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["queue", "$y^$"]
    assert ax.get_title("left") == "$x^$, batches of 8" and rendered(figure).size
    assert "GPU: not measured: no driver" in words(figure)


def test_speed_ups_are_over_the_baseline_and_ties_are_marked():
    table = pd.concat([runs("a", [10, 20]), runs("b", [30, 60]), runs("c", [11, 19])])
    (ax,) = views.speed_up(table, baseline="a").axes
    assert captions(ax) == ["1.0×", "3.0×", "1.0×, tie"]
    assert [bar.get_width() for bar in ax.patches][:2] == pytest.approx([1, 3])
    assert rendered(views.throughput(runs("one run", [5]))).size


def test_a_sweep_has_a_line_for_each_reader():
    table = pd.concat(
        runs(reader, [rate * size] * 2, batch_size=size, sweep="batch_size")
        for size in (1, 64)
        for reader, rate in (("queue", 3), ("$y^$", 50))
    )
    figure = views.sweep(table)
    (ax,) = figure.axes
    np.testing.assert_allclose(
        [np.float64(bars.lines[0].get_ydata()) for bars in ax.containers], [[3, 192], [50, 3200]]
    )
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "64"]
    assert "$y^$" in words(figure) and rendered(figure).size


def test_stage_bars_and_their_shares():
    stages = ["read", "parse", "decode", "augment", "hand-over"] * 2
    times = [1, 2, 6, 0, -1, 1, 4, 6, 0, 0]
    table = pd.DataFrame({"stage": stages, "ms_per_batch": times})
    figure = views.stages(table.assign(workload="$x^$", reader="tf_data"))
    assert [bar.get_width() for bar in figure.axes[0].patches] == [1, 3, 6, 0, 0]
    assert captions(figure.axes[0]) == ["10%", "30%", "60%", "0%", "0%"] and rendered(figure).size


def test_the_timeline_puts_waits_and_steps_where_they_were():
    steps = pd.DataFrame(
        {"start_s": [0, 0.004], "wait_s": [0.001, 0.002], "step_s": [0.003, 0.004]}
    )
    way = {"workload": "$x^$", "reader": "indexed", "device": "CPU", "transfer": "uint8"}
    figure = views.timeline(steps.assign(**way, prefetch="none", repeat=0, batch_size=5))
    (ax,) = figure.axes
    computing, waiting = (
        [(path.get_extents().x0, path.get_extents().x1) for path in bars.get_paths()]
        for bars in ax.collections
    )
    np.testing.assert_allclose([waiting, computing], [[(0, 1), (4, 6)], [(1, 4), (6, 10)]])
    model_lane, input_lane = (bars.get_paths()[0].get_extents() for bars in ax.collections)
    assert input_lane.y1 < model_lane.y0
    assert captions(ax) == ["  waits 30%, 1,000 examples/s"] and rendered(figure).size
