"""Tasks: totals by key, from whole columns."""

from __future__ import annotations

import asyncio
import ctypes
import dataclasses
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from . import _batches, _columns, _native, _objects, _structs, _times
from ._columns import Column, KeyType
from ._handle import Functions, Handle
from ._reasons import is_failure, public, reason_for
from ._settings import TaskSettings, fill, index_in

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Op = Literal["sum", "count", "min", "max"]

_TASK = Functions("task", _native.task_open, _native.task_close, _native.cancel, _native.task_error)
_MOST_THREADS = 32  # That the library lets push at once.
_MOST_MERGING_THREADS = 256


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
    switch_losses: int
    tuples_replayed: int
    reconnections: int


def _abandon(handle: Handle) -> None:
    """Nothing says that its program went well, so it must not look like a clean close."""
    handle.cancel("the task was never closed")
    handle.close()


class Task:
    """One process's part in an aggregation: a sender with `to`, a receiver with `listen`, or both.

    Any thread may make any call. An error ends the task, and so does Ctrl-C during a call.
    """

    def __init__(
        self, op: Op | None = None, *, threads: int | None = None, **settings: Unpack[TaskSettings]
    ) -> None:
        """Returns once a receiver listens. `threads` push and merge: by default, one a core."""
        options = _structs.TaskOptions(has_rank=settings.get("rank") is not None)
        options.op = 0 if op is None else 1 + index_in(Op, op, "op")
        context = fill(options, settings, TaskSettings)
        if threads is not None and threads < 1:
            raise ValueError(f"threads is {threads}")
        options.threads = min(threads or 0, _MOST_MERGING_THREADS)
        self._most_threads = min(threads or len(os.sched_getaffinity(0)), _MOST_THREADS)
        self._threads_used = 1
        self._pushed_type: Any = None  # Arrow's, of the keys; of times, the finest.
        self._lock = threading.Lock()
        self._wakers: set[Callable[[], object]] = set()  # Of the coroutines in verdict().
        self._earlier_error = sys.exc_info()[1]  # It may be opened in a handler.
        self._handle = Handle(_TASK, options, context)
        self._closing = weakref.finalize(self, _abandon, self._handle)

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
                self._handle.cancel(reason_for(error))
                raise

    def push(self, keys: Column, values: Column | None = None) -> None:
        """Without values, each is 1. Equal integers or times are one key in any width or unit."""
        self._push(_columns.table_of(keys, values))

    def _admit(self, kind: Any) -> None:
        with self._lock:
            known = kind if self._pushed_type is None else self._pushed_type
            new, old = _columns.key_type_of(kind), _columns.key_type_of(known)
            if new != old:
                raise public(TypeError(f"these keys are {new}, and earlier ones were {old}"))
            is_finer = _times.is_time(kind) and _times.step_of(kind) < _times.step_of(known)
            self._pushed_type = kind if is_finer else known

    def _push(self, table: Any) -> None:
        if not len(table):
            return
        self._admit(_columns.plain_type(table.column(0).type))
        batches = filter(len, table.to_batches(_batches.BATCH_ROWS))

        def push_batches(task: Any) -> None:
            for rows in batches:
                batch, _owner = _batches.batch_of(rows)
                self._handle.check(_native.push(task, ctypes.byref(batch)))

        threads = min(1 + len(table) // (2 * _batches.BATCH_ROWS), self._most_threads)
        self._threads_used = max(self._threads_used, threads)
        self._run(push_batches, threads)

    def declare(self, text: str) -> None:
        """Says what the keys and values stand for. All senders that do must say the same."""
        with self._handle.use() as task:
            self._handle.check(_native.declare(task, text.encode()))

    def finish(self) -> None:
        """Ends this sender's stream, and returns once the receivers have all of it."""
        self._run(lambda task: self._handle.check(_native.finish(task)), self._threads_used)

    def wait(self) -> None:
        """Finishes, and returns once the result is whole."""
        self._run(lambda task: self._handle.check(_native.wait(task)), self._threads_used)

    def _wake_coroutines(self) -> None:
        """The descriptor falls quiet as soon as one test() has the verdict."""
        for wake in self._wakers.copy():
            with suppress(RuntimeError):  # Its loop is closed.
                wake()

    def test(self) -> bool:
        """Whether the verdict is in. It never waits or finishes, and raises the task's error."""
        with self._handle.use() as task:
            if (status := _native.test(task)) == _native.AGAIN:
                return False
            self._handle.check(status)
        self._wake_coroutines()
        return True

    def fileno(self) -> int:
        """Readable when a test() that said no is worth repeating. Only poll it, until close()."""
        with self._handle.use() as task:
            return self._handle.check(_native.task_fd(task))

    async def verdict(self) -> None:
        """Returns once test() says yes. Cancelling this leaves the task as it is."""
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        wake = functools.partial(loop.call_soon_threadsafe, changed.set)
        with self._handle.use():  # So that close() wakes it.
            own = os.dup(self.fileno())  # A loop has one reader for each descriptor.
            try:
                self._wakers.add(wake)
                loop.add_reader(own, changed.set)
                while not self.test():
                    await changed.wait()
                    changed.clear()
            finally:
                self._wakers.discard(wake)
                loop.remove_reader(own)
                os.close(own)

    def confirm(self) -> None:
        """With `defer_verdict`: the result is stored, so the senders may hear of their success."""
        with self._handle.use() as task:
            self._handle.check(_native.confirm(task))

    def pull_arrow(self, key_type: KeyType | None = None) -> Totals:
        """Waits, and gives all totals as Arrow arrays.

        With no `key_type`, keys are like those pushed here, or else times or str.
        """
        if key_type is not None:
            index_in(KeyType, key_type, "key_type")
        self.wait()
        gathering, cursor, batch = (
            _batches.Gathering(self.stats().keys),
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
        return Totals(gathering.keys(key_type, self._pushed_type), gathering.values())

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
        """Cancels the task if this part is unfinished, or an exception is on its way."""
        error = sys.exc_info()[1]
        self._close(None if error is self._earlier_error else error)

    def _close(self, error: BaseException | None) -> None:
        if error is not None and is_failure(error):
            self.cancel(reason_for(error))
        self._closing.detach()
        self._handle.close(interrupting="closed before its work was done")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._close(error)


def _in_numpy(totals: Totals) -> Totals:
    if (
        totals.keys.type == pa.time64("ns")
        and (totals.keys.view(pa.int64()).to_numpy() % 1000).any()
    ):
        raise public(ValueError("Python's times of day have no nanoseconds: use pull_arrow()"))
    return Totals(*(column.to_numpy(zero_copy_only=False, writable=True) for column in totals))


def _reduce_alone(table: Any, op: Op, threads: int | None, settings: TaskSettings) -> Totals:
    """With no peer to agree with, times are plain integers, and a count is a sum of presences."""
    given_type = _columns.plain_type(table.column(0).type)
    if _times.is_time(given_type):
        chunks = [_times.as_integers(chunk) for chunk in table.column(0).cast(given_type).chunks]
        table = table.set_column(0, "keys", pa.chunked_array(chunks or [[]]))
    with Task(
        "sum" if op == "count" and table.num_columns > 1 else op, threads=threads, **settings
    ) as task:
        task._push(table)
        keys, values = task.pull_arrow()
    return Totals(_batches.narrowed(keys, given_type), values)


def reduce(
    keys: Column,
    values: Column | None = None,
    op: Op = "sum",
    *,
    threads: int | None = None,
    **settings: Unpack[TaskSettings],
) -> Totals:
    """Each key's total. They come as Arrow arrays if the keys did, and otherwise as NumPy's."""
    table = _columns.table_of(keys, values, counts=op == "count")
    has_peers = settings.get("listen") or settings.get("to")
    if not has_peers:
        totals = _reduce_alone(table, op, threads, settings)
    elif op == "count" and table.num_columns > 1:
        raise _objects.null_error("values")
    else:  # The peers' keys may not fit the type of these.
        with Task(op, threads=threads, **settings) as task:
            task._push(table)
            totals = task.pull_arrow()
            task.confirm()
    if _columns.is_arrow(keys):
        return totals
    totals = _in_numpy(totals)
    if has_peers or not isinstance(keys, np.ndarray) or keys.dtype == object:
        return totals
    return Totals(totals.keys.astype(keys.dtype), totals.values)
