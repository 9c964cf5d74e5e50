"""Usage: reduce.py TSV ROWS REPEATS

Sums an Arrow table by its string keys with each library in turn, in this one process. Prints the
number of keys and each library's times as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import duckdb
import libask
import pandas
import polars
import pyarrow as pa
from pyarrow import csv

ROW_GROUP = 122_880  # DuckDB's, which shares out an Arrow table by its chunks.


def load(path: str, rows: int) -> Any:
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=["key", "value"]),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types={"key": pa.large_string(), "value": pa.int64()}),
    )
    table = pa.concat_tables([table] * -(-rows // len(table))).slice(0, rows).combine_chunks()
    return pa.Table.from_batches(table.to_batches(ROW_GROUP))


def programs_for(table: Any) -> dict[str, tuple[Callable[[], Any], Callable[[Any], Any]]]:
    """What is timed, and what makes its result an Arrow table. Peers get their form for free."""
    in_pandas, in_polars = table.to_pandas(), polars.DataFrame(table).lazy()
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.register("given", table)
    database.execute("create table loaded as from given")
    grouped = in_polars.group_by("key").agg(polars.col("value").sum())

    def ask() -> Any:
        totals = libask.reduce(table["key"], table["value"])
        return pa.table(totals, names=["key", "value"])

    def query(source: str) -> Any:
        text = f"select key, sum(value)::bigint as value from {source} group by key"
        return database.execute(text).to_arrow_table()

    return {
        "pandas": (
            lambda: in_pandas.groupby("key", sort=False, as_index=False)["value"].sum(),
            pa.Table.from_pandas,
        ),
        "Polars": (lambda: grouped.collect(engine="in-memory"), pa.table),
        "Polars, streaming": (lambda: grouped.collect(engine="streaming"), pa.table),
        "DuckDB": (lambda: query("given"), pa.table),
        "DuckDB, loaded": (lambda: query("loaded"), pa.table),
        "libask": (ask, pa.table),
    }


def digest(table: Any) -> tuple[int, int]:
    """The same for the same rows in any order."""
    return len(table), int(polars.DataFrame(table).select("key", "value").hash_rows().sum())


def main() -> None:
    programs = programs_for(load(sys.argv[1], int(sys.argv[2])))
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    digests = set()
    for _ in range(int(sys.argv[3])):
        for name, (run, to_arrow) in programs.items():
            start = time.perf_counter()
            result = run()
            seconds[name].append(time.perf_counter() - start)
            digests.add(digest(to_arrow(result)))
            if len(digests) > 1:
                sys.exit(f"{name} gave another result than pandas")
            del result
    versions = [f"{module.__name__} {module.__version__}" for module in (pandas, polars, duckdb)]
    print(json.dumps({"keys": digests.pop()[0], "seconds": seconds, "versions": versions}))


if __name__ == "__main__":
    main()
