"""Controls over the views, for notebooks. End a cell with one of these calls."""

from tfrkit.widgets.augmentation_panel import augmentation_explorer
from tfrkit.widgets.benchmark_panel import race
from tfrkit.widgets.browser_panel import record_browser
from tfrkit.widgets.shuffle_panel import shuffle_explorer

__all__ = ["augmentation_explorer", "race", "record_browser", "shuffle_explorer"]
