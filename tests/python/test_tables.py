"""aggregate() against Python's fractions and math.fsum, and against DuckDB on generated schemas."""

import datetime
import json
import math
import os
import random
import re
import shlex
import struct
import subprocess
import sys
import uuid
from collections import defaultdict
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import libask
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

ASK = os.environ["ASK_COMMAND"]
INF, NAN = math.inf, math.nan


def rows_of(table):
    return sorted((tuple(row.values()) for row in table.to_pylist()), key=repr)


def nearest(fraction):
    try:
        return float(fraction)
    except OverflowError:
        return INF if fraction > 0 else -INF


def bits(number):
    return struct.pack("d", number)


@pytest.mark.parametrize(
    ("values", "total", "mean"),
    [
        ([2.0**53, 1, 1, 0], 2.0**53 + 2, 2.0**51 + 0.5),
        ([1e308, 1e308, -1e308], 1e308, 1e308 / 3),
        ([1e308, 1e308], INF, 1e308),
        ([5e-324] * 3, 1.5e-323, 5e-324),
        ([5e-324, 0.0], 5e-324, 0.0),
        ([1.5e-323, 0.0], 1.5e-323, 1e-323),
        ([2.0**53, 1, 5e-324], 2.0**53 + 2, (2**53 + 1) / 3),
        ([0.1] * 10, 1.0, 0.1),
        ([-0.0], 0.0, 0.0),
        ([1e300, 1e-300, -1e300, -1e-300], 0.0, 0.0),
        ([INF, -1e308], INF, INF),
        ([INF, -INF], NAN, NAN),
        ([1.0, NAN], NAN, NAN),
    ],
)
def test_sums_of_doubles(values, total, mean):
    for order in values, values[::-1]:
        for combine in True, False:
            found = libask.aggregate({"v": order}, [], ["sum:v", "mean:v"], combine=combine)
            assert repr(rows_of(found)) == repr([(total, mean)])


def draw_doubles(dice, count):
    """From one exponent to all, with few bits or many, so that ties and cancellations occur."""
    lowest = dice.randrange(-1074, 1000)
    highest = min(lowest + dice.choice([1, 30, 60, 200, 3000]), 971)
    width = dice.choice([1, 3, 53])
    some = [
        math.ldexp(dice.getrandbits(width), dice.randint(min(lowest, highest), highest))
        for _ in range(count)
    ]
    return [dice.choice([-1, 1]) * dice.choice(some) for _ in some]


@pytest.mark.parametrize("seed", range(4))
def test_drawn_doubles_are_correctly_rounded_in_any_order(seed):
    dice = random.Random(seed)
    groups = [draw_doubles(dice, dice.choice([2, 3, 20, 400])) for _ in range(1500)]
    expected = []
    for key, values in enumerate(groups):
        exact = sum(map(Fraction, values))
        expected.append((key, bits(nearest(exact)), nearest(exact / len(values))))
        assert (
            abs(exact) > 1e300 or max(map(abs, values)) > 1e300 or float(exact) == math.fsum(values)
        )
    rows = [(key, value) for key, values in enumerate(groups) for value in values]
    for settings in {"threads": 1}, {"threads": 3, "combine": False}, {"combiner_memory": 40_000}:
        table = dict(zip("kv", map(np.array, zip(*rows, strict=True)), strict=True))
        found = rows_of(libask.aggregate(table, ["k"], ["sum:v", "mean:v"], **settings))
        assert sorted((key, bits(total), mean) for key, total, mean in found) == expected
        dice.shuffle(rows)


def test_one_long_sum_outgrows_its_mantissa():
    values = np.full(3_000_000, 2.0**31 - 2.0**-21)
    values[::1000] = 1 + 2.0**-52
    assert rows_of(libask.aggregate({"v": values}, [], "sum:v")) == [(math.fsum(values),)]


def test_zeros_and_nans_as_keys_and_extremes():
    values = np.array([0.0, -0.0, NAN, -NAN, INF])
    assert (
        repr(rows_of(libask.aggregate({"v": values}, "v", "count")))
        == "[(0.0, 2), (inf, 1), (nan, 2)]"
    )
    assert repr(rows_of(libask.aggregate({"v": values}, [], "min:v,max:v"))) == "[(-0.0, nan)]"


def test_approximate_aggregates_of_many_types():
    table = pa.table(
        {
            "single": pa.array([1.5, 1.5, 250, None], pa.float32()),
            "decimal": [Decimal("0.10"), Decimal("0.1"), Decimal(10**30), None],
            "flag": [True, True, False, None],
            "uuid": pa.array([uuid.UUID(int=n).bytes for n in (1, 1, 2)] + [None], pa.uuid()),
            "category": pa.array(["a", "a", "b", None]).dictionary_encode(),
        }
    )
    distinct = libask.aggregate(table, [], [f"approx_distinct:{c}" for c in table.column_names])
    assert rows_of(distinct) == [(2,) * 5]
    highest = libask.aggregate(table, [], [f"approx_p100:{c}" for c in table.column_names[:3]])
    assert repr(rows_of(highest)) == "[(250.0, 1e+30, 1.0)]"


def test_sums_and_means_past_the_type():
    most = Decimal(10**38 - 1)
    table = {"i": [2**63 - 1] * 3, "d": [most, most, most.copy_negate()]}
    assert rows_of(libask.aggregate(table, [], "mean:i,sum:d,mean:d")) == [
        (2.0**63, most, (10**38 - 1) / 3)
    ]
    with pytest.raises(libask.Error, match=r"sum_i .* does not fit int64"):
        libask.aggregate(table, [], "sum:i")
    with pytest.raises(libask.Error, match="38 digits"):
        libask.aggregate({"d": [most, Decimal(1)]}, [], "sum:d")


def decimals(digits, scale):
    return lambda dice: Decimal(
        f"{dice.randrange(-(10**digits) + 1, 10**digits) // 10 ** dice.randrange(digits)}E-{scale}"
    )


def texts(dice):
    return "".join(dice.choices("a\0é", k=dice.choice([0, 1, 2, 7, 12, 13, 15, 16, 253, 254, 300])))


def integers(bits):
    return lambda dice: dice.randrange(-(2**bits), 2**bits) >> dice.randrange(bits)


NUMBERS = [
    (pa.int8(), integers(7)),
    (pa.uint16(), lambda dice: dice.getrandbits(16)),
    (pa.int32(), integers(31)),
    (pa.int64(), integers(48)),
    (pa.uint64(), lambda dice: dice.getrandbits(48)),
    (pa.decimal128(9, 2), decimals(8, 2)),
    (pa.decimal128(38, 20), decimals(34, 20)),
    (pa.float32(), lambda dice: dice.randrange(-999, 999) / 8),
    (pa.float64(), lambda dice: dice.gauss(0, 1e6)),
]
TYPES = [
    *NUMBERS,
    (pa.int64(), integers(63)),
    (pa.uint64(), lambda dice: dice.getrandbits(64)),
    (pa.decimal128(38, 3), decimals(37, 3)),
    (pa.bool_(), lambda dice: dice.random() < 0.5),
    (pa.date32(), integers(19)),
    (pa.timestamp("us"), integers(55)),
    (pa.timestamp("s"), integers(35)),
    (pa.time64("us"), lambda dice: dice.randrange(86_400 * 10**6)),
    *((kind, texts) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    (pa.dictionary(pa.int32(), pa.string()), texts),
    (pa.binary(), lambda dice: bytes(dice.choices(b"\0\xfe\xff", k=dice.randrange(20)))),
    (pa.uuid(), lambda dice: dice.randbytes(16)),
]


def draw_column(dice, choices, rows, distinct):
    kind, draw = dice.choice(choices)
    pool = [draw(dice) for _ in range(distinct)] + [None] * dice.choice([0, 1, distinct])
    cut = dice.randrange(rows + 1)
    chunks = (pa.array(dice.choices(pool, k=size + 3), kind)[3:] for size in (cut, rows - cut))
    return pa.chunked_array(list(chunks))


def by_duckdb(table, keys, aggregates):
    """It rounds as it goes, so it lists the values of a mean, and of a sum of floats."""
    calls, endings = [], []
    for function, _, column in (each.partition(":") for each in aggregates):
        is_rounded = function == "mean" or (
            function == "sum" and pa.types.is_floating(table[column].type)
        )
        calls.append(f"list({column})" if is_rounded else f"{function}({column or '*'})")
        endings.append(function if is_rounded else None)

    def finish(ending, found):
        if not ending:
            return found
        values = [Fraction(value) for value in found or [] if value is not None]
        return float(sum(values) / (len(values) if ending == "mean" else 1)) if values else None

    rows = duckdb.from_arrow(table).aggregate(", ".join(keys + calls), ", ".join(keys)).fetchall()
    return {row[: len(keys)]: list(map(finish, endings, row[len(keys) :])) for row in rows}


@pytest.mark.parametrize("seed", range(120))
def test_generated_schemas(seed, tmp_path):
    dice = random.Random(seed)
    rows, distinct = dice.choice([0, 1, 50, 3000]), dice.choice([2, 9, 2000])
    keys = [f"k{i}" for i in range(dice.choice([0, 1, 1, 2, 4]))]
    columns = {key: draw_column(dice, TYPES, rows, distinct) for key in keys}
    columns |= {
        "n": draw_column(dice, NUMBERS, rows, 500),
        "v": draw_column(dice, TYPES, rows, 500),
    }
    choices = ["count", "count:v", "min:v", "max:v", "count:n", "sum:n", "mean:n", "min:n", "max:n"]
    aggregates = dice.sample(choices, dice.choice([1, 1, 3, 9]))
    settings = dice.choice(
        [
            {},
            {"combine": False, "backend": "softswitch", "cells": 64},
            {"combiner_memory": 30_000},
            {"memory_limit": 1 << 20, "spill_dir": tmp_path, "threads": 1},
        ]
    )
    table = pa.table(columns)
    result = libask.aggregate(table, keys, aggregates, **settings)
    assert result.column_names == keys + [each.replace(":", "_") for each in aggregates]
    assert [result[key].type for key in keys] == [table[key].type for key in keys]
    found = {row[: len(keys)]: list(row[len(keys) :]) for row in rows_of(result)}
    assert len(found) == len(result)
    assert found == by_duckdb(table, keys, aggregates)


BANK = {"kind": ["card", "wage", "card"], "debit": [Decimal("12.50"), None, Decimal("0.75")]}


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pa.record_batch,
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"kind": "category"}).assign(odd=[{}, 1, "x"]),
        lambda columns: pl.DataFrame(columns).cast({"kind": pl.Categorical}),
        lambda columns: pa.table(columns).to_reader(1),
        lambda columns: ds.dataset(pa.table(columns)),
        lambda columns: ds.dataset(pa.table(columns)).scanner(),
        lambda columns: ds.dataset(pa.table(columns)).filter(ds.field("kind") != "none"),
        lambda columns: duckdb.from_arrow(pa.table(columns)),
    ],
)
def test_every_kind_of_table(make):
    found = libask.aggregate(make(BANK), ["kind"], ["sum:debit", "count", "mean:debit"])
    assert rows_of(found) == [("card", Decimal("13.25"), 2, 6.625), ("wage", None, 1, None)]
    assert rows_of(libask.aggregate(make(BANK), [], ["count"])) == [(3,)]
    with pytest.raises(ValueError, match="no column named 'credit'"):
        libask.aggregate(make(BANK), ["kind"], ["sum:credit"])


def test_columns_that_pandas_labels_with_numbers():
    assert rows_of(libask.aggregate(pd.DataFrame([["a", 1], ["a", 2]]), [0], "sum:1")) == [("a", 3)]


def test_keys_that_drift_and_dictionaries_that_change():
    dice, expected = random.Random(1), defaultdict(int)
    with libask.Task(keys=["n", "d"], aggs="count,sum:n", threads=1) as task:
        for step in range(60):
            base = dice.choice([0, -step, 3**step % 2**40, 2**48])
            numbers = [base + dice.randrange(1 + step % 7 * 50) for _ in range(2500)]
            words = dice.sample("abcd", 3)
            indices = dice.choices(range(3), k=2500)
            task.push({"n": numbers, "d": pa.DictionaryArray.from_arrays(indices, words)})
            for number, index in zip(numbers, indices, strict=True):
                expected[number, words[index]] += 1
        assert {row[:2]: row[2] for row in rows_of(task.pull())} == expected


def test_ordered_categories_keep_their_order():
    sizes = pd.Categorical(["small", "large"], ["small", "large"], ordered=True)
    for table in (
        pd.DataFrame({"s": sizes}),
        pl.DataFrame({"s": list(sizes)}).cast(pl.Enum(["small", "large"])),
    ):
        assert rows_of(libask.aggregate(table, [], "max:s")) == [("large",)]
        again = libask.aggregate(libask.aggregate(table, "s", "count"), [], "min:s")
        assert rows_of(again) == [("small",)]
        with (
            libask.Task(aggs="max:s") as task,
            pytest.raises(libask.Error, match="an order of their own"),
        ):
            task.push(table)


def test_senders_meet_in_any_width_scale_and_unit():
    day, table = datetime.date(2024, 3, 1), {"keys": ["n", "at"], "aggs": ["sum:v", "max:v"]}
    parts = [
        {"n": np.array([-1, 5], "i1"), "at": [day] * 2, "v": [1, 2]},
        {
            "n": np.array([2**64 - 1, 5], "u8"),
            "at": np.array([day] * 2, "M8[ms]"),
            "v": [Decimal("0.125")] * 2,
        },
        {"n": [Decimal("5.00")], "at": pa.array([day], pa.date64()), "v": [None]},
    ]
    with libask.Task(listen="127.0.0.1:0", senders=3, **table) as receiver:
        for part in parts:
            with libask.Task(to=receiver.address, **table) as sender:
                sender.push(part)
                sender.finish()
        found = {row[0]: row[1:] for row in rows_of(receiver.pull())}
    midnight = datetime.datetime(2024, 3, 1)
    assert found == {
        -1: (midnight, 1, 1),
        5: (midnight, 2.125, 2),
        2**64 - 1: (midnight, 0.125, 0.125),
    }


def test_the_command_prints_what_python_pushes():
    dice = random.Random(1)
    doubles = [
        dice.choice(
            [
                round(x := dice.uniform(0, 10) * 10.0 ** dice.randrange(-6, 17), dice.randrange(8)),
                x,
                2.0 ** dice.randrange(-20, 55),
            ]
        )
        for _ in range(30_000)
    ]
    one, noon = uuid.UUID(int=255), datetime.datetime(2024, 3, 1, 12, tzinfo=datetime.timezone.utc)
    table = {"x": doubles, "id": [one] * 30_000, "at": [noon] * 30_000, "is": [True] * 30_000}
    lists = ["--key", "x,id,is", "--agg", "max:at", "--format", "jsonl", "--senders", "1"]
    command = [ASK, "recv", "--listen", "127.0.0.1:0", "--task", "default", *lists]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as receiver:
        with libask.Task(
            to=receiver.stderr.readline().split()[-1], keys=["x", "id", "is"], aggs="max:at"
        ) as sender:
            sender.push(table)
            sender.finish()
        rows = [json.loads(line, parse_float=str) for line in receiver.stdout]
    printed = [row.pop("x") for row in rows]
    assert sorted(map(float, printed)) == sorted(set(doubles))
    assert [
        text for text in printed if 1e-4 <= float(text) < 1e15 and text != repr(float(text))
    ] == []
    assert rows[0] == {"id": str(one), "is": True, "max_at": "2024-03-01T12:00:00.000000Z"}


def test_a_stream_that_fails_raises_its_own_exception():
    def batches():
        yield pa.record_batch({"k": [1]})
        raise LookupError("private")

    reader = pa.RecordBatchReader.from_batches(pa.schema({"k": pa.int64()}), batches())
    with pytest.raises(LookupError, match="private"):
        libask.aggregate(reader, "k", "count")


PEAK = """
import resource, sys, libask, pyarrow as pa, pyarrow.dataset as ds
dataset = ds.dataset(sys.argv[1], partitioning="hive")
result = libask.aggregate(dataset, ["year"], ["count", "max:v"], threads=2)
print(sum(result["count"].to_pylist()), pa.default_memory_pool().max_memory())
"""


def test_a_parquet_dataset_is_read_in_bounded_memory(tmp_path):
    group = pa.table({"v": np.random.default_rng(1).random(100_000)})
    for year in 2023, 2024:
        (tmp_path / f"year={year}").mkdir()
        with pq.ParquetWriter(
            tmp_path / f"year={year}/part.parquet", group.schema, use_dictionary=False
        ) as writer:
            for _ in range(100):
                writer.write_table(group)
    said = subprocess.run([sys.executable, "-c", PEAK, tmp_path], capture_output=True, check=True)
    rows, peak = map(int, said.stdout.split())
    assert rows == 20_000_000
    assert peak < 8 * rows / 10


def test_the_guides_commands_give_what_its_queries_do(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs/guides/files.md").read_text()
    monkeypatch.chdir(tmp_path)
    for name, content in re.findall(r"`(\S+)`:\n\n```\w*\n(.*?)```", guide, re.DOTALL):
        Path(name).write_text(content)
    subprocess.run(["gzip", "--keep", "access.jsonl"], check=True)
    pairs = re.findall(r"```sh\nask ([^`]*)```\n\n```sql\n(.*?)```", guide, re.DOTALL)
    assert len(pairs) == guide.count("```sql") > 4
    for command, query in pairs:
        arguments = shlex.split(command.replace("\\\n", ""))
        subprocess.run([ASK, *arguments, "--output", "ours.csv"], check=True)
        ours, theirs = duckdb.sql("from read_csv('ours.csv', header = true)"), duckdb.sql(query)
        assert ours.fetchall() == [pytest.approx(row) for row in theirs.fetchall()], command
