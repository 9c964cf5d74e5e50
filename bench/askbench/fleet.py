"""A fleet of senders that follow their logs in real time, in racks, with one receiver."""

import ctypes
import math
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from http.client import HTTPConnection
from itertools import accumulate, pairwise
from pathlib import Path

from askrack import rack as racks
from askrack.bridge import Bridge
from askrack.cable import Quality
from askrack.namespaces import Host, Network
from askrack.parties import Parties, Party

from . import prepare
from .lab import Lab
from .log_windows import Totals
from .process import BenchError, Process, output_of, say
from .report import MEBIBYTES, MILLISECONDS, PERCENT, RATIO, Unit, at_least, at_most, ratios

RACKS, DEFAULT_LATENESS, PATIENCE_SECONDS = 4, 5, 120
QUERY = ("--task", "web", "--key", "route,status", "--agg", "count,sum:bytes,max:ms")
PROGRAMS = {"no leaves": False, "leaves": True}
KILOBYTES, SMALL_PERCENT = Unit(1e-3, 0, " kB"), Unit(100, 3, "%")
WHOLE_RATIO, SMALL_MEBIBYTES = Unit(1, 0, RATIO.suffix), Unit(2**-20, 1, " MiB")

DELAY_ROWS, DELAY_TARGET = ("fleet-thousand",), 0.5
DELAY_COLUMNS = (
    *("row", "program", "target", "median delay", "worst delay", "complete"),
    *("receiver's CPU", "its peak memory", "machine's CPU"),
)

BYTES_ROWS, LEAVES_TARGET, ZSTD_TARGET, ZSTD_SAMPLE = ("fleet-racks",), 7, 100, 2**24
BYTES_COLUMNS = (
    *("row", "program", "to the hub", "both ways", "target"),
    *("to the hub, over the leaves'", "both ways, over the leaves'"),
)

IDLE_ROWS, IDLE_SECONDS = {"fleet-idle-10s": 10, "fleet-idle-1s": 1}, 60
IDLE_CPU_TARGET, IDLE_MEMORY_TARGET = 0.001, 16 * 2**20
IDLE_COLUMNS = ("row", "target", "share of a core", "resident memory")


@dataclass(frozen=True)
class Load:
    senders: int
    lines_a_second: int
    window: int  # In seconds.
    windows: int

    @property
    def lateness(self) -> int:
        return min(DEFAULT_LATENESS, self.window)


@dataclass(frozen=True)
class Printed:
    delay: float  # From the window's end plus lateness to its last row.
    is_complete: bool


def _cpu_seconds(party: Party) -> float:
    """Of all threads. /proc counts in ticks, which are too coarse for an idle process."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(party.process.pid, ctypes.byref(clock)):
        raise party.failure()
    return time.clock_gettime(clock.value)


def _machine_cpu_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def _memory(party: Party, field: str) -> int:
    status = Path(f"/proc/{party.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) * 1024


@contextmanager
def _niceness(value: int) -> Iterator[None]:
    """Of this thread, and so of what it starts meanwhile."""
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.setpriority(os.PRIO_PROCESS, 0, value)
    try:
        yield
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, before)


def _add_up(lines: Sequence[str]) -> Totals:
    totals: Totals = {}
    for line in lines:
        window, route, status, count, size, ms = line.split("\t")[:6]
        old = totals.get((window, route, status), (0, 0, Decimal(0)))
        new = old[0] + int(count), old[1] + int(size), max(old[2], Decimal(ms))
        totals[window, route, status] = new
    return totals


class Fleet:
    """Once it is made, all senders have joined, and their logs are empty."""

    def __init__(self, lab: Lab, rack: racks.Rack, load: Load, *, has_leaves: bool) -> None:
        self._lab, self._rack, self._load = lab, rack, load
        self._parties = Parties(rack, lab.programs / "ask")
        self._parties.env["ASK_STATE_DIR"] = str(rack.folder / "state")
        self.hub_link = rack.port_of(rack.receiver).cable
        # Each has a folder of its own, which its sender searches for rotated files.
        self.logs = [rack.folder / f"web{number}/access.jsonl" for number in range(load.senders)]
        options = ["--window", f"{load.window}s", "--metrics", "127.0.0.1:0"]
        self.receiver, hub = self._listen(
            rack.receiver, "recv", *QUERY, *options, "--output-format", "tsv"
        )
        self._metrics = self.receiver.await_log("metrics on ").split()[-1]
        self._growth: list[tuple[int, float]] = []
        self._start = 0
        vias = [
            ["--via", self._listen(host, "switch")[1]] if has_leaves else []
            for host in rack.senders
        ]
        self.senders = []
        for number, log in enumerate(self.logs):
            log.parent.mkdir()
            log.touch()
            name = log.parent.name
            options = ["--to", hub, *vias[number % RACKS], "--id", name, "--time", "ts"]
            host = rack.senders[number % RACKS]
            with _niceness(0):
                sender = self._parties.start(name, host, "send", *QUERY, *options, "--follow", log)
            self.senders.append(sender)
        self.await_senders()

    def await_senders(self) -> None:
        count = len(self.senders)
        self._await("the senders to be present", lambda: self._gauge("senders_present") == count)

    def _listen(self, host: Host, command: str, *options: str) -> tuple[Party, str]:
        party = self._parties.start(
            command, host, command, "--listen", f"{host.address}:0", *options
        )
        return party, party.await_log("listening on ").split()[-1]

    def _gauge(self, name: str) -> float:
        with self._rack.receiver.entered(), closing(HTTPConnection(self._metrics)) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        found = re.search(rf"^ask_recv_{name}(?:{{.*}})? (\S+)$", page, re.MULTILINE)
        return float(found[1]) if found else 0

    def _await(self, what: str, has_happened: Callable[[], bool]) -> None:
        deadline = time.time() + PATIENCE_SECONDS
        while not has_happened():
            for party in (self.receiver, *self.senders):
                if party.process.poll() is not None:
                    raise party.failure()
            if time.time() > deadline:
                raise BenchError(f"waited in vain for {what}\n{self.receiver.log()[-4000:]}")
            self.watch_until(time.time() + 0.5)

    def watch_until(self, moment: float) -> None:
        """Notes when the output grows, by the file's own time: this process may run late."""
        while (left := moment - time.time()) > 0:
            time.sleep(min(left, 0.05))
            status = (self.receiver.folder / "stdout").stat()
            self._growth.append((status.st_size, status.st_mtime))

    def watch_windows(self, count: int) -> None:
        """Until that many have ended, since the logs began."""
        self.watch_until(self._start + count * self._load.window)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The logs grow meanwhile. It ends once the receiver has printed exactly their totals."""
        load, totals = self._load, self._rack.folder / "totals"
        self._start = math.ceil(time.time() / load.window + 0.5 / load.window) * load.window
        numbers = map(str, (self._start, load.window, load.windows, load.lines_a_second))
        writer = self._lab.programs / "bench_access_logs"
        with (
            totals.open("wb") as file,
            Process(["chrt", "--fifo", "1", writer, *numbers, *self.logs], stdout=file) as process,
        ):
            yield
            self.watch_windows(load.windows)
            self.watch_until(time.time() + load.lateness + 1)
            process.wait()
        expected = _add_up(totals.read_text().splitlines())
        self._await("the totals of the logs", lambda: _add_up(self._lines()[1:]) == expected)

    def _lines(self) -> list[str]:
        return self.receiver.output().decode().split("\n")[:-1]

    def printed(self) -> list[Printed]:
        self.watch_until(time.time() + 0.1)
        lines = self._lines()
        ends = list(accumulate(len(line) + 1 for line in lines))
        last_rows = {
            line.partition("\t")[0]: (end, line.endswith("\ttrue"))
            for line, end in zip(lines[1:], ends[1:], strict=True)
        }
        windows = []
        for start, (end, is_complete) in sorted(last_rows.items()):
            due = datetime.strptime(start, "%Y-%m-%dT%H:%M:%S%z").timestamp()
            due += self._load.window + self._load.lateness
            _, written = self._growth[bisect_left(self._growth, (end, 0))]
            windows.append(Printed(written - due, is_complete))
        return windows

    def pass_on_warnings(self) -> None:
        """Such as that of a sender which went round its leaf."""
        if warned := [
            party for party in (self.receiver, *self.senders) if "warning" in party.log()
        ]:
            say(f"{len(warned)} processes warned, such as {warned[-1].name}:\n{warned[-1].log()}")


@contextmanager
def _open_fleet(lab: Lab, load: Load, *, has_leaves: bool = False) -> Iterator[Fleet]:
    if reason := racks.why_unavailable():
        raise BenchError(f"there can be no rack: {reason}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # The receiver and the leaves would have hosts of their own, not a thousandth of this one.
    with (
        _niceness(-20),
        tempfile.TemporaryDirectory(dir=lab.scratch) as folder,
        Network() as network,
    ):
        rack = racks.Rack(network, Path(folder), Bridge(), RACKS, Quality(gro=True))
        fleet = Fleet(lab, rack, load, has_leaves=has_leaves)
        yield fleet
        fleet.pass_on_warnings()


def delays(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    load = Load(senders=1000, lines_a_second=10, window=1, windows=10 * lab.repeats)
    seconds = load.window * load.windows
    for program, has_leaves in PROGRAMS.items():
        say(f"{name}, {program}")
        with _open_fleet(lab, load, has_leaves=has_leaves) as fleet:
            with fleet.writing():
                fleet.watch_windows(0)
                before = _cpu_seconds(fleet.receiver), _machine_cpu_seconds()
                fleet.watch_windows(load.windows)
                after = _cpu_seconds(fleet.receiver), _machine_cpu_seconds()
            windows, peak = fleet.printed(), _memory(fleet.receiver, "VmHWM")
        yield [
            *(name, program, MILLISECONDS.show(DELAY_TARGET)),
            MILLISECONDS.show(statistics.median(window.delay for window in windows)),
            at_most(MILLISECONDS, [max(window.delay for window in windows)], DELAY_TARGET),
            PERCENT.show(statistics.mean(window.is_complete for window in windows)),
            PERCENT.show((after[0] - before[0]) / seconds),
            MEBIBYTES.show(peak),
            PERCENT.show((after[1] - before[1]) / seconds),
        ]


def _compressed_size(path: Path, *options: str) -> int:
    with Process(["zstd", "--stdout", *options, path], stdout=subprocess.PIPE) as zstd:
        size = int(output_of(["wc", "--bytes"], zstd.stdout))
        zstd.wait()
    return size


def _compressed_sizes(logs: Sequence[Path]) -> dict[str, float]:
    """Level 19 is too slow for more than a sample."""
    sample = logs[0].with_name("sample")
    with logs[0].open("rb") as log:
        sample.write_bytes(log.read(ZSTD_SAMPLE))
    samples = sum(log.stat().st_size for log in logs) / sample.stat().st_size
    return {
        "the logs": samples * sample.stat().st_size,
        "zstd": sum(map(_compressed_size, logs)),
        "zstd -19, from a sample": samples * _compressed_size(sample, "-19"),
    }


def hub_bytes(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    (name,) = names
    prepare.install_packages("zstd")
    load = Load(senders=32, lines_a_second=10_000, window=10, windows=1 + lab.repeats)
    inbound: dict[str, list[float]] = {}
    both: dict[str, list[float]] = {}
    for program, has_leaves in PROGRAMS.items():
        say(f"{name}, {program}")
        with _open_fleet(lab, load, has_leaves=has_leaves) as fleet:
            counters = []
            with fleet.writing():
                # The first window is left out, since it has no earlier one's totals to carry.
                for count in range(1, load.windows + 1):
                    fleet.watch_windows(count)
                    counters.append(fleet.hub_link.carried_bytes())
            if not all(window.is_complete for window in fleet.printed()):
                raise BenchError(f"a window was not complete\n{fleet.receiver.log()}")
            files = _compressed_sizes(fleet.logs) if has_leaves else {}
        inbound[program] = [new[0] - old[0] for old, new in pairwise(counters)]
        both[program] = [sum(new) - sum(old) for old, new in pairwise(counters)]
    for program, size in files.items():
        inbound[program] = both[program] = [size / load.windows] * lab.repeats
    for program in ("leaves", "no leaves", *files):
        target = {"no leaves": LEAVES_TARGET, "zstd": ZSTD_TARGET}.get(program)
        unit, shown = (WHOLE_RATIO, 1) if program in files else (RATIO, None)
        yield [
            *(name, program),
            *(KILOBYTES.spread(sizes[program][:shown]) for sizes in (inbound, both)),
            WHOLE_RATIO.show(target) if target else "-",
            unit.spread(ratios(inbound[program], inbound["leaves"])),
            at_least(unit, ratios(both[program], both["leaves"]), target),
        ]


def idle(lab: Lab, names: Sequence[str]) -> Iterator[list[str]]:
    for name in names:
        say(name)
        load = Load(senders=lab.repeats, lines_a_second=10_000, window=IDLE_ROWS[name], windows=1)
        with _open_fleet(lab, load) as fleet:
            with fleet.writing():
                pass
            before = [_cpu_seconds(sender) for sender in fleet.senders]
            time.sleep(IDLE_SECONDS)
            shares = [
                (_cpu_seconds(sender) - used) / IDLE_SECONDS
                for sender, used in zip(fleet.senders, before, strict=True)
            ]
            fleet.await_senders()
            resident = [_memory(sender, "VmRSS") for sender in fleet.senders]
        yield [
            name,
            f"{PERCENT.show(IDLE_CPU_TARGET)}, {MEBIBYTES.show(IDLE_MEMORY_TARGET)}",
            at_most(SMALL_PERCENT, shares, IDLE_CPU_TARGET),
            at_most(SMALL_MEBIBYTES, resident, IDLE_MEMORY_TARGET),
        ]
