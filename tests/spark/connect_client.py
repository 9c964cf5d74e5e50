"""Run by test_connect.py, with the server's URL."""

import io
import sys
from contextlib import redirect_stdout

import ask_spark
from pyspark.sql import SparkSession, functions

spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
frame = spark.range(0, 100, 1, 2).selectExpr("nullif(id % 3, 0) k", "id v")
groups = {None: range(0, 100, 3), 1: range(1, 100, 3), 2: range(2, 100, 3)}


def check(totals, function):
    assert dict(totals.collect()) == {key: function(values) for key, values in groups.items()}
    with redirect_stdout(io.StringIO()) as plan:
        totals.explain()
    assert "AskAggregate" in plan.getvalue(), plan.getvalue()


frame.createTempView("t")
check(spark.sql("SELECT k, max(v) FROM t GROUP BY k"), max)
check(ask_spark.aggregate(frame, "k", "v"), sum)
check(ask_spark.aggregate(frame, ["k"], "*", "count"), len)
check(ask_spark.aggregate(frame, frame["k"], -functions.col("v"), "min"), lambda v: -max(v))
assert ask_spark.aggregate(frame, "k", "v").schema == frame.groupBy("k").sum("v").schema
spark.stop()
