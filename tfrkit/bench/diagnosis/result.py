"""A diagnosis, and how it shows itself in a terminal and in a notebook."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tfrkit._util.markup import escaped
from tfrkit.bench.diagnosis.training import Training
from tfrkit.errors import counted, printable

_COLOURS = {"correctness": "#d55e00", "memory": "#cc79a7", "speed": "#009e73"}
_BAR_WIDTH = 20


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What `diagnose` found.

    Attributes:
        stages: a row for each stage, sources first, with `op`, `name`, `inputs` (rows), `share` of
            the time, and `ms` for each element of the pipeline. NaN where it was not timed.
        findings: a row for each, with `rule`, `kind`, `stage` (a row of `stages`), `message`,
            `fix` and `speed_up`.
        tuned: a dataset with the speed fixes that helped and that the pipeline's graph shows to be
            safe, or the original if there are none. The other fixes state their conditions.
        training: steps a second with the pipeline and on a repeated batch, if a model was given.
        notes: what was left out, and why.
    """

    stages: pd.DataFrame
    findings: pd.DataFrame
    tuned: Any
    training: Training | None
    notes: list[str]

    def __repr__(self) -> str:
        lines = [*map(_wrapped, self._summary()), ""]
        rows = list(self._rows())
        width = max(len(printable(stage["name"])) + 2 * depth for stage, depth, _ in rows)
        for stage, depth, findings in rows:
            name = ("  " * depth + printable(stage["name"])).ljust(width)
            bar = "#" * round(_BAR_WIDTH * _share(stage))
            lines.append(f"{name}  {bar:{_BAR_WIDTH}} {_share_text(stage):>4}")
            for finding in findings:
                text = f"{finding['kind']}, {finding['rule']}: {finding['message']}"
                lines += [_wrapped(text, "    ! "), _wrapped(f"Fix: {finding['fix']}", "      ")]
        if self.notes:
            lines += ["", "Left out:", *(_wrapped(note, "  - ") for note in self.notes)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        headline, *others = map(escaped, self._summary())
        parts = [f"<p><b>{headline}</b></p>", *(f"<p>{line}</p>" for line in others)]
        parts += [_stage_html(*row) for row in self._rows()]
        if self.notes:
            items = "".join(f"<li>{escaped(note)}</li>" for note in self.notes)
            parts.append(f'<p style="margin:1em 0 0">Left out:</p><ul>{items}</ul>')
        return f'<div class="mathjax_ignore">{_div("".join(parts), "max-width:900px")}</div>'

    def _summary(self) -> list[str]:
        timed = self.stages.dropna(subset="share")
        if timed.empty:
            headline = "No stage could be timed."
        else:
            slowest = timed.sort_values("share").iloc[-1]
            whole = "the time" if len(timed) == len(self.stages) else "the time that was measured"
            headline = f"{slowest['name']} takes {slowest['share']:.0%} of {whole}."
        lines = [f"{headline} {counted(len(self.findings), 'finding')}."]
        if (self.stages["op"] == "cache").any():
            lines.append("These are the times of the first epoch, before the cache is full.")
        return lines + ([str(self.training)] if self.training else [])

    def _rows(self) -> Iterator[tuple[dict[Any, Any], int, list[dict[Any, Any]]]]:
        """Each stage, how many joins lie after it, and its findings."""
        stages = self.stages.to_dict("records")
        depths = [0] * len(stages)
        for row in reversed(range(len(stages))):
            inputs = stages[row]["inputs"]
            for source in inputs:
                depths[source] = depths[row] + 1 if len(inputs) > 1 else depths[row]
        for row, stage in enumerate(stages):
            found = self.findings[self.findings["stage"] == row]
            yield stage, min(depths[row], 8), found.to_dict("records")


def _wrapped(text: str, start: str = "") -> str:
    indent = " " * len(start)
    return textwrap.fill(
        printable(text), 98, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )


def _share(stage: dict[str, Any]) -> float:
    return 0 if math.isnan(stage["share"]) else stage["share"]


def _share_text(stage: dict[str, Any]) -> str:
    return "?" if math.isnan(stage["share"]) else f"{stage['share']:.0%}"


def _stage_html(stage: dict[str, Any], depth: int, findings: list[dict[str, Any]]) -> str:
    """An arrow from the stage above, the name, a bar as long as its time, and its findings."""
    arrow = {0: "●", 1: "↓"}.get(len(stage["inputs"]), "⇊")
    name = _div(
        _div(f"{arrow} {escaped(stage['name'])}", f"padding-left:{1.5 * depth}em"),
        "width:32%;font-family:monospace;overflow-wrap:anywhere",
    )
    bar = _div("", f"width:{88 * _share(stage):.1f}%;min-width:1px;background:#0072b2")
    time = _div(bar + _div(_share_text(stage), "padding-left:6px"), "display:flex")
    cards = "".join(map(_finding_html, findings))
    return _div(name + _div(time + cards, "width:68%"), "display:flex;padding:2px 0")


def _finding_html(finding: dict[str, Any]) -> str:
    text = (
        f"<b>{finding['kind'].capitalize()}: {finding['rule']}.</b> {escaped(finding['message'])}"
        f"<br>Fix: <code>{escaped(finding['fix'])}</code>"
    )
    border = f"border-left:4px solid {_COLOURS[finding['kind']]}"
    return _div(text, f"margin:4px 0;padding:2px 8px;background:#8881;{border}")


def _div(content: str, style: str) -> str:
    return f'<div style="{style}">{content}</div>'
