"""What `load` returns: passes over the files, each checked, explained when it fails, and closed."""

from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from typing import Any

from tfrkit import devices
from tfrkit._tensorflow import HOST, Batch, start_runtime, tf
from tfrkit.checks import count_records, fit_layout, fit_plan, require_room, scout
from tfrkit.decode import batch_spec
from tfrkit.diagnosis import explain
from tfrkit.errors import Error, one_of
from tfrkit.features import Layout
from tfrkit.open_passes import Pass, closed_at_exit
from tfrkit.readers.batch_first import batch_first
from tfrkit.readers.plan import Plan
from tfrkit.readers.queue_passes import queue_pass
from tfrkit.readers.service import Reader, require_listening, served
from tfrkit.readers.shares import share_of_files
from tfrkit.readers.stages import read_records
from tfrkit.readers.tf_data import tf_data
from tfrkit.records.shards import Shard, open_shards, require_unchanged
from tfrkit.repairing import Mended
from tfrkit.stream_checks import check_compressed, check_interleaved, known_whole

Names = str | Sequence[str] | None


class Batches:
    """An iterable of batches that leaves no thread behind.

    Each iteration is a new pass, shuffled and augmented afresh, as with a `tf.data.Dataset`.
    A seed fixes the whole sequence of passes.
    """

    def __init__(
        self, shards: Sequence[Shard], layout: Layout, plan: Plan, mended: Mended | None = None
    ) -> None:
        if plan.runs_ops:
            start_runtime()
        if plan.device is not None:
            plan = replace(plan, device=devices.require_device(plan.device))
        self._shards, self._plan = share_of_files(shards, plan)
        self._mended = mended
        self.skipped = mended.lost if mended else []
        """With `skip_damaged`, each stretch of damage that is passed over."""
        self.layout = self._layout = layout
        """Describes the batches as they are delivered, for `tfrkit.views`."""
        self._passes = 0
        self._prepare()

    def __repr__(self) -> str:
        plan = self._plan
        return (
            f"<batches of {plan.batch_size}: layout {self.layout.name!r}, reader {plan.reader!r}, "
            f"shuffle={plan.shuffle}, epochs={plan.epochs}>"
        )

    def _prepare(self) -> None:
        plan = self._plan
        self._fitted_layout = devices.for_transfer(fit_layout(self._shards, self._layout), plan)
        self._fitted_plan: Plan = self._fit()
        require_room(self._shards, self._fitted_layout, self._fitted_plan)
        if plan.device:
            spec = batch_spec(self._fitted_layout, plan.known_batch_size)
            self._finish = devices.finisher(self._layout, plan, spec)
        self._set_up()

    def _fit(self) -> Plan:
        scout(self._shards)
        return fit_plan(self._shards, self._plan)

    def _set_up(self) -> None:
        self._dataset = self._build()
        if self._plan.service:
            require_listening(self._plan.service)
            self._count = count_records(self._shards, None, self._plan.shard)

    def _plan_now(self) -> Plan:
        return replace(self._fitted_plan, seed=self._plan.seed_for(f"pass {self._passes}"))

    def _build(self) -> tf.data.Dataset:
        """The pipeline. For the queue, its twin, which gives the types and tries out `augment`."""
        plan = self._plan_now().on_the_host
        return _tf_data_reader(plan)(read_records(self._shards, plan), self._fitted_layout, plan)

    def _refresh(self) -> None:
        for shard in self._mended.originals if self._mended and self.skipped else ():
            if shard.changed():
                raise Error(
                    "the file has changed since it was checked.",
                    cure="Load it again.",
                    path=shard.path,
                )
        if any(shard.changed(strictly=True) for shard in self._shards):
            self._shards, before = open_shards([s.path for s in self._shards]), self._shards
            try:
                self._prepare()
            except BaseException:
                self._shards = before  # So that the next pass checks again.
                raise

    def __iter__(self) -> Pass:
        if self._plan.runs_ops:
            start_runtime()
        return closed_at_exit(self._pass())

    def _pass(self) -> Pass:
        self._refresh()
        shards, layout, plan = self._shards, self._fitted_layout, self._plan_now()
        check_interleaved(shards)
        compressed_records = check_compressed(shards)
        delivered, stride = 0, plan.batch_size * (plan.shard[1] if plan.shard else 1)

        def watch(batch: Batch) -> Batch:
            nonlocal delivered
            delivered += 1
            deque(islice(compressed_records, stride), maxlen=0)  # In step with the reader.
            if delivered % (256 * len(shards)) == 0:  # An endless pass has no last check.
                require_unchanged(shards)
            return batch

        try:
            with ExitStack() as stack:
                stack.callback(compressed_records.close)
                # Ahead of TensorFlow, which would set aside whatever length a record claims.
                deque(islice(compressed_records, plan.reach), maxlen=0)
                batches = stack.enter_context(closing(self._read(plan.on_the_host)))
                self._passes += 1
                if plan.device:
                    batches = stack.enter_context(
                        closing(devices.placed(batches, self._finish, plan))
                    )
                # A loop variable would keep a batch alive that the caller has let go of.
                yield from map(watch, batches)
                require_unchanged(shards)
                deque(compressed_records, maxlen=0)
        except tf.errors.OpError as error:
            raise explain(error, shards, layout, plan, delivered) from None

    def _read(self, plan: Plan) -> Pass:
        if plan.reader == "queue":
            return queue_pass(self._shards, self._fitted_layout, plan)
        if plan.service:
            reader = _tf_data_reader(plan)
            return served(reader, self._shards, self._fitted_layout, plan, self._count)
        if self._passes and plan.seed is not None and plan.epochs != 1:
            # How many epochs the last pass had begun, and so reseeded, depends on its timing.
            self._dataset = self._build()
        return _each(self._dataset)

    def as_dataset(self, inputs: Names = None, targets: Names = None) -> tf.data.Dataset:
        """The batches as a `tf.data.Dataset`, for `keras.Model.fit`.

        `inputs` and `targets` each name an entry of the batch, or list several. With neither,
        the elements are whole batches. Faults arrive as TensorFlow's errors.
        """
        return self._deliver(self._host_dataset(), inputs, targets)

    def _host_dataset(self) -> tf.data.Dataset:
        start_runtime()
        plan = self._plan
        if plan.transfer != "float32":
            raise Error(
                'A data set cannot convert on the device, so transfer="uint8" has no effect.',
                cure="Iterate the batches themselves, or leave transfer out.",
            )
        if plan.device:  # Nor can it augment there.
            twin = type(self)(self._shards, self._layout, replace(plan, device=None), self._mended)
            return twin._host_dataset()
        self._refresh()
        # Only a local tf.data reader runs without Python, and only on files known to be whole.
        # Repaired copies last as long as this object, which only a generator keeps alive.
        in_graph = plan.reader in ("tf_data", "batch_first") and not (plan.service or self.skipped)
        if in_graph and all(map(known_whole, self._shards)):
            return self._dataset
        dataset = tf.data.Dataset.from_generator(self.__iter__, output_signature=self._spec())
        # The autotuner would add a thread that calls Python, even while Python is exiting.
        options = tf.data.Options()
        options.autotune.enabled = False
        return dataset.with_options(options)

    def _burst(self) -> int:
        """How many batches tend to be finished together."""
        return self._plan.parallel_calls or 1

    def _spec(self) -> Any:
        return self._dataset.element_spec

    def _deliver(self, dataset: tf.data.Dataset, inputs: Names, targets: Names) -> tf.data.Dataset:
        dataset = _select(dataset, inputs, targets)
        if self._plan.device in (None, "CPU"):
            return dataset
        name = devices.full_name(self._plan.device)
        return dataset.apply(tf.data.experimental.prefetch_to_device(name, 2))


def _tf_data_reader(plan: Plan) -> Reader:
    return tf_data if plan.reader == "tf_data" else batch_first


def _each(dataset: tf.data.Dataset) -> Pass:
    with tf.device(HOST):
        iterator = iter(dataset)
    yield from iterator


def _select(dataset: tf.data.Dataset, inputs: Names, targets: Names) -> tf.data.Dataset:
    """A data set of dicts, as one of `inputs` or of `(inputs, targets)`."""
    if inputs is None and targets is None:
        return dataset
    if inputs is None:
        raise Error('targets needs inputs too, as in as_dataset(inputs="image", targets="label").')
    known = list(dataset.element_spec)

    def pick(batch: Mapping[str, Any], argument: str, names: Names) -> Any:
        if isinstance(names, list | tuple):
            return tuple(pick(batch, argument, name) for name in names)
        return batch[one_of(argument, names, known)]

    @tf.autograph.experimental.do_not_convert
    def split(batch: Batch) -> Any:
        x = pick(batch, "inputs", inputs)
        if targets is None:  # Keras would take a bare tuple of inputs for (inputs, targets).
            return (x,) if isinstance(x, tuple) else x
        return x, pick(batch, "targets", targets)

    return dataset.map(split)
