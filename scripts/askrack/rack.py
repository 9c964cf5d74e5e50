"""A controller's host, a receiver and senders, each cabled to a port of the box in the middle."""

import functools
import shutil
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

from . import namespaces, signals
from .cable import Cable, End, Quality
from .namespaces import SEARCH_PATH, SUBNETS, Host, Network

TOOLS = {"tc": "iproute2", "ethtool": "ethtool"}
DEVICE_ADDRESS = f"{SUBNETS[0]}.254"
DEVICE_MAC = "02:00:00:00:00:fe"
MOST_SENDERS = 64


@functools.cache
def why_unavailable() -> str | None:
    if reason := namespaces.why_unavailable():
        return reason
    for name, package in TOOLS.items():
        if not shutil.which(name, path=SEARCH_PATH):
            return f"{name} is missing: install {package}"
    try:
        with Network() as network:
            host = network.add_unplugged_host("trial")
            Cable(
                network.hub, "trial", (End(host, "eth0"), End(host, "eth1")), Quality("1gbit", 1, 1)
            )
    except OSError as error:
        return f"this kernel lacks what links are made of: {error}"
    return None


@dataclass(frozen=True)
class Port:
    number: int
    interface: str  # In the middle's namespace. The host's end is eth0.
    host: Host
    mac: str  # The host's.
    cable: Cable


class Middle(ABC):
    """What moves frames between the ports."""

    backend = "softswitch"  # The one that it is made for.

    def why_unavailable(self) -> str | None:
        return None

    @abstractmethod
    def start(self, rack: "Rack") -> None:
        """Returns once frames flow. What it starts in rack.box ends with the network."""

    def switch_options(self) -> list[str]:
        """What `ask switch` must be told of it."""
        return []

    def controller(self, rack: "Rack") -> Host:
        """Where `ask switch` runs."""
        return rack.controller


class Rack:
    def __init__(
        self,
        network: Network,
        folder: Path,
        middle: Middle,
        senders: int = 3,
        quality: Quality | None = None,
        receiver_rate: str | None = None,
    ) -> None:
        self.network = network
        self.folder = folder
        self.middle = middle
        self.box = network.add_unplugged_host("middle")
        self.ports: list[Port] = []
        quality = quality or Quality()
        last_mile = replace(quality, rate=receiver_rate or quality.rate)
        self.controller = self._add_host("controller", quality)
        self.receiver = self._add_host("receiver", last_mile)
        self.senders = [self._add_host(f"sender{rank}", quality) for rank in range(senders)]
        middle.start(self)

    def port_of(self, host: Host) -> Port:
        return next(port for port in self.ports if port.host is host)

    def set_faults(self, loss: float, duplicate: float) -> None:
        for port in self.ports:
            port.cable.set_faults(loss, duplicate)

    def _add_host(self, name: str, quality: Quality) -> Host:
        signals.check()
        number = len(self.ports) + 1
        interface, mac = f"port{number}", f"02:00:00:00:00:{number:02x}"
        host = self.network.add_unplugged_host(name)
        ends = End(host, "eth0"), End(self.box, interface)
        cable = Cable(self.network.hub, f"cable{number}", ends, quality)
        host.addresses.append(f"{SUBNETS[0]}.{number}")
        host.ip(f"link set eth0 address {mac}")
        host.ip(f"address add {host.address}/24 dev eth0")
        self.ports.append(Port(number, interface, host, mac, cable))
        return host
