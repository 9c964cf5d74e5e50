"""An access log in JSON Lines, into windows on one core, and the same events through statsd."""

import json
import os
import random
import re
import shutil
import socket
import time
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from . import duckdb, prepare
from .lab import Lab
from .process import BenchError, Command, Process, output_of, run_into
from .report import PERCENT, RATIO, SECONDS, Unit, at_least, ratios

ROWS = [f"logs-{shape}" for shape in ("flat", "nested", "escaped", "shuffled")]
COLUMNS = ["row", "`ask`", "lines a second", "DuckDB", "over DuckDB", "Miller", "over Miller"]
STATSD_ROWS = [f"statsd-{rate}" for rate in ("10000", "100000", "300000", "unpaced")]
STATSD_COLUMNS = ["row", "events sent a second", "counted a second", "lost"]

EVENTS, EVENTS_A_SECOND, START = 1_000_000, 10_000, 1_800_000_000
MILLIONS, THOUSANDS = Unit(1e-6, 2, " million"), Unit(1e-3, 0, " thousand")
AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
    "curl/8.5.0",
)

Totals = dict[tuple[str, ...], tuple[int, int, Decimal]]


def _events() -> Iterator[dict[str, Any]]:
    dice = random.Random(1)
    for index in range(EVENTS):
        moment = datetime.fromtimestamp(START + index / EVENTS_A_SECOND, timezone.utc)
        yield {
            "ts": moment.isoformat(timespec="milliseconds"),
            "client": f"10.{dice.randrange(256)}.{dice.randrange(256)}.{dice.randrange(256)}",
            "method": dice.choice(("GET", "GET", "GET", "POST")),
            "route": f"/api/v1/resource{dice.randrange(200)}",
            "status": dice.choice((200, 204, 302, 404, 500)),
            "bytes": int(dice.lognormvariate(8, 2)),
            "ms": round(dice.lognormvariate(3, 1), 3),
            "host": "shop.example.com",
            "id": f"{dice.getrandbits(64):016x}",
            "agent": dice.choice(AGENTS),
        }


def _line(shape: str, event: dict[str, Any], dice: random.Random) -> str:
    if shape == "shuffled":
        return json.dumps(dict(dice.sample(list(event.items()), len(event))))
    if shape == "nested":
        event["request"] = {name: event.pop(name) for name in ("method", "route", "agent")}
        event["peer"] = {"hops": [event.pop("client"), "10.0.0.1"], "tls": True, "user": None}
    if shape == "escaped":
        event["route"] += "/caf\N{LATIN SMALL LETTER E WITH ACUTE}"
        event["agent"] = f'"{event["agent"]}"\t\N{GRINNING FACE}'
    text = json.dumps(event, separators=(",", ":"), ensure_ascii=dice.random() < 0.5)
    return text.replace("/", "\\/") if shape == "escaped" else text


def _write_log(shape: str, path: Path) -> None:
    dice = random.Random(2)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_line(shape, event, dice) + "\n" for event in _events())


def _on_last_core(command: Command) -> Command:
    return ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), *command]


def _commands(lab: Lab, log: Path, route: str) -> dict[str, Command]:
    """Each prints TSV with the same headings."""
    column = "request: 'STRUCT(route VARCHAR)'" if "." in route else "route: 'VARCHAR'"
    query = f"""
        SET threads = 1;
        SET preserve_insertion_order = false;
        COPY (
            SELECT strftime(epoch_ms(tens * 10000), '%Y-%m-%dT%H:%M:%SZ') AS "window", * FROM (
                SELECT epoch_ms(ts) // 10000 AS tens, {route} AS "{route}", status,
                    count(*) AS count, sum(bytes) AS bytes_sum, max(ms) AS ms_max
                FROM read_json({duckdb.literal(log)}, format = 'newline_delimited', columns = {{
                    ts: 'TIMESTAMP', {column}, status: 'INTEGER', bytes: 'BIGINT', ms: 'DOUBLE'}})
                GROUP BY ALL)
        ) TO '/dev/stdout' (FORMAT csv, delim '\t', header true);
    """
    ask = f"reduce --threads 1 --window 10s --time ts --key {route},status --output-format tsv"
    aggregates = "count,bytes_sum=sum:bytes,ms_max=max:ms"
    keys = f"window,{route},status"
    miller = "flatten then " if "." in route else ""
    miller += f'put $window=$ts[1:18]."0Z" then stats1 -a count,sum,max -f bytes,ms -g {keys}'
    miller += " then rename bytes_count,count"
    return {
        "ask": [lab.programs / "ask", *ask.split(), "--agg", aggregates, log],
        "DuckDB": [lab.peers / "bin/duckdb", "-init", "/dev/null", "-c", query],
        "Miller": ["mlr", "--ijsonl", "--otsv", *miller.split(), log],
    }


def _totals(result: Path, route: str) -> Totals:
    headings, *lines = (line.split("\t") for line in result.read_text("utf-8").splitlines())
    totals: Totals = {}
    for row in (dict(zip(headings, line, strict=True)) for line in lines):
        key = row["window"], row[route], row["status"]
        if key in totals:
            raise BenchError(f"{key} comes twice in the result of a log that is in order")
        totals[key] = int(row["count"]), int(row["bytes_sum"]), Decimal(row["ms_max"])
    return totals


def on_one_core(lab: Lab, rows: Sequence[str]) -> Iterator[list[str]]:
    prepare.install_packages("miller")
    for row in rows:
        shape = row.removeprefix("logs-")
        log = lab.inputs.cached(f"{row}.jsonl", partial(_write_log, shape))
        route = "request.route" if shape == "nested" else "route"
        commands = _commands(lab, log, route)
        seconds: dict[str, list[float]] = {name: [] for name in commands}
        for _ in range(lab.repeats):
            totals = {}
            for name, command in commands.items():
                seconds[name].append(run_into(lab.result, _on_last_core(command)).seconds)
                totals[name] = _totals(lab.result, route)
                if totals[name] != totals["ask"]:
                    raise BenchError(f"the results of ask and {name} differ on {log}")
        cells = [row, SECONDS.spread(seconds["ask"])]
        cells.append(MILLIONS.spread([EVENTS / each for each in seconds["ask"]]))
        for peer, target in (("DuckDB", 1), ("Miller", 5)):
            speed_up = at_least(RATIO, ratios(seconds[peer], seconds["ask"]), target)
            cells += [SECONDS.spread(seconds[peer]), speed_up]
        yield cells


def _install_statsd(folder: Path) -> None:
    if not shutil.which("npm"):
        prepare.install_packages("npm")
    options = ["--omit=optional", "--ignore-scripts", "--no-audit", "--prefix"]
    output_of(["npm", "install", *options, folder, "statsd@0.9.0"])


def _datagrams(events: int) -> list[tuple[int, bytes]]:
    """Each comes with the count of the events before it."""
    datagrams = [(0, b"")]
    for index, event in enumerate(islice(_events(), events)):
        key = f"{event['route'][1:].replace('/', '_')}.{event['status']}"
        text = f"{key}.n:1|c\n{key}.b:{event['bytes']}|c\n{key}.t:{event['ms']}|ms\n".encode()
        if len(datagrams[-1][1]) + len(text) > 1432:
            datagrams.append((index, b""))
        datagrams[-1] = datagrams[-1][0], datagrams[-1][1] + text
    return datagrams


def _free_port(kind: socket.SocketKind) -> int:
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _metrics_counted(port: int) -> int:
    with socket.create_connection(("127.0.0.1", port), timeout=60) as console:
        console.sendall(b"counters\n")
        for line in console.makefile():
            if found := re.search(r"metrics_received': (\d+)", line):
                return int(found[1])
    raise BenchError("statsd did not tell its counters")


def _send(datagrams: Sequence[tuple[int, bytes]], port: int, rate: float) -> float:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        start = time.perf_counter()
        for before, datagram in datagrams:
            while time.perf_counter() - start < before / rate:
                pass
            sender.send(datagram)
        seconds = time.perf_counter() - start
    os.sched_setaffinity(0, cores)
    return seconds


def _through_statsd(
    lab: Lab, datagrams: Sequence[tuple[int, bytes]], rate: float
) -> tuple[float, float]:
    """Returns the seconds that sending took, and the events that were counted."""
    port, console = _free_port(socket.SOCK_DGRAM), _free_port(socket.SOCK_STREAM)
    settings = {"address": "127.0.0.1", "port": port, "mgmt_address": "127.0.0.1"}
    settings |= {"mgmt_port": console, "flushInterval": 3_600_000, "backends": []}
    (configuration := lab.scratch / "statsd.json").write_text(json.dumps(settings))
    home = lab.scratch / "statsd"
    if not (program := home / "node_modules/statsd/stats.js").exists():
        _install_statsd(home)
    # It logs to standard output, and Process watches standard error.
    command: Command = ["sh", "-c", 'exec node "$@" >&2', "sh", program, configuration]
    with Process(_on_last_core(command)) as statsd:
        statsd.wait_for_message("server is up")
        time.sleep(0.5)  # It says so just before its sockets are bound.
        seconds = _send(datagrams, port, rate)
        time.sleep(0.5)
        return seconds, _metrics_counted(console) / 3


def in_statsd(lab: Lab, rows: Sequence[str]) -> Iterator[list[str]]:
    for row in rows:
        rate = float(row.removeprefix("statsd-").replace("unpaced", "inf"))
        events = int(min(EVENTS, 3 * rate))
        datagrams = _datagrams(events)
        runs = [_through_statsd(lab, datagrams, rate) for _ in range(lab.repeats)]
        yield [
            row,
            THOUSANDS.spread([events / seconds for seconds, _ in runs]),
            THOUSANDS.spread([counted / seconds for seconds, counted in runs]),
            PERCENT.spread([1 - counted / events for _, counted in runs]),
        ]
