"""Run by test_jar.py under spark-submit."""

import sys

import ask_spark
from pyspark.sql import SparkSession, functions

spark = SparkSession.builder.getOrCreate()
frame = spark.range(0, 100, 1, 2).selectExpr("string(id % 7) name", "id % 2 side", "id value")


def check(ours, own):
    assert ours.schema == own.schema
    assert sorted(ours.collect()) == sorted(own.collect())
    assert "libask" in ours._jdf.queryExecution().toRdd().toDebugString()


check(ask_spark.aggregate(frame, "name", "value"), frame.groupBy("name").sum("value"))
check(
    ask_spark.aggregate(frame, ("name", "side"), "value", "count"),
    frame.groupBy("name", "side").agg(functions.count("value")),
)
try:
    ask_spark.aggregate(frame, "name", "value", "median")
except Exception as error:
    print("refused:", error)

manual = {"sales": frame.toDF("region", "day", "amount")}
exec(sys.argv[1], manual)
check(manual["totals"], manual["sales"].groupBy("region", "day").sum("amount"))
