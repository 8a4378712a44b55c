"""Run the notebooks and save them with their images: `make notebooks`, on an idle machine."""

import argparse
import base64
import io
import os
import re
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from tfrkit._util import shipped
from tfrkit._util.atomic_save import save_bytes
from tfrkit.tools.workshop.lessons import lesson

WIDGET = "application/vnd.jupyter.widget-view+json"


def run(notebook: nbformat.NotebookNode) -> nbformat.NotebookNode:
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(
            notebook, timeout=120, record_timing=False, store_widget_state=False
        )
        private = {"TMPDIR": folder, "TFRKIT_PROGRESS": os.path.join(folder, "progress")}
        client.execute(cwd=folder, env=os.environ | private)
    scratch = re.compile(re.escape(folder) + r"([/\\]tmp\w+)+[/\\]")
    for cell in notebook.cells:
        if cell.cell_type == "code":  # A saved widget would reopen as "model not found".
            cell.outputs = [
                tidied(output, scratch)
                for output in cell.outputs
                if WIDGET not in output.get("data", {}) and output.get("data") != {}
            ]
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def tidied(output: nbformat.NotebookNode, scratch: re.Pattern[str]) -> nbformat.NotebookNode:
    """Without this run's scratch folder, and with its image packed for size, not speed."""
    if "text" in output:
        output.text = scratch.sub("", output.text)
    for kind, content in output.get("data", {}).items():
        if kind.startswith("text/"):
            output.data[kind] = scratch.sub("", content)
    if picture := output.get("data", {}).get("image/png"):
        packed, pixels = io.BytesIO(), Image.open(io.BytesIO(base64.b64decode(picture)))
        # No eye sees a level move by 2 of 255, and photos pack a quarter smaller.
        pixels.point(lambda level: 5 * round(level / 5)).save(packed, "png", optimize=True)
        output.data["image/png"] = base64.b64encode(packed.getvalue()).decode()
    return output


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument(
        "--reset", action="store_true", help="replace the exercises' cells with the catalogue's"
    )
    options = parser.parse_args()
    for path in options.paths or shipped.lessons():
        start = time.perf_counter()
        notebook = run(lesson(path) if options.reset else nbformat.read(path, 4))
        save_bytes(path, [f"{nbformat.writes(notebook)}\n".encode()])
        print(
            f"{path.name}: {path.stat().st_size / 1e3:.0f} kB, {time.perf_counter() - start:.0f} s"
        )
