"""A rack in which some links are far, narrow or lossy, and jobs that cross them with a key."""

import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from askrack import rack as racks
from askrack.cable import Cable, Quality
from askrack.namespaces import Host, Network
from askrack.parties import Parties
from askrack.xdp import Xdp

from .lab import Lab
from .process import BenchError
from .race import BASELINE, Job, Race, Times, run_racers

_MERGER_PORT = 7200


@dataclass(frozen=True)
class Link:
    rate: str | None = "200mbit"
    round_trip_ms: float = 0
    loss_percent: float = 0
    queue_bytes: int | None = None

    def __str__(self) -> str:
        return f"{self.round_trip_ms:g} ms, {self.loss_percent:g}%"


@dataclass(frozen=True)
class Program:
    """What runs a job, and what runs for it on the gateway or on each sender's host."""

    name: str
    used: str  # BASELINE, or the backend that the senders must report.
    switch: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    has_leaves: bool = False
    may_go_round: bool = False


TCP = Program("TCP", BASELINE)
TCP_MERGER = Program("TCP with a merger", BASELINE, switch=BASELINE)
NO_SWITCH = Program("no switch", "none")
SWITCH = Program("`ask switch`", "softswitch", "softswitch")
LEAVES = Program("leaves", "softswitch", has_leaves=True)
ROWS = Program("`softswitch` named", "softswitch", "softswitch", {"ASK_BACKEND": "softswitch"})
XDP = Program("`xdp` named", "xdp", "xdp", {"ASK_BACKEND": "xdp"})


@dataclass(frozen=True)
class Crossing:
    times: Times
    bytes: int  # On the far links, both ways.


class Site:
    """Either the senders' links or the receiver's are the far ones. The others are unshaped."""

    def __init__(self, lab: Lab, rack: racks.Rack, link: Link, *, senders_are_far: bool) -> None:
        self.lab, self.rack = lab, rack
        self._parties = Parties(rack, lab.programs / "ask")
        far = rack.senders if senders_are_far else [rack.receiver]
        self.cables: list[Cable] = [rack.port_of(host).cable for host in far]
        for cable in self.cables:
            if link.rate:
                cable.set_rate(link.rate, link.queue_bytes)
            if link.round_trip_ms:
                cable.add_delay(link.round_trip_ms, Path(tempfile.mkdtemp(dir=rack.folder)))
            cable.set_faults(link.loss_percent, 0, spares_tcp=False)
        for host in (*rack.senders, rack.receiver, rack.box):
            _use_cubic(host, "bridge0" if host is rack.box else "eth0")
        for host in (*rack.senders, rack.box):
            _meet(host, rack.receiver)
            _meet(host, rack.box)

    def _start_switch(self, stack: ExitStack, host: Host, *options: str) -> str:
        address = f"{host.address}:0"
        switch = self._parties.start("switch", host, "switch", "--listen", address, *options)
        stack.callback(switch.process.wait)
        stack.callback(switch.process.kill)
        return switch.await_log("listening on ").split()[-1]

    @contextmanager
    def prepared(self, program: Program, job: Job, lab: Lab | None = None) -> Iterator[Race]:
        rack, lab = self.rack, lab or self.lab
        env = {**self._parties.env, **program.settings, "ASK_COMBINE": str(int(job.combine))}
        hosts = [rack.senders[rank % len(rack.senders)] for rank in range(len(job.inputs))]
        race = Race(lab, program.used, job, env, rack.receiver, rack.receiver.address, hosts)
        race.may_go_round = program.may_go_round
        with ExitStack() as stack:
            if program.switch == BASELINE:
                race.merger = rack.box, f"{rack.box.address}:{_MERGER_PORT}"
            elif program.switch:
                on_path = rack.middle.switch_options() if program.switch == "xdp" else []
                options = ["--backend", program.switch, *on_path]
                env["ASK_SWITCH"] = self._start_switch(stack, rack.box, *options)
            if program.has_leaves:
                race.vias = {host: self._start_switch(stack, host) for host in rack.senders}
            yield race

    def run(self, program: Program, job: Job, lab: Lab | None = None) -> Crossing:
        with self.prepared(program, job, lab) as race:
            before = self._bytes_so_far()
            times = run_racers(race)
            race.check()
            return Crossing(times, self._bytes_so_far() - before)

    def _bytes_so_far(self) -> int:
        return sum(sum(cable.carried_bytes()) for cable in self.cables)


def _use_cubic(host: Host, interface: str) -> None:
    """As on most Linux hosts. Under BBR, libask's streams would not feel the loss that its peer
    does."""
    subnet = host.address.rpartition(".")[0]
    host.ip(f"route replace {subnet}.0/24 dev {interface} congctl cubic")


def _meet(host: Host, other: Host) -> None:
    """So that the first program does not pay for ARP."""
    with host.entered(), suppress(ConnectionRefusedError):
        socket.create_connection((other.address, 9), timeout=20).close()


@contextmanager
def open_site(
    lab: Lab, link: Link, *, senders_are_far: bool, hosts: int = 1, offloads: bool = False
) -> Iterator[Site]:
    middle = Xdp()
    if reason := racks.why_unavailable() or middle.why_unavailable():
        raise BenchError(f"there can be no rack with XDP: {reason}")
    with Network() as network:
        folder = Path(tempfile.mkdtemp(dir=lab.scratch))
        rack = racks.Rack(network, folder, middle, hosts, Quality(gro=True, offloads=offloads))
        yield Site(lab, rack, link, senders_are_far=senders_are_far)


def take_turns(site: Site, runs: Sequence[tuple[Program, Job]]) -> list[list[Crossing]]:
    """For each program, its runs."""
    turns = [[site.run(*run) for run in runs] for _ in range(site.lab.repeats)]
    return [list(results) for results in zip(*turns, strict=True)]
