"""Between Arrow's arrays and the library's batches."""

from typing import Any

import numpy as np
import pyarrow as pa

from . import _times
from ._columns import KeyType, key_type_of
from ._memory import view
from ._reasons import public
from ._structs import Batch

# So that a batch's keys, of up to 65,535 bytes each, lie within 32-bit offsets.
BATCH_ROWS = 1 << 16
_WIDE_TYPES = {
    "str": pa.large_string(),
    "bytes": pa.large_binary(),
    "int": pa.int64(),
    "uint": pa.uint64(),
}


def _decoded(column: Any) -> Any:
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def batch_of(rows: Any) -> tuple[Batch, object]:
    """Of a record batch that is not empty. The second item owns what the first points to."""
    keys, batch = _decoded(rows.column(0)), Batch(count=len(rows))
    key_type, offsets, values = key_type_of(keys.type), None, None
    if key_type in ("str", "bytes"):
        is_narrow = keys.type in (pa.string(), pa.binary())
        keys = keys if is_narrow else keys.cast(_WIDE_TYPES[key_type])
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
    else:
        is_time = _times.is_time(keys.type)
        keys = _times.encode(keys) if is_time else keys.cast(_WIDE_TYPES[key_type]).to_numpy()
        batch.keys, batch.key_width = keys.ctypes.data, keys.itemsize
    if rows.num_columns > 1:
        values = _decoded(rows.column(1)).cast(pa.int64()).to_numpy()
        batch.values = values.ctypes.data
    return batch, (keys, offsets, values)


def _mistaken(problem: str, key_type: str = "bytes") -> ValueError:
    return public(ValueError(f'{problem}: pull with key_type="{key_type}"'))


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

    def _last_bytes(self, key_size: int) -> Any:
        """Of the keys of that size."""
        ends = self._offsets[1:][np.diff(self._offsets) == key_size]
        return np.frombuffer(self._keys, np.uint8)[ends - 1]

    def _time_kind(self, pushed: Any | None) -> _times.TimeKind | None:
        marks = self._last_bytes(_times.KEY.itemsize)
        kinds = _times.kinds_in(marks) | ({None} if len(marks) < self._count else set())
        if pushed is not None:
            kinds.add(_times.kind_of(pushed) if _times.is_time(pushed) else None)
        if len(kinds) > 1:
            names = " and ".join(sorted(kind or "keys that are no times" for kind in kinds))
            raise public(TypeError(f"the senders' keys mix {names}"))
        return next(iter(kinds), None)

    def keys(self, key_type: KeyType | None, pushed: Any | None) -> Any:
        """`pushed` is the Arrow type of this handle's own keys."""
        own_type = None if pushed is None else key_type_of(pushed)
        wanted = key_type or own_type
        if wanted != "bytes" and (kind := self._time_kind(pushed)):
            times = _times.decode(np.frombuffer(self._keys, _times.KEY), kind, pushed)
            if key_type is None:
                return times
            if key_type == "int" and times.type == pushed:
                return _times.as_integers(times).cast(pa.int64())
            raise public(ValueError(f"the keys are {kind}: pull with no key_type"))
        if wanted in ("int", "uint"):
            if np.any(np.diff(self._offsets) != 8):
                raise _mistaken("a key is not an integer of 8 bytes")
            buffers = [None, pa.py_buffer(self._keys)]
            return pa.Array.from_buffers(_WIDE_TYPES[wanted], self._count, buffers)
        # An integer from 0 to 2^56 ends in a NUL, which is valid UTF-8.
        if wanted is None and not self._last_bytes(8).all():
            raise _mistaken('some keys look like integers; unless they are "str"', "int")
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._keys)]
        keys = pa.Array.from_buffers(pa.large_binary(), self._count, buffers)
        try:
            return keys.cast(_WIDE_TYPES[wanted or "str"])
        except pa.ArrowInvalid:
            raise _mistaken("a key is not UTF-8") from None


def narrowed(keys: Any, kind: Any) -> Any:
    """Pulled keys, in the type that they were given in."""
    if not len(keys) and kind != pa.null():
        return pa.array([], kind)
    if _times.is_time(kind):
        return _times.of_integers(keys, kind)
    outgrows = kind in (pa.string(), pa.binary()) and keys.nbytes >= 2**31
    return keys if outgrows or kind == pa.null() else keys.cast(kind)
