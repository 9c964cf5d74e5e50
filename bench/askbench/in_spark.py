"""libask inside Spark, against Spark's own aggregations in the same JVM."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from . import spark
from . import spark_queries as queries
from . import spark_turns as turns
from .lab import Lab
from .report import MEBIBYTES, MILLISECONDS, PERCENT, RATIO, SECONDS, at_least, at_most, ratios
from .spark import OURS, THEIRS, Figures, Spark
from .spark_turns import CONFIGURATIONS, column

COLUMNS = (
    "row",
    "settings",
    "result's rows",
    "aggregated by",
    "turns",
    "Spark's time",
    "libask's time",
    "target",
    "speed-up",
)

WORD_ROWS = ("spark-wordcount",)
WORD_COLUMNS = ("program", "settings", "time", "CPU time", "target", "speed-up", "less CPU time")
_WORD_SPEED_UP, _WORD_CPU_SAVING = 5.0, 0.8
_WORD_METHODS = {
    "reading and splitting alone": (THEIRS, "split"),
    "`reduceByKey`": (THEIRS, "reduceByKey"),
    "`sumByKey`": (OURS, "sumByKey"),
}

SCALE_ROWS = ("spark-scale",)
SCALE_COLUMNS = ("settings", "figure", "Spark", "libask", "target")
_MEMORY_ALLOWANCE = 256 << 20


def times(target: float | None) -> str:
    return "-" if target is None else f"{target:g}{RATIO.suffix}"


def _sql_rows(
    lab: Lab, rows: Mapping[str, queries.Query], target: float | None, mean: float | None = None
) -> Iterator[list[str]]:
    for label, settings in CONFIGURATIONS.items():
        medians: list[float] = []
        with spark.start(lab, settings) as jvm:
            for name, query in rows.items():
                programs = turns.programs_for(jvm, query)
                warming = turns.WARM_SECONDS if medians else turns.COLD_SECONDS
                turns.warm_up(jvm, programs, query.tables, warming)
                runs = turns.measure(jvm, programs)
                theirs, ours = column(runs[THEIRS]), column(runs[OURS])
                medians.append(statistics.median(ratios(theirs, ours)))
                yield [
                    name,
                    label,
                    f"{runs[THEIRS][0]['rows']:,.0f}",
                    turns.aggregator(runs[OURS]),
                    str(len(ours)),
                    *map((SECONDS if min(theirs) > 0.5 else MILLISECONDS).spread, [theirs, ours]),
                    times(target),
                    at_least(RATIO, ratios(theirs, ours), target),
                ]
        if mean:
            overall = at_least(RATIO, [statistics.geometric_mean(medians)], mean)
            yield ["geometric mean", label, *[""] * 5, times(mean), overall]


def many_keys(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    return _sql_rows(lab, {name: queries.MANY_KEYS[name] for name in names}, 3)


def h2o(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    mean = 2 if len(names) == len(queries.H2O) else None
    return _sql_rows(lab, {name: queries.H2O[name] for name in names}, 0.95, mean)


def any_query(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    return _sql_rows(lab, {name: queries.ANY[name] for name in names}, 0.95)


def _count_words(jvm: Spark, session: str, method: str, text: Path) -> Figures:
    figures = jvm.run(session, method, text)
    if method == "split":
        return figures
    digest = jvm.lab.take_digest(*jvm.parts.iterdir())
    return figures | {"rows": digest.keys, "hash": int(digest.checksum, 16)}


def _word_programs(jvm: Spark, copies: int) -> turns.Programs:
    text = jvm.lab.inputs.gcide(copies)
    return {name: partial(_count_words, jvm, *how, text) for name, how in _WORD_METHODS.items()}


def words(lab: Lab, _names: Sequence[str]) -> Iterator[list[str]]:
    for label, settings in CONFIGURATIONS.items():
        with spark.start(lab, settings) as jvm:
            turns.warm_up(jvm, _word_programs(jvm, 1), [], turns.COLD_SECONDS)
            programs = turns.measure(jvm, _word_programs(jvm, 10))
        _, peer, ours = programs.values()
        turns.must_be_ours(ours)
        for name, runs in programs.items():
            speed_ups = ratios(column(peer), column(runs))
            savings = [1 - share for share in ratios(column(runs, "cpu"), column(peer, "cpu"))]
            gains = [
                at_least(RATIO, speed_ups, _WORD_SPEED_UP if runs is ours else None),
                at_least(PERCENT, savings, _WORD_CPU_SAVING if runs is ours else None),
            ]
            yield [
                name,
                label,
                SECONDS.spread(column(runs)),
                SECONDS.spread(column(runs, "cpu")),
                f"{times(_WORD_SPEED_UP)}, {_WORD_CPU_SAVING:.0%}" if runs is ours else "-",
                *(["-", "-"] if runs is peer else gains),
            ]


def _at_both_widths(jvm: Spark, session: str) -> list[list[Figures]]:
    """The runs with few tasks and with many. Their "growth" is that of memory since this began."""
    before = jvm.memory()

    def run(table: queries.Table | None = None) -> Figures:
        if table:
            table.open(jvm)
            jvm.execute(f"set spark.sql.shuffle.partitions = {table.files}")
        figures = jvm.run(session, queries.SUM.method, queries.SUM.sql)
        return figures | {"growth": figures["peak"] - before}

    jvm.execute("reset spark.sql.shuffle.partitions")
    turns.warm_up(jvm, {session: run}, [queries.SALES], turns.COLD_SECONDS)
    tables = queries.SALES, queries.SCATTERED_SALES
    return list(turns.measure(jvm, {str(each): partial(run, each) for each in tables}).values())


def scale(lab: Lab, _names: Sequence[str]) -> Iterator[list[str]]:
    """All of Spark's runs come first, so that the memory they add is not held against libask."""
    widths = [f"{maps:,} maps and partitions" for maps in (queries.MAPS, queries.MANY_MAPS)]
    for label, settings in CONFIGURATIONS.items():
        with spark.start(lab, settings) as jvm:
            both = theirs, ours = [_at_both_widths(jvm, session) for session in (THEIRS, OURS)]
        turns.check([runs[0] for runs in (*theirs, *ours)])
        turns.must_be_ours([run for runs in ours for run in runs])
        for width, *pair in zip(widths, theirs, ours, strict=True):
            yield [label, f"time, {width}", *(SECONDS.spread(column(runs)) for runs in pair), "-"]
        pairs = [list(zip(column(few), column(many), strict=True)) for few, many in both]
        for figure, unit, (peer, own) in (
            ("growth, as a factor", RATIO, ([b / a for a, b in each] for each in pairs)),
            ("growth, in seconds", SECONDS, ([b - a for a, b in each] for each in pairs)),
        ):
            verdict = at_most(unit, own, statistics.median(peer))
            yield [label, figure, unit.spread(peer), verdict, "Spark's"]
        limit = ours[0][0]["rows"] * queries.SUM_BYTES_PER_KEY + _MEMORY_ALLOWANCE
        for width, runs in zip(widths, ours, strict=True):
            verdict = at_most(MEBIBYTES, [max(column(runs, "growth"))], limit)
            yield [label, f"memory off the heap, {width}", "-", verdict, MEBIBYTES.show(limit)]
