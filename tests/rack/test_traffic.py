"""Other traffic crosses the middle as if there were no switch."""

import random
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import packets
import pytest
import wire
from harness import PATIENCE
from packets import IPV4, TCP, UDP

pytestmark = pytest.mark.usefixtures("switch")

# No host has these, so no kernel answers what the taps send.
HERE, THERE = "192.0.2.201", "192.0.2.202"


def ordinary_payloads():
    """Each with its name and its ethertype."""
    dice = random.Random(1)

    def in_udp(data):
        return packets.ipv4(HERE, THERE, UDP, packets.udp(HERE, THERE, data))

    for size in [*range(100), 1471, 1472]:
        yield f"UDP of {size} bytes", IPV4, in_udp(dice.randbytes(size))
    row = wire.row(wire.FIRST_SEQ, b"key!", 1)
    for kind in range(256):
        yield f"type {kind} without a token", IPV4, in_udp(wire.frame(kind, wire.Token(0), row))
    whole = in_udp(wire.frame(wire.ROWS, wire.Token(1), row))
    for size in range(len(whole)):
        yield f"a packet cut to {size} bytes", IPV4, whole[:size]
    datagram = whole[20:]
    yield "TCP", IPV4, packets.ipv4(HERE, THERE, TCP, datagram)
    yield "IP options", IPV4, packets.ipv4(HERE, THERE, UDP, datagram, options=b"\1\1\1\0")
    yield "a fragment", IPV4, packets.ipv4(HERE, THERE, UDP, datagram, fragment=185)
    yield "VLAN", packets.VLAN, struct.pack(">HH", 0x2007, IPV4) + whole
    yield "IPv6", packets.IPV6, struct.pack(">IHBB32x", 6 << 28, len(datagram), UDP, 64) + datagram
    yield "an unknown ethertype", 0x88B5, whole
    yield "padding", IPV4, in_udp(b"short") + bytes(13)


def test_ordinary_packets_arrive_byte_for_byte(rack):
    macs = rack.port_of(rack.senders[0]).mac, rack.port_of(rack.receiver).mac
    marker = packets.ethernet(*macs, 0x88B5, b"marker")
    with packets.open_tap(rack.senders[0]) as out, packets.open_tap(rack.receiver) as tap:
        for name, kind, payload in ordinary_payloads():
            packet = packets.ethernet(*macs, kind, payload)
            out.send(packet)
            assert packets.receive(tap) == packet, name
        out.send(marker)
        assert packets.receive(tap) == marker


def test_hosts_talk_tcp_and_fragmented_udp(rack):
    data = random.Random(2).randbytes(300_000)
    keep = rack.network.enter_context
    with rack.receiver.entered():
        server = keep(socket.create_server((rack.receiver.address, 7000)))
        inbox = keep(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        inbox.bind((rack.receiver.address, 7000))
    with rack.senders[0].entered():
        client = keep(wire.connect(f"{rack.receiver.address}:7000"))
        outbox = keep(wire.datagram_socket(f"{rack.receiver.address}:7000"))
    accepted = keep(server.accept()[0])
    for end in (accepted, inbox):
        end.settimeout(PATIENCE)
    with ThreadPoolExecutor() as threads:
        threads.submit(client.sendall, data)
        assert wire.read_exactly(accepted, len(data)) == data
    outbox.send(data[:9000])
    assert inbox.recv(65536) == data[:9000]
