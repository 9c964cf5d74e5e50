"""The xdp backend on a gateway, or on the receiver's own interface."""

import os
import re
from pathlib import Path

from .bridge import Bridge
from .gateway import Gateway
from .namespaces import Host
from .rack import Rack

OLDEST_KERNEL = (5, 18)
CAP_SYS_ADMIN = 21


def why_no_xdp() -> str | None:
    """Asks the kernel and not libask, so that a program that fails to load is no excuse."""
    status = Path("/proc/self/status").read_text()
    capabilities = int(re.findall(r"CapEff:\s*(\w+)", status)[0], 16)
    is_confined = Path("/proc/self/uid_map").read_text().split() != ["0", "0", str(2**32 - 1)]
    if is_confined or not capabilities >> CAP_SYS_ADMIN & 1:
        return "XDP needs root, outside any user namespace"
    if not Path("/proc/sys/kernel/unprivileged_bpf_disabled").exists():
        return "this kernel has no BPF"
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < OLDEST_KERNEL:
        return "XDP needs Linux {}.{} or later".format(*OLDEST_KERNEL)
    return None


class Xdp(Gateway):
    """The box is a bridge with an address of its own, and the program is on each of its ports."""

    backend = "xdp"

    def why_unavailable(self) -> str | None:
        return why_no_xdp()

    def start(self, rack: Rack) -> None:
        super().start(rack)
        self.interfaces = [port.interface for port in rack.ports]
        for port in rack.ports:
            port.cable.allow_xdp_tx(rack.box)

    def switch_options(self) -> list[str]:
        return [word for name in self.interfaces for word in ("--interface", name)]


class XdpOnReceiver(Bridge):
    backend = "xdp"

    def why_unavailable(self) -> str | None:
        return why_no_xdp()

    def start(self, rack: Rack) -> None:
        super().start(rack)
        rack.port_of(rack.receiver).cable.allow_xdp_tx(rack.receiver)

    def switch_options(self) -> list[str]:
        return ["--interface", "eth0"]

    def controller(self, rack: Rack) -> Host:
        return rack.receiver
