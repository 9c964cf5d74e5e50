"""examples/telemetry.c must count what tshark counts."""

import itertools
import os
import re
import socket
import subprocess
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
from askrack.bridge import Bridge
from captures import capturing, columns, send_frames, udp_packet, write_pcap
from harness import PATIENCE, environment, finish

ADDRESS = "127.0.0.1:7000"  # In a namespace of our own.
ALL = 10**6
VLAN, OUTER_VLAN = bytes.fromhex("8100 0005"), bytes.fromhex("88a8 0006")
PACKET = udp_packet(b"hello", 9)


def start(host, mode, *arguments):
    command = [os.environ["TELEMETRY"], mode, ADDRESS, *map(str, arguments)]
    env = environment({"ASK_STATE_DIR": str(Path("state").absolute())})
    return host.start(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=env)


def run_on_files(host, paths, seconds, top=ALL):
    """Returns the collector, and then the probes."""
    collector = start(host, "collect", seconds, top, len(paths))
    return [collector, *(start(host, "file", path) for path in paths)]


def parse(line):
    """The window and the flow, the bytes, and whether the window is complete."""
    window, size, *flow, state = line.decode().split()
    return (int(window), *flow), int(size), state


def lines_of(processes):
    ends = [finish(process) for process in processes]
    assert [end.returncode for end in ends] == [0] * len(ends), [end.stderr for end in ends]
    return list(map(parse, ends[0].stdout.splitlines()))


def talkers(processes):
    lines = lines_of(processes)
    assert {state for *_, state in lines} == {"complete"}
    listed = [(key, size) for key, size, _ in lines]
    assert listed == sorted(listed, key=lambda line: (line[0][0], -line[1]))
    assert len(dict(listed)) == len(listed)
    return listed


def by_tshark(paths):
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
        totals[(int(got["frame.time_epoch"].split(".")[0]), protocol, *ends[0], *ends[1])] += size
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


def is_capturing(probe):
    """Whether the socket whose ring it has mapped is bound to all protocols."""
    folder = Path(f"/proc/{probe.pid}")
    rings = re.findall(r"socket:\[(\d+)\]", (folder / "maps").read_text())
    sockets = map(str.split, (folder / "net/packet").read_text().splitlines())
    return any(fields[3] == "0003" and fields[-1] in rings for fields in sockets)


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
        collector = start(rack.box, "collect", 1, ALL, len(taps))
        live = [start(rack.box, "live", tap) for tap in taps]
        end = time.monotonic() + PATIENCE
        while not all(map(is_capturing, live)):
            assert time.monotonic() < end
            time.sleep(0.01)
        for _ in range(2):
            for source in sources:
                tagged = [udp_packet(b"x", 1, VLAN), udp_packet(b"xy", 2, OUTER_VLAN + VLAN)]
                send_frames(source, "eth0", tagged)
                talk(source, target, target.address)
                talk(source, target, "2001:db8::1")
            time.sleep(1)
        for probe in live:
            probe.terminate()
        seen_live = lines_of([collector, *live])

    # Each capture reads the clock by itself, so they may differ on a packet at a window's edge.
    # The hosts also send packets of their own, before and after the live probes run.
    def flows(lines):
        ours = (Counter({key[1:]: size}) for key, size, *_ in lines if key[1] in ("6", "17"))
        return sum(ours, Counter())

    assert flows(seen_live) == flows(by_tshark(files[:2]).items())
    assert len({key[0] for key, *_ in seen_live}) > 1

    expected = by_tshark(files)
    listed = talkers(run_on_files(rack.box, files, 1))
    assert dict(listed) == expected
    kinds = {(protocol, ":" in source, port == "0") for _, protocol, source, _, _, port in expected}
    ported = {(protocol, is_v6, False) for protocol in ("6", "17") for is_v6 in (False, True)}
    fragments_and_icmp = {("17", False), ("17", True), ("1", False), ("58", True)}
    assert kinds == ported | {(*kind, True) for kind in fragments_and_icmp}
    assert {"1", "2"} <= {key[-1] for key in expected}, "no tagged packet was counted"

    windows = itertools.groupby(listed, lambda line: line[0][0])
    top = [line for _, lines in windows for line in list(lines)[:3]]
    assert talkers(run_on_files(rack.box, files, 1, top=3)) == top


def at(second, data=PACKET):
    return second, data, len(data)


def test_runts_are_left_out_and_a_file_may_be_in_any_order(host):
    batch = bytearray(PACKET.ljust(14 + 70_000))
    batch[16:18], batch[23] = bytes(2), socket.IPPROTO_TCP
    runts = [at(11, PACKET[:size]) for size in range(38)]
    path = write_pcap(Path("in"), [at(10), *runts, at(14), at(15, batch), at(11)])
    ends = "192.0.2.101", "61000", "192.0.2.102", "9"
    assert talkers(run_on_files(host, [path], 2)) == [
        ((10, "17", *ends), 66),
        ((14, "6", *ends), 70_000),
        ((14, "17", *ends), 33),
    ]


def test_probes_come_and_go_and_a_late_packet_gets_a_line_of_its_own(host):
    collector = start(host, "collect", 10, ALL)
    for seconds, expected in ([11, 12], (10, 66, "complete")), ([13], (10, 33, "late")):
        path = write_pcap(Path("in"), list(map(at, seconds)))
        assert finish(start(host, "file", path)).returncode == 0
        key, size, state = parse(collector.stdout.readline())
        assert (key[0], size, state) == expected
    collector.terminate()
    assert finish(collector).stdout == b""


def cut(path):
    path.write_bytes(write_pcap(path, [at(10)] * 2).read_bytes()[:-5])


FAULTS = {
    "truncated dump file": cut,
    "neither Ethernet": lambda path: write_pcap(path, [at(10)], link_type=105),
    "headers are cut off": lambda path: write_pcap(path, [(10, PACKET[:36], len(PACKET))]),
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
    assert_all_fail(run_on_files(host, ["bad"], 1), cause)


def test_a_collector_with_no_number_of_probes_outlives_a_bad_one(host):
    collector = start(host, "collect", 1, ALL)
    assert finish(start(host, "file", "missing")).returncode == 1
    assert b"No such file" in collector.stderr.readline()
    assert finish(start(host, "file", write_pcap(Path("in"), [at(10)]))).returncode == 0
    assert parse(collector.stdout.readline())[1] == 33
    collector.terminate()
    finish(collector)


def test_a_live_probe_names_an_interface_that_is_missing(host):
    assert_all_fail(
        [start(host, "collect", 1, ALL, 1), start(host, "live", "no0")], "No such device"
    )
