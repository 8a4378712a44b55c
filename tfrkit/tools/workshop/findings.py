"""One line of `tfrkit doctor`'s report."""

from typing import NamedTuple

from tfrkit._util.environment import python_command


class Observation(NamedTuple):
    """`state` is "ok", "note" or "FAIL". A line of `cure` that is a command starts with "Run: "."""

    state: str
    what: str
    found: str
    cure: str = ""


def reinstall(packages: str) -> str:
    if packages == "tfrkit":
        return "Install tfrkit again, from its wheel or a fresh clone."
    return f"Run: {python_command('-m', 'pip', 'install', '--force-reinstall', *packages.split())}"
