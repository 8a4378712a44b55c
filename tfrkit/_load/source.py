"""Opening a source: its files, and the layout to read them with. No TensorFlow."""

from typing import NamedTuple

from tfrkit import samples
from tfrkit._records.paths import Source
from tfrkit._records.repair import open_without_damage
from tfrkit._records.salvage import Damage
from tfrkit._records.shards import Shard, first_records, open_shards
from tfrkit._util.errors import Error, located
from tfrkit.layouts import Layout
from tfrkit.layouts.text_form import layout_or_hint


class OpenSource(NamedTuple):
    shards: list[Shard]
    layout: Layout
    skipped: list[Damage]


def open_source(
    source: Source,
    layout: Layout | str | None = None,
    resize: tuple[int, int] | None = None,
    *,
    skip_damaged: bool = False,
    shuffle: float | None = None,
    one_size: bool = False,
) -> OpenSource:
    """The first four arguments are `load`'s. The others apply to a layout that is inferred.

    Args:
        shuffle: the buffer that the records will pass through, if their order matters.
        one_size: resize the images if their sizes are mixed, as a benchmark needs.
    """
    if not isinstance(skip_damaged, bool):
        raise Error(f"skip_damaged must be True or False, not {skip_damaged!r}.")
    given, hint = layout_or_hint(layout)
    shards, skipped = open_without_damage(source) if skip_damaged else (open_shards(source), [])
    if layout is None and len(names := {samples.name_of(shard.path) for shard in shards}) == 1:
        given = next((samples.layout(name) for name in names if name), None)
    if given is None:
        from tfrkit._inference import infer_layout  # Large, and of no use with a given layout.

        given = infer_layout(shards, hint, shuffle, one_size and not resize)
    if resize is not None:
        with located(shards[0].name):
            given = given.resized(resize, (record for _, record in first_records(shards)))
    return OpenSource(shards, given, skipped)
