"""Named layouts for the command line: from a name with arguments, or from a file's first record."""

import ast
import inspect
from contextlib import suppress

from tfrkit import layouts, samples
from tfrkit.errors import Error, listing, one_of
from tfrkit.features import Layout, Note, require_layout
from tfrkit.matching import adapted, check_record
from tfrkit.records.shards import Shard

NAMES = [name for name in layouts.__all__ if name.islower()]
_TOLD_BY_A_RECORD = ("composite", "triplets", "patch_pairs", "mnist", "cifar10", "domain")


def from_text(text: str) -> Layout:
    """The layout written as in Python: "mnist", or "super_resolution(96, 96, scale=4)"."""
    name = one_of("--layout", text.partition("(")[0].strip(), NAMES)
    make = getattr(layouts, name)
    try:
        call = ast.parse(text.strip() if "(" in text else f"{name}()", mode="eval").body
        if not isinstance(call, ast.Call):
            raise SyntaxError
        values = [ast.literal_eval(value) for value in call.args]
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        inspect.signature(make).bind(*values, **keywords)
    except (SyntaxError, TypeError, ValueError):
        parameters = ", ".join(inspect.signature(make).parameters)
        raise Error(
            f"--layout {text!r} does not fit {name}({parameters}). "
            'Write it in quotes, with plain values: "super_resolution(96, 96, scale=4)".'
        ) from None
    return make(*values, **keywords)


def given_or_from_file(layout: Layout | None, shard: Shard) -> Layout:
    return from_file(shard) if layout is None else require_layout(layout)


def from_file(shard: Shard) -> Layout:
    """A sample's own layout, or the named one with exactly the first record's keys and sizes."""
    if sample := samples.name_of(shard.path):
        return samples.layout(sample)
    record = shard.first_record()
    for layout in map(from_text, _TOLD_BY_A_RECORD):
        notes = {feature.key for feature in layout.features if isinstance(feature, Note)}
        if set(record) - notes == set(layout.stored):
            with suppress(Error):
                check_record(adapted(layout, record), record)
                return layout
    raise Error(
        f"{shard.path}: the first record, with keys {listing(record)}, does not tell the layout. "
        'Name it, as in --layout "super_resolution(96, 96, scale=4)" or "labelled(48, 64, 3)".'
    )
