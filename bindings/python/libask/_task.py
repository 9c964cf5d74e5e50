"""Tasks: aggregates by key, from whole columns and tables."""

from __future__ import annotations

import asyncio
import ctypes
import dataclasses
import functools
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pyarrow as pa

from . import _categories, _native, _streams, _structs, _tables, _totals, _windows
from ._columns import Column
from ._handle import Functions, Handle
from ._reasons import is_failure, public, reason_for
from ._settings import TaskSettings, fill, index_in, set_field
from ._tables import Source, Table
from ._totals import KeyType, Totals
from ._windows import Pace, Window

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Op = Literal["sum", "count", "min", "max"]
_T = TypeVar("_T")

_TASK = Functions("task", _native.task_open, _native.task_close, _native.cancel, _native.task_error)
_MOST_THREADS = 32  # That the library lets push at once.
_MOST_MERGING_THREADS = 256
_AS_PUSHED = 1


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
    checkpoints: int
    replays: int
    late_records: int
    bad_records: int
    lag_ms: int
    senders_present: int
    senders_lost: int
    windows_open: int
    windows_complete: int
    windows_incomplete: int
    windows_lost: int
    bytes_saved: int
    resizings: int


@dataclasses.dataclass(frozen=True)
class _ResultColumn:
    name: str
    function: str | None  # None for a key.
    source: str | None


def _listed(items: str | Sequence[str] | None) -> list[str]:
    return [items] if isinstance(items, str) else list(map(str, items or []))


def _abandon(handle: Handle) -> None:
    """Nothing says that its program went well, so it must not look like a clean close."""
    handle.cancel("the task was never closed")
    handle.close()


class Task:
    """One process's part in an aggregation: a sender with `to`, a receiver with `listen`, or both.

    Any thread may make any call. An error ends the task, and so does Ctrl-C during a call.
    If an exception leaves the `with` block, the peers hear only its class, since its message may
    quote your data. cancel() can tell them more.

    Give a `rank` to a sender that may be started again. Without one, a sender that dies, raises or
    is never closed after finish() makes the next such sender fail the task.
    """

    def __init__(
        self,
        op: Op | None = None,
        *,
        keys: str | Sequence[str] | None = None,
        aggs: str | Sequence[str] | None = None,
        time: str | None = None,
        threads: int | None = None,
        **settings: Unpack[TaskSettings],
    ) -> None:
        """Returns once a receiver listens. `threads` push and merge: by default, one a core.

        With `keys` or `aggs`, as in aggregate(), it takes and gives tables. `time` names the column
        that sorts their rows into windows, in place of this host's clock.
        """
        options = _structs.TaskOptions(
            has_rank=settings.get("rank") is not None, value_type=_AS_PUSHED
        )
        options.op = 0 if op is None else 1 + index_in(Op, op, "op")
        self._ordered: set[str] = set()
        self._is_table = keys is not None or aggs is not None
        self._has_peers = bool(settings.get("listen") or settings.get("to"))
        self._time, self._has_checkpoints = time, False
        if time is not None and not self._is_table:
            raise TypeError("time names a table's column: without keys or aggs, give push() times")
        if self._is_table:
            quoted = ('"' + name.replace('"', '""') + '"' for name in _listed(keys))
            set_field(options, "keys", ",".join(quoted))
            set_field(options, "aggregates", ",".join(_listed(aggs)))
        context = fill(options, settings, TaskSettings)
        if threads is not None and threads < 1:
            raise ValueError(f"threads is {threads}")
        options.threads = min(threads or 0, _MOST_MERGING_THREADS)
        self._most_threads = min(threads or len(os.sched_getaffinity(0)), _MOST_THREADS)
        self._threads_used = 1
        self._pushed_types: dict[str, set[Any]] = {}  # Arrow's, by column.
        self._wakers: set[Callable[[], object]] = set()  # Of the coroutines in verdict().
        self._dictionaries: dict[str, Any] = {}  # Of the columns that were pushed as indices.
        self._earlier_error = sys.exc_info()[1]  # It may be opened in a handler.
        self._handle = Handle(_TASK, options, context)
        self._closing = weakref.finalize(self, _abandon, self._handle)
        names = [column.name for column in self._result_columns()] if options.window_ms else []
        if taken := set(names) & set(_windows.OWN_COLUMNS):
            self.close()
            raise ValueError(f"with windows, no key or aggregate can be named {min(taken)!r}")

    def _run(self, work: Callable[[Any], _T], threads: int = 1) -> _T:
        """On other threads, since Python hears of a signal only between its own steps."""

        def run_one() -> _T:
            with self._handle.use() as task:
                return work(task)

        with ThreadPoolExecutor(threads, "libask") as pool:
            try:
                runs = [pool.submit(run_one) for _ in range(threads)]
                for run in wait(runs, return_when=FIRST_EXCEPTION).done:
                    run.result()
                return runs[0].result()
            except BaseException as error:
                self._handle.cancel(reason_for(error))
                raise

    def _result_columns(self) -> list[_ResultColumn]:
        columns: list[_ResultColumn] = []
        info = _structs.ColumnInfo()
        with self._handle.use() as task:
            while self._handle.check(_native.task_column(task, len(columns), ctypes.byref(info))):
                function, source = (
                    None if t is None else t.decode() for t in (info.function, info.source)
                )
                columns.append(_ResultColumn(info.name.decode(), function, source))
        return columns

    def push(
        self, keys: Column | Table, values: Column | None = None, *, times: Column | None = None
    ) -> None:
        """Takes a table, if the task has `keys` or `aggs`. Otherwise it takes keys and values.

        Without values, each is 1. Equal integers or times are one key in any width or unit.
        `times` sort them into windows, in place of this host's clock.

        Outside tables, keys cannot be null, and travel as a C program would push them: a string as
        UTF-8, an integer as 8 little-endian bytes. Senders with different key types fail the task.
        """
        if not self._is_table:
            pair = _tables.of_pair(keys, values, times, counts=False)
            if values is not None and pair["values"].null_count:
                self._refuse_to_count_nulls()
            self._push(_tables.of_arrow(pair), None if times is None else "times")
            return
        if values is not None or times is not None:
            raise TypeError("a task with keys or aggs takes one table")
        self._push(self._source_of(keys), self._time)

    def _uses(self) -> dict[str, set[str | None]]:
        uses: dict[str, set[str | None]] = {} if self._time is None else {self._time: {"time"}}
        for column in self._result_columns():
            if column.source is not None:
                uses.setdefault(column.source, set()).add(column.function)
        return uses

    def _source_of(self, data: Table) -> Source:
        uses = self._uses()
        return _tables.of_table(
            data, list(uses), {name for name in uses if uses[name] == {"count"}}
        )

    def _aggregate(self, source: Source) -> Any:
        """The result of a table that is all that this handle pushes."""
        if not self._has_peers and source.table is not None:
            table, self._dictionaries = _categories.by_indices(source.table, self._uses())
            self._ordered = {
                each.name for each in source.schema if getattr(each.type, "ordered", 0)
            }
            source = _tables.of_arrow(table)
        if self.window:
            return self._aggregate_windows(source)
        self._push(source, self._time)
        result = self._pull_table()
        self.confirm()
        return result

    def _aggregate_windows(self, source: Source) -> Any:
        """None if there are no rows. No window is asked for until the end, so each comes once."""
        hold_open = functools.partial(self.checkpoint, pace="unordered")
        hold_open()
        self._push(source, self._time, hold_open)
        self.finish()
        taken = self._run(lambda task: list(iter(lambda: _windows.take(self._handle, task), None)))
        if not taken:
            return None
        heads, tables = zip(*taken, strict=True)
        return _windows.labelled(self._converted(pa.concat_tables(tables).combine_chunks()), heads)

    def _refuse_to_count_nulls(self) -> None:
        """An empty push waits until a sender has its receiver's operator."""
        self.push([])
        if self._result_columns()[1].function == "count":
            raise public(
                ValueError(
                    'some values are null, and this task counts rows: give aggs="count:COLUMN"'
                )
            )

    def _push(
        self, source: Source, time: str | None, after_turn: Callable[[], object] = lambda: None
    ) -> None:
        for field in source.schema:
            self._pushed_types.setdefault(field.name, set()).add(field.type)
        threads = self._threads_for(None if source.table is None else len(source.table))
        if time is not None and not self._has_checkpoints:
            threads = 1  # The foremost thread would pass windows that the others have rows for.
        self._threads_used = max(self._threads_used, threads)
        if time is None:
            self._run(functools.partial(_streams.Inflow(source).push, self._handle), threads)
            return
        names = source.schema.names
        inflow = _streams.TimedInflow(source, time, names if self._is_table else names[:-1])
        while not inflow.is_over:
            self._run(functools.partial(inflow.push, self._handle), threads)
            after_turn()

    def _threads_for(self, rows: int | None) -> int:
        return min(
            sys.maxsize if rows is None else 1 + rows // _tables.BATCH_ROWS,
            self._most_threads,
        )

    def checkpoint(
        self,
        position: bytes = b"",
        pace: Pace = "caught_up",
        *,
        stopping: bool = False,
        bad_records: int = 0,
        gaps: int = 0,
    ) -> float:
        """Says where in its input the pushes so far end, for resume(), and whether more is waiting.

        No push may be under way. Once it has been called, it must follow each push for its rows to
        move. Returns the seconds after which it is best called again. See ask_progress in window.h.

        `pace` is "caught_up", "behind" if more input is waiting, or "unordered" if that input is in
        no order of time. Give `stopping` before finishing early.
        """
        position = bytes(memoryview(position))
        progress = _structs.Progress(
            position=position,
            position_size=len(position),
            pace=index_in(Pace, pace, "pace"),
            is_stopping=stopping,
        )
        set_field(progress, "bad_records", bad_records)
        set_field(progress, "gaps", gaps)
        self._has_checkpoints = True
        note = ctypes.byref(progress)
        return self._run(lambda task: self._handle.check(_native.checkpoint(task, note))) / 1000

    def resume(self) -> bytes:
        """With `id`: the last position that the receiver has counted, or b"". Push what follows."""

        def read(task: Any) -> bytes:
            position = ctypes.c_void_p()
            size = self._handle.check(_native.resume(task, ctypes.byref(position)))
            return ctypes.string_at(position, size)

        return self._run(read)

    def declare(self, text: str) -> None:
        """Says what the keys and values stand for. All senders that do must say the same."""
        with self._handle.use() as task:
            self._handle.check(_native.declare(task, text.encode()))

    def finish(self) -> None:
        """Ends this sender's stream, and returns once the receivers have all of it."""
        self._run(lambda task: self._handle.check(_native.finish(task)), self._threads_used)

    def wait(self) -> None:
        """Finishes, and returns once the result is whole.

        Through a switch, calling finish() first can take up to a second more than this alone.
        """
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
        """Returns once test() says yes. Cancelling this leaves the task as it is.

        push() and finish() block, so run them with asyncio.to_thread().
        """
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
        """With `defer_verdict`: the result is stored, so the senders may hear of their success.

        Closing the receiver before this fails the senders.
        """
        with self._handle.use() as task:
            self._handle.check(_native.confirm(task))

    def _pull_table(self) -> Any:
        """With no peers, keys, minima and maxima come in the type that they were pushed in."""
        if self.window:
            raise TypeError("a task with windows has no one result: use its receiver's windows()")
        self.wait()
        count, columns = self.stats().keys, self._result_columns()
        threads = self._threads_for(count)
        share, numbers, parts = -(-count // threads), itertools.count(), [None] * threads
        convert = functools.partial(self._convert, columns)

        def pull_share(task: Any) -> None:
            number = next(numbers)
            rows = range(number * share, (number + 1) * share)
            parts[number] = _streams.pull(self._handle, task, rows, convert)

        self._run(pull_share, threads)
        return pa.concat_tables(parts)

    def _convert(self, columns: list[_ResultColumn], batch: Any) -> Any:
        arrays = map(self._as_pushed, batch.columns, columns)
        return pa.record_batch(list(arrays), batch.schema.names)

    def _converted(self, table: Any) -> Any:
        convert = functools.partial(self._convert, self._result_columns())
        return pa.Table.from_batches(map(convert, table.to_batches()))

    def _as_pushed(self, array: Any, column: _ResultColumn) -> Any:
        if array.type == pa.string() and self._has_peers and self._is_table:
            array.validate(full=True)  # The command sends any bytes as text.
        name = column.source if self._is_table else f"{column.source}s"
        kinds = self._pushed_types.get(name or "", set()) - {pa.null()}
        if column.function not in (None, "min", "max") or len(kinds) != 1:
            return array
        (pushed,) = kinds
        kind = _tables.plain_type(pushed)
        if name in self._dictionaries:
            return pa.DictionaryArray.from_arrays(
                array.cast(kind),
                self._dictionaries[name],
                ordered=name in self._ordered,
                safe=False,
            )
        if self._has_peers or not self._is_table:
            has_zones = getattr(kind, "tz", None) and getattr(array.type, "tz", None)
            return array.cast(pa.timestamp(array.type.unit, kind.tz)) if has_zones else array
        if pa.types.is_dictionary(pushed):
            return array.dictionary_encode()
        return array if isinstance(kind, pa.BaseExtensionType) else array.cast(kind)

    def pull_arrow(self, key_type: KeyType | None = None) -> Any:
        """Waits, and gives an Arrow table if it takes tables, or else Totals of Arrow arrays.

        Keys are like those that were pushed. Of senders that push only bytes, `key_type` says what
        those stand for: by default, str.
        """
        if key_type is not None:
            index_in(KeyType, key_type, "key_type")
        return self._result_of(self._pull_table(), key_type)

    def _result_of(self, table: Any, key_type: KeyType | None) -> Any:
        if key_type is not None:
            index_in(KeyType, key_type, "key_type")
        if self._is_table:
            return table
        keys, values = map(_totals.whole, table.columns)
        has_own_bytes = keys.type in (pa.binary(), pa.large_binary()) and self._pushed_types.get(
            "keys", set()
        ) - {pa.null()}
        return Totals(
            _totals.keys_as(keys, key_type or ("bytes" if has_own_bytes else None)), values
        )

    def pull(self, key_type: KeyType | None = None) -> Any:
        """As pull_arrow(), but Totals are NumPy arrays."""
        result = self.pull_arrow(key_type)
        return result if self._is_table else _totals.in_numpy(result)

    def windows(self) -> Iterator[Window]:
        """A receiver's windows, as they close. Asking for one says that the last is dealt with.

        They end once its number of `senders` have finished, or after close_windows(). So a task
        with no peers must finish().
        """
        while taken := self._run(functools.partial(_windows.take, self._handle)):
            head, table = taken[0], self._converted(taken[1])
            table = _windows.labelled(table, [head]) if self._is_table else table
            yield _windows.window_of(head, functools.partial(self._result_of, table))

    def close_windows(self) -> None:
        """Makes windows() give what the receiver holds, and end. A signal's handler may call it."""
        with self._handle.use() as task:
            self._handle.check(_native.close_windows(task))

    def _info(self) -> _structs.TaskInfo:
        info = _structs.TaskInfo(address=b"")
        with self._handle.use() as task:
            _native.task_describe(task, ctypes.byref(info))
        return info

    @property
    def address(self) -> str:
        """Where a receiver listens, with the real port, or ""."""
        with self._handle.use():  # The text lives with the task.
            return str(self._info().address.decode())

    @property
    def window(self) -> float:
        """The windows' length in seconds, or 0. A sender learns its receiver's when it joins."""
        return int(self._info().window_ms) / 1000

    @property
    def lateness(self) -> float:
        """How many seconds out of order times may be. A sender knows it once it has joined."""
        return int(self._info().lateness_ms) / 1000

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
