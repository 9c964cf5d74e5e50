"""libask inside Spark, against Spark's own aggregations in the same JVM."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import spark
from .ask import BACKENDS
from .lab import Lab
from .process import BenchError, say
from .report import PERCENT, RATIO, SECONDS, at_least, ratios

WORD_ROWS = ("spark-wordcount",)
WORD_COLUMNS = ("program", "time", "CPU time", "target", "speed-up", "less CPU time")
SPEED_UP_TARGET, CPU_TARGET = 3.0, 0.6

SUM_ROWS = {
    f"spark-{kind}-{bits}": (kind, bits)
    for kind in ("long", "string")
    for bits in (10, 16, 20, 22, 24)
}
SUM_COLUMNS = (
    "row",
    "keys",
    "reading alone",
    "`groupBy` time",
    *(f"`{backend}` time" for backend in BACKENDS),
    "target",
    *(f"`{backend}` speed-up" for backend in BACKENDS),
)
AHEAD_FROM_BITS = 20
LEAST_ROW_BITS = 23
WARMING_BITS = 20

Figures = dict[str, list[float]]


@dataclass(frozen=True)
class Job:
    """The methods of Jobs.java that do it, and how to take a result away."""

    reading: str
    theirs: str
    ours: str
    take_result: Callable[[], object]


def _take_turns(
    session: spark.Spark, job: Job, source: Path, repeats: int
) -> tuple[dict[str, Figures], object]:
    """Returns each program's figures, and the result that they agree on."""
    programs: dict[str, Figures] = defaultdict(lambda: defaultdict(list))

    def run(program: str, method: str, settings: Mapping[str, str]) -> None:
        for name, value in session.run(method, source, session.parts, settings).items():
            programs[program][name].append(value)

    expected = None
    for repeat in range(repeats):
        say(f"{source.name}, {repeat + 1} of {repeats}")
        run(job.reading, job.reading, {})
        run(job.theirs, job.theirs, {})
        expected = job.take_result()
        for backend in BACKENDS:
            run(backend, job.ours, {"spark.ask.backend": backend})
            if (result := job.take_result()) != expected:
                raise BenchError(f"the results differ: {backend} gave {result}, Spark {expected}")
    return programs, expected


def words(lab: Lab, _names: Sequence[str]) -> Iterator[list[str]]:
    with spark.start(lab) as session:
        job = Job(
            "split", "reduceByKey", "sumByKey", lambda: lab.take_digest(*session.parts.iterdir())
        )
        text = lab.inputs.gcide(10)
        _take_turns(session, job, text, 1)
        programs, _ = _take_turns(session, job, text, lab.repeats)
    peer = programs[job.theirs]
    labels = {job.reading: "reading and splitting alone", job.theirs: "`reduceByKey`"}
    for program, figures in programs.items():
        is_ours = program in BACKENDS
        speed_ups = ratios(peer["seconds"], figures["seconds"])
        savings = [1 - share for share in ratios(figures["cpu"], peer["cpu"])]
        gains = [
            at_least(RATIO, speed_ups, SPEED_UP_TARGET if is_ours else None),
            at_least(PERCENT, savings, CPU_TARGET if is_ours else None),
        ]
        yield [
            labels.get(program, f"`sumByKey`, `{program}`"),
            SECONDS.spread(figures["seconds"]),
            SECONDS.spread(figures["cpu"]),
            f"{SPEED_UP_TARGET:g}{RATIO.suffix}, {CPU_TARGET:.0%}" if is_ours else "-",
            *(["-", "-"] if figures is peer else gains),
        ]


def _table(lab: Lab, session: spark.Spark, kind: str, bits: int) -> Path:
    shape = f"{kind}-{bits}-{1 << max(bits, LEAST_ROW_BITS)}"
    return lab.inputs.parquet(shape, lambda path: session.run("generate", shape, path, {}))


def _take_text(path: Path) -> str:
    text = path.read_text()
    path.unlink()
    return text


def sums(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    with spark.start(lab) as session:
        job = Job("scan", "sum", "aggregate", lambda: _take_text(session.parts / "digest"))
        warm_kind = None
        for name in names:
            kind, bits = SUM_ROWS[name]
            if kind != warm_kind:
                _take_turns(session, job, _table(lab, session, kind, WARMING_BITS), 2)
                warm_kind = kind
            table = _table(lab, session, kind, bits)
            programs, digest = _take_turns(session, job, table, lab.repeats)
            seconds = {program: figures["seconds"] for program, figures in programs.items()}
            target = 1.0 if bits >= AHEAD_FROM_BITS else None
            yield [
                name,
                f"{int(str(digest).split()[0]):,}",
                *map(SECONDS.spread, seconds.values()),
                "-" if target is None else f"{target:g}{RATIO.suffix}",
                *(
                    at_least(RATIO, ratios(seconds[job.theirs], seconds[backend]), target)
                    for backend in BACKENDS
                ),
            ]
