"""A reader is one file and one row of the table. This file is such a reader."""

import numpy as np
import pytest
from helpers import TINY, assert_same_batches, numbered, write_records

import tfrkit
from tfrkit import augment, tf, views, widgets
from tfrkit._load.readers import READERS
from tfrkit._load.readers.protocol import Reader
from tfrkit.tools import cli


class ToyReader(Reader):
    def read(self, plan, seeds):
        records = [payload for shard in self.shards for payload in shard.chosen(shard.payloads())]
        for _ in plan.epoch_numbers():
            for start in range(0, len(records), plan.batch_size):
                chosen = tf.constant(records[start : start + plan.batch_size])
                yield tfrkit.decode.decode_batch(self.layout, chosen)


@pytest.fixture(autouse=True)
def table_row(monkeypatch):
    monkeypatch.setitem(READERS, "toy", ToyReader)


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "a", numbered(16))


def test_it_loads_and_gets_augmentation_and_a_dataset(file):
    options = {"batch_size": 4, "seed": 1, "augment": augment.flip_rotate}
    toy = tfrkit.load(file, TINY, reader="toy", **options)
    assert_same_batches(toy, tfrkit.load(file, TINY, **options))
    labels = [y for _, y in toy.as_dataset("image", "label")]
    assert np.concatenate(labels).tolist() == list(range(16))


def test_its_errors_name_the_record(tmp_path):
    path = write_records(tmp_path / "a", [*numbered(6), {"image": b"short", "label": 0.0}])
    with pytest.raises(tfrkit.Error, match="record 6"):
        list(tfrkit.load(path, TINY, reader="toy", batch_size=2))


def test_it_is_benchmarked_and_plotted_with_the_others(file):
    results = tfrkit.benchmark(file, TINY, devices=["CPU"], batch_size=4, repeats=1, seconds=0.01)
    assert list(results["reader"]) == ["queue", "tf_data", "batch_first", "indexed", "toy"]
    assert set(results["examples_compared"]) == {16}
    assert "toy" in [x.get_text() for x in views.throughput(results).axes[0].get_yticklabels()]


def test_the_widget_and_the_command_offer_it(file, tmp_path, monkeypatch, capsys):
    assert "toy" in widgets.race(file, TINY).controls["readers"].options
    monkeypatch.setattr("tfrkit.tools.cli.bench_report.QUICK", {"repeats": 1, "seconds": 0.01})
    options = ["--layout", "labelled(2, 3, 1)", "--quick", "--device", "CPU"]
    assert cli.main(["bench", str(file), *options, "--out", str(tmp_path / "out")]) == 0
    assert " toy " in capsys.readouterr().out
