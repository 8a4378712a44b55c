"""Learners' copies of an earlier lesson import `batch_first` from here."""

from tfrkit.read import batch_first

__all__ = ["batch_first"]
