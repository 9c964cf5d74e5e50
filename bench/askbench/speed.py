"""Time to the result, against Spark and DuckDB."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from . import ask, duckdb, spark
from .inputs import KEY_SIZES, key_stream
from .lab import Lab, Outcome
from .process import say
from .report import RATIO, SECONDS, at_least, ratios

COLUMNS = (
    "row",
    "keys",
    "peer",
    "peer's time",
    *(f"`{backend}` time" for backend in ask.BACKENDS),
    "target",
    *(f"`{backend}` speed-up" for backend in ask.BACKENDS),
)

SPARK_TARGETS = {"wordcount": 20.0, "wordcount-udp": 10.0}

_STREAMS = {
    f"{order}-{key_bits}-{key_kind}": key_stream(order, key_bits, key_kind)
    for order in ("uniform", "zipf")
    for key_bits in (10, 16, 20, 24)
    for key_kind in KEY_SIZES
}
DUCKDB_TARGETS = {"reduce-words": 4.0} | dict.fromkeys(_STREAMS, 1.0)


def _row(
    name: str, peer: Sequence[Outcome], ours: Mapping[str, list[float]], target: float | None
) -> list[str]:
    peer_seconds = [outcome.seconds for outcome in peer]
    return [
        name,
        f"{peer[0].digest.keys:,}",
        peer[0].program,
        SECONDS.spread(peer_seconds),
        *(SECONDS.spread(seconds) for seconds in ours.values()),
        "-" if target is None else f"{target:g}{RATIO.suffix}",
        *(at_least(RATIO, ratios(peer_seconds, seconds), target) for seconds in ours.values()),
    ]


def _time_wordcount(lab: Lab, name: str, backend: str, reference: Outcome) -> float:
    if name == "wordcount":
        return ask.run(lab, backend, ["wordcount", lab.inputs.gcide(10)], reference).seconds
    halves = [lab.inputs.gcide(5)] * 2
    return ask.run_cluster(lab, backend, halves, reference, words=True).seconds


def against_spark(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    text = lab.inputs.gcide(10)
    peer: dict[str, list[Outcome]] = defaultdict(list)
    ours: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in names}
    # After a pause, a virtual machine may have to get its free memory back from its host.
    first_runs: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in names}
    with spark.start(lab) as session:
        say("warming Spark up")
        reference, *others = [session.count_words(method, text) for method in spark.METHODS]
        for other in others:
            other.must_equal(reference)
        for repeat in range(lab.repeats):
            say(f"word count {repeat + 1} of {lab.repeats}")
            for method in spark.METHODS:
                peer[method].append(session.count_words(method, text))
                peer[method][-1].must_equal(reference)
            for name in names:
                for backend in ask.BACKENDS:
                    for runs in (first_runs, ours):
                        runs[name][backend].append(_time_wordcount(lab, name, backend, reference))
    for name in names:
        yield _row(f"{name}, first run", peer["reduceByKey"], first_runs[name], SPARK_TARGETS[name])
        yield _row(name, peer["reduceByKey"], ours[name], SPARK_TARGETS[name])
        yield _row(name, peer["groupBy"], ours[name], None)


def records_of(lab: Lab, name: str) -> Path:
    stream = _STREAMS.get(name)
    return lab.inputs.synthetic(stream) if stream else lab.inputs.gcide_words(10)


def against_duckdb(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        records = records_of(lab, name)
        peer: list[Outcome] = []
        ours: dict[str, list[float]] = defaultdict(list)
        for _ in range(lab.repeats):
            peer.append(duckdb.sum_by_key(lab, records))
            for backend in ask.BACKENDS:
                ours[backend].append(ask.run(lab, backend, ["reduce", records], peer[-1]).seconds)
        yield _row(name, peer, ours, DUCKDB_TARGETS[name])
