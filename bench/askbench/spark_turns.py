"""Spark's two configurations, and how programs take turns in one."""

import math
import time
from collections.abc import Callable, Mapping, Sequence

from .process import BenchError
from .spark import FAST_JVM, FAST_SHUFFLE, OURS, THEIRS, Figures, Settings, Spark, heap
from .spark_queries import Query, Table

Programs = Mapping[str, Callable[[], Figures]]
Runs = dict[str, list[Figures]]

_COMMON = {
    "spark.sql.extensions": "io.libask.spark.AskExtensions",
    # So that each file is one map task.
    "spark.sql.files.openCostInBytes": "1g",
    "spark.sql.files.maxPartitionBytes": "1g",
}
CONFIGURATIONS: dict[str, Settings] = {
    "default": _COMMON | heap("driver", "1g") | heap("executor", "1g"),
    "best": {
        **_COMMON,
        **heap("driver", "6g", *FAST_JVM),
        **heap("executor", "2g", *FAST_JVM),
        **FAST_SHUFFLE,
        "spark.shuffle.sort.bypassMergeThreshold": "0",
    },
}

COLD_SECONDS, WARM_SECONDS = 10, 2  # For each program, in a JVM's first row and in the others.
_SECONDS_PER_REPEAT = 4

_PUSHED = "libask: tuples pushed"
_FALLEN_BACK = "libask: partitions from Spark's shuffle"


def _agree(ours: Figures, theirs: Figures) -> bool:
    """Spark rounds its sums of doubles as it goes."""
    return all(ours[name] == theirs[name] for name in ("rows", "hash")) and all(
        math.isclose(ours[name], value, rel_tol=1e-11)
        for name, value in theirs.items()
        if name.startswith("doubles")
    )


def check(runs: Sequence[Figures]) -> None:
    for run in runs:
        if not _agree(run, runs[0]):
            raise BenchError(f"the results differ: {run} and {runs[0]}")


def _take_turns(programs: Programs, turns: int, seconds: float) -> Runs:
    """Every other turn is in reverse, so that no program gains by its place."""
    runs: Runs = {name: [] for name in programs}
    order, end = list(programs), time.monotonic() + seconds
    while len(runs[order[0]]) < turns or time.monotonic() < end:
        for name in order:
            runs[name].append(programs[name]())
        order.reverse()
    check([run for each in runs.values() for run in each if "rows" in run])
    return runs


def warm_up(spark: Spark, programs: Programs, tables: Sequence[Table], seconds: float) -> None:
    """On samples of the tables, and then it opens them whole."""
    for table in tables:
        table.open(spark, sample=True)
    _take_turns(programs, 1, 0)
    for name, program in programs.items():  # In turns, the slowest would set how often all run.
        _take_turns({name: program}, 1, seconds)
    for table in tables:
        table.open(spark)


def measure(spark: Spark, programs: Programs) -> Runs:
    """Short jobs get more turns than there are repeats."""
    return _take_turns(programs, spark.lab.repeats, spark.lab.repeats * _SECONDS_PER_REPEAT)


def programs_for(spark: Spark, query: Query) -> Programs:
    ours = ("aggregate", query.call) if query.call else (query.method, query.sql)
    return {
        THEIRS: lambda: spark.run(THEIRS, query.method, query.sql),
        OURS: lambda: spark.run(OURS, *ours),
    }


def column(runs: Sequence[Figures], name: str = "seconds") -> list[float]:
    return [run[name] for run in runs]


def aggregator(runs: Sequence[Figures]) -> str:
    """Who did the work of these runs, by their accumulators."""

    def of(run: Figures) -> str:
        if run.get(_FALLEN_BACK, 0) > 0:
            return "a fallback"
        return OURS if run.get(_PUSHED, 0) > 0 else THEIRS

    return " or ".join(sorted(set(map(of, runs))))


def must_be_ours(runs: Sequence[Figures]) -> None:
    if aggregator(runs) != OURS:
        raise BenchError(f"{aggregator(runs)} did the work that libask was to do")
