"""The progress bar: a widget in a notebook, text in a terminal, nothing in a pipe."""

from collections.abc import Iterable
from typing import Any


def progress_bar(
    items: Iterable[Any] | None, *, show: bool | None, label: str, unit: str, **options: Any
) -> Any:
    if show is False:
        from tqdm.std import tqdm
    else:  # It looks for a notebook, which is slow.
        from tqdm.auto import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor is a thread that never ends.

    hide = None if show is None else not show
    return Bar(items, desc=label, unit=unit, disable=hide, leave=False, **options)
