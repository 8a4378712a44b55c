"""A notebook as one page of HTML that loads nothing from anywhere."""

import html
import re
from collections.abc import Collection
from copy import deepcopy

import nbformat
from nbconvert import HTMLExporter
from pygments.formatters.html import HtmlFormatter

from tfrkit.workshop.lessons import exercise_mark

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; }
img { max-width: 100%; height: auto; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: 0; padding: .6em; font-size: 14px; }
.highlight { background: #f5f5f5; margin: .6em 0; }
table { border-collapse: collapse; margin: .6em 0; }
th, td { border: 1px solid #ccc; padding: .2em .6em; text-align: left; vertical-align: top; }
.prompt, .anchor-link { display: none; }
.output_area, .input_area { break-inside: avoid; }
"""


def handout(notebook: nbformat.NotebookNode, others: Collection[str]) -> str:
    """`others` are the names of the pages beside it. A link to anything else becomes plain text."""
    notebook = deepcopy(notebook)
    notebook.cells = [cell for cell in notebook.cells if _is_for_reading(cell)]
    body, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook)

    def link(match: re.Match[str]) -> str:
        name = re.sub(r"\.(ipynb|md)(#.*)?$", ".html", match[1].rpartition("/")[2])
        return f'<a href="{name}">{match[2]}</a>' if name in others else match[2]

    body = re.sub(r'<a href="(?!#)([^"]*)">(.*?)</a>', link, body, flags=re.DOTALL)
    title = html.escape(title_of(notebook))
    style = HtmlFormatter().get_style_defs(".highlight") + _STYLE
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>{title}</title>\n'
        f"<style>{style}</style></head>\n<body>{body}</body></html>\n"
    )


def _is_for_reading(cell: nbformat.NotebookNode) -> bool:
    part, _ = exercise_mark(cell) or ("", "")
    return part not in ("check", "help") and "install" not in cell.metadata.get("tags", ())


def title_of(notebook: nbformat.NotebookNode) -> str:
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def from_markdown(text: str) -> nbformat.NotebookNode:
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_markdown_cell(text)])
