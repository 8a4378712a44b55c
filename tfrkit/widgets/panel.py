"""Controls above an image that is redrawn in place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
from IPython.display import DisplayHandle, Image, Pretty, display
from matplotlib.figure import Figure

from tfrkit._util.errors import Error
from tfrkit._util.markup import escaped, image_tag
from tfrkit.views.canvas import as_png

ROOM = 425
"""Pixels for the rows of images, so that a widget fits JupyterLab on a screen of 1280×720."""
_TALLEST_IMAGE, _SMALLEST_SCALE = 525, 0.6
_HIDE_OLD_IMAGE = (
    "<style>.jp-OutputArea-child:has(.tfrkit-stand-in) + .jp-OutputArea-child "
    "{display: none}</style>"
)


def sized(width: int, label: int = 60) -> dict[str, Any]:
    """Options for a control that is `width` pixels wide, `label` of them for its description."""
    return {"layout": {"width": f"{width}px"}, "style": {"description_width": f"{label}px"}}


def slider(width: int = 260, label: int = 60) -> dict[str, Any]:
    """As `sized`. It redraws when the handle is let go, not at every step on the way."""
    return sized(width, label) | {"continuous_update": False}


def checkbox(description: str, value: bool, width: int = 90) -> Any:
    layout = {"width": f"{width}px"}
    return ipywidgets.Checkbox(value, description=description, indent=False, layout=layout)


def _connection() -> object:
    """Changes when a page connects to the kernel, and so asks for the state of its widgets."""
    return getattr(ipywidgets.Widget, "_control_comm", None)


def _as_html(output: Image | Pretty) -> str:
    if isinstance(output, Image):
        style = f"width:{output.width}px; max-width:100%; display:block"
        content = image_tag(output.data, style=style)
    else:
        content = escaped(output.data or "")
    return f'{_HIDE_OLD_IMAGE}<div class="tfrkit-stand-in">{content}</div>'


class _StandIn(ipywidgets.HTML):
    """Empty, until a page connects. That page has only the image that was last saved."""

    def __init__(self) -> None:
        self.page = _connection()
        self.output: Image | Pretty | None = None
        super().__init__(layout={"width": "100%", "margin": "0"})

    def follow(self, output: Image | Pretty | None) -> None:
        self.output = output
        if output is not None and _connection() is not self.page:
            self.value = _as_html(output)

    def get_state(self, key: Any = None, drop_defaults: bool = False) -> dict[str, Any]:
        if key is None:  # A page that connects asks for the whole state.
            self.follow(self.output)
        return super().get_state(key, drop_defaults)


class Panel:
    """The image is an ordinary output, updated by its id: it never blanks, and it is saved.

    A page that is reloaded forgets the ids. From then on, a widget stands in for the image.
    `controls` holds the widgets by name, and `figure` is what they show now.

    Args:
        arranged: what to show above the image, if not just the controls in their order.
        live: whether every change of a control redraws the image.
        tallest: a figure that is higher than so many pixels is shown scaled down.
    """

    def __init__(
        self,
        controls: Mapping[str, Any],
        draw: Callable[..., Figure],
        *,
        arranged: Sequence[Any] = (),
        live: bool = True,
        tallest: int = _TALLEST_IMAGE,
    ) -> None:
        self.controls = dict(controls)
        self._draw, self._paused, self._tallest = draw, False, tallest
        self._handles: list[DisplayHandle] = []
        self.figure: Figure | None = None
        self._output: Image | Pretty = self._image()
        children = arranged or controls.values()
        if live:
            for control in controls.values():
                control.observe(self._redraw, "value")
        self._stand_in = _StandIn()
        self._box = ipywidgets.Box([*children, self._stand_in], layout={"flex_flow": "row wrap"})

    def _ipython_display_(self) -> None:
        self._stand_in.page, self._stand_in.value = _connection(), ""
        self._stand_in.follow(self._output)
        display(self._box)
        if handle := display(self._output, display_id=True):
            self._handles.append(handle)

    def _image(self) -> Image:
        self.figure = self._draw(**{name: c.value for name, c in self.controls.items()})
        width, height = self.figure.bbox.size
        scale = min(max(self._tallest / height, _SMALLEST_SCALE), 1)
        return Image(as_png(self.figure), width=round(scale * width))

    def _redraw(self, change: object = None) -> None:
        if self._paused:
            return
        try:
            self._show(self._image())
        except Error as error:  # Raised here, it would only reach JupyterLab's log console.
            self.figure = None
            self._show(Pretty(f"Cannot draw this. {error}"))

    def _show(self, output: Image | Pretty) -> None:
        self._output = output
        for handle in self._handles:
            handle.update(output)
        self._stand_in.follow(output)
