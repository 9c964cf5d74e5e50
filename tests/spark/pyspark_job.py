"""Run by test_jar.py under spark-submit."""

import sys
from types import SimpleNamespace
from typing import Any

import ask_spark
import pytest
from pyspark.errors import IllegalArgumentException
from pyspark.sql import DataFrame, SparkSession, functions

spark = SparkSession.builder.getOrCreate()
frame = spark.range(0, 100, 1, 2).selectExpr(
    "nullif(string(id % 7), '0') name", "date_add('2024-01-01', int(id)) day", "id qty"
)


def check(ours: DataFrame, own: DataFrame) -> None:
    assert ours.schema == own.schema
    assert sorted(ours.collect(), key=repr) == sorted(own.collect(), key=repr)
    assert "AskAggregate" in ours._jdf.queryExecution().executedPlan().toString()


check(
    ask_spark.aggregate(frame, "name", "qty").where(frame["name"] == "1"),
    frame.groupBy("name").sum("qty").where(frame["name"] == "1"),
)
check(
    ask_spark.aggregate(frame, ("name", "day"), "*", "count"),
    frame.groupBy("name", "day").agg(functions.count("*")),
)
month, double = functions.month("day"), functions.col("qty") * 2
for keys in ([month], month):
    check(
        ask_spark.aggregate(frame, keys, double, "sum"),
        frame.groupBy(month).agg(functions.sum(double)),
    )

unchecked: Any = ask_spark.aggregate
with pytest.raises(IllegalArgumentException, match="median"):
    unchecked(frame, "name", "qty", "median")
with pytest.raises(TypeError, match="a key must be a column's name or a Column, not int"):
    unchecked(frame, [1], "qty")
with pytest.raises(TypeError, match=r"the value must be .* not list"):
    unchecked(frame, "name", ["qty"])
# Beneath a package that does not exist, Py4J finds no class, as when the jar is missing.
jvm: Any = spark._jvm
with pytest.raises(RuntimeError, match=r"lacks ask-spark\.jar"):
    unchecked(SimpleNamespace(sparkSession=SimpleNamespace(_jvm=jvm.absent)), "name", "qty")

manual = {"sales": frame.toDF("region", "day", "amount")}
exec(sys.argv[1], manual)
check(manual["totals"], manual["sales"].groupBy("region", "day").sum("amount"))
