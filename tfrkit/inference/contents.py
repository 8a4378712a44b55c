"""What the records of a survey hold: totals for every key, and a check of every image."""

from tfrkit.errors import Error, about_key, times
from tfrkit.inference import key_names, named_layouts
from tfrkit.inference.problems import MOST_LISTED, Place, Problems
from tfrkit.inference.recognition import Reading, recognise, reconciled
from tfrkit.inference.tallies import Labels, PictureTally, Tally
from tfrkit.layouts import Layout, Picture, image_files
from tfrkit.records.example import Record
from tfrkit.records.limits import PastLimit

_FIRST_RECORDS, _FIRST_BYTES, _MOST_KEYS = 64, 2**25, 5000
TYPE_NAMES = {"string": "bytes", "float32": "float", "int64": "int64", None: None}


class Contents:
    """The first records are held back until they have shown what each key is.

    With `decode`, every image file is decoded. With a `layout`, every record must fit it.
    """

    def __init__(self, *, decode: bool, layout: Layout | None = None) -> None:
        self.problems = Problems()
        self.count = 0
        self.first: list[Record] = []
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
        keys = sorted({key for record in self.first for key in record})[:_MOST_KEYS]
        found = {key: reading for key in keys if (reading := recognise(key, self.first))}
        self.given = self.given and self.given.adapted(self.first[0])
        self.classic, self.readings = named_layouts.settle_readings(
            self.start.file, self.first, reconciled(found, self.first[0]), self.given
        )
        for key, reading in self.readings.items():
            self._watch(key, reading)
        for label in filter(None, map(key_names.label_key, self.first)):
            self.labels = self.labels or (None if label in self.readings else Labels(label))
        for entry in waiting:
            self._count(*entry)

    def _watch(self, key: str, reading: Reading) -> None:
        self.readings[key], self.pictures[key] = reading, PictureTally()

    def _count(self, place: Place, record: Record, lists: Record) -> None:
        tallies = self.tallies
        for key, (dtype, values) in ({**record, **lists} if lists else record).items():
            tally = tallies.get(key) or self._new_key(key, place, record, key in lists)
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
        labels = self.labels
        if labels and (stored := record.get(labels.key)) and len(stored.values) == 1:
            labels.add(stored.values[0])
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
            self.problems.add("keys", "warning", place, cause, "Use fewer keys.").count = 1
            return None
        self.tallies[key] = tally = Tally(in_lists=in_lists)
        tally.absent_from += self._places
        if self.count >= len(self.first) and (reading := recognise(key, [record])):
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
            else:
                kind = "limit" if isinstance(error, PastLimit) else "picture"
                self.problems.add_error((kind, reading.key), place, error)

    def _check_file(self, reading: Reading, place: Place, record: Record) -> None:
        key, tally = reading.key, self.pictures[reading.key]
        header = image_files.header_of(record[key].values[0], decode=self._decode)
        tally.add(header.height, header.width, header.channels)
        kind = header.encoding, header.mode, header.bits, header.animated
        tally.kinds[kind] += 1
        if len(places := tally.places.setdefault(kind, [])) < MOST_LISTED:
            places.append(place)
        if header.turned:
            cause = f'"{key}" has an EXIF rotation, which TensorFlow ignores, so it is read turned.'
            cure = "If its labels are for the upright image, write it again with `tfrkit convert`."
            self.problems.add(("turned", key), "warning", place, cause, cure)
        stated = reading.sizes.read(record)[:2] if reading.sizes else (0, 0)
        if any(stated) and stated != header[1:3]:
            cause = f'"{key}" decodes to {times(header[1:3])}, but the record says {times(stated)}.'
            cure = "The decoded size is used. Check any boxes that were scaled by the stored one."
            self.problems.add(("stated", key), "warning", place, cause, cure)
