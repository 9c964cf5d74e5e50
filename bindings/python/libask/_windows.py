"""A receiver's windows."""

import ctypes
import dataclasses
import datetime
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from . import _native, _streams, _structs, _totals
from ._handle import Handle
from ._totals import KeyType, Totals

Pace = Literal["caught_up", "behind", "unordered"]

OWN_COLUMNS = "window", "complete"
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)


def _time_at(milliseconds: int) -> datetime.datetime:
    """A window may reach past the years that Python has."""
    try:
        return _EPOCH + datetime.timedelta(milliseconds=milliseconds)
    except OverflowError:
        limit = datetime.datetime.min if milliseconds < 0 else datetime.datetime.max
        return limit.replace(tzinfo=datetime.timezone.utc)


@dataclasses.dataclass(frozen=True)
class Window:
    """It holds its result, so it may outlive its task. ask_window in window.h has the details."""

    start: datetime.datetime
    end: datetime.datetime
    complete: bool  # No sender's rows are missing.
    late: bool  # It has come before, and these totals add to those.
    early: bool  # It lies far ahead of the other senders' time.
    waiting: int  # Windows that are ready behind it.
    _result: Callable[[KeyType | None], Any] = dataclasses.field(repr=False, compare=False)

    def pull_arrow(self, key_type: KeyType | None = None) -> Any:
        """As a task's. A table has `window` as its first column, and `complete` as its last."""
        return self._result(key_type)

    def pull(self, key_type: KeyType | None = None) -> Any:
        """As pull_arrow(), but Totals are NumPy arrays."""
        result = self._result(key_type)
        return _totals.in_numpy(result) if isinstance(result, Totals) else result


def window_of(head: _structs.Window, result: Callable[[KeyType | None], Any]) -> Window:
    times = _time_at(head.start_ms), _time_at(head.end_ms)
    return Window(*times, head.is_complete, head.is_late, head.is_early, head.waiting, result)


def take(handle: Handle, task: Any) -> tuple[_structs.Window, Any] | None:
    """Waits for the next window, and gives it with its rows, or None after the last."""
    head = _structs.Window()
    if not handle.check(_native.next_window(task, ctypes.byref(head))):
        return None
    return head, _streams.pull(handle, task, range(head.rows), lambda batch: batch)


def labelled(table: Any, heads: Sequence[_structs.Window]) -> Any:
    """The table has the rows of those windows in turn."""
    rows = [head.rows for head in heads]
    starts = np.array([head.start_ms for head in heads], np.int64).repeat(rows)
    complete = np.array([head.is_complete for head in heads], bool).repeat(rows)
    table = table.add_column(0, OWN_COLUMNS[0], pa.array(starts, pa.timestamp("ms", "UTC")))
    return table.append_column(OWN_COLUMNS[1], pa.array(complete))
