"""What a folder says about its records: the files of TFDS, TF-Slim, Earth Engine and detectors."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tfrkit._inference.name_files import NameFile
from tfrkit._records.problems import Problems

_FAILURES = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Array(NamedTuple):
    """A feature of TFDS. `storage` is "image", "mask", or a tensor's encoding, such as "bytes"."""

    shape: tuple[int | None, ...]
    dtype: str
    storage: str


@dataclass
class Sidecars:
    arrays: dict[str, Array] = field(default_factory=dict)
    class_counts: dict[str, int] = field(default_factory=dict)
    shard_lengths: dict[str, int] = field(default_factory=dict)
    """By file name."""
    box_classes: set[int] = field(default_factory=set)
    """The numbers in a label map."""
    patch: tuple[int, int] | None = None
    """The height and width of Earth Engine's patches."""
    _name_files: dict[str, NameFile] = field(default_factory=dict)

    def name_file(self, key: str, is_label: bool) -> NameFile | None:
        own = self._name_files.get(_plain(key))
        return own or (self._name_files.get("") if is_label else None)


def read_sidecars(path: str, problems: Problems) -> Sidecars:
    """Those beside a file of records. One that cannot be read is a warning."""
    found, folder = Sidecars(), Path(path).parent
    readers = {
        "features.json": _read_features,
        "dataset_info.json": _read_info,
        "*mixer*.json": _read_mixer,
        "*.labels.txt": _read_labels,
        "[Ll]abels.txt": _read_labels,
        "*.pbtxt": _read_label_map,
    }
    for pattern, read in readers.items():
        for file in sorted(filter(Path.is_file, folder.glob(pattern))):
            try:
                read(found, file, file.read_text(encoding="utf-8-sig"), path)
            except UnicodeDecodeError:
                cause, cure = "is not UTF-8 text, and is not used.", "Save it as UTF-8."
                problems.note(("sidecar", file), "warning", file, cause, cure)
            except _FAILURES as error:
                cause = f"cannot be read ({type(error).__name__}: {error}), and is not used."
                problems.note(("sidecar", file), "warning", file, cause, "Restore it.")
    return found


def _plain(key: str) -> str:
    """TFDS spells the "/" of a key as "-" or "." in a file's name."""
    return re.sub(r"[/.]", "-", key)


def _read_labels(found: Sidecars, file: Path, text: str, path: str) -> None:
    """A plain "labels.txt" is stored under no key, and is for the label."""
    key = file.name[: -len("labels.txt")].removesuffix(".")
    found._name_files[_plain(key)] = NameFile(file, text.split("\n"), is_of_tfds=bool(key))


def _read_label_map(found: Sidecars, file: Path, text: str, path: str) -> None:
    """The Object Detection API's classes. Of several such files, every class counts."""
    text = re.sub(r"(?m)^\s*#.*|keypoints\s*:?\s*\{[^}]*\}", "", text)
    for item in re.findall(r"\bitem\s*:?\s*\{([^}]*)", text):
        found.box_classes.update(map(int, re.findall(r"\bid\s*:\s*(\d+)", item)))


def _read_mixer(found: Sidecars, file: Path, text: str, path: str) -> None:
    """Of several exports in one folder, the one whose name starts like the records'."""
    prefix = file.name.partition("mixer")[0].rstrip("-_")
    if Path(path).name.startswith(prefix):
        width, height = map(int, json.loads(text)["patchDimensions"])
        found.patch = (height, width) if min(height, width) > 0 else None


def _read_info(found: Sidecars, file: Path, text: str, path: str) -> None:
    info = json.loads(text)
    splits = info.get("splits", [])
    for split in splits if isinstance(splits, list) else []:  # Hugging Face's are a dict.
        lengths = split.get("shardLengths", [])
        for index, length in enumerate(lengths):
            name = f"{info['name']}-{split['name']}.tfrecord-{index:05}-of-{len(lengths):05}"
            found.shard_lengths[name] = int(length)


def _read_features(found: Sidecars, file: Path, text: str, path: str) -> None:
    for key, kind, content in _leaves(json.loads(text), ""):
        if kind == "ClassLabel":
            found.class_counts[key] = int(
                content.get("numClasses") or content.get("num_classes") or 0
            )
        elif kind in ("Image", "LabeledImage", "Tensor"):
            shape = content.get("shape") or []
            sides = shape.get("dimensions", []) if isinstance(shape, dict) else shape
            known = tuple(None if side is None or int(side) < 0 else int(side) for side in sides)
            pictures = {"Image": "image", "LabeledImage": "mask"}
            storage = pictures.get(kind) or content.get("encoding", "none")
            found.arrays[key] = Array(known, str(content.get("dtype", "uint8")), storage)


def _leaves(node: dict[str, Any], key: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each feature's key, class and settings, in the old form of the file or the new."""
    kind = (node.get("pythonClassName") or node.get("type", "")).rpartition(".")[2]
    content = next((value for value in node.values() if isinstance(value, dict)), {})
    if kind == "FeaturesDict":
        children = content if "type" in node else content.get("features", {})
        for name, child in children.items():
            yield from _leaves(child, f"{key}/{name}" if key else name)
    elif kind == "Sequence":
        yield from (leaf for leaf in _leaves(content["feature"], key) if leaf[1] == "ClassLabel")
    else:
        yield key, kind, content
