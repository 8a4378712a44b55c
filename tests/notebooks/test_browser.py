"""The widgets and an exercise in real JupyterLab, in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import nbformat
import pytest
from helpers import jupyterlab

from tfrkit import exercises
from tfrkit._util.environment import widgets_fit_jupyterlab
from tfrkit.tools.workshop.lessons import lesson

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
BROWSER = os.environ.get("TFRKIT_BROWSER") or next(filter(None, map(shutil.which, NAMES)), None)
CALLS = [
    "record_browser(sample='mnist')",
    "augmentation_explorer()",
    "shuffle_explorer()",
    "race()",
]

TALL_SCREEN = {"width": 1280, "height": 4200}  # Every cell is drawn at once.

# Counts the frames in which a cell's image is missing or has no height.
WATCH_FOR_BLANKS = """cell => {
    window.blanks ??= 0;
    const look = () => {
        if (!cell.querySelector('img')?.clientHeight) window.blanks++;
        requestAnimationFrame(look);
    };
    look();
}"""

pytestmark = pytest.mark.skipif(
    not BROWSER, reason="no browser: install Chromium or Chrome, or name one in TFRKIT_BROWSER"
)


@contextmanager
def opened(cells, tmp_path):
    """A page of JupyterLab with these cells in a notebook, all of them set running."""
    from playwright.sync_api import expect, sync_playwright

    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    path = tmp_path / "notebook.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)
    expect.set_options(timeout=60_000)

    with (
        jupyterlab(tmp_path, ".", "--LabApp.expose_app_in_browser=True") as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(viewport=TALL_SCREEN)
        page.set_default_timeout(90_000)
        page.goto(f"{address}/lab/tree/{path.name}?token=t")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
        yield page


def test_an_exercise_is_answered_wrongly_and_then_rightly(tmp_path):
    from playwright.sync_api import expect

    cells = [nbformat.v4.new_code_cell("from tfrkit import exercises, tf")]
    for part in ("answer", "check"):
        cells.append(nbformat.v4.new_code_cell(metadata={"tags": [f"{part}:normalise"]}))
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "marked.ipynb")
    with opened(lesson(tmp_path / "marked.ipynb").cells, tmp_path) as page:
        answer, check = page.locator(".jp-CodeCell").nth(1), page.locator(".jp-CodeCell").nth(2)
        expect(check).to_contain_text("Not attempted")
        for convert, verdict in (
            ("image.convert_image_dtype", "Wrong: scaled twice"),
            ("cast", "Correct"),
        ):
            source = f"def normalise(pixels): return tf.{convert}(pixels, tf.float32) / 127.5 - 1"
            answer.locator(".cm-content").fill(source)
            for cell in (answer, check):
                cell.locator(".cm-content").press("Control+Enter")
            expect(check.locator(".jp-OutputArea")).to_contain_text(verdict)
            expect(check.get_by_text("-0.99843")).to_have_count(int(verdict != "Correct"))
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
    # That kernel is gone.
    row = exercises.progress().loc["normalise"]
    assert row[["status", "attempts", "mistakes"]].tolist() == ["correct", 2, "scaled twice"]


@contextmanager
def small_screen(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.wait_for_function("document.querySelector('.jp-NotebookPanel').clientHeight < 720")
    yield
    page.set_viewport_size(TALL_SCREEN)


def assert_fits(page, cell):
    """The controls and the image are on the screen together, beside the file browser."""
    from playwright.sync_api import expect

    expect(page.locator("#filebrowser")).to_be_visible()
    cell.evaluate("cell => cell.scrollIntoView()")
    expect(cell.locator("img:visible")).to_be_in_viewport()
    needed = cell.locator(".jp-OutputArea").bounding_box()
    room = page.locator(".jp-NotebookPanel-notebook").bounding_box()
    assert needed["height"] <= room["height"] and needed["width"] <= room["width"]


def stop_a_benchmark_midway(cell):
    from playwright.sync_api import expect

    before = cell.locator("img").get_attribute("src")
    for slider in cell.locator(".noUi-handle").all()[2:]:  # The most repeats and seconds.
        slider.press("End")
    run = cell.get_by_role("button", name="Run", exact=True)
    run.dblclick()
    expect(cell).to_contain_text("The plot appears here")
    expect(cell.locator(".progress-bar")).not_to_have_css("width", "0px")
    cell.get_by_role("button", name="Stop").click()
    expect(run).to_be_enabled(timeout=15_000)  # The whole of it would take 23 s.
    expect(cell.locator("img")).not_to_have_attribute("src", before)


@pytest.mark.skipif(not widgets_fit_jupyterlab(), reason="JupyterLab cannot draw ipywidgets 7")
def test_moving_a_control_changes_the_image_and_the_image_is_saved(tmp_path):
    from playwright.sync_api import expect

    cells = [nbformat.v4.new_code_cell(f"import tfrkit\ntfrkit.widgets.{call}") for call in CALLS]
    timed = "tfrkit.bench.benchmark_samples(['mnist'], readers=['indexed'], repeats=2, seconds=0.2)"
    cells.append(nbformat.v4.new_code_cell(f"{timed}\nprint('Meas' + 'ured')"))
    with opened(cells, tmp_path) as page:
        expect(page.locator(".jp-Cell img")).to_have_count(len(CALLS))
        expect(page.locator(".jp-CodeCell").nth(len(CALLS))).to_contain_text("Measured")
        cells = page.locator(".jp-CodeCell").all()[: len(CALLS)]

        def change(cell, move):
            image = cell.locator("img")
            before = image.get_attribute("src")
            move()
            expect(image).not_to_have_attribute("src", before)

        stop_a_benchmark_midway(cells[3])
        for cell in cells[:3]:
            cell.evaluate(WATCH_FOR_BLANKS)
            change(cell, lambda cell=cell: cell.locator(".noUi-handle").first.press("ArrowRight"))
        dataset, only = cells[0].locator("select").all()
        change(cells[0], lambda: only.select_option(index=4))
        change(cells[0], lambda: dataset.select_option(label="photos"))
        expect(only).to_contain_text("astronaut")
        change(cells[0], cells[0].get_by_role("button", name="Next").click)
        change(cells[0], cells[0].get_by_role("button", name="Previous").click)
        change(cells[1], cells[1].get_by_role("checkbox").first.click)
        change(cells[1], cells[1].get_by_role("checkbox").last.click)

        assert page.evaluate("window.blanks") == 0
        with small_screen(page):
            for cell in cells:
                assert_fits(page, cell)
            for name in ("super_resolution", "triplets", "patch_pairs"):
                change(cells[0], lambda name=name: dataset.select_option(label=name))
                assert_fits(page, cells[0])
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
        on_screen = [cell.locator("img").get_attribute("src").split(",")[1] for cell in cells]
        page.evaluate("window.jupyterapp.shell.currentWidget.context.save()")
        *saved, with_bar = nbformat.read(tmp_path / "notebook.ipynb", 4).cells[: len(CALLS) + 1]
        assert "widget" not in str(with_bar.outputs) and "run" not in str(with_bar.outputs)

        change(cells[0], cells[0].get_by_role("button", name="Next").click)
        before_reload = [cell.locator("img").get_attribute("src").strip() for cell in cells]
        page.reload()
        expect(page.locator(".noUi-handle").first).to_be_visible()
        for index, cell in enumerate(cells):
            # The page was saved before the last move, and must not show the saved image.
            image = cell.locator(".tfrkit-stand-in img")
            expect(image).to_have_attribute("src", before_reload[index])
            expect(cell.locator("img:visible")).to_have_count(1)
            if index < 3:
                cell.locator(".noUi-handle").first.press("ArrowRight")
            else:
                for slider in cell.locator(".noUi-handle").all()[2:]:
                    slider.press("Home")
                cell.get_by_role("button", name="Run", exact=True).click()
            expect(image).to_be_visible()
            expect(image).not_to_have_attribute("src", before_reload[index])
            expect(cell.locator("img:visible")).to_have_count(1)
        with small_screen(page):
            for cell in cells:
                assert_fits(page, cell)

    assert [cell.outputs[-1].data["image/png"].strip() for cell in saved] == [
        image.strip() for image in on_screen
    ]
