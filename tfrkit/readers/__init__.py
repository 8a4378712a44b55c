"""How `load` runs each reader. A reader is a class, and one row of `READERS`."""

from tfrkit.errors import Error, listing, one_of
from tfrkit.readers.dataset_reader import BatchFirstReader, DatasetReader, TfDataReader
from tfrkit.readers.indexed import IndexedReader
from tfrkit.readers.plan import Plan
from tfrkit.readers.protocol import Reader
from tfrkit.readers.queue_runners import QueueReader

READERS: dict[str, type[Reader]] = {
    "queue": QueueReader,
    "tf_data": TfDataReader,
    "batch_first": BatchFirstReader,
    "indexed": IndexedReader,
}


def reader_for(plan: Plan) -> type[Reader]:
    reader = READERS[one_of("reader", plan.reader, READERS)]
    if plan.service and not issubclass(reader, DatasetReader):
        able = [name for name, other in READERS.items() if issubclass(other, DatasetReader)]
        cause = f'service runs only tf.data pipelines, and "{plan.reader}" is not one.'
        raise Error(cause, cure=f"Pass one of these as reader: {listing(able)}.")
    return reader
