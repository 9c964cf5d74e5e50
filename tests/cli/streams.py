"""What the tests of windows share: records with times, their oracle, and a scraper."""

import http.client
import json
import random
import re
import ssl
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from harness import PATIENCE, Process

EPOCH = 1_800_000_000
Event = dict[str, Any]
Series = tuple[str, frozenset[tuple[str, str]]]


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def draw_events(seed: int, count: int, seconds: int) -> list[Event]:
    """In the order of their times."""
    dice = random.Random(seed)
    times = sorted(EPOCH + dice.randrange(seconds) for _ in range(count))
    return [{"ts": ts, "k": f"k{dice.randrange(7)}", "v": dice.randrange(1000)} for ts in times]


def as_jsonl(events: Iterable[Event]) -> bytes:
    return b"".join(json.dumps(event).encode() + b"\n" for event in events)


def expected_sums(events: Iterable[Event], length: int = 10) -> Counter[tuple[str, str]]:
    sums: Counter[tuple[str, str]] = Counter()
    for event in events:
        sums[stamp(event["ts"] - event["ts"] % length), event["k"]] += event["v"]
    return sums


def rows_in(text: bytes) -> list[Event]:
    return [json.loads(line) for line in text.split(b"\n")[:-1]]


def rows_of(path: str | Path) -> list[Event]:
    return rows_in(Path(path).read_bytes()) if Path(path).exists() else []


def printed_sums(rows: Iterable[Event]) -> Counter[tuple[str, str]]:
    sums: Counter[tuple[str, str]] = Counter()
    for row in rows:
        sums[row["window"], row["k"]] += row["sum_v"]
    return sums


def await_line(process: Process, text: str) -> str:
    assert process.stderr
    while text not in (line := process.stderr.readline().decode()):
        assert line, f"it ended without saying {text}"
    return line


def get(
    address: str,
    path: str = "/metrics",
    headers: dict[str, str] | None = None,
    tls: ssl.SSLContext | None = None,
) -> tuple[int, str]:
    connection = (
        http.client.HTTPSConnection(address, timeout=PATIENCE, context=tls)
        if tls
        else http.client.HTTPConnection(address, timeout=PATIENCE)
    )
    connection.request("GET", path, headers=headers or {})
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def samples_in(page: str) -> dict[Series, float]:
    """As strict as Prometheus, to which an empty label is no label."""
    name, value = r"[a-zA-Z_][a-zA-Z0-9_]*", r'(?:[^"\\\n]|\\[\\"n])*'
    samples = {}
    for line in page.split("\n")[:-1]:
        if line.startswith("#"):
            continue
        found = re.fullmatch(rf'({name})(?:{{((?:{name}="{value}",?)+)}})? (\S+)', line)
        assert found, line
        pairs = re.findall(rf'({name})="({value})"', found[2] or "")
        assert len(dict(pairs)) == len(pairs), line
        labels = {(label, json.loads(f'"{text}"', strict=False)) for label, text in pairs if text}
        assert (found[1], frozenset(labels)) not in samples, line
        samples[found[1], frozenset(labels)] = float(found[3])
    return samples
