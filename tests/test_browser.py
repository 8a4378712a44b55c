"""The widgets in real JupyterLab, in headless Chromium."""

import os
import shutil

import nbformat
import pytest
from helpers import jupyterlab

NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
BROWSER = os.environ.get("TFRKIT_BROWSER") or next(filter(None, map(shutil.which, NAMES)), None)
CALLS = [
    "record_browser(sample='mnist')",
    "augmentation_explorer()",
    "shuffle_explorer()",
    "race()",
]
# The browser itself keeps the machine busy.
QUIET = "import warnings; warnings.filterwarnings('ignore', 'The machine was busy')"

# Counts the frames in which a cell's picture is missing or has no height.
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


def test_moving_a_control_changes_the_picture_and_the_picture_is_saved(tmp_path):
    from playwright.sync_api import expect, sync_playwright

    cells = [nbformat.v4.new_code_cell(f"import tfrkit\ntfrkit.widgets.{call}") for call in CALLS]
    cells[0].source = f"{QUIET}\n{cells[0].source}"
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    path = tmp_path / "widgets.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), path)
    expect.set_options(timeout=60_000)

    with (
        jupyterlab(tmp_path, ".", "--LabApp.expose_app_in_browser=True") as address,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(viewport={"width": 1400, "height": 4200})
        page.set_default_timeout(90_000)
        page.goto(f"{address}/lab/tree/{path.name}?token=t")
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
        page.evaluate("void window.jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(".jp-Cell img")).to_have_count(len(CALLS))
        cells = page.locator(".jp-CodeCell").all()[: len(CALLS)]

        def change(cell, move):
            picture = cell.locator("img")
            before = picture.get_attribute("src")
            move()
            expect(picture).not_to_have_attribute("src", before)

        change(cells[3], cells[3].get_by_role("button", name="Run", exact=True).click)
        for cell in cells[:3]:
            cell.evaluate(WATCH_FOR_BLANKS)
            change(cell, lambda cell=cell: cell.locator(".noUi-handle").first.press("ArrowRight"))
        data_set, only = cells[0].locator("select").all()
        change(cells[0], lambda: only.select_option(index=4))
        change(cells[0], lambda: data_set.select_option(label="photos"))
        expect(only).to_contain_text("astronaut")
        change(cells[1], cells[1].get_by_role("checkbox").first.click)

        assert page.evaluate("window.blanks") == 0
        expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)
        on_screen = [cell.locator("img").get_attribute("src").split(",")[1] for cell in cells]
        page.evaluate("window.jupyterapp.shell.currentWidget.context.save()")

    saved = nbformat.read(path, 4).cells[: len(CALLS)]
    assert [cell.outputs[-1].data["image/png"].strip() for cell in saved] == [
        picture.strip() for picture in on_screen
    ]
