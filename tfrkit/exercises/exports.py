"""A learner's progress and benchmark as one file, and reading such a file back."""

import json
import os
import re
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

import tfrkit
from tfrkit._results.summary import summarise
from tfrkit._util.atomic_save import save_if_absent
from tfrkit._util.errors import Error
from tfrkit.exercises import history

FORMAT_VERSION = 1
_KIND, _LARGEST = "tfrkit workshop", 2**24
_STATUSES = (history.CORRECT, history.WRONG, history.NOT_ATTEMPTED)


def export(
    name: str = "", results: pd.DataFrame | None = None, *, folder: str | os.PathLike[str] = "."
) -> Path:
    """Write a new file with your progress and a benchmark, for your instructor. Returns its path.

    It holds `name`, the benchmark with its hardware and versions, and each exercise's status,
    attempts and kinds of mistake: none of your code. With no `results`, it runs a benchmark.
    """
    if not isinstance(name, str):
        found = type(name).__name__
        raise Error(f'name must be text, as in export("your name", results), not a {found}.')
    laptop = history.laptop()
    if results is None:
        measure = tfrkit.bench.benchmark_samples
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Interrupted")  # It says that the runs are kept.
            results = measure(["photos"], repeats=3, seconds=0.2, devices=["CPU"])
        if results["interrupted"].any():
            raise KeyboardInterrupt
    summarise(results)  # Refuses any table that is not a benchmark.
    if "interrupted" in results and results["interrupted"].eq(True).any():
        raise Error("This benchmark was interrupted.", cure="Run it again, or leave results out.")
    content = {
        "kind": _KIND,
        "format_version": FORMAT_VERSION,
        "name": name,
        "laptop": laptop,
        "exported": datetime.now(UTC).isoformat(),
        "progress": history.standing(),
        "results": json.loads(results.to_json(orient="records", double_precision=15)),
    }
    stem = "-".join(["tfrkit", *re.findall(r"\w+", name[:40]), laptop[:4]])
    text = json.dumps(content, indent=1).encode()
    path, copies = Path(folder, f"{stem}.json").expanduser(), 1
    while not save_if_absent(path, text):
        copies += 1
        path = path.with_name(f"{stem}-{copies}.json")
    return path


@dataclass(frozen=True)
class Export:
    path: Path
    name: str
    laptop: str
    exported: datetime
    statuses: dict[str, str]
    mistakes: dict[str, list[str]]
    results: pd.DataFrame


def read_export(path: Path) -> Export:
    """Raises `Error` with the reason why it cannot be used."""
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            raise ValueError
        content = json.loads(path.read_bytes())
        if content["kind"] != _KIND:
            raise ValueError
        if content["format_version"] > FORMAT_VERSION:
            cause = f"it has format version {content['format_version']}."
            raise Error(cause, cure="Upgrade tfrkit")
        rows = {str(row["name"]): row for row in content["progress"]}
        if any(row["status"] not in _STATUSES for row in rows.values()):
            raise ValueError
        return Export(
            path,
            str(content["name"]),
            str(content["laptop"]),
            datetime.fromisoformat(content["exported"]).astimezone(UTC),
            {name: row["status"] for name, row in rows.items()},
            {name: list(map(str, row["mistakes"])) for name, row in rows.items()},
            pd.DataFrame(list(content["results"])),
        )
    except Error:
        raise
    except OSError as error:
        raise Error(f"it cannot be read ({error.strerror})") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        if ".json" not in path.name.lower():
            raise Error("it is not an export of tfrkit, which is a .json file") from None
        raise Error("it is not a complete export of tfrkit.", cure="Ask for it again") from None
