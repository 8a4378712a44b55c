"""What the records of a survey hold: what each key is, and its totals."""

from collections.abc import Iterator, Sequence
from itertools import chain

from tfrkit import samples
from tfrkit._inference import key_names, named_layouts
from tfrkit._inference.declared_readings import declared_reading
from tfrkit._inference.image_checks import ImageChecks
from tfrkit._inference.label_tally import LabelTally
from tfrkit._inference.recognition import KeyReading, recognise, reconciled
from tfrkit._inference.sidecars import Sidecars
from tfrkit._inference.split_tallies import SplitTallies
from tfrkit._inference.tallies import Tally
from tfrkit._records.example import Record, values_of
from tfrkit._records.problems import MOST_LISTED, Kind, Place, Problems
from tfrkit._util.errors import Error
from tfrkit.layouts import Layout, meanings

_FIRST_RECORDS, _FIRST_BYTES, _MOST_KEYS = 64, 2**25, 5000
TYPE_NAMES = {"string": "bytes", "float32": "float", "int64": "int64", None: None}
Parsed = tuple[Place, Record, Record, int]
"""A record's place, its features, a SequenceExample's lists, and its length in bytes."""


class Contents:
    """The first records are held back until they have shown what each key is.

    With `decode`, every image file is decoded. With a `layout`, every record must fit it.
    """

    def __init__(self, *, decode: bool, layout: Layout | None = None) -> None:
        self.problems = Problems()
        self.count = 0
        self.first: list[Record] = []
        self.first_with_lists: list[Record] = []
        self.sidecars = Sidecars()
        self.splits: SplitTallies | None = None
        self.images = ImageChecks(self.problems, decode)
        self.tallies: dict[str, Tally] = {}
        self.readings: dict[str, KeyReading] = {}
        self.pictures = self.images.pictures
        self.labels: LabelTally | None = None
        self.class_names: dict[str, tuple[str, ...]] = {}
        """For the keys that have any, once the survey has ended."""
        self.renamed_label: str | None = None
        """The key that an inferred layout delivers as "label"."""
        self.classic: Layout | None = None
        """The named layout that the first records are in."""
        self.doubted: Layout | None = None
        """A named layout that has their keys and lengths, but that their pixels speak against."""
        self.given = layout
        self._places: list[Place] = []
        """Of the first records."""
        self._main_key = ""

    def read(self, examples: Iterator[Parsed]) -> None:
        waiting, waiting_bytes = [], 0
        for example in examples:
            waiting.append(example)
            waiting_bytes += example[3]
            if len(waiting) >= _FIRST_RECORDS or waiting_bytes > _FIRST_BYTES:
                break
        if waiting:
            self._recognise_keys(waiting)
        for place, record, lists, _ in chain(waiting, examples):
            self._count(place, record, lists)

    def warn(self, kind: Kind, cause: str, cure: str) -> None:
        """Add a warning about all the records. It names the first file."""
        self.problems.note(kind, "warning", self._places[0].file, cause, cure)

    def has_mixed_sizes(self, layout: Layout) -> bool:
        """Whether the layout would put images of several sizes in a batch."""
        return any(self.pictures[picture.key].mixed_sizes for picture in layout.of_any_size)

    def _recognise_keys(self, waiting: list[Parsed]) -> None:
        self.first = [record for _, record, _, _ in waiting]
        whole: list[Record] = [{**record, **lists} for _, record, lists, _ in waiting]
        self.first_with_lists = whole
        keys = sorted({key for record in whole for key in record})[:_MOST_KEYS]
        in_lists = {key for _, _, lists, _ in waiting for key in lists}
        found = {key: x for key in keys if (x := self._recognise(key, whole, key in in_lists))}
        self.given = self.given and self.given.adapted(self.first[0])
        found, sample = reconciled(found, self.first[0]), samples.name_of(waiting[0][0].file)
        if not self.given and sample:
            self.classic = samples.layout(sample)
        elif not self.given and (named := named_layouts.named_layout(self.first, found)):
            is_borne_out = named_layouts.is_borne_out(named, self.first, found)
            self.classic, self.doubted = (named, None) if is_borne_out else (None, named)
        self.readings = named_layouts.settled(self.given or self.classic, self.first, found)
        self._choose_label()
        images = [key for key, x in self.readings.items() if x.options or x.is_list]
        self._main_key = min(
            images, key=lambda x: (self.readings[x].weak, self.rank(x)), default=""
        )

    def _choose_label(self) -> None:
        """Count the key that the layout, and so the views, will take for the label."""
        key = meanings.label_among(self._possible_labels())
        self.renamed_label = key if key and meanings.is_named_like_a_label(key) else None
        if self.given and (given := self.given.label):
            is_named = meanings.is_named_like_a_label(given.name)
            key = given.key if is_named else self.renamed_label or given.key
        for record in self.first:
            if key is not None and len(values_of(record, key)) == 1:
                count = self.sidecars.class_counts.get(key, 0)
                self.labels = LabelTally(key, record, count, self.problems)
                return

    @property
    def size_keys(self) -> set[str]:
        """The keys that state an image's size."""
        return {key for x in self.readings.values() if x.sizes for key in x.sizes.keys}

    def _possible_labels(self) -> dict[str, str | None]:
        """The keys that hold one short value, with their types. A named one may be a list."""
        scalars, others = {}, {*self.size_keys, *self.readings}
        for record in self.first:
            for key, (dtype, values) in record.items():
                if len(values) == 1 and (dtype != "string" or len(values[0]) < 48):
                    scalars[key] = dtype
                elif len(values) and not meanings.is_named_like_a_label(key):
                    others.add(key)
        others.update(x for x in scalars if meanings.of_objects(x) or key_names.is_bookkeeping(x))
        return {key: scalars[key] for key in sorted(scalars.keys() - others)}

    def _recognise(self, key: str, records: Sequence[Record], in_lists: bool) -> KeyReading | None:
        declared = None if in_lists else declared_reading(key, records, self.sidecars)
        return declared or recognise(key, records, in_lists)

    def rank(self, key: str) -> tuple[bool, bool, int, bool]:
        """Among the keys of images, the main one ranks lowest."""
        is_annotation = meanings.like_a_mask(key) or meanings.like_classes(key)
        present = sum(key in record for record in self.first_with_lists)
        return is_annotation, key != "image", -present, not key_names.like_a_picture(key)

    def _count(self, place: Place, record: Record, lists: Record) -> None:
        tallies = self.tallies
        whole = {**record, **lists} if lists else record
        for key, (dtype, values) in whole.items():
            tally = tallies.get(key) or self._new_key(key, place, whole, key in lists)
            if tally and not tally.add(dtype, values):
                cause = (
                    f'"{key}" is stored as {TYPE_NAMES[dtype]} here, but as '
                    f"{TYPE_NAMES[tally.dtype]} before, and TensorFlow parses one type for a key."
                )
                cure = "Write the records again with one type, or read the two kinds apart."
                self.problems.add(("type", key), "error", place, cause, cure)
        if len(whole) != len(tallies):  # Most records have every key, and need no set.
            for key in tallies.keys() - whole.keys():
                if len(absent := tallies[key].absent_from) < MOST_LISTED:
                    absent.append(place)
        for key, reading in self.readings.items():
            if key in (whole if reading.is_list else record):
                self.images.check(reading, place, whole)
        labels = self.labels.add(place, record) if self.labels else ()
        if self.splits:
            self.splits.add(place, whole, self._main_key, labels)
        if self.given:
            try:
                self.given.check(record)
            except Error as error:
                self.problems.add_error(("layout", error.key), place, error)
        self.count += 1
        if self.count <= MOST_LISTED:
            self._places.append(place)

    def _new_key(self, key: str, place: Place, record: Record, in_lists: bool) -> Tally | None:
        if len(self.tallies) >= _MOST_KEYS:
            cause = f"there are more than {_MOST_KEYS:,} keys, and the rest are not described."
            self.problems.note(("keys",), "warning", place.file, cause, "Use fewer keys.")
            return None
        self.tallies[key] = tally = Tally(in_lists=in_lists)
        tally.absent_from += self._places
        tally.like_pixels = 0 if meanings.like_a_corner(key) else None
        if self.count >= len(self.first) and (reading := self._recognise(key, [record], in_lists)):
            self.readings[key] = reading
        return tally
