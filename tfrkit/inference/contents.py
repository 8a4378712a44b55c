"""What the records of a survey hold: totals for every key, and a check of every image."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrkit.errors import Error, about_key, times
from tfrkit.inference import key_names, named_layouts
from tfrkit.inference.class_names import ClassNames
from tfrkit.inference.declared_readings import declared_reading
from tfrkit.inference.recognition import Reading, recognise, reconciled
from tfrkit.inference.sidecars import Sidecars
from tfrkit.inference.split_tallies import SplitTallies
from tfrkit.inference.tallies import Labels, PictureTally, Tally
from tfrkit.layouts import Layout, Picture, image_files
from tfrkit.layouts.annotations import Fault
from tfrkit.layouts.packing import packing_of_tensor, unpacked
from tfrkit.records.example import Record, values_of
from tfrkit.records.limits import PastLimit
from tfrkit.records.problems import MOST_LISTED, Place, Problems
from tfrkit.records.tensor_proto import parse_tensor

_FIRST_RECORDS, _FIRST_BYTES, _MOST_KEYS = 64, 2**25, 5000
TYPE_NAMES = {"string": "bytes", "float32": "float", "int64": "int64", None: None}
_MOST_OFFENDERS, _OF_ONE_KIND = 8, 3


class Offender(NamedTuple):
    """A record that is kept to be drawn."""

    place: Place
    record: Record
    fault: Fault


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
        self.names: ClassNames | None = None
        self.offenders: list[Offender] = []
        self.tallies: dict[str, Tally] = {}
        self.readings: dict[str, Reading] = {}
        self.pictures: dict[str, PictureTally] = {}
        self.labels: Labels | None = None
        self.classic: Layout | None = None
        """The named layout that the first records are in."""
        self.start: Place | None = None
        self._decode, self.given = decode, layout
        self._waiting: list[tuple[Place, Record, Record]] | None = []
        self._waiting_bytes = 0
        self._fixed: dict[str, int] = {}
        self._places: list[Place] = []
        self._main_key, self._class_count = "", 0

    def add(self, place: Place, record: Record, lists: Record, size: int) -> None:
        if self._waiting is None:
            self._count(place, record, lists)
            return
        self._waiting.append((place, record, lists))
        self._waiting_bytes += size
        if len(self._waiting) >= _FIRST_RECORDS or self._waiting_bytes > _FIRST_BYTES:
            self.flush()

    def flush(self) -> None:
        """Recognise the keys of the records that were held back, and count those records."""
        waiting, self._waiting = self._waiting or [], None
        if not waiting:
            return
        self.start, self.first = waiting[0][0], [record for _, record, _ in waiting]
        whole: list[Record] = [{**record, **lists} for _, record, lists in waiting]
        self.first_with_lists = whole
        keys = sorted({key for record in whole for key in record})[:_MOST_KEYS]
        in_lists = {key for _, _, lists in waiting for key in lists}
        found = {key: x for key in keys if (x := self._recognise(key, whole, key in in_lists))}
        self.given = self.given and self.given.adapted(self.first[0])
        self.classic, self.readings = named_layouts.settle_readings(
            self.start.file, self.first, reconciled(found, self.first[0]), self.given
        )
        for key, reading in self.readings.items():
            self._watch(key, reading)
        self._find_label()
        images = [key for key, x in self.readings.items() if x.options or x.is_list]
        self._main_key = min(images, key=self._rank, default="")
        for entry in waiting:
            self._count(*entry)

    def _recognise(self, key: str, records: Sequence[Record], in_lists: bool) -> Reading | None:
        if in_lists:
            reading = recognise(key, records, in_lists=True)
            return reading if reading and reading.is_list else None
        return declared_reading(key, records, self.sidecars) or recognise(key, records)

    def _rank(self, key: str) -> tuple[bool, bool, bool]:
        is_annotation = key_names.like_a_mask(key) or key_names.like_classes(key)
        return is_annotation, not self.readings[key].certain, not key_names.like_a_picture(key)

    def _find_label(self) -> None:
        for record in self.first:
            if (key := key_names.label_key(record)) and key not in self.readings:
                (value,) = record[key].values
                packing = packing_of_tensor(value) if isinstance(value, bytes) else None
                self.labels = Labels(key, packing)
                if packing:
                    self.labels.are_classes = len(unpacked(value, packing)) == 1
                elif isinstance(value, bytes):
                    self.labels.are_classes = key_names.is_a_name(value)
                names = key_names.names_key(record, key)
                self.names = ClassNames(names) if names else None
                self._class_count = self.sidecars.class_counts.get(key, 0)
                return

    @property
    def class_names(self) -> dict[str, tuple[str, ...]]:
        """For the keys that have any: from the folder, or else from a key beside the label."""
        label = self.labels.key if self.labels else None
        names = {key: self.sidecars.class_names(key, key == label) for key in self.tallies}
        if label and self.names and not names[label]:
            names[label] = self.names.names
        return {key: classes for key, classes in names.items() if classes}

    def add_offender(self, offender: Offender) -> None:
        alike = [x for x in self.offenders if x.fault[:2] == offender.fault[:2]]
        is_new = all(x.place != offender.place for x in self.offenders)
        if is_new and len(alike) < _OF_ONE_KIND and len(self.offenders) < _MOST_OFFENDERS:
            self.offenders.append(offender)

    def _watch(self, key: str, reading: Reading) -> None:
        self.readings[key], self.pictures[key] = reading, PictureTally()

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
        if len(record) + len(lists) != len(tallies):
            for key in tallies.keys() - record.keys() - lists.keys():
                if len(absent := tallies[key].absent_from) < MOST_LISTED:
                    absent.append(place)
        for key, reading in self.readings.items():
            if key in record and reading.options:
                self._check(reading, reading.options[0], place, record)
            elif key in whole and reading.is_list:
                self._check_list(key, place, whole)
            elif key in record and reading.tensor:
                self._check_tensor(key, place, record)
        labels = self._count_labels(place, record, self.labels) if self.labels else ()
        if self.splits:
            self.splits.add(place, values_of(whole, self._main_key), labels)
        if self.given:
            try:
                self.given.check(record)
            except Error as error:
                self.problems.add_error(("layout", error.key), place, error)
        self.count += 1
        if self.count <= MOST_LISTED:
            self._places.append(place)

    def _count_labels(self, place: Place, record: Record, labels: Labels) -> Sequence[Any]:
        if not labels.are_classes or labels.key not in record:
            return ()
        values = record[labels.key].values
        if labels.packing:
            try:
                values = unpacked(values[0], labels.packing).tolist()
            except (Error, IndexError, AttributeError):
                cause = f'"{labels.key}" is not a serialized tensor like the first record\'s.'
                self.problems.add(("type", labels.key), "error", place, cause, "Write it again.")
                return ()
        if len(values) == 1:
            labels.add(values[0])
            if self.names:
                self.names.add(place, values[0], record)
        else:
            labels.has_lists = labels.has_lists or len(values) > 1
            for value in values:
                labels.add(value)
        for value in values if self._class_count else ():
            if not isinstance(value, bytes) and not -1 <= value < self._class_count:
                cause = (
                    f'"{labels.key}" is {value}, but features.json has {self._class_count} classes.'
                )
                self.problems.add(
                    ("class", labels.key), "error", place, cause, "Correct the label."
                )
        return values if labels.are_classes else ()

    def _new_key(self, key: str, place: Place, record: Record, in_lists: bool) -> Tally | None:
        if len(self.tallies) >= _MOST_KEYS:
            cause = f"there are more than {_MOST_KEYS:,} keys, and the rest are not described."
            self.problems.add("keys", "warning", place, cause, "Use fewer keys.").count = 1
            return None
        self.tallies[key] = tally = Tally(in_lists=in_lists)
        tally.absent_from += self._places
        tally.like_pixels = 0 if key_names.like_a_corner(key) else None
        if self.count >= len(self.first) and (reading := self._recognise(key, [record], in_lists)):
            self._watch(key, reading)
        return tally

    def _check(self, reading: Reading, picture: Picture, place: Place, record: Record) -> None:
        dtype, values = record[reading.key]
        # Most files hold raw images of one size, for which the length says it all.
        usual_length = self._fixed.get(reading.key)
        if dtype == "string" and len(values) == 1 and len(values[0]) == usual_length:
            return
        try:
            picture.check_keys(record)
            with about_key(reading.key):
                if picture.storage.is_file:
                    return self._check_file(reading, place, record)
                self.pictures[reading.key].add(*picture.size_in(record), picture.shape[2])
            if picture.format == "raw" and not picture.size_keys:
                self._fixed[reading.key] = len(values[0])
        except Error as error:
            blank = dtype == "string" and not any(values)
            if reading.weak:
                return
            if blank:
                cause, cure = f'"{reading.key}" holds no bytes.', "Replace the picture."
                self.problems.add(("blank", reading.key), "error", place, cause, cure)
            elif channels := _other_channels(reading, picture, record):
                self._add_mixed_channels(picture, place, channels)
            else:
                kind = "limit" if isinstance(error, PastLimit) else "picture"
                self.problems.add_error((kind, reading.key), place, error)

    def _add_mixed_channels(self, picture: Picture, place: Place, channels: int) -> None:
        found = self.pictures[picture.key].channels
        found += [n for n in (picture.shape[2], channels) if n not in found]
        cure = "Convert all images to the same channels, and write the file again."
        problem = self.problems.add(("picture", picture.key, "channels"), "error", place, "", cure)
        problem.cause = (
            f'"{picture.key}" has {", ".join(map(str, found[:-1]))} and {found[-1]} channels in '
            f"different records, where the layout has {picture.shape[2]}."
        )

    def _check_tensor(self, key: str, place: Place, record: Record) -> None:
        dtype, values = record[key]
        if dtype != "string" or len(values) != 1 or parse_tensor(values[0]) is None:
            cause = f'"{key}" is not a whole serialized tensor.'
            self.problems.add(("picture", key), "error", place, cause, "Write it again.")

    def _check_list(self, key: str, place: Place, record: Record) -> None:
        """Only the record's first fault is reported."""
        for index, data in enumerate(record[key].values if record[key].dtype == "string" else ()):
            try:
                self._add_file(key, place, data)
            except Error as error:
                cause, cure = f'"{key}", image {index}: {error.cause}', error.cure
                self.problems.add(("list", key), "error", place, cause, cure)
                self.add_offender(
                    Offender(place, record, Fault("frame", key, "error", cause, cure, [index]))
                )
                return

    def _add_file(self, key: str, place: Place, data: bytes) -> image_files.Header:
        tally, header = self.pictures[key], image_files.header_of(data, decode=self._decode)
        tally.add(header.height, header.width, header.channels)
        kind = header.encoding, header.mode, header.bits, header.animated
        tally.kinds[kind] += 1
        if len(places := tally.places.setdefault(kind, [])) < MOST_LISTED:
            places.append(place)
        return header

    def _check_file(self, reading: Reading, place: Place, record: Record) -> None:
        key = reading.key
        header = self._add_file(key, place, record[key].values[0])
        if header.turned:
            cause = f'"{key}" has an EXIF rotation, which TensorFlow ignores, so it is read turned.'
            cure = "If its labels are for the upright image, write it again with `tfrkit convert`."
            self.problems.add(("turned", key), "warning", place, cause, cure)
        stated = reading.sizes.read(record)[:2] if reading.sizes else (0, 0)
        if any(stated) and stated != header[1:3]:
            cause = f'"{key}" decodes to {times(header[1:3])}, but the record says {times(stated)}.'
            cure = "The decoded size is used. Check any boxes that were scaled by the stored one."
            self.problems.add(("stated", key), "warning", place, cause, cure)


def _other_channels(reading: Reading, picture: Picture, record: Record) -> int:
    """Of raw bytes that do not fit the image: the channels that they would fit, or 0."""
    dtype, values = record[reading.key]
    if not reading.sizes or picture.format != "raw" or dtype != "string" or len(values) != 1:
        return 0
    height, width, _ = reading.sizes.read(record)
    channels, rest = divmod(
        len(values[0]), max(height * width, 1) * np.dtype(picture.dtype).itemsize
    )
    return channels if height > 0 < width and not rest and channels <= 4 else 0
