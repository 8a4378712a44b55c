"""From single runs to figures with intervals."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from tfrkit._util.errors import Error, listing, one_of

LIMIT = "limit"
"""The entrant that is no reader: gathering and converting alone."""
STAGES = ("read", "parse", "decode", "augment", "hand-over")
BUSY = 0.15
"""The share of all cores that others may take before figures are in doubt."""
EMULATED = "emulated"
"""How the name of every emulated device begins."""
PUBLISHED_SPEEDS = {"A100": 920, "H100": 1786}
"""Images a second of ResNet-50 in MLPerf Storage v2.0: batches of 400, in 0.435 and 0.224 s."""
BUSY_ENOUGH = 0.9
"""The share of its time that an accelerator must work, for a pass in MLPerf Storage."""
UNSURE = "cannot tell"
AS_STORED, OWN = "as stored", "yours"
"""In `capacity`, the `change` of the files as they stand, and of a user's own datasets."""

_NEEDED = ("workload", "reader", "device", "batch_size", "examples_per_s")
_SETTINGS = (
    *("batch_size", "shuffle", "threads", "augmented", "picture_size", "encoding"),
    *("cpu", "cores", "memory_gb", "onednn"),
)
_SIZES = ("image_size", "file_mb")
_COSTS = ("first_batch_s", "wait_median_ms", "wait_p99_ms", "cpu_s_per_1000", "peak_memory_mb")
_TOO_CLOSE = 1.05


def require_table(table: object, maker: str, columns: Sequence[str]) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame) or table.empty or set(columns) - set(table):
        raise Error(f"results must be a table from {maker}, with {listing(columns)}.")
    return table.reset_index(drop=True)


def interval(values: Any) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% interval by Student's t. One value has no interval."""
    values = np.asarray(values, float)
    mean, count = float(values.mean()), len(values)
    half = stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5 if count > 1 else math.nan
    return mean, mean - half, mean + half


def geometric_interval(values: Any) -> tuple[float, ...]:
    """`interval` for rates and ratios, whose errors are in proportion to their size."""
    return tuple(np.exp(interval(np.log(values))))


def ratio(one: Any, other: Any) -> tuple[float, ...]:
    """How many times faster, round by round, so that a slow minute of the machine cancels out."""
    rounds = min(len(one), len(other))
    return geometric_interval(np.array(one)[:rounds] / np.array(other)[:rounds])


def is_tie(one: Any, other: Any) -> bool:
    """Unless the whole interval says that one is more than 5% ahead."""
    _, low, high = ratio(one, other)
    return not (low > _TOO_CLOSE or high < 1 / _TOO_CLOSE)


def entrant(reader: object, device: object) -> str:
    return str(reader) if device == "CPU" else f"{reader} on {device}"


def setting_name(setting: object) -> str:
    """A column's name as words, for a sentence or an axis."""
    return str(setting).replace("picture", "image").replace("_", " ")


def summarise(results: pd.DataFrame, baseline: str | None = None) -> pd.DataFrame:
    """A row for each workload, reader and device, in examples per second.

    `mean` is the runs' geometric mean, between `low` and `high`. `speed_up` is over `baseline`, by
    default the slowest. `verdict` compares with the fastest, and `tied_with` lists every tie.
    Runs with different settings are never pooled: one that varies joins the workload's name.
    """
    return pd.DataFrame([row for runs in _workloads(results) for row in _standings(runs, baseline)])


def summarise_against_first(results: pd.DataFrame) -> pd.DataFrame:
    """`summarise`, with each workload's first entrant as its baseline."""
    rows: list[dict[str, Any]] = []
    for runs in _workloads(results):
        first = runs.sort_values("reader", key=lambda x: x == LIMIT, kind="stable").iloc[0]
        rows += _standings(runs, entrant(first["reader"], first["device"]))
    return pd.DataFrame(rows)


def _workloads(results: pd.DataFrame) -> list[pd.DataFrame]:
    results = require_table(results, "tfrkit.benchmark", _NEEDED)
    rates = pd.to_numeric(results["examples_per_s"], errors="coerce")
    if not rates.between(0, math.inf, inclusive="neither").all():
        cause = "examples_per_s must be above 0 and finite in every row."
        raise Error(cause, cure="Drop the rows where it is not.")
    if "cpu_s" in results:
        results = results.assign(cpu_s_per_1000=1000 * results["cpu_s"] / results["examples"])
    return [_whole_rounds(x) for _, x in kept_apart(results).groupby("workload", sort=False)]


def kept_apart(table: pd.DataFrame) -> pd.DataFrame:
    """The table, with each setting that varies within a workload added to the workload's name."""
    for column, values in table.filter(["workload", "reader", "device"]).items():
        if values.isna().any():  # pandas would leave such a run out of every group.
            cause = f"row {values.isna().idxmax()} of the results has no {column}."
            raise Error(cause, cure="Fill it in, or drop the row.")
    settings, names = table, table["workload"].astype(str)
    if "readers_batch_size" in table:
        # A pipeline of the user's own is compared with the readers, whatever its batch size.
        its_sizes = table.groupby(["workload", "reader"])["batch_size"].transform("nunique")
        sizes = table["readers_batch_size"].where(its_sizes == 1).fillna(table["batch_size"])
        settings = table.assign(batch_size=sizes.astype(int))
    if "options" in table:  # Earlier releases had none.
        options = table["options"].fillna("")
        varies = options.groupby(table["workload"]).transform("nunique") > 1
        names = names.mask(varies & (options != ""), names + ", " + options)
    for setting in filter(table.columns.__contains__, (*_SETTINGS, *_SIZES)):
        values = settings[setting].dropna()
        values = values.map("{:.3g}".format) if setting == "file_mb" else values.astype(str)
        # A size is only named where nothing else explains it.
        within = names if setting in _SIZES else table["workload"]
        varies = values.groupby(within).transform("nunique").reindex(table.index) > 1
        names = names.mask(
            varies, names + f", {setting}=" + values.astype(str).reindex(table.index)
        )
    return table.assign(workload=names)


def _whole_rounds(runs: pd.DataFrame) -> pd.DataFrame:
    """After an interruption, some entrants have had one more run than others."""
    if "interrupted" not in runs or not runs["interrupted"].eq(True).any():
        return runs
    entrants = runs.groupby(["reader", "device"], sort=False)
    return entrants.head(entrants.size().min())


def _standings(table: pd.DataFrame, baseline: str | None) -> Iterator[dict[str, Any]]:
    runs = {entrant(*key): rows for key, rows in table.groupby(["reader", "device"], sort=False)}
    rates = {name: rows["examples_per_s"].to_numpy(float) for name, rows in runs.items()}
    ranked = sorted(set(rates) - {LIMIT} or rates, key=lambda name: np.log(rates[name]).mean())
    base = ranked[0] if baseline is None else one_of("baseline", baseline, rates)
    for name, rows in runs.items():
        mean, low, high = geometric_interval(rates[name])
        speed_up = np.array(ratio(rates[name], rates[base]))
        if len(rates[name]) != len(rates[base]):  # The rounds that both ran only give its spread.
            speed_up *= mean / np.exp(np.log(rates[base]).mean()) / speed_up[0]
        ties = [x for x in ranked if LIMIT != name != x and is_tie(rates[name], rates[x])]
        if name == LIMIT:
            verdict = "limit"
        elif len(rows) < 2:
            verdict = "too few runs"
        elif name == ranked[-1]:
            verdict = "tie" if ties else "fastest"
        else:
            verdict = "tie" if ranked[-1] in ties else "slower"
        yield {
            **{key: rows[key].iloc[0] for key in ("workload", "batch_size", "reader", "device")},
            **{"mean": mean, "low": low, "high": high, "median": np.median(rates[name])},
            **{"slowest": rates[name].min(), "fastest": rates[name].max(), "runs": len(rows)},
            **dict(zip(("speed_up", "speed_up_low", "speed_up_high"), speed_up, strict=True)),
            **{"baseline": base, "verdict": verdict, "tied_with": ", ".join(ties)},
            **{cost: rows[cost].median() for cost in _COSTS if cost in rows},
        }


def summarise_stages(stages: pd.DataFrame) -> pd.DataFrame:
    """Milliseconds a batch for each reader and stage, with the 95% interval and its share."""
    keys = ["workload", "reader", "stage"]
    stages = require_table(stages, "tfrkit.bench.stages", [*keys, "ms_per_batch"])
    groups = kept_apart(stages).groupby(keys, sort=False)["ms_per_batch"]
    summary = pd.DataFrame(
        [(*key, *interval(times)) for key, times in groups], columns=[*keys, "ms", "low", "high"]
    )
    spent = summary["ms"].clip(lower=0)
    totals = spent.groupby([summary["workload"], summary["reader"]]).transform("sum")
    return summary.assign(share=spent / totals)


FEED_KEYS = ["workload", "reader", "device", "transfer", "prefetch"]


def summarise_feeding(steps: pd.DataFrame) -> pd.DataFrame:
    """For each way of feeding: the shares of time spent `waiting` and `busy`, and the throughput.

    `speed` is the examples per second that the model could take if it never waited: an emulated
    accelerator's setting, or what a real device's steps were measured to take. `enough` is
    "yes" or "no" if the whole 95% interval of `busy` is on one side of 90%, or else "cannot tell".
    """
    needed = [*FEED_KEYS, "repeat", "batch_size", "start_s", "wait_s", "step_s"]
    steps = kept_apart(require_table(steps, "tfrkit.bench.feeding", needed))
    optional = steps.reindex(columns=["examples", "accelerator"])
    steps = steps.assign(
        examples=optional["examples"].fillna(steps["batch_size"]),
        accelerator=optional["accelerator"],
    )
    rows = []
    for key, way in steps.groupby(FEED_KEYS, sort=False):
        runs = way.groupby("repeat")[["wait_s", "step_s", "examples"]].sum()
        seconds = runs["wait_s"] + runs["step_s"]
        waiting = np.clip(interval(runs["wait_s"] / seconds), 0, 1)
        throughput = geometric_interval(runs["examples"] / seconds)
        speed = way["accelerator"].iloc[0]
        if pd.isna(speed):
            speed = runs["examples"].sum() / runs["step_s"].sum()
        is_emulated = str(way["device"].iloc[0]).startswith(EMULATED)
        busy, most, least = 1 - waiting
        enough = "yes" if least >= BUSY_ENOUGH else "no" if most < BUSY_ENOUGH else UNSURE
        rows.append((*key, *waiting, *throughput, busy, speed, is_emulated, enough))
    figures = ["waiting", "waiting_low", "waiting_high", "examples_per_s", "low", "high"]
    return pd.DataFrame(rows, columns=[*FEED_KEYS, *figures, "busy", "speed", "emulated", "enough"])


def feed_names(summary: pd.DataFrame) -> pd.Series:
    """Name each row of `summarise_feeding` by its reader, and by its prefetch if that varies."""
    names = summary["reader"].astype(str)
    if summary["prefetch"].nunique() > 1:
        return names + " (" + prefetch_names(summary) + ")"
    return names


def prefetch_names(summary: pd.DataFrame) -> pd.Series:
    """Parallel calls work ahead too, so "none" changes two things, and must name both."""
    return "prefetch " + summary["prefetch"].replace("none", "none, one thread")


def caveats(table: pd.DataFrame) -> list[str]:
    """What a reader of these figures must know."""
    notes = []
    devices = table.get("device", pd.Series([""]))
    if devices.str.startswith(EMULATED).any():
        notes.append("Emulated: each training step is a sleep, and nothing is copied to a device.")
    if "gpu" in table and not devices.str.startswith("GPU").any():
        said = table["gpu"].dropna().astype(str)
        absent = said[said.str.startswith("not measured")]
        notes.append(f"GPU: {absent.iloc[0] if len(absent) else 'not measured: not asked for'}.")
    if note := busy_note(table):
        notes.append(note)
    if "interrupted" in table and table["interrupted"].fillna(False).any():
        notes.append("Interrupted: only the runs that finished are shown.")
    return notes


def busy_note(table: pd.DataFrame) -> str:
    """Return a sentence on who else took the cores, if they took much."""
    others, stolen = table.reindex(columns=["others_cpu", "stolen_cpu"]).mean().fillna(0)
    if others + stolen <= BUSY:
        return ""
    if stolen > others:
        return (
            f"The machine was busy: it is a virtual one, and its host took {stolen:.0%} of the "
            "CPU. Rerun later."
        )
    return (
        f"The machine was busy: other programs used {others:.0%} of the CPU. Close them and rerun."
    )
