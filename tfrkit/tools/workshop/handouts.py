"""A notebook as one page of HTML that loads nothing from anywhere."""

import html
import re
from collections.abc import Collection
from copy import deepcopy
from urllib.parse import unquote

import nbformat
from nbconvert import HTMLExporter
from pygments.formatters.html import HtmlFormatter

from tfrkit.tools.workshop.lessons import exercise_mark

_WHERE_TO_OPEN = (
    "To follow the links, open this page in a web browser from your file manager. "
    "JupyterLab blocks them."
)
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; }
img { max-width: 100%; height: auto; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: 0; padding: .6em; font-size: 14px; }
.highlight { background: #f5f5f5; margin: .6em 0; }
table { border-collapse: collapse; margin: .6em 0; }
th, td { border: 1px solid #ccc; padding: .2em .6em; text-align: left; vertical-align: top; }
.prompt { display: none; }
nav { margin: 1em 0; }
nav a { margin-right: 1em; }
nav small { color: #555; }
@media print {
  nav { display: none; }
  body { font-size: 12px; line-height: 1.25; margin: 0; }
  pre { font-size: 11px; }
}
.output_area, .input_area { break-inside: avoid; }
"""


def handout(notebook: nbformat.NotebookNode, others: Collection[str], is_index: bool) -> str:
    """`others` are the names of the pages beside it. A link to any other file becomes text."""
    notebook = deepcopy(notebook)
    notebook.cells = [cell for cell in notebook.cells if _is_for_reading(cell)]
    body, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)
    body = re.sub(r'<a class="anchor-link".*?</a>', "", body)
    body = re.sub(r'(<h\d id=")([^"]*)', lambda match: match[1] + _anchor(match[2]), body)

    def link(match: re.Match[str]) -> str:
        target = _target(match[1], others)
        return match[2] if target is None else f'<a href="{target}">{match[2]}</a>'

    body = re.sub(r'<a href="([^"]*)"[^>]*>(.*?)</a>', link, body, flags=re.DOTALL)
    back = "" if is_index else '<a href="index.html">← All handouts</a>'
    title = html.escape(title_of(notebook))
    style = HtmlFormatter().get_style_defs(".highlight") + _STYLE
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>\n'
        f"<style>{style}</style></head>\n<body><nav>{back} <small>{_WHERE_TO_OPEN}</small></nav>\n"
        f"{body}\n<nav>{back}</nav></body></html>\n"
    )


def _target(address: str, others: Collection[str]) -> str | None:
    if address.startswith(("https://", "http://")):
        return address
    path, _, section = address.partition("#")
    name = re.sub(r"\.(ipynb|md)$", ".html", path.rpartition("/")[2])
    if path and name not in others:
        return None
    return f"{name}#{_anchor(section)}" if section else name


def _anchor(heading: str) -> str:
    """Jupyter and GitHub spell a heading's anchor differently. Both give the same result here."""
    return re.sub(r"[^\w-]", "", unquote(html.unescape(heading)).lower())


def _is_for_reading(cell: nbformat.NotebookNode) -> bool:
    part, _ = exercise_mark(cell) or ("", "")
    return part not in ("check", "help") and "install" not in cell.metadata.get("tags", ())


def title_of(notebook: nbformat.NotebookNode) -> str:
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def from_markdown(text: str) -> nbformat.NotebookNode:
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text, id="page")])
