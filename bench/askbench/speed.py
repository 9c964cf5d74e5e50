"""Time to the result with default settings, against Spark, DuckDB and Polars."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import ask, duckdb, spark
from .inputs import KEY_SIZES, key_stream
from .lab import Lab, Outcome
from .prepare import SOURCE_DIR
from .process import Command, output_of, say
from .report import RATIO, SECONDS, at_least, ratios

COLUMNS = ("row", "keys", "peer", "peer's time", "`ask`'s time", "target", "speed-up")

SPARK_TARGETS = {"wordcount": 40.0, "wordcount-switch": 10.0}

_STREAMS = {
    f"{order}-{key_bits}-{key_kind}": key_stream(order, key_bits, key_kind)
    for order in ("uniform", "zipf")
    for key_bits in (10, 16, 20, 24)
    for key_kind in KEY_SIZES
}
DUCKDB_TARGETS = {"reduce-words": 4.0} | {
    name: 5.0 if name.endswith("-long") or name == "uniform-24-short" else 1.0 for name in _STREAMS
}
POLARS_TARGETS = dict.fromkeys(DUCKDB_TARGETS, 1.0) | {"reduce-words": 10.0}


def _row(name: str, peer: Sequence[Outcome], ours: list[float], target: float | None) -> list[str]:
    peer_seconds = [outcome.seconds for outcome in peer]
    return [
        name,
        f"{peer[0].digest.keys:,}",
        peer[0].program,
        SECONDS.spread(peer_seconds),
        SECONDS.spread(ours),
        "-" if target is None else f"{target:g}{RATIO.suffix}",
        at_least(RATIO, ratios(peer_seconds, ours), target),
    ]


def _records_of(lab: Lab, name: str) -> Path:
    stream = _STREAMS.get(name)
    return lab.inputs.synthetic(stream) if stream else lab.inputs.gcide_words(10)


def arguments_of(lab: Lab, name: str) -> Command:
    """Of `ask`, for a row that is one process."""
    if name in DUCKDB_TARGETS:
        return ["reduce", _records_of(lab, name)]
    return ["wordcount", lab.inputs.gcide(10)]


def _time_wordcount(lab: Lab, name: str, reference: Outcome) -> float:
    if name == "wordcount":
        return ask.run(lab, "auto", arguments_of(lab, name), reference).seconds
    return ask.run_cluster(lab, "auto", [lab.inputs.gcide(5)] * 2, reference, words=True).seconds


def against_spark(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    text = lab.inputs.gcide(10)
    peer: dict[str, list[Outcome]] = defaultdict(list)
    ours: dict[str, list[float]] = defaultdict(list)
    # After a pause, a virtual machine may have to get its free memory back from its host.
    first_runs: dict[str, list[float]] = defaultdict(list)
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
                for runs in (first_runs, ours):
                    runs[name].append(_time_wordcount(lab, name, reference))
    for name in names:
        yield _row(f"{name}, first run", peer["reduceByKey"], first_runs[name], SPARK_TARGETS[name])
        yield _row(name, peer["reduceByKey"], ours[name], SPARK_TARGETS[name])
        yield _row(name, peer["groupBy"], ours[name], None)


def _sum_in_polars(lab: Lab, records: Path) -> Outcome:
    program: Command = [lab.peers / "bin/python", "-B", SOURCE_DIR / "bench/python/stream.py"]
    seconds = float(output_of([*program, records, lab.result]))
    return Outcome("Polars", seconds, lab.take_digest(lab.result))


def against_duckdb_and_polars(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    peers = ((duckdb.sum_by_key, DUCKDB_TARGETS), (_sum_in_polars, POLARS_TARGETS))
    for name in names:
        records = _records_of(lab, name)
        for sum_by_key, targets in peers:
            theirs, ours = [], []
            for _ in range(lab.repeats):
                theirs.append(sum_by_key(lab, records))
                ours.append(ask.run(lab, "auto", ["reduce", records], theirs[-1]).seconds)
            yield _row(name, theirs, ours, targets[name])
