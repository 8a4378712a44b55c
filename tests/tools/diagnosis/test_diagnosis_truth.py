"""On random pipelines with random mistakes, all that a diagnosis prints is true."""

import os
import re

import pytest
from faulty_pipelines import BATCH, BY_HAND, Composer
from photos import COUNT
from truth import SYMPTOMS, Truth, is_true

from tfrkit import bench

pytestmark = pytest.mark.slow

RARE = 45, 50, 79, 124, 136, 144, 207, 243, 346, 517, 636, 770
"""Seeds with combinations that few others have."""
SEEDS = sorted({*range(int(os.environ.get("TFRKIT_TEST_PIPELINES", "16"))), *RARE})
SPEED_RULES = "serial_map", "serial_shards", "map_before_batch", "no_prefetch", "no_cache"
SECONDS = 120


def wrong_verdicts(pipeline, truth, diagnosis):
    found = set(diagnosis.findings.query("kind != 'speed'")["rule"])
    if not pipeline.planted:
        assert not truth.mistakes, f"The measures are wrong about:\n{pipeline.code}"
    shown = set(truth.mistakes)
    if any(passes[1:] != passes[:-1] for passes in truth.parts()):
        shown.add("changing split")  # A later cache may hide it.
    for rule in found:
        if not SYMPTOMS.get(rule, set()) & shown:
            yield f"false finding: {rule}"
    if truth.mistakes and not found and diagnosis.questions.empty:
        yield "nothing was found"
    if found and not pipeline.planted & BY_HAND and not diagnosis.corrected:
        yield "no chain was printed"


def untrue_sentences(truth, diagnosis):
    messages = [*diagnosis.findings["message"], *diagnosis.questions["message"]]
    sentences = [x for message in messages for x in re.split(r"(?<=[.?]) ", message)]
    for sentence in [*sentences, *diagnosis.sound]:
        # A number may be part of a stage's name, as in take(50), or of an entry's, as in [1].
        stages = re.findall(r"(\w+\([\d,]+)[^)]*\)", sentence)
        if any(stage.replace(",", "") not in truth.code.replace(",", "") for stage in stages):
            yield f"no such stage: {sentence}"
        has_number = re.search(r"\d", re.sub(r"\w+\([^)]*\)|\[\d\]", "", sentence))
        verdict = is_true(sentence, truth)
        if verdict is False:
            yield f"false: {sentence}"
        elif verdict is None and (has_number or sentence in diagnosis.sound):
            yield f"unknown sentence: {sentence}"


def faults_of_the_chain(pipeline, truth, diagnosis):
    chain = Truth(pipeline, diagnosis.corrected, pipeline.run(diagnosis.corrected))
    # What was only asked about may be intended, so it may stay.
    asked = {x for rule in diagnosis.questions["rule"] for x in SYMPTOMS.get(rule, ())}
    for mistake in chain.mistakes - (asked & truth.mistakes):
        yield f"the chain has a mistake: {mistake}"
    delivered = chain.trained | chain.held_out
    missing = set(range(COUNT)) - pipeline.rejected - delivered
    if missing and "dropped" not in asked & chain.mistakes:
        yield f"the chain lacks {len(missing)} examples"
    old, new = truth.train[0], chain.train[0]
    if (new.scalings, max(new.batch_sizes)) != (old.scalings, BATCH):
        yield "the chain has another scale or batch size"
    if len(new.numbers) > pipeline.sizes[0] * pipeline.copies or new.has_ended != old.has_ended:
        yield "the chain has another number of epochs in a pass"


@pytest.mark.parametrize("seed", SEEDS)
def test_findings_sound_lines_and_the_chain_are_true(seed, request, tmp_path):
    pipeline = Composer(seed, tmp_path).pipeline()
    names = pipeline.run(pipeline.code)
    if seed % 4:
        diagnose = request.getfixturevalue("diagnose")
    else:
        request.getfixturevalue("only_gain")(*SPEED_RULES)
        diagnose = bench.diagnose
    diagnosis = diagnose(names["train"], SECONDS, validation=names.get("validation"))

    truth = Truth(pipeline, pipeline.code, names)
    faults = [*wrong_verdicts(pipeline, truth, diagnosis), *untrue_sentences(truth, diagnosis)]
    if diagnosis.corrected:
        faults += faults_of_the_chain(pipeline, truth, diagnosis)
    seen = f"Planted: {sorted(pipeline.planted)}. Measured: {sorted(truth.mistakes)}."
    if faults:
        pytest.fail("\n".join([*faults, pipeline.code, seen, str(diagnosis)]), pytrace=False)
