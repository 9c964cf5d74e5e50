"""Which columns libask takes, and as what. Each becomes a chunked array of Arrow's."""

import sys
from collections.abc import Iterable, KeysView, Mapping, Set
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import _objects, _times
from ._objects import nan_error, null_error, type_error
from ._reasons import public

Column = Any  # A NumPy array, a sequence, or anything that exports itself to Arrow.
KeyType = Literal["str", "bytes", "int", "uint"]

_WIDE_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def is_arrow(column: Column) -> bool:
    return hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")


def _is_from(library: str, column: Column, *classes: str) -> bool:
    """A library that is not imported, or that another thread is importing, has made no column."""
    module = sys.modules.get(library)
    return isinstance(column, tuple(getattr(module, name, ()) for name in classes))


def is_pandas(column: Column) -> bool:
    return _is_from("pandas", column, "Series", "Index", "DataFrame") or _is_from(
        "pandas.api.extensions", column, "ExtensionArray"
    )


def _checked(column: Column, what: str) -> Column:
    """As an array of NumPy's, pandas' or Arrow's, or as a list."""
    name = type(column).__name__
    if isinstance(column, Mapping | Set) and not isinstance(column, KeysView):
        raise public(TypeError(f"{what} must be a column, with one item a row, and not a {name}"))
    is_scalar = isinstance(column, str | bytes | bytearray)
    if is_scalar or len(getattr(column, "shape", [0])) != 1:
        raise public(TypeError(f"{what} must be a column, with one dimension"))
    if _is_from("polars", column, "Series") and column.dtype == sys.modules["polars"].Object:
        return column.to_list()  # It would export the objects' addresses.
    if isinstance(column, np.ndarray | list) or is_pandas(column) or is_arrow(column):
        return column
    if hasattr(column, "__array__"):
        return np.asarray(column)
    if not isinstance(column, Iterable):
        raise public(TypeError(f"{what} must be a column, and not a {name}"))
    return list(column)


def _of_numpy(array: Any, what: str) -> Any:
    if array.dtype.names is None and np.ma.is_masked(array):
        raise null_error(what)
    array, kind = np.asarray(array), array.dtype.kind
    if kind in "OSUT":  # Arrow would end NumPy's strings at their first NUL.
        return _objects.to_arrow(array.tolist(), what)
    array = np.require(array, array.dtype.newbyteorder("="), ["A"])
    if kind in "Mm" and what == "keys":
        if np.isnat(array).any():
            raise null_error(what)
        return _times.of_numpy(array)
    if kind not in "biu":
        raise type_error(what, array.dtype)
    return pa.array(array)


def _of_pandas(column: Any, what: str) -> Any:
    """pandas' own export guesses the type of objects."""
    if isinstance(column.dtype, np.dtype):
        return _of_numpy(np.asarray(column), what)
    array = getattr(column, "array", column)
    if array.isna().any():
        raise null_error(what)
    if array.dtype.name == "category":
        return pa.DictionaryArray.from_arrays(array.codes, _whole(array.categories, what))
    if _is_from("pandas.arrays", array, "NumpyExtensionArray", "SparseArray"):
        return _of_numpy(np.asarray(array), what)
    if _is_from("pandas.arrays", array, "PeriodArray", "IntervalArray"):
        raise type_error(what, array.dtype)
    return _exported(array, what)


def _whole(categories: Any, what: str) -> Any:
    array = _of_pandas(categories, what)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _exported(column: Column, what: str) -> Any:
    try:
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        is_stream = hasattr(column, "__arrow_c_stream__")
        return pa.chunked_array(column) if is_stream else pa.array(column)
    except pa.ArrowException as error:
        raise type_error(what, getattr(column, "dtype", "of no type of Arrow's")) from error


def _to_arrow(column: Column, what: str) -> Any:
    if isinstance(column, list):
        array = _objects.to_arrow(column, what)
    elif isinstance(column, np.ndarray):
        array = _of_numpy(column, what)
    else:
        array = (_of_pandas if is_pandas(column) else _exported)(column, what)
    return pa.chunked_array([array]) if isinstance(array, pa.Array) else array


def plain_type(arrow_type: Any) -> Any:
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


def key_type_of(arrow_type: Any) -> KeyType | _times.TimeKind:
    """Keys of one such type may be equal, and those of two never are."""
    kind, types = plain_type(arrow_type), pa.types
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return "str"
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return "bytes"
    if types.is_fixed_size_binary(kind):
        return "bytes"
    if kind == pa.uint64():
        return "uint"
    if types.is_integer(kind) or types.is_boolean(kind):
        return "int"
    if _times.is_time(kind):
        return _times.kind_of(kind)
    raise type_error("keys", kind)


def _decodable(column: Any) -> Any:
    """Arrow cannot decode a dictionary of views, which is what Polars exports."""
    kind = column.type
    if not pa.types.is_dictionary(kind) or kind.value_type not in _WIDE_VIEWS:
        return column
    wide = _WIDE_VIEWS[kind.value_type]
    chunks = [
        pa.DictionaryArray.from_arrays(chunk.indices, chunk.dictionary.cast(wide))
        for chunk in column.chunks
    ]
    return pa.chunked_array(chunks, pa.dictionary(kind.index_type, wide))


def _is_valid(chunk: Any) -> Any:
    """A dictionary may hold a null too, and so may a run."""
    if pa.types.is_run_end_encoded(chunk.type):
        return _is_valid(pc.run_end_decode(chunk))
    if pa.types.is_dictionary(chunk.type):
        return _is_valid(chunk.dictionary).take(chunk.indices).fill_null(False)
    return chunk.is_valid()


def _refuse_nulls(column: Any, what: str) -> None:
    chunks = column.chunks if pa.types.is_dictionary(column.type) else []
    if column.null_count or any(
        c.dictionary.null_count and _is_valid(c).false_count for c in chunks
    ):
        raise null_error(what)


def _keys(column: Column) -> Any:
    keys = _to_arrow(column, "keys")
    key_type_of(keys.type)
    _refuse_nulls(keys, "keys")
    return _decodable(keys)


def _values(column: Column) -> Any:
    values = _to_arrow(column, "values")
    kind = plain_type(values.type)
    if not (pa.types.is_integer(kind) or kind in (pa.bool_(), pa.null())):
        raise type_error("values", kind)
    _refuse_nulls(values, "values")
    if kind == pa.uint64() and len(values) and pc.max(values.cast(kind)).as_py() >= 2**63:
        raise public(ValueError(f"a value is {2**63} or more, and does not fit int64"))
    return values


def _presence(column: Column) -> Any:
    """Whether each value is there, whatever its type."""
    if is_pandas(column):
        return ~np.asarray(column.isna())
    if is_arrow(column):
        exported = _to_arrow(column, "values")
        return pa.chunked_array([_is_valid(chunk) for chunk in exported.chunks], pa.bool_())
    if isinstance(column, list):
        return _objects.presence(column)
    present, array = ~np.ma.getmaskarray(column), np.asarray(column)
    if array.dtype.kind in "OT":
        present[present] = _objects.presence(array[present].tolist())
    elif array.dtype.kind in "Mm":
        present &= ~np.isnat(array)
    elif array.dtype.kind in "fc" and (np.isnan(array) & present).any():
        raise nan_error()
    return present


def table_of(keys: Column, values: Column | None, *, counts: bool = False) -> Any:
    """With `counts`, a second column says which values are there, unless all are."""
    keys = _checked(keys, "keys")
    if values is None:
        return pa.table({"keys": _keys(keys)})
    values = _checked(values, "values")
    columns = {"keys": _keys(keys), "values": (_presence if counts else _values)(values)}
    if len(set(lengths := [len(column) for column in columns.values()])) > 1:
        raise public(ValueError(f"there are {lengths[0]} keys and {lengths[1]} values"))
    are_series = _is_from("pandas", keys, "Series") and _is_from("pandas", values, "Series")
    if are_series and not keys.index.equals(values.index):
        raise public(
            ValueError(
                "the keys and the values have different indexes: pair them by label with "
                "values.reindex(keys.index), or by position with values.to_numpy()"
            )
        )
    table = pa.table(columns)
    return table.select([0]) if counts and pc.all(table["values"], min_count=0).as_py() else table
