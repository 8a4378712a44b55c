"""`import_tf1`, on files written here with the idioms of old code."""

import os
import sys
import textwrap
import threading
from itertools import islice

import absl.flags
import numpy as np
import pytest
import tensorflow as tf
from helpers import numbered, write_records

import tfrkit
from tfrkit import read

QUEUE = """
    import tensorflow as tf

    tf.reset_default_graph()
    tf.disable_v2_behavior()
    tf.app.flags.DEFINE_integer("batch_size", 4, "")
    tf.app.flags.DEFINE_string("log_dir", "logs", "absl has a flag of this name too")
    FLAGS = tf.app.flags.FLAGS

    def inputs(pattern):
        names = tf.train.match_filenames_once(pattern)
        _, record = tf.TFRecordReader().read(tf.train.string_input_producer(names, 1))
        parsed = tf.parse_single_example(record, {"label": tf.FixedLenFeature([], tf.float32)})
        labels = tf.train.batch([parsed["label"]], FLAGS.batch_size)
        return labels + labels.get_shape()[0].value * 100
"""


@pytest.fixture
def project(tmp_path):
    """Write files, by their paths. Return the first."""

    def write(files):
        for name, code in files.items():
            (tmp_path / "top" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "top" / name).write_text(textwrap.dedent(code))
        return tmp_path / "top" / next(iter(files))

    return write


@pytest.fixture(autouse=True)
def the_program_stays_on_version_2():
    arguments, flags = list(sys.argv), set(absl.flags.FLAGS)
    yield
    assert tf.executing_eagerly() and sys.modules["tensorflow"] is tf
    assert tf.TensorShape([None])[0] is None and not hasattr(tf, "TFRecordReader")
    assert tf.compat.v1.resource_variables_enabled() and tf.compat.v1.control_flow_v2_enabled()
    assert sys.argv == arguments and not set(absl.flags.FLAGS) - flags & {"batch_size", "size"}


def test_an_unchanged_file_runs_twice_and_its_flags_can_be_set(project, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["ipykernel_launcher.py", "-f", "kernel.json"])
    write_records(tmp_path / "a.tfrecords", numbered(8))
    path, pattern = project({"old-input.v2.py": QUEUE}), str(tmp_path / "*.tfrecords")
    for size in (None, 2, None):
        old = tfrkit.import_tf1(path)
        if size:
            old.FLAGS.batch_size = size
        labels = np.concatenate(list(read.graph(lambda old=old: old.inputs(pattern))))
        assert labels.tolist() == [100 * (size or 4) + n for n in range(8)]
    monkeypatch.undo()


@pytest.mark.parametrize("start, encoding", [("", "utf-8-sig"), ("# coding: cp1252\r\n", "cp1252")])
def test_a_file_as_windows_saves_it(tmp_path, start, encoding):
    (tmp_path / "INPUT.PY").write_bytes(f"{start}name = 'é'\r\n".encode(encoding))
    assert tfrkit.import_tf1(tmp_path / "INPUT.PY").name == "é"


def test_an_edit_shows_at_once_and_no_file_is_left(project):
    path = project({"a.py": "from b import X", "b.py": "X = 1"})
    assert tfrkit.import_tf1(path).X == 1
    project({"b.py": "X = 2"})
    assert tfrkit.import_tf1(str(path)).X == 2
    assert sorted(os.listdir(path.parent)) == ["a.py", "b.py"]


@pytest.mark.parametrize(
    "statement",
    [
        "import tensorflow as tf; found = tf.TFRecordReader",
        "import tensorflow.compat.v1 as tf; tf.enable_v2_behavior(); found = tf.TFRecordReader",
        "import tensorflow; found = tensorflow.compat.v1.TFRecordReader",
        "from tensorflow import TFRecordReader as found",
        "from tensorflow import *; found = TFRecordReader",
        "import tensorflow.python.platform; found = tensorflow.TFRecordReader",
        "from tensorflow.train import batch; from tensorflow import TFRecordReader as found",
        "import tensorflow.python.ops.io_ops as io_ops; found = io_ops.TFRecordReader",
        "def later():\n import tensorflow as tf\n return tf.TFRecordReader\nfound = later()",
        "import tensorflow as tf; found = tf.__version__ < '2' and tf.TFRecordReader",
        "import tensorflow as tf; found = hasattr(tf, 'contrib') or tf.TFRecordReader",
    ],
)
def test_every_spelling_of_the_import_gives_version_1(project, statement):
    assert tfrkit.import_tf1(project({"a.py": statement})).found is tf.compat.v1.TFRecordReader


HELPER = "import tensorflow as tf\nfound = tf.TFRecordReader"


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "from helpers import found", "helpers.py": HELPER},  # The tests have one too.
        {"a.py": "import lib.io\nfound = lib.io.found", "lib/io.py": HELPER},
        {"data/a.py": "from data.b import found", "data/b.py": HELPER},
        {"data/a.py": "from utils import found", "utils.py": HELPER},
        {"p/a.py": "from .b import found", "p/b.py": HELPER, "p/__init__.py": "from .a import *"},
        {"p/a.py": "from b import found", "p/b.py": HELPER, "p/__init__.py": ""},
        {"p/q/a.py": "from p import found", "p/__init__.py": HELPER, "p/q/__init__.py": ""},
        {
            "p/q/a.py": "from b import *",
            "p/b.py": HELPER,
            "p/__init__.py": "",
            "p/q/__init__.py": "",
        },
        {
            "a.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/x/y')\n"
            "from b import found",
            "x/y/b.py": HELPER,
        },
    ],
)
def test_the_projects_other_files_get_version_1_too(project, files, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = sys.modules.get("helpers")
    assert tfrkit.import_tf1(project(files)).found is tf.compat.v1.TFRecordReader
    assert sys.modules.get("helpers") is before and not {"a", "b", "p", "utils"} & set(sys.modules)


def test_libraries_are_the_programs_own(project):
    old = tfrkit.import_tf1(project({"a.py": "import numpy, os.path", "numpy/notes.txt": ""}))
    assert old.numpy is np and old.os is os


def test_a_submodule_is_loaded_for_the_old_file(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "absl.command_name", raising=False)
    monkeypatch.delattr(absl, "command_name", raising=False)
    assert tfrkit.import_tf1(project({"a.py": "from absl import command_name"})).command_name


@pytest.mark.parametrize("home", ["absl", "tensorflow", "tensorflow.python.platform"])
def test_two_projects_keep_their_own_modules_and_flags(project, home):
    code = f"from {home} import flags\n"
    code += "flags.DEFINE_integer('size', {}, '')\nFLAGS = flags.FLAGS"
    files = [
        project({f"{n}/a.py": "from config import FLAGS", f"{n}/config.py": code.format(n)})
        for n in (1, 2)
    ]
    assert [old.FLAGS.size for old in list(map(tfrkit.import_tf1, files))] == [1, 2]


def test_a_package_that_stops_halfway_is_refused_as_it_may_set_what_the_file_reads(project):
    setting = "from . import config\nconfig.SIZE = 64"
    files = {"p/a.py": "from .config import SIZE", "p/config.py": "SIZE = 32"}
    path = project(files | {"p/__init__.py": f"import tensorflow.contrib.slim\n{setting}"})
    with pytest.raises(tfrkit.Error, match=r"__init__\.py, line 1: .*contrib.* Delete the line"):
        tfrkit.import_tf1(path)
    project({"p/__init__.py": setting})
    assert tfrkit.import_tf1(path).SIZE == 64
    files = {"p/a.py": "1 / 0", "p/__init__.py": "from . import a"}
    with pytest.raises(ZeroDivisionError):
        tfrkit.import_tf1(project(files))


def test_a_flag_that_another_script_defines_can_be_set_but_not_a_misspelled_one(project):
    code = """
        import tensorflow as tf
        FLAGS = tf.flags.FLAGS
        def inputs():
            return tf.constant(FLAGS.size)
    """
    old = tfrkit.import_tf1(project({"a.py": code}))
    with pytest.raises(tfrkit.Error, match=r"a\.py, line 5: .*size.* set it"):
        next(iter(read.graph(old.inputs)))
    old.FLAGS.size = 7
    assert next(iter(read.graph(old.inputs))) == 7
    for misspelled in ("sise", "siz"):
        with pytest.raises(absl.flags.UnrecognizedFlagError):
            setattr(old.FLAGS, misspelled, 7)


def test_argparse_takes_its_defaults(project):
    code = "import argparse\np = argparse.ArgumentParser()\np.add_argument('--n', default=3)\n"
    assert tfrkit.import_tf1(project({"a.py": code + "n = p.parse_args().n"})).n == 3


def test_tensors_at_the_top_level_can_be_used_again_and_again(project):
    code = """
        import tensorflow as tf
        MEAN = tf.constant(10)
        numbers = tf.train.range_input_producer(3, num_epochs=1, shuffle=False)
        batch = tf.train.batch([numbers.dequeue()], 3)
        def inputs():
            return tf.train.batch([batch - MEAN * tf.get_variable("v", initializer=1)], 1)
    """
    path = project({"a.py": code})
    old = tfrkit.import_tf1(path)
    for _ in range(2):
        for build in (old.inputs, lambda: old.inputs(), lambda: tfrkit.import_tf1(path).inputs()):
            assert [x.tolist() for x in read.graph(build)] == [[[-10, -9, -8]]]
        assert [x.tolist() for x in read.graph(lambda: old.batch)] == [[0, 1, 2]]
    hidden = [old]
    with pytest.raises(tfrkit.Error, match="call import_tf1 in there too"):
        list(read.graph(lambda: hidden[0].inputs()))


def test_threads_that_the_file_starts_are_stopped_and_their_errors_raised(project):
    code = """
        import tensorflow as tf
        def inputs(text):
            batch = tf.train.batch([tf.string_to_number(text)], 2)
            tf.train.start_queue_runners(coord=tf.train.Coordinator())
            return batch
    """
    old, threads = tfrkit.import_tf1(project({"a.py": code})), set(threading.enumerate())
    assert next(iter(read.graph(lambda: old.inputs("3")))).tolist() == [3, 3]
    assert set(threading.enumerate()) <= threads
    with pytest.raises(tf.errors.InvalidArgumentError, match="three"):
        list(read.graph(lambda: old.inputs("three")))


def test_another_thread_keeps_version_2_meanwhile(project):
    seen = []

    def look():
        seen.append((tf.executing_eagerly(), tf.TensorShape([None])[0], tf.constant(2).numpy()))

    def build():
        (thread := threading.Thread(target=look)).start()
        thread.join()
        return tf.constant(tf.TensorShape([5])[0].value)

    assert list(islice(read.graph(build), 1)) == [5] and seen == [(True, None, 2)]


@pytest.mark.parametrize("place", ["top", "function", "map"])
@pytest.mark.parametrize(
    "code, said",
    [
        ("tf.contrib.image.transform(1, 2)", "ImageProjectiveTransformV3"),
        ("tf.contrib.image.compose_transforms(1, 2)", "NumPy's 3×3"),
        ("tf.contrib.image.angles_to_projective_transforms(1, 2, 3)", "NumPy's 3×3"),
        ("tf.contrib.data.map_and_batch(1, 2)", "tf.data.experimental"),
        ("slim = tf.contrib.slim", "TFRecordDataset"),
        ("import tensorflow.contrib.slim as slim", "TFRecordDataset"),
        ("from tensorflow.contrib.image import rotate", "ImageProjectiveTransformV3"),
        ("from tensorflow import contrib", "tf.contrib was removed"),
        ("mode = tf.estimator.ModeKeys.TRAIN", 'write "train"'),
        ("from tensorflow.examples.tutorials.mnist import input_data", "Copy that module"),
        ("from tensorflow.python.ops.absent import gone", "private to TensorFlow"),
        ("from tensorflow.python.ops import io_ops; io_ops.gone", "private to TensorFlow"),
        ("tf.pack([1])", "pack to stack"),
        ("xrange(3)", "Python 2"),
        ("import cPickle", "Python 2"),
        ("from scipy.misc import imread", "Pillow"),
        ("import absent_module", "add its folder to sys.path"),
    ],
)
@pytest.mark.filterwarnings("ignore:scipy.misc")
def test_what_was_removed_gets_an_error_with_the_way_on(project, code, said, place):
    body = {
        "top": f"\n{code}",
        "function": f"def inputs():\n {code}",
        "map": f"def one(x):\n {code}\ndef inputs():\n return tf.data.Dataset.range(2).map(one)",
    }
    path = project(
        {"a.py": "from b import inputs", "b.py": f"import tensorflow as tf\n{body[place]}"}
    )
    with pytest.raises(tfrkit.Error, match=said) as caught:
        next(iter(read.graph(tfrkit.import_tf1(path).inputs)))
    assert caught.value.path == str(path.with_name("b.py"))
    assert place == "map" or "b.py, line 3: " in str(caught.value)


def test_contrib_names_its_replacement_outside_a_graph_too(project):
    code = "import tensorflow as tf\ndef turn(x):\n return tf.contrib.image.rotate(x, 1)"
    with pytest.raises(AttributeError, match="ImageProjectiveTransformV3"):
        tfrkit.import_tf1(project({"a.py": code})).turn(1)


@pytest.mark.parametrize(
    "name, code, said",
    [
        ("a.py", "print 'hello'", r"a\.py.*Python 2"),
        ("a.py", "import sys\nsys.exit(0)", r"a\.py, line 2: SystemExit.*__main__"),
        ("a.ipynb", "{}", r"path of a \.py file"),
    ],
)
def test_a_file_that_cannot_be_imported_says_why(project, name, code, said):
    with pytest.raises(tfrkit.Error, match=said):
        tfrkit.import_tf1(project({name: code}))
    with pytest.raises(tfrkit.Error, match=r"absent\.py: there is no such Python file"):
        tfrkit.import_tf1("absent.py")


def test_old_code_that_was_imported_plainly_is_told_the_way():
    with pytest.raises(tfrkit.Error, match=r"test_import\.py, line.*import_tf1.*compat\.v1"):
        next(iter(read.graph(lambda: tf.train.string_input_producer(["a"]))))
