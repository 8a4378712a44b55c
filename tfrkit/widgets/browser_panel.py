"""The record browser."""

import os
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.figure import Figure

from tfrkit import samples
from tfrkit._load.loader.record_store import RecordStore
from tfrkit._load.source import open_source
from tfrkit._records.paths import Source
from tfrkit._util.errors import Error, one_of, printable
from tfrkit.layouts import Layout
from tfrkit.views.classes import draw_classes
from tfrkit.views.examples import ClassNames, Examples, names_by_class, text
from tfrkit.views.galleries import draw_gallery
from tfrkit.views.view_choice import view_for
from tfrkit.widgets.panel import ROOM, Panel, sized, slider

_ON_A_PAGE, _IN_A_HISTOGRAM, _MOST_CLASSES = 6, 32, 2000


def record_browser(
    source: Source | None = None,
    layout: Layout | str | None = None,
    *,
    sample: str | None = None,
    class_names: ClassNames = None,
) -> Panel:
    """Page through records with Previous and Next, and choose the dataset, a class and the zoom.

    Without a source it offers the kit's samples, and starts at `sample`.
    """
    if source is not None:
        if sample is not None:
            raise Error("Pass a source of your own or the name of a sample, not both.")
        data = _Dataset(source, layout, class_names)
        return _Browser({data.name: data}, data.name)
    if layout is not None or class_names is not None:
        raise Error("layout and class_names describe a source; the samples have their own.")
    start = samples.NAMES[0] if sample is None else one_of("sample", sample, samples.NAMES)
    return _Browser(dict.fromkeys(samples.NAMES), start)


class _Dataset:
    def __init__(
        self, source: Source, layout: Layout | str | None, class_names: ClassNames
    ) -> None:
        shards, layout, _ = open_source(source, layout)
        self.name = printable(os.path.basename(shards[0].path))
        self.name += f" and {len(shards) - 1} more" if len(shards) > 1 else ""
        self.records = RecordStore(shards, layout)
        self.class_names = names_by_class(class_names) or layout.class_names
        self.members: dict[Any, Any] = {None: range(len(self.records))}
        if label := self.records.layout.label:
            labels = np.array(self.records.values(label), object)
            classes = {value for value in labels if value == value}  # NaN is no class.
            if len(classes) <= _MOST_CLASSES:
                self.members |= {
                    v: np.flatnonzero(labels == np.array(v, object)) for v in sorted(classes)
                }

    def choices(self) -> list[tuple[str, Any]]:
        names = {None: "all"} | self.class_names
        return [
            (f"{printable(names.get(value) or text(value))} ({len(members):,})", value)
            for value, members in self.members.items()
        ]


class _Browser(Panel):
    def __init__(self, datasets: dict[str, _Dataset | None], start: str) -> None:
        self._datasets = datasets
        self.controls = controls = {
            "data_set": ipywidgets.Dropdown(
                options=list(datasets), value=start, description="Dataset", **sized(260)
            ),
            "only": ipywidgets.Dropdown(description="Class", **sized(260)),
            "position": ipywidgets.IntSlider(description="Position", **slider(524)),
            "zoom": ipywidgets.IntSlider(1, 1, 8, description="Zoom", **slider()),
        }
        self.previous_button = self._step_button("Previous", -_ON_A_PAGE)
        self.next_button = self._step_button("Next", _ON_A_PAGE)
        controls["position"].observe(lambda _: self._fit_buttons(), "value")
        self._fit_controls(classes=True)
        # These come before the redraw, because observers are called in the order they were added.
        controls["data_set"].observe(lambda _: self._follow(classes=True), "value")
        controls["only"].observe(lambda _: self._follow(classes=False), "value")
        choices = [controls[name] for name in ("data_set", "only", "zoom")]
        paging = ipywidgets.HBox([controls["position"], self.previous_button, self.next_button])
        super().__init__(controls, self._page, arranged=[*choices, paging], tallest=505)

    def _step_button(self, description: str, step: int) -> Any:
        def move(button: Any) -> None:
            if not button.disabled:  # A quick second click may have been on its way.
                self.controls["position"].value += step

        button = ipywidgets.Button(description=description, layout={"width": "110px"})
        button.on_click(move)
        return button

    def _fit_buttons(self) -> None:
        position = self.controls["position"]
        self.previous_button.disabled = position.value == 0
        self.next_button.disabled = position.value + _ON_A_PAGE > position.max

    def _data(self) -> _Dataset:
        name = self.controls["data_set"].value
        data = self._datasets[name] or _Dataset(
            samples.path(name), samples.layout(name), samples.class_names(name)
        )
        self._datasets[name] = data
        return data

    def _follow(self, classes: bool) -> None:
        """Change the other controls without a redraw for each."""
        if not self._paused:
            self._paused = True
            try:
                self._fit_controls(classes)
            finally:
                self._paused = False

    def _fit_controls(self, classes: bool) -> None:
        data, only, position = self._data(), self.controls["only"], self.controls["position"]
        if classes:
            only.options, only.disabled = data.choices(), len(data.members) == 1
            only.index = 0
        position.value, position.max = 0, len(data.members[only.value]) - 1
        self._fit_buttons()

    def _page(self, data_set: str, only: Any, position: int, zoom: int) -> Figure:
        data = self._data()
        records, members = data.records, data.members[only]
        patches = any(getattr(picture, "planes", ()) for picture in records.layout.pictures)
        numbers = members[position : position + (_IN_A_HISTOGRAM if patches else _ON_A_PAGE)]
        among = "" if records.is_complete else "the first "
        of_class = "" if only is None else f"{len(members):,} of "
        examples = Examples(
            records.fetch(numbers),
            records.layout,
            _ON_A_PAGE,
            title=f"{data_set}: {of_class}{among}{len(records):,} records",
            class_names=data.class_names,
            zoom=zoom,
            headings=[f"#{number:,}" for number in numbers],
            room=ROOM,
        )
        view = view_for(examples)
        return draw_gallery(examples) if view is draw_classes else view(examples)  # In file order.
