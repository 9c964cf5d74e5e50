"""Columns of Python's objects. Arrow would guess their type, and convert the odd ones to it."""

import datetime
import sys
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
    "double": float | np.floating,
}
_PLAIN_TYPES = {"str": pa.string(), "bytes": pa.binary(), "bool": pa.bool_(), "date": pa.date32()}
_TAKEN = {
    "keys": "libask takes strings, bytes, integers, booleans, dates and times",
    "values": "libask takes integers and booleans, so scale them to those",
}


def type_error(what: str, kind: object) -> TypeError:
    return public(TypeError(f"the {what} are {kind}: {_TAKEN[what]}"))


def null_error(what: str) -> ValueError:
    return public(ValueError(f"some {what} are null: drop or fill them first"))


def nan_error() -> ValueError:
    return public(
        ValueError(
            "some values are NaN, which pandas does not count and Arrow does: "
            "give the column as one of theirs, or mask them"
        )
    )


def _null_types() -> set[type]:
    pandas = sys.modules.get("pandas")
    nulls = [None, np.ma.masked, getattr(pandas, "NA", None), getattr(pandas, "NaT", None)]
    return {type(null) for null in nulls}


def _is_nat(item: object) -> bool:
    return isinstance(item, np.datetime64 | np.timedelta64) and bool(np.isnat(item))


def _is_nan(item: object) -> bool:
    return isinstance(item, float | np.floating) and item != item


def presence(items: list[Any]) -> Any:
    if any(map(_is_nan, items)):
        raise nan_error()
    nulls = _null_types()
    present = (type(item) not in nulls and not _is_nat(item) for item in items)
    valid = (not isinstance(item, pa.Scalar) or item.is_valid for item in items)
    return np.fromiter(present, bool) & np.fromiter(valid, bool)


def _kind_of(item_type: type) -> str:
    kinds = (kind for kind, types in _KINDS.items() if issubclass(item_type, types))
    return next(kinds, f"{item_type.__name__} objects")


def _integers(items: list[Any], what: str) -> Any:
    for kind in pa.int64(), pa.uint64():
        try:
            return pa.array(items, kind)
        except OverflowError:
            continue
    raise public(ValueError(f"the {what} do not all fit int64, or all fit uint64"))


def to_arrow(items: list[Any], what: str) -> Any:
    types = set(map(type, items))
    kinds = set(map(_kind_of, types))
    may_hide_nulls = kinds & {"double", "datetime", "timedelta"}
    if types & _null_types() or (may_hide_nulls and any(_is_nan(i) or _is_nat(i) for i in items)):
        raise null_error(what)
    if what == "values" and "int" in kinds:
        kinds.discard("bool")
    if "double" in kinds:
        kinds.discard("int")
    if len(kinds) > 1:
        raise public(TypeError(f"the {what} mix {' and '.join(sorted(kinds))}: give them one type"))
    if not kinds:
        return pa.nulls(0)
    (kind,) = kinds
    if kind == "int":
        return _integers(items if types == {int} else list(map(int, items)), what)
    if kind in ("datetime", "timedelta", "time"):
        return _times.of_objects(items, types, what)
    if kind not in _PLAIN_TYPES:
        raise type_error(what, kind)
    try:
        return pa.array(items, _PLAIN_TYPES[kind])
    except UnicodeError:
        raise public(ValueError(f"some {what} have a lone surrogate, so are no UTF-8")) from None
