import base64
import gc
import threading
import weakref

import numpy as np
import pytest
from drawing import captions, rows, words
from helpers import TINY, composite_record, noise, numbered, reference, way, write_records
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import tfrkit
from tfrkit import layouts, samples, views, widgets
from tfrkit._load.loader import record_store
from tfrkit.bench import throughput
from tfrkit.layouts import Layout, Raw, Scalar
from tfrkit.tools import cli
from tfrkit.widgets import benchmark_panel
from tfrkit.widgets import panel as panels


def move(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value
    return panel.figure


def stamps(figure):
    return [round(float(picture.mean()) * 255) for picture in rows(figure)["image"]]


@pytest.fixture
def shown(monkeypatch):
    """All that a displayed panel sends to the notebook after its first picture."""
    sent = []

    class Handle:
        update = sent.append

    monkeypatch.setattr(panels, "display", lambda _, display_id=False: Handle())
    return sent


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_browser_pages_and_filters_across_shards(compression, tmp_path):
    records = [record | {"label": i % 3} for i, record in enumerate(numbered(30))]
    paths = [write_records(tmp_path / f"{i}", records[i : i + 15], compression) for i in (0, 15)]
    browser = widgets.record_browser(paths, TINY, class_names=["<b>", "$x^$"])
    assert browser.controls["only"].options[1:] == (
        ("<b> (10)", 0),
        ("$x^$ (10)", 1),
        ("2 (10)", 2),
    )
    assert stamps(move(browser, position=12)) == [12, 13, 14, 15, 16, 17]
    assert stamps(move(browser, position=29)) == [29]
    assert stamps(move(browser, only=1)) == [1, 4, 7, 10, 13, 16]
    assert captions(move(browser, position=8).axes[0]) == ["#25\n$x^$", "#28\n$x^$"]
    assert browser.controls["position"].max == 9


def test_previous_and_next_move_by_a_page_and_stop_at_the_ends(tmp_path):
    records = [record | {"label": i % 3} for i, record in enumerate(numbered(13))]
    browser = widgets.record_browser(write_records(tmp_path / "a", records), TINY)
    previous, following = browser.previous_button, browser.next_button
    assert previous.disabled and not following.disabled
    following.click()
    assert stamps(browser.figure) == [6, 7, 8, 9, 10, 11] and not previous.disabled
    following.click()
    assert stamps(browser.figure) == [12] and following.disabled
    move(browser, position=2)
    previous.click()
    assert stamps(browser.figure) == [0, 1, 2, 3, 4, 5]
    move(browser, only=1)
    following.click()
    assert stamps(browser.figure) == [1, 4, 7, 10] and previous.disabled and following.disabled


def test_the_browsers_histogram_says_how_many_records_it_counts():
    browser = widgets.record_browser(sample="triplets")
    for position, said in ((0, "32 triplets, including the 6 shown."), (125, "3 triplets.")):
        figure = move(browser, position=position)
        assert figure.get_supxlabel().endswith(f"within {said}")
        assert figure.axes[-1].patches[0].get_data().values.sum() == int(said.split()[0])


def test_the_browser_filters_by_text_and_takes_mixed_sizes(tmp_path):
    sizes = [(2, 4), (4, 2), (3, 3)]
    records = [
        composite_record(*s) | {"kind": k} for s, k in zip(sizes, [b"a\0", b"a", b"a"], strict=True)
    ]
    layout = Layout([*layouts.composite().features, Scalar("kind", "string")])
    browser = widgets.record_browser(write_records(tmp_path / "a", records), layout)
    assert [x.shape[:2] for x in rows(browser.figure)["composite"]] == sizes
    assert [x.shape[:2] for x in rows(move(browser, only=b"a"))["composite"]] == sizes[1:]


def test_each_change_of_data_set_is_one_redraw(shown):
    browser = widgets.record_browser(sample="mnist")
    browser._ipython_display_()
    move(browser, only=7.0, position=399, zoom=2)
    assert rows(browser.figure)["image"][0].shape == (14, 14)
    for count, name in enumerate(samples.NAMES, start=4):
        assert name in move(browser, data_set=name).get_suptitle()
        assert len(shown) == count and shown[-1].data.startswith(b"\x89PNG")
        assert (browser.controls["only"].value, browser.controls["position"].value) == (None, 0)


def test_a_bad_record_is_named_in_place_of_the_picture(tmp_path, shown):
    path = write_records(tmp_path / "a", [*numbered(9), {"image": b"short", "label": 0.0}], "GZIP")
    browser = widgets.record_browser(path, TINY)
    browser._ipython_display_()
    move(browser, position=5)
    assert "record 9" in shown[-1].data and "5 bytes" in shown[-1].data
    assert stamps(move(browser, position=1))[0] == 1


def test_a_file_that_changed_is_never_shown_stale(tmp_path, shown):
    browser = widgets.record_browser(write_records(tmp_path / "a", numbered(9)), TINY)
    browser._ipython_display_()
    write_records(tmp_path / "a", numbered(3))
    assert move(browser, position=1) is None and "changed" in shown[-1].data


def test_a_browser_that_holds_only_part_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(record_store, "MOST_BYTES", 1000)
    browser = widgets.record_browser(write_records(tmp_path / "a", numbered(99), "GZIP"), TINY)
    assert f"the first {browser.controls['position'].max + 1} records" in words(browser.figure)


def test_the_explorer_moves_both_pictures_alike():
    path, layout, batch = reference("superres")
    explorer = widgets.augmentation_explorer(path, layout)

    def ways(**values):
        figure = move(explorer, **values)
        found = [
            [
                way(np.round(x * 255), np.round(y * 255))
                for x, y in zip(batch[name], pictures, strict=False)
            ]
            for name, pictures in rows(figure).items()
            if name != "overlay"
        ]
        assert found[0] == found[1]
        return found[0]

    assert ways(seed=1) != ways(seed=2)
    assert set(ways(turn=False)) == {0, 4}
    assert set(ways(flip=False)) == {0}
    assert len(set(ways(turn=True))) > 1 and max(ways()) < 4
    cropped = rows(move(explorer, crop=0.5))
    assert (cropped["image"][0].shape, cropped["label"][0].shape) == ((8, 8, 3), (16, 16, 3))


@pytest.mark.parametrize("as_planes", [False, True])
def test_misalign_gives_each_side_its_own_random_choice(as_planes, tmp_path):
    images = noise(6, 8, 8, 1)
    if as_planes:
        layout = Layout([Raw("image", (8, 8, 2), planes=("a", "b"))])
        records = [{"image": np.concatenate([x, x], axis=-1)} for x in images]
    else:
        layout = Layout([Raw("a", (8, 8, 1)), Raw("b", (8, 8, 1))])
        records = [{"a": x, "b": x} for x in images]
    tfrkit.write(tmp_path / "a", layout, records)
    explorer = widgets.augmentation_explorer(tmp_path / "a", layout)

    def misaligned(**values):
        drawn = rows(move(explorer, **values))
        differ = [not np.array_equal(a, b) for a, b in zip(drawn["a"], drawn["b"], strict=True)]
        assert differ == [bool(np.ptp(x, axis=-1).any()) for x in drawn["overlay"]]
        return sum(differ)

    assert misaligned() == 0
    assert misaligned(misalign=True) >= 5  # One pair in eight agrees by chance.
    assert misaligned(flip=False, turn=False) == 0
    assert misaligned(crop=0.5) >= 5


def test_the_explorers_captions_stay_whole_above_the_small_images_of_triplets(tmp_path):
    layout = Layout([Raw("image", (8, 8, 3), planes=("a", "b", "c"))])
    image = np.broadcast_to(np.uint8([0, 255, 0]), (8, 8, 3))
    tfrkit.write(tmp_path / "a", layout, [{"image": image}] * 6)
    figure = move(widgets.augmentation_explorer(tmp_path / "a", layout), seed=1)
    assert captions(figure.axes[-1]) == ["diff 100.0%"] * 6


def test_the_explorer_takes_one_image_and_mixed_sizes(tmp_path):
    one = widgets.augmentation_explorer(write_records(tmp_path / "a", numbered(1, 9)), TINY)
    assert stamps(move(one, crop=0.25)) == [9] and one.controls["misalign"].disabled
    path = write_records(tmp_path / "b", [composite_record(4, 8), composite_record(6, 2)])
    mixed = rows(move(widgets.augmentation_explorer(path), crop=0.5))
    assert [x.shape[:2] for x in mixed["background"]] == [(2, 4), (3, 1)]


def test_the_shuffle_explorer_shows_what_each_control_does():
    explorer = widgets.shuffle_explorer()

    def order(**values):
        dots = move(explorer, **values).axes[1].lines[0].get_xydata().astype(int)
        return dots[dots[:, 0].argsort(), 1]

    assert_array_equal(order(buffer=1), np.tile(np.arange(4000), 2))
    assert sorted(order(shards=4)[:4]) == [0, 1000, 2000, 3000]
    clean = order(shards=1, buffer=1000)
    assert len(set(clean[:4000])) == 4000 and (clean[:4000] - np.arange(4000)).max() == 999
    assert explorer.figure.axes[2].patches[1].get_width() == 1000 * 28 * 28 * 4
    blended = order(order="repeat, then shuffle")
    assert len(set(blended[:4000])) < 3800 and set(np.bincount(blended)) == {2}


def test_50_redraws_leave_no_figure_and_no_thread(shown):
    moves = [
        (widgets.record_browser(sample="mnist"), "position", range(1, 21)),
        (widgets.augmentation_explorer(), "seed", range(1, 16)),
        (widgets.shuffle_explorer(), "shards", [2, 4, 1] * 5),
    ]
    threads, figures = set(threading.enumerate()), []
    for panel, control, values in moves:
        panel._ipython_display_()
        figures += [weakref.ref(move(panel, **{control: value})) for value in values]
    gc.collect()
    assert len(shown) == 50 and set(threading.enumerate()) <= threads
    assert [figure() for figure in figures if figure()] == [panel.figure for panel, _, _ in moves]


def test_the_race_waits_for_its_button(shown):
    race = widgets.race()
    race._ipython_display_()
    move(race, sample="photos", readers=["indexed", "queue"], batch_size=8, threads=1)
    assert not shown
    race.button.click()
    columns = ["workload", "batch_size", "threads"]
    assert race.results[columns].drop_duplicates().to_numpy().tolist() == [["photos", 8, "1"]]
    assert set(race.results["reader"]) == {"indexed", "queue"} and len(shown) == 1
    move(race, readers=[])
    race.button.click()
    assert "Select at least one reader" in shown[-1].data and not race.button.disabled


@pytest.fixture
def file(tmp_path):
    return write_records(tmp_path / "numbers", numbered(50))


def test_a_benchmark_shows_its_progress_runs_once_and_can_be_stopped(file, shown):
    race = widgets.race(file, TINY)
    race._ipython_display_()
    seen = []

    def click_again_then_stop(change):
        seen.append(change["new"])
        race.button.click()
        if change["new"] >= 0.5:
            race.stop_button.click()

    race.progress.observe(click_again_then_stop, "value")
    race.button.click()
    runs = len(race.results)  # Half of them, on however many devices.
    assert [x for x in seen if x] == pytest.approx(np.arange(1, runs + 1) / (2 * runs))
    assert runs >= 3 and race.results["interrupted"].all() and len(shown) == 1
    assert race.stop_button.disabled and not race.button.disabled


def test_the_race_feeds_an_emulated_accelerator(file, shown, monkeypatch):
    monkeypatch.setattr(benchmark_panel, "USUAL_SPEEDS", [50_000])
    race = widgets.race(file, TINY)
    assert race.controls["readers"].options == ("queue", "tf_data", "batch_first", "indexed")
    move(race, accelerator=True, readers=["indexed"])
    race.button.click()
    assert set(race.results["device"]) == {"emulated 50000/s"}
    assert "emulated accelerator" in race.figure.get_suptitle()


@pytest.mark.parametrize("stop", ["the button", "the cell runs again"])
def test_a_benchmark_stops_in_the_middle_of_a_run(stop, file, shown, monkeypatch):
    race = widgets.race(file, TINY)
    race._ipython_display_()
    monkeypatch.setattr(benchmark_panel, "in_notebook", lambda: True)
    race.controls["seconds"].options = [200]
    started, time_run = threading.Event(), throughput.time_run
    monkeypatch.setattr(throughput, "time_run", lambda *x: started.set() or time_run(*x))
    race.button.click()
    assert started.wait(60)
    if stop == "the button":
        race.stop_button.click()
        race._thread.join(60)
    else:
        widgets.race(file, TINY)
    assert not race._thread.is_alive() and race.button.description == "Run"
    assert [output.data.split()[0] for output in shown] == ["Running.", "Stopping.", "Stopped"]


def test_a_page_that_reloads_gets_the_image_that_fits_the_controls(shown, monkeypatch):
    browser = widgets.record_browser(sample="mnist")
    browser._ipython_display_()
    move(browser, position=12)
    assert browser._stand_in.get_state()["value"] == ""
    monkeypatch.setattr(panels, "_connection", object)
    assert base64.b64encode(shown[-1].data).decode() in browser._stand_in.get_state()["value"]


def test_the_browser_says_which_sizes_are_not_the_stored_ones():
    for sample, label in (("domain_a", "image\nresized to\n256×256"), ("mnist", "image\n28×28")):
        assert widgets.record_browser(sample=sample).figure.axes[0].get_ylabel() == label


@pytest.mark.parametrize(
    "call, said",
    [
        (lambda: widgets.record_browser(sample="minst"), 'Did you mean "mnist"'),
        (lambda: widgets.record_browser("x", sample="mnist"), "not both"),
        (lambda: widgets.record_browser(layout=TINY), "describe a source"),
        (lambda: widgets.record_browser(samples.path("mnist"), TINY), "size is wrong"),
        (lambda: widgets.augmentation_explorer(layout=TINY), "describes a source"),
    ],
)
def test_mistakes_are_named(call, said):
    with pytest.raises(tfrkit.Error, match=said):
        call()


@pytest.mark.parametrize("name", samples.NAMES)
def test_show_draws_each_sample_with_no_layout_given(name, tmp_path):
    out = tmp_path / "new" / "a.png"
    assert cli.main(["show", str(samples.path(name)), "-o", str(out), "--count", "2"]) == 0
    with Image.open(out) as picture:
        assert picture.format == "PNG" and np.asarray(picture.convert("L")).std() > 30


def test_show_writes_what_the_view_draws(tmp_path):
    path, layout, batch = reference("superres")
    words = ["show", str(path), "--layout", "super_resolution(32, 32, 2)", "--count", "2"]
    assert cli.main([*words, "-o", str(tmp_path / "a.png")]) == 0
    title = "superres.tfrecords: from the first 2 records"
    views.show(batch, layout, count=2, title=title).savefig(tmp_path / "b.png")
    a, b = (np.asarray(Image.open(tmp_path / name), int) for name in ("a.png", "b.png"))
    assert_allclose(a, b, atol=4)


def test_show_names_a_picture_that_cannot_be_decoded(tmp_path, capsys):
    jpeg = tfrkit._records.shards.open_shards(samples.path("domain_a"))[0].first_record()
    jpeg = jpeg["image/encoded_image"].values[0]
    path = write_records(tmp_path / "a", [{"image/encoded_image": x} for x in (jpeg, jpeg[:900])])
    assert cli.main(["show", str(path), "-o", str(tmp_path / "a.png")]) == 1
    assert 'record 1: "image/encoded_image": the image cannot be' in capsys.readouterr().err
    assert not (tmp_path / "a.png").exists()


def test_show_never_replaces_its_source(tmp_path, capsys):
    path = tmp_path / "a.png"
    tfrkit.write(
        path, Layout([Raw("image", (64, 64, 3))]), [{"image": np.zeros((64, 64, 3), "u1")}]
    )
    before = path.read_bytes()
    assert cli.main(["show", str(path), "-o", str(path)]) == 1
    assert "would replace" in capsys.readouterr().err and path.read_bytes() == before


@pytest.mark.parametrize("words", [["-o", "a.txt"], ["-o", "a.png", "--count", "0"], []])
def test_bad_usage_of_show_exits_with_2(words):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["show", "x", *words])
