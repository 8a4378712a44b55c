"""tfrkit beside the PyPI package `tfrecord` and Grain, which are installed in .venv/peers."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from harness import Figure, grown, loader, peer, print_rates, speed_ratio, take_turns

NAMES = ("mnist", "photos", "triplets", "super_resolution", "domain_a")
PEERS = ("tfrecord", "tfrecord, workers", "grain", "grain, threads", "grain, workers")


def figures(folder: Path) -> Iterator[Figure]:
    for name in NAMES:
        path = grown(name, folder)
        load = partial(loader(name, path), epochs=None)
        with ExitStack() as stack:
            entrants: dict[str, Any] = {
                x: load(reader=x) for x in ("tf_data", "batch_first", "indexed")
            }
            entrants |= {x: stack.enter_context(peer(x, name, path)) for x in PEERS}
            print_rates(name, rates := take_turns(entrants, 5, 0.5))
        yield speed_ratio(name, rates, "indexed", max(PEERS, key=lambda x: rates[x].median()))
