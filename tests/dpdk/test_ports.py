"""Each kind of port carries a job, and is left as it was found."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import packets
import pytest
import wire
from askrack import text
from askrack.dpdk import (
    KERNEL_SIDE,
    STACK,
    Dpdk,
    DpdkOnReceiver,
    af_packet,
    eal_arguments,
)
from askrack.parties import Parties
from harness import PATIENCE, ask, assert_refused, draw_text, output
from middles import ManyQueues, MemifToReceiver, Named
from rack_jobs import CELLS, WORDS, assert_exact, start_words

TEXT = draw_text(seed=2, count=100_000).split()


class AfXdp(Dpdk):
    def switch_options(self):
        ports = [f"net_af_xdp_{name},iface={name}" for name in self.interfaces[1:]]
        return ["--device", eal_arguments(af_packet(KERNEL_SIDE), *ports)]


def start_switch(rack):
    parties = Parties(rack, os.environ["ASK_COMMAND"])
    return parties, *parties.start_switch("dpdk")


def run_words(parties, switch):
    assert_exact(parties, start_words(parties, switch, TEXT), Counter(TEXT))


def links(host):
    return json.loads(host.ip("-json -details link show"))


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_named_interfaces_idle_cheaply_and_are_left_alone_by_a_kill(new_rack):
    rack = new_rack(Named(), senders=2)
    parties, switch, address = start_switch(rack)
    run_words(parties, address)
    used = cpu_seconds(switch.process)
    time.sleep(1)
    assert cpu_seconds(switch.process) - used < 0.25
    assert switch.log() == f"listening on {address}\n"
    assert sum(link["promiscuity"] for link in links(rack.box)) == len(rack.middle.interfaces)
    switch.process.kill()
    switch.process.wait()
    assert not any(link["promiscuity"] for link in links(rack.box))


@pytest.mark.parametrize("kind", [Dpdk, Named, ManyQueues])
def test_nothing_from_another_interface_is_bridged_at_the_start(new_rack, kind):
    rack = new_rack(kind(), senders=1)
    rack.box.ip("link add private type veth peer other")
    for name in ("private", "other"):
        rack.box.ip(f"link set {name} up")
    experimental = 0x88B5
    with rack.box.entered():
        private = rack.network.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        private.bind(("private", 0))
    with rack.receiver.entered():
        tap = rack.network.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0))
        tap.bind(("eth0", experimental))
    secret = packets.ethernet("02:00:00:00:01:01", packets.BROADCAST, experimental, bytes(46))
    with ThreadPoolExecutor() as threads:
        starting = threads.submit(start_switch, rack)
        while not starting.done():
            private.send(secret)
            time.sleep(0.0002)
    parties, _, address = starting.result()
    run_words(parties, address)
    with pytest.raises(BlockingIOError):
        tap.recv(len(secret), socket.MSG_DONTWAIT)


def test_before_the_receivers_own_stack(new_rack):
    parties, _, address = start_switch(new_rack(DpdkOnReceiver(), senders=2))
    run_words(parties, address)


def test_jumbo_frames(new_rack):
    rack = new_rack(Named(), senders=1)
    for host in (rack.network.hub, rack.box, rack.receiver, *rack.senders):
        for link in links(host)[1:]:
            host.ip(f"link set {link['ifname']} mtu 9000")
    parties, _, address = start_switch(rack)
    run_words(parties, address)
    [counters] = json.loads(rack.senders[0].ip("-json -stats link show eth0"))
    assert counters["stats64"]["tx"]["bytes"] > 1514 * counters["stats64"]["tx"]["packets"]


def test_checksums_left_to_a_card_are_finished_and_batches_are_named(new_rack):
    rack = new_rack(Named(), senders=1)
    rack.box.run("ethtool", "-K", STACK, "tx", "on", "tx-udp-segmentation", "on")
    parties, switch, address = start_switch(rack)
    with rack.box.entered(), wire.datagram_socket(f"{rack.receiver.address}:9") as batches:
        # The first only settles ARP.
        batches.send(b"")
        batches.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
        batches.send(bytes(8000))
    run_words(parties, address)
    switch.await_log(f"{KERNEL_SIDE} drops packets beyond its MTU")


@pytest.fixture
def af_xdp_rack(new_rack, monkeypatch):
    # libxdp's dispatcher would be pinned where all of the machine's namespaces see it.
    monkeypatch.setenv("LIBXDP_SKIP_DISPATCHER", "1")
    rack = new_rack(AfXdp(), senders=1)
    with rack.box.entered():
        try:
            socket.socket(44, socket.SOCK_RAW).close()  # AF_XDP
        except OSError as error:
            pytest.skip(f"this kernel has no AF_XDP: {error}")
    return rack


def test_af_xdp_names_the_queues_that_it_does_not_hear(af_xdp_rack):
    af_xdp_rack.box.ip("link add wide numrxqueues 2 type veth peer other numtxqueues 2")
    af_xdp_rack.middle.interfaces[1:] = ["wide"]
    start_switch(af_xdp_rack)[1].await_log("net_af_xdp has 1 of the 2 queues of wide")


def test_af_xdp(af_xdp_rack):
    rack = af_xdp_rack
    for port in rack.ports:
        port.cable.allow_xdp_tx(rack.box)
    parties, switch, address = start_switch(rack)
    assert sum("xdp" in link for link in links(rack.box)) == len(rack.ports)
    run_words(parties, address)
    switch.process.send_signal(signal.SIGTERM)
    assert switch.process.wait(PATIENCE) == 0
    assert not any("xdp" in link for link in links(rack.box))


def test_memif(new_rack):
    rack = new_rack(MemifToReceiver(), senders=2)
    parties, _, address = start_switch(rack)
    device = eal_arguments(f"{rack.middle.memif},role=client", af_packet(KERNEL_SIDE))
    receiver = [*CELLS, "--backend", "dpdk", "--device", device]
    job = parties.start_job(address, text.deal(TEXT, 2, rack.folder), receiver, WORDS)
    assert_exact(parties, job, Counter(TEXT))
    assert rack.port_of(rack.receiver).cable.carried_bytes() == (0, 0)


@pytest.mark.parametrize(
    ("wrapper", "names", "cause"),
    [
        ([], ["port1", "abacus"], 'no interface "abacus"'),
        ([], ["port1", "port1"], "port1 is named twice"),
        (["setpriv", "--bounding-set=-net_raw"], ["port1", "port2"], "CAP_NET_RAW"),
    ],
)
def test_a_refusal_names_its_cause(new_rack, wrapper, names, cause):
    command = [os.environ["ASK_COMMAND"], "switch", "--backend", "dpdk", "--listen", "127.0.0.1:0"]
    command += [word for name in names for word in ("--interface", name)]
    box = new_rack(Dpdk(), senders=0).box
    process = box.start(wrapper + command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    streams = process.communicate(timeout=PATIENCE)
    assert_refused(subprocess.CompletedProcess(command, process.returncode, *streams), cause)


def test_info_says_how_to_get_the_module(tmp_path):
    assert b"needs two ports to bridge" in output(ask("info")), "the module was loaded"
    libraries = Path(os.environ["ASK_COMMAND"]).parents[1] / "lib"
    for library in libraries.glob("libask.so*"):
        assert b"librte_" not in library.read_bytes()
        shutil.copy(library, tmp_path)
    alone = output(ask("info", env={"LD_LIBRARY_PATH": str(tmp_path)})).decode()
    assert f"not installed as {tmp_path}/libask_dpdk.so: install the package" in alone


def test_info_names_the_capability_that_interfaces_need(new_rack):
    box, info = new_rack(Dpdk(), senders=0).box, [os.environ["ASK_COMMAND"], "info"]
    assert "packet sockets      work\n" in box.run(*info)
    assert "--interface needs CAP_NET_RAW" in box.run("setpriv", "--bounding-set=-net_raw", *info)
