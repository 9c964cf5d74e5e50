"""Windows and checkpoints, against DuckDB and pandas."""

import datetime
import decimal
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import duckdb
import libask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest

UTC = datetime.timezone.utc
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=UTC)
LONG_AGO = 1_000_000_000
LISTEN = "127.0.0.1:0"


@pytest.fixture(autouse=True)
def _state_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("ASK_STATE_DIR", str(tmp_path / "state"))


def await_that(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.01)


def totals_of(window):
    return dict(zip(*(column.tolist() for column in window.pull()), strict=True))


def requests(rows, routes, seconds):
    """Their times are in no order, on both sides of 1970."""
    chance = np.random.default_rng(1)
    micros = chance.integers(-seconds * 10**6 // 2, seconds * 10**6 // 2, rows)
    return pa.table(
        {
            "ts": pa.array(micros, pa.timestamp("us", "Asia/Kolkata")),
            "route": pa.array(chance.integers(0, routes, rows)).cast(pa.string()),
            "bytes": chance.integers(0, 2**40, rows),
            "ms": chance.lognormal(3, 2, rows),
        }
    )


def as_categories(table):
    return table.to_pandas().astype({"route": "category"})


@pytest.mark.parametrize("form", [pa.table, pl.from_arrow, as_categories, ds.dataset])
def test_aggregate_has_a_row_for_each_window_and_key(form):
    table = requests(400_000, 30, 200)
    aggs = ["count", "sum:bytes", "max:ts", "approx_p99:ms"]
    result = libask.aggregate(form(table), "route", aggs, window="10s", time="ts", threads=3)
    names = ["window", "route", "count", "sum_bytes", "max_ts", "approx_p99_ms", "complete"]
    assert result.column_names == names
    assert result["window"].type == pa.timestamp("ms", "UTC")
    assert pc.all(result["complete"]).as_py()
    exact = duckdb.sql("""
        select epoch_ms(time_bucket(interval 10 second, ts)), route, count(*), sum(bytes),
            epoch_us(max(ts)), quantile_disc(ms, [0.989, 0.991])
        from "table" group by all order by 1, 2""").fetchall()
    columns = [
        column.cast(pa.int64()) if i in (0, 4) else column for i, column in enumerate(result)
    ]
    rows = sorted(zip(*(column.to_pylist() for column in columns[:-1]), strict=True))
    assert [row[:5] for row in rows] == [row[:5] for row in exact]
    for (*_, estimate), (*_, (below, above)) in zip(rows, exact, strict=True):
        assert 0.99 * below <= estimate <= 1.01 * above


@pytest.mark.parametrize("threads", [1, 2])
def test_aggregate_of_far_more_than_a_sender_keeps(threads):
    frame = requests(1_500_000, 300, 1000).to_pandas()
    small = {"combiner_memory": 1 << 20, "replay_memory": 1 << 20, "deadline": 100}
    result = libask.aggregate(
        frame, "route", "sum:bytes", window=1, time="ts", threads=threads, **small
    ).to_pandas()
    exact = frame.groupby([frame.ts.dt.tz_convert("UTC").dt.floor("1s"), "route"]).bytes.sum()
    assert result.sort_values(["window", "route"]).sum_bytes.tolist() == exact.tolist()


def test_aggregate_does_not_depend_on_the_clock():
    now = int(time.time())
    data = {"ts": [now, now + 10**6, now - 10**6, now]}
    result = libask.aggregate(data, [], "count", window=1, time="ts")
    assert result.select(["count", "complete"]).to_pydict() == {
        "count": [1, 2, 1],
        "complete": [True] * 3,
    }


def test_no_rows_give_no_windows_and_the_same_columns():
    table = requests(1, 1, 2)
    for keys in "route", []:
        one, none = (
            libask.aggregate(table[:rows], keys, "count,mean:ms", window=1, time="ts")
            for rows in (1, 0)
        )
        assert (len(none), none.schema) == (0, one.schema)


def starts_of(times, window="1ms"):
    data = {"row": range(len(times)), "ts": times}
    result = libask.aggregate(data, "row", "count", window=window, time="ts")
    return result.sort_by("row")["window"].cast(pa.int64()).to_pylist()


TEXTS = ["1969-12-31T23:59:59.9999Z", "2001-09-09T03:46:40.3+02:00"]
EDGES = [-1, 1000 * LONG_AGO + 300]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (pa.array([-1, 5], pa.timestamp("s", "UTC")), [-1000, 5000]),
        (pa.array([-1, 5], pa.timestamp("ms", "+02:00")), [-1, 5]),
        (pa.array([-1, 1_999_999], pa.timestamp("ns", "UTC")), [-1, 1]),
        (pd.to_datetime(TEXTS, utc=True).tz_convert("America/Lima"), EDGES),
        (pl.Series(TEXTS).str.to_datetime(time_zone="UTC"), EDGES),
        ([datetime.datetime(1970, 1, 1, 1, tzinfo=UTC)], [3_600_000]),
        ([datetime.date(1969, 12, 31), datetime.date(1970, 1, 3)], [-86_400_000, 172_800_000]),
        (np.array([-3, 2**31 - 1], "i4"), [-3000, 1000 * (2**31 - 1)]),
        ([-0.0001, LONG_AGO + 0.3], EDGES),
        ([decimal.Decimal("-1e-9"), decimal.Decimal("1000000000.300999999")], EDGES),
        (TEXTS, EDGES),
        (pl.Series(TEXTS), EDGES),
        (pl.Series(TEXTS, dtype=pl.Categorical), EDGES),
        (pd.Series(TEXTS, dtype="category"), EDGES),
        (pc.run_end_encode(pa.array([7, 7])), [7000, 7000]),
        (["1970-01-01T00:00:00.001999999Z"], [1]),
        (["0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"], [-62135596800000, 253402300799000]),
    ],
)
def test_each_form_of_time(times, expected):
    assert starts_of(times) == expected


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ([1, None], "are null"),
        (pd.Series([1.0, np.nan]), "are null"),
        (
            pa.array(["1970-01-01T00:00:00Z", None]).dictionary_encode(null_encoding="encode"),
            "null",
        ),
        ([1.0, np.nan], "outside the years"),
        ([1, 1_700_000_000_000], "count seconds"),
        (np.array([1, 2**64 - 1], "u8"), "outside the years"),
        ([decimal.Decimal(1), decimal.Decimal(10**30)], "outside the years"),
        (pa.array([1, 2**62], pa.timestamp("s", "UTC")), "outside the years"),
        (np.array([1, 2], "M8[s]"), "no zone"),
        ([TEXTS[0], "2027-01-15T08:00:00"], "with a zone"),
        ([TEXTS[0], "yesterday"], "RFC 3339"),
        (np.array([1, 2], "f4"), "the times are float"),
        ([True, False], "the times are bool"),
        ([1], "2 keys and 1 times"),
    ],
)
def test_no_time_is_guessed_and_the_task_goes_on(times, cause):
    with libask.Task(window=10) as task:
        with pytest.raises((ValueError, TypeError), match=cause):
            task.push(["a", "b"], times=times)
        task.push(["c"], times=[5])
        task.finish()
        assert list(map(totals_of, task.windows())) == [{"c": 1}]


@pytest.mark.parametrize(
    ("window", "seconds"),
    [(0.07, 0.07), ("250ms", 0.25), ("1.5m", 90), ("2", 2), (datetime.timedelta(days=1), 86_400)],
)
def test_durations(window, seconds):
    with libask.Task(window=window, lateness=0) as task:
        assert (task.window, task.lateness) == (seconds, 0.001)


def push_and_pull(times=None, **settings):
    with libask.Task(**settings) as task:
        task.push(["a"], times=times)
        task.pull()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: libask.Task(window="10 parsecs"), "above 0"),
        (lambda: libask.Task(window=0), "above 0"),
        (lambda: libask.Task(window=0.0015), "whole number"),
        (lambda: libask.Task(window=1, time="ts"), "give push"),
        (lambda: libask.Task(window=1, keys="window", aggs="count"), "named 'window'"),
        (lambda: libask.Task(window=1, aggs="complete=count"), "named 'complete'"),
        (lambda: libask.aggregate({"a": [1]}, "a", "count", window=1), "go together"),
        (lambda: libask.aggregate({"a": [1]}, "a", "count", window=1, time="t"), "no column"),
        (lambda: libask.reduce(["a"], window=1), "no windows"),
        (lambda: push_and_pull([1]), "has no windows"),
        (lambda: push_and_pull(window=1), r"windows\(\)"),
        (lambda: next(libask.Task().windows()), "only a receiver with window"),
        (lambda: libask.Task().checkpoint(pace="fast"), "not one of"),
        (lambda: libask.Task().checkpoint(bytes(4097)), "size of a position"),
    ],
)
def test_misuse(call, cause):
    with pytest.raises((ValueError, TypeError, libask.Error), match=cause):
        call()


def test_windows_outlive_their_task_and_may_reach_past_pythons_years():
    with libask.Task("max", window="7d") as task:
        task.push([1, 1, 2], [0.5, 2.5, 4.0], times=[5, 6, 253402300799])
        task.finish()
        first, last = task.windows()
    assert (first.start, first.end, first.waiting) == (EPOCH, EPOCH + datetime.timedelta(7), 1)
    assert (totals_of(first), last.pull_arrow().values.to_pylist()) == ({1: 2.5}, [4.0])
    assert last.end == datetime.datetime.max.replace(tzinfo=UTC)


def test_several_senders_of_tables_add_up():
    table, query = requests(300_000, 5, 60).sort_by("ts"), {"keys": "route", "aggs": "sum:bytes"}

    def send(rows):
        with libask.Task(to=receiver.address, time="ts", **query) as sender:
            sender.checkpoint(pace="behind")
            for batch in rows.to_batches(20_000):
                sender.push(batch)
                sender.checkpoint(pace="behind", bad_records=2)
            assert (sender.window, sender.lateness) == (10, 5)
            sender.finish()

    with (
        ThreadPoolExecutor(2) as pool,
        libask.Task(listen=LISTEN, window=10, senders=2, **query) as receiver,
    ):
        sent = pool.map(send, [table[::2], table[1::2]])
        result = pa.concat_tables(window.pull() for window in receiver.windows()).to_pandas()
        list(sent)
        stats = receiver.stats()
    assert (stats.windows_complete, stats.windows_incomplete, stats.bad_records) == (6, 0, 4)
    frame = table.to_pandas()
    exact = frame.groupby([frame.ts.dt.tz_convert("UTC").dt.floor("10s"), "route"]).bytes.sum()
    assert result.set_index(["window", "route"]).sum_bytes.to_dict() == exact.to_dict()
    assert len(result) == len(exact)
    assert result.complete.all()


def test_an_idle_sender_holds_up_no_window():
    with (
        libask.Task(listen=LISTEN, window=0.2, lateness=30, deadline=60) as receiver,
        libask.Task(to=receiver.address, lateness=0),
        libask.Task(to=receiver.address) as sender,
    ):
        await_that(lambda: receiver.stats().senders_present == 2)
        before = datetime.datetime.now(UTC)
        sender.push(["a"], [5])
        after = datetime.datetime.now(UTC)
        window = next(receiver.windows())
        assert (window.complete, totals_of(window)) == (True, {"a": 5})
        assert before < window.end
        assert window.start <= after


def test_a_late_row_comes_in_a_further_window():
    with (
        libask.Task(listen=LISTEN, window=1, lateness=0, deadline=60) as receiver,
        libask.Task(to=receiver.address) as sender,
    ):
        windows = receiver.windows()
        sender.push(["a"], [1], times=[LONG_AGO])
        first = next(windows)
        sender.push(["a"], [2], times=[LONG_AGO + 0.5])
        again = next(windows)
    assert first.start == again.start == EPOCH + datetime.timedelta(seconds=LONG_AGO)
    assert (first.complete, first.late, totals_of(first)) == (True, False, {"a": 1})
    assert (again.complete, again.late, totals_of(again)) == (False, True, {"a": 2})


# Its first run never ends, and pushes rows after its last checkpoint.
SENDER = """
import sys, time, libask
with libask.Task(to=sys.argv[1], id="web1") as task:
    first = int(task.resume().lstrip(b"\\0") or 0)
    print(first, flush=True)
    for row in range(first, 1000, 100):
        rows = range(row, row + 100)
        task.push([n % 7 for n in rows], rows, times=[n // 10 for n in rows])
        if row == 500 and not first:
            print("pushed", flush=True)
            time.sleep(600)
        task.checkpoint(b"\\0%d" % rows.stop, "behind")
        while row == 400 and not first and not task.stats().checkpoints:
            time.sleep(task.checkpoint(b"\\0%d" % rows.stop, "behind"))
    task.finish()
"""


def test_a_sender_that_is_killed_resumes():
    with libask.Task(listen=LISTEN, window=7, senders=1, deadline=100) as receiver:
        command = [sys.executable, "-c", SENDER, receiver.address]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as sender:
            try:
                assert [sender.stdout.readline() for _ in range(2)] == [b"0\n", b"pushed\n"]
                await_that(lambda: receiver.stats().checkpoints)
            finally:
                sender.kill()
        assert 0 < int(subprocess.check_output(command, timeout=60)) <= 500
        totals = Counter()
        for window in receiver.windows():
            start = int(window.start.timestamp())
            totals.update({(start, key): total for key, total in totals_of(window).items()})
    rows = pd.Series(range(1000))
    assert totals == rows.groupby([rows // 70 * 7, rows % 7]).sum().to_dict()


def test_both_sides_stop_and_go_on(tmp_path):
    address, totals = LISTEN, []
    for position, value in (b"", 1), (b"1", 2):
        with libask.Task(listen=address, window=1, state_dir=tmp_path / "own") as receiver:
            address = receiver.address
            with libask.Task(to=address, id="web1") as sender:
                assert sender.resume() == position
                sender.push(["a"], [value], times=[value])
                sender.checkpoint(b"%d" % value, stopping=True)
                sender.finish()
            receiver.close_windows()
            totals += map(totals_of, receiver.windows())
    assert totals == [{"a": 1}, {"a": 2}]
    assert list((tmp_path / "own").iterdir())


RECEIVER = """
import signal, threading, libask
signal.signal(signal.SIGINT, signal.default_int_handler)
with libask.Task(listen="127.0.0.1:0", window="1d", lateness="1d") as task:
    signal.signal(signal.SIGTERM, lambda *_: task.close_windows())
    threading.Timer(0.2, lambda: print(task.address, flush=True)).start()
    for window in task.windows():
        print(*window.pull().values)
"""


@pytest.mark.parametrize(
    ("number", "output", "error"),
    [(signal.SIGTERM, b"5\n", b""), (signal.SIGINT, b"", b"KeyboardInterrupt\n")],
)
def test_signals_end_the_wait_for_a_window(number, output, error):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", RECEIVER], **pipes) as process:
        try:
            with libask.Task(to=process.stdout.readline().decode().strip()) as sender:
                sender.push(["a"], [5], times=[time.time()])
                sender.finish()
            process.send_signal(number)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (out, err.endswith(error), bool(process.returncode)) == (output, True, bool(error))
