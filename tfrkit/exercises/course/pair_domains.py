"""Pair two domains."""

import numpy as np

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes, orders, stage_facts
from tfrkit.exercises.comparisons import pairs, same, take
from tfrkit.exercises.descriptions import first_values
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial
from tfrkit.exercises.verdicts import Wrong


def pair_domains(a: tf.data.Dataset, b: tf.data.Dataset) -> tf.data.Dataset:
    return tf.data.Dataset.zip(a.shuffle(100, seed=1).repeat(), b.shuffle(100, seed=2).repeat())


_ZIPPED = "a.shuffle(100, seed=1).repeat(), b.shuffle(100, seed=2).repeat())"
MISTAKES = [
    KnownMistake(
        "cut to the shorter",
        "a dataset is not repeated before `zip`, which ends when either of its inputs does",
        {".repeat()": ""},
        {"seed=2).repeat()": "seed=2)"},
        {_ZIPPED: "a, b).repeat()"},
    ),
    KnownMistake(
        "not shuffled", "neither dataset is shuffled", {_ZIPPED: "a.repeat(), b.repeat())"}
    ),
    KnownMistake(
        "shuffled after zip",
        "`shuffle` comes after `zip`, when the pairs are already made",
        {_ZIPPED: "a.repeat(), b.repeat()).shuffle(100)"},
    ),
    KnownMistake(
        "shuffled alike",
        "both datasets are shuffled with the same seed, and so get the same order",
        {"seed=2": "seed=1"},
    ),
    mistakes.fixed_order({"seed=": "reshuffle_each_iteration=False, seed="}),
]
_B = 100
"""The first number in `b`."""


def judge(trial: Trial) -> None:
    for in_a, in_b in ((7, 17), (8, 8), (30, 7), (100, 100)):
        trial.case(
            f"`a` holds the numbers 0 to {in_a - 1}, and `b` holds {_B} to {_B + in_b - 1}.",
            "Pairs without end, which use all these numbers, each with changing partners.",
        )
        dataset = trial.call(trial.numbers(in_a), trial.numbers(in_b, _B))
        enough = 20 * max(in_a, in_b)
        found = pairs(take(dataset, enough), "element of a", "element of b")
        orders.require_rank([side for pair in found for side in pair], batched=False)
        texts = [f"({a}, {b})" for a, b in found[:16]]
        shown = " ".join([*texts, "…"] if len(found) > 16 else texts) or "no pairs"
        has_a_take = bool(stage_facts.stages_of(dataset, "take"))
        if len(found) < enough or not stage_facts.is_endless(dataset):
            length = max(len(found), int(dataset.cardinality()))
            found_text = f"{shown}\nIt ends after {length:,} pairs."
            raise Wrong("not endless", found_text, (length, has_a_take))
        a, b = np.array(found).T
        for name, side, expected in (("a", a, range(in_a)), ("b", b, range(_B, _B + in_b))):
            if set(side) != set(expected):
                used = first_values(np.unique(side))
                raise Wrong(
                    "wrong elements",
                    f"{shown}\nIn the place of `{name}` come: {used}",
                    (name, used, has_a_take),
                )
        _require_new_partners(dataset, a, b, shown)


def _require_new_partners(
    dataset: tf.data.Dataset, a: np.ndarray, b: np.ndarray, shown: str
) -> None:
    for side, other in ((a, b), (b, a)):
        for element in np.unique(side):
            partners = np.unique(other[side == element])
            if len(partners) == 1:
                raise Wrong(
                    "fixed partners",
                    f"{shown}\nIn {len(a):,} pairs, {element} always comes with {partners[0]}.",
                    measured=(
                        same(a + _B, b),
                        same(a, np.arange(len(a)) % len(np.unique(a))),
                        len(stage_facts.stages_of(dataset, "shuffle")),
                        stage_facts.comes_after(dataset, "shuffle", "zip"),
                        stage_facts.never_reshuffles(dataset),
                    ),
                )
