"""Firewalls, small MTUs, misleading names and second interfaces, in network namespaces."""

import re
from pathlib import Path

import pytest
from askrack.namespaces import ARRIVING, Host
from harness import as_tsv, assert_refused, finish, write
from jobs import PARTS, TIMEOUT, Job, Rack, await_log, feed

UDP = "meta l4proto udp"
LARGE_UDP = f"{UDP} ip length > 1300"
NO_ANSWER = "no answer over UDP through the switch of the receiver"

each_place = pytest.mark.parametrize(
    ("kind", "where"), [("embedded", "receiver"), ("daemon", "receiver"), ("daemon", "switch")]
)


def switch_for(rack: Rack, kind: str) -> str:
    return rack.start_switch()[1] if kind == "daemon" else ""


def assert_switch_helped(job: Job) -> None:
    assert [job.stats(f"send{rank}")["backend"] for rank in (0, 1)] == ["softswitch"] * 2
    assert job.stats()["cells_drained"] > 0


def frame_sizes(logs: list[str]) -> list[int]:
    return [int(size) for size in re.findall(r"frames of (\d+) bytes", "".join(logs))]


def name_hosts(host: Host, lines: str) -> None:
    path = Path(f"hosts-{host.namespace}").absolute()
    path.write_text(f"127.0.0.1 localhost\n{lines}\n")
    host.replace_file("/etc/hosts", path)


def test_frames_fill_the_mtu(rack: Rack) -> None:
    rack.env |= {"ASK_LOG": "info"}
    job = rack.start_job("")
    assert frame_sizes(job.assert_exact()) == [1444, 1444], "and a seal of 28 bytes"
    assert_switch_helped(job)


@each_place
def test_udp_blocked_from_the_start(rack: Rack, kind: str, where: str) -> None:
    rack.env |= {"ASK_TIMEOUT": str(TIMEOUT)}
    getattr(rack, where).add_rule(ARRIVING, UDP, "drop")
    job = rack.start_job(switch_for(rack, kind))
    if kind == "daemon":
        assert "no answer over UDP" in await_log(job.receiver, "runs without the switch")
    logs = job.assert_exact()
    assert kind == "daemon" or all(NO_ANSWER in log for log in logs)
    assert job.stats()["backend"] == "none"
    assert getattr(rack, where).matched("drop")


@pytest.mark.parametrize("backend", ["auto", "none"])
def test_without_a_switch_no_udp_is_sent(rack: Rack, backend: str) -> None:
    rack.env |= {"ASK_BACKEND": backend}
    for host in rack.hosts:
        host.add_rule(ARRIVING, UDP, "drop")
    assert rack.start_job("").assert_exact() == ["", ""]
    assert not any(host.matched("drop") for host in rack.hosts)


@each_place
def test_large_frames_vanish_from_the_start(rack: Rack, kind: str, where: str) -> None:
    getattr(rack, where).add_rule(ARRIVING, LARGE_UDP, "drop")
    switch = switch_for(rack, kind)
    rack.env |= {"ASK_LOG": "info"}
    job = rack.start_job(switch)
    assert frame_sizes(job.assert_exact()) == [1204, 1204]
    assert_switch_helped(job)


def start_and_then_drop(rack: Rack, kind: str, where: Host, match: str) -> Job:
    """The rule comes once the senders have probed their paths, and before they have data."""
    switch = switch_for(rack, kind)
    rack.env |= {"ASK_TIMEOUT": str(TIMEOUT), "ASK_LOG": "info"}
    job = rack.start_job(switch, piped=True)
    for sender in job.senders:
        await_log(sender, "frames of 1444 bytes")
    where.add_rule(ARRIVING, match, "drop")
    return job


def assert_outlives_the_lease(job: Job, cause: str) -> None:
    feed(job)
    assert cause in await_log(job.receiver, "goes on without the switch")
    job.assert_exact()
    assert job.stats()["switch_losses"] >= 1
    assert job.stats("send0")["tuples_replayed"] > 0


@each_place
def test_udp_blocked_midway(rack: Rack, kind: str, where: str) -> None:
    job = start_and_then_drop(rack, kind, getattr(rack, where), UDP)
    assert_outlives_the_lease(job, "over UDP")


@each_place
def test_large_frames_vanish_midway(rack: Rack, kind: str, where: str) -> None:
    """It must not crawl on with the few small frames that follow each timeout."""
    job = start_and_then_drop(rack, kind, getattr(rack, where), LARGE_UDP)
    # These add up to nothing, and are too many to crawl through before the loss is noticed.
    write(job.senders[0], as_tsv([*PARTS[0], *((key, -value) for key, value in PARTS[0])]) * 10)
    feed(job)
    assert 1204 in frame_sizes(job.assert_exact()) or job.stats()["switch_losses"]


def test_large_frames_vanish_while_the_cells_are_drained(rack: Rack) -> None:
    # Byte 3 of a frame is its type, and those from 8 on are the lease's.
    job = start_and_then_drop(
        rack, "daemon", rack.receiver, f"{UDP} ip length > 1000 @th,88,8 >= 8"
    )
    assert_outlives_the_lease(job, "it has stopped answering over UDP")


def test_sender_that_cannot_reach_the_switch_goes_round_it(rack: Rack) -> None:
    rack.env |= {"ASK_TIMEOUT": str(2 * TIMEOUT)}
    rack.switch.add_rule(ARRIVING, f"ip saddr {rack.senders[1].address}", "drop")
    switch = switch_for(rack, "daemon")
    job = rack.start_job(switch)
    near, far = job.assert_exact()
    assert near == ""
    assert f"{NO_ANSWER} at {job.address}; sending without it" in far
    assert [job.stats(f"send{rank}")["backend"] for rank in (0, 1)] == ["softswitch", "none"]


def test_sender_on_a_second_interface_without_a_route_to_the_switch(rack: Rack) -> None:
    rack.env |= {"ASK_TIMEOUT": str(2 * TIMEOUT)}
    second_address = rack.network.plug(rack.receiver, segment=1)
    rack.senders = [rack.network.add_host(f"far{rank}", segment=1) for rank in (0, 1)]
    switch = switch_for(rack, "daemon")
    job = rack.start_job(switch, listen="0.0.0.0", to=second_address)
    assert all(NO_ANSWER in log for log in job.assert_exact())


def admit_only_answers(host: Host) -> None:
    """As a NAT or a cloud's security group does: UDP must come from where it was sent to."""
    host.add_rule(ARRIVING, f"{UDP} ct state != established", "drop")


@pytest.mark.parametrize("everywhere", ["0.0.0.0", "[::]"])
def test_receiver_with_two_interfaces_answers_from_the_one_asked(
    rack: Rack, everywhere: str
) -> None:
    rack.env |= {"ASK_TIMEOUT": str(2 * TIMEOUT)}
    second_address = rack.network.plug(rack.receiver, segment=0)
    for host in rack.senders:
        admit_only_answers(host)
    job = rack.start_job("", listen=everywhere, to=second_address)
    assert job.assert_exact() == ["", ""]
    assert_switch_helped(job)


def test_receiver_with_two_ipv6_addresses_answers_from_the_one_asked(rack: Rack) -> None:
    if not Path("/proc/sys/net/ipv6").exists():
        pytest.skip("this kernel has no IPv6")
    rack.env |= {"ASK_TIMEOUT": str(2 * TIMEOUT)}
    for number, host in enumerate(rack.hosts, 1):
        host.ip(f"address add 2001:db8::{number}/64 dev eth0 nodad")
        rule = f"type filter hook {ARRIVING} priority 0; {UDP} ip6 saddr 2001:db8::2 drop;"
        host.run("nft", f"table ip6 faults {{ chain {ARRIVING} {{ {rule} }}; }}")
    # The kernel never picks a deprecated address as the source, so it would pick the dropped one.
    rack.receiver.ip("address add 2001:db8::99/64 dev eth0 nodad preferred_lft 0")
    job = rack.start_job("", listen="[::]", to="[2001:db8::99]")
    assert job.assert_exact() == ["", ""]
    assert_switch_helped(job)


def test_switch_with_two_interfaces_answers_from_the_one_asked(rack: Rack) -> None:
    rack.env |= {"ASK_TIMEOUT": str(2 * TIMEOUT)}
    second_address = rack.network.plug(rack.switch, segment=0)
    for host in [rack.receiver, *rack.senders]:
        admit_only_answers(host)
    port = rack.start_switch(listen="0.0.0.0")[1].rsplit(":", 1)[1]
    job = rack.start_job(f"{second_address}:{port}")
    assert job.assert_exact() == ["", ""]
    assert_switch_helped(job)


@pytest.fixture
def debian_names(rack: Rack) -> None:
    """On Debian a host's own name is 127.0.1.1, and only the others know its real address."""
    name_hosts(rack.receiver, "127.0.1.1 tally")
    for host in rack.senders:
        name_hosts(host, f"{rack.receiver.address} tally")


@pytest.mark.usefixtures("debian_names")
def test_switch_that_the_receiver_knows_as_127_0_1_1(rack: Rack) -> None:
    port = rack.start_switch(rack.receiver, listen="0.0.0.0")[1].rsplit(":", 1)[1]
    job = rack.start_job(f"tally:{port}", listen="0.0.0.0", to="tally")
    assert job.assert_exact() == ["", ""]
    assert_switch_helped(job)


@pytest.mark.usefixtures("debian_names")
def test_listening_on_a_name_that_is_127_0_1_1(rack: Rack) -> None:
    rack.env |= {"ASK_TIMEOUT": "1"}
    job = rack.start_job("", listen="tally", to="tally")
    for sender in job.senders:
        assert_refused(finish(sender), job.address, rack.receiver.address)
    warning = await_log(job.receiver, "127.0.1.1")
    assert job.address in warning
    assert "other hosts" in warning
    assert_refused(finish(job.receiver), "never joined")


def test_congestion_marks_reach_the_senders_and_change_no_total(rack: Rack) -> None:
    for host in rack.hosts:
        host.add_rule(ARRIVING, f"{UDP} ip ecn ect0 numgen random mod 100 < 30", "ip ecn set ce")
    # Byte 4 of a frame has its flags, and 4 among them echoes a mark.
    for host in rack.senders:
        host.add_rule(ARRIVING, f"{UDP} @th,96,8 & 4 == 4", "accept")
    job = rack.start_job(switch_for(rack, "daemon"))
    job.assert_exact()
    assert all(host.matched("ip") for host in rack.hosts)
    assert all(host.matched("accept") for host in rack.senders)


def test_name_server_that_never_answers(rack: Rack) -> None:
    rack.env |= {"ASK_TIMEOUT": "1"}
    rack.switch.add_rule(ARRIVING, UDP, "drop")
    settings = Path("resolv.conf").absolute()
    settings.write_text(f"nameserver {rack.switch.address}\noptions timeout:30\n")
    rack.senders[0].replace_file("/etc/resolv.conf", settings)
    sender = rack.start(rack.senders[0], "send", "--to", "tally.test:7000", "--task", "t")
    finished = finish(sender)
    if not rack.switch.matched("drop"):
        pytest.skip("this machine's resolver does not ask the servers in /etc/resolv.conf")
    assert_refused(finished, "cannot resolve tally.test:7000", "after 1 s")
