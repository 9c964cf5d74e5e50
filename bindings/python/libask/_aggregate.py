"""A whole task in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from . import _columns, _tables, _totals, _windows
from ._columns import Column
from ._settings import TaskSettings, index_in
from ._tables import Table
from ._task import Op, Task
from ._totals import Totals

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _has_peers(settings: TaskSettings) -> bool:
    return bool(settings.get("listen") or settings.get("to"))


def aggregate(
    data: Table,
    keys: str | Sequence[str],
    aggs: str | Sequence[str],
    *,
    time: str | None = None,
    threads: int | None = None,
    **settings: Unpack[TaskSettings],
) -> Any:
    """An Arrow table with a row for each key, in no particular order.

    An aggregate is count, count:COLUMN, sum:COLUMN, mean:COLUMN, min:COLUMN, max:COLUMN,
    approx_distinct:COLUMN, or a percentile such as approx_p99:COLUMN.
    NAME= before it names it.

    `data` is a table of Arrow, pandas or Polars, a dict of columns, a pyarrow.dataset, or anything
    that exports an Arrow stream. Arrow's columns are not copied. A dataset is read a row group at
    a time, though Arrow reads ahead in one that has a filter.

    None, NaT and masked items are null, and so is NaN in pandas. Nested types and pandas' periods
    can only be counted. Lists of mixed types, and Series whose indexes differ, are refused.
    Keys keep their types, and categoricals do if there are no peers. min and max follow ordered
    categories in a table in memory with no peers, and refuse them elsewhere.

    With `window`, and a column of `time` in any order, it has a row for each window and key.
    Its first column is `window`, the start in UTC, and its last is `complete`. Times are timestamps
    with a zone, RFC 3339 strings, Unix seconds, or dates, which count as midnight in UTC.
    """
    if (time is None) != (settings.get("window") is None):
        raise TypeError("window and time go together")
    if time is not None:
        settings["senders"] = settings.get("senders") or 1  # Or its windows would never end.
    with Task(keys=keys, aggs=aggs, time=time, threads=threads, **settings) as task:
        source = task._source_of(data)
        result = task._aggregate(source)
    if result is not None:
        return result
    # Without a window, the library has no result to tell the columns' types by.
    return _windows.labelled(aggregate(source.schema.empty_table(), keys, aggs).slice(0, 0), [])


def reduce(
    keys: Column,
    values: Column | None = None,
    op: Op = "sum",
    *,
    threads: int | None = None,
    **settings: Unpack[TaskSettings],
) -> Totals:
    """Each key's total. They come as Arrow arrays if the keys did, and otherwise as NumPy's.

    Without values, each is 1. "count" counts the values that are not null. NumPy's arrays show a
    time with a zone in UTC.
    """
    if settings.get("window") is not None:
        raise TypeError("reduce has no windows: use aggregate, or a Task")
    if _has_peers(settings) or settings.get("decimals"):  # They may be C programs, with no table.
        with Task(op, threads=threads, **settings) as task:
            task.push(keys, values)
            totals: Totals = task.pull_arrow()
            task.confirm()
    else:
        index_in(Op, op, "op")
        source = _tables.of_arrow(_tables.of_pair(keys, values, counts=op == "count"))
        aggregate_of = "count" if values is None else f"{op}:values"
        with Task(keys="keys", aggs=aggregate_of, threads=threads, **settings) as task:
            found, sums = map(_totals.whole, task._aggregate(source).columns)
        is_one = values is None and op in ("min", "max")
        totals = Totals(found, pa.repeat(1, len(found)) if is_one else sums)
    if _columns.is_arrow(keys):
        return totals
    totals = _totals.in_numpy(totals)
    if (
        _has_peers(settings)
        or not isinstance(keys, np.ndarray)
        or keys.dtype == object
        or np.ma.is_masked(keys)
    ):
        return totals
    return Totals(totals.keys.astype(keys.dtype), totals.values)
