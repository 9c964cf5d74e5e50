"""A column of times as milliseconds since 1970, which is what sorts rows into windows."""

import decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._reasons import public
from ._tables import plain_type

_FIRST_SECOND, _END_SECOND = -62_135_596_800, 253_402_300_800  # The years 1 to 9999.
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _range_error() -> ValueError:
    return public(
        ValueError("a time lies outside the years 1 to 9999; numbers count seconds since 1970")
    )


def _of_counts(counts: Any, per_second: int) -> Any:
    least, most = counts.min().item(), counts.max().item()
    if not _FIRST_SECOND * per_second <= least <= most < _END_SECOND * per_second:
        raise _range_error()
    if counts.dtype.kind == "f":
        # To the nearest microsecond, as datetime does, or x.3 could fall just short of its window.
        whole = np.floor(counts)
        return 1000 * whole.astype(np.int64) + (np.rint(1e6 * (counts - whole)) // 1000).astype(int)
    counts = counts.astype(np.int64, copy=False)
    return 1000 * counts if per_second == 1 else counts // (per_second // 1000)


def _of_decimals(column: Any) -> Any:
    try:
        exact = pc.multiply(column.cast(pa.decimal256(70, 38)), decimal.Decimal(1000))
        return _of_counts(pc.floor(exact).cast(pa.int64()).to_numpy(), 1000)
    except pa.ArrowInvalid:
        raise _range_error() from None


def _parsed(texts: Any) -> Any:
    for unit in "us", "ns":  # One has the range, and the other the digits.
        try:
            return texts.cast(pa.timestamp(unit, "UTC"))
        except pa.ArrowInvalid as error:
            cause = error
    example = "2027-01-15T08:00:00Z"
    raise public(ValueError(f"a time is not RFC 3339 with a zone, as {example} is")) from cause


def in_milliseconds(column: Any) -> Any:
    """Takes a chunked array that is not empty, and gives an array of NumPy's, rounded down."""
    kind, types = plain_type(column.type), pa.types
    if types.is_dictionary(column.type):
        kind = pa.large_string() if kind == pa.string_view() else kind
        column = column.cast(pa.dictionary(column.type.index_type, kind)).cast(kind)
    if column.null_count:
        raise public(ValueError("some times are null: drop those rows, or give them a time"))
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return in_milliseconds(_parsed(column.cast(pa.large_string())))
    if types.is_timestamp(kind) and not kind.tz:
        raise public(
            ValueError(
                'the times have no zone: name it, as with pandas\' tz_localize("UTC"), '
                "Polars' replace_time_zone or Arrow's assume_timezone"
            )
        )
    if types.is_timestamp(kind):
        return _of_counts(column.cast(pa.int64()).to_numpy(), _PER_SECOND[kind.unit])
    if types.is_date(kind):
        return _of_counts(column.cast(pa.date64()).cast(pa.int64()).to_numpy(), 1000)
    if types.is_decimal(kind):
        return _of_decimals(column)
    if types.is_integer(kind) or kind == pa.float64():
        return _of_counts(column.to_numpy(), 1)
    taken = "timestamps, dates, RFC 3339 strings, or seconds as integers, decimals or doubles"
    raise public(TypeError(f"the times are {kind}: libask takes {taken}"))
