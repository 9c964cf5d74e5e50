"""Runs one job in a rack, with libask or the baseline, and checks it against the oracle."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Timer

from askrack import rack as racks
from askrack.backends import MIDDLES
from askrack.cable import Quality
from askrack.namespaces import Host, Network
from askrack.parties import Parties
from askrack.xdp import Xdp, XdpOnReceiver

from .inputs import Ids
from .lab import Lab
from .process import BenchError, Command, output_of, say

BASELINE = "baseline"
NONE = "`none`"
ON_RECEIVER = "`xdp` on the receiver"
GATEWAYS = ("`xdp`", "`dpdk`", "`softswitch`")
SENDERS = 8

_PORT = 7100
_TIME_LIMIT_SECONDS = 300


class _HopOnGateway(Xdp):
    """On a host of its own, the softswitch's link would carry what the receiver's is spared."""

    def switch_options(self) -> list[str]:
        return []


# What each program that the tables name runs on.
_SETUPS: dict[str, tuple[str, Callable[[], racks.Middle]]] = {
    BASELINE: (BASELINE, MIDDLES["none"]),
    "`xdp`": ("xdp", MIDDLES["xdp"]),
    "`dpdk`": ("dpdk", MIDDLES["dpdk"]),
    "`softswitch`": ("softswitch", _HopOnGateway),
    ON_RECEIVER: ("xdp", XdpOnReceiver),
    NONE: ("none", MIDDLES["none"]),
}


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Path]
    key_size: int
    receiver_rate: str | None
    sender_rate: str | None
    combine: bool
    settings: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    seconds: float
    bytes_in: int
    bytes_out: int
    receiver_cpu_seconds: float
    machine_cpu_seconds: float

    @property
    def link_bytes(self) -> int:
        return self.bytes_in + self.bytes_out


def make_job(
    lab: Lab,
    streams: Sequence[Ids],
    receiver_rate: str | None,
    sender_rate: str | None = None,
    *,
    combine: bool = True,
) -> Job:
    inputs = [lab.inputs.ids(stream) for stream in streams]
    return Job(inputs, streams[0].key_size, receiver_rate, sender_rate, combine)


def _machine_cpu_seconds() -> float:
    user, nice, system, _idle, _iowait, irq, softirq = map(
        int, Path("/proc/stat").read_text().split()[1:8]
    )
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


class _Racer:
    """A program that behaves as tools/racer.h says."""

    def __init__(self, host: Host, command: Command, env: Mapping[str, str], stdin: int) -> None:
        words = [str(word) for word in command]
        self._name = " ".join(words)
        self.process = host.start(words, env=env, stdin=stdin, stdout=subprocess.PIPE)

    def read_line(self) -> list[str]:
        assert self.process.stdout is not None
        words: list[str] = self.process.stdout.readline().decode().split()
        if not words:
            self.wait()
        return words

    def wait(self) -> list[bytes]:
        """Returns the words that it has printed since the last line that was read."""
        assert self.process.stdout is not None
        with self.process.stdout as output:
            words: list[bytes] = output.read().split()
        if status := self.process.wait():
            raise BenchError(f"{self._name} ended with status {status}")
        return words


@dataclass(frozen=True)
class Times:
    seconds: float
    receiver_cpu: float
    machine_cpu: float
    sender_facts: Mapping[str, float]  # What the last one printed as NAME=NUMBER.


def check_result(lab: Lab, job: Job, result: Path) -> None:
    """Against the generator's totals."""
    output_of([lab.checker, result, *(path.with_suffix(".totals") for path in job.inputs)])
    result.unlink()


@dataclass
class Race:
    lab: Lab
    program: str
    job: Job
    env: Mapping[str, str]
    receiving_host: Host
    address: str
    sending_hosts: Sequence[Host]
    number: int = 0  # Among those that run at once.
    merger: tuple[Host, str] | None = None  # For the baseline: where one runs, and its address.
    vias: Mapping[Host, str] = field(default_factory=dict)
    may_go_round: bool = False  # Whether senders may do without the switch that they were given.

    @property
    def result(self) -> Path:
        return self.lab.scratch / f"result{self.number}"

    def check(self) -> None:
        check_result(self.lab, self.job, self.result)


def _start(race: Race, gate: int) -> tuple[_Racer, list[_Racer]]:
    job, env = race.job, {**race.env, **race.job.settings}
    tool = race.lab.programs / ("bench_baseline" if race.program == BASELINE else "bench_party")
    to, key_size, count = (
        f"{race.address}:{_PORT + race.number}",
        str(job.key_size),
        len(job.inputs),
    )
    receive: Command = [tool, "recv", to, key_size, str(1 if race.merger else count), race.result]
    receiver, others = _Racer(race.receiving_host, receive, env, gate), []
    if race.merger:
        host, address = race.merger
        others.append(_Racer(host, [tool, "merge", address, key_size, str(count), to], env, gate))
        to = address
    for host, path in zip(race.sending_hosts, job.inputs, strict=False):
        via = {"ASK_VIA": race.vias[host]} if race.vias else {}
        others.append(_Racer(host, [tool, "send", to, key_size, path], env | via, gate))
    return receiver, others


def run_racers(race: Race) -> Times:
    gate, opener = os.pipe()
    with ExitStack() as stack:
        stack.callback(os.close, gate)
        with os.fdopen(opener, "wb"):
            receiver, senders = _start(race, gate)
            watchdog = Timer(_TIME_LIMIT_SECONDS, receiver.process.kill)
            stack.callback(watchdog.cancel)
            watchdog.start()
            for racer in (receiver, *senders):
                racer.read_line()
            cpu_before, began = _machine_cpu_seconds(), time.monotonic()
        ended, receiver_cpu = map(float, receiver.read_line())
        machine_cpu = _machine_cpu_seconds() - cpu_before
        receiver.wait()
        said = [word.decode().split("=") for sender in senders for word in sender.wait()]
    used = {word[0] for word in said if len(word) == 1}
    if race.program != BASELINE and used != {race.program} and not race.may_go_round:
        raise BenchError(f"the senders used {', '.join(used)}, and not only {race.program}")
    facts = {word[0]: float(word[1]) for word in said if len(word) > 1}
    return Times(ended - began, receiver_cpu, machine_cpu, facts)


class Track:
    """A rack with the middle that one program needs. Its switch runs only during a race, since one
    that polls would take a core from the others."""

    def __init__(self, lab: Lab, network: Network, program: str, middle: racks.Middle) -> None:
        self._lab = lab
        self._program = program
        folder = Path(tempfile.mkdtemp(dir=lab.scratch))
        self._rack = racks.Rack(network, folder, middle, SENDERS, Quality(gro=True))
        self._parties = Parties(self._rack, lab.programs / "ask", keyed=False)
        self._rates: dict[Host, str | None] = {}

    def race(self, job: Job) -> Result:
        program = self._program
        self._shape(self._rack.receiver, job.receiver_rate)
        for host in self._rack.senders:
            self._shape(host, job.sender_rate)
        env = self._parties.env | ({} if job.combine else {"ASK_COMBINE": "0"})
        with ExitStack() as stack:
            if program in ("none", "softswitch"):
                env["ASK_BACKEND"] = program
            if program not in ("none", BASELINE):
                switch, env["ASK_SWITCH"] = self._parties.start_switch(program)
                stack.callback(switch.process.wait)
                stack.callback(switch.process.terminate)
            return self._run(job, env)

    def _shape(self, host: Host, rate: str | None) -> None:
        if self._rates.get(host) != rate:
            self._rack.port_of(host).cable.set_rate(rate)
            self._rates[host] = rate

    def _run(self, job: Job, env: Mapping[str, str]) -> Result:
        rack = self._rack
        link = rack.port_of(rack.receiver).cable
        bytes_before = link.carried_bytes()
        receiver = rack.receiver
        race = Race(self._lab, self._program, job, env, receiver, receiver.address, rack.senders)
        times = run_racers(race)
        race.check()
        bytes_in, bytes_out = (
            after - before for before, after in zip(bytes_before, link.carried_bytes(), strict=True)
        )
        return Result(times.seconds, bytes_in, bytes_out, times.receiver_cpu, times.machine_cpu)


@contextmanager
def open_tracks(lab: Lab, *names: str) -> Iterator[dict[str, Track]]:
    """For those that can run here."""
    if reason := racks.why_unavailable():
        raise BenchError(f"there can be no rack: {reason}")
    with ExitStack() as stack:
        tracks = {}
        for name in names:
            program, make_middle = _SETUPS[name]
            middle = make_middle()
            if reason := middle.why_unavailable():
                say(f"leaving {name} out: {reason}")
            else:
                tracks[name] = Track(lab, stack.enter_context(Network()), program, middle)
        yield tracks


def rounds(lab: Lab, name: str, tracks: Mapping[str, Track], job: Job) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {program: [] for program in tracks}
    for repeat in range(lab.repeats):
        say(f"{name}, run {repeat + 1} of {lab.repeats}")
        for program, track in tracks.items():
            results[program].append(track.race(job))
    return results
