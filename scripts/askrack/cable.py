"""A link that behaves like a wire, and can be slow or faulty.

Each end is a veth pair into the network's hub, where nftables hands frames from one pair to the
other. Faults and shaping happen there, because a packet socket or XDP at either end would get
around that end's own filters and queues.
"""

import json
import os
import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .namespaces import Host, tool

# veth would pass batches whole and leave checksums unfinished, and trust those that arrive.
# It would also carry a VLAN tag beside the frame, where XDP cannot see it.
OFFLOADS = ("tx", "rx", "tso", "gso", "gro", "tx-udp-segmentation", "txvlan")
ODDS = 1_000_000
ETHERNET_HEADER = 14


@dataclass(frozen=True)
class Quality:
    """Of each direction. Loss and duplication are percentages of UDP datagrams."""

    rate: str | None = None  # As tc spells it: 100mbit.
    loss: float = 0
    duplicate: float = 0
    gro: bool = False  # Whether the host merges what has arrived, as with a real card.
    offloads: bool = False  # Leaves veth's on, so that it is no longer like a wire.


@dataclass(frozen=True)
class End:
    host: Host
    interface: str

    def carried_bytes(self) -> tuple[int, int]:
        """Received and sent, by the kernel's counters."""
        counters = json.loads(self.host.ip(f"-json -stats link show {self.interface}"))[0]
        return counters["stats64"]["rx"]["bytes"], counters["stats64"]["tx"]["bytes"]

    def polled(self, counter: str) -> int:
        """One of the counters that veth keeps while it has GRO or an XDP program."""
        listed = self.host.run("ethtool", "-S", self.interface)
        return sum(map(int, re.findall(rf"rx_queue_\d+_{counter}: (\d+)", listed)))


class Cable:
    def __init__(self, hub: Host, name: str, ends: tuple[End, End], quality: Quality) -> None:
        self._hub = hub
        self._name = name
        self._ends = ends
        # tbf cuts up a batch that is larger than its burst.
        self._burst = "72kb" if quality.offloads else "32kb"
        self._halves = (f"{name}a", f"{name}b")
        self._taps: tuple[str, ...] = ()
        for half, end in zip(self._halves, ends, strict=True):
            hub.ip(f"link add {half} type veth peer {end.interface} netns {end.host.namespace}")
            _bring_up(End(hub, half), quality)
            _bring_up(end, quality)
        if quality.rate:
            self.set_rate(quality.rate)
        if quality.gro:
            ends[0].host.run("ethtool", "-K", ends[0].interface, "gro", "on")
        self.set_faults(quality.loss, quality.duplicate)

    def set_rate(self, rate: str | None, queue_bytes: int | None = None) -> None:
        limit = f"limit {queue_bytes}" if queue_bytes else "latency 20ms"
        queue = f"tbf rate {rate} burst {self._burst} {limit}" if rate else "noqueue"
        for half in self._halves:
            self._hub.run("tc", "qdisc", "replace", "dev", half, "root", *queue.split())

    def add_delay(self, round_trip_ms: float, folder: Path) -> None:
        """Frames pass through vde's wirefilter, between two taps, since a kernel may lack netem.
        It ends the faults that were set."""
        near, far = self._add_taps()
        # vde_switch drops what wirefilter does not take in time, hence its queue and its priority.
        with self._hub.entered():
            Path("/proc/sys/net/unix/max_dgram_qlen").write_text("20000")
        plug = folder / "plug"
        for command, tap in (
            (["vde_switch", "--hub", "--tap", near, "--sock", str(plug)], near),
            (["wirefilter", "-v", f"{plug}:tap://{far}", "-d", f"{round_trip_ms / 2}"], far),
        ):
            # Each ends when its standard input does.
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = self._hub.start(
                [tool(command[0]), *command[1:]], stdin=subprocess.PIPE, **quiet
            )
            while "LOWER_UP" not in self._hub.ip(f"link show {tap}") or not (plug / "ctl").exists():
                if process.poll() is not None:
                    raise OSError(f"{command[0]} failed: install vde-switch and vde-wirefilter")
                time.sleep(0.01)
        self._pass_through(process)

    def add_exact_delay(self, round_trip_ms: float, program: Path) -> None:
        """The same through bench/tools/delay.c, for a delay of a millisecond or so."""
        near, far = self._add_taps()
        process = self._hub.start([str(program), near, far, f"{round_trip_ms / 2}"])
        while any("LOWER_UP" not in self._hub.ip(f"link show {tap}") for tap in self._taps):
            if process.poll() is not None:
                raise OSError(f"{program} failed")
        self._pass_through(process)

    def _add_taps(self) -> tuple[str, str]:
        self._taps = near, far = f"{self._name}c", f"{self._name}d"
        for tap in self._taps:
            self._hub.ip(f"tuntap add {tap} mode tap")
            self._hub.ip(f"link set {tap} txqueuelen 20000")
            bring_up_quietly(End(self._hub, tap))
        return near, far

    def _pass_through(self, process: "subprocess.Popen[bytes]") -> None:
        with suppress(PermissionError):
            os.sched_setscheduler(process.pid, os.SCHED_FIFO, os.sched_param(1))
        self.set_faults(0, 0)

    def allow_xdp_tx(self, host: Host) -> None:
        """veth drops what XDP sends unless its peer polls, which it does for GRO."""
        half = self._halves[[end.host for end in self._ends].index(host)]
        self._hub.ip(f"link set {half} gro_max_size 0")  # So that nothing is merged.
        self._hub.run("ethtool", "-K", half, "gro", "on")

    def carried_bytes(self) -> tuple[int, int]:
        """Received and sent by the first end. A veth that polls leaves the Ethernet header out
        of its counters, except for frames that XDP sent."""
        end, half = self._ends[0], End(self._hub, self._halves[0])
        received, sent = end.carried_bytes()
        received += ETHERNET_HEADER * end.polled("xdp_packets")
        sent += ETHERNET_HEADER * (half.polled("xdp_packets") - end.polled("xdp_tx"))
        return received, sent

    def shaped_bytes(self) -> tuple[int, int]:
        """The same by the queues of a link with a rate, which count each frame of a batch with
        its own headers."""
        queues = json.loads(self._hub.run("tc", "-json", "-stats", "qdisc", "show"))
        received, sent = (
            next(queue["bytes"] for queue in queues if queue["dev"] == half)
            for half in self._halves
        )
        return received, sent

    def set_faults(self, loss: float, duplicate: float, *, spares_tcp: bool = True) -> None:
        """Takes effect at once, and starts the counts afresh."""
        match = "meta l4proto udp" if spares_tcp else "meta protocol ip"
        chains = ""
        for source, target in zip(self._halves, self._taps or self._halves[::-1], strict=True):
            rules = _fault(match, loss, "drop") + _fault(match, duplicate, f"dup to {target}")
            chains += _chain(source, rules, target)
        for tap, half in zip(self._taps, self._halves, strict=False):
            chains += _chain(tap, "", half)
        table = f"table netdev {self._name}"
        self._hub.run("nft", f"add {table}; flush {table}; {table} {{ {chains} }}")


def _chain(source: str, rules: str, target: str) -> str:
    hook = f"type filter hook ingress device {source} priority 0;"
    return f"chain {source} {{ {hook} {rules} fwd to {target}; }}; "


def _fault(match: str, percent: float, action: str) -> str:
    """Host.matched() on the hub counts these as "drop" and "dup"."""
    if not percent:
        return ""
    match += f" numgen random mod {ODDS} >= {ODDS - round(percent * ODDS / 100)}"
    return f'{match} counter {action} comment "{action.split()[0]}";'


def _bring_up(end: End, quality: Quality) -> None:
    if not quality.offloads:
        settings = (word for name in OFFLOADS for word in (name, "off"))
        end.host.run("ethtool", "-K", end.interface, *settings)
    bring_up_quietly(end)


def bring_up_quietly(end: End) -> None:
    """Without a link-local address, IPv6 sends nothing unasked."""
    if Path("/proc/sys/net/ipv6").exists():
        end.host.ip(f"link set {end.interface} addrgenmode none")
    end.host.ip(f"link set {end.interface} up")
