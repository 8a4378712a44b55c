"""How `load` runs each reader. A reader is a class, and one row of `READERS`."""

from tfrkit._load.readers.dataset_reader import BatchFirstReader, DatasetReader, TfDataReader
from tfrkit._load.readers.indexed import IndexedReader
from tfrkit._load.readers.plan import Plan
from tfrkit._load.readers.protocol import Reader
from tfrkit._load.readers.queue_runners import QueueReader
from tfrkit._util.errors import Error, listing, one_of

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
