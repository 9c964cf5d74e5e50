"""Makes captures in a namespace, writes them by hand, and reads them with tshark."""

import os
import socket
import struct
import subprocess
import time
from contextlib import contextmanager

from harness import PATIENCE

ETHERNET = 1
LAST_PACKET = b"\xff" * 6 + bytes(6) + b"\x88\xb5" + b"the capture ends here".ljust(46)


def send_frames(host, interface, frames):
    with host.entered(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as line:
        for frame in frames:
            line.sendto(frame, (interface, 0))


@contextmanager
def capturing(host, interface, path, *options):
    command = ["dumpcap", "-q", "-B", "32", "-i", interface, *options, "-w", "-"]
    with path.open("wb") as file:
        dumpcap = host.start(command, stdout=file, stderr=subprocess.PIPE)
    assert any(line.startswith(b"File:") for line in dumpcap.stderr), "dumpcap did not start"
    yield
    # dumpcap would leave behind what the kernel has yet to hand over.
    send_frames(host, "lo" if interface == "any" else interface, [LAST_PACKET])
    deadline = time.monotonic() + PATIENCE
    while LAST_PACKET[14:] not in path.read_bytes():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    dumpcap.terminate()
    assert b"/0 (pcap:0/" in dumpcap.communicate(timeout=PATIENCE)[1], "dumpcap dropped packets"


def write_pcap(path, packets, link_type=ETHERNET):
    """Each packet is its second, the bytes captured, and its size on the wire."""
    records = (struct.pack("<4I", at, 0, len(data), size) + data for at, data, size in packets)
    header = struct.pack("<I2H4I", 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, link_type)
    path.write_bytes(header + b"".join(records))
    return path


def udp_packet(payload, port, tags=b""):
    addresses = socket.inet_aton("192.0.2.101") + socket.inet_aton("192.0.2.102")
    ip = struct.pack(">2B3H2BH", 0x45, 0, 28 + len(payload), 0, 0, 64, 17, 0) + addresses
    udp = struct.pack(">4H", 61000, port, 8 + len(payload), 0)
    return bytes.fromhex("020000000066 020000000065") + tags + b"\x08\x00" + ip + udp + payload


def tshark(path, *options):
    not_as_root = [] if os.geteuid() else ["unshare", "--map-user=1", "--map-group=1"]
    command = [*not_as_root, "tshark", "-n", "-r", path, *options]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr
    assert b"Lua" not in done.stderr, done.stderr
    return done.stdout.decode()


def columns(path, names, *options):
    """For each packet, the occurrences of each field."""
    printed = tshark(path, "-Tfields", *(f"-e{name}" for name in names), *options)
    return [
        [cell.split(",") if cell else [] for cell in line.split("\t")]
        for line in printed.splitlines()
    ]
