"""Controls above a picture that is redrawn in place."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ipywidgets
from IPython.display import DisplayHandle, Image, Pretty, display
from matplotlib.figure import Figure

from tfrkit.errors import Error
from tfrkit.views.canvas import as_png

SLIDER: dict[str, Any] = {"continuous_update": False}
"""Redraw when the handle is let go, not at every step on the way."""


class Panel:
    """The picture is an ordinary output, updated by its id: it never blanks, and it is saved.

    `controls` holds the widgets by name, and `figure` is what they show now.
    """

    def __init__(self, controls: Mapping[str, Any], draw: Callable[..., Figure]) -> None:
        self.controls = dict(controls)
        self._draw, self._paused = draw, False
        self._handles: list[DisplayHandle] = []
        self.figure: Figure | None = None
        self._output: Image | Pretty = self._picture()
        self._box = ipywidgets.Box(list(controls.values()), layout={"flex_flow": "row wrap"})
        for control in controls.values():
            control.observe(self._redraw, "value")

    def _ipython_display_(self) -> None:
        display(self._box)
        if handle := display(self._output, display_id=True):
            self._handles.append(handle)

    def _picture(self) -> Image:
        self.figure = self._draw(**{name: c.value for name, c in self.controls.items()})
        return Image(as_png(self.figure))

    def _redraw(self, change: object = None) -> None:
        if self._paused:
            return
        try:
            self._output = self._picture()
        except Error as error:  # Raised here, it would only reach JupyterLab's log console.
            self.figure, self._output = None, Pretty(f"Cannot draw this. {error}")
        for handle in self._handles:
            handle.update(self._output)

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = paused
