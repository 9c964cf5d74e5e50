"""The table and the questions of the H2O group-by benchmark, from a generator of our own.

Usage: h2o.py generate CSV
       h2o.py measure CSV FORM REPEATS QUESTION...    prints each library's times as JSON
       h2o.py compare QUESTION CSV CSV                fails unless the two results agree
"""

import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import libask
import numpy as np
import polars
import pyarrow as pa
import pyarrow.compute as pc

sys.path.append(str(Path(__file__).parents[1]))
from askbench.questions import COLUMNS, QUESTIONS, Question

ROWS, FEW = 10_000_000, 100
ROW_GROUP = 122_880  # DuckDB's, which shares out an Arrow table by its chunks.
TYPES = {"VARCHAR": polars.String, "INTEGER": polars.Int32, "DOUBLE": polars.Float64}


def generate(path: str) -> None:
    random = np.random.default_rng(1)

    def draw(highest: int) -> Any:
        return polars.Series(random.integers(1, highest + 1, ROWS))

    def label(highest: int, digits: int) -> Any:
        return "id" + draw(highest).cast(polars.String).str.zfill(digits)

    columns = [label(FEW, 3), label(FEW, 3), label(ROWS // FEW, 10), draw(FEW), draw(FEW)]
    columns += [draw(ROWS // FEW), draw(5), draw(15), random.uniform(0, 100, ROWS).round(6)]
    polars.DataFrame(dict(zip(COLUMNS, columns, strict=True))).write_csv(path)


class Libraries:
    """Each has the table in its own form, for free."""

    def __init__(self, path: str, form: str) -> None:
        frame = polars.read_csv(path, schema={name: TYPES[kind] for name, kind in COLUMNS.items()})
        table = frame.to_arrow(compat_level=polars.CompatLevel.oldest()).combine_chunks()
        self.database = duckdb.connect(config={"preserve_insertion_order": False})
        self.database.register("given", table)
        casts = dict(zip(COLUMNS, COLUMNS, strict=True))
        for i, (name, kind) in enumerate(COLUMNS.items()):
            if kind == "VARCHAR" and form == "categories":
                self.database.execute(f"create type {name} as enum (select {name} from given)")
                casts[name] = f"{name}::{name} as {name}"
                frame = frame.with_columns(polars.col(name).cast(polars.Enum(frame[name].unique())))
                table = table.set_column(i, name, table[name].dictionary_encode())
        self.database.execute(
            f"create table loaded as select {', '.join(casts.values())} from given"
        )
        self.frame = frame.rechunk().lazy()
        self.table = pa.Table.from_batches(table.to_batches(ROW_GROUP))

    def programs(self, question: Question) -> dict[str, Callable[[], Any]]:
        keys, query = question.keys, question.sql("loaded", subtracts=True)
        parts = [
            getattr(polars.col(column), function)() if column else polars.len()
            for function, column in question.parts
        ]
        parts = [parts[0] - parts[1]] if question.subtracts else parts
        grouped = self.frame.group_by(keys).agg(part.alias(f"a{i}") for i, part in enumerate(parts))

        def ask() -> Any:
            result = libask.aggregate(self.table, keys, question.aggregates)
            if not question.subtracts:
                return result
            return result.select(keys).append_column("range", pc.subtract(*result.columns[-2:]))

        def into_table() -> Any:
            self.database.execute(f"create or replace temp table answer as {query}")
            return self.database.table("answer")

        return {
            "Polars": lambda: grouped.collect(engine="in-memory"),
            "Polars, streaming": lambda: grouped.collect(engine="streaming"),
            "DuckDB": lambda: self.database.execute(query).to_arrow_table(),
            "DuckDB, into a table": into_table,
            "libask": ask,
        }


def digest(result: Any, keys: list[str]) -> list[float]:
    """Each column's sum, with a weight for each key. The peers round their sums as they go."""
    frame = polars.DataFrame(result)
    weight = polars.struct(polars.col(keys).cast(polars.String)).hash() % 1009 + 1
    sums = frame.select((polars.exclude(keys).cast(polars.Float64) * weight).sum())
    return [len(frame), *sums.row(0)]


def check(name: str, found: list[float], expected: list[float]) -> None:
    if not all(math.isclose(a, b, rel_tol=1e-11) for a, b in zip(found, expected, strict=True)):
        sys.exit(f"{name} gave another result: {found}, and not {expected}")


def measure(libraries: Libraries, question: Question, repeats: int) -> dict[str, list[float]]:
    """The first run warms each library up, and has its result checked."""
    programs = libraries.programs(question)
    seconds: dict[str, list[float]] = {name: [] for name in programs}
    expected: list[float] = []
    for repeat in range(1 + repeats):
        for name, run in programs.items():
            start = time.perf_counter()
            result = run()
            if repeat:
                seconds[name].append(time.perf_counter() - start)
            else:
                found = digest(result, question.keys)
                check(name, found, expected := expected or found)
            del result
            libraries.database.execute("drop table if exists answer")
    return seconds


def main(verb: str, *arguments: str) -> None:
    if verb == "generate":
        generate(*arguments)
    elif verb == "compare":
        keys = QUESTIONS[arguments[0]].keys
        ours, theirs = (
            digest(polars.read_csv(path, infer_schema_length=1000), keys) for path in arguments[1:]
        )
        check("ask", ours, theirs)
    else:
        path, form, repeats, *names = arguments
        libraries = Libraries(path, form)
        print(
            json.dumps({name: measure(libraries, QUESTIONS[name], int(repeats)) for name in names})
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
