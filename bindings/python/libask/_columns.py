"""Between columns, which all become Arrow's, and the library's batches."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ._memory import view
from ._structs import Batch

Column = Any  # A NumPy array, a sequence, or anything that exports itself to Arrow.
KeyType = Literal["str", "bytes", "int", "uint"]

# So that a batch's keys, of up to 65,535 bytes each, lie within 32-bit offsets.
BATCH_ROWS = 1 << 16
WIDE_TYPES = {
    "str": pa.large_string(),
    "bytes": pa.large_binary(),
    "int": pa.int64(),
    "uint": pa.uint64(),
}


def is_arrow(column: Column) -> bool:
    return hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__")


def _to_arrow(column: Column, what: str) -> Any:
    if isinstance(column, str | bytes) or getattr(column, "ndim", 1) != 1:
        raise TypeError(f"{what} must be a column, with one dimension")
    if isinstance(column, np.ndarray):
        # Arrow would end NumPy's strings at their first NUL.
        is_text = column.dtype.kind in "SUT"
        column = column.astype(object if is_text else column.dtype.newbyteorder("="), copy=False)
    if not hasattr(column, "__arrow_c_stream__"):
        column = pa.array(column)
    return pa.chunked_array([column] if isinstance(column, pa.Array) else column)


def plain_type(arrow_type: Any) -> Any:
    return arrow_type.value_type if pa.types.is_dictionary(arrow_type) else arrow_type


def key_type_of(arrow_type: Any) -> KeyType:
    kind, types = plain_type(arrow_type), pa.types
    if kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return "str"
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(
        kind
    ):
        return "bytes"
    if kind == pa.uint64():
        return "uint"
    if types.is_integer(kind) or types.is_boolean(kind) or _is_time(kind):
        return "int"
    raise TypeError(f"the keys are {kind}: libask takes strings, bytes, integers and times")


def _is_time(kind: Any) -> bool:
    return bool(pa.types.is_temporal(kind) and not pa.types.is_interval(kind))


def _integer_type_of(kind: Any) -> Any:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def table_of(keys: Column, values: Column | None) -> Any:
    columns = {"keys": _to_arrow(keys, "keys")}
    if values is not None:
        columns["values"] = _to_arrow(values, "values")
        kind = plain_type(columns["values"].type)
        if not (pa.types.is_integer(kind) or kind in (pa.bool_(), pa.null())):
            raise TypeError(f"the values are {kind}: libask takes integers, so scale them to those")
        if len(columns["values"]) != len(columns["keys"]):
            raise ValueError(f"there are {len(columns['keys'])} keys and {len(values)} values")
    for name, column in columns.items():
        _refuse_nulls(column, name)
    return pa.table(columns)


def _refuse_nulls(column: Any, what: str) -> None:
    if column.null_count:
        raise ValueError(f"some {what} are null: drop or fill them first")


def _decoded(column: Any, what: str) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
        _refuse_nulls(column, what)
    return column


def _integers(column: Any, wide_type: Any) -> Any:
    if _is_time(column.type):
        column = column.view(_integer_type_of(column.type))
    return column.cast(wide_type).to_numpy()


def batch_of(rows: Any) -> tuple[Batch, object]:
    """Of a record batch that is not empty. The second item owns what the first points to."""
    keys, batch = _decoded(rows.column(0), "keys"), Batch(count=len(rows))
    key_type, offsets, values = key_type_of(keys.type), None, None
    if key_type in ("int", "uint"):
        keys = _integers(keys, WIDE_TYPES[key_type])
        batch.keys, batch.key_width = keys.ctypes.data, keys.itemsize
    else:
        is_narrow = keys.type in (pa.string(), pa.binary())
        keys = keys if is_narrow else keys.cast(WIDE_TYPES[key_type])
        _, offset_buffer, key_buffer = keys.buffers()
        offsets = np.frombuffer(
            offset_buffer, np.int32 if is_narrow else np.int64, keys.offset + len(keys) + 1
        )
        offsets = offsets[keys.offset :]
        first = 0 if is_narrow else int(offsets[0])
        if not is_narrow:  # A key that passes the clip is far too long, and is refused as such.
            offsets = np.minimum(offsets - first, 2**32 - 1).astype(np.uint32)
        batch.keys = None if key_buffer is None else key_buffer.address + first
        batch.offsets = offsets.ctypes.data
    if rows.num_columns > 1:
        values = _integers(_decoded(rows.column(1), "values"), pa.int64())
        batch.values = values.ctypes.data
    return batch, (keys, offsets, values)


class Gathering:
    """Copies pulled batches into whole columns."""

    def __init__(self, count: int) -> None:
        self._keys = bytearray()
        self._offsets, self._values = np.zeros(count + 1, np.int64), np.empty(count, np.int64)
        self._count = 0

    def add(self, batch: Batch) -> None:
        first, self._count = self._count, self._count + batch.count
        ends = np.frombuffer(view(batch.offsets, 4 * (batch.count + 1)), np.uint32)[1:]
        np.add(ends, np.int64(len(self._keys)), out=self._offsets[first + 1 : self._count + 1])
        self._values[first : self._count] = np.frombuffer(
            view(batch.values, 8 * batch.count), np.int64
        )
        self._keys += view(batch.keys, int(ends[-1]))

    def values(self) -> Any:
        return pa.array(self._values)

    def keys(self, key_type: KeyType) -> Any:
        data = pa.py_buffer(self._keys)
        if key_type in ("str", "bytes"):
            buffers = [None, pa.py_buffer(self._offsets), data]
            keys = pa.Array.from_buffers(pa.large_binary(), self._count, buffers)
            try:
                return keys.cast(WIDE_TYPES[key_type])
            except pa.ArrowInvalid:
                raise ValueError('a key is not UTF-8: pull with key_type="bytes"') from None
        if np.any(np.diff(self._offsets) != 8):
            raise ValueError('a key is not an integer of 8 bytes: pull with key_type="bytes"')
        return pa.Array.from_buffers(WIDE_TYPES[key_type], self._count, [None, data])


def narrowed(keys: Any, arrow_type: Any) -> Any:
    """Pulled keys, in the type that they were given in."""
    kind = plain_type(arrow_type)
    if _is_time(kind):
        return keys.cast(_integer_type_of(kind)).view(kind)
    outgrows = kind in (pa.string(), pa.binary()) and keys.nbytes >= 2**31
    return keys if outgrows or kind == pa.null() else keys.cast(kind)
