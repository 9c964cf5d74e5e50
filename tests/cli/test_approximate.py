"""The approx_ aggregates: close to the exact ones, and the same by any way."""

import json
import math
import random
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import pytest
from harness import Start, address_of, ask, assert_refused, finish, output

LISTS = ["--key", "k", "--agg", "approx_p50:ms,approx_p99.9:ms,approx_distinct:user,count"]
Row = tuple[str, str, str]


def draw_rows(count: int) -> list[Row]:
    """A few keys have many rows, and many have few."""
    dice = random.Random(1)
    return [
        (
            f"key{int(dice.paretovariate(0.15)) % 30_000}",
            dice.choice(["%.3f", "%.0f", "%.4e", "-%.1f", "%.0s"]) % dice.lognormvariate(3, 2),
            dice.choice(["u%d", "%d", "0%d", "%.0s"]) % dice.randrange(9000),
        )
        for _ in range(count)
    ]


ROWS = draw_rows(150_000)


def write_rows(name: str, rows: list[Row]) -> str:
    Path(name).write_text("k,ms,user\n" + "".join(",".join(row) + "\n" for row in rows))
    return name


def result_of(*options: object, rows: list[Row] = ROWS) -> list[bytes]:
    printed = output(ask("reduce", *LISTS, *options, write_rows("in.csv", rows)))
    return sorted(printed.splitlines()[1:])


def test_close_to_exact() -> None:
    numbers, users = defaultdict(list), defaultdict(set)
    for key, ms, user in ROWS:
        numbers[key] += [float(ms)] if ms else []
        users[key] |= {user} - {""}
    lines = result_of()
    assert len(lines) == len(numbers)
    for key, median, tail, distinct, _ in (line.decode().split(",") for line in lines):
        ordered = sorted(numbers[key])
        for found, share in (median, Fraction(1, 2)), (tail, Fraction(999, 1000)):
            assert bool(found) == bool(ordered)
            if ordered:
                exact = ordered[math.ceil(share * len(ordered)) - 1]
                assert abs(float(found) - exact) <= abs(exact) / 100
        count = len(users[key])
        assert abs(int(distinct) - count) <= (count // 500 if count < 1024 else count * 0.05)
    assert max(map(len, users.values())) > 5000


@pytest.mark.parametrize(
    "options", ["--threads 3", "--no-combine", "--memory-limit 3M --spill-dir . --threads 2"]
)
def test_the_same_in_any_order(options: str) -> None:
    assert result_of(*options.split(), rows=ROWS[::-1]) == result_of("--threads", 1)


def test_that_limit_needs_spilling() -> None:
    tight = ["--memory-limit", "3M", "--threads", 2, write_rows("in.csv", ROWS)]
    assert_refused(ask("reduce", *LISTS, *tight), "memory limit")


def test_the_same_through_a_leaf_and_partitions(start: Start) -> None:
    switch = address_of(start("switch", "--listen", "127.0.0.1:0"))
    receiving = ["recv", "--listen", "127.0.0.1:0", "--senders", 3, "--partitions", 2]
    receivers = [
        start(*receiving, "--task", "t", *LISTS, "--partition", p, "--output", f"{p}.out.csv")
        for p in range(2)
    ]
    sending = ["send", "--to", ",".join(map(address_of, receivers)), "--task", "t", *LISTS]
    senders = [
        start(*sending, "--via", switch if rank else "", write_rows(f"{rank}.csv", ROWS[rank::3]))
        for rank in range(3)
    ]
    assert [output(finish(party)) for party in senders + receivers] == [b""] * 5
    found = [Path(f"{p}.out.csv").read_bytes().splitlines()[1:] for p in range(2)]
    assert sorted(found[0] + found[1]) == result_of()


def test_json_has_numbers_and_nulls() -> None:
    lines = b'{"k": "a", "ms": 1234, "user": "x"}\n{"k": "b"}\n'
    printed = output(ask("reduce", *LISTS, "--format", "jsonl", "--sort", data=lines))
    names = ["k", "approx_p50_ms", "approx_p99.9_ms", "approx_distinct_user", "count"]
    assert list(map(json.loads, printed.splitlines())) == [
        dict(zip(names, row, strict=True))
        for row in [("a", 1240, 1240, 1, 1), ("b", None, None, 0, 1)]
    ]


def test_a_percentile_needs_numbers() -> None:
    assert_refused(ask("reduce", *LISTS, write_rows("in.csv", [("a", "slow", "u")])), "slow")
