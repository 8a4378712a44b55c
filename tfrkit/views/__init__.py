"""Figures. Each function returns a matplotlib `Figure`, which shows itself in a notebook."""

from tfrkit.views.accelerators import utilisation
from tfrkit.views.cores import capacity
from tfrkit.views.diagram import pipeline
from tfrkit.views.galleries import compare, gallery
from tfrkit.views.geometry import alignment, eight_ways
from tfrkit.views.learning_curves import curves
from tfrkit.views.order import shuffle_quality
from tfrkit.views.patches import batch_means
from tfrkit.views.queues import queue_fill
from tfrkit.views.record import record_bytes
from tfrkit.views.speed import speed_up, sweep, throughput
from tfrkit.views.time_use import stages, timeline
from tfrkit.views.view_choice import show

__all__ = [
    "alignment",
    "batch_means",
    "capacity",
    "compare",
    "curves",
    "eight_ways",
    "gallery",
    "pipeline",
    "queue_fill",
    "record_bytes",
    "show",
    "shuffle_quality",
    "speed_up",
    "stages",
    "sweep",
    "throughput",
    "timeline",
    "utilisation",
]
