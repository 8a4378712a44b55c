"""Learners' copies of an earlier lesson import `tf_data` from here."""

from tfrkit.read import tf_data

__all__ = ["tf_data"]
