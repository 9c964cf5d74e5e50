"""Tasks: totals by key, from whole columns."""

from __future__ import annotations

import ctypes
import dataclasses
import os
import weakref
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from . import _columns, _native, _structs
from ._columns import Column, KeyType
from ._handle import Functions, Handle
from ._settings import TaskSettings, fill, index_in

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Op = Literal["sum", "count", "min", "max"]

_TASK = Functions("task", _native.task_open, _native.task_close, _native.cancel, _native.task_error)
_MOST_THREADS = 32  # That the library lets push at once.


class Totals(NamedTuple):
    """Two columns, in no particular order."""

    keys: Any
    values: Any


@dataclasses.dataclass(frozen=True)
class Stats:
    """ask_stats in ask.h describes these."""

    backend: str
    tuples_in: int
    tuples_sent: int
    tuples_bypassed: int
    tuples_forwarded: int
    cells_drained: int
    keys: int
    memory: int
    resends: int
    bytes_sent: int
    kept: float
    miss_cause: str


def _end(handle: Handle) -> None:
    handle.cancel("closed before its work was done")
    handle.close()


class Task:
    """One process's part in an aggregation: a sender with `to`, a receiver with `listen`, or both.

    Any thread may make any call. An error ends the task, and so does Ctrl-C during a call.
    """

    def __init__(
        self, op: Op | None = None, *, threads: int | None = None, **settings: Unpack[TaskSettings]
    ) -> None:
        """Returns once a receiver listens. `threads` push a long column: by default, one a core."""
        options = _structs.TaskOptions(has_rank=settings.get("rank") is not None)
        options.op = 0 if op is None else 1 + index_in(Op, op, "op")
        context = fill(options, settings, TaskSettings)
        if threads is not None and threads < 1:
            raise ValueError(f"threads is {threads}")
        self._most_threads = min(threads or len(os.sched_getaffinity(0)), _MOST_THREADS)
        self._threads_used = 1
        self._key_type: KeyType | None = None
        self._handle = Handle(_TASK, options, context)
        self._closing = weakref.finalize(self, _end, self._handle)

    def _run(self, work: Callable[[Any], object], threads: int = 1) -> None:
        """On other threads, since Python hears of a signal only between its own steps."""

        def run_one() -> None:
            with self._handle.use() as task:
                work(task)

        with ThreadPoolExecutor(threads, "libask") as pool:
            try:
                runs = [pool.submit(run_one) for _ in range(threads)]
                for run in wait(runs, return_when=FIRST_EXCEPTION).done:
                    run.result()
            except BaseException as error:
                self._handle.cancel(repr(error))
                raise

    def push(self, keys: Column, values: Column | None = None) -> None:
        """Without values, each is 1. Equal integers of any width are the same key."""
        self._push(_columns.table_of(keys, values))

    def _push(self, table: Any) -> None:
        key_type = _columns.key_type_of(table.column(0).type)
        if not len(table):
            return
        if self._key_type not in (None, key_type):
            raise TypeError(f"these keys are {key_type}, and earlier ones were {self._key_type}")
        self._key_type = key_type
        batches = filter(len, table.to_batches(_columns.BATCH_ROWS))

        def push_batches(task: Any) -> None:
            for rows in batches:
                batch, _owner = _columns.batch_of(rows)
                self._handle.check(_native.push(task, ctypes.byref(batch)))

        threads = min(1 + len(table) // (2 * _columns.BATCH_ROWS), self._most_threads)
        self._threads_used = max(self._threads_used, threads)
        self._run(push_batches, threads)

    def finish(self) -> None:
        """Ends this sender's stream, and returns once the receivers have all of it."""
        self._run(lambda task: self._handle.check(_native.finish(task)), self._threads_used)

    def wait(self) -> None:
        """Finishes, and returns once the result is whole."""
        self._run(lambda task: self._handle.check(_native.wait(task)), self._threads_used)

    def pull_arrow(self, key_type: KeyType | None = None) -> Totals:
        """Waits, and gives all totals as Arrow arrays. Keys are as those pushed here, or str."""
        key_type = key_type or self._key_type or "str"
        index_in(KeyType, key_type, "key_type")
        self.wait()
        gathering, cursor, batch = (
            _columns.Gathering(self.stats().keys),
            ctypes.c_void_p(),
            _structs.Batch(),
        )
        with self._handle.use() as task:
            try:
                self._handle.check(_native.cursor_open(ctypes.byref(cursor), task, 0, 2**64 - 1))
                while self._handle.check(_native.cursor_next(cursor, ctypes.byref(batch))):
                    gathering.add(batch)
            finally:
                _native.cursor_close(cursor)
        return Totals(gathering.keys(key_type), gathering.values())

    def pull(self, key_type: KeyType | None = None) -> Totals:
        """As pull_arrow(), in NumPy arrays. Strings and bytes are objects."""
        return _in_numpy(self.pull_arrow(key_type))

    @property
    def address(self) -> str:
        """Where a receiver listens, with the real port, or ""."""
        info = _structs.TaskInfo(address=b"")
        with self._handle.use() as task:
            _native.task_describe(task, ctypes.byref(info))
            return str(info.address.decode())

    def stats(self) -> Stats:
        stats = _structs.Stats(backend=b"")
        with self._handle.use() as task:
            _native.task_stats(task, ctypes.byref(stats))
            fields = {field.name: getattr(stats, field.name) for field in dataclasses.fields(Stats)}
            fields["backend"] = stats.backend.decode()
            fields["miss_cause"] = _native.miss_cause_name(stats.miss_cause).decode()
            return Stats(**fields)

    def cancel(self, reason: str = "cancelled") -> None:
        """Wakes every waiting call, and tells the peers why."""
        self._handle.cancel(reason)

    def close(self) -> None:
        """Cancels the task if this part is unfinished."""
        self._closing()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if error is not None:
            self.cancel(repr(error))
        self.close()


def _in_numpy(totals: Totals) -> Totals:
    return Totals(*(column.to_numpy(zero_copy_only=False, writable=True) for column in totals))


def reduce(
    keys: Column,
    values: Column | None = None,
    op: Op = "sum",
    *,
    threads: int | None = None,
    **settings: Unpack[TaskSettings],
) -> Totals:
    """Each key's total. They come as Arrow arrays if the keys did, and otherwise as NumPy's."""
    table = _columns.table_of(keys, None if op == "count" else values)
    given_type = table.column(0).type
    with Task(op, threads=threads, **settings) as task:
        task._push(table)
        pulled = task.pull_arrow(_columns.key_type_of(given_type))
    totals = Totals(_columns.narrowed(pulled.keys, given_type), pulled.values)
    if _columns.is_arrow(keys):
        return totals
    totals = _in_numpy(totals)
    is_typed = isinstance(keys, np.ndarray) and keys.dtype != object
    return Totals(totals.keys.astype(keys.dtype, copy=False), totals.values) if is_typed else totals
