"""Record batches into a task and out of it, through Arrow's C interfaces."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from . import _event_times, _native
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
            pieces = _noting(self._errors, _pieces(source))
            reader = pa.RecordBatchReader.from_batches(schema, pieces)
        self._capsule = reader.__arrow_c_stream__()

    def push(self, handle: Handle, task: Any) -> None:
        status = _native.push_stream(task, _address_in(self._capsule, b"arrow_array_stream"))
        if self._errors:
            raise self._errors[0]
        handle.check(status)


class TimedInflow:
    """As Inflow, with a column of times. It goes in turns, so that checkpoints can come between."""

    _PIECES_A_TURN = 8

    def __init__(self, source: Source, time: str, names: list[str]) -> None:
        """`names` are the columns that the task reads."""
        self.is_over = False
        self._names, self._lock = names, threading.Lock()
        self._pieces = (
            (piece, _event_times.in_milliseconds(pa.chunked_array([piece[time]])))
            for piece in _pieces(source)
        )
        if source.table is not None:  # Then a bad time is refused before any row is pushed.
            self._pieces = (piece for piece in list(self._pieces))

    def push(self, handle: Handle, task: Any) -> None:
        for _ in range(self._PIECES_A_TURN):
            with self._lock:
                piece, times = next(self._pieces, (None, None))
            if piece is None or times is None:
                self.is_over = True
                return
            schema, array = piece.select(self._names).__arrow_c_array__()
            addresses = _address_in(schema, b"arrow_schema"), _address_in(array, b"arrow_array")
            handle.check(_native.push_timed_arrow(task, *addresses, times.ctypes.data))


def _pieces(source: Source) -> Iterator[Any]:
    for batch in map(readable, source.batches):
        for first in range(0, len(batch), BATCH_ROWS):
            yield batch.slice(first, BATCH_ROWS)


def _noting(errors: list[BaseException], pieces: Iterator[Any]) -> Iterator[Any]:
    """The interface would keep only an exception's text."""
    try:
        yield from pieces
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
