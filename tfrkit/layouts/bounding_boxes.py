"""Bounding boxes."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from tfrkit._records.example import Record, values_of
from tfrkit._util.errors import Error, one_of, times, whole_number
from tfrkit.layouts import image_files, sides
from tfrkit.layouts.features import Encoding, Feature, as_array, storable

CORNERS = ("ymin", "xmin", "ymax", "xmax")


@dataclass(frozen=True)
class Boxes(Feature):
    """Rows of (ymin, xmin, ymax, xmax) from 0 to 1, filled up to `most` with rows of −1.

    A key with "{}" in it stands for four lists, one for each of the `corners`. Any other key holds
    all the rows in one list.
    """

    most: int = 100
    _: KW_ONLY
    corners: tuple[str, str, str, str] = CORNERS
    dtype: str = "float32"
    """The corners are stored as "float32" or "int64"."""
    pixels_of: str | tuple[int | str, int | str] | None = None
    """If the corners are stored in pixels, this is the key of the image file, or its height and
    width as in an image's `shape`. A batch still holds fractions."""

    CORNERS = CORNERS
    output_dtype = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(most=whole_number("most", self.most))
        one_of("dtype of boxes", self.dtype, ("float32", "int64"))
        if not self.name.endswith("boxes"):
            raise Error(
                f'"{self.name}": the name of Boxes must end in "boxes", which is how flips and '
                "crops find them in a batch.",
                cure="Give the record's own name as key=.",
            )
        if not isinstance(self.corners, tuple | list) or len(set(self.corners)) != 4:
            raise Error(f"corners must be four words such as {CORNERS}, not {self.corners!r}.")
        self._set(corners=tuple(self.corners))
        if self.pixels_of is not None and not isinstance(self.pixels_of, str):
            if not isinstance(self.pixels_of, tuple | list) or len(self.pixels_of) != 2:
                cause = f"pixels_of must be a key or (height, width), not {self.pixels_of!r}."
                raise Error(cause)
            size = [x if isinstance(x, str) else whole_number("A side", x) for x in self.pixels_of]
            self._set(pixels_of=tuple(size))

    @property
    def corner_keys(self) -> list[str]:
        return list(dict.fromkeys(self.key.replace("{}", corner) for corner in self.corners))

    @property
    def shared(self) -> dict[str, str]:
        if isinstance(self.pixels_of, str):
            return {self.pixels_of: "string"}
        return sides.stored(self.pixels_of or ())

    @property
    def stored(self) -> dict[str, str]:
        return dict.fromkeys(self.corner_keys, self.dtype) | self.shared

    @property
    def lengths(self) -> dict[str, int | None]:
        of_size = sides.lengths(self.pixels_of) if isinstance(self.pixels_of, tuple) else {}
        return dict.fromkeys(self.corner_keys) | of_size

    @property
    def output_shape(self) -> tuple[int | None, ...]:
        return self.most, 4

    def check_values(self, record: Record) -> None:
        counts = [len(values_of(record, key)) for key in self.corner_keys]
        if len(set(counts)) > 1 or sum(counts) % 4:
            cause = f"its {' and '.join(map(str, counts))} corners do not make whole boxes."
            raise Error(cause, cure="Write the record again.")
        if sum(counts) > 4 * self.most:
            raise Error(
                f"it holds {sum(counts) // 4:,} boxes, but the layout has room for {self.most:,}.",
                cure="Raise most= of its Boxes; tfrkit.inspect(source).layout has room for all.",
            )

    def stored_rows(self, record: Record) -> np.ndarray:
        """Return the boxes of a checked record, in the units that they are stored in."""
        lists = [list(values_of(record, key)) for key in self.corner_keys]
        return np.array(lists, float).T.reshape(-1, 4)

    def size_in(self, record: Record) -> tuple[int, int]:
        """Return the stored numbers that stand for the image's height and width."""
        if isinstance(self.pixels_of, str):
            return image_files.size_of(record[self.pixels_of].values[0])
        height, width = (sides.value_in(side, record) for side in self.pixels_of or (1, 1))
        return height, width

    def encode(self, value: Any) -> Encoding:
        rows = as_array(value)
        if rows.size and (rows.ndim != 2 or rows.shape[1] != 4 or len(rows) > self.most):
            raise Error(
                f"is {times(rows.shape)}, but the layout stores up to {self.most:,} rows of (ymin, "
                "xmin, ymax, xmax).",
                cure="Pass such rows, or raise most=.",
            )
        corners = [storable(corner, self.dtype) for corner in rows.ravel()]
        keys = self.corner_keys
        return {key: corners[i :: len(keys)] for i, key in enumerate(keys)}
