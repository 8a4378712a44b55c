"""Controls above an image that is redrawn in place."""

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
    """The image is an ordinary output, updated by its id: it never blanks, and it is saved.

    `controls` holds the widgets by name, and `figure` is what they show now. With
    `buttons`, the image waits for them.
    """

    def __init__(
        self, controls: Mapping[str, Any], draw: Callable[..., Figure], buttons: Any = None
    ) -> None:
        self.controls = dict(controls)
        self._draw, self._paused = draw, False
        self._handles: list[DisplayHandle] = []
        self.figure: Figure | None = None
        self._output: Image | Pretty = self._picture()
        children = list(controls.values())
        if buttons:
            children.append(buttons)
        else:
            for control in children:
                control.observe(self._redraw, "value")
        self._box = ipywidgets.Box(children, layout={"flex_flow": "row wrap"})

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
            self._show(self._picture())
        except Error as error:  # Raised here, it would only reach JupyterLab's log console.
            self.figure = None
            self._show(Pretty(f"Cannot draw this. {error}"))

    def _show(self, output: Image | Pretty) -> None:
        self._output = output
        for handle in self._handles:
            handle.update(output)

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = paused
