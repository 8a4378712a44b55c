"""The progress bar: a line of text in a notebook or a terminal, nothing in a pipe."""

from collections.abc import Iterable
from typing import Any

from tfrkit._util.environment import in_notebook


class _NotebookLine:
    """An output that is rewritten in place. A widget would be saved, and reopen as an error."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = {"text/plain": text.strip()} if text.strip() else {}
        if self._handle:
            self._handle.update(line, raw=True)
        elif line:
            self._handle = display(line, raw=True, display_id=True)

    def flush(self) -> None:
        """Nothing is held back."""


def progress_bar(
    items: Iterable[Any] | None, *, show: bool | None, label: str, unit: str, **options: Any
) -> Any:
    from tqdm.std import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor is a thread that never ends.

    if in_notebook():
        options |= {"file": _NotebookLine(), "ncols": 80, "position": 0}
    hide = None if show is None else not show
    return Bar(items, desc=label, unit=unit, disable=hide, leave=False, **options)
