"""Sizes past which a file is refused before memory is set aside. The environment can raise each."""

import os
from typing import NamedTuple

from tfrkit._util.errors import Error


class PastLimit(Error):
    """The file may well be sound."""


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable, "").strip().replace("_", "").replace(",", "")
        if text and not (text.isdecimal() and 0 < int(text) < 2**63):
            raise Error(f"{self.variable} must be a whole number above 0, not {text!r}.")
        return int(text or self.default)

    def refusal(self, what: str) -> PastLimit:
        return PastLimit(
            f"{what}, past the limit of {self.value:,} {self.unit}.",
            cure="If that is meant, raise the limit with the environment variable "
            f"{self.variable}.",
        )


RECORD_BYTES = Limit("TFRKIT_MAX_RECORD_BYTES", 2**28, "bytes in a record")
PIXELS = Limit("TFRKIT_MAX_PIXELS", 2**26, "pixels in an image file")
EXPANSION = Limit("TFRKIT_MAX_EXPANSION", 300, "times a compressed file's size")
