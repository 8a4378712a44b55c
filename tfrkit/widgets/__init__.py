"""Controls over the views, for notebooks. End a cell with one of these calls."""

from tfrkit.widgets.augmenting import augmentation_explorer
from tfrkit.widgets.browsing import record_browser
from tfrkit.widgets.racing import race
from tfrkit.widgets.shuffling import shuffle_explorer

__all__ = ["augmentation_explorer", "race", "record_browser", "shuffle_explorer"]
