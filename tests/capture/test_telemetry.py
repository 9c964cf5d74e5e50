"""examples/telemetry.c must count what tshark counts."""

import os
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from askrack.bridge import Bridge
from captures import capturing, columns, send_frames, udp_packet, write_pcap
from harness import environment, finish

ADDRESS = "127.0.0.1:7000"  # In a namespace of our own.
ALL = 10**6
VLAN, OUTER_VLAN = bytes.fromhex("8100 0005"), bytes.fromhex("88a8 0006")
PACKET = udp_packet(b"hello", 9)


def start(host, schedule, probes, top=ALL):
    """Returns the collector, and then the probes. Each of those is a mode and a source."""
    commands = [("collect", len(probes), top), *probes]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment()}
    return [
        host.start([os.environ["TELEMETRY"], *map(str, [mode, ADDRESS, *schedule, *rest])], **pipes)
        for mode, *rest in commands
    ]


def talkers(processes):
    """The collector's lines, as the interval and the flow, and then the bytes."""
    ends = [finish(process) for process in processes]
    assert [end.returncode for end in ends] == [0] * len(ends), [end.stderr for end in ends]
    lines = [line.split("\t") for line in ends[0].stdout.decode().splitlines()]
    listed = [((int(interval), *flow), int(size)) for interval, size, *flow in lines]
    assert listed == sorted(listed, key=lambda line: (line[0][0], -line[1]))
    assert len(dict(listed)) == len(listed)
    return listed


def by_tshark(paths, first, seconds, intervals):
    names = "frame.time_epoch ip.len ip.proto ip.src ip.dst ipv6.plen ipv6.src ipv6.dst ipv6.nxt"
    names += " ipv6.dstopts.nxt ipv6.hopopts.nxt ipv6.fraghdr.nxt"
    names = [*names.split(), "tcp.srcport", "tcp.dstport", "udp.srcport", "udp.dstport"]
    options = [
        "-Y",
        "ip.len || ipv6.plen",
        "-Eoccurrence=f",
        "-oip.defragment:0",
        "-oipv6.defragment:0",
    ]
    # Or the fields of a packet that an error quotes would mix with its own.
    options += ["--disable-protocol", "icmp", "--disable-protocol", "icmpv6"]
    totals = Counter()
    for packet in (packet for path in paths for packet in columns(path, names, *options)):
        got = {name: cell[0] for name, cell in zip(names, packet, strict=True) if cell}
        ip = "ip" if "ip.len" in got else "ipv6"
        size = int(got["ip.len"]) if ip == "ip" else 40 + int(got["ipv6.plen"])
        protocol = got.get("ip.proto") or [got[name] for name in got if name.endswith(".nxt")][-1]
        transport = {"6": "tcp", "17": "udp"}.get(protocol)
        ends = [
            (got[f"{ip}.{end}"], got.get(f"{transport}.{end}port", "0")) for end in ("src", "dst")
        ]
        interval = (int(got["frame.time_epoch"].split(".")[0]) - first) // seconds
        if interval in range(intervals):
            totals[(first + interval * seconds, protocol, *ends[0], *ends[1])] += size
    return dict(totals)


def talk(source, target, address):
    """TCP, UDP in one piece and in fragments, and the ICMP that a closed port answers with."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with ExitStack() as sockets:
        with target.entered():
            server = sockets.enter_context(socket.create_server((address, 0), family=family))
        with source.entered():
            stream = sockets.enter_context(socket.create_connection(server.getsockname()[:2]))
            datagrams = sockets.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        stream.sendall(bytes(9_000))
        sockets.enter_context(server.accept()[0]).recv(9_000, socket.MSG_WAITALL)
        if family == socket.AF_INET6:
            datagrams.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, b"\0\0\1\4\0\0\0\0")
        else:
            datagrams.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1\1\1\0")
        for port, size in enumerate([0, 1, 700, 5_000, *range(40)], 20_000):
            datagrams.sendto(bytes(size), (address, port))


def test_totals_equal_tsharks_in_the_rack(new_rack, tmp_path):
    rack = new_rack(Bridge(), senders=2)
    sources, target = rack.senders, rack.receiver
    for number, host in enumerate([target, *sources], 1):
        host.ip(f"address add 2001:db8::{number}/64 dev eth0 nodad")
    taps = [rack.port_of(host).interface for host in sources]
    files = [tmp_path / name for name in ("a.pcapng", "b.pcap", "cooked.pcap", "cooked2.pcapng")]
    with ExitStack() as captures:
        captures.enter_context(capturing(rack.box, taps[0], files[0]))
        captures.enter_context(capturing(rack.box, taps[1], files[1], "-P", "-s", "128"))
        captures.enter_context(capturing(sources[0], "any", files[2], "-P", "-y", "LINUX_SLL"))
        captures.enter_context(capturing(sources[1], "any", files[3], "-y", "LINUX_SLL2"))
        first = int(time.time()) + 2
        live = start(rack.box, (first, 1, 2), [("live", tap) for tap in taps])
        for second in first, first + 1:
            time.sleep(max(second + 0.05 - time.time(), 0))
            for source in sources:
                tagged = [udp_packet(b"x", 1, VLAN), udp_packet(b"xy", 2, OUTER_VLAN + VLAN)]
                send_frames(source, "eth0", tagged)
                talk(source, target, target.address)
                talk(source, target, "2001:db8::1")
        seen_live = dict(talkers(live))

    # Each capture reads the clock by itself, so they may differ on a packet at an interval's edge.
    def flows(totals):
        return sum((Counter({key[1:]: size}) for key, size in totals.items()), Counter())

    assert flows(seen_live) == flows(by_tshark(files[:2], first, 1, 2))
    assert {key[0] for key in seen_live} == {first, first + 1}

    schedule, probes = (first - 1, 1, 5), [("file", path) for path in files]
    expected = by_tshark(files, *schedule)
    listed = talkers(start(rack.box, schedule, probes))
    assert dict(listed) == expected
    kinds = {(protocol, ":" in source, port == "0") for _, protocol, source, _, _, port in expected}
    ported = {(protocol, is_v6, False) for protocol in ("6", "17") for is_v6 in (False, True)}
    fragments_and_icmp = {("17", False), ("17", True), ("1", False), ("58", True)}
    assert kinds == ported | {(*kind, True) for kind in fragments_and_icmp}
    assert {"1", "2"} <= {key[-1] for key in expected}, "no tagged packet was counted"

    top = talkers(start(rack.box, (first, 1, 1), probes, top=3))
    assert top == [line for line in listed if line[0][0] == first][:3]


def at(second, data=PACKET):
    return second, data, len(data)


def test_runts_and_packets_outside_the_schedule_are_left_out(host):
    batch = bytearray(PACKET.ljust(14 + 70_000))
    batch[16:18], batch[23] = bytes(2), socket.IPPROTO_TCP
    runts = [at(11, PACKET[:size]) for size in range(38)]
    path = write_pcap(Path("in"), [at(9), at(10), *runts, at(14), at(15, batch), at(16)])
    processes = start(host, (10, 2, 3), [("file", path)])
    ends = "192.0.2.101", "61000", "192.0.2.102", "9"
    assert processes[1].stderr.readline() == b"telemetry: in: 2 packets lie in no interval\n"
    assert talkers(processes) == [
        ((10, "17", *ends), 33),
        ((14, "6", *ends), 70_000),
        ((14, "17", *ends), 33),
    ]


def cut(path):
    path.write_bytes(write_pcap(path, [at(10)] * 2).read_bytes()[:-5])


FAULTS = {
    "truncated dump file": cut,
    "link type is 802.11": lambda path: write_pcap(path, [at(10)], link_type=105),
    "cut off at 36 bytes": lambda path: write_pcap(path, [(10, PACKET[:36], len(PACKET))]),
    "unknown file format": lambda path: path.write_text("this is not a capture at all"),
    "No such file": lambda _: None,
}


def assert_all_fail(processes, cause):
    ends = [finish(process) for process in processes]
    assert ends[0].stdout == b""
    for end in ends:
        assert (end.returncode, cause.encode() in end.stderr) == (1, True), end.stderr


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_fails_the_collector_with_its_cause(host, cause):
    FAULTS[cause](Path("bad"))
    assert_all_fail(start(host, (10, 1, 1), [("file", "bad")]), cause)


def test_a_packet_for_an_interval_that_has_closed_is_an_error(host):
    path = write_pcap(Path("in"), [at(11), at(10)])
    assert_all_fail(start(host, (10, 1, 2), [("file", path)]), "out of order")


@pytest.mark.parametrize(("interface", "cause"), [("no0", "No such device"), ("lo", "later start")])
def test_a_live_probe_that_cannot_see_it_all_says_so(host, interface, cause):
    assert_all_fail(start(host, (10, 1, 1), [("live", interface)]), cause)
