"""A diagnosis, and how it shows itself in a terminal and in a notebook."""

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tfrkit._util.errors import counted, printable
from tfrkit._util.markup import code_block, escaped, image_tag
from tfrkit.tools.diagnosis.experiments.image_measures import range_of
from tfrkit.tools.diagnosis.rules import Illustration
from tfrkit.tools.diagnosis.training import Training
from tfrkit.views import pixels
from tfrkit.views.canvas import as_png
from tfrkit.views.sheet import Sheet, SheetRow

_COLOURS = {"Mistake": "#d55e00", "Question": "#888", "Speed": "#009e73"}
_CELL, _SHOWN_NOTES = 88, 2
_OF_WHOLE_DATASETS = ("validation_", "no_shuffle", "fixed_order")
_CHAIN = "Corrected chain, which passed the experiments (... stands for your own arguments):"


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What `diagnose` found.

    Attributes:
        stages: a row for each stage, sources first, with `op`, `name`, `inputs` (rows), `share` of
            the time, `ms` for each element of the pipeline, the `place` of its function, and its
            `dataset`. The times are NaN where it was not timed, and for validation data.
        findings: a row for each, worst first, with `rule`, `kind`, `stage` (a row of `stages`),
            `message`, `fix` (a sentence) and `speed_up`.
        tuned: a dataset with the speed fixes that helped and that the pipeline's graph shows to be
            safe, or the original if there are none. The other fixes state their conditions.
        training: steps a second with the pipeline and on a repeated batch, if a model was given.
        notes: what was not reached, and why.
        questions: like `findings`, for what is a mistake only if it was not intended.
        sound: what was observed where no mistake was found.
        unpaid: the speed fixes that were skipped, or that gained too little.
        corrected: the whole chain with its fixes, as code. Empty if there is nothing to change, or
            if no chain passed the experiments.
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
    _obstacle: str = ""
    _pictures: dict[tuple[str, int], Illustration] = field(default_factory=dict)
    _out_of_time: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        lines = [_wrapped(self._headline())]
        for remark in self._remarks():
            lines += ["", _wrapped(self._title(remark)), _wrapped(remark["message"], "  ")]
            lines.append(_wrapped(f"Fix: {remark['fix']}", "  "))
        lines.append("")
        if self.corrected:
            lines += [_CHAIN, *(f"  {printable(x)}" for x in self.corrected.split("\n")), ""]
        lines += map(_wrapped, self._closing_lines())
        return "\n".join([*lines, "More is in .stages, .sound, .unpaid and .notes."])

    def _repr_html_(self) -> str:
        parts = [f"<p><b>{escaped(self._headline())}</b></p>"]
        is_first_picture = True
        for remark in self._remarks():
            card = f"<b>{escaped(self._title(remark))}</b><br>{escaped(remark['message'])}"
            card += f"<br><b>Fix:</b> {escaped(remark['fix'])}"
            if picture := self._pictures.get((remark["rule"], remark["stage"])):
                card += _folded("Picture", _picture_html(picture), is_open=is_first_picture)
                is_first_picture = False
            border = f"border-left:4px solid {_COLOURS[remark['group']]}"
            parts.append(_div(card, f"margin:4px 0;padding:2px 8px;background:#8881;{border}"))
        if self.corrected:
            parts += [_div(_CHAIN, "margin:8px 0 2px"), code_block(self.corrected)]
        parts += [_div(escaped(line), "margin:6px 0") for line in self._closing_lines()]
        timed = self.stages[self.stages["dataset"] == "train"].to_dict("records")
        parts.append(_folded("Time by stage", "".join(map(self._stage_html, timed))))
        lists = {
            "Checked and sound": self.sound,
            "Speed fixes that did not pay": self.unpaid,
            "Not reached": self.notes,
        }
        for title, items in lists.items():
            if listed := "".join(f"<li>{escaped(item)}</li>" for item in items):
                parts.append(_folded(title, f'<ul style="margin:0">{listed}</ul>'))
        return f'<div class="mathjax_ignore">{_div("".join(parts), "max-width:960px")}</div>'

    def _remarks(self) -> list[dict[Any, Any]]:
        is_speed = self.findings["kind"] == "speed"
        tables = self.findings[~is_speed], self.questions, self.findings[is_speed]
        groups = [x.assign(group=name) for name, x in zip(_COLOURS, tables, strict=True)]
        return [remark for group in groups for remark in group.to_dict("records")]

    def _title(self, remark: dict[Any, Any]) -> str:
        stage = self.stages.loc[remark["stage"]]
        title = f"{remark['group']}: {remark['rule']}"
        if remark["rule"].startswith(_OF_WHOLE_DATASETS):
            return title
        where = " of the validation data" if stage["dataset"] == "validation" else ""
        return f"{title}, at {_name(stage)}{where}"

    def _headline(self) -> str:
        groups = [remark["group"] for remark in self._remarks()]
        parts = [counted(groups.count("Mistake"), "mistake")]
        if "Mistake" not in groups:
            parts = ["No mistake found in what was reached" if self.notes else "No mistake found"]
        for group, noun in (("Question", "question"), ("Speed", "speed finding")):
            if group in groups:
                parts.append(counted(groups.count(group), noun))
        return ", ".join(parts) + "."

    def _closing_lines(self) -> list[str]:
        lines = [f"There is no corrected chain: {self._obstacle}"] if self._obstacle else []
        lines += [self._bottleneck(), *([str(self.training)] if self.training else [])]
        return lines + [textwrap.shorten(note, 280) for note in self.notes[:_SHOWN_NOTES]]

    def _bottleneck(self) -> str:
        own = self.stages[self.stages["dataset"] == "train"]
        timed = own.dropna(subset="share")
        if self._out_of_time:
            return f"Time ran out at {self._out_of_time[0]}, so no stage can be blamed."
        if len(timed) < len(own):
            return f"{len(own) - len(timed)} of {len(own)} stages could not be timed."
        slowest, caches = timed.sort_values("share").iloc[-1], own[own["op"] == "cache"]
        # Nothing before a cache whose file is full takes any time.
        fills_one = any(own["ms"][:row].sum() > 0 for row in caches[caches["ms"] == 0].index)
        when = " in the first epoch" if fills_one else ""
        return f"{slowest['name']} takes {slowest['share']:.0%} of the time{when}."

    def _stage_html(self, stage: dict[Any, Any]) -> str:
        name = _div(escaped(_name(stage)), "width:40%;font-family:monospace;overflow-wrap:anywhere")
        if math.isnan(stage["share"]) or self._out_of_time:
            return _div(f"{name}?", "display:flex")  # A share of what little was timed misleads.
        bar = _div("", f"width:{50 * stage['share']:.1f}%;margin:2px 6px 2px 0;background:#0072b2")
        return _div(f"{name}{bar}{stage['share']:.0%}", "display:flex")


def _name(stage: Any) -> str:
    name, place = stage["name"], stage["place"]
    return name if place in name else f"{name} ({place})"


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text), 98, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _folded(title: str, content: str, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}><summary>{title}</summary>{content}</details>"


def _picture_html(picture: Illustration) -> str:
    sheet = Sheet(picture.title, [_drawn(picture, name) for name in picture.rows], cell=_CELL)
    return image_tag(as_png(sheet), picture.title, "display:block;max-width:100%;margin:4px 0")


def _drawn(picture: Illustration, row: str) -> SheetRow:
    images = [np.nan_to_num(x.astype(np.float32), posinf=0, neginf=0) for x in picture.rows[row]]
    low, high = picture.scales.get(row) or range_of(images)
    # Of many channels, such as a one-hot mask's, their mean would show nothing.
    shown = [x[..., :3] if x.shape[-1] >= 3 else x[..., 0] for x in images]
    pictures = [pixels.in_range(x, (low, high if high > low else low + 1)) for x in shown]
    return SheetRow([row], pictures, picture.captions)


def _div(content: str, style: str) -> str:
    return f'<div style="{style}">{content}</div>'
