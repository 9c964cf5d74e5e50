"""libask for PySpark. Give Spark the jar in both --jars and --py-files."""

from collections.abc import Sequence
from typing import Any, Literal

from pyspark.sql import DataFrame


def aggregate(
    frame: DataFrame,
    keys: str | Sequence[str],
    value: str,
    op: Literal["sum", "count", "min", "max"] = "sum",
) -> DataFrame:
    """As `frame.groupBy(*keys).agg(op(value))`."""
    jvm: Any = frame.sparkSession._jvm
    names = [keys] if isinstance(keys, str) else list(keys)
    try:
        totals = jvm.io.libask.spark.Ask.aggregate(
            frame._jdf, names, value, jvm.io.libask.Op.named(op)
        )
    except TypeError as error:  # Py4J takes a class that it cannot find for a package.
        raise RuntimeError("Spark's driver lacks ask-spark.jar: add it with --jars") from error
    return DataFrame(totals, frame.sparkSession)
