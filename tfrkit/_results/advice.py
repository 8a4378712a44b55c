"""Results in words: a table for the terminal, and advice."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from tfrkit._results.cores import on_capacity
from tfrkit._results.summary import (
    BUSY_ENOUGH,
    LIMIT,
    caveats,
    entrant,
    feed_names,
    is_tie,
    prefetch_names,
    ratio,
    setting_name,
    summarise,
    summarise_feeding,
    summarise_stages,
)
from tfrkit._util.errors import Error, printable

_FIXES = {
    "read": 'To reduce it, use smaller records, no compression or reader="indexed".',
    "parse": 'To reduce it, parse a batch at a time. reader="indexed" skips parsing.',
    "decode": "Store images raw, at the model's input size. If they already are, this is the "
    'conversion to float32, which transfer="uint8" moves to the device.',
    "augment": "Augment whole batches with few ops, or on the device.",
    "hand-over": "This overhead is paid once per batch, so larger batches reduce it.",
}


def as_text(results: pd.DataFrame) -> str:
    summary = summarise(results)
    columns = {
        "workload": summary["workload"].map(printable),
        "reader": summary["reader"].astype(str).map(printable),
        "device": summary["device"],
        "examples/s": summary["mean"].map("{:,.0f}".format),
        "95% interval": [_interval(*ends) for ends in summary[["low", "high"]].to_numpy()],
        "over slowest": summary["speed_up"].map("{:.1f}x".format),
        "beside fastest": summary["verdict"],
    }
    for name, heading in (("first_batch_s", "first (s)"), ("wait_p99_ms", "p99 (ms)")):
        if name in summary:
            columns[heading] = summary[name].map("{:.2f}".format)
    return pd.DataFrame(columns).to_string(index=False)


def _interval(low: float, high: float) -> str:
    return "none" if math.isnan(low) else f"{low:,.0f} to {high:,.0f}"


def advice(*tables: pd.DataFrame) -> str:
    """Sentences computed from the tables of `tfrkit.bench`, one to a line."""
    if not tables or not all(isinstance(table, pd.DataFrame) for table in tables):
        raise Error("advice takes tables from benchmark, capacity, sweep, stages or feeding.")
    lines = [line for table in tables for line in _on_own_pipelines(table)]
    for table in tables:
        kinds = {"stage": _on_stages, "step_s": _on_feeding, "sweep": _on_sweeps}
        kinds["cores_needed"] = on_capacity
        say = next((kinds[column] for column in kinds if column in table), _on_benchmarks)
        lines += say(table)
    lines += dict.fromkeys(note for table in tables for note in caveats(table))
    return "\n".join(map(printable, lines))


def _on_own_pipelines(results: pd.DataFrame) -> Iterator[str]:
    if "examples_compared" not in results:
        return
    # Only the kit's own readers are checked against each other.
    names = set(results.loc[results["examples_compared"] == 0, "reader"]) - {LIMIT}
    # diagnose takes only datasets. Older results do not say which those are.
    not_datasets = {x["reader"] for x in results.to_dict("records") if x.get("is_dataset") is False}
    for workload, standings in summarise(results).groupby("workload", sort=False):
        rows = standings[standings["reader"] != LIMIT].sort_values("mean").to_dict("records")
        for own in (row for row in reversed(rows) if row["reader"] in names):
            name, rate = own["reader"], own["mean"]
            line = f'{workload}: your pipeline "{name}" gives {rate:,.0f} examples per second'
            others = [row for row in rows if row is not own]
            if not others or own["verdict"] == "too few runs":
                yield f"{line}."
            elif own["verdict"] == "slower":
                best = entrant(others[-1]["reader"], others[-1]["device"])
                line += f", and {best} is {others[-1]['mean'] / own['mean']:.1f} times as fast."
                if name in not_datasets:
                    yield f"{line} Port it to tf.data, and prove the port with bench.compare."
                else:
                    yield f"{line} tfrkit.bench.diagnose(dataset) finds its bottleneck."
            else:
                yield f"{line}, and none is clearly faster."


def _on_benchmarks(results: pd.DataFrame) -> Iterator[str]:
    for workload, table in summarise(results).groupby("workload", sort=False):
        rows = table[table["reader"] != LIMIT].sort_values("mean").to_dict("records")
        if not rows:
            continue
        best = rows[-1]
        name = entrant(best["reader"], best["device"])
        if best["verdict"] == "too few runs":
            yield f"{workload}: one run is too few to compare. Increase repeats."
        elif best["verdict"] == "tie":
            yield (
                f"{workload}: {name} ties with {best['tied_with']}: the difference is smaller "
                "than the run-to-run noise."
            )
        elif len(rows) > 1:
            second = entrant(rows[-2]["reader"], rows[-2]["device"])
            lead = best["mean"] / rows[-2]["mean"]
            yield f"{workload}: {name} is fastest, at {lead:.1f} times the throughput of {second}."
        for limit in table.loc[table["reader"] == LIMIT, "mean"]:
            yield (
                f"{workload}: {name} reaches {best['mean'] / limit:.0%} of the throughput of only "
                "copying the pixels from memory and converting them to floats."
            )


def _on_sweeps(results: pd.DataFrame) -> Iterator[str]:
    keys = ["sweep", "workload", "reader", "device"]
    for (setting, workload, *who), runs in results.groupby(keys, sort=False):
        rates: dict[Any, pd.Series] = dict(list(runs.groupby(str(setting))["examples_per_s"]))
        if len(rates) < 2 or who[0] == LIMIT:
            continue
        name = setting_name(setting)
        worst, *_, best = sorted(rates, key=lambda value: rates[value].median())
        if is_tie(rates[best], rates[worst]):
            yield f"{workload}: for {entrant(*who)}, these runs show no effect of {name}."
        else:
            yield (
                f"{workload}: {entrant(*who)} is {ratio(rates[best], rates[worst])[0]:.1f} times "
                f"as fast with {name} {best} as with {worst}."
            )


def _on_stages(stages: pd.DataFrame) -> Iterator[str]:
    groups = summarise_stages(stages).groupby(["workload", "reader"], sort=False)
    for (workload, reader), rows in groups:
        top = rows.sort_values("share").iloc[-1]
        fix = _FIXES[top["stage"]]
        if top["stage"] == "decode" and reader == "tf_data":
            fix = 'For small raw images, most of that is per-call overhead: try "batch_first".'
        elif reader == "indexed" and top["stage"] == "read":
            fix = "That is copying from memory or disk: only smaller records would reduce it."
        share, stage = top["share"], top["stage"]
        yield f"{workload}: {reader} spends {share:.0%} of its time on {stage}. {fix}"


def _on_feeding(steps: pd.DataFrame) -> Iterator[str]:
    groups = summarise_feeding(steps).groupby(["workload", "device"], sort=False)
    for (workload, device), ways in groups:
        if ways["emulated"].all():
            yield f"{workload}: {_on_emulation(ways)}"
            continue
        ways = ways.sort_values("waiting")
        names = ways["transfer"] + ", " + prefetch_names(ways)
        if ways["reader"].nunique() > 1:
            names = ways["reader"] + ", " + names
        least, most = (f"{ways['waiting'].iloc[i]:.0%} ({names.iloc[i]})" for i in (0, -1))
        shares = least if len(ways) == 1 else f"between {least} and {most}"
        if ways["waiting"].iloc[0] > 0.2:
            verdict = "Even in the best case the input pipeline is a bottleneck: time its stages."
        else:
            verdict = "With the best settings, a faster reader would gain little."
        yield f"{workload} on {device}: the model waits for input {shares} of the time. {verdict}"


def _on_emulation(ways: pd.DataFrame) -> str:
    """Return a sentence about one workload at one speed."""
    names = feed_names(ways)
    shares = [
        f"{busy_share(way)} with {name}"
        for name, way in zip(names, ways.to_dict("records"), strict=True)
    ]
    groups = names.groupby(ways["enough"].str.capitalize(), sort=False)
    verdicts = [f"{verdict} with {', '.join(group)}." for verdict, group in groups]
    return (
        f"an emulated accelerator of {ways['speed'].iloc[0]:,.10g} examples per second is busy "
        f"{', '.join(shares)}. At least {BUSY_ENOUGH:.0%}? {' '.join(verdicts)}"
    )


def busy_share(way: Any) -> str:
    """A row of `summarise_feeding`, with its 95% interval if it has one."""
    low, high = 1 - way["waiting_high"], 1 - way["waiting_low"]
    return f"{way['busy']:.0%}" + ("" if math.isnan(low) else f" ({low:.0%} to {high:.0%})")
