"""NumPy's, pandas' and Python's times as Arrow's, with nothing lost."""

import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from ._reasons import public

_NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NEAREST_UNITS = {
    **dict.fromkeys(["Y", "M", "W"], "D"),
    **dict.fromkeys(["h", "m"], "s"),
    **dict.fromkeys(["ps", "fs", "as"], "ns"),
}


def _no_unit_error() -> ValueError:
    return public(ValueError("no unit from seconds to nanoseconds holds all the times in 64 bits"))


def _in_plain_unit(array: Any, what: str = "times") -> Any:
    """NumPy also has multiples of units, which Arrow would take for the unit itself."""
    unit = np.datetime_data(array.dtype)[0]
    is_duration = array.dtype.kind == "m"
    if unit == "generic" or (is_duration and unit in ("Y", "M")):
        raise public(TypeError(f"the {what} are {array.dtype}, whose unit is no fixed time"))
    unit = _NEAREST_UNITS.get(unit, unit)
    plain = np.dtype(f"{array.dtype.kind}8[{'s' if is_duration and unit == 'D' else unit}]")
    if np.datetime_data(plain) == np.datetime_data(array.dtype):
        return array
    try:
        converted = array.astype(plain)
        if np.all(converted.astype(array.dtype) == array):
            return converted
    except OverflowError:
        pass
    raise _no_unit_error()


def of_numpy(array: Any, what: str, is_null: Any) -> Any:
    if is_null.any():
        array = np.where(is_null, np.zeros(1, array.dtype), array)
    array = _in_plain_unit(array, what)
    unit, counts = np.datetime_data(array.dtype)[0], pa.array(array.view(np.int64), mask=is_null)
    if unit != "D":
        return counts.view(pa.duration(unit) if array.dtype.kind == "m" else pa.timestamp(unit))
    try:
        return counts.cast(pa.int32()).view(pa.date32())
    except pa.ArrowInvalid:
        raise public(ValueError("a date is over five million years away")) from None


def _nanoseconds_of(item: Any) -> int:
    item = getattr(item, "asm8", item)  # pandas' nanoseconds are hidden from Python's classes.
    if isinstance(item, np.generic):
        plain = _in_plain_unit(item)
        return int(plain.astype(np.int64)) * _NANOSECONDS[np.datetime_data(plain.dtype)[0]]
    if isinstance(item, datetime.datetime):
        zone = None if item.utcoffset() is None else datetime.timezone.utc
        item = item - datetime.datetime(1970, 1, 1, tzinfo=zone)
    return int(item // datetime.timedelta(microseconds=1)) * 1000


def of_objects(items: list[Any], types: set[type], what: str) -> Any:
    """But for None, they are all datetimes, all timedeltas or all times of day."""
    present = [item for item in items if item is not None]
    has_zone = {getattr(item, "tzinfo", None) is not None for item in present}
    if isinstance(present[0], datetime.time):
        if any(has_zone):
            raise public(TypeError(f"the {what} are times of day with a zone, which needs a date"))
        return pa.array(items, pa.time64("us"))
    if len(has_zone) > 1:
        raise public(TypeError(f"the {what} mix naive times and times with a zone"))
    zone = "UTC" if any(has_zone) else None
    if types == {datetime.datetime}:
        return pa.array(items, pa.timestamp("us", zone))
    is_duration = isinstance(present[0], datetime.timedelta | np.timedelta64)
    exact = [None if item is None else _nanoseconds_of(item) for item in items]
    for unit in "us", "ns", "ms", "s":
        step = _NANOSECONDS[unit]
        if all(not each or (not each % step and abs(each // step) < 2**63) for each in exact):
            kind = pa.duration(unit) if is_duration else pa.timestamp(unit, zone)
            return pa.array([each and each // step for each in exact], kind)
    raise _no_unit_error()
