"""Which columns libask takes, and as what. Each becomes a chunked array of Arrow's."""

import sys
from collections.abc import Iterable, KeysView, Mapping, Set
from typing import Any

import numpy as np
import pyarrow as pa

from . import _objects, _times
from ._objects import type_error
from ._reasons import public

Column = Any  # A NumPy array, a sequence, or anything that exports itself to Arrow.


def is_arrow(column: Column) -> bool:
    return hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")


def is_from(library: str, column: Column, *classes: str) -> bool:
    """A library that is not imported, or that another thread is importing, has made no column."""
    module = sys.modules.get(library)
    return isinstance(column, tuple(getattr(module, name, ()) for name in classes))


def is_pandas(column: Column) -> bool:
    return is_from("pandas", column, "Series", "Index", "DataFrame") or is_from(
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
    if is_from("polars", column, "Series") and column.dtype == sys.modules["polars"].Object:
        return column.to_list()  # It would export the objects' addresses.
    if isinstance(column, np.ndarray | list) or is_pandas(column) or is_arrow(column):
        return column
    if hasattr(column, "__array__"):
        return np.asarray(column)
    if not isinstance(column, Iterable):
        raise public(TypeError(f"{what} must be a column, and not a {name}"))
    return list(column)


def _of_numpy(array: Any, what: str, is_null: Any = None) -> Any:
    if is_null is None and array.dtype.names is None and np.ma.is_masked(array):
        is_null = np.ma.getmaskarray(array)
    array, kind = np.asarray(array), array.dtype.kind
    if kind in "OSUT":  # Arrow would end NumPy's strings at their first NUL.
        items: Any = array if is_null is None else np.where(is_null, None, array)
        return _objects.to_arrow(items.tolist(), what)
    array = np.require(array, array.dtype.newbyteorder("="), ["A"])
    if kind in "Mm":
        return _times.of_numpy(
            array, what, np.isnat(array) | (False if is_null is None else is_null)
        )
    if kind not in "biuf" or array.itemsize > 8:
        raise type_error(what, array.dtype)
    return pa.array(array, mask=is_null)


def _of_pandas(column: Any, what: str) -> Any:
    """pandas' own export guesses the type of objects. What it takes for missing is null."""
    array = getattr(column, "array", column)
    if array.dtype.name == "category":
        categories = _of_pandas(array.categories, what)
        whole = (
            categories.combine_chunks() if isinstance(categories, pa.ChunkedArray) else categories
        )
        return pa.DictionaryArray.from_arrays(
            array.codes, whole, mask=array.codes < 0, ordered=array.ordered
        )
    if isinstance(column.dtype, np.dtype) or is_from(
        "pandas.arrays", array, "NumpyExtensionArray", "SparseArray"
    ):
        is_null = np.asarray(array.isna())
        return _of_numpy(np.asarray(array), what, is_null if is_null.any() else None)
    if is_from("pandas.arrays", array, "PeriodArray", "IntervalArray"):
        raise type_error(what, array.dtype)
    return _exported(array, what)


def _exported(column: Column, what: str) -> Any:
    try:
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        is_stream = hasattr(column, "__arrow_c_stream__")
        return pa.chunked_array(column) if is_stream else pa.array(column)
    except pa.ArrowException as error:
        raise type_error(what, getattr(column, "dtype", "of no type of Arrow's")) from error


def _presence(column: Column) -> Any:
    """Keeps only the nulls of a column that is counted, so that it may have any type."""
    if is_pandas(column):
        is_null = np.asarray(column.isna())
    elif isinstance(column, list):
        is_null = _objects.find_nulls(column)
    else:
        is_null, array = np.ma.getmaskarray(column).copy(), np.asarray(column)
        if array.dtype.kind in "OT":
            is_null |= _objects.find_nulls(array.tolist())
        elif array.dtype.kind in "Mm":
            is_null |= np.isnat(array)
    return pa.array(is_null, mask=is_null)


def to_arrow(column: Column, what: str, *, is_counted: bool = False) -> Any:
    column = _checked(column, what)
    if is_arrow(column) and not is_pandas(column):
        array = _exported(column, what)
    elif is_counted:
        array = _presence(column)
    elif isinstance(column, list):
        array = _objects.to_arrow(column, what)
    else:
        array = (_of_numpy if isinstance(column, np.ndarray) else _of_pandas)(column, what)
    return pa.chunked_array([array]) if isinstance(array, pa.Array) else array
