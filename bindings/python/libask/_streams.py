"""Record batches into a task and out of it, through Arrow's C stream interface."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from . import _native
from ._handle import Handle
from ._tables import BATCH_ROWS, Source, readable, readable_type

_address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Inflow:
    """Any number of threads may push it at once."""

    def __init__(self, source: Source) -> None:
        self._errors: list[BaseException] = []
        schema = pa.schema(field.with_type(readable_type(field.type)) for field in source.schema)
        if source.table is not None and schema == source.schema:
            reader = source.table.to_reader(BATCH_ROWS)  # It needs no GIL.
        else:
            reader = pa.RecordBatchReader.from_batches(schema, _pieces(source, self._errors))
        self._capsule = reader.__arrow_c_stream__()

    def push(self, handle: Handle, task: Any) -> None:
        status = _native.push_stream(task, _address_in(self._capsule, b"arrow_array_stream"))
        if self._errors:
            raise self._errors[0]
        handle.check(status)


def _pieces(source: Source, errors: list[BaseException]) -> Iterator[Any]:
    """The interface would keep only an exception's text."""
    try:
        for batch in map(readable, source.batches):
            for first in range(0, len(batch), BATCH_ROWS):
                yield batch.slice(first, BATCH_ROWS)
    except Exception as error:
        errors.append(error)
        raise


def pull(handle: Handle, task: Any, rows: range, convert: Callable[[Any], Any]) -> Any:
    """Those rows of the result, as a table. It converts batch by batch, to reuse their memory."""
    stream = (ctypes.c_void_p * 5)()
    handle.check(_native.pull_stream(task, rows.start, len(rows), stream))
    with pa.RecordBatchReader._import_from_c(ctypes.addressof(stream)) as reader:
        try:
            batches = [convert(batch) for batch in reader]
        except (OSError, MemoryError):
            handle.check(_native.test(task))
            raise
        empty = pa.record_batch([pa.nulls(0, kind) for kind in reader.schema.types], reader.schema)
    return pa.Table.from_batches(batches or [convert(empty)])
