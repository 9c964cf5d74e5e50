"""Which tables libask takes. Each becomes record batches of the columns that a task reads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from . import _columns
from ._objects import type_error
from ._reasons import public

Table = Any  # Of Arrow, pandas or Polars, a dataset, a dict of columns, or a stream of Arrow's.

BATCH_ROWS = 1 << 17  # Threads share a table in pieces of this size.
_TITLE = "items of column {!r}"


@dataclass(frozen=True)
class Source:
    schema: Any
    batches: Iterable[Any]
    table: Any | None = None  # If it is all in memory.


def plain_type(kind: Any) -> Any:
    is_encoded = pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind)
    return kind.value_type if is_encoded else kind


def _check_names(wanted: Iterable[str], found: list[str]) -> None:
    for name in wanted:
        if found.count(name) != 1:
            problem = "several columns" if name in found else "no column"
            raise public(ValueError(f"the table has {problem} named {name!r}; it has {found[:20]}"))


def _table_of(columns: Mapping[str, Any], counted: set[str], title: str) -> Any:
    """`title` makes of a name what messages call its items."""
    arrays = {
        name: _columns.to_arrow(column, title.format(name), is_counted=name in counted)
        for name, column in columns.items()
    }
    if len({len(array) for array in arrays.values()}) > 1:
        sizes = (f"{len(array)} {title.format(name)}" for name, array in arrays.items())
        raise public(ValueError(f"there are {' and '.join(sizes)}"))
    series = [each for each in columns.values() if _columns.is_from("pandas", each, "Series")]
    if not all(each.index.equals(series[0].index) for each in series):
        raise public(
            ValueError(
                "the columns have different indexes: pair them by label with "
                "values.reindex(keys.index), or by position with values.to_numpy()"
            )
        )
    return pa.table(arrays)


def of_pair(keys: Any, values: Any | None, times: Any | None = None, *, counts: bool) -> Any:
    """The table of a task with one key and one value, whose integers and booleans are int64."""
    others = {"values": values, "times": times}
    columns = {"keys": keys} | {name: each for name, each in others.items() if each is not None}
    counted = {"values"} if counts else set()
    table = _table_of(columns, counted, "{}")
    _check_types(table.schema, counted, "{}")
    kind = plain_type(table["keys" if values is None else "values"].type)
    if (
        values is not None
        and not counts
        and (pa.types.is_integer(kind) or kind in (pa.bool_(), pa.null()))
    ):
        try:
            table = table.set_column(1, "values", table["values"].cast(pa.int64()))
        except pa.ArrowInvalid:
            raise public(
                ValueError(f"a value is {2**63} or more, and does not fit int64")
            ) from None
    return table


def _check_types(schema: Any, counted: set[str], title: str) -> None:
    """The library would read an extension, such as pandas' periods, as what stores it."""
    for field in schema:
        kind = plain_type(field.type)
        is_odd = isinstance(kind, pa.BaseExtensionType) and kind != pa.uuid()
        if field.name not in counted and (
            is_odd or pa.types.is_nested(kind) or pa.types.is_interval(kind)
        ):
            raise type_error(title.format(field.name), kind)


def of_arrow(table: Any) -> Source:
    return Source(table.schema, table.to_reader(), table)


def _of_dataset(dataset: Any, names: list[str]) -> Source:
    """A scan of the whole dataset reads far ahead of a slower consumer, so this goes by pieces."""
    import pyarrow.dataset as ds

    def batches() -> Iterator[Any]:
        try:
            fragments = dataset.get_fragments()
        except ValueError:  # It has a filter.
            yield from dataset.to_batches(columns=names, batch_readahead=2, fragment_readahead=1)
            return
        for fragment in fragments:
            is_parquet = isinstance(fragment, ds.ParquetFileFragment)
            for piece in fragment.split_by_row_group() if is_parquet else [fragment]:
                yield from piece.to_batches(dataset.schema, names, batch_readahead=2)

    return Source(pa.schema(map(dataset.schema.field, names)), batches())


def _source_of(data: Table, names: list[str], counted: set[str]) -> Source:
    if _columns.is_from("pandas", data, "DataFrame") or _columns.is_from(
        "polars", data, "DataFrame"
    ):
        _check_names(names, list(map(str, data.columns)))
        labels = {str(label): label for label in data.columns}
        data = {name: data[labels[name]] for name in names} or {"": pa.nulls(len(data))}
    if isinstance(data, Mapping):
        _check_names(names, list(data))
        names, counted = (names, counted) if names else (list(data)[:1], set(data))
        return of_arrow(_table_of({name: data[name] for name in names}, counted, _TITLE))
    if isinstance(data, pa.Table | pa.RecordBatch):
        _check_names(names, data.schema.names)
        return of_arrow(pa.table(data).select(names))
    if _columns.is_from("pyarrow.dataset", data, "Dataset"):
        _check_names(names, data.schema.names)
        return _of_dataset(data, names)
    if _columns.is_from("pyarrow.dataset", data, "Scanner"):
        data = data.to_reader()
    if not hasattr(data, "__arrow_c_stream__"):
        tables = "a table of Arrow, pandas or Polars, a dataset, or a dict of columns"
        raise public(TypeError(f"the data must be {tables}, and not a {type(data).__name__}"))
    reader = (
        data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data)
    )
    _check_names(names, reader.schema.names)
    return Source(
        pa.schema(map(reader.schema.field, names)), (batch.select(names) for batch in reader)
    )


def of_table(data: Table, names: list[str], counted: set[str]) -> Source:
    """`counted` are those of the names whose types do not matter."""
    source = _source_of(data, names, counted)
    _check_types(source.schema, counted, _TITLE)
    return source


def readable_type(kind: Any) -> Any:
    """The library reads neither runs nor half floats."""
    if pa.types.is_float16(plain_type(kind)):
        return pa.float32()
    return kind.value_type if pa.types.is_run_end_encoded(kind) else kind


def readable(batch: Any) -> Any:
    for i, field in enumerate(batch.schema):
        if (kind := readable_type(field.type)) != field.type:
            is_runs = pa.types.is_run_end_encoded(field.type)
            column = pc.run_end_decode(batch[i]) if is_runs else batch[i]
            batch = batch.set_column(i, field.name, column.cast(kind))
    return batch
