"""libask for PySpark. Give Spark the jar in both --jars and --py-files."""

from collections.abc import Sequence
from typing import Any, Literal

from py4j.java_gateway import JavaClass  # type: ignore[import-untyped]
from pyspark.sql import Column, DataFrame, functions


def aggregate(
    frame: DataFrame,
    keys: str | Column | Sequence[str | Column],
    value: str | Column,
    op: Literal["sum", "count", "min", "max"] = "sum",
) -> DataFrame:
    """As `frame.groupBy(*keys).agg(op(value))`."""
    jvm: Any = frame.sparkSession._jvm
    ask = jvm.io.libask.spark.Ask
    if not isinstance(ask, JavaClass):  # Py4J takes a class that it cannot find for a package.
        raise RuntimeError("Spark's driver lacks ask-spark.jar: add it with --jars")
    keys = [keys] if isinstance(keys, str | Column) else keys
    totals = ask.aggregate(
        frame._jdf,
        [_java_column(key, "a key") for key in keys],
        _java_column(value, "the value"),
        jvm.io.libask.Op.named(op),
    )
    return DataFrame(totals, frame.sparkSession)


def _java_column(column: str | Column, role: str) -> Any:
    if not isinstance(column, str | Column):
        raise TypeError(f"{role} must be a column's name or a Column, not {type(column).__name__}")
    return (functions.col(column) if isinstance(column, str) else column)._jc
