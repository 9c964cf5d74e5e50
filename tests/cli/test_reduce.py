"""reduce and wordcount give the totals that Python gives."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
from harness import (
    Start,
    aggregate,
    as_tsv,
    ask,
    draw_records,
    draw_text,
    finish,
    output,
    totals,
)

RECORDS = draw_records(seed=1, count=100_000, key_count=20_000)
TSV = as_tsv(RECORDS)
TEXT = draw_text(seed=2, count=200_000)
each_backend = pytest.mark.parametrize("backend", ["softswitch", "none"])


@pytest.mark.parametrize("op", ["sum", "count", "min", "max"])
@each_backend
def test_operators(op: str, backend: str) -> None:
    finished = ask("reduce", "--op", op, "--backend", backend, data=TSV)
    assert totals(finished) == aggregate(RECORDS, op)


@pytest.mark.parametrize("simd", ["portable", "avx2", "avx512"])
def test_vector_levels(simd: str) -> None:
    env = {"ASK_SIMD": simd, "ASK_BACKEND": "softswitch"}
    if b"ASK_SIMD" in ask("info", env=env).stderr:
        pytest.skip(f"this CPU has no {simd}")
    assert totals(ask("wordcount", data=TEXT, env=env)) == Counter(TEXT.split())
    assert totals(ask("reduce", data=TSV, env=env)) == aggregate(RECORDS)


@pytest.mark.parametrize(
    "options",
    [
        "--threads 1",
        "--backend softswitch --threads 7 --combiner-memory 1M --memory-limit 1G",
        "--backend softswitch --no-combine --layout paper --cells 256",
    ],
)
def test_tuning_keeps_the_result(options: str) -> None:
    Path("in.tsv").write_bytes(TSV)
    assert totals(ask("reduce", *options.split(), "in.tsv")) == aggregate(RECORDS)


def test_records_never_join_across_files() -> None:
    Path("one").write_bytes(b"a\t1")
    Path("empty").touch()
    Path("two").write_bytes(b"2\t3")
    files = ["one", "empty", "two", "-"]
    assert totals(ask("reduce", *files, data=b"a\t4")) == {b"a": 5, b"2": 3}
    assert totals(ask("wordcount", *files, data=b"a")) == Counter(b"a 1 2 3 a".split())


@pytest.mark.parametrize("options", ["", "--sort", "--top 3", "--top 3 --sort"])
def test_empty_input(options: str) -> None:
    assert output(ask("reduce", *options.split())) == b""


@each_backend
def test_keys_on_the_edges(backend: str) -> None:
    keys = [b"a", b"", b"\0", b"a\0", b" ", b"\xff", b"x" * 65535, b"x" * 65534]
    rows = [(key, place) for place, key in enumerate(keys)] * 5
    assert totals(ask("reduce", "--backend", backend, data=as_tsv(rows))) == aggregate(rows)


@each_backend
def test_total_that_fits_only_at_the_end(backend: str) -> None:
    rows = [(b"a", 2**63 - 1), (b"a", 2**63 - 1), (b"a", -(2**63)), (b"b", -(2**63))]
    assert totals(ask("reduce", "--backend", backend, data=as_tsv(rows))) == aggregate(rows)


def test_named_pipe_whose_writer_comes_late(start: Start) -> None:
    os.mkfifo("pipe")
    process = start("wordcount", "pipe")
    Path("pipe").write_bytes(b"late words")
    assert totals(finish(process)) == {b"late": 1, b"words": 1}


def test_stats() -> None:
    options = ["--backend", "softswitch", "--no-combine", "--stats", "stats.json"]
    result = totals(ask("wordcount", *options, data=TEXT))
    stats = json.loads(Path("stats.json").read_text())
    assert stats["backend"] == "softswitch"
    assert stats["tuples_in"] == stats["tuples_sent"] == len(TEXT.split())
    assert stats["keys"] == len(result)
    reached = stats["tuples_forwarded"] + stats["cells_drained"]
    assert stats["kept"] == pytest.approx(1 - reached / stats["tuples_sent"])
    assert stats["seconds"] > 0
    assert stats["peak_rss_bytes"] > 1 << 20
