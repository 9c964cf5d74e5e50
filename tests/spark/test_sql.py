"""What the extension does in cases that generated queries would seldom meet, or cannot check."""

import math
import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from fractions import Fraction
from functools import partial
from http.client import HTTPConnection

import pytest
import tables
from driver import FALLEN_BACK, PUSHED, SENT, Failure, aggregators, outcome, plan, wait_until

LARGEST = 2**63 - 1
NINES = "9" * 38
SEVEN_KEYS = "(SELECT id % 7 AS k, id AS v FROM range(0, 7000, 1, 4))"
SUMS = f"SELECT k, sum(v) AS s FROM {SEVEN_KEYS} GROUP BY k"


def one_group(values, kind):
    """A table in which each of the values has a map task of its own."""
    array = ", ".join(f"cast('{value}' AS {kind})" for value in values)
    rows = f"range(0, {len(values)}, 1, {len(values)})"
    return f"(SELECT id < 0 AS k, array({array})[int(id)] AS v FROM {rows})"


def test_each_type_is_a_key_and_has_a_least_and_a_greatest(cluster):
    tables.load(cluster, 0)
    # Of two zeros either may be the least, and adding a zero leaves only one.
    values = [f"{name} + 0F" if name in ("f32", "f64") else name for name in tables.COLUMNS]
    extremes = ", ".join(f"min({v}) AS min{i}, max({v}) AS max{i}" for i, v in enumerate(values))
    assert cluster.compare(f"SELECT i8, {extremes} FROM t GROUP BY i8")
    names = list(tables.COLUMNS)
    for keys in (names[0::2], names[1::2]):
        assert cluster.compare(f"SELECT {', '.join(keys)}, count(*) AS n FROM t GROUP BY ALL")
    assert cluster.warnings() == []


def test_both_zeros_are_one_key_and_so_are_all_nans(cluster):
    values = one_group(["0.0", "-0.0", "NaN", "Infinity"], "DOUBLE")
    # An infinity times zero is a NaN with other bits.
    query = f"SELECT v * 0 AS d, float(v * 0) AS f, count(*) AS n FROM {values} GROUP BY ALL"
    assert cluster.compare(query) == [("0.0", "0.0", "2"), ("NaN", "NaN", "2")]


@pytest.mark.parametrize("layout", [None, "imaginary"])
def test_sums_and_means_of_doubles_are_correctly_rounded(cluster, layout):
    rng = random.Random(1)
    values = [1e100, *(rng.uniform(-1, 1) * 10 ** rng.randint(0, 9) for _ in range(50)), -1e100]
    array = ", ".join(f"{value!r}D" for value in values)
    if layout:
        cluster.set({"spark.ask.layout": layout})
    rows = f"SELECT id < 0 AS k, array({array})[int(id)] AS v FROM range(0, {len(values)}, 1, 3)"
    totals = cluster.ours.sql(f"SELECT sum(v), avg(v) FROM ({rows}) GROUP BY k")
    mean = float(sum(map(Fraction, values)) / len(values))
    assert totals.collect() == [(math.fsum(values), mean)]
    assert bool(cluster.metrics()[FALLEN_BACK]) == bool(cluster.warnings()) == bool(layout)


@pytest.mark.parametrize(
    ("ansi", "kind", "value", "expected"),
    [
        (False, "BIGINT", LARGEST, [("-2",)]),
        (True, "BIGINT", LARGEST, Failure),
        (False, "DECIMAL(38, 0)", NINES, [(None,)]),
        (True, "DECIMAL(38, 0)", NINES, Failure),
    ],
    ids=["a long wraps", "a long fails", "a decimal is null", "a decimal fails"],
)
def test_a_sum_overflows_as_in_spark(cluster, ansi, kind, value, expected):
    cluster.set({"spark.sql.ansi.enabled": ansi})
    table = one_group([value, value], kind)
    result = cluster.compare(f"SELECT sum(v) AS s FROM {table} GROUP BY k")
    assert isinstance(result, Failure) if expected is Failure else result == expected
    if ansi:
        assert cluster.compare(f"SELECT try_sum(v) AS s FROM {table} GROUP BY k") == [(None,)]


@pytest.mark.parametrize("values", [[NINES, NINES], [NINES]], ids=["its sum", "its scale"])
def test_a_mean_of_decimals_fails_as_in_spark(cluster, values):
    cluster.set({"spark.sql.ansi.enabled": True})
    table = one_group(values, "DECIMAL(38, 0)")
    assert isinstance(cluster.compare(f"SELECT avg(v) AS m FROM {table} GROUP BY k"), Failure)


@pytest.mark.parametrize(("kind", "value"), [("BIGINT", LARGEST), ("DECIMAL(38, 0)", NINES)])
def test_only_the_whole_sum_has_to_fit(cluster, kind, value):
    cluster.set({"spark.sql.ansi.enabled": True})
    table = one_group([value, value, f"-{value}"], kind)
    totals = cluster.ours.sql(f"SELECT sum(v) AS s FROM {table} GROUP BY k")
    assert outcome(totals) == [(str(value),)]


def test_an_error_in_the_input_is_sparks(cluster):
    cluster.set({"spark.sql.ansi.enabled": True})
    query = f"SELECT k, sum(7 DIV (v - 5000)) AS s FROM {SEVEN_KEYS} GROUP BY k"
    assert cluster.compare(query) == Failure("DIVIDE_BY_ZERO")


def test_filters_and_columns_are_pushed_down(cluster):
    tables.load(cluster, 0)
    query = (
        "SELECT i32, s FROM (SELECT i32, sum(i8) s, max(name) FROM t GROUP BY i32) WHERE i32 > 5"
    )
    scan = plan(cluster.ours.sql(query))
    assert "GreaterThan(i32,5)" in re.search(r"PushedFilters: \[(.*?)\]", scan)[1]
    assert "ReadSchema: struct<i8:tinyint,i32:int>" in scan
    assert cluster.compare(query)


LEFT_TO_SPARK = {
    "no keys": "SELECT sum(v) FROM r",
    "a nested key": "SELECT sum(v) FROM r GROUP BY struct(k, v), array(k)",
    "a nested value": "SELECT max(array(v)) FROM r GROUP BY k",
    "a collated key": "SELECT sum(v) FROM r GROUP BY collate(string(k), 'UTF8_LCASE')",
    "a sum of intervals": "SELECT sum(make_dt_interval(int(v))) FROM r GROUP BY k",
    "another function": "SELECT sum(v), stddev(v) FROM r GROUP BY k",
    "too many": f"SELECT {', '.join(f'sum(v + {i})' for i in range(99))} FROM r GROUP BY k",
    "observed": "SELECT sum(v) FROM observed GROUP BY k",
    "repartitioned": "SELECT sum(v) FROM (SELECT /*+ REPARTITION(2, k) */ * FROM r) GROUP BY k",
    "joined by the key": "SELECT /*+ MERGE(a) */ sum(a.v) FROM r a JOIN r b USING (k) GROUP BY k",
}


@pytest.mark.parametrize("case", LEFT_TO_SPARK)
def test_what_is_left_to_spark_is_explained_on_request(cluster, case):
    if case == "a collated key" and cluster.ours.version < "4":
        pytest.skip("collations came with Spark 4")
    from pyspark.sql.functions import expr

    rows = cluster.ours.sql(SEVEN_KEYS)
    rows.createOrReplaceTempView("r")
    rows.observe("rows", expr("count(*)")).createOrReplaceTempView("observed")
    assert aggregators(cluster.ours.sql(LEFT_TO_SPARK[case])) == {"Spark"}
    assert cluster.warnings() == []
    cluster.set({"spark.ask.explainFallback": True})
    assert aggregators(cluster.ours.sql(LEFT_TO_SPARK[case])) == {"Spark"}
    assert re.match(r"Spark itself computes .+: \w+", "\n".join(cluster.warnings()))


def test_what_libask_computes_needs_no_explanation(cluster):
    cluster.set({"spark.ask.explainFallback": True})
    assert aggregators(cluster.ours.sql(SUMS)) == {"libask"}
    assert cluster.warnings() == []


def test_a_setting_leaves_everything_to_spark(cluster):
    cluster.set({"spark.ask.enabled": False})
    assert aggregators(cluster.ours.sql(SUMS)) == {"Spark"}
    cluster.set({"spark.ask.enabled": True})
    assert aggregators(cluster.ours.sql(SUMS)) == {"libask"}


def test_a_table_in_buckets_is_left_to_spark_only_for_their_key(cluster):
    cluster.ours.sql(SEVEN_KEYS).write.bucketBy(2, "k").saveAsTable("buckets")
    assert aggregators(cluster.ours.sql("SELECT sum(v) FROM buckets GROUP BY k")) == {"Spark"}
    assert aggregators(cluster.ours.sql("SELECT sum(k) FROM buckets GROUP BY v")) == {"libask"}


def test_the_sql_tab_has_our_metrics_with_sparks_200_partitions(cluster):
    cluster.set({"spark.sql.shuffle.partitions": 200})
    rows = cluster.ours.sql(SUMS).collect()
    assert sorted(rows) == [(key, sum(range(key, 7000, 7))) for key in range(7)]
    metrics = cluster.metrics()
    assert metrics["number of output rows"] == 7
    assert 7 <= metrics[SENT] <= metrics[PUSHED] <= 7000
    assert metrics[SENT] < 7000
    assert metrics[FALLEN_BACK] == 0


@pytest.mark.parametrize(
    ("key", "value", "falls_back"),
    [(60000, 30000, False), (70000, 1, True), (1, 40000, True)],
    ids=["both fit", "a long key", "a long value"],
)
def test_long_strings_go_through_sparks_shuffle(cluster, key, value, falls_back):
    columns = [f"repeat(string(k), if(v = 6000, {length}, 1))" for length in (key, value)]
    query = f"SELECT {columns[0]} AS s, max({columns[1]}) AS m, sum(v) AS t FROM {SEVEN_KEYS}"
    assert len(cluster.compare(f"{query} GROUP BY 1")) == 7 + (key > 1)
    assert bool(cluster.metrics()[FALLEN_BACK]) == bool(cluster.warnings()) == falls_back


def nameless_files(processes):
    found = set()
    for process in processes:
        for descriptor in (process / "fd").iterdir():
            with suppress(OSError):
                found.add(str(descriptor.readlink()))
    return {path for path in found if re.search(r"/#\d+ \(deleted\)$", path)}


def test_more_keys_than_fit_spill_into_sparks_local_folders(cluster):
    cluster.set({"spark.ask.memoryLimit": "16m", "spark.sql.shuffle.partitions": 1})
    keys = 1_500_000
    groups = f"SELECT id % {keys} k, sum(id) s FROM range(0, {2 * keys}, 1, 4) GROUP BY 1"
    query = f"SELECT count(*), sum(k), count_if(s = 2 * k + {keys}) FROM ({groups})"
    executors, spills = cluster.driver.executor_processes(), set()
    with ThreadPoolExecutor() as pool:
        job = pool.submit(cluster.ours.sql(query).collect)
        while wait([job], timeout=0.01).not_done:
            spills = spills or nameless_files(executors)
    assert job.result() == [(keys, sum(range(keys)), keys)]
    assert cluster.metrics()[FALLEN_BACK] == 0
    assert spills
    assert all(path.startswith(str(cluster.driver.folder.resolve() / "local")) for path in spills)


def test_several_aggregates_of_one_stage_may_fall_back_at_their_ends(cluster):
    table = one_group([NINES] * 3, "DECIMAL(38, 0)")
    parts = (f"SELECT {i} AS i, try_sum(v - {i}) AS s FROM {table} GROUP BY k" for i in range(6))
    assert cluster.compare(" UNION ALL ".join(parts)) == [(str(i), None) for i in range(6)]
    assert len(cluster.warnings()) == 6


def test_a_single_partition_stays_single(cluster):
    totals = cluster.ours.sql(f"SELECT * FROM {SEVEN_KEYS}").coalesce(1).groupBy("k").count()
    assert aggregators(totals) == {"libask"}
    assert totals.rdd.getNumPartitions() == 1


def test_nested_aggregates_that_stay_with_spark_do_not_double_the_planning(cluster):
    frame = cluster.ours.sql(f"SELECT * FROM {SEVEN_KEYS}").repartition("k")
    for _ in range(30):
        frame = frame.groupBy("k").sum("v").selectExpr("k", "`sum(v)` + 1 AS v")
    assert aggregators(frame) == {"Spark"}


@pytest.fixture
def switch(cluster, tmp_path):
    """Has the sessions use a running `ask switch`, and gives a way to read its counters."""
    ask, key = os.environ.get("ASK_COMMAND"), tmp_path / "key"
    if not ask:
        pytest.skip("needs ASK_COMMAND")
    subprocess.run([ask, "keygen", key], check=True, capture_output=True)
    places = ("--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0")
    command = [ask, "switch", *places, "--key-file", key]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, metrics = (process.stderr.readline().split()[-1] for _ in range(2))
            cluster.set({"spark.ask.switch": address, "spark.ask.keyFile": str(key)})
            yield partial(read_counter, metrics)
        finally:
            process.kill()


def read_counter(address, name):
    with closing(HTTPConnection(address, timeout=60)) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    return int(re.search(rf"^ask_switch_{name} (\d+)$", page, re.M)[1])


def test_a_query_crosses_a_switch(cluster, switch):
    columns = "count(*) AS n, sum(id * 0.01) AS s, avg(id / 4) AS m, max(string(id)) AS x"
    query = f"SELECT string(id % 999) AS k, {columns} FROM range(0, 20000, 1, 4) GROUP BY 1"
    assert len(cluster.compare(query)) == 999
    assert cluster.metrics()[FALLEN_BACK] == 0
    assert cluster.warnings() == []
    wait_until("the switch has counted each key", lambda: switch("tuples_sent_total") >= 999, 20)
    wait_until("its leases are returned", lambda: switch("leases") == 0, 20)
