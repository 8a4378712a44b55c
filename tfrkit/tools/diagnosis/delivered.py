"""What the user's own datasets deliver, where they can be read and stay as they were."""

from collections.abc import Iterator
from contextlib import suppress

from tfrkit._graphs.effects import Effect
from tfrkit._graphs.stage import LARGEST_BUFFER, Stage
from tfrkit.tools.diagnosis.experiments.image_measures import digest, first_images
from tfrkit.tools.diagnosis.experiments.lab import Element, Lab, NotReached
from tfrkit.tools.diagnosis.experiments.miniature import watch
from tfrkit.tools.diagnosis.experiments.pixel_ranges import range_text
from tfrkit.tools.diagnosis.profile import has_full_file
from tfrkit.tools.diagnosis.rules import OF_PIXEL_RANGES

_BATCHES, _EXAMPLES, _MOST_BYTES = 2, 32, 2**27


def observations(lab: Lab, rules: set[str]) -> Iterator[str]:
    """Yield the lines for `sound`, except on what these rules have found to be wrong."""
    for root in lab.roots:
        name = lab.name_of(root)
        with suppress(NotReached):
            elements = _first_elements(lab, root)
            if not rules & OF_PIXEL_RANGES:
                yield from _pixel_range(lab, root, name, elements)
            if root is lab.validation and elements:
                one, other = (_digests(x) for x in (elements, _first_elements(lab, root)))
                if one == other:
                    yield f"The start of {name} was the same in 2 passes."


def _pixel_range(lab: Lab, root: Stage, name: str, elements: list[Element]) -> Iterator[str]:
    if images := [x for element in elements for x in first_images(element, lab.is_batched(root))]:
        yield f"The first {len(images)} images of {name} ran from {range_text(images)}."
    elif not any(map(has_full_file, root.walk())) and (images := watch(lab, root).images):
        yield f"A copy of the maps of {name} made {len(images)} images, from {range_text(images)}."


def _digests(elements: list[Element]) -> list[bytes]:
    return [digest(element.values()) for element in elements]


def _first_elements(lab: Lab, root: Stage) -> list[Element]:
    """None of them, if the dataset is not to be read, or is too slow."""
    with suppress(NotReached):
        if _can_be_read(lab, root):
            return lab.elements(root.original, _BATCHES if lab.is_batched(root) else _EXAMPLES)
    return []


def _can_be_read(lab: Lab, stage: Stage) -> bool:
    """A pass must not fill a cache, move a seeded sequence on, or take much memory."""
    if stage.op == "cache":
        return has_full_file(stage)
    if stage.effects & {Effect.SEEDED, Effect.RESEEDED} or not stage.may_run or not stage.is_known:
        return False
    if stage.op == "shuffle":
        is_huge = stage.arguments["buffer_size"] > LARGEST_BUFFER
        if is_huge or lab.buffer_bytes(stage) > _MOST_BYTES:
            return False
    return all(_can_be_read(lab, source) for source in stage.inputs)
