"""libask for PySpark. Give Spark the jar in both --jars and --py-files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from pyspark.sql import Column, DataFrame, functions


def aggregate(
    frame: DataFrame,
    keys: str | Column | Sequence[str | Column],
    value: str | Column,
    op: Literal["sum", "count", "min", "max"] = "sum",
) -> DataFrame:
    """As `frame.groupBy(*keys).agg(op(value))`. A count of "*" counts rows.

    Under Spark Connect it is just that groupBy, which the server's extension may take.
    """
    listed: Any = [keys] if isinstance(keys, str) or _is_column(keys) else keys
    grouping, values = [_column(key, "a key") for key in listed], _column(value, "the value")
    if type(frame).__module__.startswith("pyspark.sql.connect"):  # The server's extension plans it.
        if op not in ("sum", "count", "min", "max"):
            raise ValueError(f'no operator "{op}": use sum, count, min or max')
        return frame.groupBy(*grouping).agg(getattr(functions, op)(values))
    jvm: Any = frame.sparkSession._jvm
    ask = jvm.io.libask.spark.Ask
    if type(ask).__name__ == "JavaPackage":  # What Py4J takes a class for that it cannot find.
        raise RuntimeError("Spark's driver lacks ask-spark.jar: add it with --jars")
    java_keys = [key._jc for key in grouping]
    totals = ask.aggregate(frame._jdf, java_keys, values._jc, jvm.io.libask.Op.named(op))
    return DataFrame(totals, frame.sparkSession)


def _is_column(candidate: object) -> bool:
    """In Spark 3.5, the columns of Spark Connect have a class of their own."""
    return isinstance(candidate, type(functions.col("any")))


def _column(column: Any, role: str) -> Any:
    if not isinstance(column, str) and not _is_column(column):
        raise TypeError(f"{role} must be a column's name or a Column, not {type(column).__name__}")
    return functions.col(column) if isinstance(column, str) else column
