"""Lesson 08."""

import time

from tfrkit._tensorflow import tf
from tfrkit.exercises.answers import (
    joined,
    require_batch_size,
    require_each,
    take,
)
from tfrkit.exercises.trials import Trial, Wrong, counting

_LOOKS = 300


def keep_ahead(trial: Trial) -> None:
    options = tf.data.Options()
    # Each of these would read ahead by itself.
    for help in ("inject_prefetch", "map_fusion", "map_parallelization", "map_and_batch_fusion"):
        setattr(options.experimental_optimization, help, False)
    for count, size in ((400, 64), (500, 100)):
        read, reads = counting(lambda n: n)
        prepare, prepared = counting(lambda n: n + 1000)
        dataset = trial.call(trial.numbers(count).map(read).with_options(options), prepare, size)
        batches = take(dataset, count)
        if (values := joined(batches, 1)).size and values.max() < 1000:
            raise Wrong("a step is missing", "The records did not go through `prepare`.")
        require_each(values - 1000, count)
        require_batch_size(batches, size)
        calls = int(prepared) * size // count  # For a batch, whether mapped before it or after.
        reads.assign(0), prepared.assign(0)
        stream = iter(dataset)
        next(stream)
        # The model "works" until the next batch is ready. What counts is how far the pipeline gets.
        for _ in range(_LOOKS):
            if int(prepared) >= 2 * max(calls, 1):
                break
            time.sleep(0.01)
        else:
            message = (
                f"After one batch of {size} was taken, {int(reads)} records had been read, and the "
                "next batch was not prepared."
            )
            if int(reads) <= size:
                message += " The pipeline does no work until a batch is requested."
                raise Wrong("no prefetch", message)
            message += " Something reads ahead, but not as far as a whole prepared batch."
            raise Wrong("too little read ahead", message)
