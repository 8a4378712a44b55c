"""A diagnosis, and how it shows itself in a terminal and in a notebook."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfrkit._util.errors import counted, printable
from tfrkit._util.markup import code_block, escaped, image_tag
from tfrkit.tools.diagnosis.chain import LEGEND
from tfrkit.tools.diagnosis.experiments.image_measures import range_of
from tfrkit.tools.diagnosis.rules import Illustration
from tfrkit.tools.diagnosis.training import Training
from tfrkit.views import pixels
from tfrkit.views.canvas import as_png
from tfrkit.views.sheet import Sheet, SheetRow

_COLOURS = {"correctness": "#d55e00", "memory": "#cc79a7", "speed": "#009e73", "question": "#888"}
_BAR_WIDTH, _CELL = 20, 88
_IF_TUNED = "diagnosis.tuned is your dataset with the speed fixes that are provably safe, if any."


class _Row(NamedTuple):
    """A stage, as both forms show it."""

    heading: str
    name: str
    inputs: int
    depth: int
    """How many joins lie after it."""
    share: float
    share_text: str
    remarks: list[dict[Any, Any]]
    """Its findings and questions."""


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What `diagnose` found.

    Attributes:
        stages: a row for each stage, sources first, with `op`, `name`, `inputs` (rows), `share` of
            the time, `ms` for each element of the pipeline, the `place` of its function, and its
            `dataset`. The times are NaN where it was not timed, and for validation data.
        findings: a row for each, with `rule`, `kind`, `stage` (a row of `stages`), `message`,
            `fix` and `speed_up`.
        tuned: a dataset with the speed fixes that helped and that the pipeline's graph shows to be
            safe, or the original if there are none. The other fixes state their conditions.
        training: steps a second with the pipeline and on a repeated batch, if a model was given.
        notes: what was not reached, and why.
        questions: like `findings`, for what is a mistake only if it was not intended.
        sound: what was checked and found to be right.
        unpaid: the speed fixes that were skipped, or that gained too little.
        corrected: the whole chain with the findings' fixes, as code. Empty if none changes it.
    """

    stages: pd.DataFrame
    findings: pd.DataFrame
    tuned: Any
    training: Training | None
    notes: list[str]
    questions: pd.DataFrame
    sound: list[str]
    unpaid: list[str]
    corrected: str
    _pictures: dict[tuple[str, int], Illustration] = field(default_factory=dict)
    _out_of_time: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = list(map(_wrapped, self._summary()))
        rows = list(self._rows())
        width = max(len(printable(row.name)) + 2 * row.depth for row in rows)
        for index, row in enumerate(rows):
            lines += ["", row.heading] if row.heading else [""] * (index == 0)
            name = ("  " * row.depth + printable(row.name)).ljust(width)
            bar = "#" * round(_BAR_WIDTH * row.share)
            lines.append(f"{name}  {bar:{_BAR_WIDTH}} {row.share_text:>4}".rstrip())
            for remark in row.remarks:
                text = f"{remark['kind']}, {remark['rule']}: {remark['message']}"
                lines.append(_wrapped(text, "    ? " if remark["kind"] == "question" else "    ! "))
                lines += [_wrapped(f"Fix: {fix}", "      ") for fix in remark["fix"].splitlines()]
        if self.corrected:
            code = [f"    {printable(line)}" for line in self.corrected.split("\n")]
            lines += ["", "Corrected:", *code, _wrapped(LEGEND), _wrapped(_IF_TUNED)]
        for title, items in self._lists():
            lines += ["", f"{title}:", *(_wrapped(item, "  - ") for item in items)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        headline, *others = map(escaped, self._summary())
        parts = [f"<p><b>{headline}</b></p>", *(f"<p>{line}</p>" for line in others)]
        parts += [_stage_html(row) for row in self._rows()]
        if self.corrected:
            parts += [_title_html("Corrected"), code_block(self.corrected)]
            parts.append(f'<p style="margin:4px 0">{escaped(LEGEND)} {_IF_TUNED}</p>')
        for title, items in self._lists():
            listed = "".join(f"<li>{escaped(item)}</li>" for item in items)
            parts += [_title_html(title), f'<ul style="margin:0">{listed}</ul>']
        return f'<div class="mathjax_ignore">{_div("".join(parts), "max-width:960px")}</div>'

    def _lists(self) -> list[tuple[str, list[str]]]:
        lists = {
            "Not reached": self.notes,
            "Speed fixes that did not pay": self.unpaid,
            "Checked and sound": self.sound,
        }
        return [(title, items) for title, items in lists.items() if items]

    def _summary(self) -> list[str]:
        count = counted(len(self.findings), "finding")
        if len(self.questions):
            count += f" and {counted(len(self.questions), 'question')}"
        if self.notes:
            count += ' in what was reached: see "Not reached" below'
        lines = [f"{self._bottleneck()} {count}."]
        caches = self.stages[self.stages["op"] == "cache"]
        # Nothing before a cache whose file is full takes any time.
        if any(self.stages["ms"][:row].sum() > 0 for row in caches[caches["ms"] == 0].index):
            lines.append("These are the times of the first epoch, before the cache is full.")
        return lines + ([str(self.training)] if self.training else [])

    def _bottleneck(self) -> str:
        own = self.stages[self.stages["dataset"] == "train"]
        timed = own.dropna(subset="share")
        if self._out_of_time:
            return f"Time ran out at {self._out_of_time[0]}, so no stage can be blamed."
        if len(timed) < len(own):
            return f"{len(own) - len(timed)} of {len(own)} stages could not be timed."
        slowest = timed.sort_values("share").iloc[-1]
        return f"{slowest['name']} takes {slowest['share']:.0%} of the time."

    def _rows(self) -> Iterator[_Row]:
        stages = self.stages.to_dict("records")
        depths = [0] * len(stages)
        for row in reversed(range(len(stages))):
            inputs = stages[row]["inputs"]
            for source in inputs:
                depths[source] = depths[row] + 1 if len(inputs) > 1 else depths[row]
        remarks = self.findings.to_dict("records")
        remarks += self.questions.assign(kind="question").to_dict("records")
        for remark in remarks:
            remark["picture"] = self._pictures.get((remark["rule"], remark["stage"]))
        has_two = self.stages["dataset"].nunique() > 1
        for row, stage in enumerate(stages):
            own = [x for x in remarks if x["stage"] == row]
            is_first = has_two and (row == 0 or stages[row - 1]["dataset"] != stage["dataset"])
            heading = stage["dataset"].capitalize() if is_first else ""
            name, share = stage["name"], stage["share"]
            if stage["place"] not in name:
                name += f"  {stage['place']}"
            if stage["dataset"] == "validation":
                share, text = 0, ""
            elif math.isnan(share) or self._out_of_time:
                share, text = 0, "?"  # A share of what little was timed would mislead.
            else:
                text = f"{share:.0%}"
            yield _Row(heading, name, len(stage["inputs"]), min(depths[row], 8), share, text, own)


def _wrapped(text: str, start: str = "") -> str:
    indent = " " * len(start)
    return textwrap.fill(
        printable(text), 98, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )


def _title_html(title: str) -> str:
    return f'<p style="margin:1em 0 2px"><b>{title}</b></p>'


def _stage_html(row: _Row) -> str:
    """An arrow from the stage above, the name, a bar as long as its time, and its findings."""
    arrow = {0: "●", 1: "↓"}.get(row.inputs, "⇊")
    name = _div(
        _div(f"{arrow} {escaped(row.name)}", f"padding:0 8px 0 {1.5 * row.depth}em"),
        "width:30%;font-family:monospace;overflow-wrap:anywhere",
    )
    time = ""
    if row.share_text:
        bar = _div("", f"width:{88 * row.share:.1f}%;min-width:1px;background:#0072b2")
        time = _div(bar + _div(row.share_text, "padding-left:6px"), "display:flex")
    cards = "".join(map(_remark_html, row.remarks))
    heading = _title_html(row.heading) if row.heading else ""
    return heading + _div(name + _div(time + cards, "width:70%"), "display:flex;padding:2px 0")


def _remark_html(remark: dict[str, Any]) -> str:
    text = f"<b>{remark['kind'].capitalize()}: {remark['rule']}.</b> {escaped(remark['message'])}"
    text += "".join(f"<br>Fix: <code>{escaped(x)}</code>" for x in remark["fix"].splitlines())
    if picture := remark["picture"]:
        sheet = Sheet(picture.title, [_drawn(picture, name) for name in picture.rows], cell=_CELL)
        text += image_tag(as_png(sheet), picture.title, "display:block;max-width:100%;margin:4px 0")
    border = f"border-left:4px solid {_COLOURS[remark['kind']]}"
    return _div(text, f"margin:4px 0;padding:2px 8px;background:#8881;{border}")


def _drawn(picture: Illustration, row: str) -> SheetRow:
    images = [np.nan_to_num(x.astype(np.float32), posinf=0, neginf=0) for x in picture.rows[row]]
    low, high = picture.scales.get(row) or range_of(images)
    # Of many channels, such as a one-hot mask's, their mean would show nothing.
    shown = [x[..., :3] if x.shape[-1] >= 3 else x[..., 0] for x in images]
    pictures = [pixels.in_range(x, (low, high if high > low else low + 1)) for x in shown]
    return SheetRow([row], pictures, picture.captions)


def _div(content: str, style: str) -> str:
    return f'<div style="{style}">{content}</div>'
