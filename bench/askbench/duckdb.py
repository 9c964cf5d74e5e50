"""Runs DuckDB's command, which uses all cores by default."""

from pathlib import Path

from .lab import Lab, Outcome
from .process import Process


def literal(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def reader_options(memory_limit: int | None) -> str:
    """Its usual buffers for CSV, of 32 MB each, would not fit a small limit."""
    return "auto_detect = false" + (
        ", buffer_size = 1000000, max_line_size = 10000" if memory_limit else ""
    )


def run(lab: Lab, query: str, memory_limit: int | None = None) -> float:
    """Returns the seconds that it took."""
    settings = f"""
        SET preserve_insertion_order = false;
        SET temp_directory = {literal(lab.scratch / "duckdb")};
    """
    settings += f"SET memory_limit = '{memory_limit}B';" if memory_limit else ""
    with Process(
        [lab.peers / "bin/duckdb", "-init", "/dev/null", "-c", settings + query]
    ) as process:
        return process.wait().seconds


def sum_by_key(lab: Lab, records: Path, memory_limit: int | None = None) -> Outcome:
    options = reader_options(memory_limit)
    query = f"""
        COPY (
            SELECT key, sum(value)::BIGINT
            FROM read_csv(
                {literal(records)}, columns = {{'key': 'VARCHAR', 'value': 'BIGINT'}},
                {options}, delim = '\t', quote = '', escape = '', header = false)
            GROUP BY key
        ) TO {literal(lab.result)} (FORMAT csv, delim '\t', quote '', header false);
    """
    return Outcome("DuckDB", run(lab, query, memory_limit), lab.take_digest(lab.result))
