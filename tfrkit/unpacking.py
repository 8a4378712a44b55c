"""Learners' copies of an earlier lesson 02 import `_side` from here."""

from tfrkit.decode.image_decoders import stored_side as _side

__all__ = ["_side"]
