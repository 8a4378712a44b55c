"""A layout: the features of a record, together."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tfrkit._records.example import Record, Stored, serialize
from tfrkit._util.errors import Error, about_key, height_and_width, listing, one_of, suggestion
from tfrkit.layouts import meanings, windows
from tfrkit.layouts.bounding_boxes import Boxes
from tfrkit.layouts.features import Feature, Note, Scalar, Values
from tfrkit.layouts.images import Encoded, Image, Mask, Picture, Raw, Uint8Image, Unscaled

RESIZE_MODES = ("stretch", "center_crop", "pad", "random_crop", "random_window")
_CLASSES = re.compile(r"(labels?|class(es)?|category)(_(ids?|text|names?))?")


@dataclass(frozen=True)
class Layout:
    """The features of a record. It drives the writer, the decoders and the views alike."""

    features: Sequence[Feature]
    name: str = field(default="custom", compare=False)
    _resize_mode: str = field(default="stretch", kw_only=True, repr=False)

    @property
    def resize_mode(self) -> str:
        return self._resize_mode

    @property
    def crops_at_random(self) -> bool:
        """Whether decoding an example takes a seed."""
        return self.resize_mode in ("random_crop", "random_window")

    @property
    def scales_cuts(self) -> bool:
        return self.resize_mode != "random_window"

    def __post_init__(self) -> None:
        kinds = (Raw, Encoded, Mask, Uint8Image, Unscaled, Scalar, Values, Boxes, Note)
        if not isinstance(self.features, tuple | list) or not all(
            isinstance(feature, kinds) for feature in self.features
        ):
            raise Error(
                "A Layout takes a list of Raw, Encoded, Mask, Scalar, Values, Boxes and Note "
                f"features, not {self.features!r}."
            )
        object.__setattr__(self, "features", tuple(self.features))
        if not self.outputs:
            raise Error("A Layout needs at least one image or scalar.")
        _require_distinct("name", [feature.name for feature in self.features])
        # Images may share their size keys, and an int64 Scalar may deliver one.
        size_keys = self.size_keys
        keys = list(size_keys)
        for feature in self.features:
            own = [x for x in feature.stored.items() if x[0] not in feature.shared]
            keys += [key for key, dtype in own if key not in size_keys or dtype != "int64"]
        _require_distinct("key", keys)

    @property
    def outputs(self) -> list[Feature]:
        """The features that a batch holds."""
        return [feature for feature in self.features if not isinstance(feature, Note)]

    @property
    def pictures(self) -> list[Picture]:
        return [feature for feature in self.features if isinstance(feature, Picture)]

    @property
    def boxes(self) -> list[Boxes]:
        return [feature for feature in self.features if isinstance(feature, Boxes)]

    @property
    def size_keys(self) -> set[str]:
        return {key for picture in self.pictures for key in picture.size_keys}

    @property
    def label(self) -> Scalar | None:
        """The scalar that holds the class: the one named most like a label, or the only one."""
        scalars = {f.name: f for f in self.features if isinstance(f, Scalar)}
        name = meanings.label_among({name: scalar.dtype for name, scalar in scalars.items()})
        return None if name is None else scalars[name]

    @property
    def class_names(self) -> dict[int, str]:
        """The names of the label's classes, or else those of any feature that has some."""
        for feature in [self.label, *self.features]:
            classes = getattr(feature, "classes", ())
            if classes:
                return {number: name for number, name in enumerate(classes) if name}
        return {}

    @property
    def of_any_size(self) -> list[Picture]:
        """The images whose size in a batch depends on the record."""
        return [picture for picture in self.pictures if None in picture.output_shape]

    @property
    def stored(self) -> dict[str, str]:
        """The keys that a reader needs, each with its type."""
        return {key: dtype for feature in self.outputs for key, dtype in feature.stored.items()}

    @property
    def lengths(self) -> dict[str, int | None]:
        """The keys that hold a list. Where two features share one, a fixed length wins."""
        lengths: dict[str, int | None] = {}
        for feature in self.outputs:
            for key, length in feature.lengths.items():
                lengths[key] = lengths.get(key) or length
        return lengths

    def resized(
        self, size: tuple[int, int], records: Iterable[Record] = (), as_windows: bool = False
    ) -> "Layout":
        """Return the layout with every image and mask resized. `records` show a pair's scale."""
        size = height_and_width("resize", size)
        sizes = windows.sizes_to_scale(self.pictures, records, size, as_windows)
        by = "window" if as_windows else "resize"
        features = [
            f.resized(sizes[f.name], by) if isinstance(f, Picture) else f for f in self.features
        ]
        return replace(self, features=features)

    def unscaled(self) -> "Layout":
        """Return the layout with the scaling of its images left to a later step."""
        features = [f.unscaled() if isinstance(f, Image) else f for f in self.features]
        return replace(self, features=features)

    def with_value_range(self, value_range: tuple[float, float] | str) -> "Layout":
        """Return the layout with its photos in this range, or its images if none is a photo."""
        images = [f for f in self.features if isinstance(f, Image)]
        photos = {f.name: f for f in [x for x in images if x.kind == "photo"] or images}
        features = [
            photos[f.name].with_value_range(value_range) if f.name in photos else f
            for f in self.features
        ]
        return replace(self, features=features)

    def with_resize_mode(self, mode: str) -> "Layout":
        if one_of("resize_mode", mode, RESIZE_MODES) == "stretch":
            return self
        if not self.pictures or not all(picture.resize for picture in self.pictures):
            raise Error(f'resize_mode="{mode}" needs a size.', cure="Pass resize=(height, width).")
        return replace(self, _resize_mode=mode)

    def lists_of(self, boxes: Boxes) -> list[Values]:
        """Return the lists with an entry for each of these boxes, such as their labels."""

        def belongs(values: Values) -> bool:
            nearest = max(self.boxes, key=lambda x: len(os.path.commonprefix([x.key, values.key])))  # noqa: RUF071
            is_named = meanings.of_objects(f"{values.name} {values.key}")
            is_bare = values.name in ("labels", "classes") and values.length == boxes.most
            # Beside bare keys such as "xmin", so is any list of classes that varies in length.
            if "/" not in boxes.key + values.key and values.pad is not None:
                is_bare = is_bare or bool(_CLASSES.fullmatch(values.key.lower()))
            return nearest is boxes and (is_named or is_bare) and not meanings.is_plain(values.name)

        return [f for f in self.features if isinstance(f, Values) and belongs(f)]

    def adapted(self, record: Record) -> "Layout":
        """Return the layout to parse a file with, given its first record."""
        return replace(self, features=[f.adapted(record, self.features) for f in self.features])

    def check(self, record: Record) -> None:
        """Raise `Error` unless the record fits."""
        outputs = self.outputs
        for feature in outputs:
            feature.check_keys(record)
        for feature in outputs:
            with about_key(feature.key):
                feature.check_values(record)
        if self.resize_mode == "random_window":
            windows.check_window(self.pictures, record)

    def encode(self, example: Mapping[str, Any]) -> bytes:
        """Check one example, and serialize it."""
        return serialize(self.as_record(example))

    def as_record(self, example: Mapping[str, Any]) -> Record:
        self._check_names(example)
        record: dict[str, Stored] = {}
        # A size that the example itself gives is stored as given, and the images must agree.
        size_keys = self.size_keys
        for feature in sorted(self.features, key=lambda feature: feature.key not in size_keys):
            if feature.name not in example and not isinstance(feature, Note):
                if isinstance(feature, Scalar) and feature.default is not None:
                    continue
                cause = f'"{feature.name}" is missing; the example has {listing(example)}.'
                raise Error(cause, cure="Add it.")
            with about_key(feature.name):
                for key, values in feature.encode(example.get(feature.name)).items():
                    if key not in record:
                        record[key] = Stored(feature.stored[key], values)
                    elif isinstance(feature, Picture):
                        feature.require_same_size(key, values, record[key].values)
        return record

    def _check_names(self, example: object) -> None:
        names = [feature.name for feature in self.features]
        if not isinstance(example, Mapping):
            cause = f"an example is a dict of {listing(names)}, not a {type(example).__name__}."
            raise Error(cause)
        for name in example:
            if name not in names:
                raise Error(
                    f'"{name}" is not in the layout, which has {listing(names)}, and would be '
                    "lost.",
                    cure=suggestion(name, names) or "Remove it, or add it to the layout.",
                )


def _require_distinct(what: str, names: list[str]) -> None:
    twice = sorted({name for name in names if names.count(name) > 1})
    if twice:
        raise Error(f"Two features have the {what} {listing(twice)}.", cure="Rename one.")


def require_layout(layout: object) -> Layout:
    if not isinstance(layout, Layout):
        hint = "Call it to get the layout" if callable(layout) else "Make one with tfrkit.layouts"
        cause = f"layout must be a Layout, not {layout!r}."
        raise Error(cause, cure=f"{hint}, as in layouts.mnist().")
    return layout
