"""Reading a table of `capacity`: which change to make, and the words for it."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from tfrkit._results.summary import AS_STORED, OWN, busy_note, require_table
from tfrkit._util.errors import counted

Row = dict[Any, Any]
_NEEDED = ["workload", "reader", "change", "cores_needed", "cores_low", "cores_high", "enough"]
_ONE_CASE = ["workload", "accelerator", "image_size", "options", "cpu", "cores"]
_WORTH_A_CHANGE = 1.2
_MEANINGS = {
    "index": "read through an index",
    "uint8": "deliver uint8, which the model must then scale",
    "cache": "cache the decoded images",
    "smaller": "store the images smaller",
    "raw": "store raw pixels",
}
_PIXELS = {"same": "stay the same", "rounded": "are rounded to whole levels", "changed": "change"}


def cases(table: pd.DataFrame) -> list[list[Row]]:
    """Return the rows for each workload, speed and machine."""
    table = require_table(table, "tfrkit.bench.capacity", [*_NEEDED, *_ONE_CASE])
    groups = table.groupby(_ONE_CASE, sort=False, dropna=False)
    return [rows.to_dict("records") for _, rows in groups]


def name_of(row: Row) -> str:
    return str(row["reader"] if row["change"] in (AS_STORED, OWN) else row["change"])


def cores_text(row: Row) -> str:
    """Return the cores needed, with their 95% interval if they have one."""
    cores, low, high = (row[name] for name in ("cores_needed", "cores_low", "cores_high"))
    digits = max(1 - math.floor(math.log10(cores)), 0 if cores >= 10 else 1)
    ends = "" if math.isnan(low) else f" ({low:,.{digits}f} to {high:,.{digits}f})"
    return f"{cores:,.{digits}f}{ends}"


def size_text(megabytes: float) -> str:
    return f"{megabytes / 1000:,.1f} GB" if megabytes >= 999.5 else f"{megabytes:.3g} MB"


def baseline_and_remedy(rows: list[Row]) -> tuple[Row | None, Row | None]:
    """Return the row of the user's settings, and the change to make, if one is worth making.

    That is the least trouble that fits this machine, or else the one that comes closest.
    """
    baseline = next((row for row in reversed(rows) if row["change"] == AS_STORED), None)
    if baseline is None or _fits(baseline):
        return baseline, None
    possible = [x for x in rows if x["change"] != OWN and x["has_room"] and x is not baseline]
    closest = max(possible, key=lambda row: row["examples_per_s"], default=baseline)
    gains = closest["examples_per_s"] > _WORTH_A_CHANGE * baseline["examples_per_s"]
    return baseline, next(filter(_fits, possible), closest if gains else None)


def _fits(row: Row) -> bool:
    """On a busy machine no row is sure to be enough, and only the CPU time can speak."""
    has_cores = row["cores_high"] <= row["cores"] and row["limited_by_cpu"]
    return bool(row["enough"] == "yes" or has_cores)


def on_capacity(table: pd.DataFrame) -> Iterator[str]:
    for rows in cases(table):
        first, (baseline, remedy) = rows[0], baseline_and_remedy(rows)
        unchanged = [row for row in rows if row["change"] in (AS_STORED, OWN)]
        needs = ", ".join(f"{cores_text(row)} with {row['reader']}" for row in unchanged)
        speed = f"{first['accelerator']:,.10g} examples per second"
        yield f"{first['workload']}: cores needed for {speed}: {needs}."
        for row in unchanged:
            if row is baseline or row["change"] == OWN:
                yield _verdict(row)
        if baseline and remedy:
            yield from _on_remedy(baseline, remedy, table.attrs.get("source"))
        elif baseline and not _fits(baseline):
            yield "No change that was tried gains much and has room here."
        if idle := [row for row in rows if not row["limited_by_cpu"] and row["enough"] != "yes"]:
            rates = "; ".join(f"{name_of(x)} gave {x['examples_per_s']:,.0f}" for x in idle)
            yield f"These left cores idle, so more cores may not help: {rates} a second."
        if isinstance(first["not_tried"], str) and first["not_tried"]:
            yield f"Not tried: {first['not_tried']}"
    if busy_note(table):
        yield "On a busy machine the CPU time can be off too, so these figures are only a guide."


def _verdict(row: Row) -> str:
    name, cores = row["reader"], counted(int(row["cores"]), "core")
    if row["enough"] == "yes":
        return f"With {name}, this machine's {cores} can keep up."
    if row["enough"] == "no":
        return f"With {name}, this machine's {cores} cannot keep up."
    return f"These runs cannot tell whether this machine's {cores} can keep up with {name}."


def _on_remedy(baseline: Row, remedy: Row, source: str | None) -> Iterator[str]:
    words = [
        _MEANINGS.get(part, f"use {remedy['reader']}") for part in remedy["change"].split(", ")
    ]
    which = "The cheapest change that fits" if _fits(remedy) else "The change that comes closest"
    memory = f" and {size_text(remedy['memory_mb'])} of memory" if remedy["memory_mb"] else ""
    yield (
        f'{which} is "{name_of(remedy)}": {"; ".join(words)}. Cores needed: {cores_text(remedy)}. '
        f"It is {remedy['examples_per_s'] / baseline['examples_per_s']:.1f} times as fast, takes "
        f"{size_text(remedy['disk_mb'])} of disk{memory}, and the pixels "
        f"{_PIXELS[remedy['pixels']]}. To make it{'' if source else ', with your files as source'}:"
    )
    lines = [source and f"source = {source}", remedy["convert_line"], remedy["load_line"]]
    yield from (line for line in lines if isinstance(line, str) and line)
