"""What `ask switch` does to interfaces, and what it says when it cannot."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import PATIENCE, ask, draw_records, output
from places import GENERIC, NATIVE, link, require_news_of_peers
from rack_command import require
from rack_jobs import run_records

NOBODY = 65534


def state(rack):
    """All that ip and ethtool tell of the box's ports."""
    names = rack.middle.interfaces
    links = [link(rack.box, name) for name in names]
    for described in links:
        del described["linkinfo"]["info_slave_data"]  # The bridge's timers.
    return links, [rack.box.run("ethtool", "-k", name) for name in names]


def start_on(parties, *interfaces):
    options = [word for name in interfaces for word in ("--interface", name)]
    box = parties.rack.box
    listen = ["--listen", f"{box.address}:0"]
    return parties.start("switch", box, "switch", "--backend", "xdp", *listen, *options)


def refusal(parties, *interfaces):
    party = start_on(parties, *interfaces)
    assert (party.process.wait(PATIENCE), party.output()) == (1, b"")
    [line] = party.log().splitlines()
    return line


@pytest.mark.parametrize("mode", ["xdpdrv", "xdpgeneric"])
def test_someone_elses_program_stays(rack, parties, mode):
    rack.box.ip(f"link set port2 {mode} object {os.environ['XDP_FIXTURES']} section xdp")
    before = state(rack)
    message = refusal(parties, "port1", "port2", "port3")
    assert "port2" in message
    assert "XDP program" in message
    assert state(rack) == before
    rack.box.ip(re.search("`ip (.*)`", message)[1])
    parties.start_switch("xdp")


def test_a_second_switch_leaves_the_first_working(rack, parties, switch):
    before = state(rack)
    assert re.search("port3 has an XDP program .* ASK_SWITCH", refusal(parties, "port3"))
    assert state(rack) == before
    run_records(parties, switch, draw_records(seed=1, count=4_000, key_count=100))


def test_an_unknown_or_unfit_interface(rack, parties):
    before = state(rack)
    for name, fault in ("absent0", 'no interface "absent0"'), ("lo", '"lo" is not Ethernet'):
        message = refusal(parties, "port1", name)
        assert fault in message
        offered = message.split("namespace has ")[1].split(", ")
        assert sorted(offered) == ["bridge0", *rack.middle.interfaces]
    assert state(rack) == before


def test_an_interface_below_one_with_a_program(rack, parties):
    rack.box.ip("link add free0 type veth peer free1")
    rack.box.ip("link add above0 link free0 type macvlan")
    for upper, lower in ("bridge0", "port2"), ("above0", "free0"):
        before = state(rack)
        party = start_on(parties, upper, lower)
        assert party.process.wait(PATIENCE) == 1
        message = party.log().splitlines()[-1]
        assert f"interface {lower}: Cannot attach when an upper device already has" in message
        assert f". {upper} lies above it" in message
        assert state(rack) == before


def test_a_driver_gives_its_own_reason(rack, parties):
    rack.box.ip("link add few up numrxqueues 1 type veth peer many numtxqueues 2 numrxqueues 2")
    rack.box.ip("link set many up")
    rack.box.run("ethtool", "-L", "many", "tx", "2")
    rack.box.run("ethtool", "-K", "many", "gro", "on")
    message = refusal(parties, "few")
    assert "few: veth: XDP expects number of rx queues not less than peer tx queues" in message
    assert "`ethtool -L few`" in message
    assert "xdp" not in link(rack.box, "few")


def test_what_attaches_but_may_not_work_is_warned_of(rack, parties):
    require_news_of_peers()
    rack.box.ip("link add near type veth peer far")
    party = start_on(parties, "port1", "port1", "bridge0", "near")
    party.await_log("listening on ")
    bridge, _, down, peer, _ = party.log().splitlines()
    assert "on bridge bridge0, xdp sees only what is sent to this host" in bridge
    assert "interface near is down" in down
    assert re.search("near in generic mode.* `ethtool -K PEER gro on`", peer)
    modes = [link(rack.box, name)["xdp"]["mode"] for name in ("port1", "near")]
    assert modes == [NATIVE, GENERIC]


@pytest.mark.parametrize("lacking", ["bpf", "perfmon", "net_admin"])
def test_each_missing_capability_is_named(rack, parties, lacking):
    switch = ["switch", "--backend", "xdp", "--listen", "127.0.0.1:0", "--interface", "port1"]
    command = ["setpriv", f"--bounding-set=-sys_admin,-{lacking}", os.environ["ASK_COMMAND"]]
    process = rack.box.start([*command, *switch], env=parties.env, stderr=subprocess.PIPE)
    message = process.communicate(timeout=PATIENCE)[1].decode()
    assert process.returncode == 1
    assert re.findall(r"CAP_\w+", message) == [f"CAP_{lacking.upper()}"]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "terminate"])
def test_the_interfaces_end_as_they_began(rack, parties, ending):
    before = state(rack)
    party, address = parties.start_switch("xdp")
    assert all("xdp" in described for described in state(rack)[0])
    run_records(parties, address, draw_records(seed=1, count=4_000, key_count=100))
    party.process.send_signal(ending)
    assert party.process.wait(PATIENCE) == (0 if ending == signal.SIGTERM else -ending)
    assert state(rack) == before


def xdp_line(printed):
    [line] = [line for line in printed.decode().splitlines() if line.startswith("backend xdp ")]
    return line.removeprefix("backend xdp").strip()


def test_info_says_that_it_works():
    require("xdp")
    assert xdp_line(output(ask("info"))).startswith("works")


def test_info_tells_an_unprivileged_user_what_is_missing():
    if os.geteuid() != 0:
        line = xdp_line(output(ask("info")))
    else:
        # The build may be where only root can read.
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            command = Path(os.environ["ASK_COMMAND"])
            for file in [command, *command.parent.parent.glob("lib/libask.so*")]:
                shutil.copy(file, folder)
            printed = subprocess.check_output(
                [Path(folder, command.name), "info"],
                env={"LD_LIBRARY_PATH": folder},
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                cwd=folder,
            )
        line = xdp_line(printed)
    assert line.startswith("does not work")
    assert "CAP_BPF" in line
    assert "CAP_NET_ADMIN" in line
