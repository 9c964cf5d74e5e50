"""A result of one key and one value, as two columns."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._reasons import public

KeyType = Literal["str", "bytes", "int", "uint"]

_TYPES = {
    "str": pa.large_string(),
    "bytes": pa.large_binary(),
    "int": pa.int64(),
    "uint": pa.uint64(),
}


class Totals(NamedTuple):
    """Two columns, in no particular order."""

    keys: Any
    values: Any


def whole(column: Any) -> Any:
    """In one piece, and with no dictionary."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.string(), pa.binary()) and column.nbytes >= 2**31:
        column = column.cast(pa.large_string() if column.type == pa.string() else pa.large_binary())
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _mistaken(problem: str, key_type: str = "bytes") -> ValueError:
    return public(ValueError(f'{problem}: pull with key_type="{key_type}"'))


def _of_bytes(keys: Any, key_type: KeyType | None) -> Any:
    """The senders have not said what these are, as those in C and Java do not."""
    if key_type in ("int", "uint"):
        try:
            return keys.cast(pa.binary(8)).view(_TYPES[key_type])
        except pa.ArrowInvalid:
            raise _mistaken("a key is not an integer of 8 bytes") from None
    # An integer from 0 to 2^56 ends in a NUL, which is valid UTF-8.
    if (
        key_type is None
        and pc.any(pc.and_(pc.equal(pc.binary_length(keys), 8), pc.ends_with(keys, "\0"))).as_py()
    ):
        raise _mistaken('some keys look like integers; unless they are "str"', "int")
    try:
        return keys.cast(_TYPES[key_type or "str"])
    except pa.ArrowInvalid:
        raise _mistaken("a key is not UTF-8") from None


def keys_as(keys: Any, key_type: KeyType | None) -> Any:
    kind, types = keys.type, pa.types
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        is_text = kind in (pa.string(), pa.large_string())
        return _of_bytes(keys.cast(pa.large_binary()), key_type or ("str" if is_text else None))
    if key_type is None:
        return keys
    if types.is_temporal(kind) and key_type == "int":
        return keys.view(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
    if types.is_integer(kind) and key_type == "bytes":
        return keys.view(pa.binary(8)).cast(pa.large_binary())
    if (types.is_integer(kind) or types.is_boolean(kind)) and key_type in ("int", "uint"):
        return keys.cast(_TYPES[key_type])
    raise public(ValueError(f"the keys are {kind}: pull with no key_type"))


def _in_numpy(column: Any) -> Any:
    if (
        column.type == pa.time64("ns")
        and (column.drop_null().view(pa.int64()).to_numpy() % 1000).any()
    ):
        raise public(ValueError("Python's times of day have no nanoseconds: use pull_arrow()"))
    if isinstance(column.type, pa.UuidType):
        return np.array(column.to_pylist(), object)
    if column.null_count and (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    ):
        return np.ma.array(_in_numpy(column.fill_null(0)), mask=_in_numpy(column.is_null()))
    return column.to_numpy(zero_copy_only=False, writable=True)


def in_numpy(totals: Totals) -> Totals:
    """Strings, bytes and decimals are objects. Numbers with nulls are masked."""
    return Totals(*map(_in_numpy, totals))
