"""Runs DuckDB's command, which uses all cores by default."""

from pathlib import Path

from .lab import Lab, Outcome
from .process import Process


def _literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def sum_by_key(lab: Lab, records: Path) -> Outcome:
    query = f"""
        SET preserve_insertion_order = false;
        SET temp_directory = {_literal(lab.scratch / "duckdb")};
        COPY (
            SELECT key, sum(value)::BIGINT
            FROM read_csv(
                {_literal(records)}, columns = {{'key': 'VARCHAR', 'value': 'BIGINT'}},
                auto_detect = false, delim = '\t', quote = '', escape = '', header = false)
            GROUP BY key
        ) TO {_literal(lab.result)} (FORMAT csv, delim '\t', quote '', header false);
    """
    with Process([lab.peers / "bin/duckdb", "-init", "/dev/null", "-c", query]) as process:
        usage = process.wait()
    return Outcome("DuckDB", usage.seconds, lab.take_digest(lab.result))
