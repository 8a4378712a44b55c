"""How records become batches. Each reader is one file, and one row of `READERS`."""

from tfrkit.errors import Error, listing, one_of
from tfrkit.readers.batch_first import BatchFirstReader
from tfrkit.readers.indexed import IndexedReader
from tfrkit.readers.plan import Plan
from tfrkit.readers.protocol import Reader
from tfrkit.readers.queue_runners import QueueReader
from tfrkit.readers.tf_data import TfDataReader

READERS: dict[str, type[Reader]] = {
    "queue": QueueReader,
    "tf_data": TfDataReader,
    "batch_first": BatchFirstReader,
    "indexed": IndexedReader,
}


def reader_for(plan: Plan) -> type[Reader]:
    reader = READERS[one_of("reader", plan.reader, READERS)]
    if plan.service and not reader.runs_in_service:
        able = [name for name, other in READERS.items() if other.runs_in_service]
        cause = f'service runs only tf.data pipelines, and "{plan.reader}" is not one.'
        raise Error(cause, cure=f"Pass one of these as reader: {listing(able)}.")
    return reader
