"""--time on logs as servers write them, against Python's datetime."""

import csv
import json
import random
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from harness import Start, address_of, ask, finish, output

FORMS: dict[str, Callable[[datetime], object]] = {
    "rfc3339": datetime.isoformat,
    "sql": str,
    "seconds": datetime.timestamp,
    "msec": lambda moment: f"{moment.timestamp():.3f}",
    "nginx": lambda moment: f"{moment:%d/%b/%Y:%H:%M:%S %z}",
}


def totals(printed: bytes, key: str, value: str) -> Counter[tuple[str, str]]:
    sums: Counter[tuple[str, str]] = Counter()
    for row in map(json.loads, printed.splitlines()):
        sums[row["window"], row[key]] += row[value]
    return sums


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["log.jsonl", "log.csv"])
def test_each_record_lands_in_its_window(name: str, form: str) -> None:
    dice = random.Random(1)
    moment = datetime(2024, 2, 29, 23, 58, tzinfo=timezone.utc)
    rows = []
    expected: Counter[tuple[str, str]] = Counter()
    for _ in range(5000):
        moment += timedelta(milliseconds=dice.randrange(100))
        local = moment.astimezone(timezone(timedelta(minutes=15 * dice.randrange(-48, 56))))
        route, size = dice.choice("abc"), dice.randrange(1, 1000)
        rows.append({"route": route, "ts": FORMS[form](local), "bytes": size})
        expected[f"{moment:%Y-%m-%dT%H:%M}:{moment.second // 10}0Z", route] += size
    with Path(name).open("w", newline="") as file:
        if name == "log.csv":
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
        else:
            file.writelines(json.dumps(row) + "\n" for row in rows)
    command = f"reduce --window 10s --time ts --key route --output-format jsonl {name}".split()
    assert totals(output(ask(*command, "--agg", "n=sum:bytes")), "route", "n") == expected
    assert totals(output(ask(*command, "--value", "bytes")), "key", "value") == expected


def test_a_stream_outlives_its_bad_lines(start: Start) -> None:
    command = "reduce --window 1h --time ts --key k --agg n=max:v --format jsonl"
    process = start(*command.split())
    longest = "k" * (65535 - 8 - 3)
    lines = [
        {"ts": 1, "k": "a", "v": "-"},
        {"ts": 1800000000000, "k": "a", "v": 9},
        {"ts": "1970-01-01 00:00:01", "k": "a", "v": 9},
        {"ts": 1, "k": longest + "k", "v": 9},
        {"ts": 1, "k": longest, "v": 2},
        {"ts": 1, "k": "a", "v": 3},
    ]
    finished = finish(process, "".join(json.dumps(line) + "\n" for line in lines).encode())
    assert finished.returncode == 0
    epoch = "1970-01-01T00:00:00Z"
    assert totals(finished.stdout, "k", "n") == {(epoch, longest): 2, (epoch, "a"): 3}
    for cause in ("not a number", "milliseconds", "no time zone", "65527 bytes", "4 bad records"):
        assert cause in finished.stderr.decode()


def test_a_receiver_without_windows_takes_no_times(start: Start) -> None:
    receiver = start("recv", "--listen", "127.0.0.1:0", "--task", "t")
    sent = ask("send", "--to", address_of(receiver), "--task", "t", "--time", "1", data=b"1\ta\t1")
    assert sent.returncode == 2
    assert b"--time needs a receiver with --window" in sent.stderr
    assert finish(receiver).returncode == 1
