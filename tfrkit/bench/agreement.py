"""The check that comes before a benchmark: every reader delivers the same examples."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import accumulate, chain, islice

from tfrkit._load.loader.batches import Batches
from tfrkit._load.readers.plan import Plan
from tfrkit._records.shards import Shard, count_records
from tfrkit._util.errors import Error
from tfrkit.bench.digests import examples_of
from tfrkit.bench.stopping import end_if_stopped

MOST_EXAMPLES, _MOST_BYTES = 5000, 2**24


def prove_agreement(
    shards: Sequence[Shard], plans: Sequence[Plan], load: Callable[[Plan], Batches]
) -> int:
    """Raise `Error` unless the readers agree bit for bit. Return the number of examples compared.

    Small data is compared whole, with the benchmark's settings. Of larger data the first examples
    are compared, which takes file order, and so one thread.
    """
    lengths = islice(chain.from_iterable(x.chosen(x.lengths()) for x in shards), MOST_EXAMPLES)
    count = max(sum(total <= _MOST_BYTES for total in accumulate(lengths)), 1)
    whole = count_records(shards, count + 1) == count
    expected = None
    for plan in plans:
        plan = replace(plan, epochs=1, augment=None, drop_remainder=False)
        if not whole:  # A cache would be filled with every record, so the readers go without.
            size = min(plan.batch_size, count)
            plan = replace(plan, batch_size=size, shuffle=0, threads=1, cache=False, service=None)
        found = _fingerprints(load(plan), None if whole else count)
        expected = expected or found
        if found.total() != count:
            problem = f"delivered {found.total():,} examples of {count:,}"
        elif found != expected:
            problem = f'differs from "{plans[0].reader}" in {(found - expected).total():,} examples'
        else:
            continue
        cause = f'the reader "{plan.reader}" {problem}, so the benchmark would be unfair.'
        cure = "Check that nothing is writing to the file, or leave that reader out."
        raise Error(cause, cure=cure, path=shards[0].name)
    return count


def _fingerprints(batches: Batches, most: int | None) -> Counter[bytes]:
    digests: list[bytes] = []
    with closing(iter(batches)) as stream:
        for batch in stream:
            end_if_stopped()
            digests += [example.digest for example in examples_of(batch)]
            if most and len(digests) >= most:
                break
    return Counter(digests[:most])
