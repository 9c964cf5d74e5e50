"""Crowded links, firewalls that keep state or let only TCP pass, and `ask info --to`."""

import json
import random
import re
import time
from array import array
from pathlib import Path

import pytest
from askrack.namespaces import ARRIVING, Host
from harness import (
    Process,
    address_of,
    aggregate,
    assert_refused,
    finish,
    output,
    totals,
)
from jobs import PARTS, Rack, await_log, feed, without_log

UDP = "meta l4proto udp"
LARGE_UDP = f"{UDP} ip length > 1280"


def test_a_sender_that_is_not_heard_connects_again(rack: Rack) -> None:
    """As when TCP backs off on a crowded link: only the sender's data is held up."""
    rack.env |= {"ASK_BACKEND": "none", "ASK_TIMEOUT": "6", "ASK_LOG": "info"}
    job = rack.start_job("", piped=True)
    for sender in job.senders:
        await_log(sender, "joined task")
    connection = rack.senders[0].run("ss", "-Htn", "state", "established").split()
    port = connection[2].rpartition(":")[2]
    match = f"ip saddr {rack.senders[0].address} tcp sport {port} ip length > 64"
    rack.receiver.add_rule(ARRIVING, match, "drop")
    feed(job)
    job.assert_exact()
    assert job.stats("send0")["reconnections"] == 1


def test_rows_outlive_a_quiet_spell_behind_a_stateful_firewall(rack: Rack) -> None:
    forgets_after = 11
    for host in (rack.receiver, *rack.senders):
        host.add_rule(ARRIVING, f"{UDP} ct state != established", "drop")
        with host.entered():
            for name in ("udp_timeout", "udp_timeout_stream"):
                Path(f"/proc/sys/net/netfilter/nf_conntrack_{name}").write_text(f"{forgets_after}")
    switch = rack.start_switch()[1]
    rack.env |= {"ASK_LOG": "info"}
    job = rack.start_job(switch, piped=True)
    for sender in job.senders:
        await_log(sender, "in frames of")
    time.sleep(forgets_after + 1)
    feed(job)
    job.assert_exact()
    assert job.stats()["switch_losses"] == 0
    assert job.stats()["cells_drained"] > 0


def test_records_are_merged_with_one_open_tcp_port_at_each_end(rack: Rack) -> None:
    rack.env |= {"ASK_BACKEND": "auto"}
    switch = rack.start_switch()[1]
    ports = {rack.switch: switch.rpartition(":")[2], rack.receiver: 7000}
    for host in rack.hosts:
        host.add_rule(ARRIVING, UDP, "drop")
        host.add_rule(ARRIVING, f"ct state new tcp dport != {ports.get(host, 0)}", "drop")
    address = f"{rack.receiver.address}:7000"
    recv = ["recv", "--listen", address, "--task", "t", "--senders", 2, "--switch", switch]
    receiver = rack.start(rack.receiver, *recv, "--stats", "recv")
    send = ["send", "--to", address, "--task", "t", "part0"]
    senders = [rack.start(host, *send, cwd=rack.folder) for host in rack.senders]
    result = totals(finish(receiver))
    assert [output(finish(sender)) for sender in senders] == [b"", b""]
    assert result == aggregate(PARTS[0] * 2)
    assert json.loads(Path("recv").read_text())["tuples_forwarded"] == len(result)
    assert not any(host.matched("drop") for host in rack.hosts)


def start_ranks(rack: Rack, switches: list[str], elements: int) -> tuple[list[Process], bytes]:
    dice = random.Random(2)
    block = [array("i", (dice.randrange(-999, 999) for _ in range(1000))) for _ in switches]
    ranks = []
    for rank, (host, switch) in enumerate(zip(rack.senders, switches, strict=True)):
        Path(f"in{rank}").write_bytes(block[rank].tobytes() * (elements // 1000))
        place = ["--group", "g", "--rank", rank, "--ranks", len(switches), "--switch", switch]
        files = ["--stats", f"rank{rank}", f"in{rank}", "-"]
        ranks.append(rack.start(host, "allreduce", *place, "--type", "i32", *files))
    return ranks, array("i", map(sum, zip(*block, strict=True))).tobytes() * (elements // 1000)


def assert_summed_in_switch(ranks: list[Process], expected: bytes) -> list[str]:
    ended = [finish(rank) for rank in ranks]
    assert [output(without_log(each)) == expected for each in ended] == [True] * len(ranks)
    assert json.loads(Path("rank0").read_text())["backend"] == "softswitch"
    return [each.stderr.decode() for each in ended]


def test_a_rank_without_udp_reaches_its_switch_over_tcp(rack: Rack) -> None:
    rack.senders[1].add_rule(ARRIVING, UDP, "drop")
    near, far = assert_summed_in_switch(*start_ranks(rack, [rack.start_switch()[1]] * 2, 100_000))
    assert near == ""
    assert "UDP" in far


def test_a_leaf_without_udp_reaches_its_parent_over_tcp(rack: Rack) -> None:
    rack.switch.add_rule(ARRIVING, UDP, "drop")
    listen = ["--listen", f"{rack.receiver.address}:0"]
    leaf = rack.start(rack.receiver, "switch", *listen, "--parent", rack.start_switch()[1])
    assert_summed_in_switch(*start_ranks(rack, [address_of(leaf)] * 2, 100_000))
    assert rack.switch.matched("drop")


@pytest.mark.parametrize("where", ["switch", "rank"])
def test_a_group_finds_that_large_frames_vanish(rack: Rack, where: str) -> None:
    host = rack.switch if where == "switch" else rack.senders[1]
    host.add_rule(ARRIVING, LARGE_UDP, "drop")
    logs = assert_summed_in_switch(*start_ranks(rack, [rack.start_switch()[1]] * 2, 100_000))
    assert logs == ["", ""]
    assert host.matched("drop")


@pytest.mark.parametrize("match", [UDP, LARGE_UDP], ids=["all", "large"])
def test_a_group_outlives_a_path_that_fails_within_a_call(rack: Rack, match: str) -> None:
    rack.senders[1].add_rule(ARRIVING, f"{match} quota over 100 kbytes", "drop")
    _, far = assert_summed_in_switch(*start_ranks(rack, [rack.start_switch()[1]] * 2, 100_000))
    assert "TCP" in far


def describe(rack: Rack, host: Host, to: str, *options: str) -> dict[str, str]:
    lines = output(finish(rack.start(host, "info", "--to", to, *options))).decode().splitlines()
    return {line[:20].strip(): line[20:] for line in lines}


def start_receiver(rack: Rack, *options: str) -> str:
    listen = ["--listen", f"{rack.receiver.address}:0"]
    return address_of(rack.start(rack.receiver, "recv", *listen, "--task", "t", *options))


def test_info_describes_a_path(rack: Rack) -> None:
    rack.env |= {"ASK_BACKEND": "auto"}
    switch, (plain, small) = rack.start_switch()[1], rack.senders
    small.add_rule(ARRIVING, f"{UDP} ip length > 1300", "drop")
    path = describe(rack, plain, switch)
    assert (path["UDP"], path["largest datagram"]) == ("gets through", "1472 bytes")
    assert 0 < float(re.fullmatch(r"(\S+) ms", path["round trip"])[1]) < 1000
    assert path["switch"] == f"softswitch at {switch}: the path ends at it"
    assert describe(rack, small, switch)["largest datagram"] == "1232 bytes"

    assert describe(rack, plain, start_receiver(rack))["switch"].startswith("none")
    path = describe(rack, plain, start_receiver(rack, "--switch", switch))
    assert path["switch"].startswith(f"softswitch at {switch}: senders address it")


def test_info_says_that_udp_is_blocked_or_nobody_listens(rack: Rack) -> None:
    rack.receiver.add_rule(ARRIVING, UDP, "drop")
    rack.env |= {"ASK_BACKEND": "auto"}
    path = describe(rack, rack.senders[0], start_receiver(rack))
    assert path["UDP"].startswith("does not get through")
    assert "largest datagram" not in path
    closed = f"{rack.receiver.address}:9"
    assert_refused(finish(rack.start(rack.senders[0], "info", "--to", closed)), closed, "refused")
