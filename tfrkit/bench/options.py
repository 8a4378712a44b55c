"""The arguments that choose a benchmark's entrants, and `load`'s keywords for them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfrkit._load.loader import open_for_plan
from tfrkit._load.readers.plan import Plan
from tfrkit._load.source import OpenSource
from tfrkit._records.paths import Source
from tfrkit._util.errors import Error, one_of
from tfrkit._util.markup import literal
from tfrkit.augment import Augmentation
from tfrkit.bench.own_pipelines import Pipeline
from tfrkit.layouts import Layout

FOR_SOURCE = ("resize", "resize_mode", "split", "skip_damaged")
_FOR_PLAN = (
    *("batch_size", "shuffle", "threads", "augment", "cache", "value_range"),
    *("seed", "drop_remainder", "shard", "service", "transfer"),
)
_CHANGE_THE_SPEED = ("resize_mode", "split", "cache", "value_range", "seed", "shard", "transfer")


class Options(NamedTuple):
    readers: Sequence[str] | None = None
    pipelines: Mapping[str, Pipeline] | None = None
    devices: Sequence[str] | None = None
    batch_size: int = 128
    shuffle: int = 1000
    threads: int | None = None
    augment: Augmentation | None = None
    resize: tuple[int, int] | None = None
    workload: str | None = None
    resize_mode: str = "stretch"
    split: str | None = None
    skip_damaged: bool = False
    cache: bool = False
    value_range: tuple[float, float] | str | None = None
    seed: int | None = None
    drop_remainder: bool = False
    shard: tuple[int, int] | None = None
    service: str | None = None
    transfer: str = "float32"

    def updated(self, keywords: Mapping[str, Any]) -> "Options":
        """Take `load`'s keywords too. `epochs` has no effect, since the data is repeated."""
        for name in keywords:
            one_of("An option", name, [*self._fields, "reader", "device", "epochs"])
        options = self._replace(**{x: keywords[x] for x in keywords if x in self._fields})
        for one, several in (("reader", "readers"), ("device", "devices")):
            if keywords.get(one) is not None:
                if getattr(options, several) is not None:
                    raise Error(f"{one} and {several} are both given.", cure="Pass one of them.")
                options = options.updated({several: [keywords[one]]})
        return options

    def changed(self, names: Sequence[str] = (*FOR_SOURCE, *_FOR_PLAN)) -> dict[str, Any]:
        """Return those of `load`'s keywords that are not at their defaults."""
        values = {name: getattr(self, name) for name in names}
        return {x: values[x] for x in names if repr(values[x]) != repr(self._field_defaults[x])}

    def as_text(self) -> str:
        """The keywords that have no column of their own, so that such runs are not pooled."""
        words = [f"{name}={literal(x)}" for name, x in self.changed(_CHANGE_THE_SPEED).items()]
        return ", ".join(words + ["a service"] * bool(self.service))

    def plan(self) -> Plan:
        device = None if self.transfer == "float32" else "CPU"  # Each entrant names its own.
        return Plan(epochs=None, device=device, **{x: getattr(self, x) for x in _FOR_PLAN})

    def open(self, source: Source, layout: Layout | str | None) -> tuple[OpenSource, Plan]:
        return open_for_plan(source, layout, self.plan(), to_time=True, **self.changed(FOR_SOURCE))
