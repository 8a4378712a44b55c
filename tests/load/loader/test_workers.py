"""`batches.records` in worker processes, as PyTorch's `DataLoader` starts them."""

import os
import pickle

import numpy as np
import pytest
from helpers import TINY, numbered, run_python, write_records

import tfrkit
from tfrkit import samples
from tfrkit._load.readers.index import offsets

pytestmark = pytest.mark.slow

WORKERS = """
import multiprocessing, sys, numpy, tfrkit

def main(method, name):
    source = tfrkit.samples.path(name), tfrkit.samples.layout(name)
    records = tfrkit.load(*source, reader="indexed").records
    expected = [records[number]["image"].numpy().sum() for number in (0, 5)]
    context = multiprocessing.get_context(method)
    answers = context.Queue()
    worker = context.Process(target=work, args=(records, answers))
    worker.start()
    answer = answers.get(timeout=100)
    worker.join()
    print("the same" if answer == expected else answer)

def work(records, answers):
    try:
        answers.put([records[number]["image"].numpy().sum() for number in (0, 5)])
    except tfrkit.Error as error:
        answers.put(str(error))

if __name__ == "__main__":
    for job in sys.argv[1:]:
        main(*job.split(":"))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_spawned_workers_read_and_forked_ones_are_refused_only_where_they_would_hang(tmp_path):
    (tmp_path / "workers.py").write_text(WORKERS)
    jobs = "spawn:domain_a", "fork:domain_a", "fork:mnist"
    done = run_python(
        "import runpy; runpy.run_path('workers.py', run_name='__main__')", *jobs, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    spawned, forked_jpegs, forked_raw = done.stdout.splitlines()
    assert spawned == forked_raw == "the same"
    assert 'multiprocessing_context="spawn"' in forked_jpegs


@pytest.mark.parametrize("name", ["composite", "patch_pairs"])
def test_a_pickled_share_has_the_same_records_without_indexing_again(name, monkeypatch):
    options = {"reader": "indexed", "shard": (1, 3), "augment": lambda batch, seed: batch}
    records = tfrkit.load(samples.path(name), samples.layout(name), **options).records
    monkeypatch.setattr(offsets, "read_blocks", None)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(records))))
    assert len(copy) == len(records)
    for key, value in records[-1].items():
        np.testing.assert_array_equal(copy[-1][key], value, strict=True)


def test_a_pickled_copy_refuses_a_file_that_has_changed(tmp_path):
    path = write_records(tmp_path / "x", numbered(5))
    pickled = pickle.dumps(tfrkit.load(path, TINY, reader="indexed").records)
    write_records(path, numbered(2))
    with pytest.raises(tfrkit.Error, match="changed"):
        pickle.loads(pickled)[4]
