"""A bridge that runs `ask switch` itself, so that each host's own link is all that it crosses."""

from .bridge import Bridge
from .namespaces import Host
from .rack import DEVICE_ADDRESS, DEVICE_MAC, Rack


class Gateway(Bridge):
    def start(self, rack: Rack) -> None:
        super().start(rack)
        rack.box.addresses.append(DEVICE_ADDRESS)
        rack.box.ip(f"link set bridge0 address {DEVICE_MAC}")
        rack.box.ip(f"address add {DEVICE_ADDRESS}/24 dev bridge0")

    def controller(self, rack: Rack) -> Host:
        return rack.box
