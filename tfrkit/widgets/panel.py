"""Controls above an image that is redrawn in place."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ipywidgets
from IPython.display import DisplayHandle, Image, Pretty, display
from matplotlib.figure import Figure

from tfrkit._util.markup import escaped, png_url
from tfrkit.errors import Error
from tfrkit.views.canvas import as_png

SLIDER: dict[str, Any] = {"continuous_update": False}
"""Redraw when the handle is let go, not at every step on the way."""
_HIDE_OLD_IMAGE = (
    "<style>.jp-OutputArea-child:has(.tfrkit-stand-in) + .jp-OutputArea-child "
    "{display: none}</style>"
)


def _connection() -> object:
    """Changes when a page connects to the kernel, and so asks for the state of its widgets."""
    return getattr(ipywidgets.Widget, "_control_comm", None)


def _as_html(output: Image | Pretty) -> str:
    data = output.data or ""
    content = (
        f'<img src="{png_url(data)}" style="max-width:100%">'
        if isinstance(data, bytes)
        else escaped(data)
    )
    return f'{_HIDE_OLD_IMAGE}<div class="tfrkit-stand-in">{content}</div>'


class Panel:
    """The image is an ordinary output, updated by its id: it never blanks, and it is saved.

    A page that is reloaded forgets the ids. From then on, a widget stands in for the image.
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
        self._stand_in = ipywidgets.HTML(layout={"display": "none", "width": "100%"})
        self._connection = _connection()
        self._box = ipywidgets.Box([*children, self._stand_in], layout={"flex_flow": "row wrap"})

    def _ipython_display_(self) -> None:
        self._connection, self._stand_in.value, self._stand_in.layout.display = (
            _connection(),
            "",
            "none",
        )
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
        if _connection() is not self._connection:
            self._stand_in.value, self._stand_in.layout.display = _as_html(output), None

    @contextmanager
    def _together(self) -> Iterator[None]:
        """Change several controls without a redraw for each."""
        paused, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = paused
