"""Views of a batch: the pixels and labels on the axes, against NumPy."""

import numpy as np
import pytest
from drawing import captions, rendered, rows, words
from helpers import CASES, eight_ways, reference
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal

import tfrkit
from tfrkit import layouts, recipes, views
from tfrkit.layouts import Boxes, Layout, Mask, Raw, Scalar, Values

pytestmark = pytest.mark.filterwarnings("error")
HOSTILE = ["$x^$", "<b>", r"$\frac$", "_hidden"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def doubled(pictures):
    return pictures.repeat(2, axis=1).repeat(2, axis=2)


@pytest.mark.parametrize("view", [views.show, views.gallery])
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_every_layout_is_drawn_with_all_its_text_on_the_page(name, count, view):
    _, layout, batch = reference(name)
    figure = view({key: values[:count] for key, values in batch.items()}, layout)
    height, width, _ = rendered(figure).shape
    for ax in figure.axes:
        for text in [ax.yaxis.label, *ax.texts, *figure.texts]:
            box = text.get_window_extent()
            assert box.x0 >= 0 and box.x1 <= width and box.y0 >= 0 and box.y1 <= height, text


def test_the_screen_gets_the_very_pixels_the_right_way_up():
    pixels = np.random.default_rng(0).integers(0, 256, (1, 2, 4, 3), np.uint8)
    layout = Layout([Raw("image", (2, 4, 3), value_range=(-1, 1))])
    figure = views.show({"image": pixels / 127.5 - 1}, layout)
    screen, box = rendered(figure), figure.axes[0].images[0].get_window_extent()
    assert box.width == pytest.approx(2 * box.height)
    top, side = len(screen) - round(box.y1), round(box.height) // 2
    centres = screen[top + side // 2 :: side, round(box.x0) + side // 2 :: side][:2, :4]
    assert_allclose(centres, pixels[0], atol=1)


def test_a_composite_comes_with_its_background_and_their_difference():
    _, layout, batch = reference("composite")
    drawn = rows(views.show(batch, layout, count=2))
    one, other = ((batch[name][:2] + 1) / 2 for name in ("composite", "background"))
    assert list(drawn) == ["composite", "background", "difference"]
    assert_allclose(drawn["composite"], one, atol=1e-6)
    assert_allclose(drawn["background"], other, atol=1e-6)
    assert_allclose(drawn["difference"], np.abs(one - other).mean(-1), atol=1e-6)


@pytest.mark.parametrize("standardise", [False, True])
def test_triplets_are_drawn_apart_above_their_distances(standardise):
    patches = reference("triplets")[2]["image"]
    values = (patches - 0.487) / 0.189 if standardise else patches
    figure = views.show({"image": values}, layouts.triplets(standardise=standardise), count=2)
    drawn = rows(figure)
    assert list(drawn) == ["anchor", "match", "non-match"]
    assert_allclose(list(drawn.values()), np.moveaxis(patches[:2], -1, 0), atol=1e-6)
    for plane, bars in enumerate(figure.axes[-1].patches, start=1):
        distances = np.sqrt(((patches[..., 0] - patches[..., plane]) ** 2).mean((1, 2)))
        counts, edges, _ = bars.get_data()
        assert_array_equal(counts, np.histogram(distances, edges)[0])
        assert counts.sum() == len(patches)
    caption = f"Histogram: pixel distances within {len(patches)} triplets, including the 2 shown."
    assert figure.get_supxlabel() == caption


def test_pairs_are_marked_and_counted_by_their_label():
    patches = np.zeros((3, 4, 6, 2), np.float32)
    patches[1, ..., 1] = 0.55
    figure = views.show({"image": patches, "label": [1.0, 0.0, 1.0]}, layouts.patch_pairs())
    assert captions(figure.axes[0]) == ["match", "no match", "match"]
    assert_array_equal(rows(figure)["second"], patches[..., 1])
    (same, edges, _), (different, _, _) = (bars.get_data() for bars in figure.axes[-1].patches)
    assert same[0] == same.sum() == 2 and different.sum() == 1
    assert figure.get_supxlabel() == "Histogram: pixel distances within 3 pairs."
    assert edges[different.argmax()] < 0.55 < edges[different.argmax() + 1]


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_the_zoom_goes_where_plain_upscaling_errs(channels):
    low = np.full((1, 6, 9, channels), 0.25, np.float32)
    high = doubled(low)
    high[0, 9:, 15:] = 0.75
    figure = views.show(
        {"image": low, "label": high}, layouts.super_resolution(12, 18, 2, channels)
    )
    error, upscaled, target = figure.axes[-3:]
    assert_allclose(error.images[0].get_array(), high[0, ..., 0] - 0.25, atol=1e-6)
    assert captions(error) == [f"PSNR {10 * np.log10(1 / np.mean((high - 0.25) ** 2)):.1f} dB"]
    assert_allclose(upscaled.images[0].get_array(), 0.25, atol=1e-6)
    assert_array_equal(np.atleast_3d(target.images[0].get_array())[..., 0], high[0, 8:, 12:, 0])


def test_a_mask_tints_its_image_where_it_is_not_zero():
    image, mask = noise(1, 4, 6, 1), np.zeros((1, 2, 3, 1), np.int32)
    mask[0, 0, 0], mask[0, 1, 2] = 1, 2
    layout = Layout([Raw("image", (4, 6, 1)), Mask("mask", (2, 3, 1))])
    figure = views.show({"image": image, "mask": mask}, layout, class_names=["", *HOSTILE])
    over = np.asarray(figure.axes[2].images[0].get_array())
    assert_array_equal(np.ptp(over, axis=-1) > 0.1, doubled(mask)[0, ..., 0] != 0)
    assert_allclose(over[2:, :4, 0], image[0, 2:, :4, 0])
    legend = figure.axes[3].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == HOSTILE[:2]
    colours = np.asarray(figure.axes[1].images[0].get_array())[[0, 1], [0, 2]]
    assert_allclose([key.get_facecolor()[:3] for key in legend.legend_handles], colours)
    assert rendered(figure).size


def test_a_class_grid_has_a_row_a_name_and_a_count_for_each_class():
    images, labels = noise(7, 2, 3, 1), np.float32([3, 0, 3, 1, 3, 0, 2])
    batch = {"image": images, "label": labels}
    figure = views.show(batch, layouts.labelled(2, 3, 1), count=2, class_names=HOSTILE)
    drawn = rows(figure)
    assert list(drawn) == HOSTILE
    for label, name in enumerate(HOSTILE):
        assert_array_equal(drawn[name], images[labels == label][:2, ..., 0])
    assert [captions(ax) for ax in figure.axes] == [["2"], ["1"], ["1"], ["3"]]
    assert [ax.patches[0].get_width() for ax in figure.axes] == [80, 40, 40, 120]
    assert rendered(figure).size


@pytest.mark.parametrize(
    "labels, expected",
    [([0.5, np.nan], ["label 0.5", "label nan"]), (range(10**6, 10**6 + 30), ["label 1000000"])],
)
def test_labels_that_are_not_a_few_classes_become_captions(labels, expected):
    batch = {"image": noise(len(labels), 2, 3, 1), "label": np.float32(labels)}
    figure = views.show(batch, layouts.labelled(2, 3, 1), count=len(expected))
    assert captions(figure.axes[0]) == expected


def test_batches_bring_their_own_layout():
    first = next(iter(recipes.domains(height=8, width=12, batch_size=2, threads=1, shuffle=0)))
    drawn = rows(
        views.show(recipes.domains(height=8, width=12, batch_size=2, threads=1, shuffle=0))
    )
    assert list(drawn) == ["domain a", "domain b"]
    assert_allclose(drawn["domain b"], (first["b"] + 1) / 2, atol=1e-6)


def test_many_examples_wrap_and_keep_their_captions():
    batch = {"image": noise(11, 2, 3, 2), "label": np.arange(11.0)}
    first, _, second, last = views.gallery(batch, layouts.labelled(2, 3, 2), count=99).axes
    assert captions(first) + captions(second) == [f"label {i}" for i in range(11)]
    assert_array_equal([image.get_array() for image in last.images], batch["image"][8:, ..., 1])


def test_zoom_cuts_the_same_middle_from_both_pictures():
    low = noise(1, 5, 8, 3)
    batch, layout = {"image": low, "label": doubled(low)}, layouts.super_resolution(10, 16, 2)
    small, large = (ax.images[0].get_array() for ax in views.show(batch, layout, zoom=2).axes[:2])
    assert_array_equal(small, low[0, 1:4, 2:6])
    assert_array_equal(large, doubled(low)[0, 2:8, 4:12])


def test_what_cannot_be_drawn_is_said():
    values = np.full((1, 2, 2, 10), 0.5)
    values[0, 0, 0, :4] = 255, -3, np.nan, np.inf
    text = words(views.show({"x": values}, Layout([Raw("x", (2, 2, 10))])))
    assert "10% of values are not between 0 and 1" in text and "first 8 of 10 channels" in text


@pytest.mark.parametrize("view", [views.show, views.gallery, views.alignment, views.eight_ways])
def test_text_from_files_stays_text(view):
    layout = Layout([Raw("$a^$", (2, 2, 1)), Raw("日\x1b", (2, 2, 1)), Scalar("t", "string")])
    batch = {"$a^$": noise(2, 2, 2, 1), "日\x1b": noise(2, 2, 2, 1)}
    figure = view(batch | {"t": np.array([b"$x^$", b"<b>\xff"], object)}, layout, title="$y^$")
    assert rendered(figure).size and list(rows(figure))[:2] == ["$a^$", r"\u65e5\x1b"]
    assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())
    if view is not views.eight_ways:
        assert captions(figure.axes[0]) == ["t $x^$", r"t <b>\xff"]


def test_the_mean_of_each_batch():
    path, layout, batch = reference("composite")
    figure = views.batch_means(
        tfrkit.load(path, layout, reader="queue", threads=1, batch_size=2), count=2
    )
    means = batch["background"][:4].reshape(2, 2, *batch["background"].shape[1:]).mean(1)
    assert_allclose(rows(figure)["background"], (means + 1) / 2, atol=1e-6)
    assert captions(figure.axes[1]) == [f"batch {i}\nmean {means[i].mean():.3f}" for i in (0, 1)]


def test_the_eight_ways_are_numpys():
    low = noise(2, 2, 3, 3)
    batch = {"image": low, "label": doubled(low)}
    figure = views.eight_ways(batch, layouts.super_resolution(4, 6, 2), index=1)
    for name, pictures in rows(figure).items():
        for drawn, expected in zip(pictures, eight_ways(batch[name][1]), strict=True):
            assert_array_equal(drawn, expected)
    assert captions(figure.axes[0])[4:6] == ["flip, 0°", "flip, 90° *"]


def test_the_overlay_is_grey_only_where_a_pair_is_aligned():
    low = noise(2, 4, 6, 1)
    high = doubled(low)
    high[1] = high[1, :, ::-1]
    figure = views.alignment({"image": low, "label": high}, layouts.super_resolution(8, 12, 2, 1))
    aligned, mirrored = rows(figure)["overlay"]
    assert_allclose(aligned, low[0].repeat(3, -1), atol=1e-6)
    assert_allclose(mirrored, np.dstack([low[1], low[1, :, ::-1], low[1]]), atol=1e-6)
    apart = np.abs(low[1] - low[1, :, ::-1]).mean()
    assert captions(figure.axes[-1]) == ["diff 0.0%", f"diff {apart:.1%}"]


def test_compare_keeps_one_scale_for_all_rows():
    mixed = [np.full((2, 3, 1), 51), np.full((3, 2, 1), 255)]
    figure = views.compare({"$x^$": np.full((1, 2, 3, 3), 102), "b": mixed}, value_range=(0, 255))
    assert [x.mean() for row in rows(figure).values() for x in row] == pytest.approx([0.4, 0.2, 1])
    assert figure.axes[1].get_ylabel() == "b\nmixed sizes" and rendered(figure).size


BATCH, LAYOUT = {"image": noise(2, 2, 3, 1), "label": [0.0, 1.0]}, layouts.labelled(2, 3, 1)


@pytest.mark.parametrize(
    "call, said",
    [
        (lambda: views.show(BATCH, "mnist"), "layout must be a Layout"),
        (lambda: views.show([BATCH], LAYOUT), r"next\(iter"),
        (lambda: views.show({"image": noise(2, 3, 1)}, LAYOUT), "not a batch of images"),
        (lambda: views.show({"image": noise(0, 2, 3, 1)}, LAYOUT), "at least one image"),
        (lambda: views.show(BATCH | {"label": [1.0]}, LAYOUT), "differ in length"),
        (lambda: views.show(BATCH, Layout([Scalar("label")])), "no image"),
        (lambda: views.show(BATCH, LAYOUT, count=0), "count must be"),
        (lambda: views.show(BATCH, LAYOUT, zoom=0.5), "zoom must be"),
        (lambda: views.show(BATCH, LAYOUT, class_names="ab"), "class_names must be"),
        (lambda: views.alignment(BATCH, LAYOUT), "needs a pair"),
        (lambda: views.eight_ways(BATCH, LAYOUT, index=2), "below 2"),
        (lambda: views.batch_means([], LAYOUT), "at least one batch"),
        (lambda: views.compare([BATCH]), "takes a dict"),
    ],
)
def test_mistakes_are_named(call, said):
    with pytest.raises(tfrkit.Error, match=said):
        call()


def test_boxes_are_drawn_where_they_lie_with_their_names():
    layout = Layout(
        [Raw("image", (20, 40, 3)), Boxes("boxes", 2), Values("box_names", 2, "string")]
    )
    batch = {
        "image": np.zeros((1, 20, 40, 3)),
        "boxes": np.array([[[0.25, 0.5, 0.75, 0.625], [-1] * 4]]),
        "box_names": np.array([[b"$x^$", b"unused"]], object),
    }
    for zoom, expected in ((1, [0.25, 0.5, 0.5, 0.125]), (2, [0, 0.5, 1, 0.25])):
        figure = views.show(batch, layout, zoom=zoom)
        (ax,) = figure.axes
        (box,), (left, right, bottom, top) = ax.patches, ax.images[0].get_extent()
        found = np.array([box.get_y() - top, box.get_x() - left, box.get_height(), box.get_width()])
        np.testing.assert_allclose(found / ([bottom - top, right - left] * 2), expected)
        assert [text.get_text() for text in ax.texts if text.get_text()] == ["$x^$"]
        assert figure._repr_png_()


def test_floats_far_outside_their_range_are_stretched_and_said_to_be():
    values = np.arange(1000, 1012, dtype=np.float32).reshape(1, 3, 4, 1)
    figure = views.show({"band": values}, Layout([Raw("band", (3, 4, 1), dtype="float32")]))
    np.testing.assert_allclose(
        figure.axes[0].images[0].get_array().ravel(), np.arange(12) / 11, 1e-6
    )
    assert "Contrast is stretched" in figure.get_supxlabel()


def test_a_file_name_is_captioned_whole_without_its_key():
    layout = Layout([Raw("image", (8, 8, 3)), Scalar("file_name", "string")])
    names = np.array([b"test/0.jpg", b"holidays/2024/IMG_10.jpg"], object)
    figure = views.gallery({"image": noise(2, 8, 8, 3), "file_name": names}, layout)
    assert captions(figure.axes[0]) == ["test/0.jpg", "IMG_10.jpg"]
