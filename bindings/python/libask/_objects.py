"""Columns of Python's objects. Arrow would guess their type, and convert the odd ones to it."""

import datetime
import decimal
import sys
import uuid
from typing import Any

import numpy as np
import pyarrow as pa

from . import _times
from ._reasons import public

# The first that fits counts: a bool is an int, as is a timedelta64, and a datetime is a date.
_KINDS: dict[str, Any] = {
    "str": str,
    "bytes": bytes | bytearray | memoryview,
    "bool": bool | np.bool_,
    "timedelta": datetime.timedelta | np.timedelta64,
    "int": int | np.integer,
    "datetime": datetime.datetime | np.datetime64,
    "date": datetime.date,
    "time": datetime.time,
    "float": float | np.float32 | np.float16,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
}
_PLAIN_TYPES = {"str": pa.string(), "bytes": pa.binary(), "bool": pa.bool_(), "date": pa.date32()}


def type_error(what: str, kind: object) -> TypeError:
    taken = "numbers, booleans, strings, bytes, UUIDs, dates and times"
    return public(TypeError(f"the {what} are {kind}: libask takes {taken}"))


def _null_types() -> set[type]:
    pandas = sys.modules.get("pandas")
    nulls = [None, np.ma.masked, getattr(pandas, "NA", None), getattr(pandas, "NaT", None)]
    return {type(null) for null in nulls}


def find_nulls(items: list[Any]) -> Any:
    nulls = _null_types()

    def is_null(item: object) -> bool:
        if isinstance(item, np.datetime64 | np.timedelta64):
            return bool(np.isnat(item))
        return type(item) in nulls or (isinstance(item, pa.Scalar) and not item.is_valid)

    return np.fromiter(map(is_null, items), bool, len(items))


def _kind_of(item_type: type) -> str:
    kinds = (kind for kind, types in _KINDS.items() if issubclass(item_type, types))
    return next(kinds, f"{item_type.__name__} objects")


def _numbers(items: list[Any], kind: str, what: str) -> Any:
    """Whole numbers among floats or decimals are converted, if that loses nothing."""
    choices = {"int": [pa.int64(), pa.uint64(), pa.decimal128(38)], "float": [pa.float64()]}
    for arrow_type in choices.get(kind, [None]):
        try:
            return pa.array(items, arrow_type)
        except (OverflowError, pa.ArrowException):
            continue
    raise public(ValueError(f"no one type of Arrow's holds all the {what} exactly"))


def to_arrow(items: list[Any], what: str) -> Any:
    types = set(map(type, items))
    if types & (_null_types() - {type(None)} | {np.datetime64, np.timedelta64}):
        items = [
            None if null else item for item, null in zip(items, find_nulls(items), strict=True)
        ]
        types = set(map(type, items))
    types.discard(type(None))
    kinds = set(map(_kind_of, types))
    if "int" in kinds and what != "keys":
        kinds.discard("bool")
    if kinds & {"float", "Decimal"}:
        kinds.discard("int")
    if len(kinds) > 1:
        raise public(TypeError(f"the {what} mix {' and '.join(sorted(kinds))}: give them one type"))
    if not kinds:
        return pa.nulls(len(items))
    (kind,) = kinds
    if kind in ("int", "float", "Decimal"):
        if not types <= {int, float, decimal.Decimal}:
            items = [
                int(item) if isinstance(item, int | np.integer | np.bool_) else item
                for item in items
            ]
        return _numbers(items, kind, what)
    if kind in ("datetime", "timedelta", "time"):
        return _times.of_objects(items, types, what)
    if kind == "UUID":
        return pa.array([item and item.bytes for item in items], pa.uuid())
    if kind not in _PLAIN_TYPES:
        raise type_error(what, kind)
    try:
        return pa.array(items, _PLAIN_TYPES[kind])
    except UnicodeError:
        raise public(ValueError(f"some {what} have a lone surrogate, so are no UTF-8")) from None
