"""Dates and times as keys. One time is one key, in whatever unit or zone a sender has it."""

import datetime
from collections.abc import Iterable
from typing import Any, Literal, get_args

import numpy as np
import pyarrow as pa

from ._reasons import public

# A date is the naive time of its midnight.
TimeKind = Literal["naive times", "times with a zone", "times of day", "durations"]
_KINDS: tuple[TimeKind, ...] = get_args(TimeKind)

# No UTF-8 has a mark's byte, and no integer has this size, so a receiver knows these keys.
KEY = np.dtype([("seconds", "<i8"), ("nanoseconds", "<u4"), ("mark", "u1")])
_FIRST_MARK = 0xF8

_NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NEAREST_UNITS = {
    **dict.fromkeys(["Y", "M", "W"], "D"),
    **dict.fromkeys(["h", "m"], "s"),
    **dict.fromkeys(["ps", "fs", "as"], "ns"),
}


def is_time(kind: Any) -> bool:
    return bool(pa.types.is_temporal(kind) and not pa.types.is_interval(kind))


def kind_of(kind: Any) -> TimeKind:
    if pa.types.is_duration(kind):
        return "durations"
    if pa.types.is_time(kind):
        return "times of day"
    return "times with a zone" if getattr(kind, "tz", None) else "naive times"


def step_of(kind: Any) -> int:
    """In nanoseconds."""
    return _NANOSECONDS[getattr(kind, "unit", "D" if kind == pa.date32() else "ms")]


def _type_of(kind: TimeKind, unit: str, zone: str | None = None) -> Any:
    if kind == "durations":
        return pa.duration(unit)
    if kind == "times of day":
        return pa.time64(unit) if unit in ("us", "ns") else pa.time32(unit)
    return pa.timestamp(unit, (zone or "UTC") if kind == "times with a zone" else None)


def _integer_type_of(kind: Any) -> Any:
    return pa.int32() if kind.bit_width == 32 else pa.int64()


def as_integers(times: Any) -> Any:
    return times.view(_integer_type_of(times.type))


def of_integers(integers: Any, kind: Any) -> Any:
    return integers.cast(_integer_type_of(kind)).view(kind)


def _no_unit_error() -> ValueError:
    return public(ValueError("no unit from seconds to nanoseconds holds all the times in 64 bits"))


def _in_plain_unit(array: Any) -> Any:
    """NumPy also has multiples of units, which Arrow would take for the unit itself."""
    unit = np.datetime_data(array.dtype)[0]
    is_duration = array.dtype.kind == "m"
    if unit == "generic" or (is_duration and unit in ("Y", "M")):
        raise public(TypeError(f"the keys are {array.dtype}, whose unit is no fixed time"))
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


def of_numpy(array: Any) -> Any:
    array = _in_plain_unit(array)
    unit, counts = np.datetime_data(array.dtype)[0], array.view(np.int64)
    if unit != "D":
        kind = _type_of("durations" if array.dtype.kind == "m" else "naive times", unit)
        return of_integers(pa.array(counts), kind)
    try:
        return of_integers(pa.array(counts), pa.date32())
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
    """They are all datetimes, all timedeltas or all times of day."""
    has_zone = {getattr(item, "tzinfo", None) is not None for item in items}
    if isinstance(items[0], datetime.time):
        if any(has_zone):
            raise public(TypeError(f"the {what} are times of day with a zone, which needs a date"))
        return pa.array(items, pa.time64("us"))
    if len(has_zone) > 1:
        raise public(TypeError(f"the {what} mix naive times and times with a zone"))
    kind: TimeKind = "times with a zone" if any(has_zone) else "naive times"
    if isinstance(items[0], datetime.timedelta | np.timedelta64):
        kind = "durations"
    if types == {datetime.datetime}:
        return pa.array(items, _type_of(kind, "us"))
    exact = list(map(_nanoseconds_of, items))
    for unit in "us", "ns", "ms", "s":
        step = _NANOSECONDS[unit]
        if all(not each % step and abs(each // step) < 2**63 for each in exact):
            return pa.array([each // step for each in exact], _type_of(kind, unit))
    raise _no_unit_error()


def _split(counts: Any, step: int) -> tuple[Any, Any]:
    """Into seconds and nanoseconds."""
    if step >= 10**9:
        return counts * (step // 10**9), 0
    seconds, rest = np.divmod(counts, 10**9 // step)
    return seconds, rest * step


def encode(times: Any) -> Any:
    keys, counts = np.empty(len(times), KEY), as_integers(times).cast(pa.int64()).to_numpy()
    keys["seconds"], keys["nanoseconds"] = _split(counts, step_of(times.type))
    keys["mark"] = _FIRST_MARK + _KINDS.index(kind_of(times.type))
    return keys


def kinds_in(marks: Any) -> set[TimeKind | None]:
    """Of keys, by their last bytes. None stands for those that are no time."""
    kinds = dict(enumerate(_KINDS, _FIRST_MARK))
    return {kinds.get(mark) for mark in np.flatnonzero(np.bincount(marks)).tolist()}


def _first_that_holds(keys: Any, types: Iterable[Any]) -> Any:
    seconds, nanoseconds = keys["seconds"], keys["nanoseconds"]
    for kind in types:
        if (step := step_of(kind)) >= 10**9:
            counts = seconds // (step // 10**9)
        else:
            counts = seconds * (10**9 // step) + nanoseconds // step
        counts = counts.astype(f"int{kind.bit_width}")
        again = _split(counts.astype(np.int64), step)
        if np.all(again[0] == seconds) and np.all(again[1] == nanoseconds):
            return pa.array(counts).view(kind)
    raise _no_unit_error()


def decode(keys: Any, kind: TimeKind, wanted: Any | None) -> Any:
    """In the wanted type, or else in microseconds, if that holds them all exactly."""
    others = (_type_of(kind, unit, getattr(wanted, "tz", None)) for unit in ("us", "ns", "ms", "s"))
    return _first_that_holds(keys, [*([] if wanted is None else [wanted]), *others])
