"""Tables: the H2O questions, exact sums of doubles, and results that spill to disk."""

import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import duckdb
from .inputs import key_stream
from .lab import Lab, Outcome
from .prepare import SOURCE_DIR
from .process import BenchError, Command, Usage, run_into, say
from .questions import COLUMNS, QUESTIONS, Question
from .report import MEBIBYTES, MILLISECONDS, RATIO, SECONDS, at_least, at_most, ratios

FORMS = ("strings", "categories")
MEMORY_ROWS = [f"h2o-{form}-{name}" for form in FORMS for name in QUESTIONS]
CSV_ROWS = [f"h2o-csv-{name}" for name in QUESTIONS]
H2O_COLUMNS = ["row", "fastest peer", "its time", "libask's time", "speed-up"]

SUM_ROWS = [
    f"doubles-{keys}-{values}"
    for keys in ("none", "int_100", "int_100000", "text_100", "text_100000")
    for values in ("usual", "tiny", "wild")
]
SUM_COLUMNS = ["row", "int64", "doubles", "ratio", "receiver's memory, int64", "doubles"]

SPILL_ROWS = ["spill-sums", "spill-q10"]
SPILL_COLUMNS = [
    "row",
    "limit",
    "DuckDB's limit",
    "its time",
    "`ask`'s time",
    "speed-up",
    "`ask`'s peak memory",
]


def _python(lab: Lab, script: str, *arguments: str | Path) -> Any:
    command: Command = [lab.peers / "bin/python", "-B", SOURCE_DIR / "bench/python" / script]
    answer = lab.scratch / "answer.json"
    run_into(answer, [*command, *arguments], {"PYTHONPATH": str(lab.programs.parent / "python")})
    return json.loads(answer.read_text() or "null")


def h2o_csv(lab: Lab) -> Path:
    return lab.inputs.cached("h2o.csv", lambda path: _python(lab, "h2o.py", "generate", path))


def _h2o_rows(
    prefix: str, times: Mapping[str, dict[str, list[float]]], least: float, mean: float
) -> Iterator[list[str]]:
    medians = []
    for name, seconds in times.items():
        ours = seconds.pop("libask")
        peer, theirs = min(seconds.items(), key=lambda item: statistics.median(item[1]))
        medians.append(statistics.median(ratios(theirs, ours)))
        speed_up = at_least(RATIO, ratios(theirs, ours), least)
        yield [f"{prefix}-{name}", peer, *map(MILLISECONDS.spread, [theirs, ours]), speed_up]
    if len(times) == len(QUESTIONS):
        overall = at_least(RATIO, [statistics.geometric_mean(medians)], mean)
        yield [f"{prefix}, geometric mean", "", "", "", overall]


def in_memory(lab: Lab, rows: Sequence[str]) -> Iterator[list[str]]:
    for form in FORMS:
        if names := [name for name in QUESTIONS if f"h2o-{form}-{name}" in rows]:
            times = _python(lab, "h2o.py", "measure", h2o_csv(lab), form, str(lab.repeats), *names)
            say(f"{form}: {times}")
            yield from _h2o_rows(f"h2o-{form}", times, 0.8, 1.5)


def _ask(lab: Lab, question: Question, *options: str | Path) -> Usage:
    lists = ["--key", ",".join(question.keys), "--agg", ",".join(question.aggregates)]
    return run_into(lab.result, [lab.programs / "ask", "reduce", *lists, *options])


def _duckdb(lab: Lab, name: str, table: Path, limit: int | None = None) -> float:
    """Must follow `ask`, whose result it checks."""
    options = f"columns = {COLUMNS}, header = true, {duckdb.reader_options(limit)}"
    source = f"read_csv({duckdb.literal(table)}, {options})"
    theirs = lab.scratch / "duckdb.csv"
    query = f"COPY ({QUESTIONS[name].sql(source, subtracts=False)}) TO {duckdb.literal(theirs)}"
    seconds = duckdb.run(lab, query, limit)
    _python(lab, "h2o.py", "compare", name, lab.result, theirs)
    lab.result.unlink()
    theirs.unlink()
    return seconds


def from_csv(lab: Lab, rows: Sequence[str]) -> Iterator[list[str]]:
    table = h2o_csv(lab)
    times: dict[str, dict[str, list[float]]] = {}
    for name in (name for name in QUESTIONS if f"h2o-csv-{name}" in rows):
        times[name] = {"libask": [], "DuckDB": []}
        for _ in range(lab.repeats):
            times[name]["libask"].append(_ask(lab, QUESTIONS[name], table).seconds)
            times[name]["DuckDB"].append(_duckdb(lab, name, table))
    yield from _h2o_rows("h2o-csv", times, 1, 2)


def exact_sums(lab: Lab, rows: Sequence[str]) -> Iterator[list[str]]:
    for row in rows:
        _, keys, values = row.split("-")
        found = _python(lab, "sums.py", keys, values, str(3 * lab.repeats))
        both = found["int64"], found["doubles"]
        slowdown = ratios(both[1]["seconds"], both[0]["seconds"])
        yield [
            row,
            *(MILLISECONDS.show(statistics.median(each["seconds"])) for each in both),
            RATIO.spread(slowdown) if values == "wild" else at_most(RATIO, slowdown, 1.5),
            *(MEBIBYTES.show(each["memory"]) for each in both),
        ]


def _spill(lab: Lab, row: str, *options: str | Path) -> Usage:
    if row == "spill-q10":
        return _ask(lab, QUESTIONS["q10"], *options, h2o_csv(lab))
    return run_into(lab.result, [lab.programs / "ask", "reduce", *options, _many_keys(lab)])


def _many_keys(lab: Lab) -> Path:
    return lab.inputs.synthetic(key_stream("uniform", 25, "short"))


def _spill_in_duckdb(lab: Lab, row: str, limit: int) -> tuple[int, float]:
    """Where it runs out of memory, it gets half as much again. Returns its limit and its time."""
    digest = lab.take_digest(lab.result) if row == "spill-sums" else None
    while True:
        try:
            if digest is None:
                return limit, _duckdb(lab, "q10", h2o_csv(lab), limit)
            theirs = duckdb.sum_by_key(lab, _many_keys(lab), limit)
            theirs.must_equal(Outcome("ask", 0, digest))
            return limit, theirs.seconds
        except BenchError as error:
            if "Out of Memory" not in str(error):
                raise
            limit += limit // 2


def spilling(lab: Lab, rows: Sequence[str]) -> Iterator[list[str]]:
    """The limit is a tenth of what the receiver takes with none."""
    for row in rows:
        _spill(lab, row, "--stats", stats := lab.scratch / "stats.json")
        limit = their_limit = json.loads(stats.read_text())["memory"] // 10
        ours, theirs = [], []
        for _ in range(lab.repeats):
            ours.append(_spill(lab, row, "--memory-limit", str(limit), "--spill-dir", lab.scratch))
            their_limit, seconds = _spill_in_duckdb(lab, row, their_limit)
            theirs.append(seconds)
        own_seconds = [usage.seconds for usage in ours]
        yield [
            row,
            *map(MEBIBYTES.show, [limit, their_limit]),
            *map(SECONDS.spread, [theirs, own_seconds]),
            at_least(RATIO, ratios(theirs, own_seconds), 1),
            at_most(MEBIBYTES, [usage.peak_bytes for usage in ours], limit + 100 * 2**20),
        ]
