"""The check of every image in a survey."""

from collections import defaultdict
from typing import NamedTuple

from tfrkit._inference.recognition import KeyReading
from tfrkit._inference.tallies import PictureTally
from tfrkit._records.example import Record
from tfrkit._records.limits import PastLimit
from tfrkit._records.problems import MOST_LISTED, Place, Problems
from tfrkit._records.tensor_proto import parse_tensor
from tfrkit._util.errors import Error, about_key, times
from tfrkit.layouts import image_files
from tfrkit.layouts.annotations import Fault
from tfrkit.layouts.meanings import file_name_in

_MOST_OFFENDERS, _OF_ONE_KIND = 8, 3


class Offender(NamedTuple):
    """A record that is kept to be drawn."""

    place: Place
    record: Record
    fault: Fault


class ImageChecks:
    """With `decode`, every image file is decoded. Otherwise only its header is read."""

    def __init__(self, problems: Problems, decode: bool) -> None:
        self.problems, self._decode = problems, decode
        self.pictures: dict[str, PictureTally] = defaultdict(PictureTally)
        self.offenders: list[Offender] = []
        self._fixed: dict[str, int] = {}

    def add_offender(self, place: Place, record: Record, fault: Fault) -> None:
        alike = [x for x in self.offenders if x.fault[:2] == fault[:2]]
        is_new = all(x.place != place for x in self.offenders)
        if is_new and len(alike) < _OF_ONE_KIND and len(self.offenders) < _MOST_OFFENDERS:
            self.offenders.append(Offender(place, record, fault))

    def check(self, reading: KeyReading, place: Place, record: Record) -> None:
        """`record` has the reading's key."""
        if not reading.options:
            if reading.is_list:
                self._check_list(reading.key, place, record)
            elif reading.tensor:
                self._check_tensor(reading.key, place, record)
            return
        picture, (dtype, values) = reading.options[0], record[reading.key]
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
            if reading.weak:
                return
            if dtype == "string" and not any(values):
                cause, cure = f'"{reading.key}" holds no bytes.', "Replace the image."
                self.problems.add(("blank", reading.key), "error", place, cause, cure)
            else:
                kind = "limit" if isinstance(error, PastLimit) else "picture"
                self.problems.add_error((kind, reading.key), place, error)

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
                fault = Fault("frame", key, "error", cause, cure, [index])
                self.add_offender(place, record, fault)
                return

    def _add_file(self, key: str, place: Place, data: bytes) -> image_files.Header:
        tally, header = self.pictures[key], image_files.header_of(data, decode=self._decode)
        tally.add(header.height, header.width, header.channels)
        kind = header.encoding, header.mode, header.bits, header.animated
        tally.kinds[kind] += 1
        if len(places := tally.places.setdefault(kind, [])) < MOST_LISTED:
            places.append(place)
        return header

    def _check_file(self, reading: KeyReading, place: Place, record: Record) -> None:
        key, data = reading.key, record[reading.key].values[0]
        header = self._add_file(key, place, data)
        if self._decode and header.encoding != "jpeg" and image_files.needs_alpha(data):
            cause = f'"{key}": {image_files.ONLY_IN_ALPHA}'  # Unless the layout gets 4 channels.
            self.problems.add(("alpha", key), "error", place, cause, image_files.KEEP_ALPHA)
        if header.turned:
            cause = f'"{key}" has an EXIF rotation, which TensorFlow ignores, so it is read turned.'
            cure = "If its labels are for the upright image, write it again with `tfrkit convert`."
            self.problems.add(("turned", key), "warning", place, cause, cure)
        if header.extraneous_bytes:
            which = f' ("{name}")' if (name := file_name_in(record)) else ""
            cause = (
                f'"{key}"{which} has extraneous bytes, so TensorFlow prints "Corrupt JPEG data" as '
                "it reads it."
            )
            cure = "Look at the image. If it is whole, saving it again ends the message."
            self.problems.add(("extraneous", key), "warning", place, cause, cure)
        stated = reading.sizes.read(record)[:2] if reading.sizes else (0, 0)
        if any(stated) and stated != header[1:3]:
            cause = f'"{key}" decodes to {times(header[1:3])}, but the record says {times(stated)}.'
            cure = "The decoded size is used. Check any boxes that were scaled by the stored one."
            self.problems.add(("stated", key), "warning", place, cause, cure)
