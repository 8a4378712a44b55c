"""A learner's progress, their export, and a class's merge."""

import json
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from drawing import words
from helpers import ROOT

import tfrkit
from tfrkit import exercises
from tfrkit.bench import throughput
from tfrkit.exercises import history
from tfrkit.exercises.course.count_records import count_records
from tfrkit.exercises.course.find_damage import find_damage
from tfrkit.tools import cli

STORED = ROOT / "tests" / "stored"
OLD_EXPORT = STORED / "export_v1" / "tfrkit-6ec7.json"


def benchmark(**speeds):
    common = {"workload": "photos", "device": "CPU", "batch_size": 128}
    rows = [
        common | {"reader": reader, "repeat": n, "examples_per_s": speed * (1 + n)}
        for n in range(3)
        for reader, speed in speeds.items()
    ]
    return pd.DataFrame(rows)


def listed(capsys):
    assert cli.main(["exercises", "--json"]) == 0
    return {row["name"]: row for row in json.loads(capsys.readouterr().out)}


def test_a_pass_stays_and_running_a_stub_or_a_solved_notebook_changes_nothing(capsys):
    def cardinality(path):
        return tfrkit.tf.data.TFRecordDataset(path).cardinality()

    for answer in (cardinality, count_records, lambda path: 5, lambda path: None):
        exercises.check("count_records", answer)
    exercises.check("normalise", lambda pixels: pixels)
    exercises.check("find_damage", find_damage, save=False)
    exercises.hint("normalise")
    rows = listed(capsys)
    counting = rows["count_records"]
    assert (counting["status"], counting["attempts"]) == ("correct", 3)
    assert counting["mistakes"] == ["cardinality is unknown", "wrong count"]
    assert (rows["normalise"]["status"], rows["normalise"]["hints"]) == ("wrong", 1)
    assert rows["find_damage"]["status"] == "not attempted"
    assert exercises.progress().loc["normalise", "status"] == "wrong"


def test_two_processes_at_once_lose_nothing_and_need_no_tensorflow(capsys):
    program = (
        "import sys; from tfrkit.exercises import history, hint\n"
        "assert not any(history.note('brighten', 'wrong', sys.argv[1]) for _ in range(50))\n"
        "hint('brighten'); assert 'tensorflow' not in sys.modules"
    )
    both = [subprocess.Popen([sys.executable, "-c", program, name]) for name in "ab"]
    assert [process.wait(60) for process in both] == [0, 0]
    row = listed(capsys)["brighten"]
    assert row["attempts"] == 100 and sorted(row["mistakes"]) == ["a", "b"]


@pytest.mark.parametrize(
    "text, cure",
    [("{", "Delete it"), ("[" * 100_000, "Delete it"), ('{"format_version": 99}', "Upgrade")],
    ids=["cut short", "nested too deeply", "newer"],
)
def test_a_spoilt_or_newer_entry_is_refused_by_name(text, cure, progress_folder, tmp_path):
    history.note("brighten", "correct")
    (progress_folder / "1.json").write_text(text)
    results = benchmark(tf_data=1)
    for count in (exercises.progress, lambda: exercises.export("One", results, folder=tmp_path)):
        with pytest.raises(tfrkit.Error, match=rf"1\.json: .* {cure}"):
            count()
    (progress_folder / "1.json").unlink()
    assert exercises.progress().loc["brighten", "status"] == "correct"


def test_other_files_beside_the_progress_are_no_entries(progress_folder):
    history.note("brighten", "correct")
    exercises.export("One", benchmark(tf_data=1), folder=progress_folder)
    (progress_folder / "._1.json").write_bytes(b"\0\5\26\7")  # As macOS leaves on a USB stick.
    assert exercises.progress().loc["brighten", "attempts"] == 1


def test_a_check_works_where_progress_cannot_be_saved_and_says_so(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFRKIT_PROGRESS", str(tmp_path / "file" / "progress"))
    outcome = exercises.check("count_records", count_records)
    assert outcome and "not saved" in outcome.message


@pytest.fixture
def learner(tmp_path, monkeypatch):
    def export(name, results, laptop=None, **events):
        monkeypatch.setenv("TFRKIT_PROGRESS", str(tmp_path / "laptops" / (laptop or name)))
        for exercise, event in events.items():
            history.note(exercise, event, "two coins" * (event == "wrong"))
        return exercises.export(name, results, folder=tmp_path / "class")

    return export


def test_two_names_from_one_laptop_get_a_note(learner, tmp_path):
    for name in ("Ann", "Anne"):
        learner(name, benchmark(tf_data=1, batch_first=2), laptop="one")
    (note,) = exercises.merge(tmp_path / "class").notes
    assert "are from one laptop" in note


def test_a_class_is_compared_within_each_laptop(learner, tmp_path):
    learner("One", benchmark(tf_data=100, batch_first=400), flip_pair="correct", brighten="correct")
    learner(
        "Two", benchmark(tf_data=9000, batch_first=18000), flip_pair="wrong", brighten="correct"
    )
    learner("Two", benchmark(tf_data=1, batch_first=8), laptop="another")
    group = exercises.merge(tmp_path / "class")
    assert group.notes == [] and len(set(group.learners)) == 3
    assert sorted(group.speed_ups["speed_up"]) == pytest.approx([2, 4, 8])
    rates = group.pass_rates.set_index("name")
    assert rates["pass_rate"][["flip_pair", "brighten", "evaluate"]].tolist() == [1 / 3, 2 / 3, 0]
    figures = group.figures()
    (dots,) = [x for x in figures["speed_ups"].axes[0].collections if len(x.get_offsets()) == 3]
    assert sorted(dots.get_offsets()[:, 0]) == pytest.approx([2, 4, 8])
    bars = [bar.get_width() for bar in figures["pass_rates"].axes[0].patches[: len(rates)]]
    assert bars == rates["pass_rate"].tolist() and "two coins (1)" in words(figures["pass_rates"])


def test_duplicates_and_unreadable_files_are_named_and_the_merge_goes_on(learner, tmp_path, capsys):
    results, folder = benchmark(tf_data=1, indexed=9), tmp_path / "class"
    early = learner("One", results, brighten="wrong")
    before = early.read_bytes()
    nameless = learner("", results, laptop="One")
    late = learner("One", results, brighten="correct")
    assert early.read_bytes() == before and len({early, late, nameless}) == 3
    odd = learner("<b>$x^$\x1b[2J/../", benchmark(queue=1, indexed=2), laptop="odd")
    shutil.copy(late, folder / f"{late.stem} (1).json")
    content = json.loads(before)
    spoilt = {"cut.json": before[:200].decode(), "notes.txt": "hello", "list.json": "[]"}
    spoilt["new.json"] = json.dumps(content | {"format_version": 2})
    spoilt["odd.json"] = json.dumps(content | {"progress": [7]})
    for name, text in spoilt.items():
        (folder / name).write_text(text)
    assert cli.main(["merge", str(folder), "--out", str(tmp_path / "plots")]) == 0
    said, group = capsys.readouterr().out, exercises.merge(folder)
    assert "notes.txt: it is not an export of tfrkit" in said
    shutil.copytree(tmp_path / "plots", folder / "plots")
    assert exercises.merge(folder).notes == group.notes
    for name in (*spoilt, early.name, nameless.name, f"{late.stem} (1).json"):
        assert f"Left out {name}: " in said
    assert f"{odd.name}: its progress counts" in said and "Upgrade" in said
    assert "\x1b" not in said and "<b>" not in group._repr_html_() and len(group.learners) == 2
    assert group.pass_rates.set_index("name").loc["brighten", "correct"] == 1
    assert {path.name for path in (tmp_path / "plots").iterdir()} == {
        "pass_rates.png",
        "speed_ups.png",
    }


def test_nothing_to_merge_and_nothing_to_export_are_explained(tmp_path):
    with pytest.raises(tfrkit.Error, match="tfrkit export"):
        exercises.merge(tmp_path)
    with pytest.raises(tfrkit.Error, match="name must be text"):
        exercises.export(benchmark(tf_data=1))
    with pytest.raises(tfrkit.Error, match="must be a table from"):
        exercises.export("One", pd.DataFrame({"a": [1]}), folder=tmp_path)


def test_the_command_runs_a_benchmark_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["export", "One"]) == 0
    assert set(exercises.merge(".").speed_ups["reader"]) == {"queue", "batch_first", "indexed"}


@pytest.mark.parametrize("finished", [0, 1, 5])
@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_export_that_is_stopped_writes_nothing(
    finished, number, status, tmp_path, monkeypatch, capsys
):
    time_run, runs = throughput.time_run, []

    def run_or_stop(*arguments):
        if len(runs) == finished:
            signal.raise_signal(number)
        runs.append(time_run(*arguments))
        return runs[-1]

    monkeypatch.setattr(throughput, "time_run", run_or_stop)
    monkeypatch.chdir(tmp_path)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job has none.
    try:
        assert cli.main(["export", "One"]) == status
    finally:
        signal.signal(signal.SIGINT, before)
    assert list(tmp_path.iterdir()) == [] and "kept" not in capsys.readouterr().err


def test_an_interrupted_benchmark_is_not_exported(tmp_path):
    results = benchmark(tf_data=1, indexed=2)
    with pytest.raises(tfrkit.Error, match=r"interrupted\. Run it again"):
        exercises.export("One", results.assign(interrupted=True), folder=tmp_path)
    path = exercises.export("One", results.assign(interrupted=False), folder=tmp_path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_later_export_without_a_name_counts_under_the_earlier_name(learner, tmp_path):
    learner("One", benchmark(tf_data=1), brighten="wrong")
    learner("", benchmark(tf_data=1), laptop="One", brighten="correct")
    group = exercises.merge(tmp_path / "class")
    assert group.learners == ["One"]
    assert group.pass_rates.set_index("name").loc["brighten", "correct"] == 1


def test_stored_progress_and_exports_of_version_1_open(monkeypatch):
    monkeypatch.setenv("TFRKIT_PROGRESS", str(STORED / "progress_v1"))
    row = exercises.progress().loc["count_records"]
    assert row[["status", "attempts", "hints", "saw_solution"]].tolist() == ["correct", 2, 1, True]
    group = exercises.merge(STORED / "export_v1")
    assert group.pass_rates["correct"].sum() == 1 and len(group.speed_ups) == 3 and not group.notes


@pytest.mark.parametrize(
    "value", [10**400, float("inf"), -1, "fast", None, [[1]], {"a": 1}], ids=range(7)
)
def test_an_export_with_any_odd_value_never_stops_the_merge(value, tmp_path):
    (sound,) = (STORED / "export_v1").iterdir()
    shutil.copy(sound, tmp_path)
    for field in json.loads(sound.read_bytes())["results"][0]:
        content = json.loads(sound.read_bytes()) | {"name": field, "laptop": field}
        content["results"][0][field] = value
        (tmp_path / f"{field}.json").write_text(json.dumps(content))
    group = exercises.merge(tmp_path)
    assert any("examples_per_s.json" in note for note in group.notes)
    assert "examples_per_s" not in set(group.speed_ups["learner"])
    assert group.figures()["speed_ups"]._repr_png_()


def test_old_progress_is_listed_under_the_lessons_of_today(monkeypatch):
    monkeypatch.setenv("TFRKIT_PROGRESS", str(STORED / "progress_v1"))
    table = exercises.progress(lesson=2)
    assert list(table.index) == ["count_records", "write_examples", "parse_record", "find_damage"]
    assert table["status"].tolist() == ["correct"] + ["not attempted"] * 3
    released = json.loads(OLD_EXPORT.read_text())["progress"][0]
    assert ["name", *table.columns] == list(released)
    assert table.equals(exercises.progress().loc[table.index])


@pytest.mark.parametrize("lesson", [0, 10, "2", True, 2.5])
def test_progress_in_a_lesson_without_exercises_is_explained(lesson):
    with pytest.raises(tfrkit.Error, match="from 1 to 9"):
        exercises.progress(lesson)


def test_an_old_export_counts_only_for_the_exercises_that_it_had(learner, tmp_path):
    results = benchmark(tf_data=1, batch_first=2)
    learner("One", results, capstone="correct", count_records="wrong")
    learner("Two", results, capstone="wrong")
    shutil.copy(OLD_EXPORT, tmp_path / "class")
    group = exercises.merge(tmp_path / "class")
    rates = group.pass_rates.set_index("name")
    old_names = {row["name"] for row in json.loads(OLD_EXPORT.read_text())["progress"]}
    assert set(rates.index[rates["learners"] == 3]) == old_names and not group.notes
    columns = ["lesson", "correct", "wrong", "learners", "pass_rate"]
    assert rates.loc["count_records", columns].tolist() == [2, 1, 1, 3, 1 / 3]
    assert rates.loc["capstone", columns].tolist() == [9, 1, 1, 2, 1 / 2]
    figure = group.figures()["pass_rates"]
    assert "50% of 2" in words(figure) and "earlier tfrkit" in words(figure)
    orange_bars = figure.axes[0].patches[len(rates) :]
    assert orange_bars[rates.index.get_loc("capstone")].get_width() == 0.5


def test_the_plot_tells_an_exercise_that_nobody_tried_from_one_that_nobody_passed(
    learner, tmp_path
):
    learner("One", benchmark(tf_data=1), capstone="wrong", brighten="correct")
    group = exercises.merge(tmp_path / "class")
    texts = group.figures()["pass_rates"].axes[0].texts
    labels = dict(zip(group.pass_rates["name"], (x.get_text() for x in texts), strict=True))
    assert labels.pop("capstone").startswith("0%") and labels.pop("brighten") == "100%"
    assert set(labels.values()) == {"not tried"}


def test_an_exercise_that_no_export_has_gets_no_pass_rate():
    group = exercises.merge(OLD_EXPORT.parent)
    newer = len(group.pass_rates) - len(json.loads(OLD_EXPORT.read_text())["progress"])
    assert group.pass_rates["pass_rate"].isna().sum() == newer > 0
    assert words(group.figures()["pass_rates"]).count("in no export") == newer
    assert "<img" in group._repr_html_()


@pytest.mark.parametrize(
    "exercise, stored, commonest",
    [
        ("crop_pair", [["two draws"], ["two coins"], ["not a crop"]], ("two coins", 2)),
        ("crop_pair", [["two draws", "two coins"], ["two draws"]], ("two coins", 2)),
        ("mix_digits", [["not a data set"], ["wrong kind of result"]], ("wrong kind of result", 2)),
        # One old name has become two. They are kept apart unless somebody has the old one.
        ("parse_pair", [["wrong range"], ["not scaled"], ["scaled twice"]], ("wrong range", 3)),
        ("parse_pair", [["not scaled"], ["not scaled"], ["scaled twice"]], ("not scaled", 2)),
        (
            "keep_ahead",
            [["prefetch misplaced"], ["prefetch before map"], ["no prefetch"]],
            ("too little read ahead", 2),
        ),
    ],
)
def test_old_and_new_names_of_a_mistake_are_counted_together(exercise, stored, commonest, tmp_path):
    for laptop, mistakes in enumerate(stored):
        content = json.loads(OLD_EXPORT.read_text()) | {"laptop": str(laptop)}
        (row,) = [row for row in content["progress"] if row["name"] == exercise]
        row.update(status="wrong", mistakes=mistakes)
        (tmp_path / f"{laptop}.json").write_text(json.dumps(content))
    rates = exercises.merge(tmp_path).pass_rates.set_index("name")
    assert tuple(rates.loc[exercise, ["commonest_mistake", "made_by"]]) == commonest
