"""A link that behaves like a wire, and can be slow or faulty.

Each end is a veth pair into the network's hub, where nftables hands frames from one pair to the
other. Faults and shaping happen there, because a packet socket or XDP at either end would get
around that end's own filters and queues.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from .namespaces import Host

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
        for half, end in zip(self._halves, ends, strict=True):
            hub.ip(f"link add {half} type veth peer {end.interface} netns {end.host.namespace}")
            _bring_up(End(hub, half), quality)
            _bring_up(end, quality)
        if quality.rate:
            self.set_rate(quality.rate)
        if quality.gro:
            ends[0].host.run("ethtool", "-K", ends[0].interface, "gro", "on")
        self.set_faults(quality.loss, quality.duplicate)

    def set_rate(self, rate: str | None) -> None:
        queue = f"tbf rate {rate} burst {self._burst} latency 20ms" if rate else "noqueue"
        for half in self._halves:
            self._hub.run("tc", "qdisc", "replace", "dev", half, "root", *queue.split())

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

    def set_faults(self, loss: float, duplicate: float) -> None:
        """Takes effect at once, and starts the counts afresh."""
        chains = ""
        for source, target in (self._halves, self._halves[::-1]):
            rules = _fault(loss, "drop") + _fault(duplicate, f"dup to {target}")
            hook = f"type filter hook ingress device {source} priority 0;"
            chains += f"chain {source} {{ {hook} {rules} fwd to {target}; }}; "
        table = f"table netdev {self._name}"
        self._hub.run("nft", f"add {table}; flush {table}; {table} {{ {chains} }}")


def _fault(percent: float, action: str) -> str:
    """Host.matched() on the hub counts these as "drop" and "dup"."""
    if not percent:
        return ""
    match = f"meta l4proto udp numgen random mod {ODDS} >= {ODDS - round(percent * ODDS / 100)}"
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
