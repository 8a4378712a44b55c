"""Two random views of one image, for contrastive learning: do they ever differ?"""

from itertools import combinations

import numpy as np

from tfrkit._graphs.stage import Stage
from tfrkit.tools.diagnosis.experiments import map_graphs
from tfrkit.tools.diagnosis.experiments.lab import Lab, own_zips
from tfrkit.tools.diagnosis.experiments.miniature import watch
from tfrkit.tools.diagnosis.experiments.randomness import own_maps
from tfrkit.tools.diagnosis.rules import Finding, Illustration, Outcomes

_LEAST_PAIRS = 16
_RECOLOURING = ("AdjustContrast", "AdjustHue", "AdjustSaturation", "RGBToHSV")


def identical_views(lab: Lab) -> Outcomes:
    outputs = watch(lab, lab.train).outputs
    stage = _drawing_twice(lab) if len(outputs) > 1 else None
    if stage is None:
        return
    for one, other in combinations(outputs, 2):
        count = len(outputs[one])
        if count >= _LEAST_PAIRS and all(map(np.array_equal, outputs[one], outputs[other])):
            message = (
                f"{one} and {other} are augmented by separate random ops, yet they were equal in "
                f"all {count} examples. Ops with the same seed draw the same numbers, and a model "
                "learns nothing from comparing an image with itself."
            )
            # An autoencoder's input and target may be moved alike on purpose.
            is_question = not any(op.startswith(_RECOLOURING) for op in stage.ops)
            if is_question:
                message += " Or are they an autoencoder's input and target?"
            rows = {name: outputs[name] for name in (one, other)}
            picture = Illustration("The two views are the same", rows)
            advice = "Give each view another seed."
            yield Finding("identical_views", stage, message, advice, (), is_question, picture)
            return


def _drawing_twice(lab: Lab) -> Stage | None:
    """Find a map that draws for each view. An autoencoder's input and target share their draws."""
    for join in own_zips(lab.train):
        sides = [[x for x in own_maps(side) if map_graphs.draws_in(x)] for side in join.inputs]
        if len(sides) > 1 and all(sides) and not sides[0][-1].is_same(sides[1][-1]):
            return sides[1][-1]
    for stage in own_maps(lab.train):
        draws = set(map_graphs.draws_in(stage))
        if draws and stage.function:
            graph = stage.function.graph
            needs = [draws & graph.needed_for([value]) for value in graph.outputs]
            if any(one - other and other - one for one, other in combinations(needs, 2)):
                return stage
    return None
