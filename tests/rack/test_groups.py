"""`ask allreduce` in the rack: on faulty links, through two leaves, and with a party struck."""

import functools
import os
import random
import signal
import time
from array import array

import pytest
from askrack.cable import Quality
from askrack.dpdk import Dpdk
from askrack.gateway import Gateway
from askrack.parties import Parties
from harness import PATIENCE, deliver
from jobs import SLACK, TIMEOUT

RANKS, COUNT = 4, 100_000
SIZE, CHUNK_SIZE = 4 * COUNT, 1400


@functools.cache
def inputs():
    draw = random.Random(6)
    return [array("f", (draw.uniform(-1, 1) for _ in range(COUNT))) for _ in range(RANKS)]


def add(left, right):
    return array("f", map(float.__add__, left, right))


@functools.cache
def tree_sum():
    """Any other order of these additions rounds differently."""
    return add(add(*inputs()[:2]), add(*inputs()[2:])).tobytes()


@pytest.fixture
def new_parties(new_rack):
    def make(middle, **options):
        return Parties(new_rack(middle, senders=RANKS, **options), os.environ["ASK_COMMAND"])

    return make


def start_ranks(parties, switches, copies=1, hosts=None, options=()):
    ranks = []
    for rank, switch in enumerate(switches):
        path = parties.rack.folder / f"in{rank}"
        path.write_bytes(inputs()[rank].tobytes() * copies)
        group = ["--group", "g", "--rank", rank, "--ranks", RANKS, *parties.options_for(switch)]
        files = ["--stats", "stats.json", path, "-"]
        command = ["allreduce", *group, *options, "--type", "f32", *files]
        ranks.append(parties.start(f"rank {rank}", (hosts or parties.rack.senders)[rank], *command))
    return ranks


def assert_exact(ranks, backend):
    for rank in ranks:
        assert rank.process.wait(PATIENCE) == 0, rank.log()
        assert rank.output() == tree_sum()
        assert rank.stats()["backend"] == backend


def count_full_frames(host):
    host.add_rule("input", f"meta l4proto udp meta length > {CHUNK_SIZE}", "accept")


def carried_bytes(rack, host):
    return rack.port_of(host).cable.carried_bytes()


@pytest.mark.parametrize("backend", ["softswitch", "dpdk"])
def test_the_same_bits_under_loss_and_duplication(new_parties, backend):
    parties = new_parties(Dpdk() if backend == "dpdk" else Gateway(), quality=Quality(None, 3, 5))
    count_full_frames(parties.rack.box)
    ranks = start_ranks(parties, [parties.start_switch(backend)[1]] * RANKS)
    assert_exact(ranks, backend)
    # DPDK takes the chunks before the kernel does. A few probes are as long.
    assert (parties.rack.box.matched("accept") > SIZE / CHUNK_SIZE) == (backend == "softswitch")
    assert sum(rank.stats()["resends"] for rank in ranks) > 0
    assert parties.rack.network.hub.matched("dup") > 0


def test_without_a_switch_no_udp_is_sent(new_parties):
    parties = new_parties(Gateway())
    for host in (parties.rack.box, *parties.rack.senders):
        host.add_rule("input", "meta l4proto udp", "drop")
    assert_exact(start_ranks(parties, [parties.start_switch("none")[1]] * RANKS), "none")
    assert not any(host.matched("drop") for host in (parties.rack.box, *parties.rack.senders))


@pytest.mark.parametrize(
    ("action", "options"),
    [
        ("drop", []),
        ("reject with tcp reset", []),
        ("drop", ["--timeout", 86400, "--join-timeout", 20]),  # As under MPI.
    ],
    ids=["drop", "reject", "a day for late ranks"],
)
def test_all_name_the_rank_behind_a_firewall(new_parties, action, options):
    parties = new_parties(Gateway())
    parties.env["ASK_TIMEOUT"] = str(TIMEOUT)
    shut = parties.rack.senders[2]
    shut.add_rule("input", "tcp flags & (syn | ack) == syn", action)
    for rank in start_ranks(parties, [parties.start_switch("none")[1]] * RANKS, options=options):
        assert (rank.process.wait(PATIENCE), rank.output()) == (1, b""), rank.log()
        assert f"cannot reach rank 2 at {shut.address}:" in rank.log()


def test_a_rank_that_receives_slowly_is_not_taken_for_silent(new_parties):
    parties, copies = new_parties(Gateway()), 8
    rack = parties.rack
    parties.env["ASK_TIMEOUT"] = str(TIMEOUT)
    slow = rack.port_of(rack.senders[1]).interface
    rack.box.run("tc", *f"qdisc replace dev {slow} root tbf rate 4mbit burst 8k limit 100k".split())
    for rank in start_ranks(parties, [parties.start_switch("none")[1]] * RANKS, copies):
        assert rank.process.wait(PATIENCE) == 0, rank.log()
        assert rank.output() == tree_sum() * copies


def test_dpdk_also_serves_a_rank_that_crosses_no_port(new_parties):
    parties = new_parties(Dpdk())
    hosts = [*parties.rack.senders[1:], parties.rack.box]
    switch = parties.start_switch("dpdk")[1]
    assert_exact(start_ranks(parties, [switch] * RANKS, hosts=hosts), "dpdk")


def test_each_leaf_sends_one_stream_to_the_root(new_parties):
    parties = new_parties(Gateway())
    rack = parties.rack
    root = parties.start_switch("softswitch")[1]
    hosts, leaves = (rack.controller, rack.receiver), []
    for host in hosts:
        leaf = parties.start(
            "leaf", host, "switch", "--listen", f"{host.address}:0", "--parent", root
        )
        leaves += [leaf.await_log("listening on ").split()[-1]] * 2
    count_full_frames(rack.box)
    assert_exact(start_ranks(parties, leaves), "softswitch")
    # Four streams would reach a root without leaves.
    assert 1.95 * SIZE < rack.box.matched("accept") * CHUNK_SIZE < 2.5 * SIZE
    for host in rack.senders:
        assert SIZE < carried_bytes(rack, host)[1] < 1.25 * SIZE

    rack.set_faults(loss=3, duplicate=5)
    assert_exact(start_ranks(parties, leaves), "softswitch")


def strike_midway(parties, copies, blow, victim):
    parties.env["ASK_TIMEOUT"] = str(TIMEOUT)
    switch, address = parties.start_switch("softswitch")
    ranks = start_ranks(parties, [address] * RANKS, copies)
    deadline = time.monotonic() + PATIENCE
    while carried_bytes(parties.rack, parties.rack.senders[2])[0] < SIZE / 8:
        assert time.monotonic() < deadline
    deliver((switch if victim is None else ranks[victim]).process, blow)
    return ranks, address


BLOWS = pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["kill", "stop"])


@BLOWS
def test_all_name_the_rank_that_is_struck_midway(new_parties, blow):
    # The call would take a quarter of a minute.
    parties = new_parties(Gateway(), quality=Quality("4mbit", 1, 1))
    ranks, _ = strike_midway(parties, 20, blow, victim=2)
    deadline = time.monotonic() + TIMEOUT + SLACK
    for rank in ranks[:2] + ranks[3:]:
        rank.process.wait(max(deadline - time.monotonic(), 0.1))
        assert (rank.process.returncode, rank.output()) == (1, b""), rank.log()
        assert "rank 2" in rank.log().splitlines()[-1]


@BLOWS
def test_the_same_bits_if_the_switch_is_struck_midway(new_parties, blow):
    parties, copies = new_parties(Gateway(), quality=Quality("20mbit")), 8
    ranks, address = strike_midway(parties, copies, blow, victim=None)
    for rank in ranks:
        assert rank.process.wait(PATIENCE) == 0, rank.log()
        assert rank.output() == tree_sum() * copies
        assert f"goes on without its switch: lost the switch at {address}" in rank.log()


@pytest.mark.parametrize("backend", ["softswitch", "none"])
def test_a_host_sends_once_for_its_ranks(new_parties, backend):
    parties, copies = new_parties(Gateway()), 4
    hosts = [host for host in parties.rack.senders[:2] for _ in range(2)]
    for rank in start_ranks(parties, [parties.start_switch(backend)[1]] * RANKS, copies, hosts):
        assert rank.process.wait(PATIENCE) == 0, rank.log()
        assert rank.output() == tree_sum() * copies
    for host in hosts:
        assert 1 < carried_bytes(parties.rack, host)[0] / (copies * SIZE) < 1.25
