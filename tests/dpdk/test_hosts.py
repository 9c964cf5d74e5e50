"""Senders and receivers whose frames go through DPDK, and not through the kernel's sockets."""

import os
from collections import Counter

import pytest
from askrack import text
from askrack.bridge import Bridge
from askrack.dpdk import KERNEL_SIDE, STACK, Dpdk, af_packet, eal_arguments, hand_over
from askrack.parties import Job, Parties
from harness import PATIENCE, ask, assert_refused, draw_text
from rack_jobs import CELLS, WORDS, assert_exact

BYPASS = ["--backend", "dpdk", "--device", eal_arguments(af_packet("eth0"), af_packet(KERNEL_SIDE))]
TEXT = draw_text(seed=1, count=200_000).split()


def kernel_datagrams(host):
    """All that UDP has sent, delivered or refused there, over IPv4 and IPv6."""
    lines = host.run("cat", "/proc/net/snmp", "/proc/net/snmp6").splitlines()
    _, counts = (line.split()[1:] for line in lines if line.startswith("Udp:"))
    counts += [line.split()[1] for line in lines if line.startswith("Udp6")]
    return sum(map(int, counts))


def new_parties(new_rack, middle, bypassing=True):
    rack = new_rack(middle, senders=2)
    for host in (rack.receiver, *rack.senders) if bypassing else ():
        hand_over(rack, host)
    return Parties(rack, os.environ["ASK_COMMAND"])


def start_job(parties, switch, options):
    parts = text.deal(TEXT, 2, parties.rack.folder)
    return parties.start_job(switch, parts, recv=CELLS + options, send=WORDS + options)


def test_the_kernel_sees_no_datagram_even_with_loss(new_rack):
    parties = new_parties(new_rack, Dpdk())
    rack = parties.rack
    rack.set_faults(loss=3, duplicate=3)
    job = start_job(parties, parties.start_switch("dpdk")[1], BYPASS)
    assert_exact(parties, job, Counter(TEXT))
    assert [kernel_datagrams(host) for host in (rack.receiver, *rack.senders)] == [0, 0, 0]


def test_without_a_port_they_use_sockets(new_rack):
    parties = new_parties(new_rack, Dpdk(), bypassing=False)
    job = start_job(parties, parties.start_switch("dpdk")[1], ["--backend", "dpdk"])
    assert_exact(parties, job, Counter(TEXT))
    assert all(kernel_datagrams(host) for host in (parties.rack.receiver, *parties.rack.senders))


def test_a_hop_is_found_through_the_socket(new_rack):
    """With its backend named, a sender has no connection to it, from which to learn the way."""
    parties = new_parties(new_rack, Bridge(), bypassing=False)
    rack, switch = parties.rack, parties.start_switch("softswitch")[1]
    for host in rack.senders:
        hand_over(rack, host)
    recv = [*CELLS, "--backend", "softswitch"]
    job = parties.start_job(switch, text.deal(TEXT, 2, rack.folder), recv, WORDS + BYPASS)
    assert_exact(parties, job, Counter(TEXT))
    for host in rack.senders:
        frames = rack.port_of(host).cable.carried_bytes()[1] // 1514
        assert 0 < kernel_datagrams(host) < frames / 4


@pytest.mark.parametrize("is_ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_a_receiver_on_every_address_with_its_own_switch(new_rack, is_ipv6):
    parties = new_parties(new_rack, Bridge())
    rack = parties.rack
    hosts = [rack.receiver, *rack.senders]
    for number, host in enumerate(hosts if is_ipv6 else [], start=1):
        host.ip(f"address add 2001:db8::{number}/64 dev {STACK} nodad")
    anywhere, to = ("[::]", "[2001:db8::1]") if is_ipv6 else ("0.0.0.0", rack.receiver.address)
    listen = [
        "--task",
        "t",
        "--listen",
        f"{anywhere}:7000",
        "--senders",
        2,
        "--stats",
        "stats.json",
    ]
    receiver = parties.start("receiver", rack.receiver, "recv", *listen, *CELLS, *BYPASS)
    send = ["send", "--task", "t", "--to", f"{to}:7000"]
    senders = [
        parties.start("sender", host, *send, *WORDS, *BYPASS, part)
        for host, part in zip(rack.senders, text.deal(TEXT, 2, rack.folder), strict=True)
    ]
    assert Job(receiver, senders).totals(PATIENCE) == Counter(TEXT)
    assert receiver.stats()["backend"] == "dpdk"
    assert receiver.stats()["kept"] > 0
    assert [kernel_datagrams(host) for host in hosts] == [0, 0, 0]


def test_with_no_port_and_no_switch_the_name_is_refused():
    assert_refused(ask("wordcount", "--backend", "dpdk", data=b"a b"), "dpdk", "two ports")
