"""The stages and the findings as tables, in which one call of the user's is one row."""

import math
from typing import Any

import pandas as pd

from tfrkit._graphs.source_code import place_of
from tfrkit._graphs.stage import Stage
from tfrkit.tools.diagnosis.profile import Profile
from tfrkit.tools.diagnosis.rules import KINDS, Finding


def rows_of(roots: list[Stage]) -> dict[int, int]:
    """Return each stage's row. A loader's stages share one, as do a reader and its file names."""
    rows, row = {}, 0
    for root in roots:
        merged = {
            source.number for x in root.walk() for source in x.inputs if _is_part_of(source, x)
        }
        for stage in root.walk():
            rows[stage.number] = row
            if stage.number not in merged:
                row += 1
    return rows


def _is_part_of(source: Stage, stage: Stage) -> bool:
    return bool(stage.loader) or (stage.reads_files and source.op == "from_tensor_slices")


def stage_table(profile: Profile, roots: list[Stage], rows: dict[int, int]) -> pd.DataFrame:
    table: dict[int, dict[str, Any]] = {}
    for name, root in zip(("train", "validation"), roots, strict=False):
        for stage in root.walk():
            row = rows[stage.number]
            merged = table.get(row, {"share": 0, "ms": 0})
            table[row] = {
                "op": stage.label.split("(")[0],
                "name": stage.label,
                "inputs": tuple(rows[x.number] for x in stage.inputs if rows[x.number] != row),
                "share": merged["share"] + profile.shares.get(stage.number, math.nan),
                "ms": merged["ms"] + 1000 * profile.seconds.get(stage.number, math.nan),
                "place": "" if stage.loader else place_of(stage.python),
                "dataset": name,
            }
    return pd.DataFrame(list(table.values()))


def finding_table(findings: list[Finding], rows: dict[int, int]) -> pd.DataFrame:
    order = list(KINDS)
    findings = sorted(findings, key=lambda finding: order.index(finding.rule))
    table = pd.DataFrame(
        [
            (x.rule, KINDS[x.rule], rows[x.stage.number], x.message, _fix(x), x.speed_up)
            for x in findings
        ],
        columns=["rule", "kind", "stage", "message", "fix", "speed_up"],
    )
    return table.astype({"stage": int, "speed_up": float})


def _fix(finding: Finding) -> str:
    """A question's fix would be wrong for whoever meant what they wrote."""
    advice = finding.advice
    return f"If it is a mistake, {advice[0].lower()}{advice[1:]}" if finding.is_question else advice
