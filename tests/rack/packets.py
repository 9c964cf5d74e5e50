"""Ethernet frames made and taken apart by hand, and a tap on a host's interface."""

import socket
import struct

from harness import PATIENCE

IPV4, ARP, VLAN, IPV6 = 0x0800, 0x0806, 0x8100, 0x86DD
TCP, UDP = 6, 17
BROADCAST = "ff:ff:ff:ff:ff:ff"
ETH_P_ALL, SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 3, 263, 8, 23
TP_STATUS_VLAN_VALID = 1 << 4


def checksum(data: bytes) -> int:
    """The Internet checksum, which is 0 over data that has its own in it."""
    data += bytes(len(data) % 2)
    return 0xFFFF - (int.from_bytes(data, "big") % 0xFFFF or 0xFFFF)


def ethernet(source: str, target: str, kind: int, body: bytes) -> bytes:
    return bytes.fromhex((target + source).replace(":", "")) + struct.pack(">H", kind) + body


def ipv4(source, target, protocol, body, *, options=b"", fragment=0) -> bytes:
    size = 20 + len(options)
    start = struct.pack(
        ">BBHHHBB", 0x40 | size // 4, 0, size + len(body), 7, fragment, 64, protocol
    )
    end = socket.inet_aton(source) + socket.inet_aton(target) + options
    return start + struct.pack(">H", checksum(start + end)) + end + body


def udp(source: str, target: str, data: bytes, port: int = 7000) -> bytes:
    header = struct.pack(">HHH", 7001, port, 8 + len(data))
    pseudo = socket.inet_aton(source) + socket.inet_aton(target) + bytes([0, UDP]) + header[4:]
    return header + struct.pack(">H", checksum(pseudo + header + data) or 0xFFFF) + data


def checked_payload(packet: bytes) -> bytes:
    """Of a UDP datagram in an Ethernet frame, whose lengths and checksums must be right."""
    (size,) = struct.unpack_from(">H", packet, 16)
    header, datagram = packet[14:34], packet[34 : 14 + size]
    assert checksum(header) == 0
    assert size == 20 + len(datagram)
    assert datagram[4:6] == struct.pack(">H", len(datagram))
    assert datagram[6:8] != bytes(2), "a UDP checksum of 0 says that there is none"
    assert checksum(header[12:] + bytes([0, UDP]) + datagram[4:6] + datagram) == 0
    return datagram[8:]


def open_tap(host) -> socket.socket:
    with host.entered():
        tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        tap.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        tap.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        tap.bind(("eth0", ETH_P_ALL))
    tap.settimeout(PATIENCE)
    return tap


def receive(tap: socket.socket) -> bytes:
    """The next frame, with the VLAN tag that the kernel took out put back."""
    packet, [(_, _, details)], _, _ = tap.recvmsg(65536, 64)
    status, tag, kind = struct.unpack("=I12xHH", details)
    if status & TP_STATUS_VLAN_VALID:
        return packet[:12] + struct.pack(">HH", kind, tag) + packet[12:]
    return packet
