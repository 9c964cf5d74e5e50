"""Columns as NumPy, pandas and Polars make them: the totals of Python's own dict, or a refusal."""

import array
import collections
import enum
import uuid
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import libask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

NOON = datetime(2024, 5, 1, 12)
EAST = timezone(timedelta(hours=2))
VALUES = [1, 10, 100]


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


def as_dict(totals):
    keys, values = (column.tolist() for column in totals)
    assert len(set(keys)) == len(keys)
    return dict(zip(keys, values, strict=True))


def sliced(items, dtype=None):
    """In two chunks, each with an offset."""
    parts = [pl.Series([items[1], *part], dtype=dtype)[1:] for part in (items[:1], items[1:])]
    return pl.concat(parts, rechunk=False)


def numpy_of(dtype):
    return lambda items: np.array(items, dtype)


def pandas_of(dtype):
    return lambda items: pd.Series(items, dtype=dtype)


def polars_of(dtype):
    return lambda items: sliced(items, dtype)


def unaligned(items):
    return np.frombuffer(b"\0" + np.array(items).tobytes(), np.int64, offset=1)


ANY_ITEMS = [
    list,
    tuple,
    iter,
    collections.deque,
    numpy_of(object),
    pandas_of(None),
    pandas_of(object),
    pandas_of("category"),
    pd.Index,
    pd.Categorical,
    polars_of(None),
    lambda items: pl.Series(items, dtype=pl.Object),
    lambda items: pa.array(items).dictionary_encode(),
]
INTEGERS = [
    *map(numpy_of, ["i1", ">i2", ">u8"]),
    *map(pandas_of, ["Int8", "UInt64", "int32[pyarrow]", "Sparse[int]"]),
    *map(polars_of, [pl.Int8, pl.UInt64]),
    unaligned,
    lambda items: np.array(items[::-1])[::-1],
    lambda items: np.ma.array(items, mask=False),
    lambda items: array.array("h", items),
    lambda items: dict(enumerate(items)).values(),
    lambda items: [np.uint64(items[0]), np.int8(items[1]), items[2]],
]
LONG = "long enough to lie outside a view"
KEYS = [
    *((make, pair) for make in ANY_ITEMS for pair in [("é", LONG), (b"\xff", b""), (-1, 2**40)]),
    *((make, (True, False)) for make in [*ANY_ITEMS, numpy_of(bool), pandas_of("boolean")]),
    *((make, (NOON, NOON + timedelta(microseconds=1))) for make in ANY_ITEMS),
    *((make, (date(1, 1, 1), date(9999, 12, 31))) for make in ANY_ITEMS),
    *((make, (timedelta(-1), timedelta(microseconds=1))) for make in ANY_ITEMS),
    *((make, (time(0), time(23, 59, 59, 1))) for make in ANY_ITEMS),
    *((make, (7, 0)) for make in INTEGERS),
    *((make, (2**64 - 1, 1)) for make in [list, numpy_of("u8"), pandas_of("UInt64")]),
    *((pandas_of(dtype), ("a", "a\0b")) for dtype in ["string[python]", "string[pyarrow]"]),
    *((numpy_of(dtype), ("a", "a\0b")) for dtype in [">U3", "T"]),
    *((polars_of(dtype), ("a", LONG)) for dtype in [pl.Categorical, pl.Enum(["x", LONG, "a"])]),
    *(
        (make, (NOON.replace(tzinfo=EAST), NOON.replace(hour=1, tzinfo=EAST)))
        for make in [pd.Series, pl.Series]
    ),
    *((make, (0.5, -1e300)) for make in ANY_ITEMS),
    *((make, (Decimal("1.5"), Decimal("-0.01"))) for make in ANY_ITEMS),
    (list, (uuid.UUID(int=0), uuid.UUID(int=2**128 - 1))),
    (list, (-1, 2**64)),
    (list, (Colour.RED, Colour.BLUE)),
]


@pytest.mark.parametrize(("make", "pair"), KEYS)
def test_keys(make, pair):
    first, second = pair
    assert as_dict(libask.reduce(make([first, second, first]), VALUES)) == {first: 101, second: 10}


@pytest.mark.parametrize("make", [*ANY_ITEMS, *INTEGERS])
def test_values(make):
    assert as_dict(libask.reduce(["a", "b", "a"], make(VALUES))) == {"a": 101, "b": 10}


def test_a_dicts_two_views_and_booleans_among_values():
    given = {"a": True, "b": 2}
    assert as_dict(libask.reduce(given.keys(), given.values())) == {"a": 1, "b": 2}


@pytest.mark.parametrize("make", [pandas_of("category"), polars_of(pl.Categorical)])
def test_a_categorical_of_many_batches(make):
    keys = [str(i * i % 1009) for i in range(140_000)]
    assert as_dict(libask.reduce(make(keys))) == collections.Counter(keys)


@pytest.mark.parametrize(
    "keys",
    [np.array([], "M8[M]"), pl.Series([], dtype=pl.Categorical), pa.chunked_array([], pa.date32())],
)
def test_no_rows(keys):
    assert as_dict(libask.reduce(keys, [])) == as_dict(libask.reduce(keys, [], "count")) == {}


UNITS = ["10s", "D", "2D", "W", "h", "15m", "s", "ms", "250us", "ns", "1000ps"]


@pytest.mark.parametrize(
    "dtype", ["M8[Y]", "M8[M]", "M8[3M]", ">M8[s]", *(f"{k}8[{u}]" for k in "Mm" for u in UNITS)]
)
def test_numpys_times_in_every_unit(dtype):
    keys = np.array([-3, 54, -3]).astype(dtype)
    totals = libask.reduce(keys, VALUES)
    assert totals.keys.dtype == keys.dtype
    assert dict(zip(*totals, strict=True)) == {keys[0]: 101, keys[1]: 10}
    with libask.Task() as task:
        task.push(keys, VALUES)
        found = task.pull()
        assert found.keys[np.argsort(found.values)].astype(dtype).tolist() == keys[1:].tolist()


def test_keys_in_steps_of_ten_seconds():
    later = NOON + timedelta(seconds=10)
    keys = np.array([NOON, later, NOON], "datetime64[10s]")
    assert as_dict(libask.reduce(keys, VALUES)) == {NOON: 101, later: 10}


@pytest.mark.parametrize("make", [list, numpy_of(object), pandas_of(object)])
@pytest.mark.parametrize(
    "first", [pd.Timestamp(NOON), pd.Timestamp(NOON, tz=EAST), pd.Timedelta(0)]
)
def test_pandas_scalars_keep_their_nanoseconds(make, first):
    second = first + pd.Timedelta(1, "ns")
    keys, values = map(np.asarray, libask.reduce(make([first, second, first]), VALUES))
    assert dict(zip(keys, values, strict=True)) == {first.asm8: 101, second.asm8: 10}


def test_one_time_in_a_list_is_one_key_in_any_unit_or_zone():
    naive = [NOON, np.datetime64(NOON, "10s"), pd.Timestamp(NOON).as_unit("ns")]
    assert as_dict(libask.reduce(naive)) == {NOON: 3}
    zoned = [NOON.replace(tzinfo=timezone.utc), NOON.replace(hour=14, tzinfo=EAST)]
    assert as_dict(libask.reduce(zoned)) == {NOON: 2}


def test_series_are_paired_only_if_their_indexes_are_equal():
    frame = pd.DataFrame({"k": ["a", "c"], "v": [300, 1]})
    for op in "sum", "count":
        with pytest.raises(ValueError, match="different indexes"):
            libask.reduce(frame.k, frame.v.sort_values(), op)
    with libask.Task() as task, pytest.raises(ValueError, match="different indexes"):
        task.push(frame.k, frame.v.sort_values())
    frame = frame.sort_values("v")
    assert as_dict(libask.reduce(frame.k, frame.v)) == frame.v.groupby(frame.k).sum().to_dict()


@pytest.mark.parametrize(
    "values",
    [
        [1, None, None],
        ["x", pd.NA, np.datetime64("NaT")],
        np.array([{}, None, pd.NaT]),
        np.ma.array([1.5, np.nan, 0], mask=[0, 1, 1]),
        np.array([NOON, "NaT", "NaT"], "M8[s]"),
        pa.array([1, None, None]),
        list(pa.array([1, None, None])),
        pa.RunEndEncodedArray.from_arrays([1, 3], [1, None]),
        pa.DictionaryArray.from_arrays([0, 1, None], ["x", None]),
        pd.Series([1.5, np.nan, None]),
        pd.Series([1, None, None], dtype="Int64"),
        sliced(["x", None, None], pl.Categorical),
        pl.Series([np.nan, None, None]),
    ],
)
def test_count_skips_null_values(values):
    assert as_dict(libask.reduce(["a", "a", "b"], values, "count")) == {"a": 1, "b": 0}


def test_count_checks_its_values():
    assert as_dict(libask.reduce(["a", "a"], [0.5, 0], "count")) == {"a": 2}
    with pytest.raises(ValueError, match="2 keys and 1 values"):
        libask.reduce(["a", "a"], [1], "count")
    for values in [np.nan], np.array([np.nan]):
        assert as_dict(libask.reduce(["a"], values, "count")) == {"a": 1}
    with libask.Task("count") as task, pytest.raises(ValueError, match="counts rows"):
        task.push(["a"], [None])


NULLS = [
    [1, None],
    pd.Series(["a", np.nan], dtype=object),
    pd.Series([1.5, np.nan]),
    np.array([NOON, "NaT"], "M8[s]"),
    [1, pd.NA],
    [NOON, pd.NaT],
    [np.datetime64(NOON), np.datetime64("NaT")],
    np.ma.array([1, 2], mask=[0, 1]),
    np.ma.array(["a", "b"], mask=[0, 1]),
    pd.Series([1, None], dtype="Int64"),
    pd.Series(["a", None]),
    pd.Series([1, None], dtype="category"),
    pl.Series([1, None]),
    pa.DictionaryArray.from_arrays([0, 1], [1, None]),
]


@pytest.mark.parametrize("column", NULLS)
def test_a_null_is_a_key_of_its_own_and_no_value(column):
    by_key = libask.aggregate({"k": column}, ["k"], ["count"])
    assert (len(by_key), by_key["k"].null_count) == (2, 1)
    [row] = libask.aggregate({"v": column}, [], ["count", "count:v", "max:v"]).to_pylist()
    assert row == {"count": 2, "count_v": 1, "max_v": by_key["k"].drop_null()[0].as_py()}


def test_nulls_in_numpy_are_masked():
    assert as_dict(libask.reduce([2**60 + 1, None, 5], [1, 2, None])) == {
        2**60 + 1: 1,
        None: 2,
        5: None,
    }


REFUSED = [
    (["a", b"a"], TypeError, "mix bytes and str"),
    (pd.Series(["a", b"a"]), TypeError, "mix bytes and str"),
    (pd.Categorical(["a", b"a"]), TypeError, "mix bytes and str"),
    ([1, "1"], TypeError, "mix int and str"),
    ([NOON, 1], TypeError, "mix datetime and int"),
    ([NOON.date(), NOON], TypeError, "mix date and datetime"),
    ([NOON, NOON.replace(tzinfo=EAST)], TypeError, "mix naive times and times with a zone"),
    ([time(1, tzinfo=EAST)] * 2, TypeError, "with a zone"),
    ([10**38, 0], ValueError, "no one type"),
    ([2**53 + 1, 0.5], ValueError, "no one type"),
    ([Decimal("NaN")] * 2, ValueError, "no one type"),
    (["a", "\udc80"], ValueError, "surrogate"),
    ([Decimal(1), 2.0], TypeError, "mix Decimal and float"),
    ([(1, 2)] * 2, TypeError, "are tuple objects"),
    ({1: 5, 2: 6}, TypeError, "not a dict"),
    ({1, 2}, TypeError, "not a set"),
    (bytearray(2), TypeError, "must be a column"),
    (7, TypeError, "not a int"),
    (np.zeros(2, "i4,i4"), TypeError, "libask takes"),
    (np.ma.array([(1, 2)] * 2, "i4,i4"), TypeError, "libask takes"),
    (np.zeros(2, complex), TypeError, "are complex128"),
    (np.zeros(2, "m8[M]"), TypeError, "timedelta64"),
    (pd.DataFrame({"a": [1, 2]}), TypeError, "one dimension"),
    (pl.DataFrame({"a": [1, 2]}), TypeError, "one dimension"),
    (pd.period_range("2024", periods=2), TypeError, "are period"),
    (pd.cut(pd.Series([1, 2]), 2), TypeError, "are interval"),
    (pl.Series([1, 2], dtype=pl.Int128), TypeError, "are Int128"),
    (pl.Series([[1], [2]]), TypeError, "list"),
    (pa.array([1, 1], pa.int8()).cast(pa.bool8()), TypeError, "are extension"),
]


@pytest.mark.parametrize(("column", "error", "cause"), REFUSED)
def test_what_is_neither_keys_nor_values_is_refused_in_our_words(column, error, cause):
    for what, arguments in ("keys", [column]), ("values", [[1, 2], column]):
        with pytest.raises(error, match=cause) as raised:
            libask.reduce(*arguments)
        assert type(raised.value) is error and what in str(raised.value)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ([True, 2], "mix bool and int"),
        (np.array([1], "M8[ps]"), "no unit"),
        (np.array([2**62], "M8[10s]"), "no unit"),
        (np.array([2**40], "M8[D]"), "million years"),
        ([datetime(9999, 1, 1), pd.Timestamp(1)], "no unit"),
    ],
)
def test_keys_that_no_type_holds_are_refused(keys, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        libask.reduce(keys)


def pulled_from(*columns, key_type=None):
    """Each comes from a sender of its own."""
    with libask.Task(listen="127.0.0.1:0", senders=len(columns)) as receiver:
        for column in columns:
            with libask.Task(to=receiver.address) as sender:
                sender.push(column)
                sender.finish()
        return receiver.pull_arrow(key_type)


def pushed_to_one(*columns, key_type=None):
    with libask.Task() as task:
        for column in columns:
            task.push(column)
        return task.pull_arrow(key_type)


@pytest.mark.parametrize("totals_of", [pushed_to_one, pulled_from])
def test_one_time_is_one_key_whatever_the_pushes_units(totals_of):
    march, end = datetime(2024, 3, 1), datetime(2200, 12, 31)
    columns = [np.array([march], f"M8[{unit}]") for unit in ("us", "ns", "M")]
    columns += [pa.array([march.date()], pa.date64()), [march.date(), end.date()]]
    assert as_dict(totals_of(*columns)) == {march: 5, end: 1}
    with pytest.raises(libask.Error, match="the finest of their units"):
        totals_of(*columns, [date.max])

    instant = NOON.replace(tzinfo=timezone.utc)
    zones = [pd.Series([instant]).dt.tz_convert(zone) for zone in ("Asia/Tokyo", "UTC")]
    assert as_dict(totals_of(*zones, pl.Series([instant]))) == {instant: 3}
    durations = np.array([-1], "m8[s]"), np.array([-1000, -1], "m8[ms]")
    assert as_dict(totals_of(*durations)) == {timedelta(0, -1): 2, timedelta(0, -0.001): 1}
    assert as_dict(totals_of(pa.array([1], pa.time32("s")), [time(0, 0, 1)])) == {time(0, 0, 1): 2}
    fine = totals_of(np.array([1], "M8[us]"), np.array([1000, 1001], "M8[ns]"))
    assert as_dict([fine.keys.cast(pa.int64()), fine.values]) == {1000: 2, 1001: 1}


@pytest.mark.parametrize("totals_of", [pushed_to_one, pulled_from])
@pytest.mark.parametrize("other", [[0], ["a"], [timedelta(0)], [NOON.replace(tzinfo=EAST)]])
def test_times_meet_no_other_kind_of_key(totals_of, other):
    with pytest.raises(libask.Error, match="naive times"):
        totals_of(np.array([0], "M8[s]"), other)


def test_a_receiver_knows_the_type_of_its_senders_keys():
    assert as_dict(pulled_from([1], np.array([1], "u1"))) == {1: 2}
    assert as_dict(pulled_from([1], [-1], key_type="int")) == {1: 1, -1: 1}
    assert as_dict(pulled_from([1], key_type="bytes")) == {(1).to_bytes(8, "little"): 1}
    assert as_dict(pulled_from(np.array([5], "M8[s]"), key_type="int")) == {5: 1}
    one = uuid.UUID(int=1)
    assert as_dict(pulled_from(pa.array([one.bytes], pa.uuid()), [one])) == {one: 2}
    with pytest.raises(ValueError, match="pull with no key_type"):
        pulled_from([1], key_type="str")
    with pytest.raises(libask.Error, match=r"strings in the keys, .* integers"):
        pulled_from([1], ["1"])
    with pytest.raises(libask.Error, match="unsigned 64-bit integers in the keys"):
        pulled_from([-1], [2**64 - 1])
