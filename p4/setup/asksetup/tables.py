"""What the tables of common/station.p4 hold on every target."""

from collections.abc import Mapping
from dataclasses import dataclass

from .description import Description

FLOOD_GROUP = 1
REPLICAS = 8
# Each group's replication ids. Each id makes a copy for every port: see groups/replicas.p4.
MULTICAST_GROUPS = {
    FLOOD_GROUP: range(1),
    **{REPLICAS + last: range(last + 1) for last in range(REPLICAS)},
}


@dataclass(frozen=True)
class Table:
    """An exact match on one field. Every entry has the same action."""

    name: str
    action: str
    entries: dict[int, dict[str, int]]  # The action's parameters for each key, in order.


def stations(rack: Description, numbers: Mapping[str, int]) -> dict[int, dict[str, int]]:
    """`numbers` has the program's number for each port's name."""
    return {mac: {"port": numbers[port.name]} for port in rack.ports for mac in port.hosts}


def shared_tables(rack: Description, numbers: Mapping[str, int], pipes: int) -> list[Table]:
    return [
        Table("stations", "to_port", stations(rack, numbers)),
        Table("own_address", "to_switch", {rack.address: {"pipes": pipes}}),
        Table("own_arp", "answer_arp", {rack.address: {"mac": rack.mac}}),
    ]
