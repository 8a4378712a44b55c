"""What programs and lessons written for a release rely on.

For a new release, store the output of `public_surface.py` beside the others.
"""

import inspect
import json
import pkgutil

import public_surface
import pytest
from helpers import ROOT, TINY, numbered, write_records

import tfrkit

RELEASED = {
    f"{path.stem}: {name}": (name, value)
    for path in (ROOT / "tests" / "stored").glob("api_*.json")
    for name, value in json.loads(path.read_text()).items()
}
IMPORTED_BY_LESSONS = [
    "devices:placed",
    "readers.indexed:indexed",
    "readers.stages:read_records",
    "records.framing:frame",
]


def test_every_released_call_still_binds_to_the_same_parameters_and_defaults():
    now = public_surface.public_names()
    released = [(name, value) for name, value in RELEASED.values() if " " not in name]
    assert len(released) > 60
    for name, old in released:
        if name == "augment.color_jitter":  # Its range is the layout's by default, which None says.
            old = [[*p[:2], "None"] if p[0] == "value_range" else p for p in old]
        positional = [p for p in old if p[1] == "POSITIONAL_OR_KEYWORD"]
        assert now[name][: len(positional)] == positional, name
        assert [p for p in old if p not in now[name]] == [], name
        assert all(p[2] is not None for p in now[name] if p not in old), f"{name} needs more"


def test_every_released_flag_is_unchanged_and_no_new_one_is_required():
    now = public_surface.flags()
    released = {name: value for name, value in RELEASED.values() if " " in name}
    assert len(released) > 50
    assert {name: now.get(name) for name in released} == released
    commands = {name.split()[0] for name in released}
    added = [name for name in now if name not in released and name.split()[0] in commands]
    assert [name for name in added if now[name][2]] == []


@pytest.mark.parametrize("name", IMPORTED_BY_LESSONS)
def test_what_released_lessons_import_can_be_printed(name):
    assert "def " in inspect.getsource(pkgutil.resolve_name(f"tfrkit.{name}"))


def test_the_results_of_public_calls_keep_their_attributes(tmp_path):
    path = write_records(tmp_path / "a", numbered(4))
    attributes = [
        (tfrkit.load(path, TINY, reader="indexed"), "layout skipped records as_dataset"),
        (tfrkit.inspect(path), "records payload files features labels problems sound layout"),
        (tfrkit.inspect(path), "candidates as_dict code"),
        (tfrkit.repair(path, tmp_path / "b"), "path kept lost"),
        (TINY, "features name outputs pictures label resized"),
    ]
    for result, names in attributes:
        assert [name for name in names.split() if not hasattr(result, name)] == []
    assert isinstance(tfrkit.Error("text"), ValueError) and str(tfrkit.Error("text")) == "text"
